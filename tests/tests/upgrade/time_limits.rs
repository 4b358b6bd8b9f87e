//! A time limit whose clock the release started, and which today's batchgate has to enforce.

use std::time::Duration;

use batchgate_model::object::annotation;
use batchgate_tests::within;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{
    jobs::{self, Job, Launcher, State},
    site::{Site, is_empty},
    witness::Witness,
};

/// It has to outlast a rolling upgrade on a busy machine.
pub const SHORT: Duration = Duration::from_secs(90);
/// How late a job may be stopped. One whose clock started again at the upgrade would be later.
const LATEST: Duration = Duration::from_secs(45);
/// Where 0.2.0 notes on a pod when its job's clock started.
pub const ADMITTED_AT: &str = "batchgate.io/admitted-at";

/// For a recorded pod, whose clock would have run out long ago. The expiring jobs reach their limit while no
/// batchgate runs, so that the test need not wait for that, and the others have just started.
pub fn set_clock(pod: &mut Value, now: Timestamp) {
    if annotation(pod, ADMITTED_AT).is_some() {
        let is_expiring = jobs::named_in(&pod["metadata"]).is_some_and(|job| job.state == State::Expiring);
        let start = if is_expiring { now - SHORT } else { now };
        pod["metadata"]["annotations"][ADMITTED_AT] = format!("{start:.3}").into();
    }
}

fn deadline(job: Job, witness: &Witness) -> Timestamp {
    let pods = job.pods(&witness.pods_before);
    let starts = pods.into_iter().filter_map(|pod| annotation(pod, ADMITTED_AT)?.parse::<Timestamp>().ok());
    starts.min().expect("the release has started the clock") + SHORT
}

/// Otherwise it might be the release that stops the jobs.
pub fn assert_none_has_run_out(site: &Site, witness: &Witness) {
    for job in site.jobs_that_are(State::Expiring) {
        assert!(
            Timestamp::now() < deadline(job, witness),
            "the upgrade took longer than the limit of {job:?}"
        );
    }
}

/// `took_over` is when today's controller began to lead.
pub fn jobs_fail_at_their_limit(site: &Site, witness: &Witness, took_over: Timestamp) {
    let expiring: Vec<_> = site.jobs_that_are(State::Expiring).collect();
    within(SHORT + LATEST, "the jobs to be stopped at their time limit", || {
        site.play();
        let running: Vec<_> = expiring.iter().filter(|job| witness.stop_of(**job).is_none()).collect();
        is_empty("not stopped", &running).then_some(())
    });
    for job in expiring {
        let (deadline, stop) = (deadline(job, witness), witness.stop_of(job).expect("it has stopped"));
        assert!(
            deadline <= stop && stop < deadline.max(took_over) + LATEST,
            "{job:?} was stopped at {stop}, and its limit ended at {deadline}"
        );
        let team = site.team(job.namespace);
        let outcome = if job.launcher == Launcher::RayJob { "jobDeploymentStatus" } else { "phase" };
        team.until(&job.resource(team), "failed", |resource| resource["status"][outcome] == "Failed");
    }
}
