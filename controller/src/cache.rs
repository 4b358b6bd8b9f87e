//! The marked pods and our reservations, by gang.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use batchgate_api::kinds::Kind;
use batchgate_model::{
    backend::Backend,
    gang::{Key, Slot},
    member::{Member, Phase},
    names, object,
};
use serde_json::Value;
use tokio::sync::Notify;

use crate::lock;

/// What one watch follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Pods,
    Reservations(Backend),
}

/// One watched object.
pub enum Item {
    Pod(Box<Member>),
    Reservation(Backend, Slot, Arc<Value>),
}

impl Item {
    /// None for an object that has our gang label but is not ours.
    pub fn read(source: Source, object: Value) -> Option<(Key, Self)> {
        let key = Key::of(&object)?;
        let Source::Reservations(backend) = source else {
            return Some((key, Self::Pod(Member::read(&object)?.into())));
        };

        Some((key, Self::Reservation(backend, names::slot_of(&object)?, object.into())))
    }

    fn uid(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.uid,
            Self::Reservation(.., object) => object::uid(object),
        }
    }
}

#[derive(Default)]
struct Entry {
    /// By uid.
    pods: BTreeMap<String, Member>,
    reservations: HashMap<(Backend, Slot), Arc<Value>>,
}

#[derive(Default)]
struct State {
    gangs: HashMap<Key, Entry>,
    /// The gang of each object, by its uid. An object's own labels may have changed.
    homes: HashMap<String, Key>,
    served: HashMap<Source, Option<Kind>>,
    /// The namespaces that queue their jobs. None until they have been listed.
    enforced: Option<HashSet<String>>,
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

    pub fn reservations(&self, backend: Backend, key: &Key) -> BTreeMap<Slot, Arc<Value>> {
        let state = lock(&self.state);
        let all = state.gangs.get(key).into_iter().flat_map(|entry| &entry.reservations);
        all.filter(|((of, _), _)| *of == backend)
            .map(|((_, slot), object)| (slot.clone(), object.clone()))
            .collect()
    }

    pub fn keys(&self) -> HashSet<Key> {
        lock(&self.state).gangs.keys().cloned().collect()
    }

    /// Whether the source has been listed, or found not to be served.
    pub fn knows(&self, source: Source) -> bool {
        lock(&self.state).served.contains_key(&source)
    }

    /// The version in which the cluster serves the source.
    pub fn served_as(&self, source: Source) -> Option<Kind> {
        lock(&self.state).served.get(&source).copied().flatten()
    }

    /// Waits for the pods. Before they are known, every reservation would look like an orphan.
    pub async fn filled(&self) {
        while !self.knows(Source::Pods) || lock(&self.state).enforced.is_none() {
            self.listed.notified().await;
        }
    }

    pub fn is_enforced(&self, namespace: &str) -> bool {
        lock(&self.state).enforced.as_ref().is_some_and(|all| all.contains(namespace))
    }

    /// Returns the gangs of the namespaces that have dropped out.
    pub fn set_enforced(&self, namespaces: &HashSet<String>) -> Vec<Key> {
        let mut state = lock(&self.state);
        let before = state.enforced.replace(namespaces.clone()).unwrap_or_default();
        self.listed.notify_one();
        let dropped = before.difference(namespaces);
        dropped
            .flat_map(|name| state.gangs.keys().filter(move |key| key.namespace == *name))
            .cloned()
            .collect()
    }

    /// Takes in what an object is now, which is nothing if it is gone or is no longer ours. Returns the
    /// gangs to look at.
    pub fn update(&self, uid: &str, now: Option<(Key, Item)>) -> Vec<Key> {
        let mut state = lock(&self.state);
        let key = now.as_ref().map(|(key, _)| key.clone());
        let left = if state.homes.get(uid) == key.as_ref() { None } else { state.remove(uid) };
        if let Some((key, item)) = now {
            state.insert(key, item);
        }
        left.into_iter().chain(key).collect()
    }

    /// Counts a pod as released at once. The watch will say so too, but too late for the budget.
    pub fn note_released(&self, key: &Key, released: Member) {
        let mut state = lock(&self.state);
        let pod = state.gangs.get_mut(key).and_then(|entry| entry.pods.get_mut(&released.uid));
        if let Some(pod) = pod.filter(|pod| pod.phase == Phase::Held) {
            *pod = released;
        }
    }

    /// Likewise for a reservation that we changed, so that no pod takes a seat that we gave back.
    pub fn note_written(&self, key: &Key, backend: Backend, slot: &Slot, written: Arc<Value>) {
        let mut state = lock(&self.state);
        let entry = state
            .gangs
            .get_mut(key)
            .filter(|entry| entry.reservations.contains_key(&(backend, slot.clone())));
        if let Some(entry) = entry {
            entry.insert(Item::Reservation(backend, slot.clone(), written));
        }
    }

    /// Swaps in a whole listing. Returns the gangs to look at.
    pub fn replace(
        &self,
        source: Source,
        served_as: Option<Kind>,
        listing: Vec<(Key, Item)>,
    ) -> HashSet<Key> {
        let mut touched = self.keys();
        let mut state = lock(&self.state);
        state.served.insert(source, served_as);
        let listed: HashSet<_> = listing.iter().map(|(_, item)| item.uid()).collect();
        let known = state.gangs.values().flat_map(|entry| entry.uids(source));
        let gone: Vec<_> = known.filter(|uid| !listed.contains(uid)).map(str::to_owned).collect();
        for uid in gone {
            state.remove(&uid);
        }
        drop(state);
        for (key, item) in listing {
            let uid = item.uid().to_owned();
            touched.extend(self.update(&uid, Some((key, item))));
        }
        self.listed.notify_one();
        touched
    }
}

impl State {
    fn insert(&mut self, key: Key, item: Item) {
        self.homes.insert(item.uid().to_owned(), key.clone());
        self.gangs.entry(key).or_default().insert(item);
    }

    /// Returns the gang that had the object.
    fn remove(&mut self, uid: &str) -> Option<Key> {
        let key = self.homes.remove(uid)?;
        let entry = self.gangs.get_mut(&key)?;
        entry.pods.remove(uid);
        entry.reservations.retain(|_, object| object::uid(object) != uid);
        if entry.pods.is_empty() && entry.reservations.is_empty() {
            self.gangs.remove(&key);
        }
        Some(key)
    }
}

impl Entry {
    fn uids(&self, source: Source) -> impl Iterator<Item = &str> {
        let pods = self.pods.keys().filter(move |_| source == Source::Pods).map(String::as_str);
        let reservations = self
            .reservations
            .iter()
            .filter(move |((backend, _), _)| source == Source::Reservations(*backend));
        pods.chain(reservations.map(|(_, object)| object::uid(object)))
    }

    /// Drops a copy that is older than what our own write returned.
    fn insert(&mut self, item: Item) {
        let version =
            |object: &Value| object::text(&object["metadata"]["resourceVersion"]).parse::<u64>().ok();
        match item {
            // A gate never comes back.
            Item::Pod(pod)
                if pod.phase == Phase::Held && self.pods.get(&pod.uid).is_some_and(Member::occupies) => {}
            Item::Pod(pod) => drop(self.pods.insert(pod.uid.clone(), *pod)),
            Item::Reservation(backend, slot, new) => {
                let known = self.reservations.entry((backend, slot)).or_insert_with(|| new.clone());
                if version(&new) >= version(known) {
                    *known = new;
                }
            }
        }
    }
}
