//! The gangs of a namespace that has a ResourceQuota, and which of them it has room for.
//!
//! Each look at a gang posts its [`Demand`]. A [`Round`] then gives every gang its [`Room`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{Limit, Promises, fixed_part, walk::Walk};
use crate::gang::{
    lifecycle::Room,
    notice::Notice,
    resources::{PODS, Resources},
};

/// A quota's use lags behind its pods. So a gang loses its place, or gives way, only for a shortage that has
/// lasted this long.
pub const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its queue holds it.
    Queued,
    /// Nothing but the quota holds it.
    Ready,
    /// Its gates have opened, or its job has been resumed.
    Started,
}

/// Amounts are charges.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    /// None while the job's size is unknown.
    pub size: Option<Resources>,
    /// Of the pods that it has, held or not.
    pub present: Resources,
    /// What its shrunk driver has yet to grow by.
    pub to_grow: Resources,
    /// Those of them that are above the job's floor.
    pub spare: Vec<SparePod>,
    /// It runs, and its queue holds further pods that it may not finish without.
    pub waits_to_grow: bool,
    pub stage: Stage,
    /// It waits for something else, and somebody has to act. No room is kept for it meanwhile.
    pub is_blocked: bool,
    pub priority: i64,
    pub age_order: (Timestamp, u64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SparePod {
    pub uid: String,
    pub charge: Resources,
    pub age_order: (Timestamp, u64),
}

impl Demand {
    /// What is still to come. No pods are once all have, even if they have turned out smaller.
    pub(super) fn rest(&self) -> Resources {
        let Some(size) = &self.size else { return Resources::default() };
        if self.is_blocked {
            return Resources::default();
        }
        let rest = size.minus(&self.present).without_zeros();
        if rest.get(PODS).is_some() { rest } else { self.to_grow.clone() }
    }

    /// The part of the rest that is kept free all the while that it waits. It was accepted only because that fitted,
    /// or else its held pods might fill the quota.
    pub(super) fn kept_while_held(&self) -> Resources {
        if self.present.is_empty() {
            Resources::default()
        } else if self.to_grow.is_empty() {
            self.rest()
        } else {
            self.rest().named_in(&fixed_part(&self.present))
        }
    }
}

/// What a look is told of its gang.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub room: Room,
    /// The uids of its spare pods that are to stop.
    pub shed: Vec<String>,
    /// As an earlier look posted it.
    pub size: Option<Resources>,
}

#[derive(Debug, Clone, Default)]
pub struct Line {
    gangs: BTreeMap<String, Entry>,
    /// Gangs that have posted nothing yet. Until all have, some promise may be unknown. None before they are listed.
    unseen: Option<BTreeSet<String>>,
    /// Since when a gang has been short of room, while no spare pod was stopping for it.
    short_since: Option<Timestamp>,
    /// A round that was planned before the last of these is out of date.
    ways_given: u64,
    /// Why rounds fail.
    trouble: Option<Notice>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub demand: Demand,
    pub room: Room,
    pub shed: Vec<String>,
    /// Since when not even the end of the gangs that run would make room for it, or since when it has run short.
    pub short_since: Option<Timestamp>,
}

impl Entry {
    fn new(demand: Demand, room: Room) -> Self {
        Self { demand, room, shed: Vec::new(), short_since: None }
    }

    pub fn has_promise(&self) -> bool {
        self.demand.stage == Stage::Started || self.room == Room::Free
    }
}

#[derive(Debug)]
pub struct Round {
    /// To be written before the round is committed.
    pub promises: Promises,
    pub recheck: Option<Duration>,
    line: Line,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.gangs.is_empty()
    }

    /// Takes the gangs that the namespace has, the first time that it is called. Returns those to look at.
    pub fn expect(&mut self, gangs: impl FnOnce() -> Vec<String>) -> Vec<String> {
        if self.unseen.is_some() {
            return Vec::new();
        }
        let unseen: Vec<_> = gangs().into_iter().filter(|gang| !self.gangs.contains_key(gang)).collect();
        self.unseen = Some(unseen.iter().cloned().collect());
        unseen
    }

    pub fn standing(&self, gang: &str) -> Standing {
        let standing = |entry: &Entry| Standing {
            room: self
                .trouble
                .clone()
                .filter(|_| !entry.has_promise())
                .map_or(entry.room.clone(), Room::Short),
            shed: entry.shed.clone(),
            size: entry.demand.size.clone(),
        };
        self.gangs.get(gang).map(standing).unwrap_or_default()
    }

    /// Returns whether that was the last gang for which rounds were waiting.
    pub fn note_seen(&mut self, gang: &str) -> bool {
        self.unseen.as_mut().is_some_and(|unseen| unseen.remove(gang) && unseen.is_empty())
    }

    /// With None for a gang that is over. Returns whether a round is due.
    pub fn post(&mut self, gang: &str, demand: Option<Demand>) -> bool {
        let before = self.gangs.remove(gang);
        // The quota will count its pods for a moment longer, and nobody else is to give way for that.
        let has_given_way = |before: &Entry| {
            matches!(before.room, Room::GiveWay(_))
                && demand.as_ref().is_none_or(|now| now.present != before.demand.present)
        };
        if before.as_ref().is_some_and(has_given_way) {
            self.gangs.values_mut().for_each(|entry| entry.short_since = None);
            self.ways_given += 1;
        }
        let Some(demand) = demand else { return before.is_some() };
        let is_news = before.as_ref().is_none_or(|before| before.demand != demand);
        let entry = match before {
            Some(before) if before.has_promise() && demand.stage != Stage::Started => {
                let keeps_it = demand.stage == Stage::Ready && has_not_grown(&demand, &before.demand);
                Entry::new(demand, if keeps_it { Room::Free } else { Room::Undecided })
            }
            Some(before) => Entry { demand, ..before },
            None => Entry::new(demand, Room::Undecided),
        };
        self.gangs.insert(gang.to_owned(), entry);
        is_news
    }

    /// None while gangs are unseen. The line must have been copied first, then `published` read, and then the
    /// `limits`. The webhook reads the promises after its job's first pod has been counted, so one of the two
    /// always sees the other.
    pub fn plan(mut self, published: &Promises, limits: &[Limit], now: Timestamp) -> Option<Round> {
        self.unseen.as_ref().filter(|unseen| unseen.is_empty())?;
        let mut line: Vec<_> = self.gangs.iter_mut().collect();
        line.sort_by_key(|(_, entry)| {
            (!entry.has_promise(), Reverse(entry.demand.priority), entry.demand.age_order)
        });
        let mut walk =
            Walk::new(limits, published, now, &Vec::from_iter(line.iter().map(|(_, entry)| &**entry)));
        line.iter_mut().for_each(|(gang, entry)| walk.visit(gang, entry));
        for (_, Entry { demand, shed, .. }) in &mut line {
            shed.retain(|uid| demand.spare.iter().any(|pod| pod.uid == *uid));
        }
        let mut is_shedding = line.iter().any(|(_, entry)| !entry.shed.is_empty());
        let since = self.short_since.filter(|since| *since + PATIENCE <= now);
        is_shedding |= since.is_some()
            && !is_shedding
            && walk.shed(line.iter_mut().map(|(_, entry)| &mut **entry).collect());
        self.short_since = (walk.wanted.is_some() && !is_shedding).then(|| self.short_since.unwrap_or(now));
        if is_shedding {
            line.into_iter()
                .filter(|(_, entry)| entry.has_promise())
                .for_each(|(_, entry)| entry.short_since = None);
        } else {
            walk.give_way(
                line.into_iter().map(|(_, entry)| entry).filter(|entry| !entry.has_promise()).collect(),
            );
        }
        let short = self.gangs.values().filter_map(|entry| entry.short_since).chain(self.short_since);
        let due = short.map(|since| since + PATIENCE);
        let recheck = due.filter(|at| *at > now).min().map(|at| at.duration_since(now).unsigned_abs());
        let recheck = if walk.promises == *published { recheck } else { Some(Duration::ZERO) };
        Some(Round { promises: walk.promises, recheck, line: self })
    }

    /// Returns the gangs to look at.
    pub fn commit(&mut self, round: Round) -> Vec<String> {
        let mut changed = self.note_trouble(None);
        if round.line.ways_given != self.ways_given {
            return changed;
        }
        self.short_since = round.line.short_since;
        for (gang, planned) in round.line.gangs {
            // A demand that has changed meanwhile has asked for another round.
            if let Some(entry) = self.gangs.get_mut(&gang).filter(|entry| entry.demand == planned.demand) {
                changed
                    .extend(((&entry.room, &entry.shed) != (&planned.room, &planned.shed)).then_some(gang));
                *entry = planned;
            }
        }
        changed
    }

    /// For rounds that keep failing. Returns the gangs to look at.
    pub fn note_trouble(&mut self, trouble: Option<Notice>) -> Vec<String> {
        let is_news = std::mem::replace(&mut self.trouble, trouble.clone()) != trouble;
        self.gangs.keys().filter(|_| is_news).cloned().collect()
    }

    pub fn into_gangs(self) -> Vec<String> {
        self.gangs.into_keys().collect()
    }
}

fn has_not_grown(new: &Demand, old: &Demand) -> bool {
    new.size.as_ref().zip(old.size.as_ref()).is_some_and(|(new, old)| new.within(old))
}
