//! What a user reads on their job: the Events, and above all why it waits.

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
    ExceedsReservation,
    Evicted,
}

impl Reason {
    /// Whether somebody has to act before the job can go on.
    pub fn is_warning(self) -> bool {
        !matches!(self, Self::Queued | Self::Admitted)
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
}
