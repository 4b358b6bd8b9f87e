//! The objects that a release stored, one to a line. `make test-upgrade RECORD=VERSION` records them again.

use std::fs;

use batchgate_model::{
    names,
    object::{self, annotation, label, list, text},
};
use batchgate_tests::{
    eventually,
    kinds::{self, Kind},
    spark,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{
    COMPONENTS,
    in_place::{HOME, PLACEHOLDERS},
    jobs::has_ended,
    site::Site,
    time_limits,
};

/// In the order in which they are restored.
const KINDS: [Kind; 7] = [
    kinds::SPARK_APPLICATION,
    kinds::RAY_JOB,
    kinds::RAY_CLUSTER,
    kinds::POD,
    kinds::CONFIG_MAP,
    kinds::WORKLOAD,
    kinds::POD_GROUP,
];
const SERVICE_ACCOUNT: Kind = Kind::new("v1", "serviceaccounts");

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

/// Writes each object after all that it refers to, and held pods in the order in which they wait. Pods that have a
/// node come before those that wait for one, or the scheduler would give their places away during a restore.
pub fn record(site: &Site) {
    let mut objects: Vec<Value> = Vec::new();
    for kind in KINDS {
        let namespaces = site.namespaces().map(|namespace| namespace.name).chain([PLACEHOLDERS]);
        let mut found: Vec<_> = namespaces.flat_map(|namespace| site.list(kind, namespace)).collect();
        found.sort_by_key(|object| {
            let metadata = &object["metadata"];
            let version = text(&metadata["resourceVersion"]).parse::<u64>().ok();
            (
                object["spec"]["nodeName"].is_null(),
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
    // This account owns the ConfigMaps that the controller writes.
    objects.extend(site.get(SERVICE_ACCOUNT, HOME, "batchgate-controller"));
    let maps = site.list(kinds::CONFIG_MAP, HOME);
    objects.extend(maps.into_iter().filter(|map| object::name(map) != "batchgate-config"));
    let lines: String = objects.into_iter().map(|object| compact(object).to_string() + "\n").collect();
    fs::write(site.release.recording(), lines).expect("the recording can be written");
}

fn compact(mut object: Value) -> Value {
    let is_pod = object["kind"] == "Pod";
    // A placeholder's spec is the release's own work, so it is kept whole.
    let has_default_spec = is_pod && object::namespace(&object) != PLACEHOLDERS;
    for (at, fields) in DEFAULTS.into_iter().filter(|(at, _)| has_default_spec || *at == "/metadata") {
        let parent = object.pointer_mut(at).and_then(Value::as_object_mut).expect("a mapping");
        parent.retain(|field, _| !fields.contains(&field.as_str()));
    }
    if has_default_spec {
        for (field, key, prefix) in
            [("volumes", "name", "kube-api-access-"), ("tolerations", "key", "node.kubernetes.io/")]
        {
            let items = object["spec"][field].as_array_mut().expect("a list");
            items.retain(|item| !text(&item[key]).starts_with(prefix));
        }
    }
    // The node reports on the others again.
    if is_pod && !has_ended(&object) {
        object.as_object_mut().expect("a mapping").remove("status");
    }
    object
}

/// For a cluster with no batchgate, whose webhook would mark the pods anew.
///
/// The API server gives each object a new uid. That replaces the old one wherever it appears, and so do
/// the names that batchgate derives from it.
pub fn restore(site: &Site) {
    for namespace in [HOME, PLACEHOLDERS] {
        if site.get(kinds::NAMESPACE, "", namespace).is_none() {
            site.kubectl(&["create", "namespace", namespace, "--save-config"]);
        }
    }
    eventually("the placeholders' account", || site.get(SERVICE_ACCOUNT, PLACEHOLDERS, "default"));
    let now = Timestamp::now();
    let mut renamed: Vec<(String, String)> = Vec::new();
    for line in fs::read_to_string(site.release.recording()).expect("the recording can be read").lines() {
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
        time_limits::set_clock(&mut object, now);

        let stored = site.create(&object);
        if !object["status"].is_null() && stored["status"] != object["status"] {
            site.set_status(&stored, &object["status"]);
        }
        renamed.push((object::uid(&recorded).to_owned(), object::uid(&stored).to_owned()));
        if matches!(text(&object["kind"]), "SparkApplication" | "RayJob" | "RayCluster") {
            let gang = |job: &Value| names::derive(object::name(job), object::uid(job));
            renamed.push((gang(&recorded), gang(&stored)));
        }
    }
    eventually("the node to report on its pods", || {
        let is_starting =
            |pod: &Value| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending";
        (!site.list(kinds::POD, "").iter().any(is_starting)).then_some(())
    });
}

/// Leaves the namespaces empty and the cluster with no batchgate, for the next release's objects.
pub fn clear(site: &Site) {
    for component in COMPONENTS {
        site.kill(component);
    }
    let delete_all = |kind: Kind, namespace: &str| {
        site.send("DELETE", &kind.path(namespace), &Value::Null).expect("the objects are deleted");
    };
    for kind in kinds::WEBHOOKS {
        delete_all(kind, "");
    }
    for kind in [kinds::CONFIG_MAP, kinds::SECRET, kinds::LEASE, SERVICE_ACCOUNT] {
        delete_all(kind, HOME);
    }
    for namespace in site.namespaces() {
        for kind in KINDS.into_iter().chain([kinds::EVENT]) {
            delete_all(kind, namespace.name);
        }
    }
    eventually("the pods to go", || site.list(kinds::POD, "").is_empty().then_some(()));
    site.wait_until_left_alone(&spark::driver_pod("builtin", "probe"));
}

fn name_of_extra(object: &Value) -> Option<String> {
    let (gang, pod) = (label(object, names::GANG)?, annotation(object, names::EXTRA_FOR)?);
    Some(names::derive(&format!("{gang}-extra"), pod))
}
