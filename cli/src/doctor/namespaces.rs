//! Checks one labelled namespace: its labels, its queues, its quota and its jobs.

use std::collections::HashSet;

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{
    backend::{Backend, kueue, volcano},
    config::Scheduler,
    fault::Faults,
    names,
    object::{self, annotation, label, list, text},
    policy::{self, Route, Wishes},
    quota, rapids, ray, spark,
};
use kube::api::ListParams;
use serde_json::Value;

use super::{Checked, Finding, Installation, installation::or_ok};

const LOCAL_QUEUES: [Kind; 2] =
    [Kind::new(kueue::API_VERSION, "localqueues"), Kind::new(kueue::OLDER_API_VERSION, "localqueues")];

/// Whether the webhook configurations leave the namespace out by name.
pub fn is_excluded(found: &Installation, namespace: &str) -> bool {
    let mut rules =
        found.webhooks.iter().flat_map(|webhook| list(&webhook["namespaceSelector"]["matchExpressions"]));
    rules.any(|rule| {
        rule["key"] == "kubernetes.io/metadata.name" && list(&rule["values"]).contains(&namespace.into())
    })
}

pub async fn check(found: &Installation<'_>, namespace: &Value) -> Checked {
    let name = object::name(namespace);
    if is_excluded(found, name) {
        let fix = "run the jobs in another namespace, or change the chart's excludedNamespaces";
        return Ok(vec![Finding::warning("the webhook is never called for it, whatever its labels", fix)]);
    }
    if Scheduler::of(namespace).is_some() {
        return Ok(Vec::from_iter(site(found, namespace).await));
    }
    let read = |faults: &Faults| {
        spark::Elasticity::of(namespace, faults);
        if let Some(config) = &found.config {
            rapids::choose(None, policy::namespace_label(namespace, names::RAPIDS), config, faults);
        }
        Route::choose(namespace, &Wishes::default(), faults)
    };
    let route = match Faults::collect(read) {
        Ok(Some(route)) => route,
        Ok(None) => {
            return Ok(vec![Finding::warning(
                "it has not opted in",
                format!("give it the label {}", names::BACKEND),
            )]);
        }
        Err(refusal) => {
            return Ok(vec![Finding::error(
                format!("its jobs are refused: {refusal}"),
                "change the namespace's label",
            )]);
        }
    };
    let mut findings = queues(found, namespace, &route).await?;
    findings.extend(resource_quotas(found, name).await?);
    if policy::is_enforced(namespace) {
        findings.extend(unqueued(found, name).await?);
    }
    let verb = if policy::is_enforced(namespace) { "queue" } else { "would queue" };
    Ok(or_ok(findings, format!("its jobs {verb} in {} on {}", route.queue, route.backend)))
}

/// Logs in as the controller would, but from this machine.
async fn site(found: &Installation<'_>, namespace: &Value) -> Option<Finding> {
    let config = found.config.as_ref()?;
    let is_listed = config.site(Scheduler::of(namespace)?, object::name(namespace)).is_some();
    Some(match batchgate_hpc::check_site(found.api, &found.home, config, namespace).await? {
        Ok(site) => Finding::ok(format!("its jobs run at site {site}, whose scheduler answers")),
        Err(error) if is_listed => Finding::warning(
            format!("{error:#}"),
            "mend the site's config or Secret, unless it is only this machine that cannot reach it",
        ),
        Err(error) => Finding::error(
            format!("its jobs are refused: {error:#}"),
            "add the site, or change the namespace's label",
        ),
    })
}

async fn queues(found: &Installation<'_>, namespace: &Value, route: &Route) -> Checked {
    let mut wanted = policy::allowed_queues(namespace).unwrap_or_default();
    wanted.retain(|queue| *queue != route.queue);
    wanted.insert(0, &route.queue);
    let (existing, fix) = match route.backend {
        Backend::Kueue => (
            found.api.list_newest(&LOCAL_QUEUES, object::name(namespace), "").await?,
            "create that LocalQueue, or mend it",
        ),
        Backend::Volcano => {
            (found.api.list_newest(&[kinds::VOLCANO_QUEUE], "", "").await?, "create that Queue, or open it")
        }
        Backend::Builtin => (None, "add it under `queues` in the config"),
    };
    let named = |name: &str| Some(existing.as_ref()?.1.iter().find(|queue| object::name(queue) == name));
    let trouble = |name: &str| match route.backend {
        Backend::Builtin => {
            found.config.as_ref()?.capacity(name).is_none().then(|| "does not exist".to_owned())
        }
        _ => named(name)?.map_or(Some("does not exist".to_owned()), why_closed),
    };
    let finding =
        |name: &&str| Some(Finding::error(format!("{} queue {name} {}", route.backend, trouble(name)?), fix));
    let mut findings: Vec<_> = wanted.iter().filter_map(finding).collect();
    if route.backend == Backend::Kueue && named("default").flatten().is_some() {
        findings.push(Finding::warning(
            "it has a LocalQueue named default, so Kueue claims its Ray resources and all its other pods, and refuses some",
            "give the LocalQueue another name, such as batchgate",
        ));
    }
    Ok(findings)
}

/// For a queue of Kueue's or of Volcano's.
fn why_closed(queue: &Value) -> Option<String> {
    let inactive =
        list(&queue["status"]["conditions"]).iter().find(|c| c["type"] == "Active" && c["status"] == "False");
    let closed = queue["status"]["state"].as_str().filter(|state| !matches!(*state, "" | "Open"));
    inactive
        .map(|condition| format!("is not active: {}", text(&condition["message"])))
        .or(closed.map(|state| format!("is {state}")))
}

async fn resource_quotas(found: &Installation<'_>, namespace: &str) -> Checked {
    let finding = |quota: &Value| {
        let keys: Vec<_> = quota::limits(quota).into_iter().map(|limit| limit.key).collect();
        let message = format!(
            "ResourceQuota {} limits {}. Held pods count against it, so waiting jobs can leave no room for an admitted job's executors",
            object::name(quota),
            keys.join(", "),
        );
        let fix = "let the queue be the limit, or make the quota cover the queue and all that may wait in it";
        (!keys.is_empty()).then(|| Finding::warning(message, fix))
    };
    Ok(found.api.list(kinds::RESOURCE_QUOTA, namespace, "", None).await?.iter().filter_map(finding).collect())
}

/// Drivers and Ray heads that run with no reservation, of ours or of anybody's.
async fn unqueued(found: &Installation<'_>, namespace: &str) -> Checked {
    let mut pods = Vec::new();
    for role in [format!("{}=driver", spark::pod::ROLE_LABEL), format!("{}=head", ray::pod::NODE_TYPE_LABEL)]
    {
        let live = ListParams::default()
            .labels(&format!("{role},!{}", names::GANG))
            .fields("status.phase!=Succeeded,status.phase!=Failed");
        pods.extend(found.api.select(kinds::POD, namespace, live).await?.unwrap_or_default());
    }
    let workloads = found.api.workloads(namespace, kueue::JOB_UID_LABEL).await?;
    let claimed: HashSet<_> =
        workloads.iter().filter_map(|workload| label(workload, kueue::JOB_UID_LABEL)).collect();
    let mut names = Vec::new();
    for pod in pods.iter().filter(|pod| annotation(pod, volcano::GROUP_ANNOTATION).is_none()) {
        let job = match ray::pod::cluster(pod) {
            Some(cluster) => {
                found.api.follow(namespace, &cluster).await?.as_ref().and_then(ray::parent).unwrap_or(cluster)
            }
            None => spark::pod::job(pod),
        };
        if !claimed.contains(job.uid.as_str()) {
            names.push(format!("{}/{}", job.kind.to_lowercase(), job.name));
        }
    }
    let finding = |first: &[String]| {
        let message = format!(
            "jobs that run outside any queue: {}{}",
            first.join(", "),
            if names.len() > first.len() { ", …" } else { "" }
        );
        Finding::warning(
            message,
            "those from before the label are left alone: let them end, or submit them again",
        )
    };
    Ok(Vec::from_iter(names.chunks(10).next().map(finding)))
}
