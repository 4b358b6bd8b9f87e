//! One gang as it is in the cluster, and the state that this comes to.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tally;
use crate::{
    admission::PublishedVerdict,
    gang::{
        Key, Slot,
        lifecycle::Admission,
        marks::Marks,
        member::{Member, Outcome, Phase},
        notice::Notice,
        pods,
        resources::Resources,
    },
    kind::{Measured, parking, suspension},
    names,
    object::{self, Reference},
    queue::{Backend, Listing, Reservation},
};

/// All that one gang has in the cluster, from the controller's cache or from the lists of `status`.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub key: Key,
    pub pods: Arc<Vec<Member>>,
    /// Pods that have its label, but of which we can make no sense.
    pub unreadable: Vec<Member>,
    pub listings: Vec<(Backend, Listing)>,
    /// Jobs that say that we have suspended them for this gang.
    pub suspended: Vec<Suspended>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Suspended {
    pub job: Reference,
    /// When it was created, if it is parked. Otherwise it has been evicted.
    pub parked: Option<Timestamp>,
    pub version: u64,
    /// False once it has been resumed.
    pub is_suspended: bool,
    /// The annotation with its gang's verdict.
    pub verdict: Option<Box<str>>,
}

impl Suspended {
    /// None for a job that does not have our marks.
    pub fn read(job: &Value) -> Option<(Key, Self)> {
        let parked = parking::is_parked(job).then(|| object::created(job).unwrap_or_default());
        let suspended = Self {
            job: Reference::to(job),
            parked,
            version: object::version(job).and_then(|version| version.parse().ok()).unwrap_or_default(),
            is_suspended: suspension::is_suspended(job),
            verdict: object::annotation(job, names::VERDICT).map(Box::from),
        };
        Some((parking::suspended_for(job)?, suspended))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    Running,
    /// Its driver or cluster has been deleted, and some of its pods have not stopped yet.
    Stopping,
    Starting,
    #[default]
    Waiting,
    Evicted,
    Succeeded,
    Failed,
    /// Only in the record of runs, as is the next.
    Deleted,
    /// It has ended, and nothing tells how.
    Unknown,
}

impl From<Outcome> for State {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
        }
    }
}

impl Snapshot {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            pods: Arc::default(),
            unreadable: Vec::new(),
            listings: Vec::new(),
            suspended: Vec::new(),
        }
    }

    /// Leaves out the pods that should have stopped by now. Returns how soon the next will be one of them.
    pub fn drop_lost_pods(&mut self, now: Timestamp) -> Option<Duration> {
        let is_lost = |pod: &Member| pod.lost_at.is_some_and(|at| at <= now);
        if self.pods.iter().any(is_lost) {
            Arc::make_mut(&mut self.pods).retain(|pod| !is_lost(pod));
        }
        self.pods.iter().filter_map(|pod| pod.lost_at).min().map(|at| at.duration_since(now).unsigned_abs())
    }

    /// The one that its pods name. For a gang with no pods it is the one that has a reservation, or that
    /// cannot be read and may have one.
    pub fn backend(&self) -> Option<Backend> {
        if let Some(pod) = pods::speaker(&self.pods) {
            return Backend::of(&pod.marks).ok();
        }
        let has_one = self.listings.iter().find(|(_, listing)| listing.reservations().next().is_some());
        let may_have_one = self.listings.iter().find(|(backend, listing)| {
            self.evicted_job().is_some()
                && backend.evicted.is_some()
                && matches!(listing, Listing::Unreadable(_))
        });
        has_one.or(may_have_one).map(|(backend, _)| *backend)
    }

    /// A job that we have suspended because its backend evicted it.
    pub fn evicted_job(&self) -> Option<&Reference> {
        self.suspended.iter().find(|suspended| suspended.parked.is_none()).map(|suspended| &suspended.job)
    }

    /// With the time at which it began to wait. If a job and its cluster are both parked, this is the cluster, so that
    /// the job is not resumed before its operator has stopped it.
    pub fn parked_job(&self) -> Option<(&Reference, Timestamp)> {
        let parked = self.suspended.iter().filter_map(|suspended| Some((&suspended.job, suspended.parked?)));
        parked.max_by_key(|(_, created)| *created)
    }

    /// When it began to wait as far as its objects tell, with a tiebreak within that second.
    pub fn waits_since(&self) -> Option<(Timestamp, u64)> {
        let parked = self.suspended.iter().filter_map(|job| Some((job.parked?, job.version)));
        let pods = self.pods.iter().filter(|pod| !pod.has_ended() && !pod.terminating).map(Member::age_order);
        pods.chain(parked).chain(self.first().and_then(|first| first.times.queued)).min()
    }

    pub fn pod_with_verdict(&self) -> Option<&Member> {
        self.pods.iter().find(|pod| pod.verdict.is_some() && pod.leads())
    }

    /// The job that carries its verdict while it has no leader.
    pub fn job_for_verdict(&self) -> Option<&Suspended> {
        self.suspended.iter().filter(|job| job.is_suspended).max_by_key(|job| job.parked)
    }

    /// The annotation, as it is stored.
    pub fn verdict(&self) -> Option<&str> {
        match pods::leader(&self.pods) {
            Some(_) => self.pod_with_verdict()?.verdict.as_deref(),
            None => self.job_for_verdict()?.verdict.as_deref(),
        }
    }

    pub fn published(&self) -> Option<PublishedVerdict> {
        PublishedVerdict::read(self.verdict()?)
    }

    /// For a metric's label, which must come from a closed set.
    pub fn backend_name(&self) -> &'static str {
        self.backend().or_else(|| self.marks()?.backend.parse().ok()).map_or("unknown", Backend::name)
    }

    pub fn listing(&self, backend: Backend) -> &Listing {
        self.listings.iter().find(|(of, _)| *of == backend).map_or(&Listing::Pending, |(_, listing)| listing)
    }

    pub fn first(&self) -> Option<&Reservation> {
        self.listing(self.backend()?).get(&Slot::First)
    }

    pub fn admission(&self) -> &Admission {
        // In client mode no size is declared. Only a scheduler that holds pods needs a group all the same.
        let needs_none = pods::leader(&self.pods).is_some_and(|pod| pod.marks.client_mode)
            && self.backend().is_some_and(|backend| !backend.places_pods());
        let without = if needs_none { &Admission::PodByPod } else { &Admission::Absent };
        self.first().map_or(without, |first| &first.admission)
    }

    pub fn marks(&self) -> Option<Marks> {
        let of_reservation = || self.reservations().find_map(|reservation| Marks::read(&reservation.object));
        let of_pod = |pod: &Member| pod.marks.clone();
        pods::speaker(&self.pods).map(of_pod).or_else(of_reservation).or(self.unreadable.first().map(of_pod))
    }

    /// What the user knows as the job. Only measuring finds the parent of a cluster that has no reservation.
    pub fn job(&self, measured: Option<&Measured>) -> Option<Reference> {
        let of_pod = || pods::speaker(&self.pods).map(|pod| pod.job.clone());
        let of_rest = || {
            self.suspended
                .first()
                .map(|suspended| suspended.job.clone())
                .or(self.unreadable.first().map(Member::reference))
        };
        // A reservation that has lost its owner and its pods can speak only for itself.
        let itself = || self.reservations().next().map(|reservation| Reference::to(&reservation.object));
        let known = measured.map(|measured| measured.job.clone());
        known.or_else(|| self.first()?.owner()).or_else(of_pod).or_else(of_rest).or_else(itself)
    }

    pub(super) fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.listings.iter().flat_map(|(_, listing)| listing.reservations())
    }

    pub fn all_pods(&self) -> impl Iterator<Item = &Member> {
        self.pods.iter().chain(&self.unreadable)
    }

    /// Whether anything of it waits, runs or holds quota. A finished Workload can outlast its pods.
    pub fn is_live(&self) -> bool {
        self.all_pods().any(|pod| !pod.has_ended())
            || self.reservations().any(|reservation| reservation.admission != Admission::Spent)
            || !self.suspended.is_empty()
    }

    pub fn state(&self) -> State {
        let is_admitted = match self.backend() {
            // Its pods are past our gate while they wait.
            Some(backend) if backend.places_pods() => !self.admission().granted().is_empty(),
            _ => pods::has_started(&self.pods),
        };
        let is_leaderless = pods::leader(&self.pods).is_none();
        match self.outcome() {
            _ if matches!(self.admission(), Admission::Evicted { .. }) => State::Evicted,
            _ if is_leaderless && self.parked_job().is_some() => State::Waiting,
            Some(outcome) => outcome.into(),
            None if !self.is_live() => State::Stopping,
            None if is_leaderless && self.pods.iter().any(|pod| !pod.has_ended()) => State::Stopping,
            // Its reservation cannot be read, or has been deleted.
            None if is_leaderless && self.evicted_job().is_some() && self.first().is_none() => State::Evicted,
            None if self.all_pods().any(|pod| pod.phase == Phase::Running) => State::Running,
            None if is_admitted => State::Starting,
            None => State::Waiting,
        }
    }

    /// How its run ended, as far as its pods or its reservation tell. An executor or a submitter does not.
    pub fn outcome(&self) -> Option<Outcome> {
        let of_pods = pods::outcome(&self.pods);
        if self.is_live() { of_pods } else { of_pods.or(self.recorded_outcome()) }
    }

    /// What a finished reservation says. One that is being deleted may never have been finished.
    pub fn recorded_outcome(&self) -> Option<Outcome> {
        let first = self.first()?;
        if first.admission != Admission::Spent || object::is_terminating(&first.object) {
            return None;
        }
        Some(if first.times.succeeded.is_some() { Outcome::Succeeded } else { Outcome::Failed })
    }

    /// Whether it waits, with no pod on a node or on its way to one.
    pub fn can_move(&self) -> bool {
        match self.state() {
            State::Waiting => true,
            State::Evicted => !pods::has_started(&self.pods),
            _ => false,
        }
    }

    /// The quota that it holds, and the quota for which it waits. `size` is for a gang with no reservation.
    pub fn usage(&self, size: &Resources) -> (Resources, Resources) {
        let sum = |is_it: fn(&Reservation) -> bool| {
            self.reservations()
                .filter(|reservation| is_it(reservation))
                .map(|reservation| reservation.size.clone())
                .sum::<Resources>()
        };
        let (present, none) = (pods::present(&self.pods), Resources::default());
        let has_started = pods::has_started(&self.pods);
        match self.first().map(|first| &first.admission) {
            // Such a reservation is only the least that the gang takes.
            Some(Admission::Delegated { reserved, is_admitted: true }) => (present.at_least(reserved), none),
            // Only the controller knows the extras that wait in a built-in queue, but their pods are held.
            _ if self.reservations().next().is_some() => {
                let held = self.pods.iter().filter(|pod| has_started && pod.waits());
                let held = held.map(|pod| pods::present(std::slice::from_ref(pod))).sum();
                (sum(Reservation::holds_quota), sum(Reservation::waits).at_least(&held))
            }
            _ if self.can_move() => (none, present.at_least(size)),
            _ if pods::leader(&self.pods).is_some() => (present.at_least(size), none),
            _ => (present, none),
        }
    }

    /// None if the gang does not count. `notices` are what it is being told.
    pub fn tally<'a>(&self, mut notices: impl Iterator<Item = &'a Notice>) -> Option<Tally> {
        self.is_live().then(|| match self.state() {
            _ if notices.any(|notice| notice.reason.blocks()) => Tally::Blocked,
            State::Evicted if pods::has_started(&self.pods) => Tally::Running,
            State::Evicted | State::Starting | State::Waiting => Tally::Waiting,
            _ => Tally::Running,
        })
    }
}
