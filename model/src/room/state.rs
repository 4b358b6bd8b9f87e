//! All that is known about room, and a round over it. Watches and looks feed it, and only what they show counts:
//! a write that has no effect is simply sent again. A restart loses nothing but some clocks.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Image, Node, Placeholder, Post, Stage, Standing, Wants, Wish,
    line::{self, Line},
    nodes::{Empty, Fit},
    placeholder::Seat,
    swap::{Batches, Swap},
    wait::{History, WAITING, Wait},
};
use crate::{
    apis::ApiKind,
    gang::{
        Key,
        notice::{Notice, Reason},
        shape::PodShape,
    },
    write::{Verb, Write},
};

/// The same write is not sent again sooner.
const TIME_TO_SHOW: Duration = Duration::from_secs(2);
/// A refused placeholder is tried again after this.
const TIME_TO_MEND: Duration = Duration::from_secs(10);
const TIME_TO_LOOK: Duration = Duration::from_secs(10);
/// Past this many writes, no further gang makes placeholders in a round, so that no swap waits for long.
const MOST_WRITES: usize = 200;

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

#[derive(Default)]
struct Sent {
    /// By the kind of write, and the object's namespace and name.
    writes: HashMap<(std::mem::Discriminant<Verb>, String, String), Timestamp>,
    /// The uids of the placeholders that we have deleted, until the watch shows that.
    going: HashSet<String>,
}

#[derive(Debug, Default)]
pub(super) struct Entry {
    /// Whether a look has said anything. Until then its placeholders are left alone.
    is_seen: bool,
    pub wish: Option<Wish>,
    pub placeholders: BTreeMap<String, Placeholder>,
    pub wait: Option<Wait>,
    pub history: History,
    refused: Option<Refused>,
    /// By the uid of the pod.
    pub swaps: BTreeMap<String, Swap>,
    pub started: Option<Timestamp>,
    /// Since when a pod of the started gang fits no node.
    pub stuck_since: Option<Timestamp>,
    pub standing: Standing,
}

/// A placeholder that the API server has refused. The gang gets no other until this one exists.
#[derive(Debug)]
struct Refused {
    write: Write,
    why: String,
    at: Timestamp,
}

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

impl Entry {
    /// A gang whose first pod is being swapped in has started too: its missing placeholder must not be replaced.
    pub fn has_started(&self) -> bool {
        !self.swaps.is_empty()
            || self.wish.as_ref().is_some_and(|wish| matches!(wish.stage, Stage::Started(_)))
    }

    fn follow_its_wish(&mut self, now: Timestamp) {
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

    fn let_it_grow(&mut self, line: &Line, planner: &Planner) {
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

    fn is_needed(&self) -> bool {
        let has_something_to_say = |wish: &Wish| match wish.stage {
            Stage::Queued => self.wait.is_some() || self.history != History::default(),
            Stage::Admitted(_) => true,
            Stage::Started(_) => wish.ready.len() + wish.spare.len() + wish.unplaced.len() > 0,
        };
        !self.placeholders.is_empty() || self.wish.as_ref().is_some_and(has_something_to_say)
    }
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
        self.sent.writes.retain(|_, at| now < *at + TIME_TO_SHOW);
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
                // It stands until the pod that it is about has been released.
                entry.standing.notice = before
                    .notice
                    .clone()
                    .filter(|own| own.reason == Reason::RoomNotAssured && !before.open.is_empty());
                batches.swap(key, entry, &mut planner);
                line.keep_room_for(entry, &mut planner);
                entry.let_it_grow(&self.line, &planner);
            } else if entry.wait.is_none() || entry.refused.is_some() {
                entry.placeholders.values().for_each(|own| planner.delete(own));
                if let Some(Refused { write, why, at }) = &entry.refused {
                    if *at + TIME_TO_MEND <= now {
                        planner.send(write.clone());
                    }
                    let note = format!("{WAITING}, but the API server refuses a placeholder: {why}");
                    entry.standing.notice = Some(Notice::new(Reason::PlaceholderRefused, note));
                }
            } else if !can_place {
                entry.standing.notice = self.troubles.values().next().map(|why| Notice::stalled(why));
            } else if line.place(key, entry, &mut planner) {
                batches.swap(key, entry, &mut planner);
            }
            let Entry { standing, wait, placeholders, swaps, .. } = entry;
            standing.wants = wait.as_ref().map(|wait| wait.wants.clone());
            standing.is_kept_out = wait.as_ref().is_some_and(Wait::is_kept_out);
            standing.holds_room = !placeholders.is_empty() || swaps.values().any(Swap::is_closed);
            planner.round.changed.extend((*standing != before).then(|| key.clone()));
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

/// A round in the making.
pub(super) struct Planner<'a> {
    pub now: Timestamp,
    pub scale_ups: &'a HashSet<String>,
    pub empty: &'a Empty,
    pub round: Round,
    image: &'a Image,
    fits: &'a mut HashMap<String, Arc<Fit>>,
    sent: &'a mut Sent,
    /// For the gang whose turn it is.
    writes: Vec<Write>,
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
        if let std::collections::hash_map::Entry::Vacant(new) = self.sent.writes.entry(id) {
            new.insert(self.now);
            self.writes.push(write);
        }
    }
}
