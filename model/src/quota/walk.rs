//! One pass along a namespace's line, which says what each gang may do.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{
    Limit, Promises, first_short,
    line::{Entry, PATIENCE, Stage},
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
    /// What the gangs with a promise will give back as they end, and the same with the held pods of all others.
    returning: Resources,
    of_all_gangs: Resources,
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
    pub fn new<'e>(
        limits: &'a [Limit],
        published: &'a Promises,
        now: Timestamp,
        entries: impl Iterator<Item = &'e Entry> + Clone,
    ) -> Self {
        let present = |entry: &Entry| entry.demand.present.clone();
        Self {
            limits,
            published,
            now,
            promises: Promises::default(),
            promised: Resources::default(),
            returning: entries.clone().filter(|entry| entry.has_promise()).map(present).sum(),
            of_all_gangs: entries.map(present).sum(),
            blocked_by: None,
            wanted: None,
            has_hope: false,
            starved: None,
            kept_out: None,
        }
    }

    pub fn visit(&mut self, gang: &str, entry: &mut Entry) {
        let (rest, none) = (entry.demand.rest(), Resources::default());
        let short_now = first_short(self.limits, &rest, &self.promised, &none);
        let short_for_good = first_short(self.limits, &rest, &none, &self.returning);
        let lasting = if entry.has_promise() { short_now } else { short_for_good };
        entry.short_since = lasting.map(|_| entry.short_since.unwrap_or(self.now));
        let lasting = lasting.filter(|_| entry.short_since.is_some_and(|since| since + PATIENCE <= self.now));
        if entry.has_promise() {
            self.promise(gang, &rest);
            self.wanted = short_now.map(|_| (self.promised.clone(), i64::MAX)).or(self.wanted.take());
            self.starved = self.starved.take().or(lasting.map(|_| self.promised.clone()));
            entry.room =
                lasting.filter(|_| entry.demand.stage == Stage::Started).map_or(Room::Free, |limit| {
                    let note = format!(
                        "{} left for the rest of this job's pods, so they cannot be created.",
                        limit.is_short()
                    );
                    Room::Short(Notice::new(Reason::QuotaExhausted, note))
                });
            return;
        }

        let size = entry.demand.size.clone().unwrap_or_default();
        if let Some(limit) = self.limits.iter().find(|limit| limit.of(&size) > limit.hard) {
            entry.room = Room::StayOut(never_fits(limit, &size));
            return;
        }
        let only_gangs_are_in_its_way = first_short(self.limits, &size, &none, &self.of_all_gangs).is_none();
        let is_ready = entry.demand.stage == Stage::Ready && !entry.demand.is_blocked;
        entry.room = match (lasting, short_for_good, self.blocked_by.or(short_now)) {
            // If it kept its place in its queue, the gangs whose pods are in its way could wait for it for ever.
            (Some(limit), ..) => {
                self.kept_out = self.kept_out.take().or(only_gangs_are_in_its_way.then(|| rest.clone()));
                Room::StayOut(kept_out(limit, only_gangs_are_in_its_way))
            }
            _ if !is_ready => Room::Undecided,
            (None, Some(limit), _) => Room::Short(waiting(limit)),
            (None, None, Some(limit)) => {
                self.blocked_by = Some(limit);
                self.wanted.get_or_insert_with(|| (rest.clone().plus(&self.promised), entry.demand.priority));
                Room::Short(waiting(limit))
            }
            (None, None, None) => {
                self.promise(gang, &rest);
                let is_published = rest.within(self.published.gangs.get(gang).unwrap_or(&none));
                return entry.room = if is_published { Room::Free } else { Room::Undecided };
            }
        };
        self.has_hope |= lasting.is_none() && entry.demand.size.is_some() && !entry.demand.is_blocked;
        // The held pods of a gang that its queue holds keep its place for it.
        let needs_a_place = is_ready || lasting.is_some() || entry.demand.present.is_empty();
        if self.promises.next.is_none() && needs_a_place && only_gangs_are_in_its_way && !rest.is_empty() {
            self.promises.next = Some((gang.to_owned(), rest));
        }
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
        waiting.sort_by_key(|entry| (entry.demand.priority, Reverse(entry.demand.age_order)));
        let (mut freed, mut victims, none) = (Resources::default(), Vec::new(), Resources::default());
        for entry in waiting {
            let Some(limit) = first_short(self.limits, need, &none, &freed) else { break };
            freed = freed.plus(&entry.demand.present);
            victims.push((entry, limit));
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
        true => (Reason::Queued, "the held pods of other jobs. It queues again once those have run"),
        false => {
            (Reason::QuotaExhausted, "the namespace's other pods. Raise the quota, or remove some of them")
        }
    };
    Notice::new(reason, format!("Waiting: {} for this job beside {why}.", limit.is_short()))
}

fn never_fits(limit: &Limit, size: &Resources) -> Notice {
    let note = format!(
        "This job can never fit ResourceQuota {}: it needs {} {}, and the whole quota has {}. Make the job smaller or \
         the quota larger.",
        limit.quota,
        limit.key,
        limit.spell(limit.of(size)),
        limit.spell(limit.hard),
    );
    Notice::new(Reason::NeverFits, note)
}
