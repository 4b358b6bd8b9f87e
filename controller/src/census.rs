//! Counts each gang after its reconcile, and has the census published when that has changed it.

use std::{sync::Mutex, time::Duration};

use batchgate_model::{
    record::Sighting,
    view::{Census, Counts, Job, Snapshot},
};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::{Controller, Work, lock};

/// Changes that come within this time share a write.
const GATHER: Duration = Duration::from_secs(2);
/// A large census is put off further, so that it does not fill etcd.
const BYTES_PER_SECOND: f64 = 50_000.0;

pub struct Counter {
    kept_since: Timestamp,
    counts: Mutex<Counts>,
    /// Until then the published census stays as it is.
    next_write: Mutex<Instant>,
}

impl Counter {
    pub fn new() -> Self {
        Self {
            kept_since: Timestamp::now(),
            counts: Mutex::default(),
            next_write: Mutex::new(Instant::now()),
        }
    }

    pub fn count(&self, controller: &Controller, gang: &Snapshot, sighting: &Sighting, now: Timestamp) {
        let as_counted =
            || Job::as_counted(gang, sighting.job.clone().unwrap_or_default(), &sighting.size, now);
        if lock(&self.counts).set(&gang.key, gang.is_live().then(as_counted)) {
            controller.waker.wake_after(GATHER, Work::Publish);
        }
    }

    /// The census that is to stand where `stored` does. None also while gangs have yet to be reconciled.
    pub fn to_publish(&self, controller: &Controller, stored: Option<&Census>) -> Option<Census> {
        if !controller.admission.line().has_seen_all() {
            controller.waker.wake_after(GATHER, Work::Publish);
            return None;
        }
        let (now, mut next_write) = (Instant::now(), lock(&self.next_write));
        if now < *next_write {
            controller.waker.wake_after(*next_write - now, Work::Publish);
            return stored.cloned();
        }
        let census = lock(&self.counts).census(self.kept_since)?;
        if stored != Some(&census) {
            *next_write = now + Duration::from_secs_f64(census.bytes() as f64 / BYTES_PER_SECOND).max(GATHER);
        }
        Some(census)
    }
}
