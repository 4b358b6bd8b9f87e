//! Tells the user, in Events on the job, what it waits for.

use std::time::Duration;

use anyhow::{Context, Result};
use batchgate_model::{
    gang::Key,
    notice::{Notice, Reason},
    object::Reference,
};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::reconcile::Look;

/// The API server forgets an Event after an hour, and a job can wait longer than that.
const REPEAT: Duration = Duration::from_secs(50 * 60);
/// A scheduler's verdict on a pod is often left over from before the admission.
const TIME_TO_PLACE: Duration = Duration::from_secs(5);

/// The notices that held at the last look.
#[derive(Default)]
pub struct Said(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    notice: Notice,
    /// When it is to be written next.
    due: Instant,
}

impl Said {
    pub async fn tell(&mut self, look: &Look<'_>, job: &Reference, notices: Vec<Notice>) -> Result<()> {
        let Key { namespace, gang } = look.key;
        let now = Instant::now();
        let entry = |notice: Notice| {
            let due = if notice.reason == Reason::Unplaced { now + TIME_TO_PLACE } else { now };
            self.0.iter().find(|entry| entry.notice == notice).cloned().unwrap_or(Entry { notice, due })
        };
        self.0 = notices.into_iter().map(entry).collect();
        for Entry { notice, due } in &mut self.0 {
            if *due <= now {
                tracing::info!(namespace, gang, reason = ?notice.reason, "{notice}");
                let occasion = Timestamp::now().to_string();
                look.controller
                    .api
                    .tell(namespace, job, notice, &occasion)
                    .await
                    .context("writing an Event")?;
                crate::metrics::event(notice.reason);
                *due = now + REPEAT;
            }
            if notice.reason != Reason::Admitted {
                look.again_after(*due - now);
            }
        }
        Ok(())
    }
}
