//! The pods of Spark that Spark does not make itself: a SparkConnect's server, and those of a SparkCluster.

use batchgate_model::{
    apis,
    kind::{
        self,
        spark::{
            apache::{self, cluster},
            connect::{self, Server},
            submitted,
        },
    },
    object::{self, Reference},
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
    let (mut pod, mut inheritance) = (request.object.clone(), Inheritance::default());
    // With no SparkConnect behind it, nothing could size it. Its executors then queue as in client mode.
    if let Some(job) = connect::of_server(&pod)
        && let (namespace, Some(connect)) =
            tokio::try_join!(webhook.namespace(request), webhook.api.follow(&request.namespace, &job))?
        && let server = (Server { pod: &request.object, connect: &connect })
        && let Assessment::Queued(plan) = Policy::new(&namespace, &webhook.config())
            .assess_with(|context, faults| server.read(context, faults))?
    {
        let mut conf = plan.injection.conf.clone();
        if quota::may_refuse_growth(webhook, request, &plan.gang).await? {
            conf.extend(server.conf_to_outlast_refusals());
        }
        connect::inject(&mut pod, &conf);
        submitted::ride_out_outages(&mut pod, None);
        inheritance = Inheritance::of_first(webhook, request, job, kind::gang_name(&connect), plan).await?;
    }
    inheritance.admit(webhook, request, pod, connect::SERVER).await
}

pub async fn cluster_pod(webhook: &Webhook, request: &Request, name: &str, role: &str) -> Verdict {
    request.require_spec()?;
    let (api, selector) = (&webhook.api, cluster::pods_of(name));
    let (cluster, pods) = tokio::try_join!(
        api.get(apache::CLUSTER.api, &request.namespace, name),
        api.list(apis::POD, &request.namespace, &selector, Some(PODS_TO_SEE)),
    )?;
    // A pod does not name the uid of its SparkCluster, so its age tells whether it is of an earlier one.
    let earlier = pods.iter().find(|pod| object::created(pod) >= cluster.as_ref().and_then(object::created));
    let inheritance = match (earlier, &cluster) {
        // It may be a copy, with another's marks.
        _ if object::controller(&request.object).is_none() => Inheritance::default(),
        (Some(earlier), _) => Inheritance::from_earlier(earlier),
        (None, Some(cluster)) => route(webhook, request, cluster).await?,
        (None, None) => Inheritance::default(),
    };
    inheritance.admit(webhook, request, request.object.clone(), role).await
}

async fn route(webhook: &Webhook, request: &Request, cluster: &Value) -> Result<Inheritance, Denied> {
    let namespace = webhook.namespace(request).await?;
    let Some(Assessment::Queued(plan)) = Policy::new(&namespace, &webhook.config()).assess(cluster)? else {
        return Ok(Inheritance::default());
    };
    Ok(Inheritance::of_first(webhook, request, Reference::to(cluster), kind::gang_name(cluster), plan)
        .await?)
}
