//! How a RayJob ended.
//!
//! Follows `rayjob_controller.go` in KubeRay 1.7.0.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    gang::member::Outcome,
    kind::ending::{Ending, Start},
    object::Object,
};

/// What follows this in Ray's message for a failed entrypoint is the end of the job's log.
const BEFORE_THE_LOG: &str = ", last available logs";

crate::typed! {
    struct Spec { shutdown_after_job_finishes: bool, ttl_seconds_after_finished: u32, deletion_strategy: Value }
    struct Status {
        job_deployment_status: String,
        job_status: String,
        reason: String,
        message: String,
        start_time: Option<Timestamp>,
        end_time: Option<Timestamp>,
        ray_job_info: Times,
    }
    struct Times { start_time: Option<Timestamp>, end_time: Option<Timestamp> }
}

pub(super) fn read(job: &Value) -> Option<Ending> {
    let Object { spec, status, .. } = Object::<Spec, Status>::read(job);
    let outcome = match (status.job_deployment_status.as_str(), status.job_status.as_str()) {
        // A job that somebody stopped with `ray job stop` is Complete too.
        ("Complete", "FAILED" | "STOPPED") | ("Failed" | "ValidationFailed" | "Retrying", _) => {
            Outcome::Failed
        }
        ("Complete", _) => Outcome::Succeeded,
        _ => return None,
    };
    let reason = if status.reason.is_empty() { &status.job_status } else { &status.reason };
    let message = status.message.split(BEFORE_THE_LOG).next().unwrap_or_default();
    // Ray's own times are missing if the entrypoint never reached it, and in an older KubeRay.
    let has_reached_ray = !status.job_status.is_empty();
    let started = match (status.ray_job_info.start_time, status.start_time) {
        (Some(time), _) => Start::At(time),
        (None, Some(time)) if has_reached_ray => Start::NotBefore(time),
        (None, _) => Start::Unknown,
    };
    let mut pods_go = None;
    if spec.shutdown_after_job_finishes && spec.deletion_strategy.is_null() {
        let delay = Duration::from_secs(spec.ttl_seconds_after_finished.into());
        pods_go = status.end_time.and_then(|end| end.checked_add(delay).ok());
    }
    Some(Ending {
        runs_again: status.job_deployment_status == "Retrying",
        started,
        ended: status.ray_job_info.end_time.or(status.end_time),
        pods_go,
        ..Ending::new(outcome, reason, message)
    })
}
