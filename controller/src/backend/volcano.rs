//! Volcano: one PodGroup for each gang. Volcano holds the pods itself, and we say why they wait.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::{Request, volcano},
    gang::{Gang, Slot},
    lifecycle::{self, Standing},
    notice::Notice,
    object::text,
    resources::Resources,
};
use serde_json::Value;

use super::{Objects, Reservations};
use crate::reconcile;

/// Queues are not watched, so a change to one is seen this much later.
const QUEUE_CHECK: Duration = Duration::from_secs(60);

const QUEUE_FRESH: Duration = Duration::from_secs(2);

pub(super) struct PodGroup<'a>(pub Objects<'a>);

#[async_trait(?Send)]
impl Reservations for PodGroup<'_> {
    fn standings(&self) -> BTreeMap<Slot, Standing> {
        self.0.standings(|_| Standing::Delegated)
    }

    /// Volcano's webhook refuses a group whose queue is missing. Without that webhook it is ignored.
    async fn create(&self, request: &Request) -> Result<()> {
        let name = &request.marks.route.queue;
        let queue = self.0.look.controller.api.get(kinds::VOLCANO_QUEUE, "", name).await?;
        match volcano::queue_trouble(name, queue.as_ref()) {
            Some(trouble) => Err(trouble.into()),
            None => self.0.create(&volcano::pod_group(request)).await,
        }
    }

    async fn resize(&mut self, request: &Request) -> Result<()> {
        self.0.patch_first(|first| volcano::resize(first, request)).await
    }

    /// A group has no seats to give back. It shrinks with its job, in `resize`.
    async fn shrink(&mut self, _: &str, _: u32) -> Result<()> {
        Ok(())
    }

    /// Also when its gang has finished, or it would reserve again.
    async fn withdraw(&self, slot: &Slot) -> Result<()> {
        self.0.delete(slot).await
    }

    fn require_installed(&self) -> Result<(), Notice> {
        self.0.kind().map(drop)
    }

    fn admitted(&self) -> Resources {
        self.0
            .first()
            .filter(|group| volcano::is_admitted(group))
            .map(volcano::min_resources)
            .unwrap_or_default()
    }

    fn holds_pods(&self) -> bool {
        true
    }

    async fn follow_up(&mut self, _: Option<&Gang>) -> Result<Option<Notice>> {
        let look = self.0.look;
        let Some(group) = self.0.first().filter(|_| !lifecycle::is_running(look.pods)) else {
            return Ok(None);
        };
        if volcano::is_admitted(group) {
            return Ok(Some(reconcile::admitted(look)));
        }
        look.again_after(QUEUE_CHECK);
        let queue =
            look.controller.volcano_queues.get(&look.controller.api, text(&group["spec"]["queue"])).await?;
        Ok(Some(volcano::why_waiting(group, queue.as_ref())))
    }
}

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
