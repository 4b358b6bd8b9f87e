//! Asks the API server whether batchgate's accounts may do what they need to.

use batchgate_api::{Error, kinds::Kind};
use batchgate_model::names;
use futures::future::try_join_all;
use serde_json::json;

use super::{Checked, Finding, Installation, installation::or_ok};

const REVIEW: Kind = Kind::new("authorization.k8s.io/v1", "subjectaccessreviews");

/// The account, a resource with its group, and verbs, in all namespaces.
const EVERYWHERE: [(&str, &str, &str); 29] = [
    ("webhook", "namespaces", "get"),
    ("webhook", "configmaps", "get"),
    ("webhook", "pods", "get list"),
    ("webhook", "sparkapplications.sparkoperator.k8s.io", "get"),
    ("webhook", "rayclusters.ray.io", "get"),
    ("webhook", "rayjobs.ray.io", "get"),
    ("webhook", "workloads.kueue.x-k8s.io", "list"),
    ("webhook", "podgroups.scheduling.volcano.sh", "get"),
    ("webhook", "queues.scheduling.volcano.sh", "get"),
    ("webhook", "events.events.k8s.io", "create"),
    ("controller", "pods", "get list watch patch delete"),
    ("controller", "pods/status", "patch"),
    ("controller", "gangs.batchgate.io", "release"),
    ("controller", "namespaces", "get list watch"),
    ("controller", "configmaps", "get"),
    ("controller", "limitranges", "list"),
    ("controller", "resourcequotas", "list"),
    ("controller", "runtimeclasses.node.k8s.io", "get"),
    ("controller", "priorityclasses.scheduling.k8s.io", "get"),
    ("controller", "events.events.k8s.io", "create"),
    ("controller", "sparkapplications.sparkoperator.k8s.io", "get list watch patch"),
    ("controller", "sparkapplications/status.sparkoperator.k8s.io", "patch"),
    ("controller", "rayjobs.ray.io", "get list patch"),
    ("controller", "rayclusters.ray.io", "get"),
    ("controller", "workloads.kueue.x-k8s.io", "list watch create patch delete"),
    ("controller", "workloads/status.kueue.x-k8s.io", "patch"),
    ("controller", "resourceflavors.kueue.x-k8s.io", "get"),
    ("controller", "podgroups.scheduling.volcano.sh", "list watch create patch delete"),
    ("controller", "queues.scheduling.volcano.sh", "get"),
];

/// The controller's, in its own namespace: a resource, a verb and a name.
const AT_HOME: [(&str, &str, &str); 5] = [
    ("leases.coordination.k8s.io", "create", ""),
    ("leases.coordination.k8s.io", "get", names::LEASE),
    ("leases.coordination.k8s.io", "update", names::LEASE),
    ("configmaps", "create", ""),
    ("configmaps", "update", names::LEDGER),
];

pub async fn check(found: &Installation<'_>) -> Checked {
    let home = found.home.as_str();
    let everywhere = EVERYWHERE.iter().flat_map(|(account, resource, verbs)| {
        verbs.split(' ').map(|verb| (*account, *resource, verb, "", ""))
    });
    let at_home = AT_HOME.map(|(resource, verb, name)| ("controller", resource, verb, home, name));
    let ask = async |(account, full_name, verb, namespace, name): (&str, &str, &str, &str, &str)| {
        let (resource, group) = full_name.split_once('.').unwrap_or((full_name, ""));
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": REVIEW.api_version,
            "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("system:serviceaccount:{home}:batchgate-{account}"),
                "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
                "resourceAttributes": {
                    "group": group, "resource": resource, "subresource": subresource,
                    "verb": verb, "namespace": namespace, "name": name,
                },
            },
        });
        let is_allowed = found.api.create(REVIEW, &review).await?["status"]["allowed"] == true;
        Ok::<_, Error>((!is_allowed).then(|| format!("the {account} may not {verb} {full_name}")))
    };
    let missing: Vec<_> =
        try_join_all(everywhere.chain(at_home).map(ask)).await?.into_iter().flatten().collect();
    let error = |shown: &[String]| {
        let more = if missing.len() > shown.len() {
            format!("; and {} more", missing.len() - shown.len())
        } else {
            String::new()
        };
        Finding::error(shown.join("; ") + &more, "apply this release's roles and bindings again")
    };
    Ok(or_ok(
        Vec::from_iter(missing.chunks(5).next().map(error)),
        "both accounts have their rights".to_owned(),
    ))
}
