//! What a Workload needs looked up while it lives.

use anyhow::Result;
use batchgate_api::kinds::Kind;
use batchgate_model::{
    backend::kueue,
    gang::{Gang, Slot},
    lifecycle::{self, Standing},
    member::Phase,
    notice::{Notice, Reason},
};
use serde_json::Value;

use crate::reconcile::Look;

/// The ResourceFlavors that a Workload was admitted to, in the Workload's own API version.
pub async fn flavors(look: &Look<'_>, workloads: Kind, workload: &Value) -> Result<Vec<Value>> {
    let kind = Kind::new(workloads.api_version, "resourceflavors");
    let mut flavors = Vec::new();
    for name in kueue::flavor_names(workload) {
        let missing = || {
            let note =
                format!("Waiting: Kueue admitted the job to ResourceFlavor {name}, which does not exist.");
            Notice::new(Reason::CannotPlace, note)
        };
        flavors.push(look.controller.api.get(kind, "", name).await?.ok_or_else(missing)?);
    }
    Ok(flavors)
}

/// Whether `PodsReady` is due. A cluster that was scaled down as it started waits for fewer pods.
pub fn has_become_ready(look: &Look, slot: &Slot, workload: &Value, declared: Option<&Gang>) -> bool {
    let is_ready = || match slot {
        Some(uid) => look.pods.iter().any(|pod| pod.uid == *uid && pod.phase == Phase::Running),
        None => lifecycle::is_ready(
            look.pods,
            kueue::must_start(workload).min(declared.map_or(u32::MAX, Gang::must_start)),
        ),
    };
    !kueue::holds(workload, "PodsReady")
        && is_ready()
        && matches!(kueue::standing(workload), Standing::Admitted(_))
}
