//! One round of Spark's drivers, of spark-operator and of KubeRay. All that they know is in the cluster.

use batchgate_model::object::{self, label, text};
use batchgate_tests::{kinds, ray, spark, team::Team};
use serde_json::{Value, json};

use crate::jobs::{ONE_EXECUTOR, is_driver, is_running};

pub fn play(team: &Team, pods: &[Value]) {
    for driver in pods.iter().filter(|pod| is_driver(pod) && is_running(pod)) {
        if made_by(driver, pods).next().is_none() {
            team.create(&spark::executor_pod(driver, 1));
        }
    }
    for application in team.list(kinds::SPARK_APPLICATION, team.name) {
        spark_application(team, &application, pods);
    }

    let clusters = team.list(kinds::RAY_CLUSTER, team.name);
    clusters.iter().for_each(|cluster| ray_cluster(team, cluster, pods));
    for job in team.list(kinds::RAY_JOB, team.name) {
        ray_job(team, &job, &clusters);
    }
    // The garbage collector would do this, but takes up to half a minute to learn of a new kind.
    for pod in pods.iter().filter(|pod| label(pod, "ray.io/cluster").is_some()) {
        if !clusters.iter().any(|cluster| is_made_by(cluster, pod)) {
            delete(team, pod);
        }
    }
}

fn spark_application(team: &Team, application: &Value, pods: &[Value]) {
    let driver = pods.iter().find(|pod| object::name(pod) == format!("{}-driver", object::name(application)));
    let state = match driver {
        _ if application["spec"]["suspend"] == true => {
            driver.inspect(|driver| delete(team, driver));
            "SUSPENDED"
        }
        Some(driver) if driver["status"]["phase"] == "Succeeded" => "COMPLETED",
        Some(driver) if is_running(driver) => "RUNNING",
        Some(_) => "SUBMITTED",
        None => {
            team.submit_with(&team.operators_driver(application, &run(application)), ONE_EXECUTOR);
            "SUBMITTED"
        }
    };
    if application["status"]["applicationState"]["state"] != state {
        team.set_status(application, &json!({"driverInfo": {}, "applicationState": {"state": state}}));
    }
}

fn ray_job(team: &Team, job: &Value, clusters: &[Value]) {
    let needs_cluster =
        job["spec"]["suspend"] != true && text(&job["status"]["jobDeploymentStatus"]) != "Complete";
    match made_by(job, clusters).next() {
        Some(cluster) if !needs_cluster => delete(team, cluster),
        None if needs_cluster => {
            team.create(&ray::child(job, &format!("{}-{}", object::name(job), run(job))));
        }
        _ => {}
    }
}

fn ray_cluster(team: &Team, cluster: &Value, pods: &[Value]) {
    let workers = cluster["spec"]["workerGroupSpecs"][0]["replicas"].as_u64().expect("a number");
    for (group, wanted) in [("head", 1), ("workers", workers as usize)] {
        let present = made_by(cluster, pods).filter(|pod| label(pod, "ray.io/group") == Some(group)).count();
        for _ in present..wanted {
            team.create(&ray::pod(cluster, group));
        }
    }
}

/// Tells a job's runs apart: resuming it changes its spec.
fn run(job: &Value) -> String {
    job["metadata"]["generation"].to_string()
}

fn is_made_by(owner: &Value, object: &Value) -> bool {
    object::controller(object).is_some_and(|reference| reference.uid == object::uid(owner))
}

fn made_by<'a>(owner: &Value, objects: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(|object| is_made_by(owner, object))
}

fn delete(team: &Team, object: &Value) {
    if let Err(error) = team.send("DELETE", &team.path(object), &Value::Null) {
        assert!(error.is_not_found(), "deleting {}: {error}", object::name(object));
    }
}
