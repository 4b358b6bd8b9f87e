//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    job::{self, Assessment},
    object,
};
use serde_json::Value;

use crate::{
    Webhook,
    review::{Allowed, Request, Verdict},
};

pub async fn validate(webhook: &Webhook, request: &Request) -> Verdict {
    if object::is_terminating(&request.object) {
        return Ok(Allowed::default());
    }
    judge(&webhook.namespace(request).await?, &request.object, &request.old_object)
}

fn judge(namespace: &Value, job: &Value, old: &Value) -> Verdict {
    match job::assess(job, namespace) {
        Ok(Some(Assessment::Skipped(why))) => Ok(Allowed::with_warning(why)),
        Ok(_) => Ok(Allowed::default()),
        // A job from before the namespace was labelled can still be relabelled and suspended.
        Err(refusal)
            if starts_nothing(job, old) && job::assess(old, namespace).err().as_ref() == Some(&refusal) =>
        {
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
