//! Lets gangs go: those that wait in a namespace which has opted out, and all before an uninstall.

use anyhow::Result;
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::Backend,
    gang::Key,
    letting_go,
    member::Member,
    notice::{Notice, Reason},
    policy,
};
use futures::StreamExt;

use crate::{backend::Reservations, eviction, gates::PARALLEL_PATCHES, reconcile::Look};

/// Takes these pods out of their gang and opens their gates. On Volcano, the gang's group stops
/// holding them first.
pub async fn let_go(api: &Api, key: &Key, pods: &[&Member]) -> batchgate_api::Result<()> {
    let Key { namespace, gang } = key;
    let waves = letting_go::waves(pods);
    if let Some(pod) =
        waves.iter().flatten().next_back().filter(|pod| pod.marks.route.backend == Backend::Volcano)
    {
        match api.merge(kinds::POD_GROUP, namespace, gang, &letting_go::pod_group()).await {
            Err(error) if error.is_not_found() => unless_gone(
                api.create(kinds::POD_GROUP, &letting_go::missing_pod_group(namespace, pod)).await,
            )?,
            written => drop(written?),
        }
    }
    for wave in waves {
        let patch = async |pod: &Member| {
            unless_gone(api.merge(kinds::POD, namespace, &pod.name, &letting_go::pod(pod)).await)
        };
        let results: Vec<_> =
            futures::stream::iter(wave).map(patch).buffer_unordered(PARALLEL_PATCHES).collect().await;
        results.into_iter().collect::<batchgate_api::Result<()>>()?;
    }
    Ok(())
}

fn unless_gone<T>(result: batchgate_api::Result<T>) -> batchgate_api::Result<()> {
    match result {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Lets go of whatever waits, if the gang's namespace no longer queues. Pods that run keep their
/// reservation. Returns what to tell the job, if there was any such thing.
pub(crate) async fn if_opted_out(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<Option<Notice>> {
    let Look { controller, key, pods } = look;
    if controller.cache.is_enforced(&key.namespace) {
        return Ok(None);
    }
    // The watch may not have seen a label yet that the webhook has already acted on.
    let namespace = controller.api.get(kinds::NAMESPACE, "", &key.namespace).await?;
    if namespace.as_ref().is_none_or(policy::is_enforced) {
        return Ok(None);
    }
    let all_wait = reservations.backend == Backend::Volcano && !reservations.is_admitted_by_volcano();
    let waiting: Vec<_> = pods.iter().filter(|pod| pod.waits() || (all_wait && !pod.has_ended())).collect();
    let_go(&controller.api, key, &waiting).await?;
    let was_suspended = look.leader().is_none() && eviction::let_go(look, reservations).await?;
    let note = "Its namespace no longer queues jobs, so what was waiting starts with no reservation.";
    Ok((was_suspended || !waiting.is_empty()).then(|| Notice::new(Reason::LetGo, note)))
}
