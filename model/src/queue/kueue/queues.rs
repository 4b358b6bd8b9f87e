//! What LocalQueues and ClusterQueues tell of a job's chances, when they are in `explain`'s input.

use serde_json::Value;

use super::{API_VERSION, LOCAL_QUEUES};
use crate::{
    apis::ApiKind,
    field::Field,
    gang::{
        Share,
        notice::{Notice, Reason},
        quantity::Quantity,
        resources::{PODS, Resources},
    },
    object,
    queue::{Offline, Request, never_fits},
};

const CLUSTER_QUEUES: ApiKind = ApiKind::new(API_VERSION, "clusterqueues");

crate::typed! {
    struct LocalSpec { cluster_queue: String }
    /// v1beta1 has `cohort`, and v1beta2 `cohortName`.
    struct ClusterSpec { cohort: String, cohort_name: String, namespace_selector: Value, resource_groups: Vec<Group> }
    struct Group { flavors: Vec<Flavor> }
    struct Flavor { resources: Vec<Quota> }
    struct Quota { name: String, nominal_quota: Value, borrowing_limit: Value }
}

pub fn obstacle(request: &Request, known: Offline) -> Option<Notice> {
    let cluster_queue = || match known.queue(
        LOCAL_QUEUES[0],
        "LocalQueue",
        Some(&request.namespace),
        &request.marks.queue,
    )? {
        Some(local) => {
            let name = object::read::<LocalSpec>(object::spec(local)).cluster_queue;
            known.queue(CLUSTER_QUEUES, "ClusterQueue", None, &name)
        }
        None => Ok(None),
    };
    cluster_queue().map_or_else(Some, |queue| never_admits(queue?, &request.gang.shares()))
}

/// Says nothing where another queue of the cohort may lend what is missing.
fn never_admits(queue: &Value, shares: &[Share]) -> Option<Notice> {
    let spec: ClusterSpec = object::read(object::spec(queue));
    let (name, size) = (format!("ClusterQueue {}", object::name(queue)), Share::sum(shares).without_zeros());
    if spec.namespace_selector.is_null() {
        let note =
            format!("{name} has no namespaceSelector, so it admits no job. Write {{}} for all namespaces.");
        return Some(Notice::new(Reason::NoSuchQueue, note));
    }
    let amount = |value: &Value| Field::stored(value, |field| field.parse(str::parse::<Quantity>));
    let can_borrow = !spec.cohort.is_empty() || !spec.cohort_name.is_empty();
    let most = |quota: &Quota| {
        let borrowed = can_borrow.then(|| amount(&quota.borrowing_limit).unwrap_or(Quantity::MAX));
        amount(&quota.nominal_quota).unwrap_or_default().plus(borrowed.unwrap_or_default())
    };
    let flavors: Vec<Resources> = (spec.resource_groups.iter().flat_map(|group| &group.flavors))
        .map(|flavor| flavor.resources.iter().map(|quota| (quota.name.as_str(), most(quota))).collect())
        .collect();
    let all = flavors.iter().cloned().sum::<Resources>();
    // All the pods of a role get the same flavor.
    let largest = flavors.iter().fold(Resources::default(), Resources::at_least);
    let of_role = |share| never_fits(&format!("any one flavor of {name}"), &Share::sum(share), &largest);
    let unnamed = size.iter().map(|(name, _)| name).filter(|name| *name != PODS && all.get(name).is_none());
    let unnamed = unnamed.collect::<Vec<_>>().join(" and ");
    let doubt = (!unnamed.is_empty()).then(|| {
        let note = format!(
            "{name} has no quota for {unnamed}. The job will wait for ever, unless Kueue's configuration leaves \
             that out, as with excludeResourcePrefixes."
        );
        Notice::new(Reason::Queued, note)
    });
    never_fits(&name, &size, &all).or_else(|| shares.chunks(1).find_map(of_role)).or(doubt)
}
