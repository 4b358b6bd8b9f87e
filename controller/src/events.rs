//! Tells the user, in Events on the job, what it waits for.

use std::time::Duration;

use anyhow::{Context, Result};
use batchgate_api::kinds;
use batchgate_model::{
    notice::{Notice, Reason},
    object::Reference,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::json;
use tokio::time::Instant;

use crate::reconcile::Look;

/// The API server forgets an Event after an hour, and a job can wait longer than that.
const REPEAT: Duration = Duration::from_secs(50 * 60);
const MAX_NOTE: usize = 1024;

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
                publish(look, job, &notice).await.context("writing an Event")?;
                self.0 = Some((notice, Instant::now()));
            }
            if let Some((_, at)) = self.0.as_ref().filter(|_| lasting) {
                look.again_after(REPEAT.saturating_sub(at.elapsed()));
            }
        }
        Ok(())
    }
}

async fn publish(look: &Look<'_>, job: &Reference, notice: &Notice) -> batchgate_api::Result<()> {
    let (namespace, gang) = (&look.key.namespace, &look.key.gang);
    let reason = format!("{:?}", notice.reason);
    tracing::info!(namespace, gang, reason, "{notice}");
    let mut regarding = job.to_json();
    regarding["namespace"] = namespace.as_str().into();
    let event = json!({
        "apiVersion": kinds::EVENT.api_version,
        "kind": "Event",
        "metadata": {"namespace": namespace, "generateName": format!("{gang}-")},
        "eventTime": MicroTime(Timestamp::now()),
        "reportingController": "batchgate.io/controller",
        "reportingInstance": "batchgate",
        "action": "Queue",
        "type": if notice.reason.is_warning() { "Warning" } else { "Normal" },
        "reason": reason,
        "note": notice.note[..notice.note.floor_char_boundary(MAX_NOTE)],
        "regarding": regarding,
    });
    look.controller.api.create(kinds::EVENT, &event).await.map(drop)
}
