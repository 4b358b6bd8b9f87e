//! Reservations that somebody else has made. We make no second one, and we say if theirs is too small.

use batchgate_api::{Result, kinds};
use batchgate_model::{
    backend::{Backend, kueue, volcano},
    gang::Gang,
    job::{Assessment, Venue},
    names,
    notice::{Notice, Reason},
    object::{self, Reference, annotation},
    resources::Resources,
    spark::application,
};
use serde_json::{Value, json};

use crate::{
    Webhook, edit,
    review::{Allowed, Request, Verdict},
};

pub struct Theirs {
    what: String,
    /// None if it does not exist yet.
    reserved: Option<Resources>,
}

impl Webhook {
    /// What the namespace's own backend already has for `pod`, whose top-most resource is `job`.
    pub(crate) async fn theirs(
        &self,
        request: &Request,
        pod: &Value,
        job: Option<&Reference>,
        backend: Backend,
        our_gang: Option<&str>,
    ) -> Result<Option<Theirs>> {
        let group = annotation(pod, volcano::GROUP_ANNOTATION)
            .filter(|group| Some(*group) != our_gang && names::is_object_name(group));
        match (backend, group, job) {
            (Backend::Volcano, Some(name), _) => {
                let group = self.api.get(kinds::POD_GROUP, &request.namespace, name).await?;
                Ok(Some(Theirs {
                    what: format!("PodGroup {name}"),
                    reserved: group.as_ref().map(volcano::min_resources),
                }))
            }
            // A job that Kueue has claimed gets no pods before its Workload exists.
            (Backend::Kueue, _, Some(job)) => {
                let selector = format!("{}={}", kueue::JOB_UID_LABEL, job.uid);
                let found = self.api.workloads(&request.namespace, &selector).await?;
                let theirs = |workload: &Value| Theirs {
                    what: format!("Kueue's own Workload {}", object::name(workload)),
                    reserved: Some(kueue::size(workload)),
                };
                Ok(found.first().map(theirs))
            }
            _ => Ok(None),
        }
    }

    pub(crate) async fn warn_if_too_small(
        &self,
        request: &Request,
        job: &Reference,
        theirs: &Theirs,
        gang: &Gang,
    ) {
        let (Theirs { what, reserved }, needed) = (theirs, gang.requests());
        if let Some(reserved) = reserved.as_ref().filter(|reserved| !needed.within(reserved)) {
            let note = format!(
                "{what} already holds this job, so batchgate reserves nothing for it. It reserves {}, but the \
                 job's pods will ask for {needed}.",
                reserved.named_in(&needed),
            );
            self.tell(request, job, &Notice::new(Reason::ReservationTooSmall, note)).await;
        }
    }
}

/// spark-operator's own PodGroup, which misreads Spark's units and leaves out the overhead.
pub async fn operators_pod_group(webhook: &Webhook, request: &Request) -> Verdict {
    let owner = object::controller(&request.object).map(Reference::from_owner);
    let Some(owner) = owner.filter(|owner| owner.kind == application::KIND) else {
        return Ok(Allowed::default());
    };
    let job = webhook.api.follow(&request.namespace, &owner);
    let (namespace, Some(job)) = tokio::try_join!(webhook.namespace(request), job)? else {
        return Ok(Allowed::default());
    };
    // A job with faults is refused at its conf map, where the operator reports it.
    let Ok(Some(Assessment::Queued(plan))) = Venue::new(&namespace, &webhook.config()).assess(&job) else {
        return Ok(Allowed::default());
    };
    let mut edited = request.object.clone();
    if plan.route.backend == Backend::Volcano {
        edit::set(&mut edited, &["spec", "queue"], plan.route.queue.as_str().into());
        if let Some(class) = plan.route.priority_class {
            edit::set(&mut edited, &["spec", "priorityClassName"], class.into());
        }
        if job["spec"]["batchSchedulerOptions"]["resources"].as_object().is_none_or(serde_json::Map::is_empty)
        {
            edit::set(&mut edited, &["spec", "minResources"], json!(plan.gang.requests()));
        }
        // The controller never sees this group, so here is the one chance to say that it cannot start.
        let queue = webhook.api.get(kinds::VOLCANO_QUEUE, "", &plan.route.queue).await?;
        let notice = volcano::why_waiting(&edited, queue.as_ref());
        if notice.reason.is_warning() {
            webhook.tell(request, &owner, &notice).await;
        }
    }
    Ok(Allowed::edited(edited))
}
