//! The order in which waiting gangs are served. The controller, `status` and `replay` all go by it, each with its own
//! [`Room`].
//!
//! Priority goes first. In a fair queue, the next gang is one that fits, from the team that holds the least. A gang
//! that is passed for too long has room kept for it: see [`passing`].

mod level;
mod passing;
pub mod playback;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::passing::Oldest;
use super::usage::Check;
use crate::gang::rank::Rank;

/// Gangs that compete for the same ResourceQuotas, the same queue or the same nodes share a lane. By [`Check`].
pub(super) type Lanes = [u64; 3];
/// A namespace in one queue.
pub(super) type Team = u64;

/// Gangs of one class are alike, so if the oldest of them cannot start, none can.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    pub lanes: Lanes,
    /// None if its order is strict, or is Kueue's or Volcano's.
    pub fair: Option<FairClass>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FairClass {
    pub team: Team,
    /// Stands for all that the gang asks for.
    pub size: u64,
    pub time_limit: Option<Duration>,
}

/// What the oldest gang of a lane has earned by waiting. It is published once the gang has been passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seniority {
    pub oldest_since: Timestamp,
    #[serde(default)]
    pub is_room_kept: bool,
}

/// A batch job that runs, and holds some of what a waiting gang needs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rival {
    /// The [`Room`]'s own number for it.
    pub id: usize,
    pub share: f64,
    pub started: Timestamp,
    /// By its time limit.
    pub ends_by: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Started,
    /// It waits for other jobs to end, and room has been kept for it from the gangs that are served later.
    Short(Check),
    /// It waits for something else.
    Aside,
}

/// What there is to share out. `G` names a gang.
pub(super) trait Room<G> {
    /// Room that is kept for a gang.
    type Kept;

    /// Comes before any gang of this priority is served.
    fn begin_priority(&mut self, _priority: i64) {}
    /// The first check for which so many gangs wait in these lanes that no more are tried.
    fn closed_check(&self, lanes: &Lanes) -> Option<Check>;
    fn could_start(&self, gang: &G, beside: &[&Self::Kept]) -> bool;
    fn serve(&mut self, gang: &G, lanes: &Lanes, beside: &[&Self::Kept]) -> Outcome;

    /// The part of its queue that the gang would take, by its dominant resource.
    fn share_of(&self, gang: &G) -> f64;
    /// The same for what its team holds.
    fn share_of_team(&self, gang: &G) -> f64;
    /// Whether one could take what the other needs.
    fn compete(&self, one: &G, other: &G) -> bool;

    fn rivals(&self, gang: &G) -> Vec<Rival>;
    fn fits_after(&self, gang: &G, ended: &[Rival]) -> bool;
    /// What the gang needs beyond the room of these rivals.
    fn keep(&self, gang: &G, ended: &[Rival]) -> Self::Kept;
}

/// The gangs of one priority.
type Classes<G> = BTreeMap<Class, BTreeSet<(Rank, G)>>;

/// The gangs that wait for their turn.
#[derive(Debug, Clone)]
pub(super) struct Turns<G> {
    /// By priority, the highest first.
    levels: BTreeMap<Reverse<i64>, Classes<G>>,
    places: HashMap<G, (Rank, Class)>,
    oldest: BTreeMap<G, Oldest>,
    /// When each team that still has gangs waiting last started one.
    last_turns: HashMap<Team, Timestamp>,
}

impl<G> Default for Turns<G> {
    fn default() -> Self {
        let (levels, places, oldest, last_turns) = Default::default();
        Self { levels, places, oldest, last_turns }
    }
}

impl<G: Ord + Hash + Clone> Turns<G> {
    pub fn contains(&self, gang: &G) -> bool {
        self.places.contains_key(gang)
    }

    pub fn insert(&mut self, gang: G, rank: Rank, class: Class) {
        self.places.insert(gang.clone(), (rank, class));
        self.levels
            .entry(Reverse(rank.priority()))
            .or_default()
            .entry(class)
            .or_default()
            .insert((rank, gang));
    }

    /// For a gang that may be inserted again. It keeps its seniority.
    pub fn lift(&mut self, gang: &G) {
        let Some((rank, class)) = self.places.remove(gang) else { return };
        let priority = Reverse(rank.priority());
        let level = self.levels.entry(priority).or_default();
        let alike = level.entry(class).or_default();
        alike.remove(&(rank, gang.clone()));
        if alike.is_empty() {
            level.remove(&class);
        }
        if level.is_empty() {
            self.levels.remove(&priority);
        }
    }

    pub fn remove(&mut self, gang: &G) {
        self.lift(gang);
        self.oldest.remove(gang);
    }

    /// Raises its seniority to this, such as to what has been published.
    pub fn recall(&mut self, gang: G, least: Seniority) {
        let Oldest { seniority, is_contested, .. } = self.oldest.entry(gang).or_insert(Oldest::new(least));
        seniority.oldest_since = seniority.oldest_since.min(least.oldest_since);
        seniority.is_room_kept |= least.is_room_kept;
        *is_contested = true;
    }

    /// Of the gangs that have been passed, or have room kept.
    pub fn seniorities(&self) -> impl Iterator<Item = (&G, Seniority)> {
        let passed = self.oldest.iter().filter(|(_, oldest)| oldest.is_contested);
        passed.map(|(gang, oldest)| (gang, oldest.seniority))
    }

    /// Starts every gang whose turn it is, and lifts those out. Their start may still fail, so they keep their
    /// seniority until they are removed.
    pub fn serve(&mut self, room: &mut impl Room<G>, now: Timestamp) {
        let mut result = level::Served::default();
        for (Reverse(priority), classes) in &self.levels {
            room.begin_priority(*priority);
            let level = level::Level::new(classes, &self.places, &mut self.oldest, &mut self.last_turns, now);
            level.serve(room, &mut result);
        }
        let queue_of = |gang: &G| self.places[gang].1.lanes[Check::Queue as usize];
        let has_heir = |gang: &&G| self.oldest.get(gang).is_some_and(Oldest::has_heir);
        let queues_with_heirs = Vec::from_iter(result.started.iter().filter(has_heir).map(queue_of));
        self.oldest.retain(|gang, oldest| oldest.is_contested || result.oldest.contains(gang));
        for gang in result.oldest {
            let is_heir = queues_with_heirs.contains(&queue_of(&gang));
            let seniority = Seniority { oldest_since: now, is_room_kept: false };
            self.oldest.entry(gang).or_insert(Oldest { is_heir, ..Oldest::new(seniority) });
        }
        if !result.started.is_empty() {
            for gang in &result.started {
                self.lift(gang);
            }
            let classes = self.levels.values().flat_map(BTreeMap::keys);
            let teams: HashSet<_> = classes.filter_map(|class| Some(class.fair?.team)).collect();
            self.last_turns.retain(|team, _| teams.contains(team));
        }
    }
}
