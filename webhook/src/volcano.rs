//! The PodGroup that spark-operator makes for Volcano, which misreads Spark's units and leaves out the overhead.

use std::collections::BTreeMap;

use batchgate_model::{
    edit,
    kind::spark::application::APPLICATION,
    object,
    policy::{Assessment, Policy},
    queue::{Backend, volcano},
};
use serde_json::{Value, json};

use crate::{
    Webhook,
    review::{Allowed, Request, Verdict},
};

batchgate_model::typed! {
    struct ApplicationSpec { batch_scheduler_options: Options }
    struct Options { resources: BTreeMap<String, Value> }
}

pub async fn operators_pod_group(webhook: &Webhook, request: &Request) -> Verdict {
    let Some(owner) = object::controller(&request.object).filter(|owner| APPLICATION.is(owner)) else {
        return Ok(Allowed::default());
    };
    let job = webhook.api.follow(&request.namespace, &owner);
    let (namespace, Some(job)) = tokio::try_join!(webhook.namespace(request), job)? else {
        return Ok(Allowed::default());
    };
    // A job with faults is refused at its conf map, where the operator reports it.
    let Ok(Some(Assessment::Queued(plan))) = Policy::new(&namespace, &webhook.config()).assess(&job) else {
        return Ok(Allowed::default());
    };
    let mut edited = request.object.clone();
    if plan.route.backend == Backend::Volcano {
        edit::set(&mut edited, &["spec", "queue"], plan.route.queue.as_str().into());
        // The job may be older than the rule that forbids its class, and the controller cannot hold it.
        if webhook.api.fetch(|facts| plan.forbidden_classes(&namespace, facts)).await?.is_some() {
            edit::set(&mut edited, &["spec", "priorityClassName"], "".into());
        } else if let Some(class) = &plan.route.priority_class {
            edit::set(&mut edited, &["spec", "priorityClassName"], class.as_str().into());
        }
        if object::read::<ApplicationSpec>(object::spec(&job)).batch_scheduler_options.resources.is_empty() {
            edit::set(&mut edited, &["spec", "minResources"], json!(plan.gang.requests()));
        }
        // The controller never sees this group, so here is the one chance to say that it cannot start.
        let queue = webhook.api.get(volcano::QUEUE, "", &plan.route.queue).await?;
        let notice = volcano::why_waiting(&edited, queue.as_ref());
        if notice.reason.is_warning() {
            webhook.tell(request, &owner, &notice).await;
        }
    }
    Ok(Allowed::edited(edited))
}
