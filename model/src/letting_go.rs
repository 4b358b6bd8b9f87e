//! The writes that take a gang out of batchgate's hands, so that it runs as if never queued.

use serde_json::{Value, json};

use crate::{
    backend::{Backend, volcano},
    member::{Member, Part},
    names,
};

/// The pods in waves. Without its core a gang would seem to have ended, and lose its other pods.
pub fn waves<'a>(pods: &[&'a Member]) -> [Vec<&'a Member>; 2] {
    let (core, others) = pods.iter().partition(|pod| pod.part == Part::Core);
    [others, core]
}

/// The merge patch that opens our gate and takes the pod out of its gang.
pub fn pod(pod: &Member) -> Value {
    json!({
        "metadata": {"resourceVersion": pod.resource_version, "labels": {names::GANG: null}},
        "spec": {"schedulingGates": pod.other_gates},
    })
}

/// The merge patch for a PodGroup. It has to stay, because pods of a missing group never start.
pub fn pod_group() -> Value {
    json!({
        "metadata": {"labels": {names::GANG: null}},
        "spec": {"minResources": null, "minMember": 1, "minTaskMember": null},
    })
}

/// For a pod on Volcano whose group was never made, as when its queue is missing.
pub fn missing_pod_group(namespace: &str, pod: &Member) -> Value {
    json!({
        "apiVersion": volcano::API_VERSION,
        "kind": "PodGroup",
        "metadata": {"name": pod.marks.gang, "namespace": namespace, "ownerReferences": [pod.job.to_json()]},
        "spec": {"queue": Backend::Volcano.default_queue(), "minMember": 1},
    })
}
