//! A gang's reservations, whichever backend keeps them. Each backend is one file here.

mod builtin;
mod kueue;
mod objects;
pub mod volcano;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use batchgate_model::{
    backend::{Backend, Priority, Request, kueue::Placement},
    gang::{Gang, Share, Slot},
    lifecycle::Standing,
    member::{Member, Outcome},
    notice::Notice,
    resources::Resources,
};
use objects::Objects;
use serde_json::Value;

use crate::reconcile::Look;

/// None until the backend's objects have been listed, which wakes the gang again.
pub fn find<'a>(look: &'a Look<'a>, backend: Backend) -> Option<Box<dyn Reservations + 'a>> {
    Some(match backend {
        Backend::Kueue => Box::new(kueue::Workloads(Objects::find(look, backend)?)),
        Backend::Volcano => Box::new(volcano::PodGroup(Objects::find(look, backend)?)),
        Backend::Builtin => Box::new(builtin::Claims(look)),
    })
}

/// The defaults suit a backend that only grants quota: it places no pod and evicts none.
#[async_trait(?Send)]
pub trait Reservations {
    fn standings(&self) -> BTreeMap<Slot, Standing>;

    async fn create(&self, request: &Request) -> Result<()>;

    /// Makes the first reservation follow the job's size, as far as the backend allows that.
    async fn resize(&mut self, request: &Request) -> Result<()>;

    /// Keeps only this many pods of a role in the first reservation.
    async fn shrink(&mut self, role: &str, pods: u32) -> Result<()>;

    async fn withdraw(&self, slot: &Slot) -> Result<()>;

    async fn finish(&mut self, _: Outcome) -> Result<()> {
        self.withdraw(&None).await
    }

    fn require_installed(&self) -> Result<(), Notice> {
        Ok(())
    }

    /// What the first reservation has been admitted for.
    fn admitted(&self) -> Resources {
        match self.standings().get(&None) {
            Some(Standing::Admitted(shares)) => Share::sum(shares),
            _ => Resources::default(),
        }
    }

    /// Whether its own scheduler holds the pods, in place of our gate.
    fn holds_pods(&self) -> bool {
        false
    }

    /// Where each of these pods is to go.
    async fn placements(&self, _: &Slot, pods: &[&Member]) -> Result<Vec<Placement>> {
        Ok(vec![Placement::default(); pods.len()])
    }

    /// Whatever the backend needs or has to say once the gates are open.
    async fn follow_up(&mut self, _declared: Option<&Gang>) -> Result<Option<Notice>> {
        Ok(None)
    }

    /// The first reservation's priority, if the backend records one. An extra above it would preempt it.
    fn priority(&self) -> Option<Option<Priority>> {
        None
    }

    /// The first reservation's object, if that has been evicted at some time.
    fn once_evicted(&self) -> Option<&Value> {
        None
    }

    /// Hands back the quota of an evicted reservation, and queues it again.
    async fn requeue(&mut self, slot: &Slot) -> Result<()> {
        self.withdraw(slot).await
    }
}
