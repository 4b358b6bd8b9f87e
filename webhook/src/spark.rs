//! Spark's pods and the driver's conf map. A driver is routed; its executors copy it.

use std::{collections::HashMap, sync::Mutex};

use batchgate_api::kinds;
use batchgate_model::{
    backend::{Backend, volcano},
    fault::Faults,
    job,
    marks::Marks,
    names,
    object::{self, Reference, annotation, label, text},
    policy::Route,
    spark::{
        pod::{self, APP_ID_LABEL, Kind, ROLE_LABEL},
        submitted,
    },
};
use serde_json::Value;

use crate::{
    Webhook, edit,
    review::{Allowed, Request, Verdict},
};

const REMEMBERED_DRIVERS: usize = 4096;

/// What executors take from their driver.
#[derive(Debug, Clone, PartialEq)]
struct Inheritance {
    marks: Option<Marks>,
    application: Option<Reference>,
}

impl Inheritance {
    fn of(driver: &Value) -> Self {
        Self { marks: Marks::read(driver), application: pod::application(driver) }
    }
}

/// By the uid of the executors' owner. A driver's marks never change, so no entry goes stale.
#[derive(Default)]
pub struct Drivers(Mutex<HashMap<String, Inheritance>>);

impl Drivers {
    fn recall(&self, owner: &str) -> Option<Inheritance> {
        self.0.lock().ok()?.get(owner).cloned()
    }

    fn remember(&self, owner: &str, inheritance: &Inheritance) {
        if let Ok(mut drivers) = self.0.lock() {
            if drivers.len() >= REMEMBERED_DRIVERS {
                drivers.clear();
            }
            drivers.insert(owner.to_owned(), inheritance.clone());
        }
    }
}

pub async fn pod(webhook: &Webhook, request: &Request) -> Verdict {
    let pod = &request.object;
    match Kind::of(pod) {
        Some(Kind::Driver) => {
            let application = webhook.api.spark_application(&request.namespace, pod);
            let (namespace, application) = tokio::try_join!(webhook.namespace(request), application)?;
            driver(pod, &namespace, application.as_ref())
        }
        Some(Kind::Executor) => Ok(executor(pod, inheritance(webhook, request).await?)),
        None => Ok(Allowed::default()),
    }
}

/// The first sight of a plain job's conf. Refused here, `spark-submit` prints why and exits 1.
pub async fn conf_map(webhook: &Webhook, request: &Request) -> Verdict {
    let Some(driver) =
        owning_pod(webhook, request).await?.filter(|owner| Kind::of(owner) == Some(Kind::Driver))
    else {
        return Ok(Allowed::default());
    };
    let submitted = webhook.api.submitted(driver, request.object.clone()).await?;
    Faults::collect(|faults| submitted.gang(faults))?;
    Ok(Allowed::default())
}

fn driver(driver: &Value, namespace: &Value, application: Option<&Value>) -> Verdict {
    if pod::conf_map(driver).is_none() {
        // Nothing could size it, so nothing would ever release it.
        return Ok(Allowed::with_warning(job::NO_CONF_MAP));
    }
    let choose =
        |faults: &Faults| Route::choose(namespace, &submitted::wishes(driver, application, faults), faults);
    let Some(route) = Faults::collect(choose)? else {
        return Ok(Allowed::default());
    };
    let mut edited = driver.clone();
    if let Some(application) = application {
        edit::own(&mut edited, &Reference::to(application), true);
    }
    let marks = Marks { gang: pod::gang_name(&edited, pod::application(&edited).as_ref()), route };
    let in_other_group =
        annotation(driver, volcano::GROUP_ANNOTATION).is_some_and(|group| group != marks.gang);
    if marks.route.backend == Backend::Volcano && in_other_group {
        // Volcano already has the job, and a second reservation would count it twice.
        edit::remove(&mut edited, "labels", names::GANG);
    } else {
        edit::join(&mut edited, &marks, Kind::Driver.name(), true);
    }
    Ok(Allowed::edited(edited))
}

fn executor(executor: &Value, driver: Option<Inheritance>) -> Allowed {
    let Some(driver) = driver else {
        return Allowed::with_warning(job::CLIENT_MODE);
    };
    // An unmarked driver ran before the namespace was labelled, or is in another's PodGroup.
    let Some(marks) = &driver.marks else {
        return Allowed::default();
    };
    let mut edited = executor.clone();
    if let Some(application) = &driver.application {
        edit::own(&mut edited, application, false);
    }
    edit::join(&mut edited, marks, Kind::Executor.name(), false);
    Allowed::edited(edited)
}

async fn inheritance(webhook: &Webhook, request: &Request) -> batchgate_api::Result<Option<Inheritance>> {
    let owner = object::controller(&request.object).map(|owner| text(&owner["uid"]));
    if let Some(known) = owner.and_then(|owner| webhook.drivers.recall(owner)) {
        return Ok(Some(known));
    }
    let driver = match owning_pod(webhook, request).await? {
        Some(owner) => Some(owner).filter(|owner| Kind::of(owner) == Some(Kind::Driver)),
        // With another allocator the owner is a StatefulSet or a ReplicaSet.
        None => {
            let id = label(&request.object, APP_ID_LABEL).unwrap_or_default();
            let selector = format!("{APP_ID_LABEL}={id},{ROLE_LABEL}={}", Kind::Driver);
            webhook.api.list(kinds::POD, &request.namespace, &selector).await?.pop()
        }
    };
    let inheritance = driver.as_ref().map(Inheritance::of);
    if let Some((owner, inheritance)) = owner.zip(inheritance.as_ref()) {
        webhook.drivers.remember(owner, inheritance);
    }
    Ok(inheritance)
}

async fn owning_pod(webhook: &Webhook, request: &Request) -> batchgate_api::Result<Option<Value>> {
    let owner = object::controller(&request.object).map(Reference::from_owner);
    let Some(owner) = owner.filter(|owner| owner.kind == "Pod" && names::is_object_name(&owner.name)) else {
        return Ok(None);
    };
    let pod = webhook.api.get(kinds::POD, &request.namespace, &owner.name).await?;
    Ok(pod.filter(|pod| object::uid(pod) == owner.uid))
}
