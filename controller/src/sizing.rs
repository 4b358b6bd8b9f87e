//! Fetches what a gang's size and priority depend on, and has the model work them out.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::{Backend, Priority, Request},
    fault::Faults,
    gang::{Gang, Role},
    member::{Member, Outcome, Phase},
    notice::{Notice, Reason},
    object::{self, Reference},
    ray::{self, pod::SUBMITTER},
    spark,
};

use serde_json::Value;

use crate::reconcile::Look;

/// `spark-submit` creates the conf map about a second after the pod.
const CONF_MAP_DEADLINE: Duration = Duration::from_secs(20);
const CONF_MAP_POLL: Duration = Duration::from_millis(100);
/// A RayJob can end with no change to any pod, and its submitter's share is then given back.
const RAY_JOB_POLL: Duration = Duration::from_secs(20);

/// A RayCluster as it is now. Unlike a Spark job it can change its size, so each look reads it.
pub struct RayCluster {
    /// The top-most resource.
    pub job: Reference,
    /// With no priority yet.
    pub request: Result<Request, Notice>,
}

/// None for a gang of another kind, and for one whose cluster is gone.
pub async fn ray_cluster(look: &Look<'_>) -> Result<Option<RayCluster>> {
    let (api, namespace) = (&look.controller.api, &look.key.namespace);
    let Some(leader) = look.leader().filter(|leader| leader.job.kind == ray::CLUSTER) else {
        return Ok(None);
    };
    let Some(cluster) = api.follow(namespace, &leader.job).await? else { return Ok(None) };
    let submitters = || look.pods.iter().filter(|pod| pod.role == SUBMITTER);
    let has_submitted = submitters().any(|pod| pod.phase == Phase::Ended(Outcome::Succeeded));
    let ray_job = if has_submitted { None } else { api.ray_job(&cluster).await? };

    let job = ray::parent(&cluster).unwrap_or_else(|| leader.job.clone());
    let mut gang = match ray::size_now(&cluster, ray_job.as_ref(), leader.gpu_pods.as_deref()) {
        Ok(Some(gang)) => gang,
        Ok(None) => return Ok(None),
        Err(refusal) => return Ok(Some(RayCluster { job, request: Err(cannot_size(refusal)) })),
    };
    if gang.roles.iter().any(|role| role.name == SUBMITTER)
        && look.pods.iter().any(Member::occupies)
        && !submitters().any(Member::occupies)
    {
        look.again_after(RAY_JOB_POLL);
    }
    let defaulted = api.apply_cluster_defaults(namespace, &mut gang).await?.map_err(cannot_size);
    gang.grow_to(look.pods);
    let request = Request {
        ray_cluster: Some(leader.job.name.clone()),
        ..request(look, leader, Some(job.clone()), gang)
    };
    Ok(Some(RayCluster { job, request: defaulted.map(|()| request) }))
}

/// The request for a gang's first reservation. None if the gang cannot be sized just yet.
pub async fn first(look: &Look<'_>, ray: Option<&RayCluster>) -> Result<Option<Request>> {
    let Some(leader) = look.leader() else { return Ok(None) };
    let request = match ray {
        Some(ray) => Some(ray.request.clone()?),
        None if leader.is_driver() => {
            spark_gang(look, leader).await?.map(|gang| request(look, leader, Some(leader.job.clone()), gang))
        }
        // Only Volcano needs this: its pods must be in some group, which then bounds nothing.
        None if leader.marks.client_mode => {
            let notebook = Some(leader.job.clone()).filter(|job| job.uid != leader.uid);
            Some(request(look, leader, notebook, alone(leader)))
        }
        None => None,
    };
    let Some(request) = request else { return Ok(None) };
    Ok(Some(Request { priority: priority(&look.controller.api, leader).await?, ..request }))
}

/// A request for each of these pods. `inherited` is the first reservation's priority, if it is known.
pub async fn extras(
    look: &Look<'_>,
    pods: &[&Member],
    inherited: Option<Option<Priority>>,
) -> Result<Vec<Request>> {
    let Some(leader) = look.leader().filter(|_| !pods.is_empty()) else { return Ok(Vec::new()) };
    let priority = match inherited {
        Some(priority) => priority,
        None => priority(&look.controller.api, leader).await?,
    };
    let extra = |pod: &&Member| Request {
        slot: Some(pod.uid.clone()),
        priority: priority.clone(),
        ..request(look, leader, Some(Reference::pod(&pod.name, &pod.uid)), alone(pod))
    };
    Ok(pods.iter().map(extra).collect())
}

fn alone(pod: &Member) -> Gang {
    Gang { roles: vec![Role::new(&pod.role, 1, 1, pod.shape.clone())] }
}

fn request(look: &Look, leader: &Member, owner: Option<Reference>, gang: Gang) -> Request {
    Request::new(&look.key.namespace, leader.marks.clone(), owner, gang)
}

async fn spark_gang(look: &Look<'_>, leader: &Member) -> Result<Option<Gang>> {
    let (api, namespace) = (&look.controller.api, &look.key.namespace);
    // The cache may be behind, and a pod that is gone needs no reservation.
    let driver = api.follow(namespace, &Reference::pod(&leader.name, &leader.uid)).await?;
    let Some(driver) = driver.filter(|driver| !object::is_terminating(driver)) else { return Ok(None) };
    let name = spark::pod::conf_map(&driver).ok_or_else(|| cannot_size("the driver mounts no conf map"))?;
    let Some(conf_map) = api.get(kinds::CONFIG_MAP, namespace, name).await? else {
        let waited = crate::age(leader);
        if waited < CONF_MAP_DEADLINE {
            look.again_after(CONF_MAP_POLL.max(waited / 10));
            return Ok(None);
        }
        let note = format!(
            "Waiting: the driver's conf map {name} never came, so the job's size is unknown. spark-submit \
             probably stopped half way: delete this job and submit it again."
        );
        return Err(Notice::new(Reason::ConfMapMissing, note).into());
    };
    let submitted = api.submitted(driver, conf_map).await?;
    let mut gang = Faults::collect(|faults| submitted.gang(faults)).map_err(cannot_size)?;
    api.apply_cluster_defaults(namespace, &mut gang).await?.map_err(cannot_size)?;
    Ok(Some(gang))
}

fn cannot_size(why: impl std::fmt::Display) -> Notice {
    Notice::new(Reason::CannotSize, format!("Waiting: this job cannot run as a gang: {why}"))
}

/// The class that the job names, and failing that its leader's own.
async fn priority(api: &Api, leader: &Member) -> Result<Option<Priority>> {
    let Some(name) = &leader.marks.route.priority_class else { return Ok(leader.priority.clone()) };
    let priority = |of_workload, class: &Value| {
        Some(Priority {
            class: name.clone(),
            of_workload,
            value: class["value"].as_i64().unwrap_or_default(),
        })
    };
    for kind in
        kinds::WORKLOAD_PRIORITY_CLASSES.into_iter().filter(|_| leader.marks.route.backend == Backend::Kueue)
    {
        if let Some(class) = api.get(kind, "", name).await? {
            return Ok(priority(true, &class));
        }
    }
    let class = api.get(kinds::PRIORITY_CLASS, "", name).await?.ok_or_else(|| {
        let note = format!(
            "Waiting: priority class {name} does not exist. Create it, or submit the job with another."
        );
        Notice::new(Reason::NoSuchPriorityClass, note)
    })?;
    Ok(priority(false, &class))
}
