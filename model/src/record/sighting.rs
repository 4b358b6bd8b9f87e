//! What the controller knows of a gang beyond its pods.

use jiff::Timestamp;

use crate::{
    admission::PublishedVerdict,
    gang::{
        Share,
        notice::{Notice, Reason},
        resources::Resources,
    },
    object::Reference,
    queue::builtin,
    reconcile::Decision,
    view::{Job, Snapshot},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sighting {
    pub job: Option<Reference>,
    pub backend: Option<String>,
    pub queue: Option<String>,
    /// The size with which it queued. Empty if that is not known.
    pub size: Resources,
    /// A job that was parked is older than its pods.
    pub waits_since: Option<Timestamp>,
    /// Why batchgate stops the whole job.
    pub stop: Option<Notice>,
    /// It has no pods now, and is to get some.
    pub is_suspended: bool,
}

impl Sighting {
    pub fn of(gang: &Snapshot) -> Self {
        let first = gang.first();
        let mut sighting = Self {
            job: first.and_then(|first| first.owner()),
            backend: gang.backend().map(|backend| backend.to_string()),
            queue: first.map(|first| first.queue.clone()),
            size: first.map(|first| first.size.without_pods()).unwrap_or_default(),
            waits_since: gang.parked_job().map(|(_, since)| since),
            ..Self::default()
        };
        sighting.add(Self::of_verdict(gang.verdict()));
        sighting
    }

    /// From the annotation on a job that waits.
    pub fn of_verdict(annotation: Option<&str>) -> Self {
        let Some(PublishedVerdict { job, in_line, size, .. }) = annotation.and_then(PublishedVerdict::read)
        else {
            return Self::default();
        };
        let size = size.or(in_line.as_ref().map(|in_line| Share::sum(&in_line.shares))).unwrap_or_default();
        Self {
            job: Some(job),
            backend: in_line.as_ref().map(|_| builtin::BACKEND.to_string()),
            queue: in_line.map(|in_line| in_line.queue),
            size: size.without_pods(),
            ..Self::default()
        }
    }

    pub fn with(self, decision: Option<&Decision>) -> Self {
        let Some(decision) = decision else { return self };
        let size = if self.size.is_empty() { decision.reserves.without_pods() } else { self.size };
        Self { job: self.job.or(decision.job.clone()), size, stop: decision.stop.clone(), ..self }
    }

    /// Takes the job and the size of an earlier sighting, if those have gone since.
    pub(super) fn recall(&mut self, earlier_job: Option<Reference>, earlier_size: Resources) {
        let has_lost_its_job = earlier_job
            .as_ref()
            .is_some_and(|earlier| self.job.as_ref().is_none_or(|job| job.kind != earlier.kind));
        if self.size.is_empty() || has_lost_its_job {
            (self.job, self.size) = (earlier_job, earlier_size);
        }
    }

    /// Of a job in report mode.
    pub fn of_row(row: &Job) -> Self {
        Self {
            job: Some(row.basis.job.clone()),
            backend: Some(row.backend.clone()),
            queue: Some(row.queue.clone()),
            size: row.requests.clone(),
            ..Self::default()
        }
    }

    /// Fills in what only a `later` sighting knows.
    pub fn add(&mut self, later: Self) {
        let earlier = std::mem::take(self);
        *self = Self {
            job: earlier.job.or(later.job),
            backend: earlier.backend.or(later.backend),
            queue: earlier.queue.or(later.queue),
            size: if earlier.size.is_empty() { later.size } else { earlier.size },
            waits_since: earlier.waits_since.or(later.waits_since),
            stop: earlier.stop.or(later.stop),
            is_suspended: later.is_suspended,
        };
    }

    pub(super) fn is_stopped_for_good(&self) -> bool {
        self.stop
            .as_ref()
            .is_some_and(|why| matches!(why.reason, Reason::TimeLimitReached | Reason::PodsRefused))
    }
}
