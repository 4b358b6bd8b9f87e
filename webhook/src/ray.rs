//! Ray's pods. A cluster's first pod is routed, and the later ones copy one that exists.

use batchgate_api::{Result, kinds};
use batchgate_model::{
    backend::{Backend, kueue},
    fault::Faults,
    field::Field,
    job::{Assessment, Plan, Venue},
    marks::Marks,
    names,
    object::{self, Reference, list, text},
    rapids::GpuPods,
    ray::{
        self,
        pod::{self, CLUSTER_LABEL, NODE_TYPE_LABEL},
    },
    shape::Requirements,
    suspension,
};
use serde_json::{Value, json};

use crate::{
    Webhook, edit,
    review::{Allowed, Denied, Request, Verdict},
};

/// Enough to see past the last pods of an earlier cluster of the same name.
const PODS_TO_SEE: u32 = 8;

/// What all the pods of a cluster have in common.
#[derive(Default)]
struct Inheritance {
    /// None if the cluster ran before the namespace was labelled, or another has reserved for it.
    marks: Option<Marks>,
    gpu_pods: Option<GpuPods>,
    /// Known only to the first pod.
    plan: Option<Box<Plan>>,
}

pub async fn pod(webhook: &Webhook, request: &Request) -> Verdict {
    let mut edited = request.object.clone();
    let Some(role) = pod::role(&edited) else { return Ok(Allowed::default()) };
    let inheritance = match (pod::cluster(&edited), pod::submitted_job(&edited)) {
        (Some(cluster), _) => match from_earlier_pod(webhook, request, &cluster.name, &cluster.uid).await? {
            Some(inheritance) => inheritance,
            None => route(webhook, request, &cluster).await?,
        },
        (None, Some(job)) if object::controller(&edited).is_some() => {
            of_submitter(webhook, request, job).await?
        }
        // With no RayCluster behind it, nothing could size it.
        _ => return Ok(Allowed::default()),
    };
    let stored = inheritance.gpu_pods.as_ref().map(GpuPods::to_annotation);
    edit::annotate(&mut edited, names::GPU_PODS, stored.as_deref());
    if let Some(gpu_pods) = &inheritance.gpu_pods {
        edit::place_on_gpu(&mut edited, gpu_pods);
        add_environment(&mut edited, gpu_pods);
    }
    if let Some(marks) = &inheritance.marks {
        let has_group = marks.route.backend == Backend::Volcano
            && webhook.api.get(kinds::POD_GROUP, &request.namespace, &marks.gang).await?.is_some();
        edit::join(&mut edited, marks, &role, !has_group);
    } else {
        edit::leave(&mut edited);
    }
    Ok(Allowed { plan: inheritance.plan, ..Allowed::edited(edited) })
}

/// The batch Job that runs a submitter. Where Kueue leaves RayJobs alone, a LocalQueue named
/// `default` makes it queue this Job, whose pod the gang has already reserved for.
pub async fn submitter_job(webhook: &Webhook, request: &Request) -> Verdict {
    let mut edited = request.object.clone();
    if of_submitter(webhook, request, object::name(&request.object)).await?.marks.is_some() {
        edit::remove(&mut edited, "labels", kueue::QUEUE_LABEL);
        edit::set(&mut edited, &["spec", "suspend"], false.into());
    }
    Ok(Allowed::edited(edited))
}

async fn route(
    webhook: &Webhook,
    request: &Request,
    cluster: &Reference,
) -> std::result::Result<Inheritance, Denied> {
    let cluster = webhook.api.follow(&request.namespace, cluster);
    let (namespace, Some(cluster)) = tokio::try_join!(webhook.namespace(request), cluster)? else {
        return Ok(Inheritance::default());
    };
    let ray_job = webhook.api.ray_job(&cluster).await?;
    let assessment = Venue::new(&namespace, &webhook.config()).assess_ray_pod(
        &request.object,
        &cluster,
        ray_job.as_ref(),
    )?;
    let Some(Assessment::Queued(plan)) = assessment else { return Ok(Inheritance::default()) };

    // A resumed RayJob passes its annotations on to its new cluster.
    let gang = suspension::returning_gang(&cluster).map_or_else(|| pod::gang_name(&cluster), str::to_owned);
    let marks =
        webhook.returning(request, Marks { gang, route: plan.route.clone(), client_mode: false }).await?;
    let job = ray::parent(&cluster).unwrap_or_else(|| Reference::to(&cluster));
    let theirs =
        webhook.theirs(request, &request.object, Some(&job), marks.route.backend, Some(&marks.gang)).await?;
    if let Some(theirs) = &theirs {
        webhook.warn_if_too_small(request, &job, theirs, &plan.gang).await;
    }
    let gpu_pods = plan.injection.pods.clone();
    let (marks, plan) = theirs.is_none().then_some((marks, plan)).unzip();
    Ok(Inheritance { marks, gpu_pods, plan })
}

/// A job on an existing cluster has no gang, and its submitter is left alone.
async fn of_submitter(webhook: &Webhook, request: &Request, job: &str) -> Result<Inheritance> {
    let job = match names::is_object_name(job) {
        true => webhook.api.get(kinds::RAY_JOB, &request.namespace, job).await?.unwrap_or_default(),
        false => Value::Null,
    };
    let cluster = text(&job["status"]["rayClusterName"]);
    if cluster.is_empty() || ray::uses_existing_cluster(&job["spec"]) {
        return Ok(Inheritance::default());
    }
    Ok(from_earlier_pod(webhook, request, cluster, "").await?.unwrap_or_default())
}

/// `uid` is the cluster's, or empty where its name is unique.
async fn from_earlier_pod(
    webhook: &Webhook,
    request: &Request,
    cluster: &str,
    uid: &str,
) -> Result<Option<Inheritance>> {
    let selector = format!("{CLUSTER_LABEL}={cluster},{NODE_TYPE_LABEL} in (head,worker)");
    let pods = webhook.api.list(kinds::POD, &request.namespace, &selector, Some(PODS_TO_SEE)).await?;
    let earlier =
        pods.iter().find(|pod| pod::cluster(pod).is_some_and(|owner| uid.is_empty() || owner.uid == uid));
    Ok(earlier.map(|pod| Inheritance {
        marks: Marks::read(pod),
        gpu_pods: GpuPods::stored_on(pod),
        plan: None,
    }))
}

/// For the containers that ask for a GPU. Their own variables win.
fn add_environment(pod: &mut Value, gpu_pods: &GpuPods) {
    for container in pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten() {
        let resources = Requirements::read(&Field::new("", &container["resources"], &Faults::default()));
        for (name, value) in
            gpu_pods.env.iter().filter(|_| !gpu_pods.gpus(&resources.effective_requests()).is_empty())
        {
            if list(&container["env"]).iter().all(|variable| variable["name"] != *name) {
                edit::add(container, &["env"], json!({"name": name, "value": value}));
            }
        }
    }
}
