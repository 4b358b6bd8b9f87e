//! Volcano holds the pods itself. What is left for us is to say why a group waits.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use batchgate_api::{Api, kinds};
use batchgate_model::{backend::volcano, lifecycle, notice::Notice, object::text};
use serde_json::Value;

use crate::reconcile::{self, Look};

/// Queues are not watched, so a change to one is seen this much later.
const QUEUE_CHECK: Duration = Duration::from_secs(60);

const QUEUE_FRESH: Duration = Duration::from_secs(2);

/// The Queues that were read a moment ago, so that each waiting job does not read its own.
#[derive(Default)]
pub struct Queues(tokio::sync::Mutex<HashMap<String, (Instant, Option<Value>)>>);

impl Queues {
    async fn get(&self, api: &Api, name: &str) -> Result<Option<Value>> {
        let mut known = self.0.lock().await;
        known.retain(|_, (read, _)| read.elapsed() < QUEUE_FRESH);
        if let Some((_, queue)) = known.get(name) {
            return Ok(queue.clone());
        }
        let queue = api.get(kinds::VOLCANO_QUEUE, "", name).await?;
        known.insert(name.to_owned(), (Instant::now(), queue.clone()));
        Ok(queue)
    }
}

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
    let queue =
        look.controller.volcano_queues.get(&look.controller.api, text(&group["spec"]["queue"])).await?;
    Ok(Some(volcano::why_waiting(group, queue.as_ref())))
}
