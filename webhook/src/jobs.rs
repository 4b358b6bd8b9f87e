//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    kind::{self, keeps_its_run},
    names, namespace, object,
    policy::{Assessment, Plan, Policy},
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
            warnings: (plan.warnings().into_iter().map(|notice| notice.note))
                .chain(relabelled(policy, &plan, job, old))
                .collect(),
            plan: Some(plan),
            edited: None,
        }),
        Ok(Some(Assessment::Skipped(why))) if object::label(job, names::TIME_LIMIT).is_some() => {
            Ok(Allowed::with_warning(&format!("its label {} has no effect: {why}", names::TIME_LIMIT)))
        }
        Ok(_) => Ok(Allowed::default()),
        // A job that was fine under the rules of its day can still be relabelled, suspended, resumed
        // and, if it is Ray, scaled.
        Err(refusal) if keeps_its_run(job, old) && policy.assess(old).err().as_ref() == Some(&refusal) => {
            Ok(Allowed::with_warning(&refusal.to_string()))
        }
        Err(refusal) => Err(refusal.into()),
    }
}

/// Warns of an edit to the queue, the priority class or the time limit, which a run with pods does not follow.
fn relabelled(policy: Policy, plan: &Plan, job: &Value, old: &Value) -> Option<String> {
    // A parked job follows all its labels, and an evicted one these two.
    let is_set = |key| object::label(job, key).is_some_and(|new| Some(new) != object::label(old, key));
    let follows = object::label(job, names::SUSPENDED).is_some()
        && kind::suspension::is_suspended(job)
        && (kind::parking::is_parked(job) || is_set(names::QUEUE) || is_set(names::PRIORITY_CLASS));
    if follows || !keeps_its_run(job, old) || !namespace::is_enforced(policy.namespace) {
        return None;
    }
    let Ok(Some(Assessment::Queued(before))) = policy.assess(old) else { return None };
    (before.route != plan.route).then(|| {
        format!(
            "a run that has begun keeps its queue, priority class and time limit; if it still waits, use \
             batchgate move {} --queue QUEUE --priority-class CLASS",
            object::name(job)
        )
    })
}
