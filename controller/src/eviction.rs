//! Stops a job that Kueue has evicted, and resumes it where that can be done.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{
    backend::{Backend, kueue},
    gang::Key,
    lifecycle,
    member::{Member, Part},
    names,
    notice::Notice,
    object::{self, Reference},
    spark,
    suspension::{self, Absence},
};
use serde_json::{Value, json};

use crate::{
    Controller,
    backend::Reservations,
    cache::Source,
    reconcile::{Look, RECHECK},
};

const SWEEP: Duration = Duration::from_secs(30);
/// How long after creating its driver `spark-submit` may still be running.
const SUBMISSION: Duration = Duration::from_secs(5);

/// The job of a gang that has been evicted at some time. No other is ever looked up or written.
async fn evicted_job(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<Option<Value>> {
    match reservations.owner().filter(|_| reservations.workload(&None).is_some_and(kueue::was_evicted)) {
        Some(owner) => Ok(look.controller.api.follow(&look.key.namespace, &owner).await?),
        None => Ok(None),
    }
}

async fn write(controller: &Controller, job: &Value, patch: &Value) -> Result<Value> {
    let kind = kinds::of(&Reference::to(job)).ok_or_else(|| anyhow::anyhow!("a job of an unknown kind"))?;
    Ok(controller.api.merge(kind, object::namespace(job), object::name(job), patch).await?)
}

fn must_not_write_yet(look: &Look, job: &Value) -> bool {
    let driver_is_new = look.leader().is_some_and(|driver| crate::age(driver) < SUBMISSION);
    let wait = suspension::is_being_submitted(job, driver_is_new);
    if wait {
        look.again_after(Duration::from_secs(1));
    }
    wait
}

pub async fn stop(look: &Look<'_>, reservations: &Reservations<'_>, why: &Notice) -> Result<()> {
    let Look { controller, key, pods } = look;
    if let Some(mut job) = evicted_job(look, reservations).await?.filter(suspension::can_suspend) {
        if must_not_write_yet(look, &job) {
            return Ok(());
        }
        if !suspension::is_suspended(&job) {
            job = write(controller, &job, &suspension::suspend(&job, &key.gang)).await?;
        }
        if suspension::is_suspended(&job) {
            return Ok(());
        }
        // Before spark-operator 2.4 the CRD has no such field, and the API server drops it.
        write(controller, &job, &suspension::forget(&job)).await?;
    }
    for pod in pods.iter().filter(|pod| pod.occupies() && !pod.terminating && pod.part != Part::Dependent) {
        if pod.is_driver() {
            fail_driver(look, pod, why).await?;
        } else {
            controller.api.delete(kinds::POD, &key.namespace, &pod.name, &pod.uid).await?;
        }
    }
    Ok(())
}

/// Never deletes it: `spark-submit` and Airflow take a driver that is gone for one that succeeded.
async fn fail_driver(look: &Look<'_>, driver: &Member, why: &Notice) -> Result<()> {
    let (api, namespace) = (&look.controller.api, &look.key.namespace);
    let live = api.follow(namespace, &Reference::pod(&driver.name, &driver.uid)).await?;
    let Some(pod) = live.filter(|pod| pod["spec"]["activeDeadlineSeconds"] != 1) else {
        return Ok(());
    };
    api.merge_status(
        kinds::POD,
        namespace,
        &driver.name,
        &spark::pod::stopped_status(&pod, &why.note, &crate::now()),
    )
    .await?;
    if pod["spec"]["nodeName"].is_string() {
        let deadline = json!({"metadata": {"uid": driver.uid}, "spec": {"activeDeadlineSeconds": 1}});
        api.merge(kinds::POD, namespace, &driver.name, &deadline).await?;
    }
    Ok(())
}

/// Whether the pods of an evicted gang will be back, in which case its Workload must stay.
pub async fn absence(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<Option<Absence>> {
    let Look { controller, key, pods } = look;
    if look.leader().is_some() || lifecycle::has_started(pods) {
        return Ok(None);
    }
    let Some(job) = evicted_job(look, reservations).await? else { return Ok(None) };
    let mut absence = suspension::absence(&job, &key.gang);
    let cluster =
        reservations.workload(&None).and_then(|workload| object::annotation(workload, names::RAY_CLUSTER));
    if let Some(name) = cluster.filter(|_| absence.is_none() && !suspension::is_suspended(&job)) {
        let cluster = controller.api.get(kinds::RAY_CLUSTER, &key.namespace, name).await?;
        let makes_pods =
            |cluster: &Value| !object::is_terminating(cluster) && !suspension::is_suspended(cluster);
        absence = cluster.filter(makes_pods).map(|_| Absence::Returning);
    }
    absence.inspect(|_| look.again_after(RECHECK));
    Ok(absence)
}

pub async fn resume(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<()> {
    let gang = &look.key.gang;
    let job = evicted_job(look, reservations).await?;
    if let Some(job) = job.filter(|job| suspension::absence(job, gang) == Some(Absence::Suspended)) {
        write(look.controller, &job, &suspension::resume(&job, gang)).await?;
    }
    Ok(())
}

/// Undoes our suspension for good. Returns whether there was one.
pub async fn let_go(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<bool> {
    let job = evicted_job(look, reservations).await?;
    let Some(job) = job.filter(|job| suspension::returning_gang(job) == Some(&look.key.gang)) else {
        return Ok(false);
    };
    if !must_not_write_yet(look, &job) {
        write(look.controller, &job, &suspension::let_go(&job)).await?;
        look.again_after(Duration::ZERO);
    }
    Ok(true)
}

/// The pods of a resumed job have joined their old gang, so the job need no longer name it.
pub async fn note_return(look: &Look<'_>, reservations: &Reservations<'_>) -> Result<()> {
    let job = evicted_job(look, reservations).await?;
    if let Some(job) = job.filter(|job| suspension::absence(job, &look.key.gang) == Some(Absence::Returning))
        && !must_not_write_yet(look, &job)
    {
        write(look.controller, &job, &suspension::forget(&job)).await?;
    }
    Ok(())
}

/// Resumes the jobs that we suspended and whose Workload somebody has deleted. Nothing else would,
/// and their new pods queue like any others.
pub async fn rescue(controller: &Controller) {
    loop {
        tokio::time::sleep(SWEEP).await;
        if controller.cache.knows(Source::Reservations(Backend::Kueue))
            && let Err(error) = sweep(controller).await
        {
            tracing::warn!("looking for suspended jobs: {error:#}");
        }
    }
}

async fn sweep(controller: &Controller) -> Result<()> {
    for kind in kinds::SUSPENDABLE {
        for job in controller.api.list(kind, "", names::SUSPENDED, None).await? {
            let Some(gang) = object::annotation(&job, names::SUSPENDED) else { continue };
            let key = Key::new(object::namespace(&job), gang);
            // One that is being submitted is left for the next sweep.
            if controller.cache.reservations(Backend::Kueue, &key).is_empty()
                && !suspension::is_being_submitted(&job, false)
                && let Err(error) = write(controller, &job, &suspension::let_go(&job)).await
            {
                tracing::warn!(gang, "cannot resume its job: {error:#}");
            }
        }
    }
    Ok(())
}
