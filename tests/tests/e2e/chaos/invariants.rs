//! Checks, at every change that the API server reports, what must always hold.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use batchgate_api::watch::Event;
use batchgate_model::{
    names,
    object::{self, annotation, holds, label, text},
};
use batchgate_tests::{Cluster, eventually, kinds, lock, team::is_gated};
use serde_json::Value;

use super::{BACKENDS, CPU};

pub struct Invariants(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The backend and the gang of each pod that has been let run and has not ended, by its uid.
    running: HashMap<String, (String, String)>,
    /// The most of those that each backend has had.
    peaks: HashMap<String, usize>,
    /// The uids of each gang's first reservations.
    reservations: HashMap<String, HashSet<String>>,
    deleted_by_hand: HashSet<String>,
    /// Gangs that their user deleted, whose reservations may go a moment before their pods.
    excused: HashSet<String>,
    broken: BTreeSet<String>,
}

impl Invariants {
    pub fn watch(cluster: &Cluster) -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let pods = seen.clone();
        cluster.watch(kinds::POD, move |event| match event {
            Event::Init => lock(&pods).running.clear(),
            Event::InitApply(pod) | Event::Apply(pod) => lock(&pods).pod(&pod),
            Event::Delete(pod) => drop(lock(&pods).running.remove(object::uid(&pod))),
            Event::InitDone => {}
        });
        for kind in [kinds::WORKLOAD, kinds::POD_GROUP] {
            let seen = seen.clone();
            cluster.watch(kind, move |event| {
                if let Event::InitApply(found) | Event::Apply(found) = event
                    && annotation(&found, names::EXTRA_FOR).is_none()
                {
                    lock(&seen)
                        .reservations
                        .entry(object::name(&found).to_owned())
                        .or_default()
                        .insert(object::uid(&found).to_owned());
                }
            });
        }
        Self(seen)
    }

    pub fn excuse(&self, gang: &str) {
        lock(&self.0).excused.insert(gang.to_owned());
    }

    pub fn note_deleted_by_hand(&self, uid: &str) {
        lock(&self.0).deleted_by_hand.insert(uid.to_owned());
    }

    /// For when every job has ended.
    pub fn assert_they_held(&self, cluster: &Cluster) {
        eventually("every reservation to be given back", || {
            let ledger = cluster.get(kinds::CONFIG_MAP, names::HOME, names::LEDGER)?;
            let is_empty = ledger["data"].as_object()?.keys().eq(["version"])
                && cluster.list(kinds::POD_GROUP, "").is_empty()
                && cluster.list(kinds::WORKLOAD, "").iter().all(|workload| holds(workload, "Finished"));
            is_empty.then_some(())
        });
        let seen = lock(&self.0);
        assert_eq!(seen.broken, BTreeSet::new());
        assert!(BACKENDS.iter().all(|backend| seen.peaks[*backend] > 3), "{:?}", seen.peaks);
        for (gang, uids) in seen.reservations.iter().filter(|(gang, _)| !seen.excused.contains(*gang)) {
            assert_eq!(uids.difference(&seen.deleted_by_hand).count(), 1, "the reservations of {gang}");
        }
    }
}

impl Seen {
    /// Each pod asks for one cpu.
    fn pod(&mut self, pod: &Value) {
        if [super::mix::NAMESPACE, super::room::NAMESPACE, names::ROOM_NAMESPACE]
            .contains(&object::namespace(pod))
        {
            return;
        }
        let (Some(backend), Some(gang)) = (label(pod, names::BACKEND), label(pod, names::GANG)) else {
            self.broken.insert(format!("{} has no gang", object::name(pod)));
            return;
        };
        let may_run = if backend == "volcano" { pod["spec"]["nodeName"].is_string() } else { !is_gated(pod) };
        self.running.remove(object::uid(pod));
        if may_run && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
            self.running.insert(object::uid(pod).to_owned(), (backend.to_owned(), gang.to_owned()));
        }
        let gangs: Vec<_> = self
            .running
            .values()
            .filter(|(on, gang)| on == backend && !self.excused.contains(gang))
            .map(|(_, gang)| gang)
            .collect();
        let jobs = gangs.iter().collect::<HashSet<_>>().len();
        if gangs.len() > CPU || jobs > CPU / 3 {
            self.broken.insert(format!("{backend} was over its quota with pods of {gangs:?}"));
        }
        let peak = self.peaks.entry(backend.to_owned()).or_default();
        *peak = gangs.len().max(*peak);
    }
}
