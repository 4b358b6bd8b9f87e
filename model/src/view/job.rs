//! One job as `status` shows it. Its JSON is a public format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Details, Kept, Snapshot, State, details::Role};
use crate::{
    admission::{PublishedVerdict, Seniority},
    gang::{
        Slot,
        lifecycle::Admission,
        marks::Marks,
        member::{Member, Outcome, Phase},
        notice::{Notice, Reason},
        pods,
        rank::Rank,
        resource_seconds::ResourceSeconds,
        resources::Resources,
    },
    kind::{self, Measured},
    object::{self, Reference},
    queue::{Backend, Reservation},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub gang: String,
    pub backend: String,
    pub queue: String,
    pub cluster_queue: Option<String>,
    pub priority_class: Option<String>,
    pub mode: Mode,
    pub state: State,
    /// Somebody has to act before it, or a part of it, can go on.
    pub blocked: bool,
    pub requests: Resources,
    pub running_pods: usize,
    pub held_pods: usize,
    pub waited_seconds: Option<i64>,
    pub time_limit_seconds: Option<u32>,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Its place in its queue's line, from 1.
    pub position: Option<usize>,
    pub order: Option<Order>,
    /// The job that is in its way, as `NAMESPACE/NAME`.
    pub behind: Option<String>,
    /// What it needs beyond what its queue has free.
    pub short: Resources,
    pub expected_start: Option<Range>,
    pub reason: String,
    /// The words of its backend or of its verdict, if `reason` stands in for those.
    pub backend_reason: String,
    /// Set, as is the next, for a run that is in the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_seconds: Option<ResourceSeconds>,
    #[serde(flatten)]
    pub details: Option<Details>,
    #[serde(skip)]
    pub basis: Basis,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Report,
}

/// How far a job's position can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Exact,
    /// It is our estimate: the order is another program's, or depends on when the running jobs end.
    Estimated,
    /// Only the jobs of its own namespace could be read.
    Namespace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Range {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

/// What is known of a job and is not printed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Basis {
    pub job: Reference,
    /// The other names by which a user may ask for it.
    pub aliases: Vec<String>,
    pub is_live: bool,
    pub has_pods: bool,
    /// Only the record of runs knows it.
    pub is_gone: bool,
    /// How its run ended, if anything tells.
    pub outcome: Option<Outcome>,
    pub kept: Option<Kept>,
    /// It counts but has no row, because another program has queued it or because it is a stand-in.
    pub is_stranger: bool,
    /// Set on a stand-in from the census: how many jobs it counts for.
    pub stands_for: Option<usize>,
    pub used: Resources,
    /// The part of `used` that it gives up for a job that waits.
    pub spare: Resources,
    pub demand: Resources,
    /// Set if its first reservation waits.
    pub rank: Option<Rank>,
    pub seniority: Option<Seniority>,
    /// Of its leading pod. It is the job's priority unless the job names a class.
    pub pod_priority: i64,
    /// It is not expected to end.
    pub is_service: bool,
    pub why: Option<Reason>,
    /// Of a job that has no gang to be measured.
    pub roles: Vec<Role>,
}

impl Job {
    /// With only what names it.
    pub fn named(namespace: &str, job: Reference) -> Self {
        let (kind, name) = (job.kind.clone(), job.name.clone());
        let basis = Basis { job, is_live: true, ..Basis::default() };
        Self { kind, name, namespace: namespace.to_owned(), basis, ..Self::default() }
    }

    pub fn new(gang: &Snapshot, job: Reference, measured: Option<&Measured>, now: Timestamp) -> Self {
        let declared = measured.and_then(|measured| measured.size.gang()).map(|gang| gang.requests());
        Self::of_gang(gang, job, declared, measured.and_then(|measured| measured.marks.as_ref()), now)
    }

    /// `size` is for a gang that has no reservation, and may be empty.
    pub fn as_counted(gang: &Snapshot, job: Reference, size: &Resources, now: Timestamp) -> Self {
        let declared = (gang.first().is_none() && !size.is_empty()).then(|| size.clone());
        Self::of_gang(gang, job, declared, None, now)
    }

    /// `declared` and `wanted_marks` are from measuring the job.
    fn of_gang(
        gang: &Snapshot,
        job: Reference,
        declared: Option<Resources>,
        wanted_marks: Option<&Marks>,
        now: Timestamp,
    ) -> Self {
        let unknown = || Marks { backend: gang.backend_name().to_owned(), ..Marks::default() };
        let marks = gang.marks().or_else(|| wanted_marks.cloned()).unwrap_or_else(unknown);
        let (first, is_live, state) = (gang.first(), gang.is_live(), gang.state());
        let published = gang.published();
        let as_published = || published.as_ref()?.size.clone();
        let size =
            declared.or(first.map(|first| first.size.clone())).or_else(as_published).unwrap_or_default();
        let present = pods::present(&gang.pods).plus(&pods::present(&gang.unreadable));
        let is_whole = size.within(&present)
            && gang
                .all_pods()
                .all(|pod| pod.has_ended() || (pod.phase == Phase::Running && pod.trouble.is_none()));
        let notice = notice(gang, is_whole, published.as_ref());
        let why = match gang.admission().why_waiting() {
            Some(why) if state == State::Evicted => Some(why),
            _ => notice.as_ref(),
        };
        let (used, demand) = gang.usage(&size);
        let is_for_a_pod = |slot: &Slot| slot.extra_for().is_some() && slot.enlarges().is_none();
        let extras = gang
            .reservations()
            .filter(|reservation| is_for_a_pod(&reservation.id.1) && reservation.holds_quota());
        let is_elastic = first.is_some_and(|first| !first.origin.floors.is_empty());
        let (created, times) =
            (created(gang, published.as_ref()), first.map(|first| first.times).unwrap_or_default());
        let placed = gang.all_pods().filter_map(|pod| pod.placed).min();
        let granted_at_its_end = if is_live { None } else { times.granted };
        let end_of_wait = placed.or(granted_at_its_end).unwrap_or(now);
        let service_after =
            if marks.client_mode { Some(kind::TIME_AS_A_JOB) } else { kind::service_after(&job) };
        let is_service = service_after.is_some_and(|time| placed.unwrap_or(now) + time <= now);
        let can_move = gang.can_move();
        let named = Self::named(&gang.key.namespace, job);
        Self {
            gang: gang.key.gang.clone(),
            backend: marks.backend,
            queue: first.map_or(marks.queue, |first| first.queue.clone()),
            priority_class: first.and_then(|first| first.class.clone()).or(marks.priority_class),
            state,
            blocked: is_live && why.is_some_and(|why| why.reason.blocks()),
            requests: size.at_least(&present).without_pods(),
            running_pods: pods::running(&gang.pods) + pods::running(&gang.unreadable),
            held_pods: gang.all_pods().filter(|pod| pod.waits() || (pod.occupies() && can_move)).count(),
            waited_seconds: Some(created.map_or(0, |at| end_of_wait.duration_since(at).as_secs().max(0))),
            time_limit_seconds: marks
                .time_limit
                .or(first.and_then(|first| first.time_limit))
                .map(|limit| limit.seconds()),
            created_at: created,
            started_at: pods::started_at(gang.all_pods()).or(granted_at_its_end),
            ended_at: match state {
                _ if !is_live => gang.all_pods().filter_map(|pod| pod.ended).max().or(times.succeeded),
                State::Succeeded | State::Failed => pods::speaker(&gang.pods).and_then(|driver| driver.ended),
                _ => None,
            },
            basis: Basis {
                aliases: gang.all_pods().flat_map(|pod| [pod.name.clone(), pod.job.name.clone()]).collect(),
                is_live,
                has_pods: gang.all_pods().any(|pod| pod.part.is_core()),
                outcome: gang.outcome(),
                used,
                spare: if is_elastic {
                    extras.map(|extra| extra.size.clone()).sum()
                } else {
                    Resources::default()
                },
                demand,
                rank: rank(gang, published.as_ref()),
                seniority: published.as_ref().and_then(|published| published.seniority),
                pod_priority: pods::leader(&gang.pods).map_or(0, |leader| leader.priority.value),
                is_service,
                why: why.map(|why| why.reason),
                ..named.basis
            },
            reason: notice.map(|notice| notice.note).unwrap_or_default(),
            ..named
        }
    }

    /// For a Workload or a PodGroup that is not ours.
    pub fn stranger(backend: &str, reservation: &Reservation) -> Self {
        let job = reservation.owner().unwrap_or_else(|| Reference::to(&reservation.object));
        let named = Self::named(&reservation.id.0.namespace, job);
        let why = reservation.admission.why_waiting().map(|why| why.reason);
        let size_if = |holds: bool| if holds { reservation.size.clone() } else { Resources::default() };
        let (used, demand) = (size_if(reservation.holds_quota()), size_if(reservation.waits()));
        Self {
            backend: backend.to_owned(),
            queue: reservation.queue.clone(),
            priority_class: reservation.class.clone(),
            state: if reservation.waits() { State::Waiting } else { State::Running },
            blocked: why.is_some_and(Reason::blocks),
            created_at: object::created(&reservation.object),
            basis: Basis {
                is_stranger: true,
                used,
                demand,
                rank: rank_by_backend(reservation),
                why,
                ..named.basis
            },
            ..named
        }
    }

    /// `name` is that of a job, a gang or a pod. The table prints a job as `KIND/NAME`.
    pub fn is_called(&self, name: &str) -> bool {
        let name = name.rsplit('/').next().unwrap_or(name);
        [&self.name, &self.gang].into_iter().chain(&self.basis.aliases).any(|known| known == name)
    }

    /// Puts plainer words in place of its reason, and keeps the first.
    pub(super) fn reword(&mut self, plain: String) {
        let before = std::mem::replace(&mut self.reason, plain);
        if self.backend_reason.is_empty() {
            self.backend_reason = before;
        }
    }

    /// A job that has ended may have no other record of its size than its roles.
    pub fn add_details(&mut self, details: Details) {
        let declared: Resources = details.roles.iter().map(|role| role.requests.times(role.count)).sum();
        self.requests = std::mem::take(&mut self.requests).or(&declared);
        self.details = Some(details);
    }

    /// The queue whose quota it takes. A local queue that is not known to lead to one is called `NAMESPACE/NAME`.
    pub fn shared_queue(&self) -> String {
        let is_local = self.backend.parse::<Backend>().is_ok_and(|backend| backend.leads_to.is_some());
        let as_named =
            || if is_local { format!("{}/{}", self.namespace, self.queue) } else { self.queue.clone() };
        self.cluster_queue.clone().unwrap_or_else(as_named)
    }

    /// The pods of a job that has ended can still have a place in the line.
    pub fn waits(&self) -> bool {
        let waits_again = self.state == State::Evicted && self.ended_at.is_none();
        self.state == State::Waiting || waits_again || self.basis.rank.is_some()
    }

    /// None unless it has started and ended.
    pub fn ran_seconds(&self) -> Option<i64> {
        Some(self.ended_at?.duration_since(self.started_at?).as_secs().max(0))
    }

    /// Without what changes by itself.
    pub fn timeless(self) -> Self {
        Self { waited_seconds: None, expected_start: None, ..self }
    }
}

/// None unless it waits in its queue. On Kueue and Volcano the order is theirs.
fn rank(gang: &Snapshot, published: Option<&PublishedVerdict>) -> Option<Rank> {
    let first = gang.first().filter(|first| first.waits() && gang.can_move())?;
    if first.times.queued.is_some() {
        return rank_by_backend(first);
    }
    let priority = first.priority.as_ref()?.value;
    let of_objects = || Some(Rank::new(priority, gang.waits_since()?));
    published.map(|published| published.rank.with_priority(priority)).or_else(of_objects)
}

fn rank_by_backend(first: &Reservation) -> Option<Rank> {
    let priority = first.priority.as_ref().map_or(0, |priority| priority.value);
    first.waits().then(|| Rank::new(priority, first.times.queued.unwrap_or_default()))
}

/// `is_whole` says that all the pods which the job is to have are running, with all their containers.
fn notice(gang: &Snapshot, is_whole: bool, published: Option<&PublishedVerdict>) -> Option<Notice> {
    let unreadable = gang.unreadable.iter().filter(|pod| !pod.has_ended()).find_map(Notice::pod_unreadable);
    let said = published.map(|published| published.why.clone());
    let stopped = || Some(Notice::new(Reason::Failed, pods::speaker(&gang.pods)?.stopped.as_deref()?));
    let of_state = match (gang.admission(), gang.state()) {
        (Admission::Evicted { why, .. }, _) => Some(why.clone()),
        (_, State::Stopping | State::Succeeded | State::Failed) if gang.is_live() => {
            Some(why_still_here(gang))
        }
        (_, State::Stopping | State::Succeeded | State::Failed) => stopped(),
        // The controller has read the queue, which this user may not be allowed to.
        (Admission::Waiting(Some(why)), _) if why.reason == Reason::NoSuchQueue => {
            said.filter(|said| said.reason == Reason::Paused).or(Some(why.clone()))
        }
        (Admission::Waiting(Some(why)), _) => Some(why.clone()),
        (_, State::Running) if is_whole => None,
        _ => pods::failing(&gang.pods).or(said),
    };
    of_state.or(unreadable)
}

fn why_still_here(gang: &Snapshot) -> Notice {
    let left = |is_left: fn(&Member) -> bool| gang.pods.iter().find(|pod| is_left(pod));
    let note = match (left(Member::occupies), left(Member::waits)) {
        (Some(Member { name, .. }), _) => {
            format!(
                "The job is over, but pod {name} has not stopped. Its quota goes back when all its pods have."
            )
        }
        (None, Some(pod)) => return Notice::left_held(pod),
        (None, None) => "The job is over, and its quota has not been given back yet.".to_owned(),
    };
    Notice::new(Reason::Completed, note)
}

/// When it began to wait.
fn created(gang: &Snapshot, published: Option<&PublishedVerdict>) -> Option<Timestamp> {
    let ranked =
        published.map(|published| published.rank.since).filter(|since| *since != Timestamp::default());
    let waits_since = gang.waits_since().map(|(since, _)| since);
    gang.all_pods().map(|pod| pod.created).chain(waits_since).chain(ranked).min()
}
