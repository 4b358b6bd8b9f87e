//! Tells the user, in Events on the job, what it waits for. No gate waits for an Event.

use std::time::Duration;

use batchgate_api::Api;
use batchgate_model::{
    gang::{
        Key,
        notice::{Notice, Reason},
    },
    object::Reference,
};
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedSender},
};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

/// The API server forgets an Event after an hour, and a job can wait longer than that.
const REPEAT: Duration = Duration::from_secs(50 * 60);
const PARALLEL_WRITES: usize = 2;
const RETRIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];

/// How long a notice must hold before it is worth a write.
pub fn grace(reason: Reason) -> Duration {
    match reason {
        // A job for which there is room is admitted sooner than this.
        Reason::Queued => Duration::from_secs(1),
        // They count the pods that have a place, and that changes fast while there is room.
        Reason::WaitingForRoom | Reason::NoRoom => Duration::from_secs(2),
        // A scheduler's verdict on a pod is often left over from before the admission.
        Reason::Unplaced => Duration::from_secs(5),
        // The garbage collector is usually about to delete those pods.
        Reason::LeftHeld => Duration::from_secs(30),
        _ => Duration::ZERO,
    }
}

/// The notices that held at the last reconcile, each with the time when it is to be written next.
#[derive(Default)]
pub struct Announced(Box<[(Notice, Instant)]>);

impl Announced {
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.0.iter().map(|(notice, _)| notice)
    }

    /// Sends those of `notices` that are due. Returns how soon the next will be.
    pub fn update(
        &mut self,
        outbox: &Outbox,
        key: &Key,
        notices: Vec<(Reference, Notice)>,
    ) -> Option<Duration> {
        let (namespace, gang, now) = (&key.namespace, &key.gang, Instant::now());
        let with_time = |(job, notice): (Reference, Notice)| {
            let known = self.0.iter().find(|(known, _)| *known == notice);
            let due = known.map_or(now + grace(notice.reason), |(_, due)| *due);
            if due > now {
                return (notice, due);
            }
            tracing::info!(namespace, gang, reason = ?notice.reason, "{}", notice.note);
            outbox.send(namespace, job, notice.clone());
            (notice, now + REPEAT)
        };
        self.0 = notices.into_iter().map(with_time).collect();
        self.0.iter().filter(|(notice, _)| notice.reason != Reason::Admitted).map(|(_, due)| *due - now).min()
    }
}

struct Letter {
    namespace: String,
    job: Reference,
    notice: Notice,
    time: Timestamp,
}

pub struct Outbox(UnboundedSender<Letter>);

impl Outbox {
    pub fn send(&self, namespace: &str, job: Reference, notice: Notice) {
        let letter = Letter { namespace: namespace.to_owned(), job, notice, time: Timestamp::now() };
        // Sending fails only while the controller shuts down.
        let _ = self.0.unbounded_send(letter);
    }
}

/// The future writes what is put in the outbox.
pub fn outbox(api: Api) -> (Outbox, impl Future<Output = ()>) {
    let (sender, letters) = mpsc::unbounded();
    (Outbox(sender), async move {
        letters.for_each_concurrent(PARALLEL_WRITES, |letter| write(&api, letter)).await
    })
}

async fn write(api: &Api, Letter { namespace, job, notice, time }: Letter) {
    let mut retries = RETRIES.into_iter();
    while let Err(error) = api.tell_at(&namespace, &job, &notice, &time.to_string(), time).await {
        match retries.next() {
            Some(delay) if error.is_transient() => tokio::time::sleep(delay).await,
            _ => return tracing::warn!(namespace, job = job.name, "cannot write an Event: {error}"),
        }
    }
    crate::metrics::event(notice.reason);
}
