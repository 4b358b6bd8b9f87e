//! Ray's pods. A cluster's first pod is routed, and the later ones copy one that exists.

use batchgate_api::Result;
use batchgate_model::{
    apis, edit,
    facts::{Facts, Known},
    field::Field,
    gang::{
        Key,
        marks::Marks,
        notice::{Notice, Reason},
    },
    kind::{
        Preferences,
        ray::{
            self,
            pod::{self, CLUSTER_LABEL, NODE_TYPE_LABEL},
        },
        suspension,
    },
    marking, names,
    object::{self, Reference, pod::Pod},
    policy::{Assessment, Plan, Policy},
    queue::{Backend, kueue},
    rapids::GpuPods,
};

use crate::{
    Webhook,
    quota::{self, Pods},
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
    let (mut edited, read) = (request.object.clone(), Pod::read(&request.object));
    let Some(role) = pod::role(&read) else { return Ok(Allowed::default()) };
    let inheritance = match (pod::cluster(&edited), pod::submitted_job(&read)) {
        (Some(cluster), _) => match from_earlier_pod(webhook, request, &cluster.name, &cluster.uid).await? {
            Some(inheritance) => inheritance,
            None => route(webhook, request, &cluster).await?,
        },
        (None, Some(job)) if object::controller(&edited).is_some() => {
            of_submitter(webhook, request, job).await?
        }
        // With no RayCluster behind it, nothing could size it. It may be a copy, with another's marks.
        _ => {
            marking::leave(&mut edited);
            return Ok(Allowed::edited(edited));
        }
    };
    let stored = inheritance.gpu_pods.as_ref().map(GpuPods::to_annotation);
    edit::annotate(&mut edited, names::GPU_PODS, stored.as_deref());
    if let Some(gpu_pods) = &inheritance.gpu_pods {
        marking::place_on_gpu(&mut edited, gpu_pods);
        marking::add_gpu_environment(&mut edited, gpu_pods);
    }
    if let Some(marks) = &inheritance.marks {
        let pods = inheritance.plan.as_ref().map_or(Pods::Needed, |plan| Pods::All(&plan.gang));
        if let Some(why) = quota::no_room(webhook, request, &marks.gang, pods).await? {
            // With no pod it has no gang yet, so only an Event can say why it waits.
            if let Some(cluster) = pod::cluster(&edited).filter(|_| inheritance.plan.is_some()) {
                let job =
                    webhook.api.follow(&request.namespace, &cluster).await?.as_ref().and_then(ray::parent);
                let note = "Waiting: a ResourceQuota has no room for this cluster's pods. KubeRay asks for them again.";
                webhook
                    .tell(request, &job.unwrap_or(cluster), &Notice::new(Reason::QuotaExhausted, note))
                    .await;
            }
            return Err(Denied::NoRoomYet(why));
        }
        let key = Key::new(&request.namespace, &marks.gang);
        let needs_gate =
            |facts: &Facts| Backend::of(marks).map_or(Ok(true), |backend| backend.needs_gate(&key, facts));
        marking::join(&mut edited, marks, &role, webhook.api.fetch(needs_gate).await?);
    } else {
        marking::leave(&mut edited);
    }
    Ok(Allowed { plan: inheritance.plan, ..Allowed::edited(edited) })
}

/// The batch Job that runs a submitter. Where Kueue leaves RayJobs alone, a LocalQueue named
/// `default` makes it queue this Job, whose pod the gang has already reserved for.
pub async fn submitter_job(webhook: &Webhook, request: &Request) -> Verdict {
    let mut edited = request.object.clone();
    if of_submitter(webhook, request, object::name(&request.object)).await?.marks.is_some() {
        kueue::keep_off_batch_job(&mut edited);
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
    let ray_job = webhook.api.fetch(|facts| Ok(ray::job::of_cluster(&cluster, facts)?.cloned())).await?;
    let assessment = Policy::new(&namespace, &webhook.config()).assess_with(|context, faults| {
        let of_pod = Preferences::of_pod(&Field::new("", &request.object, faults));
        ray::Cluster::of(&cluster, faults).made_by(ray_job.as_ref()).read(of_pod, context)
    })?;
    let Assessment::Queued(plan) = assessment else { return Ok(Inheritance::default()) };

    // A resumed RayJob passes its annotations on to its new cluster.
    let gang = suspension::returning_gang(&cluster).map_or_else(|| pod::gang_name(&cluster), str::to_owned);
    let marks = webhook.returning(request, plan.route.marks(gang)).await?;
    let job = ray::parent(&cluster).unwrap_or_else(|| Reference::to(&cluster));
    let backend = Backend::of(&marks).unwrap_or(plan.route.backend);
    let foreign = webhook.foreign(request, backend, &request.object, Some(&job)).await?;
    if let Some(notice) = foreign.as_ref().and_then(|foreign| foreign.is_too_small_for(&plan.gang)) {
        webhook.tell(request, &job, &notice).await;
    }
    let gpu_pods = plan.injection.pods.clone();
    let (marks, plan) = foreign.is_none().then_some((marks, plan)).unzip();
    Ok(Inheritance { marks, gpu_pods, plan })
}

/// A job on an existing cluster has no gang, and its submitter is left alone.
async fn of_submitter(webhook: &Webhook, request: &Request, job: &str) -> Result<Inheritance> {
    let own_cluster = |facts: &Facts| -> Known<_> {
        Ok(facts.get(ray::JOB.api, &request.namespace, job)?.and_then(ray::job::own_cluster))
    };
    let Some(cluster) = webhook.api.fetch(own_cluster).await? else { return Ok(Inheritance::default()) };
    Ok(from_earlier_pod(webhook, request, &cluster, "").await?.unwrap_or_default())
}

/// `uid` is the cluster's, or empty where its name is unique.
async fn from_earlier_pod(
    webhook: &Webhook,
    request: &Request,
    cluster: &str,
    uid: &str,
) -> Result<Option<Inheritance>> {
    let selector = format!("{CLUSTER_LABEL}={cluster},{NODE_TYPE_LABEL} in (head,worker)");
    let pods = webhook.api.list(apis::POD, &request.namespace, &selector, Some(PODS_TO_SEE)).await?;
    let earlier =
        pods.iter().find(|pod| pod::cluster(pod).is_some_and(|owner| uid.is_empty() || owner.uid == uid));
    Ok(earlier.map(|pod| Inheritance {
        marks: Marks::read(pod),
        gpu_pods: GpuPods::stored_on(pod),
        plan: None,
    }))
}
