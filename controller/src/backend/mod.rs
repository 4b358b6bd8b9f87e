//! A gang's reservation, whichever backend keeps it.

pub mod builtin;
mod kueue;
mod volcano;

use std::sync::Arc;

use anyhow::Result;
use batchgate_api::kinds::{self, Kind};
use batchgate_model::{
    backend::{
        Backend, Request,
        kueue::{self as workload, Placement, Report},
    },
    lifecycle::Standing,
    member::Outcome,
    notice::{Notice, Reason},
    object,
};
use serde_json::Value;

use crate::reconcile::Look;

pub struct Reservation<'a> {
    look: &'a Look<'a>,
    backend: Backend,
    /// The Workload or PodGroup, if it exists.
    object: Option<Arc<Value>>,
}

fn kind(backend: Backend) -> Option<Kind> {
    match backend {
        Backend::Kueue => Some(kinds::WORKLOAD),
        Backend::Volcano => Some(kinds::POD_GROUP),
        Backend::Builtin => None,
    }
}

impl<'a> Reservation<'a> {
    pub fn find(look: &'a Look<'a>, backend: Backend) -> Self {
        let object = kind(backend).and_then(|kind| look.controller.cache.reservation(kind, look.key));
        Self { look, backend, object }
    }

    /// None until the backend's objects have been listed, which wakes the gang again.
    pub fn standing(&self) -> Option<Standing> {
        let Look { controller, key, .. } = self.look;
        if kind(self.backend).is_some_and(|kind| controller.cache.serves(kind).is_none()) {
            return None;
        }
        Some(match (self.backend, &self.object) {
            (Backend::Builtin, _) => controller.queues.standing(key, &controller.config()),
            (_, None) => Standing::Absent,
            (Backend::Kueue, Some(object)) => workload::standing(object),
            (Backend::Volcano, Some(_)) => Standing::Delegated,
        })
    }

    pub fn require_installed(&self) -> Result<(), Notice> {
        match kind(self.backend) {
            Some(kind) if self.look.controller.cache.serves(kind) == Some(false) => {
                let note = format!(
                    "Waiting: the {} backend is not installed (the cluster does not serve {} {}). Install it, or \
                     change the namespace's batchgate.io/backend label and submit the job again.",
                    self.backend, kind.api_version, kind.plural,
                );
                Err(Notice::new(Reason::BackendNotInstalled, note))
            }
            _ => Ok(()),
        }
    }

    pub async fn create(&self, request: &Request) -> Result<()> {
        let Some((kind, object)) = kind(self.backend).zip(request.object()) else {
            self.look.controller.queues.join(self.look, request);
            return Ok(());
        };
        if self.backend == Backend::Volcano {
            volcano::require_queue(self.look, &request.marks.route.queue).await?;
        }
        match self.look.controller.api.create(kind, &object).await {
            Err(error) if !error.is_conflict() => {
                let note =
                    format!("Waiting: the {} backend did not take the reservation: {error}", self.backend);
                Err(Notice::new(Reason::ReservationRefused, note).into())
            }
            _ => Ok(()),
        }
    }

    pub async fn placement(&self, role: &str) -> Result<Placement> {
        match self.workload() {
            Some(workload) => kueue::placement(self.look, workload, role).await,
            None => Ok(Placement::default()),
        }
    }

    /// Whatever the backend needs or has to say once the gates are open.
    pub async fn follow_up(&self) -> Result<Option<Notice>> {
        match (self.backend, &self.object) {
            (Backend::Kueue, Some(workload)) => kueue::report_ready(self.look, workload).await.map(|()| None),
            (Backend::Volcano, Some(group)) => volcano::progress(self.look, group).await,
            _ => Ok(None),
        }
    }

    pub async fn requeue(&self) -> Result<()> {
        match self.workload() {
            Some(workload) => kueue::report(self.look, workload, Report::Requeued).await,
            None => Ok(()),
        }
    }

    /// A finished Workload stays as a record. A PodGroup must go, or it would reserve again.
    pub async fn finish(&self, outcome: Outcome) -> Result<()> {
        match self.workload() {
            Some(workload) => kueue::report(self.look, workload, Report::Finished(outcome)).await,
            None => self.withdraw().await,
        }
    }

    pub async fn withdraw(&self) -> Result<()> {
        let Look { controller, key, .. } = self.look;
        match (kind(self.backend), &self.object) {
            (None, _) => controller.queues.leave(key, &controller.waker),
            (Some(kind), Some(object)) if !object::is_terminating(object) => {
                controller.api.delete(kind, &key.namespace, &key.gang, object::uid(object)).await?;
            }
            _ => {}
        }
        Ok(())
    }

    fn workload(&self) -> Option<&Value> {
        self.object.as_deref().filter(|_| self.backend == Backend::Kueue)
    }
}
