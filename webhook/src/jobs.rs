//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    facts::{Facts, Known},
    field::Field,
    gang::{Gang, Role, shape::PodShape},
    kind::{self, Preferences, keeps_its_run},
    names, namespace, object,
    policy::{Assessment, Plan, Policy},
    queue::{
        Backend,
        classes::{self, NamedClass},
    },
};
use serde_json::Value;

use crate::{
    Webhook,
    review::{Allowed, Denied, Request, Verdict},
};

pub async fn validate(webhook: &Webhook, request: &Request) -> Verdict {
    // An operator's own writes to a resource that it made must never fail. Its parent was judged already.
    if object::is_terminating(&request.object) || kind::parent(&request.object).is_some() {
        return Ok(Allowed::default());
    }
    let namespace = webhook.namespace(request).await?;
    let config = webhook.config();
    let (policy, job, old) = (Policy::new(&namespace, &config), &request.object, &request.old_object);
    let mut allowed = judge(policy, job, old)?;
    let Some(plan) = &allowed.plan else { return Ok(allowed) };
    let Some(refusal) = webhook.api.fetch(|facts| plan.forbidden_classes(&namespace, facts)).await? else {
        return Ok(allowed);
    };
    if !webhook.api.fetch(|facts| names_no_new_forbidden_class(policy, plan, request, facts)).await? {
        return Err(refusal.into());
    }
    allowed.warnings.push(refusal.to_string());
    Ok(allowed)
}

/// A job that got its classes under earlier rules can still be suspended, scaled and relabelled, and can have them
/// mended one at a time.
fn names_no_new_forbidden_class(
    policy: Policy,
    plan: &Plan,
    request: &Request,
    facts: &Facts,
) -> Known<bool> {
    let (job, old) = (&request.object, &request.old_object);
    if !keeps_its_run(job, old) {
        return Ok(false);
    }
    let Ok(Some(Assessment::Queued(before))) = policy.assess(old) else { return Ok(false) };
    let had = NamedClass::all(policy.namespace, &before.preferences, &before.gang);
    let mut new = NamedClass::all(policy.namespace, &plan.preferences, &plan.gang);
    new.retain(|class| !had.contains(class));
    Ok(classes::refusal(&new, policy.namespace, plan.route.backend, facts)?.is_none())
}

/// For a job that is no custom resource, and so was not checked when it was applied. `pod` is its first.
pub async fn check_classes_of_pod(
    webhook: &Webhook,
    namespace: &Value,
    backend: Backend,
    pod: &Value,
    role: &str,
) -> Result<(), Denied> {
    let gang = Gang { roles: vec![Role::new(role, 1, 1, PodShape::stored(pod))] };
    let named = NamedClass::all(namespace, &Field::stored(pod, Preferences::of_object), &gang);
    match webhook.api.fetch(|facts| classes::refusal(&named, namespace, backend, facts)).await? {
        Some(refusal) => Err(refusal.into()),
        None => Ok(()),
    }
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
