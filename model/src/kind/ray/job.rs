//! A stored RayJob: how far it has come, and which cluster is its own.

use std::collections::BTreeMap;

use serde_json::Value;

use super::JOB;
use crate::{
    facts::{Facts, Known},
    kind::{self, suspension::Progress},
    object::{self, Object},
};

crate::typed! {
    struct Spec { shutdown_after_job_finishes: bool, cluster_selector: BTreeMap<String, Value> }
    struct Status { job_deployment_status: String, ray_cluster_name: String }
}

pub fn progress(job: &Value) -> Progress {
    let Object { spec, status, .. } = Object::<Spec, Status>::read(job);
    Progress {
        has_ended: matches!(
            status.job_deployment_status.as_str(),
            "Complete" | "Failed" | "ValidationFailed"
        ),
        // KubeRay fails a suspended RayJob that would keep its cluster, and ignores the field while an
        // interactive one waits for its user. The pods of those are deleted instead, and come back held.
        heeds_suspend: spec.shutdown_after_job_finishes && status.job_deployment_status != "Waiting",
        can_be_parked: spec.shutdown_after_job_finishes,
        ..Progress::default()
    }
}

pub fn uses_existing_cluster(job_spec: &Value) -> bool {
    !object::read::<Spec>(job_spec).cluster_selector.is_empty()
}

/// The name of the cluster that KubeRay has made for the job.
pub fn own_cluster(job: &Value) -> Option<String> {
    let Object { spec, status, .. } = Object::<Spec, Status>::read(job);
    Some(status.ray_cluster_name).filter(|name| !name.is_empty() && spec.cluster_selector.is_empty())
}

/// The RayJob that made a RayCluster. A RayService has no bearing on its cluster's size.
pub fn of_cluster<'a>(cluster: &Value, facts: &'a Facts) -> Known<Option<&'a Value>> {
    match super::parent(cluster).filter(|parent| JOB.is(parent)) {
        Some(job) => kind::follow(facts, object::namespace(cluster), &job),
        None => Ok(None),
    }
}
