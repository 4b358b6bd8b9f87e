//! All that is known about room, and a round over it. Watches and looks feed it, and only what they show counts:
//! a write that has no effect is simply sent again. A restart loses nothing but some clocks.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Image, Node, Placeholder, Post, Standing,
    entry::{Entry, Refused},
    line::{self, Line},
    nodes::{Empty, Fit},
    planner::{Planner, Round, Sent},
    swap::Batches,
};
use crate::{
    apis::ApiKind,
    gang::{Key, notice::Notice, shape::PodShape},
    write::Write,
};

/// How long after a restart the line waits for gangs that have placeholders to be looked at.
const TIME_TO_LOOK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct State {
    entries: BTreeMap<Key, Entry>,
    /// None until they have been listed.
    nodes: Option<Vec<Node>>,
    /// The pod templates of the DaemonSets.
    daemons: Option<Vec<PodShape>>,
    troubles: BTreeMap<&'static str, String>,
    /// These two are worked out from the nodes, and are dropped when those change.
    empty: Option<Empty>,
    fits: HashMap<String, Arc<Fit>>,
    sent: Sent,
    first_round: Option<Timestamp>,
    /// As the last round left it.
    line: Line,
}

impl State {
    pub fn standing(&self, key: &Key) -> Standing {
        self.entries.get(key).map(|entry| entry.standing.clone()).unwrap_or_default()
    }

    /// Returns whether a round is due.
    pub fn post(&mut self, key: &Key, post: Post) -> bool {
        let wish = match post {
            Post::Unknown => return false,
            Post::Nothing => None,
            Post::Wish(wish) => Some(wish),
        };
        if let Some(entry) = self.entries.get_mut(key) {
            let is_news = !entry.is_seen || entry.wish != wish;
            (entry.is_seen, entry.wish) = (true, wish);
            return is_news;
        }
        let entry = Entry { is_seen: true, wish, ..Entry::default() };
        entry.is_needed() && self.entries.insert(key.clone(), entry).is_none()
    }

    /// Returns its gang, if no look has seen that yet.
    pub fn note_placeholder(&mut self, key: Key, placeholder: Placeholder) -> Option<Key> {
        let entry = self.entries.entry(key.clone()).or_default();
        entry.placeholders.insert(placeholder.name.clone(), placeholder);
        entry.standing.holds_room = true;
        (!entry.is_seen).then_some(key)
    }

    pub fn forget_placeholder(&mut self, key: &Key, placeholder: &Placeholder) {
        self.sent.going.remove(&placeholder.uid);
        if let Some(entry) = self.entries.get_mut(key) {
            entry.placeholders.remove(&placeholder.name);
        }
    }

    /// Returns the gangs that no look has seen yet.
    pub fn replace_placeholders(&mut self, all: Vec<(Key, Placeholder)>) -> Vec<Key> {
        self.entries.values_mut().for_each(|entry| entry.placeholders.clear());
        let uids: HashSet<_> = all.iter().map(|(_, own)| &own.uid).collect();
        self.sent.going.retain(|uid| uids.contains(uid));
        all.into_iter().filter_map(|(key, own)| self.note_placeholder(key, own)).collect()
    }

    pub fn set_nodes(&mut self, nodes: Vec<Node>) {
        (self.nodes, self.empty) = (Some(nodes), None);
    }

    pub fn set_daemons(&mut self, templates: Vec<PodShape>) {
        (self.daemons, self.empty) = (Some(templates), None);
    }

    /// Why a kind cannot be watched, or None once it can be again.
    pub fn note_trouble(&mut self, kind: ApiKind, trouble: Option<String>) {
        self.troubles.remove(kind.plural);
        self.troubles.extend(trouble.map(|why| (kind.plural, why)));
    }

    /// For a placeholder that the API server will not take.
    pub fn note_refusal(&mut self, key: &Key, write: Write, why: String, now: Timestamp) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.refused = Some(Refused { write, why, at: now });
        }
    }

    /// Whether the next round must be told for which placeholders [nodes are coming](super::scale_ups).
    pub fn asks_for_scale_ups(&self, now: Timestamp) -> bool {
        self.entries.values().filter_map(|entry| entry.wait.as_ref()).any(|wait| wait.is_about_to_leave(now))
    }

    pub fn plan(&mut self, image: &Image, scale_ups: &HashSet<String>, now: Timestamp) -> Round {
        self.sent.forget_old_writes(now);
        let batches = Batches::new(&mut self.entries, now);
        self.entries.values_mut().for_each(|entry| entry.follow_its_wish(now));
        let first_round = *self.first_round.get_or_insert(now);
        if let (None, Some(nodes), Some(daemons)) = (&self.empty, &self.nodes, &self.daemons) {
            (self.empty, self.fits) = (Some(Empty::new(nodes, daemons)), HashMap::new());
        }
        // After a restart, nobody is to be taken for the first in line only because it was looked at first.
        let knows_the_line =
            self.entries.values().all(|entry| entry.is_seen) || first_round + TIME_TO_LOOK <= now;
        let (no_nodes, can_place) =
            (Empty::default(), knows_the_line && self.empty.is_some() && self.troubles.is_empty());
        let mut planner = Planner {
            now,
            scale_ups,
            empty: self.empty.as_ref().unwrap_or(&no_nodes),
            round: Round::default(),
            image,
            fits: &mut self.fits,
            sent: &mut self.sent,
            writes: Vec::new(),
        };
        let mut line = Line::new(self.entries.values());
        let mut in_order: Vec<_> = self.entries.iter_mut().filter(|(_, entry)| entry.is_seen).collect();
        in_order.sort_by_cached_key(|(_, entry)| line::order(entry));
        for (key, entry) in in_order {
            let before = std::mem::take(&mut entry.standing);
            if entry.has_started() {
                entry.keep_its_notice(&before);
                batches.swap(key, entry, &mut planner);
                line.keep_room_for(entry, &mut planner);
                entry.let_it_grow(&self.line, &planner);
            } else if entry.wait.is_none() || entry.refused.is_some() {
                entry.hold_nothing(&mut planner);
            } else if !can_place {
                entry.standing.notice = self.troubles.values().next().map(|why| Notice::stalled(why));
            } else if line.place(key, entry, &mut planner) {
                batches.swap(key, entry, &mut planner);
            }
            entry.complete_its_standing();
            planner.round.changed.extend((entry.standing != before).then(|| key.clone()));
            planner.round.writes.extend(planner.writes.drain(..).map(|write| (key.clone(), write)));
        }
        let round = planner.round;
        self.line = line;
        self.entries.retain(|_, entry| entry.is_needed());
        if self.entries.is_empty() {
            self.fits.clear();
        }
        Round { is_active: !self.entries.is_empty(), ..round }
    }
}
