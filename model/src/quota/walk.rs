//! One pass along a namespace's line, which says what each gang may do.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{
    Limit, Promises, first_short,
    line::{Demand, Entry, PATIENCE, Stage},
    never_fits,
};
use crate::gang::{
    lifecycle::Room,
    notice::{Notice, Reason},
    resources::Resources,
};

/// It visits first the gangs that have a promise, and then the others in their order.
pub struct Walk<'a> {
    limits: &'a [Limit],
    published: &'a Promises,
    now: Timestamp,
    pub promises: Promises,
    promised: Resources,
    /// The pods of the gangs that have a promise.
    running: Resources,
    /// Those of them that could be stopped.
    spare: Resources,
    /// Whether one of those gangs waits in its queue for more pods.
    is_growth_held: bool,
    /// The pods of the other gangs, and those that they will still need.
    held: Resources,
    for_held: Resources,
    /// The room that is kept for gangs with no pods or with a shrunk driver: for the first, or for the one that
    /// spare pods yield to.
    for_parked: Resources,
    /// The limit that holds the first gang that is ready, and so those behind it.
    blocked_by: Option<&'a Limit>,
    /// All that has to fit for the first gang that is short of room, and the priority up to which spare pods yield.
    pub wanted: Option<(Resources, i64)>,
    /// Whether any gang runs, or may yet without help.
    has_hope: bool,
    /// What a gang that runs short still needs, and the same for the first one that only held pods keep out.
    starved: Option<Resources>,
    kept_out: Option<Resources>,
}

impl<'a> Walk<'a> {
    pub fn new(limits: &'a [Limit], published: &'a Promises, now: Timestamp, entries: &[&Entry]) -> Self {
        let (promised, others): (Vec<&Entry>, Vec<_>) = entries.iter().partition(|entry| entry.has_promise());
        let present = |entries: &[&Entry]| entries.iter().map(|entry| entry.demand.present.clone()).sum();
        Self {
            limits,
            published,
            now,
            promises: Promises::default(),
            promised: Resources::default(),
            running: present(&promised),
            spare: promised.iter().flat_map(|entry| &entry.demand.spare).map(|pod| pod.charge.clone()).sum(),
            is_growth_held: promised.iter().any(|entry| entry.demand.waits_to_grow),
            held: present(&others),
            for_held: others
                .iter()
                .filter(|entry| never_fits(limits, entry.demand.size.as_ref()).is_none())
                .map(|entry| entry.demand.kept_while_held())
                .sum(),
            for_parked: Resources::default(),
            blocked_by: None,
            wanted: None,
            has_hope: false,
            starved: None,
            kept_out: None,
        }
    }

    pub fn visit(&mut self, gang: &str, entry: &mut Entry) {
        entry.room = match never_fits(self.limits, entry.demand.size.as_ref()) {
            _ if entry.has_promise() => self.keep_promise(gang, entry),
            Some(notice) => Room::StayOut(notice),
            None => self.find_room(gang, entry),
        };
        let is_held = !entry.has_promise()
            && !self.promises.gangs.contains_key(gang)
            && !entry.demand.present.is_empty();
        self.promises.held_gangs += usize::from(is_held && entry.demand.size.is_some());
    }

    /// Notes since when `limit` has been short. Returns it once that has lasted.
    fn lasting(&self, entry: &mut Entry, limit: Option<&'a Limit>) -> Option<&'a Limit> {
        entry.short_since = limit.map(|_| entry.short_since.unwrap_or(self.now));
        limit.filter(|_| entry.short_since.is_some_and(|since| since + PATIENCE <= self.now))
    }

    fn keep_promise(&mut self, gang: &str, entry: &mut Entry) -> Room {
        let rest = entry.demand.rest();
        let short = first_short(self.limits, &rest, &self.promised, &Resources::default());
        self.promise(gang, &rest);
        self.wanted = short.map(|_| (self.promised.clone(), i64::MAX)).or(self.wanted.take());
        let Some(limit) = self.lasting(entry, short) else { return Room::Free };
        self.starved = Some(self.promised.clone());
        let note =
            format!("{} left for the rest of this job's pods, so they cannot be created.", limit.is_short());
        if entry.demand.stage == Stage::Started {
            Room::Short(Notice::new(Reason::QuotaExhausted, note))
        } else {
            Room::Free
        }
    }

    fn find_room(&mut self, gang: &str, entry: &mut Entry) -> Room {
        let (limits, none, rest) = (self.limits, Resources::default(), entry.demand.rest());
        let Demand { present, stage, is_blocked, priority, .. } = entry.demand.clone();
        let kept_while_held = entry.demand.kept_while_held();
        let is_ready = stage == Stage::Ready && !is_blocked;
        // A job that has no pods leaves room for those that were accepted with some.
        let kept = if present.is_empty() {
            self.promised.clone().plus(&self.for_held)
        } else {
            self.promised.clone()
        };
        let of_others = self.held.minus(&present);
        let short_now = first_short(limits, &rest, &kept, &none);
        let short_for_good = first_short(limits, &rest, &none, &self.running);
        // The gangs that run may never end, as a RayCluster does not. So it does not wait for them if gangs that
        // are behind it in its queue are all that it is short of, or if they wait in a queue themselves.
        let holds_its_queue = is_ready || matches!(entry.room, Room::StayOut(_));
        let needs_them_gone = first_short(limits, &rest, &kept, &self.spare).is_some()
            && (self.is_growth_held
                || first_short(limits, &rest, &self.promised, &self.spare.clone().plus(&of_others))
                    .is_none());
        let short_of_held = short_now.filter(|_| holds_its_queue && needs_them_gone);
        let only_gangs_are_in_its_way =
            first_short(limits, &rest, &none, &of_others.plus(&self.running)).is_none();

        let lasting = self.lasting(entry, short_for_good.or(short_of_held));
        let is_wanted = self.wanted.is_none()
            && is_ready
            && short_now.is_some()
            && short_for_good.or(short_of_held).is_none();
        if is_wanted {
            self.wanted = Some((rest.clone().plus(&kept), priority));
        }
        let room = match (lasting, short_for_good.or(short_of_held), self.blocked_by.or(short_now)) {
            (Some(limit), ..) => {
                self.kept_out = self.kept_out.take().or(only_gangs_are_in_its_way.then(|| rest.clone()));
                Room::StayOut(kept_out(limit, only_gangs_are_in_its_way))
            }
            _ if !is_ready => Room::Undecided,
            (None, Some(limit), _) => Room::Short(waiting(limit)),
            (None, None, Some(limit)) => {
                self.blocked_by = Some(limit);
                Room::Short(waiting(limit))
            }
            (None, None, None) => {
                self.promise(gang, &rest);
                (self.held, self.running) = (self.held.minus(&present), present.clone().plus(&self.running));
                self.for_held = self.for_held.minus(&kept_while_held);
                let is_published = rest.within(self.published.gangs.get(gang).unwrap_or(&none));
                return if is_published { Room::Free } else { Room::Undecided };
            }
        };
        self.has_hope |= lasting.is_none() && entry.demand.size.is_some() && !is_blocked;
        let not_kept = rest.minus(&kept_while_held).without_zeros();
        self.promises.waiting = kept_while_held.plus(&self.promises.waiting);
        if only_gangs_are_in_its_way && (is_wanted || self.for_parked.is_empty()) {
            self.promises.waiting =
                not_kept.minus(&self.for_parked).plus(&self.promises.waiting).without_zeros();
            self.for_parked = not_kept.at_least(&self.for_parked);
        }
        room
    }

    fn promise(&mut self, gang: &str, rest: &Resources) {
        self.has_hope = true;
        self.promised = rest.clone().plus(&self.promised);
        self.promises.gangs.extend((!rest.is_empty()).then(|| (gang.to_owned(), rest.clone())));
    }

    /// Picks the newest spare pods whose going makes the room that is `wanted`. Returns whether any do.
    pub fn shed(&self, mut entries: Vec<&mut Entry>) -> bool {
        let Some((need, priority)) = &self.wanted else { return false };
        let yielding = entries.iter().enumerate().filter(|(_, entry)| entry.demand.priority <= *priority);
        let mut spares: Vec<_> =
            yielding.flat_map(|(at, entry)| entry.demand.spare.iter().map(move |pod| (at, pod))).collect();
        spares.sort_by_key(|(_, pod)| Reverse(pod.age_order));
        let (mut freed, mut victims, none) = (Resources::default(), Vec::new(), Resources::default());
        for (at, pod) in spares {
            if first_short(self.limits, need, &none, &freed).is_some() {
                freed = freed.plus(&pod.charge);
                victims.push((at, pod.uid.clone()));
            }
        }
        let makes_room = first_short(self.limits, need, &none, &freed).is_none();
        victims.into_iter().filter(|_| makes_room).for_each(|(at, uid)| entries[at].shed.push(uid));
        makes_room
    }

    /// The youngest gangs give up their held pods, if nothing else would let a gang go on and that does.
    pub fn give_way(&self, mut waiting: Vec<&mut Entry>) {
        let kept_out = self.kept_out.as_ref().filter(|_| !self.has_hope);
        let Some(need) = self.starved.as_ref().or(kept_out) else { return };
        waiting.retain(|entry| !entry.demand.present.is_empty());
        // A shrunk driver frees next to nothing, so those go last.
        waiting.sort_by_key(|Entry { demand, .. }| {
            (!demand.to_grow.is_empty(), demand.priority, Reverse(demand.age_order))
        });
        let (mut freed, mut victims, none) = (Resources::default(), Vec::new(), Resources::default());
        for entry in waiting {
            let Some(limit) = first_short(self.limits, need, &none, &freed) else { break };
            if !limit.of(&entry.demand.present).is_zero() {
                freed = freed.plus(&entry.demand.present);
                victims.push((entry, limit));
            }
        }
        if first_short(self.limits, need, &none, &freed).is_none() {
            for (entry, limit) in victims {
                let note = format!(
                    "{} left for a job that came first, and this job's held pods count against it.",
                    limit.is_short()
                );
                entry.room = Room::GiveWay(Notice::new(Reason::Evicted, note));
            }
        }
    }
}

fn waiting(limit: &Limit) -> Notice {
    Notice::new(
        Reason::Queued,
        format!("Waiting for other jobs to end: {} left for this one.", limit.is_short()),
    )
}

fn kept_out(limit: &Limit, by_gangs: bool) -> Notice {
    let (reason, why) = match by_gangs {
        true => {
            (Reason::Queued, "other jobs that wait with their pods. It queues again once those have started")
        }
        false => {
            (Reason::QuotaExhausted, "the namespace's other pods. Raise the quota, or remove some of them")
        }
    };
    Notice::new(reason, format!("Waiting: {} for this job beside {why}.", limit.is_short()))
}
