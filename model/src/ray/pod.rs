//! Recognises the pods that KubeRay creates.

use serde_json::Value;

use super::CLUSTER;
use crate::{
    names,
    object::{self, Reference, label, list},
};

pub const HEAD: &str = "head";
pub const SUBMITTER: &str = "submitter";
pub const CLUSTER_LABEL: &str = "ray.io/cluster";
pub const NODE_TYPE_LABEL: &str = "ray.io/node-type";

/// None for any other pod, the Redis cleanup pod among them.
pub fn role(pod: &Value) -> Option<String> {
    match label(pod, NODE_TYPE_LABEL) {
        Some("head") => Some(HEAD.to_owned()),
        Some("worker") => Some(worker_role(label(pod, "ray.io/group").unwrap_or_default())),
        Some(_) => None,
        None => submitted_job(pod).map(|_| SUBMITTER.to_owned()),
    }
}

/// A group's name, unless that cannot name a pod set or is taken.
pub(super) fn worker_role(group: &str) -> String {
    let usable = names::is_dns_label(group) && ![HEAD, SUBMITTER].contains(&group);
    if usable { group.to_owned() } else { names::derive(group, group) }
}

/// The RayCluster that controls a head or worker.
pub fn cluster(pod: &Value) -> Option<Reference> {
    object::controller(pod).filter(|owner| owner["kind"] == CLUSTER).map(Reference::from_owner)
}

/// The name of the RayJob that a submitter pod submits, which is also that of its batch Job.
/// Before KubeRay 1.7 the pod has no label of Ray's, but it has always had this variable.
pub fn submitted_job(pod: &Value) -> Option<&str> {
    let mut variables = list(&pod["spec"]["containers"]).iter().flat_map(|container| list(&container["env"]));
    let job = label(pod, "batch.kubernetes.io/job-name").filter(|name| names::is_object_name(name));
    job.filter(|_| variables.any(|variable| variable["name"] == "RAY_JOB_SUBMISSION_ID"))
}

pub fn gang_name(cluster: &Value) -> String {
    names::derive(object::name(cluster), object::uid(cluster))
}
