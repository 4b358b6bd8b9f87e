//! Room on the nodes, for namespaces that ask for it: a gang starts only when all its pods have a place.
//!
//! An admitted gang gets a [`Placeholder`] for each pod. A look posts the gang's [`Wish`]. A round
//! of the [`State`] decides which gangs may place theirs, and swaps real pods in for them.
//! The gang's next look sees the result as its [`Standing`].

mod entry;
mod line;
mod nodes;
mod placeholder;
mod planner;
mod state;
mod swap;
mod wait;
mod wants;

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
pub use nodes::{DAEMON_SET, NODE, Node};
pub use placeholder::{Image, Placeholder, scale_ups};
pub use planner::Round;
pub use state::State;
pub use swap::nomination;
pub use wait::WAITING;
pub use wants::{CLAIM, VOLUME, Wants, as_it_will_start, as_reserved, special_need};

use crate::gang::{member::Member, notice::Notice};

/// What a look has found out.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Post {
    /// The gang is over, or no room is held for it.
    #[default]
    Nothing,
    /// The look could not tell, so what was posted before stands.
    Unknown,
    Wish(Wish),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Wish {
    /// Its priority and its age. The lowest goes first.
    pub turn: (Reverse<i64>, (Timestamp, u64)),
    pub stage: Stage,
    /// The held pods that its first reservation lets start.
    pub ready: Vec<Member>,
    /// The held pods that have quota of their own, and that it can do without.
    pub spare: Vec<Member>,
    /// The pods that were released on its first reservation, and have no node yet.
    pub unplaced: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Stage {
    /// Its queue does not let it start.
    Queued,
    Admitted(Arc<Wants>),
    /// With the last time at which one of its pods got a node or began to run.
    Started(Option<Timestamp>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Standing {
    pub notice: Option<Notice>,
    /// What it waits for, so that a look need not measure the gang again.
    pub wants: Option<Arc<Wants>>,
    /// It must leave its queue, because its quota would only keep others waiting.
    pub is_kept_out: bool,
    /// It has placeholders, or swaps are under way. Only the pods in `open` may then be released.
    pub holds_room: bool,
    /// It has yet to start, and each of its pods has a placeholder on a node.
    pub has_all_places: bool,
    /// By their uids.
    pub open: BTreeSet<String>,
}
