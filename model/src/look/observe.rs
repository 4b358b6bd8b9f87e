//! The first step of a look: what has to be read, beyond the cache, to decide about a gang.

use std::{
    collections::{BTreeMap, HashMap},
    slice,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Checks, classes, deadline, demand, ending::Ended, eviction::Evicted, growth, let_go, moving::Moving,
    overtime::Overtime, parked, room::Hold, spares::HeldBack,
};
use crate::{
    apis,
    config::Config,
    facts::{Facts, Known, Lookup},
    gang::{
        Gang, Slot, elastic,
        lifecycle::{Admission, Comeback, Room, Situation, Size, Step, next_steps},
        marks::Marks,
        member::{Member, Part, Priority},
        notice::{Notice, Reason},
        origin::Origin,
        pods,
        resources::Resources,
    },
    kind::{self, Measured, Subject},
    namespace,
    queue::{Backend, Listing, Reservation, builtin::InLine},
    quota::Standing,
    room,
    view::Snapshot,
};

/// What the controller knows besides the gang.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub config: &'a Config,
    pub now: Timestamp,
    /// Whether the cache has the gang's namespace among those that queue their jobs.
    pub is_enforced: bool,
    /// The same for the namespaces that hold room on the nodes.
    pub holds_room: bool,
    pub room: &'a room::Standing,
    /// From the last decision.
    pub checks: &'a Checks,
    /// None if its namespace has no ResourceQuota that counts its pods.
    pub quota: Option<&'a Standing>,
    /// The entry that it had in a built-in queue's line before the controller started.
    pub recalled: Option<&'a InLine>,
}

pub struct Observed<'a> {
    pub(super) gang: &'a Snapshot,
    pub(super) now: Timestamp,
    /// None if nothing of the gang that can be read names one.
    pub(super) backend: Option<Backend>,
    /// Its namespace no longer queues jobs.
    pub(super) has_opted_out: bool,
    /// Why its shrunk driver cannot be let go yet.
    pub(super) not_let_go: Option<Notice>,
    pub(super) growth: Option<growth::Due>,
    /// None if it has no pod to go by, and is not a suspended job that has been edited.
    pub(super) measured: Option<Measured>,
    /// Set if it can go back into its line without being measured.
    pub(super) recalled: Option<&'a InLine>,
    pub(super) evicted: Evicted,
    pub(super) ended: Ended,
    /// Set while the gang waits, if its job has a deadline that only parking stops.
    pub(super) job_with_deadline: Option<Value>,
    pub(super) overtime: Option<Overtime>,
    pub(super) moving: Option<Moving>,
    /// Set if its backend calls its queue unusable only because that is paused.
    pub(super) paused: Option<Notice>,
    /// For a new reservation, or what keeps one from being made.
    pub(super) priority: Result<Priority, Notice>,
    /// Set if a priority class that it names keeps it out of its queue.
    pub(super) forbidden: Option<Room>,
    pub(super) held_back: Option<HeldBack>,
    /// For each reservation of a gang whose gates may open.
    pub(super) related: Related<'a>,
    pub(super) checks: Checks,
    pub(super) is_under_quota: bool,
    pub(super) room: Room,
    pub(super) shed: Vec<String>,
    /// None unless its namespace holds room on the nodes.
    pub(super) hold: Option<Hold>,
    /// What all its pods count for against a ResourceQuota.
    pub(super) charge: Option<Resources>,
}

impl<'a> Observed<'a> {
    pub(super) fn listing(&self) -> &'a Listing {
        self.backend.map_or(&Listing::Pending, |backend| self.gang.listing(backend))
    }

    pub(super) fn size(&self) -> &Size {
        self.measured.as_ref().map_or(&Size::AsReserved, |measured| &measured.size)
    }

    pub(super) fn marks(&self) -> Option<Marks> {
        self.measured.as_ref().and_then(|measured| measured.marks.clone()).or_else(|| self.gang.marks())
    }

    pub(super) fn is_delegated(&self) -> bool {
        self.backend.is_some_and(|backend| backend.scheduler.is_some())
    }

    /// Whether the gang has a leader, or will get one when we resume its job.
    pub(super) fn is_coming(&self) -> bool {
        pods::leader(&self.gang.pods).is_some() || self.evicted.comeback == Some(Comeback::WhenResumed)
    }

    /// When an elastic job is left with only its floor.
    pub(super) fn settles_at(&self) -> Option<Timestamp> {
        self.gang.first().filter(|first| !first.origin.floors.is_empty())?;
        elastic::settles_at(&self.gang.pods)
    }

    pub(super) fn steps(&self) -> Vec<Step<'_>> {
        if let Some(why) = self.measured.as_ref().and_then(|measured| measured.given_up.clone()) {
            let why = why.while_stopping("the job");
            return vec![Step::Tell(why.clone()), Step::Stop(why)];
        }
        let extra = |own: &'a Reservation| Some((own.id.1.extra_for()?, &own.admission));
        let by_nodes = self.hold.as_ref().and_then(|hold| hold.kept_out(self.size().gang()));
        let kept_out = self.forbidden.as_ref().or(by_nodes);
        let gives_way = matches!(self.room, Room::GiveWay(_));
        let mut room = kept_out.filter(|_| !gives_way).unwrap_or(&self.room);
        if *room == Room::Free
            && self.is_parked_with_deadline()
            && self.hold.as_ref().is_some_and(Hold::lacks_places)
        {
            room = &Room::Undecided;
        }
        let mut steps = next_steps(&Situation {
            pods: &self.gang.pods,
            first: self.gang.admission(),
            origin: self.gang.first().map_or(Origin::NONE, |first| &first.origin),
            extras: self.listing().reservations().filter_map(extra).collect(),
            size: self.size(),
            comeback: self.evicted.comeback,
            is_settled: self.settles_at().is_some_and(|at| at <= self.now),
            room,
            is_delegated: self.is_delegated(),
            has_deadline: self.job_with_deadline.is_some(),
            outcome: self.ended.outcome,
        });
        // An evicted job would otherwise wait on with that class, and could preempt others.
        if self.forbidden.is_some() && self.gang.first().is_some() {
            steps.retain(|step| !matches!(step, Step::Withdraw(Slot::First) | Step::Requeue(Slot::First)));
            steps.push(Step::Withdraw(Slot::First));
        }
        match &self.held_back {
            Some(held_back) => held_back.revise(steps),
            None => steps,
        }
    }
}

pub fn observe<'a>(gang: &'a Snapshot, around: Surroundings<'a>, facts: &Facts) -> Known<Observed<'a>> {
    let mut seen = begin(gang, around, facts)?;
    observe_parked_job(&mut seen, around.config, facts)?;
    if let_go::is_due(&seen) {
        let_go::observe(&mut seen, facts)?;
        return Ok(seen);
    }
    let Some(backend) = seen.backend else { return Ok(seen) };
    let is_listed = matches!(seen.listing(), Listing::Listed(..));
    observe_size(&mut seen, is_listed, around.config, facts)?;
    seen.job_with_deadline = deadline::observe(&seen, facts)?;
    seen.charge = demand::observe_size(&seen, around, facts)?;
    seen.overtime = Overtime::observe(gang, seen.now, facts)?;
    if !is_listed || seen.overtime.is_some() {
        return Ok(seen);
    }
    seen.forbidden = classes::observe(&seen, around, backend, facts)?.map(Room::StayOut);
    seen.moving = Moving::observe(&seen, around, backend, facts)?;
    seen.paused = paused(&seen, backend, facts)?;
    observe_for_next_steps(&mut seen, around.checks, backend, facts)?;
    seen.growth = growth::Due::observe(&seen, facts)?;
    Ok(seen)
}

/// What is read for every gang, whatever its backend and its state.
fn begin<'a>(gang: &'a Snapshot, around: Surroundings<'a>, facts: &Facts) -> Known<Observed<'a>> {
    let evicted = Evicted::observe(gang, around.now, facts)?;
    // The watch may not have seen a label yet that the webhook has already acted on.
    let is_in_doubt = !around.is_enforced && gang.is_live();
    let namespace = if is_in_doubt { facts.get(apis::NAMESPACE, "", &gang.key.namespace)? } else { None };
    Ok(Observed {
        gang,
        now: around.now,
        backend: gang.backend().or(evicted.backend),
        has_opted_out: namespace.is_some_and(|own| !namespace::is_enforced(own)),
        not_let_go: None,
        growth: None,
        hold: namespace.map_or(around.holds_room, namespace::holds_room).then(|| Hold::new(around.room)),
        measured: None,
        // Under a ResourceQuota the gang has to be measured anyway.
        recalled: around
            .recalled
            .filter(|entry| around.quota.is_none() && gang.first().is_none() && entry.is_for(&gang.pods)),
        evicted,
        ended: Ended::observe(gang, facts)?,
        job_with_deadline: None,
        overtime: None,
        moving: None,
        paused: None,
        priority: Ok(Priority::default()),
        forbidden: None,
        held_back: None,
        related: BTreeMap::new(),
        checks: Checks::default(),
        is_under_quota: around.quota.is_some(),
        room: around.quota.map_or(Room::Free, |standing| standing.room.clone()),
        shed: around.quota.map(|standing| standing.shed.clone()).unwrap_or_default(),
        charge: None,
    })
}

/// A parked job has no pod to name its size or its backend, so its manifest does.
fn observe_parked_job(seen: &mut Observed, config: &Config, facts: &Facts) -> Known<()> {
    let Some(job) = seen.evicted.parked_job() else { return Ok(()) };
    if seen.has_opted_out {
        return Ok(());
    }
    let key = &seen.gang.key;
    seen.measured = parked::measure(key, job, config, facts)?;
    let backend =
        if seen.measured.is_some() { seen.marks().and_then(|marks| Backend::of(&marks).ok()) } else { None };
    if let Some(backend) = backend {
        seen.evicted.is_claimed = parked::is_claimed(&key.namespace, job, backend, facts)?;
    }
    seen.backend = seen.backend.or(backend);
    if backend.is_none() || seen.evicted.is_claimed {
        seen.evicted.comeback = None;
    }
    Ok(())
}

/// `is_listed` says whether the gang's reservations are known.
fn observe_size(seen: &mut Observed, is_listed: bool, config: &Config, facts: &Facts) -> Known<()> {
    let gang = seen.gang;
    seen.measured = match pods::leader(&gang.pods) {
        Some(speaker) => {
            let (namespace, is_reserved) = (
                &gang.key.namespace,
                !is_listed || seen.recalled.is_some() || is_reserved_for(gang, speaker, &seen.room),
            );
            Some(kind::measure(
                &Subject { namespace, pods: &gang.pods, speaker, is_reserved, now: seen.now },
                facts,
            )?)
        }
        None if gang.parked_job().is_some() => seen
            .measured
            .take()
            .map(|measured| parked::keep_true_size(measured, gang, seen.evicted.parked_job())),
        None => seen.evicted.measure_if_edited(gang, config, facts)?,
    };
    Ok(())
}

/// What the lifecycle's next steps need: a priority to reserve with, a way to stop, or all that bears on a start.
fn observe_for_next_steps(
    seen: &mut Observed,
    checks: &Checks,
    backend: Backend,
    facts: &Facts,
) -> Known<()> {
    let gang = seen.gang;
    let (mut reserves, mut stops) = (false, false);
    for step in seen.steps() {
        reserves |= matches!(step, Step::Reserve | Step::Replace | Step::ReserveExtra(..));
        stops |= matches!(step, Step::Stop(_));
    }
    let may_start = gang.admission().lets_pods_start()
        && (pods::leader(&gang.pods).is_some() || seen.is_parked_with_deadline())
        && seen.forbidden.is_none();
    let needs_room = seen.hold.is_some() && may_start && !pods::has_started(&gang.pods);
    if let Some(Moving::Due(marks)) = &seen.moving {
        seen.priority = priority_with(marks, seen, backend, facts)?;
    } else if reserves
        || needs_room
        || (seen.is_under_quota
            && seen.is_coming()
            && (!pods::has_started(&gang.pods) || seen.settles_at().is_some()))
    {
        seen.priority = priority_if_it_may_queue(seen, backend, facts)?;
    }
    if stops {
        seen.evicted.observe_how_to_stop(gang, gang.job(seen.measured.as_ref()), facts)?;
    }
    if may_start {
        seen.related = related(gang, backend, facts)?;
        seen.held_back = HeldBack::observe(seen, checks.spares_due, backend, facts)?;
        seen.checks = checks.observe(seen, facts)?;
    }
    if let Some(hold) = seen.hold.as_ref().filter(|_| needs_room) {
        seen.hold = Some(hold.observe(seen, backend, facts)?);
    }
    Ok(())
}

/// Whether the first reservation can be taken on trust as the size of these pods. Before a driver starts
/// on one that was not made for it, as after an eviction or an upgrade, it is sized again.
fn is_reserved_for(gang: &Snapshot, leader: &Member, room: &Room) -> bool {
    let Some(Reservation { admission, origin, .. }) = gang.first() else {
        return *gang.admission() == Admission::PodByPod;
    };
    let is_new_driver = origin.is_recalled || origin.driver.as_ref() != Some(&leader.uid);
    match leader.part {
        // It was sized under a quota that may have been too full for a dry run, or by a release that knew no shrunk drivers.
        Part::Driver if leader.shrunk.is_some() && admission.lets_pods_start() && *room == Room::Free => {
            false
        }
        Part::Driver if leader.waits() => {
            !(is_new_driver && (admission.lets_pods_start() || origin.was_evicted))
        }
        // An edit to its job can reach its executors for as long as it is held.
        Part::Server => !leader.waits(),
        _ => true,
    }
}

/// That of the first reservation if the backend records one, since an extra above it would preempt it.
/// Otherwise the class that the job names, and failing that its leader's own.
fn priority_if_it_may_queue(
    seen: &Observed,
    backend: Backend,
    facts: &Facts,
) -> Known<Result<Priority, Notice>> {
    if let Some(priority) = seen.gang.first().and_then(|first| first.priority.clone()) {
        return Ok(Ok(priority));
    }
    seen.marks().map_or(Ok(Ok(Priority::default())), |marks| priority_with(&marks, seen, backend, facts))
}

fn priority_with(
    marks: &Marks,
    seen: &Observed,
    backend: Backend,
    facts: &Facts,
) -> Known<Result<Priority, Notice>> {
    let is_in_it = seen.gang.first().is_some_and(|first| first.waits() && first.queue == marks.queue);
    if !is_in_it && let Some(obstacle) = (backend.obstacle)(&marks.queue, facts)? {
        return Ok(Err(obstacle));
    }
    let leader = pods::leader(&seen.gang.pods);
    let of_manifest = seen
        .measured
        .as_ref()
        .filter(|_| leader.is_none())
        .and_then(|own| own.preferences.class_of_pods.as_ref());
    let Some(name) = marks.priority_class.as_ref().or(of_manifest) else {
        return Ok(Ok(leader.map(|leader| leader.priority.clone()).unwrap_or_default()));
    };
    let note =
        format!("Waiting: priority class {name} does not exist. Create it, or submit the job with another.");
    // Thousands of gangs go back into their lines at once, and they name the same few classes.
    let lookup = if seen.recalled.is_some() { Lookup::Shared } else { Lookup::Named };
    Ok(backend.priority(name, lookup, facts)?.ok_or(Notice::new(Reason::NoSuchPriorityClass, note)))
}

fn paused(seen: &Observed, backend: Backend, facts: &Facts) -> Known<Option<Notice>> {
    let is_unusable =
        seen.gang.admission().why_waiting().is_some_and(|why| why.reason == Reason::NoSuchQueue);
    let Some(marks) = seen.marks().filter(|_| is_unusable) else { return Ok(None) };
    let outlook =
        backend.outlook(&seen.gang.key.namespace, marks, Gang { roles: Vec::new() }, None, facts)?;
    Ok(outlook.filter(|why| why.reason == Reason::Paused))
}

type Related<'a> = BTreeMap<&'a Slot, (&'a [Member], Vec<Value>)>;

/// Each reservation's pods, and the objects that the backend's answer for it names.
fn related<'a>(gang: &'a Snapshot, backend: Backend, facts: &Facts) -> Known<Related<'a>> {
    let by_uid: HashMap<_, _> =
        gang.pods.iter().map(|pod| (pod.uid.as_str(), slice::from_ref(pod))).collect();
    let related = |reservation: &'a Reservation| {
        let slot = &reservation.id.1;
        let pods =
            slot.extra_for().map_or(&gang.pods[..], |uid| by_uid.get(uid).copied().unwrap_or_default());
        Ok((slot, (pods, (backend.related)(reservation, pods, facts)?)))
    };
    gang.listing(backend).reservations().map(related).collect()
}
