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
    pub fn read(source: Source, mut object: Value) -> Option<(Key, Self)> {
        let key = Key::new(object::namespace(&object), object::label(&object, names::GANG)?);
        let Source::Reservations(backend) = source else {
            return Some((key, Self::Pod(Member::read(&object)?.into())));
        };
        object["metadata"].as_object_mut()?.remove("managedFields");
        let slot = object::annotation(&object, names::EXTRA_FOR).map(str::to_owned);
        let is_ours = object::name(&object) == names::reservation(&key.gang, &slot);
        is_ours.then(|| (key, Self::Reservation(backend, slot, object.into())))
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
    served: HashMap<Source, Option<Kind>>,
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
        while !self.knows(Source::Pods) {
            self.listed.notified().await;
        }
    }

    pub fn insert(&self, key: Key, item: Item) {
        lock(&self.state).gangs.entry(key).or_default().insert(item);
    }

    pub fn remove(&self, key: &Key, item: Item) {
        let gangs = &mut lock(&self.state).gangs;
        let Some(entry) = gangs.get_mut(key) else { return };
        match item {
            Item::Pod(pod) => drop(entry.pods.remove(&pod.uid)),
            Item::Reservation(backend, slot, _) => drop(entry.reservations.remove(&(backend, slot))),
        }
        if entry.is_empty() {
            gangs.remove(key);
        }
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
        let uid = |item: &Item| if let Item::Pod(pod) = item { Some(pod.uid.clone()) } else { None };
        let pods: HashSet<_> = listing.iter().filter_map(|(_, item)| uid(item)).collect();
        state.gangs.retain(|_, entry| {
            entry.reservations.retain(|(backend, _), _| source != Source::Reservations(*backend));
            entry.pods.retain(|uid, _| source != Source::Pods || pods.contains(uid));
            !entry.is_empty()
        });
        for (key, item) in listing {
            touched.insert(key.clone());
            state.gangs.entry(key).or_default().insert(item);
        }
        self.listed.notify_one();
        touched
    }
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.reservations.is_empty()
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
