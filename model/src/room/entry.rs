//! What the rounds know of one gang.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{
    Placeholder, Stage, Standing, Wish,
    line::Line,
    planner::Planner,
    swap::Swap,
    wait::{History, WAITING, Wait},
};
use crate::{
    gang::notice::{Notice, Reason},
    write::Write,
};

/// A refused placeholder is tried again after this.
const TIME_TO_MEND: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Entry {
    /// Whether a look has said anything. Until then its placeholders are left alone.
    pub is_seen: bool,
    pub wish: Option<Wish>,
    pub placeholders: BTreeMap<String, Placeholder>,
    pub wait: Option<Wait>,
    pub history: History,
    pub refused: Option<Refused>,
    /// By the uid of the pod.
    pub swaps: BTreeMap<String, Swap>,
    pub started: Option<Timestamp>,
    /// Since when a pod of the started gang fits no node.
    pub stuck_since: Option<Timestamp>,
    pub standing: Standing,
}

/// A placeholder that the API server has refused. The gang gets no other until this one exists.
#[derive(Debug)]
pub(super) struct Refused {
    pub write: Write,
    pub why: String,
    pub at: Timestamp,
}

impl Entry {
    /// A gang whose first pod is being swapped in has started too: its missing placeholder must not be replaced.
    pub fn has_started(&self) -> bool {
        !self.swaps.is_empty()
            || self.wish.as_ref().is_some_and(|wish| matches!(wish.stage, Stage::Started(_)))
    }

    pub fn follow_its_wish(&mut self, now: Timestamp) {
        let stage = self.wish.as_ref().map(|wish| &wish.stage).filter(|_| !self.has_started());
        match (stage, &self.wait) {
            (Some(Stage::Admitted(wants)), Some(wait)) if wants.digest == wait.wants.digest => {}
            (Some(Stage::Admitted(wants)), _) => {
                (self.wait, self.refused) = (Some(Wait::new(wants.clone(), now)), None);
            }
            (Some(Stage::Queued), Some(wait)) if wait.is_kept_out() => {}
            _ => (self.wait, self.refused) = (None, None),
        }
        self.refused.take_if(|refused| self.placeholders.contains_key(&refused.write.name));
        if !self.has_started() {
            self.started = None;
        }
    }

    pub fn let_it_grow(&mut self, line: &Line, planner: &Planner) {
        let Some((wish, first)) = self.wish.as_ref().and_then(|wish| Some((wish, wish.spare.first()?)))
        else {
            return;
        };
        if line.is_ahead_of(first, wish.turn.0, planner) {
            let note = format!(
                "{WAITING}: its pods of role {} above its floor queue behind a job that has yet to start.",
                first.role
            );
            self.standing.notice = Some(Notice::new(Reason::WaitingForRoom, note));
        } else {
            self.standing.open.extend(wish.spare.iter().map(|pod| pod.uid.clone()));
        }
    }

    /// That a pod has outgrown its placeholder is said until the pod has been released.
    pub fn keep_its_notice(&mut self, before: &Standing) {
        let is_due = |notice: &Notice| notice.reason == Reason::RoomNotAssured && !before.open.is_empty();
        self.standing.notice = before.notice.clone().filter(is_due);
    }

    /// For a gang that is not admitted, or of which a placeholder has been refused.
    pub fn hold_nothing(&mut self, planner: &mut Planner) {
        self.placeholders.values().for_each(|own| planner.delete(own));
        let Some(Refused { write, why, at }) = &self.refused else { return };
        if *at + TIME_TO_MEND <= planner.now {
            planner.send(write.clone());
        }
        let note = format!("{WAITING}, but the API server refuses a placeholder: {why}");
        self.standing.notice = Some(Notice::new(Reason::PlaceholderRefused, note));
    }

    pub fn complete_its_standing(&mut self) {
        let Self { standing, wait, placeholders, swaps, .. } = self;
        standing.wants = wait.as_ref().map(|wait| wait.wants.clone());
        standing.is_kept_out = wait.as_ref().is_some_and(Wait::is_kept_out);
        standing.holds_room = !placeholders.is_empty() || swaps.values().any(Swap::is_closed);
    }

    pub fn is_needed(&self) -> bool {
        let has_something_to_say = |wish: &Wish| match wish.stage {
            Stage::Queued => self.wait.is_some() || self.history != History::default(),
            Stage::Admitted(_) => true,
            Stage::Started(_) => wish.ready.len() + wish.spare.len() + wish.unplaced.len() > 0,
        };
        !self.placeholders.is_empty() || self.wish.as_ref().is_some_and(has_something_to_say)
    }
}
