//! Volcano holds the pods itself. What is left for us is to say why a group waits.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{backend::volcano, lifecycle, notice::Notice, object::text};
use serde_json::Value;

use crate::reconcile::{self, Look};

/// Queues are not watched, so a change to one is seen this much later.
const QUEUE_CHECK: Duration = Duration::from_secs(60);

/// Volcano's webhook refuses a group whose queue is missing. Without that webhook it is ignored.
pub async fn require_queue(look: &Look<'_>, name: &str) -> Result<()> {
    let queue = look.controller.api.get(kinds::VOLCANO_QUEUE, "", name).await?;
    volcano::queue_trouble(name, queue.as_ref()).map_or(Ok(()), |trouble| Err(trouble.into()))
}

pub async fn progress(look: &Look<'_>, group: &Value) -> Result<Option<Notice>> {
    if lifecycle::is_running(look.pods) {
        return Ok(None);
    }
    if volcano::is_admitted(group) {
        return Ok(Some(reconcile::admitted(look)));
    }
    look.again_after(QUEUE_CHECK);
    let queue = look.controller.api.get(kinds::VOLCANO_QUEUE, "", text(&group["spec"]["queue"])).await?;
    Ok(Some(volcano::why_waiting(group, queue.as_ref())))
}
