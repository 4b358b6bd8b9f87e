//! Opens scheduling gates, and adds the admission's placement in the same patch.

use std::collections::BTreeMap;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{backend::kueue::Placement, gang::Slot, member::Member};
use futures::StreamExt;

use crate::{backend::Reservations, cache::Source, reconcile::Look};

pub const PARALLEL_PATCHES: usize = 8;

pub async fn open(look: &Look<'_>, reservations: &Reservations<'_>, pods: &[(&Member, Slot)]) -> Result<()> {
    let mut by_slot: BTreeMap<&Slot, Vec<&Member>> = BTreeMap::new();
    for (pod, slot) in pods {
        by_slot.entry(slot).or_default().push(pod);
    }
    let mut patches = Vec::new();
    for (slot, pods) in by_slot {
        let placements = reservations.placements(slot, &pods).await?;
        patches
            .extend(pods.into_iter().zip(placements).map(|(pod, placement)| release(look, pod, placement)));
    }
    // No patch is dropped half way, so every pod that was released is also counted.
    let results: Vec<_> = futures::stream::iter(patches).buffer_unordered(PARALLEL_PATCHES).collect().await;
    results.into_iter().collect()
}

async fn release(look: &Look<'_>, pod: &Member, placement: Placement) -> Result<()> {
    let Look { controller, key, .. } = look;
    match controller.api.merge(kinds::POD, &key.namespace, &pod.name, &pod.release_patch(&placement)?).await {
        Ok(released) => controller.cache.note_written(Source::Pods, &released),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
