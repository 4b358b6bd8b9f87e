//! Custom resources are validated and never rewritten: a changed spec would run the job again.

use batchgate_model::{
    job::{Assessment, Venue},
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
    judge(Venue::new(&namespace, &webhook.config()), &request.object, &request.old_object)
}

fn judge(venue: Venue, job: &Value, old: &Value) -> Verdict {
    match venue.assess(job) {
        Ok(Some(Assessment::Queued(plan))) => Ok(Allowed {
            warnings: Vec::from_iter(plan.injection.passed_over.clone()),
            plan: Some(plan),
            edited: None,
        }),
        Ok(_) => Ok(Allowed::default()),
        // A job that was fine under the rules of its day can still be relabelled, suspended, resumed
        // and, if it is Ray, scaled.
        Err(refusal) if keeps_its_run(job, old) && venue.assess(old).err().as_ref() == Some(&refusal) => {
            Ok(Allowed::with_warning(&refusal.to_string()))
        }
        Err(refusal) => Err(refusal.into()),
    }
}

/// Any other change to a SparkApplication's spec kills its run, and the next would be refused.
fn keeps_its_run(job: &Value, old: &Value) -> bool {
    if object::group_kind(job).0 == ray::GROUP {
        return true;
    }
    let mut but_for_suspend = [job, old].map(|job| job["spec"].clone());
    for spec in &mut but_for_suspend {
        crate::edit::set(spec, &["suspend"], Value::Null);
    }
    but_for_suspend[0] == but_for_suspend[1]
}
