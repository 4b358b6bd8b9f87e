//! The jobs that run on Slurm or HTCondor, which have no pods.

use batchgate_hpc::{self as hpc, Record};
use batchgate_model::{
    config::{Config, Scheduler},
    object,
    policy::Policy,
    view::{Event, Job, State},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

/// `namespace` is null if the user may not read it. The size is then unknown, as it is for a job
/// whose RAPIDS profile is in the admin's config.
pub fn job(application: &Value, namespace: &Value, events: &[Event], now: Timestamp) -> Option<Job> {
    let record = Record::read(application)?;
    let state = match record.state {
        hpc::State::Pending | hpc::State::Queued => State::Waiting,
        hpc::State::Running => State::Running,
        hpc::State::Completed => State::Succeeded,
        hpc::State::Failed => State::Failed,
    };
    let scheduler = Scheduler::of(namespace);
    let size = |scheduler| {
        hpc::Job::of_manifest(Policy::new(namespace, &Config::default()), scheduler, application).ok()?
    };
    let started =
        events.iter().find(|event| event.reason == "Admitted").and_then(|event| event.time.parse().ok());
    let created = object::created(application)?;
    Some(Job {
        kind: object::group_kind(application).1.to_owned(),
        namespace: object::namespace(application).to_owned(),
        name: object::name(application).to_owned(),
        gang: record.job_id.map_or(record.site.clone(), |id| format!("{}/{id}", record.site)),
        backend: scheduler.map_or("site", Scheduler::name).to_owned(),
        queue: record.queue,
        state,
        requests: scheduler.and_then(size).map(|job| job.allocation.requests()).unwrap_or_default(),
        running_pods: 0,
        waited_seconds: started
            .or((state == State::Waiting).then_some(now))
            .map(|end| end.duration_since(created).as_secs()),
        reason: record.reason,
        details: None,
    })
}
