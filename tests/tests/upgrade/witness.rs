//! Sees every change to pods, jobs and reservations, from just before the upgrade.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use batchgate_api::watch::Event;
use batchgate_model::{
    names,
    object::{self, annotation, label, list, text},
};
use batchgate_tests::{
    Cluster, eventually,
    kinds::{self, Kind},
    lock,
    team::is_gated,
};
use serde_json::Value;

use crate::{
    after::Endings,
    backends::millicores,
    jobs::{self, DECLARED_PODS, Job},
    site::MILLICORES,
};

pub struct Witness(Arc<Mutex<Seen>>);

/// A namespace and a gang's name.
type Gang = (String, String);
/// Takes in an object, and whether it still exists.
type Note = fn(&mut Seen, &Value, bool);

#[derive(Default)]
struct Seen {
    listed_kinds: BTreeSet<&'static str>,
    /// The uid of every pod that a job has had.
    pods: BTreeMap<Job, BTreeSet<String>>,
    /// Of those, the ones that may run and have not ended.
    started: BTreeMap<Job, BTreeSet<String>>,
    gangs: BTreeMap<Job, BTreeSet<Gang>>,
    /// Whether each job is suspended, by its uid.
    suspended: BTreeMap<String, bool>,
    /// Every reservation that a gang has had: the pod that it is an extra for, and its own uid. For a
    /// ledger entry, the version of the ledger in which it appeared stands for the uid.
    reservations: BTreeMap<Gang, BTreeSet<(Option<String>, String)>>,
    ledger_keys: BTreeSet<String>,
    broken: BTreeSet<String>,
}

impl Witness {
    /// Returns once it has seen all that exists.
    pub fn start(cluster: &Cluster) -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let notes: [(Kind, Note); 6] = [
            (kinds::POD, Seen::pod),
            (kinds::SPARK_APPLICATION, Seen::job),
            (kinds::RAY_JOB, Seen::job),
            (kinds::WORKLOAD, Seen::reservation),
            (kinds::POD_GROUP, Seen::reservation),
            (kinds::CONFIG_MAP, Seen::ledger),
        ];
        for (kind, note) in notes {
            let seen = seen.clone();
            cluster.watch(kind, move |event| match event {
                Event::InitApply(object) | Event::Apply(object) => note(&mut lock(&seen), &object, true),
                Event::Delete(object) => note(&mut lock(&seen), &object, false),
                Event::InitDone => drop(lock(&seen).listed_kinds.insert(kind.plural)),
                Event::Init => {}
            });
        }
        eventually("the watches to start", || (lock(&seen).listed_kinds.len() == notes.len()).then_some(()));
        Self(seen)
    }

    #[track_caller]
    pub fn assert_nothing_broke(&self) {
        assert_eq!(lock(&self.0).broken, BTreeSet::new());
    }

    pub fn assert_each_ran_and_was_counted_once(&self, endings: &Endings) {
        eventually("the watches to see each job end, and a reservation of each gang", || {
            let seen = lock(&self.0);
            let has_caught_up = seen.started.values().all(BTreeSet::is_empty)
                && endings
                    .iter()
                    .all(|(job, pods)| seen.pods.get(job).is_some_and(|seen| seen.is_superset(pods)))
                && seen.gangs.values().flatten().all(|gang| seen.reservations.contains_key(gang));
            has_caught_up.then_some(())
        });
        self.assert_nothing_broke();
        let seen = lock(&self.0);
        for job in jobs::all() {
            assert_eq!(
                seen.pods[&job], endings[&job],
                "{job:?} had pods other than those that it ended with"
            );
            let gangs = Vec::from_iter(&seen.gangs[&job]);
            assert_eq!(gangs.len(), 1, "the gangs of {job:?}: {gangs:?}");
            let reservations = &seen.reservations[gangs[0]];
            let extras = reservations.iter().filter(|(pod, _)| pod.is_some()).count();
            let expected_extras = if job.backend == "volcano" { 0 } else { job.undeclared_pods() };
            assert_eq!(
                (reservations.len() - extras, extras),
                (1, expected_extras),
                "the first reservations and the extras of {job:?}: {reservations:?}"
            );
        }
        let gangs: Vec<_> = seen.gangs.values().flatten().collect();
        let strays: Vec<_> = seen.reservations.keys().filter(|gang| !gangs.contains(gang)).collect();
        assert!(strays.is_empty(), "reservations of no job: {strays:?}");
    }
}

impl Seen {
    fn pod(&mut self, pod: &Value, exists: bool) {
        let Some(job) = jobs::all().find(|job| job.is_named_in(&pod["metadata"])) else { return };
        let uid = object::uid(pod).to_owned();
        self.pods.entry(job).or_default().insert(uid.clone());
        self.gangs.entry(job).or_default().insert(gang_of(pod));

        let may_run =
            if job.backend == "volcano" { pod["spec"]["nodeName"].is_string() } else { !is_gated(pod) };
        let started = self.started.entry(job).or_default();
        if exists && may_run && !jobs::has_ended(pod) {
            started.insert(uid);
        } else {
            started.remove(&uid);
        }
        // A job that has started needs room for all that it declared.
        let in_queue =
            self.started.iter().filter(|(other, pods)| other.backend == job.backend && !pods.is_empty());
        let cpu: usize = in_queue.map(|(_, pods)| pods.len().max(DECLARED_PODS)).sum();
        if 1000 * cpu as u64 > MILLICORES {
            self.broken.insert(format!("jobs of {cpu} cpu ran on {}", job.backend));
        }
    }

    fn job(&mut self, job: &Value, _: bool) {
        let is_suspended = job["spec"]["suspend"] == true;
        if self.suspended.insert(object::uid(job).to_owned(), is_suspended) == Some(false) && is_suspended {
            self.broken.insert(format!("{}/{} was suspended", object::namespace(job), object::name(job)));
        }
    }

    fn reservation(&mut self, reservation: &Value, _: bool) {
        let pod = annotation(reservation, names::EXTRA_FOR).map(str::to_owned);
        self.reservations
            .entry(gang_of(reservation))
            .or_default()
            .insert((pod, object::uid(reservation).to_owned()));
    }

    fn ledger(&mut self, map: &Value, exists: bool) {
        if object::name(map) != names::LEDGER {
            return;
        }
        let entries = map["data"].as_object().filter(|_| exists).into_iter().flatten();
        let before = std::mem::take(&mut self.ledger_keys);
        let mut used = 0;
        for (key, entry) in entries.filter(|(key, _)| *key != "version") {
            let entry: Value = serde_json::from_str(text(entry)).expect("an entry is JSON");
            used +=
                list(&entry["shares"]).iter().map(|share| millicores(&share["requests"]["cpu"])).sum::<u64>();
            self.ledger_keys.insert(key.clone());
            if !before.contains(key) {
                let mut parts = key.splitn(3, '.').map(str::to_owned);
                let gang = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
                let version = text(&map["metadata"]["resourceVersion"]).to_owned();
                self.reservations.entry(gang).or_default().insert((parts.next(), version));
            }
        }
        if used > MILLICORES {
            self.broken.insert(format!("the ledger held {used}m of cpu"));
        }
    }
}

fn gang_of(object: &Value) -> Gang {
    (object::namespace(object).to_owned(), label(object, names::GANG).unwrap_or_default().to_owned())
}
