//! The objects that the released batchgate stored, one to a line. `make test-upgrade RECORD=1` records them again.

use std::{fs, path::PathBuf};

use batchgate_model::{
    names,
    object::{self, annotation, label, list, text},
};
use batchgate_tests::{Cluster, eventually, kinds, repository};
use serde_json::Value;

use crate::jobs::{BACKENDS, has_ended};

/// What the API server fills in again, by where it is.
const DEFAULTS: [(&str, &[&str]); 3] = [
    ("/metadata", &["creationTimestamp", "generateName", "generation", "managedFields", "resourceVersion"]),
    (
        "/spec",
        &[
            "dnsPolicy",
            "enableServiceLinks",
            "preemptionPolicy",
            "securityContext",
            "serviceAccount",
            "serviceAccountName",
            "terminationGracePeriodSeconds",
        ],
    ),
    (
        "/spec/containers/0",
        &["imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy", "volumeMounts"],
    ),
];

fn file() -> PathBuf {
    repository().join("tests/cases/released/objects.jsonl")
}

/// Writes each object after all that it refers to, and held pods in the order in which they wait.
pub fn record(cluster: &Cluster) {
    let mut objects: Vec<Value> = Vec::new();
    for kind in [
        kinds::SPARK_APPLICATION,
        kinds::RAY_JOB,
        kinds::RAY_CLUSTER,
        kinds::POD,
        kinds::CONFIG_MAP,
        kinds::WORKLOAD,
        kinds::POD_GROUP,
    ] {
        let mut found = BACKENDS.map(|namespace| cluster.list(kind, namespace)).concat();
        found.sort_by_key(|object| {
            let metadata = &object["metadata"];
            let version = text(&metadata["resourceVersion"]).parse::<u64>().ok();
            (
                label(object, "spark-role") == Some("executor"),
                metadata["creationTimestamp"].to_string(),
                version,
            )
        });
        for object in found {
            // One whose owner is gone only waits for the garbage collector.
            let is_known = |owner: &Value| objects.iter().any(|known| owner["uid"] == object::uid(known));
            if list(&object["metadata"]["ownerReferences"]).iter().all(is_known) {
                objects.push(object);
            }
        }
    }
    objects.push(cluster.get(kinds::CONFIG_MAP, names::HOME, names::LEDGER).expect("the ledger"));
    let lines: String = objects.into_iter().map(|object| compact(object).to_string() + "\n").collect();
    fs::write(file(), lines).expect("the recording can be written");
}

fn compact(mut object: Value) -> Value {
    let is_pod = object["kind"] == "Pod";
    for (at, fields) in DEFAULTS.into_iter().filter(|(at, _)| is_pod || *at == "/metadata") {
        let parent = object.pointer_mut(at).and_then(Value::as_object_mut).expect("a mapping");
        parent.retain(|field, _| !fields.contains(&field.as_str()));
    }
    if is_pod {
        for (field, key, prefix) in
            [("volumes", "name", "kube-api-access-"), ("tolerations", "key", "node.kubernetes.io/")]
        {
            let items = object["spec"][field].as_array_mut().expect("a list");
            items.retain(|item| !text(&item[key]).starts_with(prefix));
        }
        // The node reports on the others again.
        if !has_ended(&object) {
            object.as_object_mut().expect("a mapping").remove("status");
        }
    }
    object
}

/// For a cluster with no batchgate, whose webhook would mark the pods anew.
///
/// The API server gives each object a new uid. That replaces the old one wherever it appears, and so do
/// the names that batchgate derives from it.
pub fn restore(cluster: &Cluster) {
    cluster.kubectl(&["create", "namespace", names::HOME, "--save-config"]);
    let mut renamed: Vec<(String, String)> = Vec::new();
    for line in fs::read_to_string(file()).expect("the recording can be read").lines() {
        let recorded: Value = serde_json::from_str(line).expect("a line is JSON");
        let line = renamed.iter().fold(line.to_owned(), |line, (old, new)| line.replace(old, new));
        let mut object: Value = serde_json::from_str(&line).expect("it is still JSON");
        if let Some(name) = name_of_extra(&object) {
            assert_eq!(
                name_of_extra(&recorded).as_deref(),
                Some(object::name(&recorded)),
                "names are derived as they were"
            );
            object["metadata"]["name"] = name.into();
        }
        object["metadata"]["uid"].take();

        let stored = cluster.create(&object);
        if !object["status"].is_null() && stored["status"] != object["status"] {
            cluster.set_status(&stored, &object["status"]);
        }
        renamed.push((object::uid(&recorded).to_owned(), object::uid(&stored).to_owned()));
        if object["kind"] == "RayCluster" {
            let gang = |cluster: &Value| names::derive(object::name(cluster), object::uid(cluster));
            renamed.push((gang(&recorded), gang(&stored)));
        }
    }
    eventually("the node to report on its pods", || {
        let is_starting =
            |pod: &Value| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending";
        (!cluster.list(kinds::POD, "").iter().any(is_starting)).then_some(())
    });
}

fn name_of_extra(object: &Value) -> Option<String> {
    let (gang, pod) = (label(object, names::GANG)?, annotation(object, names::EXTRA_FOR)?);
    Some(names::derive(&format!("{gang}-extra"), pod))
}
