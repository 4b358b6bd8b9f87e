//! What a user reads on their job: the Events, and above all why it waits.

use super::{marks::Marks, member::Member};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    Queued,
    Admitted,
    NoSuchQueue,
    NeverFits,
    Paused,
    Moved,
    NotMoved,
    TimeLimitReached,
    TimeLimitIgnored,
    BackendNotInstalled,
    BackendUnreadable,
    PodUnreadable,
    ConfMapMissing,
    CannotSize,
    NoSuchPriorityClass,
    PriorityClassForbidden,
    ReservationRefused,
    CannotPlace,
    Unplaced,
    Unschedulable,
    CannotStart,
    PodsRefused,
    LeftHeld,
    Stalled,
    Evicted,
    Deactivated,
    RapidsNotApplied,
    RapidsOverheadTooSmall,
    DevicesNotCounted,
    Resized,
    NotResized,
    ReservationTooSmall,
    QuotaExhausted,
    TooManyAdmissions,
    WaitingForRoom,
    NoRoom,
    RoomNotAssured,
    ZoneNotAssured,
    PlaceholderRefused,
    LetGo,
    WouldQueue,
    WouldRefuse,
    OutOfMemory,
    Completed,
    Failed,
}

impl Reason {
    /// Whether somebody has to act before the job can go on.
    pub fn blocks(self) -> bool {
        self.is_warning()
            && !matches!(
                self,
                Self::Evicted
                    | Self::NotMoved
                    | Self::NotResized
                    | Self::TimeLimitReached
                    | Self::PodsRefused
                    | Self::OutOfMemory
            )
    }

    /// Whether the job waits for its turn, which may take any time.
    pub fn is_a_turn(self) -> bool {
        matches!(self, Self::Queued | Self::QuotaExhausted | Self::WaitingForRoom | Self::NoRoom)
    }

    /// Whether it is true only once the writes that come with it have been made.
    pub fn tells_of_a_write(self) -> bool {
        matches!(self, Self::Admitted | Self::LetGo | Self::Moved | Self::Resized)
    }

    /// Whether it tells how the job stands, and not of something that was done to it.
    pub fn is_a_state(self) -> bool {
        !self.tells_of_a_write()
            && !matches!(
                self,
                Self::NotMoved
                    | Self::NotResized
                    | Self::RoomNotAssured
                    | Self::ZoneNotAssured
                    | Self::Evicted
                    | Self::TimeLimitReached
                    | Self::PodsRefused
            )
    }

    /// Whether its Event has the type Warning.
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::Queued
                | Self::Admitted
                | Self::Moved
                | Self::TimeLimitIgnored
                | Self::RapidsNotApplied
                | Self::RapidsOverheadTooSmall
                | Self::DevicesNotCounted
                | Self::Resized
                | Self::Unplaced
                | Self::WaitingForRoom
                | Self::RoomNotAssured
                | Self::ZoneNotAssured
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

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Notice {
    pub reason: Reason,
    pub note: String,
}

impl Notice {
    pub fn new(reason: Reason, note: impl Into<String>) -> Self {
        Self { reason, note: note.into() }
    }

    /// What keeps the job waiting, if the note says so after the usual opening.
    pub fn cause(&self) -> Option<&str> {
        self.note.strip_prefix("Waiting: ")
    }

    pub fn admitted(Marks { queue, gang, .. }: &Marks) -> Self {
        Self::new(Reason::Admitted, format!("Admitted by queue {queue} as gang {gang}."))
    }

    pub fn moved(Marks { queue, priority_class, .. }: &Marks) -> Self {
        let class = priority_class.as_ref().map(|class| format!(", with priority class {class}"));
        Self::new(
            Reason::Moved,
            format!("Moved: the job now waits in queue {queue}{}.", class.unwrap_or_default()),
        )
    }

    /// `queue` is such as "Volcano queue etl".
    pub fn no_such_queue(queue: &str) -> Self {
        let note = format!("Waiting: {queue} does not exist. Create it, or submit the job to another queue.");
        Self::new(Reason::NoSuchQueue, note)
    }

    /// `queue` is as for [`Self::no_such_queue`].
    pub fn paused(queue: &str) -> Self {
        let note =
            format!("Waiting: {queue} is paused. Wait for an admin to resume it, or use batchgate move.");
        Self::new(Reason::Paused, note)
    }

    /// `why` is the API server's answer, or what is wrong with the data.
    pub fn backend_unreadable(backend: &str, why: &str) -> Self {
        let note = format!("Waiting: batchgate cannot read its reservations on the {backend} backend: {why}");
        Self::new(Reason::BackendUnreadable, note)
    }

    /// None if the pod can be read.
    pub fn pod_unreadable(pod: &Member) -> Option<Self> {
        let note = format!(
            "Pod {} has batchgate's marks, but cannot be queued, because {}. Delete it, or create it without them.",
            pod.name, pod.unreadable?
        );
        Some(Self::new(Reason::PodUnreadable, note))
    }

    pub fn left_held(Member { role, .. }: &Member) -> Self {
        let note = format!(
            "The job is over, so its held pods of role {role} will never start. Delete what makes them."
        );
        Self::new(Reason::LeftHeld, note)
    }

    pub(crate) fn behind_last_server() -> Self {
        Self::new(Reason::Queued, "Waiting until the executors of the last server have stopped.")
    }

    pub(crate) fn cannot_start(Member { role, .. }: &Member, why: &str) -> Self {
        let note = format!("The job holds its quota, but a pod of role {role} cannot start: {why}");
        Self::new(Reason::CannotStart, note)
    }

    pub(crate) fn room_not_assured(why: &str) -> Self {
        let note = format!(
            "No room is held on the nodes for this job, because {why}. Its pods are placed one by one."
        );
        Self::new(Reason::RoomNotAssured, note)
    }

    pub(crate) fn zone_not_assured(why: &str) -> Self {
        Self::new(Reason::ZoneNotAssured, format!("This job's pods may run in several zones, because {why}."))
    }

    /// For a failure of our own, which the admin has to mend.
    pub fn stalled(error: &str) -> Self {
        Self::new(Reason::Stalled, format!("Waiting: batchgate keeps failing to move this job on: {error}"))
    }

    pub(crate) fn while_stopping(self, what: &str) -> Self {
        Self::new(self.reason, format!("Stopping {what}, because {}", self.note))
    }

    pub fn cannot_size(why: impl std::fmt::Display) -> Self {
        Self::new(Reason::CannotSize, format!("Waiting: this job cannot run as a gang: {why}"))
    }

    pub(crate) fn class_forbidden(why: impl std::fmt::Display) -> Self {
        Self::new(Reason::PriorityClassForbidden, format!("Waiting: {why}"))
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
