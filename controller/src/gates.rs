//! Opens scheduling gates, and adds the admission's placement in the same patch.

use std::collections::BTreeMap;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{backend::kueue::Placement, member::Member};
use futures::StreamExt;

use crate::{backend::Reservation, reconcile::Look};

const PARALLEL_PATCHES: usize = 8;

pub async fn open(look: &Look<'_>, reservation: &Reservation<'_>, pods: &[&Member]) -> Result<()> {
    let mut placements = BTreeMap::new();
    for pod in pods {
        if !placements.contains_key(&pod.role) {
            placements.insert(&pod.role, reservation.placement(&pod.role).await?);
        }
    }
    // No patch is dropped half way, so every pod that was released is also counted.
    let patches = pods.iter().filter_map(|pod| Some(release(look, pod, placements.get(&pod.role)?)));
    let results: Vec<_> = futures::stream::iter(patches).buffer_unordered(PARALLEL_PATCHES).collect().await;
    results.into_iter().collect()
}

async fn release(look: &Look<'_>, pod: &Member, placement: &Placement) -> Result<()> {
    let Look { controller, key, .. } = look;
    match controller.api.merge(kinds::POD, &key.namespace, &pod.name, &pod.release_patch(placement)?).await {
        Ok(_) => controller.cache.note_released(key, &pod.uid),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
