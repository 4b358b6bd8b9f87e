//! The nodes as they would be with no job on them, and whether a gang would fit there.
//!
//! This is only an estimate, which decides who waits for whom. The scheduler alone places pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::wants::Want;
use crate::{
    apis::ApiKind,
    gang::{Share, resources::Resources, shape::PodShape},
    object::{self, Compact, Object},
};

pub const NODE: ApiKind = ApiKind::new("v1", "nodes");
pub const DAEMON_SET: ApiKind = ApiKind::new("apps/v1", "daemonsets");

crate::typed! {
    struct Spec { taints: Vec<Taint>, unschedulable: bool }
    struct Status { allocatable: Value }
    struct Taint { key: String, value: String, effect: String }
    struct Toleration { key: String, operator: String, value: String, effect: String }
    struct Selector { node_selector_terms: Vec<Term> }
    struct Term { match_expressions: Vec<Rule>, match_fields: Vec<Rule> }
    struct Rule { key: String, operator: String, values: Vec<String> }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    name: String,
    labels: BTreeMap<String, String>,
    /// Those that keep new pods off it.
    taints: Vec<Taint>,
    allocatable: Resources,
}

impl Node {
    pub fn read(raw: &Value) -> Self {
        let Object { spec: Spec { mut taints, unschedulable }, status: Status { allocatable }, .. } =
            Object::read(raw);
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        taints.extend(unschedulable.then(cordon));
        Self {
            name: object::name(raw).to_owned(),
            labels: object::read(&raw["metadata"]["labels"]),
            taints,
            allocatable: Resources::stored(&allocatable),
        }
    }

    pub(super) fn is_tolerated_by(&self, tolerations: &[Compact]) -> bool {
        let covers = |Toleration { key, operator, value, effect }, taint: &Taint| {
            (effect.is_empty() || effect == taint.effect)
                && (key.is_empty() || key == taint.key)
                && (operator == "Exists" || value == taint.value)
        };
        self.taints
            .iter()
            .all(|taint| tolerations.iter().any(|own| covers(object::read(&own.value()), taint)))
    }
}

/// A pod's node selector and required node affinity.
pub(super) struct Filter<'a> {
    shape: &'a PodShape,
    affinity: Option<Selector>,
}

impl<'a> Filter<'a> {
    pub fn of(shape: &'a PodShape) -> Self {
        let required = &shape.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        Self { shape, affinity: object::read(required) }
    }

    pub fn selects(&self, node: &Node) -> bool {
        let matches = |Term { match_expressions: of_labels, match_fields: of_name }: &Term| {
            of_labels.len() + of_name.len() > 0
                && of_labels.iter().all(|rule| rule.accepts(node.labels.get(&rule.key)))
                && of_name.iter().all(|rule| rule.accepts(Some(&node.name)))
        };
        self.shape.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|own| own.node_selector_terms.iter().any(matches))
    }

    fn admits(&self, node: &Node) -> bool {
        self.selects(node) && node.is_tolerated_by(&self.shape.tolerations)
    }
}

impl Rule {
    fn accepts(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let order = || Some(number(value)?.cmp(&number(self.values.first())?));
        match self.operator.as_str() {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => value.is_none_or(|value| !self.values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}

/// What one pod takes of a node, its count against the node's limit on pods included.
fn charge(shape: &PodShape) -> Resources {
    Share::sum(&[Share::new(Vec::new(), 1, shape)])
}

/// Each node with what it has free. A node is known by its index here.
#[derive(Debug, Clone, Default)]
pub(super) struct Empty(Vec<(Node, Resources)>);

/// How a gang fits the empty nodes.
#[derive(Debug)]
pub(super) struct Fit {
    /// For each role, the nodes that could hold one of its pods.
    pub nodes: Vec<BTreeSet<usize>>,
    /// The indices of the roles, the hardest to place first.
    pub order: Vec<usize>,
    /// Why the nodes could not hold all of it.
    pub misfit: Option<String>,
}

impl Empty {
    /// A DaemonSet's pods never leave, so their room is never free.
    pub fn new(nodes: &[Node], daemons: &[PodShape]) -> Self {
        let daemons: Vec<_> = daemons.iter().map(|shape| (Filter::of(shape), charge(shape))).collect();
        let with_room = |node: &Node| {
            let own = daemons.iter().filter(|(filter, _)| filter.admits(node));
            (node.clone(), own.fold(node.allocatable.clone(), |free, (_, charge)| free.minus(charge)))
        };
        let mut all: Vec<_> = nodes.iter().map(with_room).collect();
        all.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        Self(all)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        Some(&self.0[self.index(name)?].0)
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        self.0.binary_search_by(|(node, _)| node.name.as_str().cmp(name)).ok()
    }

    pub fn could_hold(&self, shape: &PodShape) -> BTreeSet<usize> {
        let (filter, charge) = (Filter::of(shape), charge(shape));
        (0..self.0.len())
            .filter(|at| charge.within(&self.0[*at].1) && filter.admits(&self.0[*at].0))
            .collect()
    }

    pub fn fit(&self, roles: &[Want]) -> Fit {
        let nodes: Vec<_> = roles.iter().map(|want| self.could_hold(&want.shape)).collect();
        let mut order = Vec::from_iter(0..roles.len());
        order.sort_by_cached_key(|role| {
            let charge = charge(&roles[*role].shape);
            nodes[*role].iter().map(|at| u64::from(self.0[*at].1.holds(&charge))).sum::<u64>()
        });
        let mut fit = Fit { nodes, order, misfit: None };
        fit.misfit = self.shortfall(roles, &fit, &[]).map(|(role, missing)| {
            let Want { role: name, count, shape, .. } = &roles[role];
            match fit.nodes[role].is_empty() {
                true => format!("a pod of role {name}, which asks for {}, fits no node", shape.requests()),
                false => format!(
                    "{missing} of its {count} pods of role {name}, which each ask for {}, would fit no node",
                    shape.requests()
                ),
            }
        });
        fit
    }

    /// A role for which there are too few places, and how many too few. `placed` are the roles and nodes of the
    /// pods that have a place already. Packing is hard in general, so this tries two orders only.
    pub fn shortfall(&self, roles: &[Want], fit: &Fit, placed: &[(usize, usize)]) -> Option<(usize, u32)> {
        let pack = |order: &mut dyn Iterator<Item = &usize>| {
            let mut free: Vec<_> = self.0.iter().map(|(_, free)| free.clone()).collect();
            let mut left: Vec<_> = roles.iter().map(|want| want.count).collect();
            for (role, node) in placed {
                free[*node] = free[*node].minus(&charge(&roles[*role].shape));
                left[*role] = left[*role].saturating_sub(1);
            }
            order.copied().find_map(|role| {
                let charge = charge(&roles[role].shape);
                for node in &fit.nodes[role] {
                    let pods = free[*node].holds(&charge).min(left[role]);
                    free[*node] = free[*node].minus(&charge.times(pods));
                    left[role] -= pods;
                }
                (left[role] > 0).then_some((role, left[role]))
            })
        };
        pack(&mut fit.order.iter()).filter(|_| pack(&mut fit.order.iter().rev()).is_some())
    }
}
