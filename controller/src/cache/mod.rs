//! The marked pods and our reservations, by gang.

mod entry;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use batchgate_api::kinds::Kind;
use batchgate_model::{
    backend::Backend,
    gang::{Key, Slot},
    member::Member,
};
use entry::Entry;
pub use entry::{Item, Source};
use serde_json::Value;
use tokio::sync::Notify;

use crate::lock;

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
    pub fn pods(&self, key: &Key) -> Arc<Vec<Member>> {
        lock(&self.state).gangs.get(key).map(|entry| entry.pods.clone()).unwrap_or_default()
    }

    pub fn reservations(&self, backend: Backend, key: &Key) -> BTreeMap<Slot, Value> {
        lock(&self.state).gangs.get(key).map(|entry| entry.reservations(backend)).unwrap_or_default()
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

    /// Takes in what our own write returned. The watch will say so too, but too late for the budget: a
    /// pod could take a seat that was just filled, or given back.
    pub fn note_written(&self, source: Source, written: &Value) {
        let Some((key, item)) = Item::read(source, written) else { return };
        let mut state = lock(&self.state);
        let is_known = state.homes.get(item.uid()) == Some(&key);
        let is_news = |entry: &&mut Entry| is_known && (source != Source::Pods || entry.is_held(item.uid()));
        if let Some(entry) = state.gangs.get_mut(&key).filter(is_news) {
            entry.insert(item);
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
        entry.remove(uid);
        if entry.is_empty() {
            self.gangs.remove(&key);
        }
        Some(key)
    }
}
