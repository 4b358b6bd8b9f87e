//! What a user reads on their job: the Events, and above all why it waits.

use crate::job::Plan;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Queued,
    Admitted,
    NoSuchQueue,
    NeverFits,
    BackendNotInstalled,
    ConfMapMissing,
    CannotSize,
    NoSuchPriorityClass,
    ReservationRefused,
    CannotPlace,
    Unplaced,
    Stalled,
    Evicted,
    RapidsNotApplied,
    ReservationTooSmall,
    QuotaExhausted,
    LetGo,
    WouldQueue,
    WouldRefuse,
    Completed,
    Failed,
}

impl Reason {
    /// Whether somebody has to act before the job can go on.
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::Queued
                | Self::Admitted
                | Self::RapidsNotApplied
                | Self::Unplaced
                | Self::LetGo
                | Self::WouldQueue
                | Self::Completed
        )
    }

    /// Whether it is said in report mode, in which nothing else is.
    pub fn is_report(self) -> bool {
        matches!(self, Self::WouldQueue | Self::WouldRefuse)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{note}")]
pub struct Notice {
    pub reason: Reason,
    pub note: String,
}

impl Notice {
    pub fn new(reason: Reason, note: impl Into<String>) -> Self {
        Self { reason, note: note.into() }
    }

    pub fn would_queue(Plan { route, gang, injection, .. }: &Plan) -> Self {
        let rapids = if injection.pods.is_some() { ", with its RAPIDS profile" } else { "" };
        let note = format!(
            "In enforce mode this would wait in {} queue {} as {} pods of {}{rapids}.",
            route.backend,
            route.queue,
            gang.pods(),
            gang.requests()
        );
        Self::new(Reason::WouldQueue, note)
    }

    /// For a failure of our own, which the admin has to mend.
    pub fn stalled(error: &str) -> Self {
        Self::new(Reason::Stalled, format!("Waiting: batchgate keeps failing to move this job on: {error}"))
    }

    pub(crate) fn while_stopping(self, what: &str) -> Self {
        Self::new(self.reason, format!("Stopping {what}, because {}", self.note))
    }

    /// Making a Ray job smaller can take one more step.
    pub fn about_ray(self) -> Self {
        let advice =
            " After a change to a pod template, delete the held pods: KubeRay does not replace them.";
        if self.reason == Reason::NeverFits { Self::new(self.reason, self.note + advice) } else { self }
    }

    pub(crate) fn about_extra(self, role: &str) -> Self {
        Self::new(
            self.reason,
            format!(
                "Pods of role {role} need quota beyond what the job reserved at its start. {}",
                self.note
            ),
        )
    }
}
