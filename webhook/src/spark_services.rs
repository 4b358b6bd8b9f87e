//! The pods of Spark that Spark does not make itself: a SparkConnect's server, and those of a SparkCluster.

use batchgate_model::{
    apis,
    gang::notice::Notice,
    kind::{
        self,
        spark::{
            apache::{self, cluster},
            connect::{self, Server},
            submitted,
        },
    },
    object::{self, Reference, pod::Pod},
    policy::{Assessment, Policy},
};
use serde_json::Value;

use crate::{
    Webhook,
    peers::{Inheritance, PODS_TO_SEE},
    quota,
    review::{Denied, Request, Verdict},
};

pub async fn connect_server(webhook: &Webhook, request: &Request) -> Verdict {
    request.require_spec()?;
    let mut pod = request.object.clone();
    let job = connect::of_server(&Pod::read(&pod));
    let inheritance = match job {
        Some(job) => route_server(webhook, request, job, &mut pod).await?,
        // With no SparkConnect behind it, nothing could size it. Its executors then queue as in client mode.
        None => Inheritance::default(),
    };
    inheritance.admit(webhook, request, pod, connect::SERVER).await
}

/// Also adds our conf to `pod`.
async fn route_server(
    webhook: &Webhook,
    request: &Request,
    job: Reference,
    pod: &mut Value,
) -> Result<Inheritance, Denied> {
    let connect = webhook.api.follow(&request.namespace, &job);
    let (namespace, Some(connect)) = tokio::try_join!(webhook.namespace(request), connect)? else {
        return Ok(Inheritance::default());
    };
    let server = Server { pod: &request.object, connect: &connect };
    let assessment = Policy::new(&namespace, &webhook.config())
        .assess_with(|context, faults| server.read(context, faults));
    let plan = match assessment {
        Ok(Assessment::Queued(plan)) => plan,
        Ok(Assessment::Skipped(_)) => return Ok(Inheritance::default()),
        // The operator only logs a refusal, and tries again.
        Err(refusal) => {
            webhook.tell(request, &job, &Notice::cannot_size(&refusal)).await;
            return Err(refusal.into());
        }
    };
    for notice in plan.warnings() {
        webhook.tell(request, &job, &notice).await;
    }
    let mut conf = plan.injection.conf.clone();
    if quota::may_refuse_growth(webhook, request, &plan.gang).await? {
        conf.extend(server.conf_to_outlast_refusals());
    }
    connect::inject(pod, &conf);
    submitted::ride_out_outages(pod, None);
    Ok(Inheritance::of_first(webhook, request, job, kind::gang_name(&connect), plan).await?)
}

pub async fn cluster_pod(webhook: &Webhook, request: &Request, name: &str, role: &str) -> Verdict {
    request.require_spec()?;
    let (api, selector) = (&webhook.api, cluster::pods_of(name));
    let (cluster, pods) = tokio::try_join!(
        api.get(apache::CLUSTER.api, &request.namespace, name),
        api.list(apis::POD, &request.namespace, &selector, Some(PODS_TO_SEE)),
    )?;
    // A pod does not name the uid of its SparkCluster, so its age tells whether it is of an earlier one.
    let earlier = pods
        .iter()
        .filter(|pod| !cluster::is_kueues(pod))
        .find(|pod| object::created(pod) >= cluster.as_ref().and_then(object::created));
    let inheritance = match (earlier, &cluster) {
        // It may be a copy, with another's marks.
        _ if object::controller(&request.object).is_none() => Inheritance::default(),
        _ if cluster::is_kueues(&request.object) => Inheritance::default(),
        (Some(earlier), _) => Inheritance::from_earlier(earlier),
        (None, Some(cluster)) => route_cluster(webhook, request, cluster).await?,
        (None, None) => Inheritance::default(),
    };
    inheritance.admit(webhook, request, request.object.clone(), role).await
}

async fn route_cluster(webhook: &Webhook, request: &Request, cluster: &Value) -> Result<Inheritance, Denied> {
    let namespace = webhook.namespace(request).await?;
    let Some(Assessment::Queued(plan)) = Policy::new(&namespace, &webhook.config()).assess(cluster)? else {
        return Ok(Inheritance::default());
    };
    Ok(Inheritance::of_first(webhook, request, Reference::to(cluster), kind::gang_name(cluster), plan)
        .await?)
}
