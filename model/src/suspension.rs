//! Stops and resumes an evicted job through `spec.suspend`, the one field of a job that we write.

use serde_json::{Value, json};

use crate::{
    names,
    object::{self, annotation},
    ray,
    spark::application,
};

/// Where the job of an evicted gang that has no pods stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// We suspended it, and will resume it when the gang is admitted again.
    Suspended,
    /// Its operator is about to make the pods again.
    Returning,
}

fn has_ended(job: &Value) -> bool {
    object::is_terminating(job) || application::has_ended(job) || ray::has_ended(job)
}

/// KubeRay fails a suspended RayJob that would keep its cluster, and ignores the field while an
/// interactive one waits for its user. The pods of those are deleted instead, and come back held.
pub fn can_suspend(job: &Value) -> bool {
    !has_ended(job)
        && match object::group_kind(job) {
            (application::GROUP, application::KIND) => true,
            (ray::GROUP, ray::JOB) => {
                job["spec"]["shutdownAfterJobFinishes"] == true
                    && job["status"]["jobDeploymentStatus"] != "Waiting"
            }
            _ => false,
        }
}

/// Any write while spark-operator runs `spark-submit` makes its own status update conflict. It then
/// submits a second time, finds the driver there, and fails the job. A new job has no state yet.
pub fn is_being_submitted(job: &Value, driver_is_new: bool) -> bool {
    job["kind"] == application::KIND
        && match object::text(&job["status"]["applicationState"]["state"]) {
            "RESUMING" | "PENDING_RERUN" | "SUBMISSION_FAILED" => true,
            "" => driver_is_new,
            _ => false,
        }
}

pub fn is_suspended(job: &Value) -> bool {
    job["spec"]["suspend"] == true
}

/// None if the job has ended, or is suspended by its user.
pub fn absence(job: &Value, gang: &str) -> Option<Absence> {
    match is_suspended(job) {
        _ if has_ended(job) => None,
        true => (annotation(job, names::SUSPENDED) == Some(gang)).then_some(Absence::Suspended),
        false => (returning_gang(job) == Some(gang)).then_some(Absence::Returning),
    }
}

/// The gang, and so the Workload, that the job's next pods return to.
pub fn returning_gang(job: &Value) -> Option<&str> {
    annotation(job, names::SUSPENDED)
        .or(annotation(job, names::RESUMED))
        .filter(|gang| names::is_dns_label(gang))
}

pub fn suspend(job: &Value, gang: &str) -> Value {
    patch(job, Some(gang), None, &json!({"suspend": true}))
}

pub fn resume(job: &Value, gang: &str) -> Value {
    patch(job, None, Some(gang), &json!({"suspend": false}))
}

/// Takes our annotations off, so that the job's next run is a new gang.
pub fn forget(job: &Value) -> Value {
    patch(job, None, None, &json!({}))
}

/// Undoes our suspension, and leaves the job to queue as a new gang.
pub fn let_go(job: &Value) -> Value {
    patch(job, None, None, &if is_suspended(job) { json!({"suspend": false}) } else { json!({}) })
}

fn patch(job: &Value, suspended: Option<&str>, resumed: Option<&str>, spec: &Value) -> Value {
    let annotations = json!({names::SUSPENDED: suspended, names::RESUMED: resumed});
    json!({
        "metadata": {
            "resourceVersion": job["metadata"]["resourceVersion"],
            "annotations": annotations,
            "labels": {names::SUSPENDED: suspended},
        },
        "spec": spec,
    })
}
