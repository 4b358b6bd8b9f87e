//! The line of gangs that wait for room, and which of them may have placeholders.
//!
//! Every gang makes its placeholders as it is admitted, so that an autoscaler sees all the demand. Once the first
//! in line has waited a little, later gangs lose each place that they get on its nodes, and make no new
//! placeholders until their turn. So two half-placed gangs cannot deadlock, and small ones cannot starve a large one.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use super::{
    Stage, Wish,
    entry::Entry,
    nodes::Fit,
    placeholder::{Placeholder, Seat},
    planner::Planner,
    wait::{PATIENCE, Seen, TURN, Wait},
};
use crate::gang::{Key, member::Member};

/// The most placeholders with no node that one gang has at a time.
const MOST_PENDING_OF_A_GANG: usize = 1000;
/// With this many of them in the cluster, only the gangs whose turn it is make more.
const MOST_PENDING: usize = 2000;
/// How many gangs that have given their quota back still ask for nodes. No queue bounds what those ask for.
const MOST_ASKING: usize = 4;

/// What the gangs so far in the line leave to those behind them.
#[derive(Default)]
pub(super) struct Line {
    /// The nodes on which an earlier gang still needs a place.
    wanted: BTreeSet<usize>,
    /// Those of them that no later gang may use, because the earlier one has waited long enough.
    kept: BTreeSet<usize>,
    /// The highest priority among the gangs for which nodes are kept.
    kept_for: Option<i64>,
    pending: usize,
    asking: usize,
}

/// Started gangs come first, and those that have stepped aside last, the newest of them first.
pub(super) fn order(entry: &Entry) -> impl Ord + use<> {
    let aside = entry.wait.as_ref().and_then(|wait| Some(Reverse(wait.aside.as_ref()?.since)));
    let turn = |Wish { turn: (priority, age), .. }: &Wish| {
        (*priority, entry.history.returned.map_or(*age, |at| (at, 0)))
    };
    (aside, !entry.has_started(), entry.wish.as_ref().map(turn))
}

impl Line {
    pub fn new<'a>(entries: impl Iterator<Item = &'a Entry>) -> Self {
        let pending = entries.flat_map(|entry| entry.placeholders.values()).filter(|own| own.node.is_none());
        Self { pending: pending.count(), ..Self::default() }
    }

    /// A started gang may need a pod that has lost its place, so no gang that waits may hoard that room.
    pub fn keep_room_for(&mut self, entry: &mut Entry, planner: &mut Planner) {
        let is_plain =
            |pod: &Member| pod.shape.needs.special.is_none() && pod.shape.needs.volume_claims.is_empty();
        let unplaced = entry.wish.iter().flat_map(|wish| &wish.unplaced);
        let mut stuck: Vec<_> = unplaced.filter(|pod| pod.trouble.is_some() && is_plain(pod)).collect();
        stuck.sort_by_key(|pod| &pod.role);
        stuck.dedup_by_key(|pod| &pod.role);
        entry.stuck_since = stuck.first().map(|_| entry.stuck_since.unwrap_or(planner.now));
        let Some(since) = entry.stuck_since.filter(|since| planner.now < *since + TURN) else { return };
        for pod in stuck {
            self.claim(&planner.empty.could_hold(&pod.shape), since + PATIENCE <= planner.now);
        }
    }

    /// Whether a pod that its job can do without would take room from a gang of the same or a higher priority.
    pub fn is_ahead_of(&self, spare: &Member, Reverse(priority): Reverse<i64>, planner: &Planner) -> bool {
        self.kept_for >= Some(priority) && !planner.empty.could_hold(&spare.shape).is_disjoint(&self.kept)
    }

    fn claim(&mut self, nodes: &BTreeSet<usize>, is_overdue: bool) {
        self.wanted.extend(nodes);
        self.kept.extend(nodes.iter().filter(|_| is_overdue));
    }

    /// Returns whether the gang may start.
    pub fn place(&mut self, key: &Key, entry: &mut Entry, planner: &mut Planner) -> bool {
        let priority = entry.wish.as_ref().map(|wish| wish.turn.0.0);
        let is_admitted = entry.wish.as_ref().is_some_and(|wish| matches!(wish.stage, Stage::Admitted(_)));
        let Entry { wait: Some(wait), placeholders, history, standing, .. } = entry else { return false };
        let fit = planner.fit(&wait.wants);
        let before = Places::of(wait, &fit, placeholders.values(), &self.kept, planner);
        let nodes_are_coming = placeholders.values().any(|own| planner.scale_ups.contains(&own.uid));
        let (misfit, trouble) = (fit.misfit.as_deref(), before.trouble(wait));
        let bare = wait.wants.without_flavor.as_ref().filter(|_| wait.is_kept_out());
        let fits_without_its_flavor = bare.is_some_and(|bare| planner.fit(bare).misfit.is_none());
        let seen = Seen {
            is_whole: before.is_whole(),
            misfit,
            fits_without_its_flavor,
            trouble: &trouble,
            nodes_are_coming,
        };
        wait.advance(history, seen, planner.now);

        self.asking += usize::from(wait.is_kept_out());
        let may_place = if wait.is_kept_out() { self.asking <= MOST_ASKING } else { is_admitted };
        let mut places =
            Places::of(wait, &fit, placeholders.values().filter(|_| may_place), &self.kept, planner);
        let short = Vec::from_iter((0..places.0.len()).filter(|role| !places.is_full(*role)));
        let is_first = short.iter().all(|role| fit.nodes[*role].is_disjoint(&self.wanted));
        // A turn that began before the controller did is dated by its placeholders.
        let oldest = places.all().map(|own| own.created).min().filter(|_| !wait.has_asked);
        wait.note_if_first(is_first, oldest.unwrap_or(planner.now), planner.now);
        let is_overdue =
            wait.since + PATIENCE <= planner.now && places.all().any(|own| own.trouble.is_some());
        if is_first && is_overdue && is_in_its_own_way(wait, &places, &fit, planner) {
            wait.restarts += 1;
            places.0.iter_mut().for_each(|(_, own)| own.clear());
        }

        let good: HashSet<_> = places.all().map(|own| &own.name).collect();
        placeholders.values().filter(|own| !good.contains(&own.name)).for_each(|own| planner.delete(own));
        wait.has_asked |= !good.is_empty();
        if may_place && (is_first || (!wait.has_asked && self.pending < MOST_PENDING)) && planner.may_create()
        {
            wait.has_asked = true;
            for (role, seat) in places.missing(wait, &fit) {
                self.pending += 1;
                planner.create(key, &seat, &wait.wants.roles[role].shape);
            }
        }
        if may_place && is_first && wait.aside.is_none() {
            short.iter().for_each(|role| self.claim(&fit.nodes[*role], is_overdue));
            self.kept_for = self.kept_for.max(priority.filter(|_| is_overdue));
        }
        let may_start = is_admitted && wait.aside.is_none() && places.is_whole();
        let placed = places.all().filter(|own| own.node.is_some()).count();
        planner.round.count(placed, wait.wants.pods(), may_start);
        standing.has_all_places = may_start;
        standing.notice = (!may_start).then(|| wait.notice(placed, &places.trouble(wait)));
        may_start
    }
}

/// The scheduler places one pod at a time, so a gang's small pods can take all the places for its large one.
fn is_in_its_own_way(wait: &mut Wait, places: &Places, fit: &Fit, planner: &Planner) -> bool {
    if planner.now < wait.checked + PATIENCE || wait.aside.is_some() || fit.misfit.is_some() {
        return false;
    }
    wait.checked = planner.now;
    let by_role =
        places.0.iter().enumerate().flat_map(|(role, (_, own))| own.iter().map(move |own| (role, own)));
    let placed: Vec<_> =
        by_role.filter_map(|(role, own)| Some((role, planner.empty.index(own.node.as_ref()?)?))).collect();
    planner.empty.shortfall(&wait.wants.roles, fit, &placed).is_some()
}

/// For each role of a gang, how many placeholders it is to have, and those that it may keep.
struct Places<'a>(Vec<(u32, Vec<&'a Placeholder>)>);

impl<'a> Places<'a> {
    fn of(
        wait: &Wait,
        fit: &Fit,
        all: impl Iterator<Item = &'a Placeholder>,
        kept: &BTreeSet<usize>,
        planner: &Planner,
    ) -> Self {
        let mut places =
            Vec::from_iter((0..wait.wants.roles.len()).map(|role| (wait.count(role, fit), Vec::new())));
        for own in all.filter(|own| planner.is_usable(own) && own.seat.is_request == wait.aside.is_some()) {
            let node = own.node.as_ref().and_then(|node| planner.empty.index(node));
            let role = wait.wants.roles.iter().position(|want| own.seat.is_of(want));
            let role = role.filter(|role| own.seat.index < places[*role].0);
            if let Some(role) = role.filter(|_| node.is_none_or(|node| !kept.contains(&node))) {
                places[role].1.push(own);
            }
        }
        Self(places)
    }

    fn all(&self) -> impl Iterator<Item = &'a Placeholder> {
        self.0.iter().flat_map(|(_, own)| own).copied()
    }

    fn is_full(&self, role: usize) -> bool {
        let (count, own) = &self.0[role];
        own.iter().filter(|own| own.node.is_some()).count() >= *count as usize
    }

    fn is_whole(&self) -> bool {
        (0..self.0.len()).all(|role| self.is_full(role))
    }

    fn trouble(&self, wait: &Wait) -> String {
        let said = self.0.iter().zip(&wait.wants.roles).find_map(|((_, own), want)| {
            let said = own.iter().find_map(|own| own.trouble.as_ref())?;
            Some(format!(" Of role {} the scheduler says: {said}", want.role))
        });
        said.unwrap_or_default()
    }

    /// Hardest first. A gang that was in its own way places one role at a time, and each time starts with another.
    fn missing(&self, wait: &Wait, fit: &Fit) -> Vec<(usize, Seat)> {
        let mut order = fit.order.clone();
        if wait.restarts > 0 {
            order.rotate_left((wait.restarts - 1) % fit.order.len());
            order = Vec::from_iter(order.into_iter().find(|role| !self.is_full(*role)));
        }
        let seats = |role: usize| {
            let (want, is_request) = (&wait.wants.roles[role], wait.aside.is_some());
            let taken: HashSet<_> = self.0[role].1.iter().map(|own| own.seat.index).collect();
            let seat =
                move |index| Seat { role: want.role.clone(), index, digest: want.digest.clone(), is_request };
            (0..self.0[role].0)
                .filter(move |index| !taken.contains(index))
                .map(move |index| (role, seat(index)))
        };
        let pending = self.all().filter(|own| own.node.is_none()).count();
        order.into_iter().flat_map(seats).take(MOST_PENDING_OF_A_GANG.saturating_sub(pending)).collect()
    }
}
