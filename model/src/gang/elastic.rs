//! Roles that grow and shrink while their job runs. A job is sure only of its floor: the pods above that
//! use quota which no other job is waiting for.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    member::{Member, Phase},
    pods,
};

/// How long a running driver has to ask for its initial executors, before their seats go back to the queue.
const TIME_TO_ASK: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    /// The number of pods that the job cannot do without.
    pub floor: u32,
    pub ceiling: Option<u32>,
}

/// What a pod's reservation means to its job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Need {
    /// The job may not finish without it.
    #[default]
    Required,
    /// The pod is above the floor, but holds state, so it is never stopped for another job.
    Growth,
    /// The pod is above the floor, and is stopped if that lets another job start. `has_seat` says that it takes
    /// over a seat of the first reservation, as an initial executor does.
    Spare { has_seat: bool },
}

/// When the seats above the floor that no pod has taken go back. None while the driver does not run.
pub fn settles_at(pods: &[Member]) -> Option<Timestamp> {
    let driver = pods::leader(pods).filter(|driver| driver.phase == Phase::Running)?;
    driver.started.or(driver.placed).unwrap_or(driver.created).checked_add(TIME_TO_ASK).ok()
}
