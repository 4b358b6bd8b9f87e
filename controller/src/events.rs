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

/// The last thing that a job was told.
#[derive(Default)]
pub struct Said(Option<(Notice, Instant)>);

impl Said {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub async fn tell(&mut self, look: &Look<'_>, job: &Reference, notices: Vec<Notice>) -> Result<()> {
        for notice in notices {
            let lasting = notice.reason != Reason::Admitted;
            if !self.0.as_ref().is_some_and(|(last, at)| *last == notice && at.elapsed() < REPEAT) {
                let Key { namespace, gang } = look.key;
                tracing::info!(namespace, gang, reason = ?notice.reason, "{notice}");
                look.controller
                    .api
                    .tell(namespace, job, &notice, &Timestamp::now().to_string())
                    .await
                    .context("writing an Event")?;
                self.0 = Some((notice, Instant::now()));
            }
            if let Some((_, at)) = self.0.as_ref().filter(|_| lasting) {
                look.again_after(REPEAT.saturating_sub(at.elapsed()));
            }
        }
        Ok(())
    }
}
