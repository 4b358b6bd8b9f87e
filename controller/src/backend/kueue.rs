//! What Kueue needs of us while a Workload lives.

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{
    backend::kueue::{self, Placement, Report},
    lifecycle,
    notice::{Notice, Reason},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::reconcile::Look;

pub async fn placement(look: &Look<'_>, workload: &Value, role: &str) -> Result<Placement> {
    let mut flavors = Vec::new();
    for name in kueue::flavor_names(workload, role) {
        let missing = || {
            let note =
                format!("Waiting: Kueue admitted the job to ResourceFlavor {name}, which does not exist.");
            Notice::new(Reason::CannotPlace, note)
        };
        flavors.push(look.controller.api.get(kinds::RESOURCE_FLAVOR, "", name).await?.ok_or_else(missing)?);
    }
    Ok(kueue::placement(workload, role, &flavors))
}

pub async fn report_ready(look: &Look<'_>, workload: &Value) -> Result<()> {
    if !kueue::holds(workload, "PodsReady") && lifecycle::is_ready(look.pods, kueue::must_start(workload)) {
        report(look, workload, Report::PodsReady).await?;
    }
    Ok(())
}

pub async fn report(look: &Look<'_>, workload: &Value, report: Report) -> Result<()> {
    let patch = kueue::status_patch(workload, report, &format!("{:.0}", Timestamp::now()));
    match look.controller.api.merge_status(kinds::WORKLOAD, &look.key.namespace, &look.key.gang, &patch).await
    {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}
