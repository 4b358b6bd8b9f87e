//! How much quota a ClusterQueue could use now with no eviction: its own, and what its cohort would lend it.
//!
//! Follows `pkg/cache/scheduler/resource_node.go` in Kueue 0.19.2. It knows nothing of taints or topology, so it can
//! only be too hopeful. Kueue still decides.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{CLUSTER_QUEUES, COHORTS, queues};
use crate::{
    facts::{Facts, Known},
    gang::{quantity::Quantity, resources::Resources},
    object::{self, Object},
};

crate::typed! {
    struct Status { flavors_reservation: Vec<FlavorUsage> }
    struct FlavorUsage { name: String, resources: Vec<Usage> }
    struct Usage { name: String, total: Value }
}

/// A ClusterQueue or a cohort.
struct Node<'a> {
    name: &'a str,
    is_cohort: bool,
    spec: queues::Spec,
    status: Status,
}

impl<'a> Node<'a> {
    fn read(stored: &'a Value, is_cohort: bool) -> Self {
        let Object { spec, status, .. } = Object::<queues::Spec, Status>::read(stored);
        Self { name: object::name(stored), is_cohort, spec, status }
    }

    fn reserved(&self, flavor: &str, resource: &str) -> Quantity {
        let of_flavor = self.status.flavors_reservation.iter().find(|usage| usage.name == flavor);
        let usage = of_flavor.and_then(|flavor| flavor.resources.iter().find(|usage| usage.name == resource));
        usage.and_then(|usage| queues::amount(&usage.total)).unwrap_or_default()
    }
}

/// One resource of one flavor, in a ClusterQueue or in all that is under a cohort.
struct Balance {
    quota: Quantity,
    used: Quantity,
    /// The part of the quota that it does not lend.
    kept: Quantity,
    borrowing_limit: Option<Quantity>,
}

impl Balance {
    fn lent_quota(&self) -> Quantity {
        self.quota.minus(self.kept)
    }

    fn use_of_parent(&self) -> Quantity {
        self.used.minus(self.kept)
    }
}

/// One resource of one flavor, in all the ClusterQueues and cohorts.
struct Tree<'a> {
    nodes: &'a [Node<'a>],
    flavor: &'a str,
    resource: &'a str,
}

impl Tree<'_> {
    fn balance(&self, node: &Node) -> Balance {
        let limits = node.spec.quota(self.flavor, self.resource);
        let mut quota = limits.and_then(|limits| queues::amount(&limits.nominal_quota)).unwrap_or_default();
        let mut used = node.reserved(self.flavor, self.resource);
        if node.is_cohort {
            for child in self.nodes.iter().filter(|child| child.spec.parent() == Some(node.name)) {
                let child = self.balance(child);
                quota = quota.plus(child.lent_quota());
                used = used.plus(child.use_of_parent());
            }
        }
        let lending_limit = limits.and_then(|limits| queues::amount(&limits.lending_limit));
        Balance {
            quota,
            used,
            kept: lending_limit.map_or(Quantity::default(), |limit| quota.minus(limit)),
            borrowing_limit: limits.and_then(|limits| queues::amount(&limits.borrowing_limit)),
        }
    }

    /// `path` leads from a ClusterQueue up to the root of its cohorts.
    fn idle(&self, path: &[&Node]) -> Quantity {
        let Some((node, above)) = path.split_first() else { return Quantity::default() };
        let balance = self.balance(node);
        if above.is_empty() {
            return balance.quota.minus(balance.used);
        }
        let mut from_parent = self.idle(above);
        if let Some(limit) = balance.borrowing_limit {
            from_parent = from_parent.min(balance.lent_quota().plus(limit).minus(balance.use_of_parent()));
        }
        balance.kept.minus(balance.used).plus(from_parent)
    }
}

/// How many more pods, each of this size, the idle quota behind a LocalQueue holds. It is unlimited for a queue
/// that is missing or broken, so that Kueue gets to say what is wrong.
pub(super) fn pods_that_fit(namespace: &str, queue: &str, each: &Resources, facts: &Facts) -> Known<u32> {
    let name = queues::leads_to(namespace, queue, facts)?;
    let cluster_queues = facts.list_shared(&CLUSTER_QUEUES, "")?.iter().map(|queue| Node::read(queue, false));
    let cohorts = facts.list_shared(&COHORTS, "")?.iter().map(|cohort| Node::read(cohort, true));
    let mut nodes: Vec<_> = cluster_queues.chain(cohorts).collect();
    let implied = implied_cohorts(&nodes);
    for name in &implied {
        nodes.push(Node { name, is_cohort: true, spec: Default::default(), status: Default::default() });
    }
    let Some(path) = name.and_then(|name| path_to_root(&nodes, &name)) else { return Ok(u32::MAX) };

    // A pod gets one flavor for each group of resources.
    let in_flavor = |flavor: &queues::Flavor| {
        let idle_of = |resource| Tree { nodes: &nodes, flavor: &flavor.name, resource }.idle(&path);
        let idle: Resources =
            flavor.resources.iter().map(|quota| (&*quota.name, idle_of(&quota.name))).collect();
        idle.holds(&each.named_in(&idle))
    };
    let in_group = |group: &queues::Group| group.flavors.iter().map(in_flavor).fold(0, u32::saturating_add);
    Ok(path[0].spec.resource_groups.iter().map(in_group).min().unwrap_or(u32::MAX))
}

/// A cohort needs no object of its own.
fn implied_cohorts(nodes: &[Node]) -> BTreeSet<String> {
    let has_object = |name: &&str| nodes.iter().any(|node| node.is_cohort && node.name == *name);
    let named = nodes.iter().filter_map(|node| node.spec.parent());
    named.filter(|name| !has_object(name)).map(str::to_owned).collect()
}

/// None if there is no such ClusterQueue, or its cohorts form a cycle.
fn path_to_root<'a>(nodes: &'a [Node<'a>], cluster_queue: &str) -> Option<Vec<&'a Node<'a>>> {
    let mut node = nodes.iter().find(|node| !node.is_cohort && node.name == cluster_queue)?;
    let mut path = vec![node];
    while let Some(parent) = node.spec.parent() {
        node = nodes.iter().find(|node| node.is_cohort && node.name == parent)?;
        path.push(node);
        if path.len() > nodes.len() {
            return None;
        }
    }
    Some(path)
}
