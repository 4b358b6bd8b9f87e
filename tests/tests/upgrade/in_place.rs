//! What a release must have stored before it is upgraded, or the test would prove nothing about it.
//!
//! The names are spelt out as the release had them, because today's code may no longer use them.

use batchgate_model::object::{self, annotation, label, text};
use batchgate_tests::kinds;
use serde_json::{Value, json};

use crate::{
    jobs::{Job, State},
    namespaces::Limit,
    release::Release,
    site::{Site, is_empty},
    time_limits::ADMITTED_AT,
};

pub const HOME: &str = "batchgate-system";
pub const PLACEHOLDERS: &str = "batchgate-room";
pub const LEDGER: &str = "batchgate-admissions";
pub const FIRST_PAGE: &str = "batchgate-admissions-1";
pub const PROMISES: &str = "batchgate-promises";

pub fn wait_for_all(site: &Site) {
    site.play_until("all that the release stores to be in place", |pods| {
        let mut stored =
            Stored { site, pods, placeholders: site.list(kinds::POD, PLACEHOLDERS), missing: Vec::new() };
        stored.check_ledger();
        for job in site.jobs() {
            stored.check_job(job);
        }
        for namespace in site.namespaces().filter(|namespace| namespace.limit == Limit::Node) {
            stored.check_placeholders_of_waiting_jobs(namespace.name);
        }
        is_empty("not in place", &stored.missing)
    });
}

struct Stored<'a> {
    site: &'a Site<'a>,
    pods: &'a [Value],
    placeholders: Vec<Value>,
    missing: Vec<String>,
}

impl Stored<'_> {
    fn require(&mut self, what: impl Into<String>, is_there: bool) {
        if !is_there {
            self.missing.push(what.into());
        }
    }

    /// Of one of batchgate's own ConfigMaps.
    fn data(&self, name: &str) -> Value {
        self.site.get(kinds::CONFIG_MAP, HOME, name).unwrap_or_default()["data"].clone()
    }

    fn check_ledger(&mut self) {
        let head = self.data(LEDGER);
        let has_a_job = |data: &Value| {
            data.as_object().is_some_and(|data| data.keys().any(|key| key.starts_with("builtin")))
        };
        self.require("a job in the ledger's head", has_a_job(&head));
        if self.site.release == Release::V0_1 {
            self.require("a ledger of version 1", head["version"] == "1");
        } else {
            self.require("a ledger of version 2 with a page", head["version"] == "2" && head["pages"] == "1");
            self.require("a job on the ledger's page", has_a_job(&self.data(FIRST_PAGE)));
            self.require("a spare executor in the ledger", self.ledger_has(r#"\"spare\":"#));
            self.require("a floor in the ledger", self.ledger_has(r#"\"floors\":"#));
            self.require("a ledger without its filler", !self.ledger_has("filler."));
        }
    }

    fn ledger_has(&self, words: &str) -> bool {
        [LEDGER, FIRST_PAGE].iter().any(|name| self.data(name).to_string().contains(words))
    }

    fn check_job(&mut self, job: Job) {
        let running = job.running_pods_at_the_upgrade();
        self.require(format!("{running} running pods of {job:?}"), job.running_pods(self.pods) == running);
        match (job.state, job.home().limit) {
            (State::Parked, _) => self.check_parked(job),
            (State::Starting, Limit::Node) => {
                let places = self.places_of(job);
                self.require(format!("a place for the executor of {job:?}"), places == [true]);
            }
            (State::Starting, _) => self.check_promise(job),
            (State::Waiting | State::Paused, _) => {
                let pods = job.pods(self.pods);
                let is_held_at_full_size = |pod: &&Value| {
                    !job.may_run(pod)
                        && pod["spec"]["containers"][0]["resources"]["requests"] == job.pod_requests()
                };
                let is_held = !pods.is_empty() && pods.iter().all(is_held_at_full_size);
                self.require(format!("held pods of {job:?}, at their full size"), is_held);
            }
            _ => {}
        }
        if job.has_a_time_limit() {
            for pod in job.pods(self.pods) {
                let has_limit = annotation(pod, "batchgate.io/time-limit").is_some();
                let has_clock = annotation(pod, ADMITTED_AT).is_some();
                self.require(format!("the time limit of {job:?}"), has_limit);
                // On Volcano the clock starts when a pod gets its node, and is not noted.
                if running > 0 && job.home().backend != "volcano" {
                    self.require(format!("the start of {job:?}"), has_clock);
                }
            }
        }
    }

    fn check_parked(&mut self, job: Job) {
        let resource = job.resource(self.site.team(job.namespace));
        let is_parked = resource["spec"]["suspend"] == true
            && annotation(&resource, "batchgate.io/parked") == Some("true")
            && label(&resource, "batchgate.io/suspended").is_some();
        self.require(format!("{job:?}, parked with no pods"), is_parked && job.pods(self.pods).is_empty());
        if job.home().backend == "kueue" {
            let workloads = self.site.list(kinds::WORKLOAD, job.namespace);
            let has_one = workloads.iter().any(|workload| job.is_named_in(&workload["metadata"]));
            self.require(format!("the Workload of {job:?}"), has_one);
        }
    }

    fn check_promise(&mut self, job: Job) {
        let promises: Value =
            serde_json::from_str(text(&self.data(PROMISES)[job.namespace])).unwrap_or_default();
        let mut gangs = promises["gangs"].as_object().into_iter().flatten();
        let is_promised = gangs.any(|(gang, promise)| {
            job.is_named_in(&json!({"namespace": job.namespace, "name": gang}))
                && promise["requests.cpu"] == "1"
        });
        self.require(format!("a promise for the executor of {job:?}, in {promises}"), is_promised);
        // The release takes its marks off a moment after the driver has come.
        let resource = job.resource(self.site.team(job.namespace));
        self.require(
            format!("{job:?} without marks"),
            annotation(&resource, "batchgate.io/parked").is_none(),
        );
    }

    /// One cpu of the node is free for them, so one of their placeholders has a place and the others have none.
    fn check_placeholders_of_waiting_jobs(&mut self, namespace: &str) {
        let waiting = self.site.jobs_that_are(State::Waiting).filter(|job| job.namespace == namespace);
        let places: Vec<_> = waiting.flat_map(|job| self.places_of(job)).collect();
        self.require(
            format!("placeholders with and without a node for the jobs that wait in {namespace}"),
            places.contains(&true) && places.contains(&false),
        );
    }

    /// For each of a job's placeholders, whether it has a node.
    fn places_of(&self, job: Job) -> Vec<bool> {
        let gang = format!("{job:?}-");
        let is_for_it = |pod: &&Value| {
            annotation(pod, "batchgate.io/place-for").is_some_and(|place_for| place_for.starts_with(&gang))
                && !object::is_terminating(pod)
        };
        self.placeholders.iter().filter(is_for_it).map(|pod| pod["spec"]["nodeName"].is_string()).collect()
    }
}
