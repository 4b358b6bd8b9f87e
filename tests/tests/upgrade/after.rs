//! What must happen once today's batchgate has taken over.

use std::collections::{BTreeMap, BTreeSet};

use batchgate_model::object::{self, holds};
use batchgate_tests::{eventually, kinds, stays};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    before::RIVAL,
    in_place::{HOME, LEDGER, PLACEHOLDERS, PROMISES},
    jobs::{Job, Launcher, State},
    namespaces::{self, Limit, TIME_LIMIT_SECONDS},
    release::Release,
    site::{Site, is_empty},
    time_limits,
    witness::Witness,
};

/// The uids of the pods that each job ended with.
pub type Endings = BTreeMap<Job, BTreeSet<String>>;

pub fn every_job_finishes(site: &Site, witness: &Witness) {
    site.readmits.set(true);
    wait_until_todays_controller_leads(site);
    let took_over = Timestamp::now();
    nothing_moves_while_there_is_no_room(site, witness);
    status_shows_each_job_as_it_was(site);
    started_jobs_get_the_room_that_was_kept_for_them(site, witness);
    the_config_file_is_read_whole(site);

    let mut run = Run { site, witness, endings: Endings::new() };
    run.freed_quota_is_used_to_the_last_cpu();
    site.jobs_that_are(State::NotSubmitted).for_each(|job| job.submit(site.team(job.namespace)));
    run.finish_the_rest();
    time_limits::jobs_fail_at_their_limit(site, witness, took_over);
    site.jobs_that_are(State::Expiring).for_each(|job| run.note_ending(job, &witness.pods_before));

    site.play_until("nothing to be left behind", |_| is_empty("left behind", &left_behind(site)));
    eventually("`status` to list no job", || is_empty("listed", &status(site)).then_some(()));
    witness.assert_each_ran_and_was_counted_once(site, &run.endings);
}

fn wait_until_todays_controller_leads(site: &Site) {
    let with_pods = site
        .jobs()
        .filter(|job| {
            !matches!(job.state, State::Evicted | State::NotSubmitted | State::Parked | State::Expiring)
        })
        .count();
    eventually("today's controller to have looked at the gangs", || {
        site.leader().filter(|leader| {
            leader.name == "controller" && leader.metric("batchgate_gangs{") >= with_pods as f64
        })
    });
}

/// A job, a promise or a placeholder that is no longer counted would let a job that waits start.
fn nothing_moves_while_there_is_no_room(site: &Site, witness: &Witness) {
    stays("the same pods run", || {
        let pods = site.play();
        witness.assert_nothing_broke();
        for job in site.jobs().filter(|job| job.state != State::Expiring) {
            assert_eq!(
                job.running_pods(&pods),
                job.running_pods_at_the_upgrade(),
                "the running pods of {job:?}"
            );
        }
        true
    });
}

fn status(site: &Site) -> Vec<Value> {
    serde_json::from_str(&site.batchgate(&["status", "-A", "-o", "json"])).expect("a list of jobs")
}

fn status_shows_each_job_as_it_was(site: &Site) {
    eventually("`status` to show each job as it was", || {
        let rows = status(site);
        let mut wrong = Vec::new();
        for job in site.jobs() {
            let state = match job.state {
                State::Starting | State::Running | State::Grown => "Running",
                State::Waiting | State::Parked | State::Paused => "Waiting",
                State::Expiring | State::Evicted | State::NotSubmitted => continue,
            };
            let is_right = |row: &Value| {
                row["state"] == state
                    && (!job.has_a_time_limit() || row["timeLimitSeconds"] == TIME_LIMIT_SECONDS)
            };
            let shown: Vec<_> = rows.iter().filter(|row| job.is_named_in(row)).collect();
            if shown.len() != 1 || !is_right(shown[0]) {
                let shown =
                    Value::from_iter(shown.iter().map(|row| json!([row["state"], row["timeLimitSeconds"]])));
                wrong.push(format!("{job:?} as {shown}"));
            }
        }
        is_empty("shown", &wrong).then_some(())
    });
}

/// Their executors come only now. On a node, an ordinary pod has been waiting for that room all along.
fn started_jobs_get_the_room_that_was_kept_for_them(site: &Site, witness: &Witness) {
    site.slow_drivers_are_up.set(true);
    site.play_until("the jobs that were starting to run whole", |pods| {
        witness.assert_nothing_broke();
        let short: Vec<_> = site.jobs_that_are(State::Starting).filter(|job| !job.runs_whole(pods)).collect();
        is_empty("without an executor", &short)
    });
    for namespace in site.namespaces().filter(|namespace| namespace.limit == Limit::Node) {
        site.delete(&site.get(kinds::POD, namespace.name, RIVAL).expect("the ordinary pod"));
    }
}

/// The replicas have started with it, and its capacities and its pause have held. This also ends that pause.
fn the_config_file_is_read_whole(site: &Site) {
    if site.release >= Release::V0_2 {
        let config = site.config_file();
        let flags = ["explain", "--config", &config.to_string_lossy(), "--rapids", "sliced"];
        let explained = site.batchgate(&[&flags[..], &["--", "spark-submit", "etl.jar"]].concat());
        assert!(explained.contains("NVIDIA.COM/MIG-1G.5GB"), "{explained}");
        site.write_config(&site.release.config().replace("paused: true", "paused: false"));
    }
}

/// Reservations, promises, placeholders, and marks on jobs.
fn left_behind(site: &Site) -> Vec<String> {
    let mut objects = [site.list(kinds::POD, PLACEHOLDERS), site.list(kinds::POD_GROUP, "")].concat();
    objects
        .extend(site.list(kinds::WORKLOAD, "").into_iter().filter(|workload| !holds(workload, "Finished")));
    for kind in [kinds::SPARK_APPLICATION, kinds::RAY_JOB] {
        let is_marked = |job: &Value| {
            job["spec"]["suspend"] == true
                || object::label(job, "batchgate.io/suspended").is_some()
                || object::annotation(job, "batchgate.io/parked").is_some()
        };
        objects.extend(site.list(kind, "").into_iter().filter(is_marked));
    }
    let describe =
        |object: &Value| format!("{} {}/{}", object["kind"], object::namespace(object), object::name(object));
    let mut left: Vec<_> = objects.iter().map(describe).collect();
    for map in site.list(kinds::CONFIG_MAP, HOME) {
        if object::name(&map).starts_with(LEDGER) || object::name(&map) == PROMISES {
            let keys = object::entries(&map).into_keys().filter(|key| key != "version");
            left.extend(keys.map(|key| format!("{key} in {}", describe(&map))));
        }
    }
    left
}

struct Run<'a> {
    site: &'a Site<'a>,
    witness: &'a Witness,
    endings: Endings,
}

impl Run<'_> {
    /// Five cpu come free in each full queue, for the extra that waits and for two jobs. They would not all
    /// fit if anything were counted twice.
    fn freed_quota_is_used_to_the_last_cpu(&mut self) {
        let site = self.site;
        let pods = site.play();
        let leaving = [(State::Running, Launcher::SparkSubmit), (State::Grown, Launcher::SparkApplication)];
        for job in site.jobs().filter(|job| namespaces::has_a_full_queue(job.namespace)) {
            if leaving.contains(&(job.state, job.launcher)) {
                self.finish(job, &pods);
            }
        }
        for namespace in site.namespaces().filter(|namespace| namespace.limit == Limit::FullQueue) {
            site.play_until(&format!("the freed quota on {} to be used", namespace.backend), |pods| {
                self.witness.assert_nothing_broke();
                let here = || site.jobs().filter(|job| job.namespace == namespace.name);
                here().filter(|job| job.has_a_waiting_extra()).all(|job| job.runs_whole(pods))
                    && here().filter(|job| job.state == State::Waiting && job.runs_whole(pods)).count() == 2
            });
        }
    }

    /// Each job ends as soon as all of its pods run.
    fn finish_the_rest(&mut self) {
        let site = self.site;
        for job in site.jobs().filter(|job| job.has_failed_for_good()) {
            self.note_ending(job, &self.witness.pods_before);
        }
        let mut left: Vec<_> = site
            .jobs()
            .filter(|job| job.state != State::Expiring && !self.endings.contains_key(job))
            .collect();
        while !left.is_empty() {
            let pods = site.play_until(&format!("one of {left:?} to run"), |pods| {
                self.witness.assert_nothing_broke();
                left.iter().any(|job| job.runs_whole(pods))
            });
            for job in left.extract_if(.., |job| job.runs_whole(&pods)) {
                self.finish(job, &pods);
            }
        }
        for job in site.jobs().filter(|job| job.has_failed_for_good()) {
            assert_eq!(job.resource(site.team(job.namespace))["status"]["phase"], "Failed");
        }
    }

    fn finish(&mut self, job: Job, pods: &[Value]) {
        self.note_ending(job, pods);
        job.finish(self.site.team(job.namespace), pods);
    }

    fn note_ending(&mut self, job: Job, pods: &[Value]) {
        self.endings.insert(job, job.pods(pods).into_iter().map(|pod| object::uid(pod).to_owned()).collect());
    }
}
