//! A real pod takes over its placeholder's place: it is nominated for that node, the placeholder is deleted,
//! and only then does its gate open. The scheduler keeps a nominated pod's room, and tries that node first.
//!
//! A nominated pod whose placeholder is still there counts twice, and would push a neighbour off the node. So the
//! swaps on one node go in step, one batch at a time, whichever gangs they belong to.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::json;

use super::{Stage, entry::Entry, nodes::Filter, placeholder::Placeholder, planner::Planner};
use crate::{
    apis,
    gang::{
        Key,
        member::{Member, Nomination},
        notice::Notice,
    },
    names,
    write::{Verb, Write},
};

/// How long the next batch on a node waits for the scheduler to place the last.
const TIME_TO_LAND: Duration = Duration::from_secs(5);
/// After this, the pod of a swap that does not get on is released as an ordinary one.
const TIME_TO_SWAP: Duration = Duration::from_secs(30);
/// How long a started gang has to bring the rest of its pods.
const TIME_TO_COME: Duration = Duration::from_secs(10 * 60);

#[derive(Debug)]
pub(super) struct Swap {
    to: Nomination,
    since: Timestamp,
    opened: Option<Timestamp>,
}

impl Swap {
    pub fn is_closed(&self) -> bool {
        self.opened.is_none()
    }
}

/// The nodes on which swaps are under way.
#[derive(Default)]
pub(super) struct Batches {
    busy: HashSet<String>,
    /// Those on which a placeholder has yet to make way.
    blocked: HashSet<String>,
}

impl Batches {
    /// Forgets the swaps that are over, and takes up those that an earlier controller began.
    pub fn new(entries: &mut BTreeMap<Key, Entry>, now: Timestamp) -> Self {
        let mut batches = Self::default();
        for Entry { wish, swaps, placeholders, .. } in entries.values_mut() {
            let pods = wish.iter().flat_map(|wish| wish.ready.iter().chain(&wish.unplaced));
            let uids: HashSet<_> = pods.map(|pod| &pod.uid).collect();
            swaps.retain(|uid, _| uids.contains(uid));
            for pod in wish.iter().flat_map(|wish| &wish.ready) {
                if let Some(to) = pod.nomination.as_deref() {
                    swaps.entry(pod.uid.clone()).or_insert_with(|| Swap {
                        to: to.clone(),
                        since: now,
                        opened: None,
                    });
                }
            }
            for Swap { to, opened, .. } in swaps.values() {
                if opened.is_none_or(|at| now < at + TIME_TO_LAND) {
                    batches.busy.insert(to.node.clone());
                }
                if opened.is_none() && placeholders.contains_key(&to.placeholder) {
                    batches.blocked.insert(to.node.clone());
                }
            }
        }
        batches
    }

    /// For a gang that has started, or may.
    pub fn swap(&self, key: &Key, entry: &mut Entry, planner: &mut Planner) {
        let Entry { wish: Some(wish), swaps, placeholders, standing, started, .. } = entry else { return };
        let (now, started) = (planner.now, *started.get_or_insert(planner.now));
        let last_start = if let Stage::Started(Some(at)) = wish.stage { at } else { started };
        let taken: HashSet<_> = swaps.values().map(|swap| swap.to.placeholder.clone()).collect();
        let is_good = |own: &&Placeholder| {
            own.node.is_some()
                && !own.seat.is_request
                && planner.is_usable(own)
                && now < last_start + TIME_TO_COME
        };
        let (mut free, mut useless): (Vec<_>, Vec<_>) =
            placeholders.values().filter(|own| !taken.contains(&own.name)).partition(is_good);

        for pod in &wish.ready {
            if !swaps.contains_key(&pod.uid) {
                let filter = Filter::of(&pod.shape);
                let requests = pod.shape.requests();
                let suits = |own: &Placeholder| {
                    own.seat.role == pod.role
                        && requests.within(&own.requests)
                        && planner.node_of(own).is_none_or(|node| filter.selects(node))
                };
                let is_idle =
                    |own: &Placeholder| own.node.as_ref().is_some_and(|node| !self.busy.contains(node));
                if let Some(at) = free.iter().position(|own| is_idle(own) && suits(own)) {
                    let own = free.swap_remove(at);
                    let to = Nomination {
                        node: own.node.clone().unwrap_or_default(),
                        placeholder: own.name.clone(),
                    };
                    swaps.insert(pod.uid.clone(), Swap { to, since: now, opened: None });
                } else if !free.iter().any(|own| suits(own)) {
                    let before = useless.len();
                    useless.extend(free.extract_if(.., |own| own.seat.role == pod.role));
                    if useless.len() > before {
                        standing.notice = Some(Notice::room_not_assured(&format!(
                            "its pods of role {} ask for more, or for other nodes, than their placeholders did",
                            pod.role
                        )));
                    }
                    standing.open.insert(pod.uid.clone());
                }
            }
            let Some(swap) = swaps.get_mut(&pod.uid) else { continue };
            let (is_nominated, is_late) = (pod.nomination.is_some(), swap.since + TIME_TO_SWAP <= now);
            // The nomination of a shrunk driver keeps no room, so its placeholder stays until it has grown.
            if (is_nominated && pod.shrunk.is_none()) || is_late {
                useless.extend(placeholders.get(&swap.to.placeholder));
            } else if !is_nominated {
                planner.send(nomination(key, pod, Some(&swap.to)));
            }
            if swap.opened.is_some() || is_late || (is_nominated && !self.blocked.contains(&swap.to.node)) {
                swap.opened.get_or_insert(now);
                standing.open.insert(pod.uid.clone());
            }
        }
        useless.into_iter().for_each(|own| planner.delete(own));
    }
}

/// Both halves are in one write, so whoever finds the pod after a crash knows which placeholder is its own.
/// None takes a nomination back.
pub fn nomination(key: &Key, pod: &Member, to: Option<&Nomination>) -> Write {
    let patch = json!({
        "metadata": {"uid": pod.uid, "annotations": {names::TAKES_PLACE_OF: to.map(|to| &to.placeholder)}},
        "status": {"nominatedNodeName": to.map(|to| &to.node)},
    });
    Write::new(apis::POD, &key.namespace, &pod.name, Verb::PatchStatus(patch))
}
