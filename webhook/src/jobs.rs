//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    job::{Assessment, Site},
    object, ray,
};
use serde_json::Value;

use crate::{
    Webhook,
    review::{Allowed, Request, Verdict},
};

pub async fn validate(webhook: &Webhook, request: &Request) -> Verdict {
    // KubeRay's own writes to a cluster must never fail: its RayJob or RayService was judged already.
    if object::is_terminating(&request.object) || ray::parent(&request.object).is_some() {
        return Ok(Allowed::default());
    }
    let namespace = webhook.namespace(request).await?;
    judge(Site::new(&namespace, &webhook.config()), &request.object, &request.old_object)
}

fn judge(site: Site, job: &Value, old: &Value) -> Verdict {
    match site.assess(job) {
        Ok(Some(Assessment::Queued(plan))) => {
            Ok(Allowed { warnings: Vec::from_iter(plan.injection.passed_over), edited: None })
        }
        Ok(_) => Ok(Allowed::default()),
        // A job from before the namespace was labelled can still be relabelled and suspended.
        Err(refusal) if starts_nothing(job, old) && site.assess(old).err().as_ref() == Some(&refusal) => {
            Ok(Allowed::with_warning(&refusal.to_string()))
        }
        Err(refusal) => Err(refusal.into()),
    }
}

fn starts_nothing(job: &Value, old: &Value) -> bool {
    let mut suspended = old["spec"].clone();
    crate::edit::set(&mut suspended, &["suspend"], true.into());
    job["spec"] == old["spec"] || job["spec"] == suspended
}
