//! Fetches what a gang's size and priority depend on, and has the model work them out.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::{Backend, Priority, Request},
    fault::Faults,
    field::Field,
    gang::Gang,
    member::Member,
    names,
    notice::{Notice, Reason},
    object,
    policy::Route,
    resources::Resources,
    shape::Requirements,
    spark,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::reconcile::Look;

/// `spark-submit` creates the conf map about a second after the pod.
const CONF_MAP_DEADLINE: Duration = Duration::from_secs(20);
const CONF_MAP_POLL: Duration = Duration::from_millis(100);

/// None if the gang cannot be sized just yet.
pub async fn request(look: &Look<'_>) -> Result<Option<Request>> {
    let (api, namespace) = (&look.controller.api, &look.key.namespace);
    let Some(leader) = look.leader() else { return Ok(None) };
    let pod = api.get(kinds::POD, namespace, &leader.name).await?;
    // The cache may be behind, and a pod that is gone needs no reservation.
    let Some(pod) = pod.filter(|pod| object::uid(pod) == leader.uid && !object::is_terminating(pod)) else {
        return Ok(None);
    };
    let priority = priority(api, &leader.marks.route, &pod).await?;
    let Some(mut gang) = spark_gang(look, leader, pod).await? else { return Ok(None) };
    apply_cluster_defaults(api, namespace, &mut gang).await?;
    Ok(Some(Request {
        namespace: namespace.clone(),
        marks: leader.marks.clone(),
        job: leader.job.clone(),
        gang,
        priority,
    }))
}

async fn spark_gang(look: &Look<'_>, leader: &Member, driver: Value) -> Result<Option<Gang>> {
    let api = &look.controller.api;
    let name = spark::pod::conf_map(&driver).ok_or_else(|| cannot_size("the driver mounts no conf map"))?;
    let Some(conf_map) = api.get(kinds::CONFIG_MAP, &look.key.namespace, name).await? else {
        let waited = Timestamp::now().duration_since(leader.created.parse()?).unsigned_abs();
        if waited < CONF_MAP_DEADLINE {
            look.again_after(CONF_MAP_POLL.max(waited / 10));
            return Ok(None);
        }
        let note = format!(
            "Waiting: the driver's conf map {name} never came, so the job's size is unknown. spark-submit \
             probably stopped half way: delete this job and submit it again."
        );
        return Err(Notice::new(Reason::ConfMapMissing, note).into());
    };
    let submitted = api.submitted(driver, conf_map).await?;
    Ok(Some(Faults::collect(|faults| submitted.gang(faults)).map_err(cannot_size)?))
}

fn cannot_size(why: impl std::fmt::Display) -> Notice {
    Notice::new(Reason::CannotSize, format!("Waiting: this job cannot run as a gang: {why}"))
}

/// Adds what the API server will add to each pod: LimitRange defaults and RuntimeClass overhead.
async fn apply_cluster_defaults(api: &Api, namespace: &str, gang: &mut Gang) -> Result<()> {
    let ranges = api.list(kinds::LIMIT_RANGE, namespace, "").await?;
    for role in &mut gang.roles {
        for range in &ranges {
            role.shape.apply_defaults(&Requirements::defaults_of(&Field::new("", range, &Faults::default())));
        }
        if let Some(name) = role.shape.runtime_class_name.as_ref().filter(|name| names::is_object_name(name))
            && let Some(class) = api.get(kinds::RUNTIME_CLASS, "", name).await?
        {
            role.shape.overhead =
                Resources::read(&Field::new("", &class["overhead"]["podFixed"], &Faults::default()));
        }
    }
    Ok(())
}

/// The class that the job names, and failing that its pod's own.
async fn priority(api: &Api, route: &Route, pod: &Value) -> Result<Option<Priority>> {
    let priority = |class: &str, of_workload, value: &Value| {
        Some(Priority { class: class.to_owned(), of_workload, value: value.as_i64().unwrap_or_default() })
    };
    let Some(name) = &route.priority_class else {
        let class = pod["spec"]["priorityClassName"].as_str();
        return Ok(class.and_then(|class| priority(class, false, &pod["spec"]["priority"])));
    };
    if route.backend == Backend::Kueue
        && let Some(class) = api.get(kinds::WORKLOAD_PRIORITY_CLASS, "", name).await?
    {
        return Ok(priority(name, true, &class["value"]));
    }
    let class = api.get(kinds::PRIORITY_CLASS, "", name).await?.ok_or_else(|| {
        let note = format!(
            "Waiting: priority class {name} does not exist. Create it, or submit the job with another."
        );
        Notice::new(Reason::NoSuchPriorityClass, note)
    })?;
    Ok(priority(name, false, &class["value"]))
}
