//! Checks one labelled namespace: its labels, its queues, its quota and its jobs.

use batchgate_api::from_cache;
use batchgate_model::{
    apis,
    config::{Config, Scheduler},
    facts::{Facts, Known},
    fault::Faults,
    kind::{self, ENGINES, spark::Elasticity},
    names, namespace,
    object::{self, Reference, pod::Pod},
    policy::Policy,
    queue::{
        Arrival, Backend, Route,
        classes::{self, NamedClass},
    },
    quota::Limit,
};
use kube::api::ListParams;
use serde_json::Value;

use super::{Checked, Finding, Installation, backends, installation::or_ok, room};

/// Whether the webhook configurations leave the namespace out by name.
pub fn is_excluded(found: &Installation, namespace: &str) -> bool {
    let mut rules = found.webhooks.iter().flat_map(|webhook| &webhook.namespace_selector.match_expressions);
    rules.any(|rule| {
        rule.key == "kubernetes.io/metadata.name" && rule.values.iter().any(|name| name == namespace)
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
        Elasticity::of(namespace, faults);
        let of_job = kind::Preferences::default();
        if let Some(context) = found.config.as_ref().map(|config| Policy::new(namespace, config).context()) {
            context.choose_profile(&of_job, context.namespace_profile(), faults);
            context.choose_placement(&of_job, faults);
        }
        Route::choose(namespace, &of_job, faults)
    };
    let mut route = Faults::collect(read);
    if let Ok(Some(Route { backend, .. })) = route {
        let class = Vec::from_iter(NamedClass::of_job(namespace, &kind::Preferences::default()));
        let forbidden = found.api.fetch(|facts| classes::refusal(&class, namespace, backend, facts)).await?;
        if let Some(refusal) = forbidden {
            route = Err(refusal);
        }
    }
    let route = match route {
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
    if Faults::collect(|faults| Elasticity::of(namespace, faults)) == Ok(Elasticity::Allow) {
        findings.extend(backends::spare_executors(found, name, &route).await?);
    }
    if namespace::is_enforced(namespace) {
        findings.extend(unqueued(found, name).await?);
    }
    let no_config = Config::default();
    let chose_room = namespace::holds_room(namespace);
    if route.backend.holds_room(&route.queue, chose_room, found.config.as_ref().unwrap_or(&no_config)) {
        findings.extend(room::check(found, name, route.backend).await?);
    }
    let verb = if namespace::is_enforced(namespace) { "queue" } else { "would queue" };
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
    let mut wanted = namespace::allowed_queues(namespace).unwrap_or_default();
    wanted.retain(|queue| *queue != route.queue);
    wanted.insert(0, &route.queue);
    backends::queues(found, route.backend, namespace, &wanted).await
}

async fn resource_quotas(found: &Installation<'_>, namespace: &str) -> Checked {
    let finding = |quota: &Value| {
        let name = object::name(quota);
        let keys = Vec::from_iter(Limit::all_of(quota).into_iter().map(|limit| limit.key));
        let message = format!(
            "ResourceQuota {name} limits {}. Held pods count against it, so a plain spark-submit is refused when it \
             is full, and other jobs wait suspended",
            keys.join(", "),
        );
        let fix = "to have every job wait, let the queue be the limit, or make the quota cover all that may wait in it";
        (!keys.is_empty()).then(|| Finding::warning(message, fix))
    };
    Ok(found.api.list(apis::RESOURCE_QUOTA, namespace, "", None).await?.iter().filter_map(finding).collect())
}

/// Drivers and Ray heads that run with no reservation, of ours or of anybody's.
async fn unqueued(found: &Installation<'_>, namespace: &str) -> Checked {
    let mut names = Vec::new();
    for engine in ENGINES {
        let live = ListParams::default().labels(&engine.unqueued_first_pods()).fields(object::pod::NOT_ENDED);
        for pod in found.api.select(apis::POD, namespace, from_cache(live)).await?.unwrap_or_default() {
            let job = found.api.fetch(|facts| job_with_no_reservation(&pod, facts)).await?;
            names.extend(job.map(|job| format!("{}/{}", job.kind.to_lowercase(), job.name)));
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

fn job_with_no_reservation(pod: &Value, facts: &Facts) -> Known<Option<Reference>> {
    let namespace = object::namespace(pod);
    let itself = Reference::pod(object::name(pod), object::uid(pod));
    let named_by_pod = kind::identify(&Pod::read(pod)).map_or(itself, |identity| identity.job);
    let job = kind::follow(facts, namespace, &named_by_pod)?.and_then(kind::parent).unwrap_or(named_by_pod);
    for backend in Backend::ALL {
        if (backend.foreign)(&Arrival { namespace, pod, job: Some(&job) }, facts)?.is_some() {
            return Ok(None);
        }
    }
    Ok(Some(job))
}
