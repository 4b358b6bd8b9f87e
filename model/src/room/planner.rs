//! What a round works with, and the writes that it comes to.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    mem::Discriminant,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Image, Node, Placeholder, Wants,
    nodes::{Empty, Fit},
    placeholder::Seat,
};
use crate::{
    gang::{Key, shape::PodShape},
    write::{Verb, Write},
};

/// The same write is not sent again sooner.
const TIME_TO_SHOW: Duration = Duration::from_secs(2);
/// Past this many writes, no further gang makes placeholders in a round, so that no swap waits for long.
const MOST_WRITES: usize = 200;

#[derive(Debug, Default)]
pub struct Round {
    /// They do not depend on each other. Each comes with its gang.
    pub writes: Vec<(Key, Write)>,
    /// The gangs to look at.
    pub changed: Vec<Key>,
    /// The gangs that wait for room, and how many of their pods have a place and have none.
    pub waiting: i64,
    pub placed: i64,
    pub unplaced: i64,
    /// Whether time alone can change anything.
    pub is_active: bool,
}

impl Round {
    pub(super) fn count(&mut self, placed: usize, pods: u32, may_start: bool) {
        if !may_start {
            self.waiting += 1;
            self.placed += placed as i64;
            self.unplaced += i64::from(pods) - placed as i64;
        }
    }
}

#[derive(Default)]
pub(super) struct Sent {
    /// By the kind of write, and the object's namespace and name.
    writes: HashMap<(Discriminant<Verb>, String, String), Timestamp>,
    /// The uids of the placeholders that we have deleted, until the watch shows that.
    pub going: HashSet<String>,
}

impl Sent {
    pub fn forget_old_writes(&mut self, now: Timestamp) {
        self.writes.retain(|_, at| now < *at + TIME_TO_SHOW);
    }
}

/// A round in the making.
pub(super) struct Planner<'a> {
    pub now: Timestamp,
    pub scale_ups: &'a HashSet<String>,
    pub empty: &'a Empty,
    pub round: Round,
    pub image: &'a Image,
    pub fits: &'a mut HashMap<String, Arc<Fit>>,
    pub sent: &'a mut Sent,
    /// For the gang whose turn it is.
    pub writes: Vec<Write>,
}

impl Planner<'_> {
    pub fn fit(&mut self, wants: &Wants) -> Arc<Fit> {
        self.fits.entry(wants.digest.clone()).or_insert_with(|| self.empty.fit(&wants.roles).into()).clone()
    }

    pub fn node_of(&self, placeholder: &Placeholder) -> Option<&Node> {
        self.empty.node(placeholder.node.as_ref()?)
    }

    /// No pod could take over a place on a node that has since been cordoned, or has died.
    pub fn is_usable(&self, placeholder: &Placeholder) -> bool {
        !placeholder.is_lost
            && !self.sent.going.contains(&placeholder.uid)
            && self.node_of(placeholder).is_none_or(|node| node.is_tolerated_by(&placeholder.tolerations))
    }

    pub fn may_create(&self) -> bool {
        self.round.writes.len() < MOST_WRITES
    }

    pub fn create(&mut self, key: &Key, seat: &Seat, shape: &PodShape) {
        self.send(seat.creation(key, shape, self.image));
    }

    pub fn delete(&mut self, placeholder: &Placeholder) {
        self.sent.going.insert(placeholder.uid.clone());
        self.send(placeholder.deletion());
    }

    pub fn send(&mut self, write: Write) {
        let id = (std::mem::discriminant(&write.verb), write.namespace.clone(), write.name.clone());
        if let Entry::Vacant(new) = self.sent.writes.entry(id) {
            new.insert(self.now);
            self.writes.push(write);
        }
    }
}
