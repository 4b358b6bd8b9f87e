//! Ray resources, and synthetic pods in the shape of those that KubeRay creates.

use batchgate_model::object::{self, list};
use serde_json::{Value, json};

use crate::spark::controller;

fn template() -> Value {
    json!({
        "metadata": {},
        "spec": {
            "containers": [{"name": "ray", "image": "simulated", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}],
        },
    })
}

/// Workers of one cpu and 1Gi each.
pub fn group(name: &str, replicas: u32) -> Value {
    json!({
        "groupName": name,
        "replicas": replicas,
        "minReplicas": 0,
        "maxReplicas": 99,
        "rayStartParams": {},
        "scaleStrategy": {},
        "template": template(),
    })
}

/// A resource of any Ray kind, with a head of one cpu and 1Gi.
pub fn resource(kind: &str, namespace: &str, name: &str, groups: &[Value]) -> Value {
    let cluster =
        json!({"headGroupSpec": {"rayStartParams": {}, "template": template()}, "workerGroupSpecs": groups});
    let job = json!({"entrypoint": "python job.py", "rayClusterSpec": cluster});
    let spec = match kind {
        "RayJob" => job,
        "RayCronJob" => json!({"schedule": "* * * * *", "jobTemplate": job}),
        "RayService" => json!({"serveConfigV2": "applications: []", "rayClusterConfig": cluster}),
        _ => cluster,
    };
    json!({
        "apiVersion": "ray.io/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    })
}

/// A RayJob with one worker, which shuts its cluster down and has this `activeDeadlineSeconds`.
pub fn job_with_deadline(namespace: &str, name: &str, seconds: u32) -> Value {
    let mut job = resource("RayJob", namespace, name, &[group("workers", 1)]);
    job["spec"]["submissionMode"] = "HTTPMode".into();
    job["spec"]["shutdownAfterJobFinishes"] = true.into();
    job["spec"]["activeDeadlineSeconds"] = seconds.into();
    job
}

/// The RayCluster that a stored RayJob or RayService would make.
pub fn child(parent: &Value, name: &str) -> Value {
    let (metadata, spec) = (&parent["metadata"], &parent["spec"]);
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {
            "name": name,
            "namespace": metadata["namespace"],
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
            "ownerReferences": [controller(parent)],
        },
        "spec": spec.get("rayClusterSpec").unwrap_or(&spec["rayClusterConfig"]),
    })
}

/// A pod of a stored RayCluster: the head, or a worker of this group.
pub fn pod(cluster: &Value, group: &str) -> Value {
    let workers =
        list(&cluster["spec"]["workerGroupSpecs"]).iter().find(|workers| workers["groupName"] == group);
    let labels = json!({
        "ray.io/cluster": object::name(cluster),
        "ray.io/node-type": if workers.is_some() { "worker" } else { "head" },
        "ray.io/group": group,
    });
    owned_pod(cluster, &labels, &workers.unwrap_or(&cluster["spec"]["headGroupSpec"])["template"]["spec"])
}

/// The batch Job that submits a stored RayJob. The real Job controller makes its pod.
pub fn submitter_job(job: &Value) -> Value {
    let container = json!({
        "name": "ray-job-submitter",
        "image": "simulated",
        "env": [{"name": "RAY_JOB_SUBMISSION_ID", "value": "1"}],
        "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": object::name(job),
            "namespace": object::namespace(job),
            "labels": {"ray.io/originated-from-crd": "RayJob"},
            "ownerReferences": [controller(job)],
        },
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

fn owned_pod(owner: &Value, labels: &Value, spec: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-", object::name(owner)),
            "namespace": object::namespace(owner),
            "labels": labels,
            "ownerReferences": [controller(owner)],
        },
        "spec": spec,
    })
}
