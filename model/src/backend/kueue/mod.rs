//! Kueue's Workload, as Kueue 0.19 treats one that an outside controller owns.

mod placement;
mod pod_sets;
mod status;

use std::collections::BTreeMap;

pub use placement::{Placement, flavor_names, placements};
use serde_json::{Value, json};
pub use status::{Report, holds, standing, status_patch, was_evicted};

use super::{Priority, Request};
use crate::{gang::Share, object};

pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
/// All that Kueue serves before 0.15.
pub const OLDER_API_VERSION: &str = "kueue.x-k8s.io/v1beta1";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// On a Workload that Kueue made itself: the uid of the job.
pub const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";
/// On a Workload of ours: how many running pods make it `PodsReady`.
const MUST_START: &str = "batchgate.io/must-start";

pub fn workload(request: &Request, api_version: &str) -> Value {
    let (pod_sets, folded) = pod_sets::of(&request.gang);
    let mut spec = json!({"queueName": request.marks.route.queue, "podSets": pod_sets});
    if let Some(priority) = &request.priority {
        let (group, kind) = match priority.of_workload {
            true => ("kueue.x-k8s.io", "WorkloadPriorityClass"),
            false => ("scheduling.k8s.io", "PriorityClass"),
        };
        spec["priority"] = priority.value.into();
        if api_version == OLDER_API_VERSION {
            spec["priorityClassName"] = priority.class.as_str().into();
            spec["priorityClassSource"] = format!("{group}/{}", kind.to_lowercase()).into();
        } else {
            spec["priorityClassRef"] = json!({"group": group, "kind": kind, "name": priority.class});
        }
    }
    let mut metadata = request.metadata();
    metadata["annotations"][MUST_START] = request.gang.must_start().to_string().into();
    if let Some(folded) = folded {
        metadata["annotations"][pod_sets::FOLDED] = folded.into();
    }
    json!({"apiVersion": api_version, "kind": "Workload", "metadata": metadata, "spec": spec})
}

/// The merge patch that gives a Workload which holds no quota the size of `request`, if it differs.
pub fn resize(existing: &Value, request: &Request) -> Option<Value> {
    let wanted = workload(request, API_VERSION);
    if status::has_quota(existing) || pod_sets::shares(existing) == pod_sets::shares(&wanted) {
        return None;
    }
    let annotations =
        BTreeMap::from([MUST_START, pod_sets::FOLDED].map(|key| (key, object::annotation(&wanted, key))));
    Some(json!({
        "metadata": {"resourceVersion": existing["metadata"]["resourceVersion"], "annotations": annotations},
        "spec": {"podSets": wanted["spec"]["podSets"]},
    }))
}

/// What a Workload asks of its queue, whoever made it.
pub fn size(workload: &Value) -> crate::resources::Resources {
    Share::sum(&pod_sets::shares(workload))
}

pub fn priority(workload: &Value) -> Option<Priority> {
    let spec = &workload["spec"];
    Some(Priority {
        class: spec["priorityClassRef"]["name"].as_str().or(spec["priorityClassName"].as_str())?.to_owned(),
        of_workload: [&spec["priorityClassRef"]["group"], &spec["priorityClassSource"]]
            .iter()
            .any(|source| object::text(source).starts_with("kueue")),
        value: spec["priority"].as_i64().unwrap_or_default(),
    })
}

pub fn must_start(workload: &Value) -> u32 {
    object::annotation(workload, MUST_START).and_then(|count| count.parse().ok()).unwrap_or(1)
}

/// The `topologyRequest` that a pod's annotations spell, or null.
pub(crate) fn topology_request(annotations: &BTreeMap<String, String>) -> Value {
    let level = |strength: &str| {
        Some(json!({strength: annotations.get(&format!("kueue.x-k8s.io/podset-{strength}-topology"))?}))
    };
    level("required").or_else(|| level("preferred")).unwrap_or_default()
}
