//! Tells the user, in Events on the job, what it waits for. No release waits for an Event.

use std::time::Duration;

use batchgate_api::Api;
use batchgate_model::{
    gang::Key,
    notice::{Notice, Reason},
    object::Reference,
};
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedSender},
};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::reconcile::Look;

/// The API server forgets an Event after an hour, and a job can wait longer than that.
const REPEAT: Duration = Duration::from_secs(50 * 60);
const PARALLEL_WRITES: usize = 2;
const RETRIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];

/// How long a notice must hold before it is worth an Event.
fn grace(reason: Reason) -> Duration {
    match reason {
        // A job for which there is room is admitted sooner than this.
        Reason::Queued => Duration::from_secs(1),
        // A scheduler's verdict on a pod is often left over from before the admission.
        Reason::Unplaced => Duration::from_secs(5),
        _ => Duration::ZERO,
    }
}

/// The notices that held at the last look, each with the time when it is to be written next.
#[derive(Default)]
pub struct Said(Box<[(Notice, Instant)]>);

impl Said {
    pub fn tell(&mut self, look: &Look, job: &Reference, notices: Vec<Notice>) {
        let Key { namespace, gang } = look.key;
        let now = Instant::now();
        let with_time = |notice: Notice| {
            let known = self.0.iter().find(|(known, _)| *known == notice);
            let due = known.map_or(now + grace(notice.reason), |(_, due)| *due);
            (notice, due)
        };
        self.0 = notices.into_iter().map(with_time).collect();
        for (notice, due) in &mut self.0 {
            if *due <= now {
                tracing::info!(namespace, gang, reason = ?notice.reason, "{notice}");
                let letter = Letter {
                    namespace: namespace.clone(),
                    job: job.clone(),
                    notice: notice.clone(),
                    time: Timestamp::now(),
                };
                // Sending fails only while the controller shuts down.
                let _ = look.controller.outbox.0.unbounded_send(letter);
                *due = now + REPEAT;
            }
            if notice.reason != Reason::Admitted {
                look.again_after(*due - now);
            }
        }
    }
}

struct Letter {
    namespace: String,
    job: Reference,
    notice: Notice,
    time: Timestamp,
}

pub struct Outbox(UnboundedSender<Letter>);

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
        match retries.next().filter(|_| error.is_passing()) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => return tracing::warn!(namespace, job = job.name, "cannot write an Event: {error}"),
        }
    }
    crate::metrics::event(notice.reason);
}
