//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    kind::{self, keeps_its_run},
    object,
    policy::{Assessment, Policy},
};
use serde_json::Value;

use crate::{
    Webhook,
    review::{Allowed, Request, Verdict},
};

pub async fn validate(webhook: &Webhook, request: &Request) -> Verdict {
    // An operator's own writes to a resource that it made must never fail. Its parent was judged already.
    if object::is_terminating(&request.object) || kind::parent(&request.object).is_some() {
        return Ok(Allowed::default());
    }
    let namespace = webhook.namespace(request).await?;
    judge(Policy::new(&namespace, &webhook.config()), &request.object, &request.old_object)
}

fn judge(policy: Policy, job: &Value, old: &Value) -> Verdict {
    match policy.assess(job) {
        Ok(Some(Assessment::Queued(plan))) => Ok(Allowed {
            warnings: plan.warnings().into_iter().map(|notice| notice.note).collect(),
            plan: Some(plan),
            edited: None,
        }),
        Ok(_) => Ok(Allowed::default()),
        // A job that was fine under the rules of its day can still be relabelled, suspended, resumed
        // and, if it is Ray, scaled.
        Err(refusal) if keeps_its_run(job, old) && policy.assess(old).err().as_ref() == Some(&refusal) => {
            Ok(Allowed::with_warning(&refusal.to_string()))
        }
        Err(refusal) => Err(refusal.into()),
    }
}
