//! How a job on a site is counted, in the same series as the gangs of pods.

use batchgate_model::{gang::notice::Reason, view::Tally};

use crate::record::State;

/// None for a job that has ended. `notice` is the reason of what it is being told.
pub fn tally(state: State, notice: Option<Reason>) -> Option<Tally> {
    match state {
        State::Completed | State::Failed => None,
        _ if notice.is_some_and(Reason::blocks) => Some(Tally::Blocked),
        State::Pending | State::Queued => Some(Tally::Waiting),
        State::Running => Some(Tally::Running),
    }
}
