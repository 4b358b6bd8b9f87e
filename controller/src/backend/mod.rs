//! A gang's reservations, whichever backend keeps them.

pub mod builtin;
mod kueue;
pub mod volcano;

use std::collections::BTreeMap;

use anyhow::Result;
use batchgate_api::kinds::Kind;
use batchgate_model::{
    backend::{
        Backend, Priority, Request,
        kueue::{self as workload, Placement, Report},
        volcano as pod_group,
    },
    gang::{Gang, Share, Slot},
    lifecycle::Standing,
    member::{Member, Outcome},
    notice::{Notice, Reason},
    object::{self, Reference},
    resources::Resources,
};
use serde_json::Value;

use crate::{cache::Source, reconcile::Look};

pub struct Reservations<'a> {
    look: &'a Look<'a>,
    pub backend: Backend,
    /// The kind of its objects. None for the built-in queue, and for a backend that is not installed.
    kind: Option<Kind>,
    objects: BTreeMap<Slot, Value>,
}

impl<'a> Reservations<'a> {
    /// None until the backend's objects have been listed, which wakes the gang again.
    pub fn find(look: &'a Look<'a>, backend: Backend) -> Option<Self> {
        let (cache, source) = (&look.controller.cache, Source::Reservations(backend));
        let is_known = backend == Backend::Builtin || cache.knows(source);
        is_known.then(|| Self {
            look,
            backend,
            kind: cache.served_as(source),
            objects: cache.reservations(backend, look.key),
        })
    }

    pub fn slots(&self) -> Vec<Slot> {
        match self.backend {
            Backend::Builtin => self.all_standings().into_keys().collect(),
            Backend::Kueue | Backend::Volcano => self.objects.keys().cloned().collect(),
        }
    }

    /// Of the first reservation, and of the extras by their pods.
    pub fn standings(&self) -> (Standing, BTreeMap<String, Standing>) {
        let mut all = self.all_standings();
        // In client mode no size is declared, so every pod needs an extra.
        let has_no_first =
            self.backend != Backend::Volcano && self.look.leader().is_some_and(|pod| pod.marks.client_mode);
        let first = all.remove(&None).unwrap_or(if has_no_first {
            Standing::Admitted(Vec::new())
        } else {
            Standing::Absent
        });
        (first, all.into_iter().filter_map(|(slot, standing)| Some((slot?, standing))).collect())
    }

    fn all_standings(&self) -> BTreeMap<Slot, Standing> {
        let Look { controller, key, .. } = self.look;
        let each = |read: fn(&Value) -> Standing| {
            self.objects.iter().map(|(slot, object)| (slot.clone(), read(object))).collect()
        };
        match self.backend {
            Backend::Builtin => controller.queues.standings(key, &controller.config()),
            Backend::Kueue => each(workload::standing),
            Backend::Volcano => each(|_| Standing::Delegated),
        }
    }

    pub fn require_installed(&self) -> Result<(), Notice> {
        if self.backend == Backend::Builtin || self.kind.is_some() {
            return Ok(());
        }
        let note = format!(
            "Waiting: the {} backend is not installed in this cluster. Install it, or change the namespace's \
             batchgate.io/backend label and submit the job again.",
            self.backend,
        );
        Err(Notice::new(Reason::BackendNotInstalled, note))
    }

    pub async fn create(&self, request: &Request) -> Result<()> {
        self.require_installed()?;
        let Some(kind) = self.kind else {
            self.look.controller.queues.join(self.look, request);
            return Ok(());
        };
        let object = if self.backend == Backend::Volcano {
            volcano::require_queue(self.look, &request.marks.route.queue).await?;
            pod_group::pod_group(request)
        } else {
            workload::workload(request, kind.api_version)
        };
        match self.look.controller.api.create(kind, &object).await {
            Err(error @ batchgate_api::Error::Refused { code: 400..409 | 422, .. }) => {
                let note =
                    format!("Waiting: the {} backend did not take the reservation: {error}", self.backend);
                Err(Notice::new(Reason::ReservationRefused, note).into())
            }
            // A conflict is tried again: it may be a ResourceQuota's, or the name may be a stranger's.
            created => Ok(created.map(drop)?),
        }
    }

    /// Makes the first reservation follow the job's size, as far as the backend allows that.
    pub async fn resize(&mut self, request: &Request) -> Result<()> {
        let Look { controller, key, .. } = self.look;
        let first = self.objects.get(&None);
        let patch = match self.backend {
            Backend::Kueue => first.and_then(|first| workload::resize(first, request)),
            Backend::Volcano => first.and_then(|first| pod_group::resize(first, request)),
            Backend::Builtin => {
                controller.queues.resize(key, request.gang.shares(), &controller.waker);
                None
            }
        };
        if let Some((kind, patch)) = self.kind.zip(patch) {
            self.note_written(&None, controller.api.merge(kind, &key.namespace, &key.gang, &patch).await?);
        }
        Ok(())
    }

    pub async fn shrink(&mut self, role: &str, pods: u32) -> Result<()> {
        let Look { controller, key, .. } = self.look;
        if self.backend == Backend::Builtin {
            controller.queues.shrink(key, role, pods, &controller.waker);
        }
        self.report(&None, Report::Keeps(role, pods)).await
    }

    pub async fn placements(&self, slot: &Slot, pods: &[&Member]) -> Result<Vec<Placement>> {
        match self.kind.zip(self.workload(slot)) {
            Some((kind, workload)) => {
                let is_on_first =
                    |pod: &&Member| pod.occupies() && !self.objects.contains_key(&Some(pod.uid.clone()));
                let placed: Vec<_> =
                    self.look.pods.iter().filter(|pod| slot.is_none() && is_on_first(pod)).collect();
                Ok(workload::placements(
                    workload,
                    &kueue::flavors(self.look, kind, workload).await?,
                    &placed,
                    pods,
                ))
            }
            None => Ok(vec![Placement::default(); pods.len()]),
        }
    }

    /// Whatever the backend needs or has to say once the gates are open.
    pub async fn follow_up(&mut self, declared: Option<&Gang>) -> Result<Option<Notice>> {
        if let Some(group) = self.objects.get(&None).filter(|_| self.backend == Backend::Volcano) {
            return volcano::progress(self.look, group).await;
        }
        let is_ready =
            |(slot, object): &(&Slot, &Value)| kueue::has_become_ready(self.look, slot, object, declared);
        for slot in self.objects.iter().filter(is_ready).map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
            self.report(&slot, Report::PodsReady).await?;
        }
        Ok(None)
    }

    pub async fn requeue(&mut self, slot: &Slot) -> Result<()> {
        self.report(slot, Report::Requeued).await
    }

    /// A finished Workload stays as a record. A PodGroup must go, or it would reserve again.
    pub async fn finish(&mut self, outcome: Outcome) -> Result<()> {
        match self.backend {
            Backend::Kueue => self.report(&None, Report::Finished(outcome)).await,
            Backend::Volcano | Backend::Builtin => self.withdraw(&None).await,
        }
    }

    pub async fn withdraw(&self, slot: &Slot) -> Result<()> {
        let Look { controller, key, .. } = self.look;
        if self.backend == Backend::Builtin {
            controller.queues.leave(((*key).clone(), slot.clone()), &controller.waker);
        }
        if let Some((kind, object)) =
            self.kind.zip(self.objects.get(slot).filter(|object| !object::is_terminating(object)))
        {
            controller.api.delete_unchanged(kind, object).await?;
        }
        Ok(())
    }

    pub fn workload(&self, slot: &Slot) -> Option<&Value> {
        self.objects.get(slot).filter(|_| self.backend == Backend::Kueue)
    }

    pub fn is_admitted_by_volcano(&self) -> bool {
        self.backend == Backend::Volcano && self.objects.get(&None).is_some_and(pod_group::is_admitted)
    }

    /// What the first reservation has been admitted for.
    pub fn admitted(&self) -> Resources {
        match (self.standings().0, self.objects.get(&None)) {
            (Standing::Admitted(shares), _) => Share::sum(&shares),
            (_, Some(group)) if self.is_admitted_by_volcano() => pod_group::min_resources(group),
            _ => Resources::default(),
        }
    }

    /// The job that owns the first reservation.
    pub fn owner(&self) -> Option<Reference> {
        object::controller(self.objects.get(&None)?).map(Reference::from_owner)
    }

    /// The first Workload's priority, if there is such a Workload. An extra above it would preempt it.
    pub fn priority(&self) -> Option<Option<Priority>> {
        self.workload(&None).map(workload::priority)
    }

    /// Writes to a Workload's status. The other backends have none that is ours.
    async fn report(&mut self, slot: &Slot, report: Report<'_>) -> Result<()> {
        let Some((kind, workload)) = self.kind.zip(self.workload(slot)) else { return Ok(()) };
        let patch = workload::status_patch(workload, report, &crate::now());
        match self
            .look
            .controller
            .api
            .merge_status(kind, &self.look.key.namespace, object::name(workload), &patch)
            .await
        {
            Ok(written) => self.note_written(slot, written),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn note_written(&mut self, slot: &Slot, written: Value) {
        self.look.controller.cache.note_written(Source::Reservations(self.backend), &written);
        self.objects.insert(slot.clone(), written);
    }
}
