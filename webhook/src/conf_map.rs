//! The driver's conf map: the first sight of a plain job's conf, and the way in for RAPIDS.
//!
//! Refused here, `spark-submit` prints why, deletes its driver and exits 1.

use batchgate_model::{
    job::{Assessment, Venue},
    marks::Marks,
    names,
    notice::{Notice, Reason},
    object::{annotation, text},
    rapids::GpuPods,
    spark::{
        pod::{self, Kind},
        submitted::{self, PROPERTIES_KEY},
    },
};
use serde_json::Value;

use crate::{
    Webhook, edit,
    review::{Allowed, Request, Verdict},
};

pub async fn admit(webhook: &Webhook, request: &Request) -> Verdict {
    let conf_map = &request.object;
    if !request.old_object.is_null() {
        return Ok(applied_again(conf_map, &request.old_object));
    }
    let Some(driver) =
        webhook.owning_pod(request).await?.filter(|owner| Kind::of(owner) == Some(Kind::Driver))
    else {
        return Ok(Allowed::default());
    };
    let submitted = webhook.api.submitted(driver, conf_map.clone());
    let (namespace, mut submitted) = tokio::try_join!(webhook.namespace(request), submitted)?;
    if request.only_reports {
        edit::note_profile(&mut submitted.driver, &namespace);
    }
    let Assessment::Queued(plan) = Venue::new(&namespace, &webhook.config()).assess_submitted(&submitted)?
    else {
        return Ok(Allowed::default());
    };

    let (driver, job) = (&submitted.driver, pod::job(&submitted.driver));
    if let Some(note) = &plan.injection.passed_over {
        webhook.tell(request, &job, &Notice::new(Reason::RapidsNotApplied, note)).await;
    }
    let application = pod::application(driver);
    let theirs = match Marks::read(driver) {
        Some(_) => None,
        None => webhook.theirs(request, driver, application.as_ref(), plan.route.backend, None).await?,
    };
    if let Some(theirs) = &theirs {
        webhook.warn_if_too_small(request, &job, theirs, &plan.gang).await;
    }
    let mut edited = conf_map.clone();
    if submitted::before_injection(properties(conf_map)).is_none() {
        let injected = submitted::with_conf(properties(conf_map), &plan.injection.conf);
        store(&mut edited, &injected, plan.injection.pods.as_ref().map(GpuPods::to_annotation).as_deref());
    }
    Ok(Allowed { plan: theirs.is_none().then_some(plan), ..Allowed::edited(edited) })
}

/// The map is immutable, so a client that repeats its apply must get the very text that is stored.
fn applied_again(conf_map: &Value, stored: &Value) -> Allowed {
    let mut edited = conf_map.clone();
    if submitted::before_injection(properties(stored)) == Some(properties(conf_map)) {
        store(&mut edited, properties(stored), annotation(stored, names::GPU_PODS));
    }
    Allowed::edited(edited)
}

fn properties(conf_map: &Value) -> &str {
    text(&conf_map["data"][PROPERTIES_KEY])
}

fn store(conf_map: &mut Value, properties: &str, gpu_pods: Option<&str>) {
    edit::set(conf_map, &["data", PROPERTIES_KEY], properties.into());
    edit::annotate(conf_map, names::GPU_PODS, gpu_pods);
}
