//! One gang's wait for room: its turn, its time aside, and what it is told.
//!
//! A gang steps aside if today's nodes could not hold it, or if it has had its turn in vain. It then keeps
//! nobody waiting: its placeholders become mere requests for nodes, and it gives its quota back.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{Wants, nodes::Fit};
use crate::gang::notice::{Notice, Reason};

/// How every notice about this wait begins.
pub const WAITING: &str = "Waiting for room on the nodes";

/// For this long, later gangs may take room that a gang is waiting for.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// A gang's first turn. It is as long as Cluster Autoscaler waits for a node.
pub(super) const TURN: Duration = Duration::from_secs(15 * 60);
/// Each turn is twice as long as the last, up to 16 hours, so that a large gang outlasts long jobs in the end.
const MOST_DOUBLINGS: u32 = 6;
/// An autoscaler says within this time whether it adds a node.
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Wait {
    pub wants: Arc<Wants>,
    pub since: Timestamp,
    /// Since when no earlier gang wants its nodes, and for how long that was so before.
    first_since: Option<Timestamp>,
    was_first_for: Duration,
    /// It has made its placeholders once, for an autoscaler to see. Others it makes only in its turn.
    pub has_asked: bool,
    /// How often its own placeholders were in each other's way, and when it last looked for that.
    pub restarts: usize,
    pub checked: Timestamp,
    pub aside: Option<Aside>,
}

/// What is remembered of a gang even while it is back in its queue.
#[derive(Debug, Default, PartialEq)]
pub(super) struct History {
    turns: u32,
    /// The scheduler has placed all its requests, so it fits whatever our estimate says.
    is_known_to_fit: bool,
    /// When it came back after its last turn. This takes the place of its age in the line.
    pub returned: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct Aside {
    why: String,
    is_too_large: bool,
    pub since: Timestamp,
    /// When it gives its quota back. None once it has.
    leaves_at: Option<Timestamp>,
    until: Timestamp,
}

impl Wait {
    pub fn new(wants: Arc<Wants>, now: Timestamp) -> Self {
        Self {
            wants,
            since: now,
            first_since: None,
            was_first_for: Duration::ZERO,
            has_asked: false,
            restarts: 0,
            checked: now,
            aside: None,
        }
    }

    pub fn is_kept_out(&self) -> bool {
        self.aside.as_ref().is_some_and(|aside| aside.leaves_at.is_none())
    }

    pub fn is_about_to_leave(&self, now: Timestamp) -> bool {
        self.aside.as_ref().and_then(|aside| aside.leaves_at).is_some_and(|at| at <= now)
    }

    /// Its turn pauses while an earlier gang wants its nodes. `since` is the best date for a turn that begins.
    pub fn note_if_first(&mut self, is_first: bool, since: Timestamp, now: Timestamp) {
        if is_first {
            self.first_since.get_or_insert(since);
        } else if let Some(since) = self.first_since.take() {
            self.was_first_for += now.duration_since(since).unsigned_abs();
        }
    }

    /// How many placeholders a role is to have. While some role fits no node, nodes for the others would stand idle.
    pub fn count(&self, role: usize, fit: &Fit) -> u32 {
        let is_in_vain =
            self.is_kept_out() && !fit.nodes[role].is_empty() && fit.nodes.iter().any(BTreeSet::is_empty);
        if is_in_vain { 0 } else { self.wants.roles[role].count }
    }

    fn set_aside(&mut self, aside: Option<Aside>, now: Timestamp) {
        *self = Self { aside, since: self.since, ..Self::new(self.wants.clone(), now) };
    }

    /// Steps aside, gives the quota back or returns, when that is due.
    pub fn advance(&mut self, history: &mut History, seen: Seen, now: Timestamp) {
        let misfit = seen.misfit.filter(|_| !history.is_known_to_fit);
        let turn = TURN * 2_u32.pow(history.turns.min(MOST_DOUBLINGS));
        let is_due = self.is_about_to_leave(now);
        let has_had_its_turn = self.first_since.is_some_and(|since| since + turn <= now + self.was_first_for)
            || self.restarts > 2 * self.wants.roles.len();
        let may_return = |aside: &Aside| match aside.is_too_large {
            // To be admitted again it may have others evicted, so it queues again only if that can help.
            true => misfit.is_none() || (seen.fits_without_its_flavor && aside.until <= now),
            false => aside.until <= now,
        };
        match (&mut self.aside, misfit) {
            (Some(aside), _) if seen.is_whole || may_return(aside) => {
                history.is_known_to_fit |= seen.is_whole;
                history.returned = if aside.is_too_large { history.returned } else { Some(now) };
                self.set_aside(None, now);
            }
            (Some(aside), _) if is_due => {
                aside.leaves_at = Some(aside.since + TURN).filter(|at| seen.nodes_are_coming && *at > now);
            }
            (None, Some(misfit)) if !seen.is_whole => {
                let why = format!(
                    "Even if today's nodes were empty, {misfit}. Add nodes or make the job smaller. It keeps no \
                     other job waiting."
                );
                let (leaves_at, until) = (Some(now + TIME_TO_ANSWER), now + 2 * TURN);
                self.set_aside(Some(Aside { why, is_too_large: true, since: now, leaves_at, until }), now);
            }
            (None, _) if !seen.is_whole && has_had_its_turn => {
                let why = format!(
                    "It has found too little, so other jobs now go first for {} minutes.{}",
                    turn.as_secs() / 60,
                    seen.trouble
                );
                *history = History { turns: history.turns + 1, ..History::default() };
                let aside =
                    Aside { why, is_too_large: false, since: now, leaves_at: None, until: now + turn };
                self.set_aside(Some(aside), now);
            }
            _ => {}
        }
    }

    pub fn notice(&self, placed: usize, trouble: &str) -> Notice {
        let (reason, why) = match &self.aside {
            Some(aside) => (Reason::NoRoom, format!(" {}", aside.why)),
            None if self.first_since.is_some() => (Reason::WaitingForRoom, trouble.to_owned()),
            None => (Reason::WaitingForRoom, " Jobs that came first get the next free room.".to_owned()),
        };
        Notice::new(reason, format!("{WAITING}: {placed} of {} pods have a place.{why}", self.wants.pods()))
    }
}

/// What a round has seen of a gang that waits.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    /// Each of its pods has a placeholder on a node.
    pub is_whole: bool,
    /// Why today's nodes could not hold it.
    pub misfit: Option<&'a str>,
    pub fits_without_its_flavor: bool,
    /// A sentence with the scheduler's words, if that has found no node for a placeholder.
    pub trouble: &'a str,
    pub nodes_are_coming: bool,
}
