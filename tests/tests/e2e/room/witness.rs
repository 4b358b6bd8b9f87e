//! Sees every change to a pod in the order in which it was stored, and notes how each gang started.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use batchgate_api::watch::Event;
use batchgate_model::{
    names,
    object::{self, annotation, label, text},
};
use batchgate_tests::{Cluster, job::PODS, kinds, lock, team::is_gated};
use serde_json::Value;

pub struct Witness(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The gang and the node of each placeholder that has had one, by its name, and whether it is still there.
    placeholders: HashMap<String, (String, String, bool)>,
    /// The gangs that have had a place for each pod at one time.
    whole: HashSet<String>,
    sizes: HashMap<String, usize>,
    early: HashSet<String>,
    /// The pods that were released with no placeholder to take over.
    unswapped: HashSet<String>,
    /// By its uid, each pod's namespace and whether it got its placeholder's node.
    landings: HashMap<String, (String, bool)>,
}

impl Witness {
    pub fn watch(cluster: &Cluster) -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (shared, (listed, is_listed)) = (seen.clone(), std::sync::mpsc::channel());
        cluster.watch(kinds::POD, move |event| match event {
            Event::InitApply(pod) | Event::Apply(pod) => lock(&shared).pod(&pod, true),
            Event::Delete(pod) => lock(&shared).pod(&pod, false),
            Event::InitDone => _ = listed.send(()),
            Event::Init => {}
        });
        is_listed.recv().unwrap();
        Self(seen)
    }

    /// How many of a namespace's pods got their placeholder's node, and how many got any.
    pub fn landings(&self, namespace: &str) -> (usize, usize) {
        let seen = lock(&self.0);
        let landings = || seen.landings.values().filter(|(of, _)| of == namespace);
        (landings().filter(|(_, is_right)| *is_right).count(), landings().count())
    }

    /// This needs no placeholder to have been seen, so it holds even if the watch was cut.
    pub fn unswapped(&self, namespace: &str) -> Vec<String> {
        lock(&self.0)
            .unswapped
            .iter()
            .filter(|pod| pod.starts_with(&format!("{namespace}/")))
            .cloned()
            .collect()
    }

    /// The gangs of which a pod was released before all had a place.
    pub fn early_starts(&self, namespace: &str) -> Vec<String> {
        lock(&self.0)
            .early
            .iter()
            .filter(|gang| gang.starts_with(&format!("{namespace}/")))
            .cloned()
            .collect()
    }
}

impl Seen {
    fn pod(&mut self, pod: &Value, is_there: bool) {
        let node = text(&pod["spec"]["nodeName"]);
        if let Some(gang) = annotation(pod, names::PLACE_FOR) {
            if !node.is_empty() && pod["spec"]["priorityClassName"] != names::REQUEST_CLASS {
                self.placeholders
                    .insert(object::name(pod).to_owned(), (gang.to_owned(), node.to_owned(), is_there));
            }
            let places =
                self.placeholders.values().filter(|(of, _, is_there)| of == gang && *is_there).count();
            self.whole.extend((self.sizes.get(gang) == Some(&places)).then(|| gang.to_owned()));
        } else if let Some(gang) = label(pod, names::GANG) {
            let gang = format!("{}/{gang}", object::namespace(pod));
            self.sizes.extend(annotation(pod, PODS).map(|pods| (gang.clone(), pods.parse().unwrap())));
            if !is_gated(pod) && annotation(pod, names::TAKES_PLACE_OF).is_none() {
                self.unswapped.insert(format!("{}/{}", object::namespace(pod), object::name(pod)));
            }
            if !is_gated(pod) && !self.whole.contains(&gang) {
                self.early.insert(gang);
            }
            if !node.is_empty() {
                let placeholder =
                    annotation(pod, names::TAKES_PLACE_OF).and_then(|name| self.placeholders.get(name));
                let landing =
                    (object::namespace(pod).to_owned(), placeholder.is_some_and(|(_, held, _)| held == node));
                self.landings.entry(object::uid(pod).to_owned()).or_insert(landing);
            }
        }
    }
}
