//! Adds a site to a running cluster, with the access to its Secret that the chart grants.

use batchgate_model::names;
use batchgate_tests::{Cluster, eventually, repository, team::Team};
use serde_json::{Value, json};

/// A team whose site, also called `name`, is on loopback. `more` is merged into the site.
pub fn team_with_site<'a>(cluster: &'a Cluster, name: &'a str, backend: &str, more: &Value) -> Team<'a> {
    let site = set_site(cluster, name, backend, more);
    let chart = repository().join("manifests/chart");
    let rendered = cluster.helm(&[
        "template",
        &chart.to_string_lossy(),
        "--kube-version=1.30.0",
        &format!("--namespace={}", names::HOME),
        &format!("--set-json=config.sites.{name}={site}"),
        "--show-only=templates/hpc.yaml",
    ]);
    let file = cluster.folder().join(format!("{name}.rbac.yaml"));
    std::fs::write(&file, rendered).unwrap();
    cluster.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &file.to_string_lossy()]);

    let team = Team::on(cluster, name, backend);
    team.label(names::QUEUE, "physics");
    eventually("the webhook to know the site", || team.try_create(&team.pi("probe"), "&dryRun=All").ok());
    team
}

pub fn set_site(cluster: &Cluster, name: &str, backend: &str, more: &Value) -> Value {
    let mut site = json!({
        "backend": backend,
        "namespaces": [name],
        "host": "127.0.0.1",
        "user": "spark",
        "keySecret": "site-key",
        "workDir": "/home/spark/jobs",
        "sparkHome": batchgate_tests::tool("spark"),
    });
    site.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    cluster.configure("sites", name, site.clone());
    site
}

pub fn add_key(cluster: &Cluster, key: &str) {
    cluster.create(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "site-key", "namespace": names::HOME},
        "type": "kubernetes.io/ssh-auth",
        "stringData": {"ssh-privatekey": key},
    }));
}

pub fn annotation<'a>(application: &'a Value, key: &str) -> &'a str {
    batchgate_model::object::annotation(application, &format!("batchgate.io/{key}")).unwrap_or_default()
}
