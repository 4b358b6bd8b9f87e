//! The marked pods and our reservations, by gang.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{
    gang::Key,
    member::{Member, Phase},
    names, object,
};
use serde_json::Value;
use tokio::sync::Notify;

use crate::lock;

pub const WATCHED: [Kind; 3] = [kinds::POD, kinds::WORKLOAD, kinds::POD_GROUP];

/// One watched object.
pub enum Item {
    Pod(Box<Member>),
    Reservation(Arc<Value>),
}

impl Item {
    /// None for an object that has our gang label but is not ours.
    pub fn read(kind: Kind, mut object: Value) -> Option<(Key, Self)> {
        let key = Key::new(object::namespace(&object), object::label(&object, names::GANG)?);
        if kind == kinds::POD {
            return Some((key, Self::Pod(Member::read(&object)?.into())));
        }
        object["metadata"].as_object_mut()?.remove("managedFields");
        (object::name(&object) == key.gang).then(|| (key, Self::Reservation(object.into())))
    }
}

#[derive(Default)]
struct Entry {
    /// By uid.
    pods: BTreeMap<String, Member>,
    reservations: HashMap<Kind, Arc<Value>>,
}

#[derive(Default)]
struct State {
    gangs: HashMap<Key, Entry>,
    /// The kinds that have been listed, and whether the cluster serves each.
    served: HashMap<Kind, bool>,
}

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    listed: Notify,
}

impl Cache {
    pub fn pods(&self, key: &Key) -> Vec<Member> {
        lock(&self.state)
            .gangs
            .get(key)
            .map(|entry| entry.pods.values().cloned().collect())
            .unwrap_or_default()
    }

    pub fn reservation(&self, kind: Kind, key: &Key) -> Option<Arc<Value>> {
        lock(&self.state).gangs.get(key)?.reservations.get(&kind).cloned()
    }

    pub fn keys(&self) -> HashSet<Key> {
        lock(&self.state).gangs.keys().cloned().collect()
    }

    /// None until the kind has been listed, or found to be unknown.
    pub fn serves(&self, kind: Kind) -> Option<bool> {
        lock(&self.state).served.get(&kind).copied()
    }

    /// Waits for the pods. Before they are known, every reservation would look like an orphan.
    pub async fn filled(&self) {
        while self.serves(kinds::POD).is_none() {
            self.listed.notified().await;
        }
    }

    pub fn insert(&self, kind: Kind, key: Key, item: Item) {
        lock(&self.state).gangs.entry(key).or_default().insert(kind, item);
    }

    pub fn remove(&self, kind: Kind, key: &Key, item: &Item) {
        let gangs = &mut lock(&self.state).gangs;
        let Some(entry) = gangs.get_mut(key) else { return };
        match item {
            Item::Pod(pod) => drop(entry.pods.remove(&pod.uid)),
            Item::Reservation(_) => drop(entry.reservations.remove(&kind)),
        }
        if entry.is_empty() {
            gangs.remove(key);
        }
    }

    /// Counts a pod as released at once. The watch will say so too, but too late for the budget.
    pub fn note_released(&self, key: &Key, uid: &str) {
        let mut state = lock(&self.state);
        let pod = state.gangs.get_mut(key).and_then(|entry| entry.pods.get_mut(uid));
        if let Some(pod) = pod.filter(|pod| pod.phase == Phase::Held) {
            pod.phase = Phase::Starting;
        }
    }

    /// Swaps in a whole listing, or None if the kind is not served. Returns the gangs to look at.
    pub fn replace(&self, kind: Kind, listing: Option<Vec<(Key, Item)>>) -> HashSet<Key> {
        let mut touched = self.keys();
        let mut state = lock(&self.state);
        state.served.insert(kind, listing.is_some());
        let listing = listing.unwrap_or_default();
        let uid = |item: &Item| if let Item::Pod(pod) = item { Some(pod.uid.clone()) } else { None };
        let pods: HashSet<_> = listing.iter().filter_map(|(_, item)| uid(item)).collect();
        state.gangs.retain(|_, entry| {
            entry.reservations.remove(&kind);
            entry.pods.retain(|uid, _| kind != kinds::POD || pods.contains(uid));
            !entry.is_empty()
        });
        for (key, item) in listing {
            touched.insert(key.clone());
            state.gangs.entry(key).or_default().insert(kind, item);
        }
        self.listed.notify_one();
        touched
    }
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.reservations.is_empty()
    }

    fn insert(&mut self, kind: Kind, item: Item) {
        match item {
            Item::Pod(mut pod) => {
                // A gate never comes back, so a pod that seems held again is an old copy.
                if pod.phase == Phase::Held && self.pods.get(&pod.uid).is_some_and(Member::occupies) {
                    pod.phase = Phase::Starting;
                }
                self.pods.insert(pod.uid.clone(), *pod);
            }
            Item::Reservation(reservation) => drop(self.reservations.insert(kind, reservation)),
        }
    }
}
