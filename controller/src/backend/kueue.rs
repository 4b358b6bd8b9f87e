//! Kueue: a Workload for each reservation, whose status is partly ours to write.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use batchgate_api::kinds::Kind;
use batchgate_model::{
    backend::{
        Priority, Request,
        kueue::{self, Placement, Report},
    },
    gang::{Gang, Slot},
    lifecycle::{self, Standing},
    member::{Member, Outcome, Phase},
    notice::{Notice, Reason},
    object,
};
use serde_json::Value;

use super::{Objects, Reservations};

pub struct Workloads<'a>(pub Objects<'a>);

#[async_trait(?Send)]
impl Reservations for Workloads<'_> {
    fn standings(&self) -> BTreeMap<Slot, Standing> {
        self.0.standings(kueue::standing)
    }

    async fn create(&self, request: &Request) -> Result<()> {
        self.0.create(&kueue::workload(request, self.0.kind()?.api_version)).await
    }

    async fn resize(&mut self, request: &Request) -> Result<()> {
        self.0.patch_first(|first| kueue::resize(first, request)).await
    }

    async fn shrink(&mut self, role: &str, pods: u32) -> Result<()> {
        self.report(&None, Report::Keeps(role, pods)).await
    }

    async fn withdraw(&self, slot: &Slot) -> Result<()> {
        self.0.delete(slot).await
    }

    /// A finished Workload stays as a record.
    async fn finish(&mut self, outcome: Outcome) -> Result<()> {
        self.report(&None, Report::Finished(outcome)).await
    }

    fn require_installed(&self) -> Result<(), Notice> {
        self.0.kind().map(drop)
    }

    async fn placements(&self, slot: &Slot, pods: &[&Member]) -> Result<Vec<Placement>> {
        let Objects { look, by_slot, .. } = &self.0;
        let workload = by_slot.get(slot).unwrap_or(&Value::Null);
        let is_on_first = |pod: &&Member| pod.occupies() && !by_slot.contains_key(&Some(pod.uid.clone()));
        let placed: Vec<_> = look.pods.iter().filter(|pod| slot.is_none() && is_on_first(pod)).collect();
        Ok(kueue::placements(workload, &self.flavors(workload).await?, &placed, pods))
    }

    async fn follow_up(&mut self, declared: Option<&Gang>) -> Result<Option<Notice>> {
        let ready =
            self.0.by_slot.iter().filter(|(slot, workload)| self.has_become_ready(slot, workload, declared));
        for slot in ready.map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
            self.report(&slot, Report::PodsReady).await?;
        }
        Ok(None)
    }

    fn priority(&self) -> Option<Option<Priority>> {
        self.0.first().map(kueue::priority)
    }

    fn once_evicted(&self) -> Option<&Value> {
        self.0.first().filter(|workload| kueue::was_evicted(workload))
    }

    async fn requeue(&mut self, slot: &Slot) -> Result<()> {
        self.report(slot, Report::Requeued).await
    }
}

impl Workloads<'_> {
    async fn report(&mut self, slot: &Slot, report: Report<'_>) -> Result<()> {
        let Some(workload) = self.0.by_slot.get(slot) else { return Ok(()) };
        let (api, patch) =
            (&self.0.look.controller.api, kueue::status_patch(workload, report, &crate::now()));
        match api
            .merge_status(self.0.kind()?, object::namespace(workload), object::name(workload), &patch)
            .await
        {
            Ok(written) => self.0.note_written(slot, written),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The ResourceFlavors that a Workload was admitted to, in the Workload's own API version.
    async fn flavors(&self, workload: &Value) -> Result<Vec<Value>> {
        let kind = Kind::new(self.0.kind()?.api_version, "resourceflavors");
        let mut flavors = Vec::new();
        for name in kueue::flavor_names(workload) {
            let missing = || {
                let note = format!(
                    "Waiting: Kueue admitted the job to ResourceFlavor {name}, which does not exist."
                );
                Notice::new(Reason::CannotPlace, note)
            };
            flavors.push(self.0.look.controller.api.get(kind, "", name).await?.ok_or_else(missing)?);
        }
        Ok(flavors)
    }

    /// Whether `PodsReady` is due. A cluster that was scaled down as it started waits for fewer pods.
    fn has_become_ready(&self, slot: &Slot, workload: &Value, declared: Option<&Gang>) -> bool {
        let pods = self.0.look.pods;
        let is_ready = || match slot {
            Some(uid) => pods.iter().any(|pod| pod.uid == *uid && pod.phase == Phase::Running),
            None => lifecycle::is_ready(
                pods,
                kueue::must_start(workload).min(declared.map_or(u32::MAX, Gang::must_start)),
            ),
        };
        !kueue::holds(workload, "PodsReady")
            && is_ready()
            && matches!(kueue::standing(workload), Standing::Admitted(_))
    }
}
