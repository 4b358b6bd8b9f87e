//! What happens under the released batchgate.

use batchgate_model::{
    names,
    object::{annotation, holds, uid},
};
use batchgate_tests::{kinds, team::is_gated};

use crate::{
    backends,
    jobs::{self, DECLARED_PODS, Job, Launcher, State},
    site::Site,
};

/// Leaves every queue full.
pub fn bring_jobs_into_every_state(site: &Site) {
    start_and_evict(site);

    let started: Vec<_> = jobs::that_are(State::Running).chain(jobs::that_are(State::Grown)).collect();
    start(site, &started);
    jobs::that_are(State::Grown).for_each(|job| job.grow(site.team(job)));
    site.play_until("the added pods to run", |pods| {
        jobs::that_are(State::Grown).all(|job| job.running_pods(pods) == DECLARED_PODS + 1)
    });

    jobs::all().filter(|job| job.has_a_waiting_extra()).for_each(|job| job.grow(site.team(job)));
    site.play_until("an extra for each added pod on Kueue", |_| {
        let workloads = site.list(kinds::WORKLOAD, "kueue");
        let extras = workloads.iter().filter(|workload| annotation(workload, names::EXTRA_FOR).is_some());
        extras.count()
            == jobs::all().filter(|job| job.backend == "kueue").map(Job::undeclared_pods).sum::<usize>()
    });

    jobs::that_are(State::Waiting).for_each(|job| job.submit(site.team(job)));
    site.play_until("the waiting jobs to be told so", |_| {
        let events = site.events("");
        jobs::that_are(State::Waiting).all(|job| {
            events.iter().any(|event| event["reason"] == "Queued" && job.is_named_in(&event["regarding"]))
        })
    });
}

fn start(site: &Site, jobs: &[Job]) -> Vec<serde_json::Value> {
    jobs.iter().for_each(|job| job.submit(site.team(*job)));
    site.play_until("the jobs to run", |pods| jobs.iter().all(|job| job.running_pods(pods) == DECLARED_PODS))
}

fn start_and_evict(site: &Site) {
    let victims: Vec<_> = jobs::that_are(State::Evicted).collect();
    let pods = start(site, &victims);
    let evict = |job: &Job| {
        let team = site.team(*job);
        let workload = team.reservation(kinds::WORKLOAD, job.pods(&pods)[0]);
        backends::evict(team, &workload);
        workload
    };
    let workloads: Vec<_> = victims.iter().map(evict).collect();
    site.play_until("the evicted jobs to stop and give their quota back", |pods| {
        victims.iter().zip(&workloads).all(|(job, workload)| {
            let now = site.reread(workload).filter(|now| uid(now) == uid(workload)).unwrap_or_default();
            let pods = job.pods(pods);
            match job.launcher {
                Launcher::SparkSubmit => holds(&now, "Finished") && pods.len() == 1,
                Launcher::SparkApplication | Launcher::RayJob => holds(&now, "Requeued") && pods.is_empty(),
                Launcher::RayCluster => {
                    holds(&now, "Requeued")
                        && pods.into_iter().filter(|pod| is_gated(pod)).count() == DECLARED_PODS
                }
            }
        })
    });
}
