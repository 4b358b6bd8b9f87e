//! The controller's count of a large cluster's jobs. With it, a reader need not list the jobs that it does not show.
//!
//! The sums of a [`Group`] are enough for a queue's row. A job's place takes the [`Cohort`]s too.

mod cohort;
mod counts;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::cohort::Cohort;
pub use self::counts::{CENSUS_FROM, Counts};
use super::{Job, State, job::Basis};
use crate::{
    gang::{notice::Reason, rank::Rank, resources::Resources},
    object,
};

/// A controller that has not renewed its Lease for this long has stopped counting.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Census {
    /// When the controller that keeps it up to date began to lead.
    kept_since: Timestamp,
    pub groups: Vec<Group>,
}

/// Jobs that count alike in their queue's row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    #[serde(flatten)]
    kind: GroupKind,
    jobs: usize,
    used: Resources,
    demand: Resources,
    oldest: Option<Timestamp>,
    /// Empty while no job waits, and if the census would be too large with them.
    cohorts: Vec<Cohort>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupKind {
    backend: String,
    namespace: String,
    queue: String,
    state: State,
    is_in_line: bool,
    blocked: bool,
    why: Option<Reason>,
}

crate::typed! {
    struct Lease { acquire_time: Option<Timestamp>, renew_time: Option<Timestamp> }
}

impl Census {
    /// Whether the controller that took it still leads, going by the controllers' Lease.
    pub fn is_current(&self, lease: &Value, now: Timestamp) -> bool {
        let Lease { acquire_time, renew_time } = object::read(object::spec(lease));
        acquire_time.is_some_and(|acquired| acquired <= self.kept_since)
            && renew_time.is_some_and(|renewed| now.duration_since(renewed) < LONGEST_SILENCE)
    }

    pub fn bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |text| text.len())
    }
}

impl Group {
    fn new(kind: GroupKind) -> Self {
        let (used, demand) = Default::default();
        Self { kind, jobs: 0, used, demand, oldest: None, cohorts: Vec::new() }
    }

    /// It counts for all the group's jobs in their queue's row, and has no row itself.
    pub fn stand_in_for_all(&self) -> Job {
        let job = self.kind.stand_in();
        let basis = Basis {
            stands_for: Some(self.jobs),
            used: self.used.clone(),
            demand: self.demand.clone(),
            rank: self.kind.is_in_line.then(Rank::default),
            ..job.basis
        };
        Job { created_at: self.oldest, basis, ..job }
    }

    /// They take the places of the group's jobs in their line. None if the census has only the sums.
    pub fn stand_ins_for_each(&self) -> Option<impl Iterator<Item = Job>> {
        if self.cohorts.is_empty() {
            return None;
        }
        Some(self.cohorts.iter().flat_map(|cohort| cohort.stand_ins(self.kind.stand_in())))
    }
}

impl GroupKind {
    fn of(job: &Job) -> Self {
        Self {
            backend: job.backend.clone(),
            namespace: job.namespace.clone(),
            queue: job.queue.clone(),
            state: if job.waits() { State::Waiting } else { State::Running },
            is_in_line: job.basis.rank.is_some(),
            blocked: job.blocked,
            why: job.basis.why,
        }
    }

    fn stand_in(&self) -> Job {
        let Self { backend, namespace, queue, state, blocked, why, .. } = self.clone();
        let basis = Basis { is_live: true, is_stranger: true, why, ..Basis::default() };
        Job { backend, namespace, queue, state, blocked, basis, ..Job::default() }
    }
}
