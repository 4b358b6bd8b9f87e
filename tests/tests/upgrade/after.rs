//! What must happen once today's batchgate has taken over.

use std::collections::{BTreeMap, BTreeSet};

use batchgate_model::{
    names,
    object::{self, holds},
};
use batchgate_tests::{eventually, kinds, stays};
use serde_json::Value;

use crate::{
    jobs::{self, BACKENDS, DECLARED_PODS, Job, Launcher, State},
    site::Site,
    witness::Witness,
};

/// The uids of the pods that each job ended with.
pub type Endings = BTreeMap<Job, BTreeSet<String>>;

pub fn every_job_finishes(site: &Site, witness: &Witness) {
    site.readmits.set(true);
    nothing_moves_while_the_queues_are_full(site, witness);

    let mut run = Run { site, witness, endings: Endings::new() };
    run.freed_quota_is_used_to_the_last_cpu();
    jobs::that_are(State::NotSubmitted).for_each(|job| job.submit(site.team(job)));
    run.finish_the_rest();

    site.play_until("every reservation to be given back", |_| {
        let ledger = site.get(kinds::CONFIG_MAP, names::HOME, names::LEDGER).expect("the ledger");
        ledger["data"].as_object().is_some_and(|data| data.keys().eq(["version"]))
            && site.list(kinds::POD_GROUP, "").is_empty()
            && site.list(kinds::WORKLOAD, "").iter().all(|workload| holds(workload, "Finished"))
    });
    witness.assert_each_ran_and_was_counted_once(&run.endings);
}

/// A job that is no longer counted would let one that waits start.
fn nothing_moves_while_the_queues_are_full(site: &Site, witness: &Witness) {
    let with_pods =
        jobs::all().filter(|job| !matches!(job.state, State::Evicted | State::NotSubmitted)).count();
    eventually("today's controller to have looked at the gangs", || {
        site.leader().filter(|leader| {
            leader.name == "controller" && leader.metric("batchgate_gangs{") >= with_pods as f64
        })
    });
    stays("the same pods run", || {
        let pods = site.play();
        witness.assert_nothing_broke();
        for job in jobs::all() {
            let expected = match job.state {
                State::Running => DECLARED_PODS,
                State::Grown => DECLARED_PODS + 1,
                State::Waiting | State::Evicted | State::NotSubmitted => 0,
            };
            assert_eq!(job.running_pods(&pods), expected, "the running pods of {job:?}");
        }
        true
    });
}

struct Run<'a> {
    site: &'a Site<'a>,
    witness: &'a Witness,
    endings: Endings,
}

impl Run<'_> {
    /// Five cpu come free in each queue, for the extra that waits and for two jobs. They would not all
    /// fit if anything were counted twice.
    fn freed_quota_is_used_to_the_last_cpu(&mut self) {
        let pods = self.site.play();
        let leaving = [(State::Running, Launcher::SparkSubmit), (State::Grown, Launcher::SparkApplication)];
        for job in jobs::all().filter(|job| leaving.contains(&(job.state, job.launcher))) {
            self.finish(job, &pods);
        }
        for backend in BACKENDS {
            self.site.play_until(&format!("the freed quota on {backend} to be used"), |pods| {
                self.witness.assert_nothing_broke();
                let here = || jobs::all().filter(|job| job.backend == backend);
                here().filter(|job| job.has_a_waiting_extra()).all(|job| job.runs_whole(pods))
                    && here().filter(|job| job.state == State::Waiting && job.runs_whole(pods)).count() == 2
            });
        }
    }

    /// Each job ends as soon as all of its pods run.
    fn finish_the_rest(&mut self) {
        let site = self.site;
        let pods = site.play_until("every job to run", |pods| {
            self.witness.assert_nothing_broke();
            let mut left: Vec<_> = jobs::all().filter(|job| !self.endings.contains_key(job)).collect();
            left.retain(|job| !job.has_failed_for_good());
            println!("not finished: {left:?}");
            left.iter().filter(|job| job.runs_whole(pods)).for_each(|job| self.finish(*job, pods));
            left.is_empty()
        });
        for job in jobs::all().filter(|job| job.has_failed_for_good()) {
            assert_eq!(job.resource(site.team(job))["status"]["phase"], "Failed");
            self.note_ending(job, &pods);
        }
    }

    fn finish(&mut self, job: Job, pods: &[Value]) {
        self.note_ending(job, pods);
        job.finish(self.site.team(job), pods);
    }

    fn note_ending(&mut self, job: Job, pods: &[Value]) {
        self.endings.insert(job, job.pods(pods).into_iter().map(|pod| object::uid(pod).to_owned()).collect());
    }
}
