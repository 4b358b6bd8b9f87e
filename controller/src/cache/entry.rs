//! What is kept of one gang. Ten thousand may wait, so it is kept small.

use std::{collections::BTreeMap, sync::Arc};

use batchgate_model::{
    backend::Backend,
    gang::{Key, Slot},
    member::{Member, Phase},
    names, object,
};
use serde_json::Value;

/// What one watch follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Pods,
    Reservations(Backend),
}

/// One watched object.
pub enum Item {
    Pod(Box<Member>),
    Reservation(Reservation),
}

pub struct Reservation {
    backend: Backend,
    slot: Slot,
    uid: String,
    version: Option<u64>,
    /// As text, which takes a tenth of the room.
    json: Box<str>,
}

impl Item {
    /// None for an object that has our gang label but is not ours.
    pub fn read(source: Source, object: &Value) -> Option<(Key, Self)> {
        let item = match source {
            Source::Pods => Self::Pod(Member::read(object)?.into()),
            Source::Reservations(backend) => Self::Reservation(Reservation {
                backend,
                slot: names::slot_of(object)?,
                uid: object::uid(object).to_owned(),
                version: object::text(&object["metadata"]["resourceVersion"]).parse().ok(),
                json: serde_json::to_string(object).ok()?.as_str().into(),
            }),
        };
        Some((Key::of(object)?, item))
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.uid,
            Self::Reservation(reservation) => &reservation.uid,
        }
    }
}

#[derive(Default)]
pub struct Entry {
    /// In order of their uids. A look shares them, and they are copied only if they change during it.
    pub pods: Arc<Vec<Member>>,
    reservations: Vec<Reservation>,
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.reservations.is_empty()
    }

    pub fn reservations(&self, backend: Backend) -> BTreeMap<Slot, Value> {
        let own = self.reservations.iter().filter(|reservation| reservation.backend == backend);
        own.filter_map(|found| Some((found.slot.clone(), serde_json::from_str(&found.json).ok()?))).collect()
    }

    pub fn uids(&self, source: Source) -> impl Iterator<Item = &str> {
        let pods = self.pods.iter().filter(move |_| source == Source::Pods).map(|pod| &pod.uid);
        let reservations =
            self.reservations.iter().filter(move |found| source == Source::Reservations(found.backend));
        pods.chain(reservations.map(|found| &found.uid)).map(String::as_str)
    }

    /// Drops a copy that is older than what is known. Our own writes overtake the watch.
    pub fn insert(&mut self, item: Item) {
        match item {
            Item::Pod(new) => match self.pods.binary_search_by(|pod| pod.uid.cmp(&new.uid)) {
                // A gate never comes back.
                Ok(at) if new.phase == Phase::Held && self.pods[at].occupies() => {}
                Ok(at) => Arc::make_mut(&mut self.pods)[at] = *new,
                Err(_) if self.pods.is_empty() => self.pods = vec![*new].into(),
                Err(at) => Arc::make_mut(&mut self.pods).insert(at, *new),
            },
            Item::Reservation(new) => {
                match self
                    .reservations
                    .iter_mut()
                    .find(|known| (known.backend, &known.slot) == (new.backend, &new.slot))
                {
                    Some(known) if new.version < known.version => {}
                    Some(known) => *known = new,
                    None => self.reservations.push(new),
                }
            }
        }
    }

    pub fn is_held(&self, uid: &str) -> bool {
        self.pods
            .binary_search_by(|pod| pod.uid.as_str().cmp(uid))
            .is_ok_and(|at| self.pods[at].phase == Phase::Held)
    }

    pub fn remove(&mut self, uid: &str) {
        match self.pods.binary_search_by(|pod| pod.uid.as_str().cmp(uid)) {
            Ok(at) => drop(Arc::make_mut(&mut self.pods).remove(at)),
            Err(_) => self.reservations.retain(|reservation| reservation.uid != uid),
        }
    }
}
