//! Checks the programs that batchgate works with: their versions, and the settings that defeat it.

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{
    backend::Backend,
    names,
    object::{self, label, list, text},
    yaml,
};
use serde_json::{Value, json};

use super::{Checked, Finding, Installation, installation::or_ok};

const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
const DEPLOYMENT: Kind = Kind::new("apps/v1", "deployments");
const BATCH_JOB: Kind = Kind::new("batch/v1", "jobs");
const OLDEST_VOLCANO: (u32, u32) = (1, 12);

/// The major and minor of `v1.34.3-eks` or the like.
pub fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

/// The kind's entry in its CRD, if the cluster serves it in this version.
async fn served(found: &Installation<'_>, kind: Kind) -> batchgate_api::Result<Option<Value>> {
    let crd = found.api.get(CRD, "", &format!("{}.{}", kind.plural, kind.group())).await?.unwrap_or_default();
    Ok(list(&crd["spec"]["versions"])
        .iter()
        .find(|version| version["name"] == kind.version() && version["served"] == true)
        .cloned())
}

fn users<'a>(found: &'a Installation, backend: Backend) -> Vec<&'a str> {
    let uses = |namespace: &&Value| label(namespace, names::BACKEND) == Some(backend.name());
    found.namespaces.iter().filter(uses).map(object::name).collect()
}

fn not_installed(backend: Backend, users: &[&str]) -> Vec<Finding> {
    let message = format!("it is not installed, so the jobs in {} wait for ever", users.join(", "));
    vec![Finding::error(message, format!("install {backend}, or change the label {}", names::BACKEND))]
}

pub async fn operators(found: &Installation<'_>) -> Checked {
    let (spark, ray) =
        (served(found, kinds::SPARK_APPLICATION).await?, served(found, kinds::RAY_CLUSTER).await?);
    let word = |served: &Option<Value>, kind: Kind| {
        if served.is_some() { kind.api_version } else { "not installed" }
    };
    let mut findings = vec![Finding::ok(format!(
        "spark-operator: {}; KubeRay: {}",
        word(&spark, kinds::SPARK_APPLICATION),
        word(&ray, kinds::RAY_CLUSTER)
    ))];
    let fields = spark
        .as_ref()
        .map(|version| &version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]);
    if fields.is_some_and(|fields| fields.is_object() && fields["suspend"].is_null()) {
        findings.push(Finding::warning(
            "SparkApplications have no spec.suspend, so an evicted one fails and is not queued again",
            "upgrade spark-operator and its CRDs to 2.4 or later",
        ));
    }
    Ok(findings)
}

pub async fn kueue(found: &Installation<'_>) -> Checked {
    let users = users(found, Backend::Kueue);
    if users.is_empty() {
        return Ok(Vec::new());
    }
    let mut version = None;
    for kind in kinds::WORKLOADS.into_iter().rev() {
        version = served(found, kind).await?.map(|_| kind.api_version).or(version);
    }
    let Some(version) = version else { return Ok(not_installed(Backend::Kueue, &users)) };

    let mut findings = Vec::new();
    let configurations = found.api.list(kinds::MUTATING_WEBHOOKS, "", "", None).await?;
    let mut webhooks = configurations.iter().flat_map(|configuration| list(&configuration["webhooks"]));
    if webhooks.any(|webhook| webhook["name"] == "mpod.kb.io" && webhook["reinvocationPolicy"] == "IfNeeded")
    {
        findings.push(Finding::warning(
            "its pod webhook is called again after batchgate's, and can then queue a pod a second time",
            "set Kueue's reinvocationPolicy back to Never",
        ));
    }
    let mut managed = Vec::new();
    for namespace in users {
        // Only a dry run tells: Kueue's config file is wherever its admin put it.
        let job = found.api.try_out(BATCH_JOB, &unlabelled_job(namespace)).await.unwrap_or_default();
        if job["spec"]["suspend"] == true
            && label(&job, batchgate_model::backend::kueue::QUEUE_LABEL).is_none()
        {
            managed.push(namespace);
        }
    }
    if !managed.is_empty() {
        findings.push(Finding::warning(
            format!("manageJobsWithoutQueueName applies to {}, so Kueue keeps Ray resources with no queue label suspended", managed.join(", ")),
            format!("add {{key: {}, operator: DoesNotExist}} to Kueue's managedJobsNamespaceSelector", names::BACKEND),
        ));
    }
    Ok(or_ok(findings, format!("serves {version}")))
}

fn unlabelled_job(namespace: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]});
    json!({
        "apiVersion": BATCH_JOB.api_version,
        "kind": "Job",
        "metadata": {"name": "batchgate-doctor", "namespace": namespace},
        "spec": {"template": {"spec": pod}},
    })
}

pub async fn volcano(found: &Installation<'_>) -> Checked {
    let users = users(found, Backend::Volcano);
    if users.is_empty() {
        return Ok(Vec::new());
    }
    if served(found, kinds::POD_GROUP).await?.is_none() {
        return Ok(not_installed(Backend::Volcano, &users));
    }
    let Some(scheduler) = found.api.list(DEPLOYMENT, "", "app=volcano-scheduler", None).await?.pop() else {
        return Ok(vec![Finding::warning(
            "no Deployment is labelled app=volcano-scheduler, so its version and settings are not checked",
            "see that it is 1.12 or later, with the enqueue action and the proportion or capacity plugin",
        )]);
    };
    let pod = &scheduler["spec"]["template"]["spec"];
    let image = text(&pod["containers"][0]["image"]).split('@').next().unwrap_or_default();
    let tag = image.rsplit(':').next().unwrap_or_default();
    let mut findings = Vec::new();
    if version(tag).is_some_and(|version| version < OLDEST_VOLCANO) {
        findings.push(Finding::error(
            format!("{tag} refuses a pod whose PodGroup does not exist yet"),
            "upgrade Volcano to 1.12 or later",
        ));
    }
    for name in list(&pod["volumes"]).iter().filter_map(|volume| volume["configMap"]["name"].as_str()) {
        let map =
            found.api.get(kinds::CONFIG_MAP, object::namespace(&scheduler), name).await?.unwrap_or_default();
        let files =
            map["data"].as_object().into_iter().flatten().flat_map(|(_, file)| yaml::documents(text(file)));
        findings.extend(
            files
                .flatten()
                .filter(|conf| conf["actions"].is_string())
                .flat_map(|conf| scheduler_conf(&conf, name)),
        );
    }
    Ok(or_ok(findings, format!("{tag} admits groups by quota")))
}

fn scheduler_conf(conf: &Value, map: &str) -> Option<Finding> {
    let tier_of = |names: &[&str]| {
        list(&conf["tiers"]).iter().position(|tier| {
            list(&tier["plugins"]).iter().any(|plugin| names.contains(&text(&plugin["name"])))
        })
    };
    let (why, fix) = match tier_of(&["proportion", "capacity"]) {
        _ if text(&conf["actions"]).split(',').all(|action| action.trim() != "enqueue") => {
            ("it has no enqueue action", "add enqueue to the actions")
        }
        None => ("it has neither the proportion nor the capacity plugin", "add one of them"),
        Some(quota) if tier_of(&["sla"]).is_some_and(|sla| sla < quota) => {
            ("its sla plugin votes before the quota", "move sla to a later tier")
        }
        Some(_) => return None,
    };
    Some(Finding::error(
        format!("{why}, so drivers start with no room for their executors"),
        format!("{fix} in ConfigMap {map}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volcano_conf_must_admit_by_quota() {
        for (actions, tiers, fault) in [
            ("enqueue, allocate", &["gang", "proportion"][..], None),
            ("allocate,enqueue", &["capacity", "sla"], None),
            ("allocate, backfill", &["proportion"], Some("no enqueue")),
            ("enqueue", &["overcommit"], Some("neither")),
            ("enqueue", &["sla", "proportion"], Some("sla plugin")),
        ] {
            let tiers: Value = tiers.iter().map(|name| json!({"plugins": [{"name": name}]})).collect();
            match (scheduler_conf(&json!({"actions": actions, "tiers": tiers}), "conf"), fault) {
                (Some(finding), Some(fault)) => assert!(finding.message.contains(fault), "{finding:?}"),
                (finding, fault) => assert!(finding.is_none() && fault.is_none(), "{actions}: {finding:?}"),
            }
        }
    }

    #[test]
    fn a_version_is_read_from_a_tag() {
        let read = ["v1.34.3-eks-1", "1.9", "latest", "5000/scheduler"].map(version);
        assert_eq!(read, [Some((1, 34)), Some((1, 9)), None, None]);
    }
}
