//! One round of Spark's drivers, of spark-operator and of KubeRay. All that they know is in the cluster.

use batchgate_model::object::{self, label, text};
use batchgate_tests::{kinds, ray, team::Team};
use serde_json::{Value, json};

use crate::jobs::{self, ONE_EXECUTOR, State, has_ended, is_driver, is_running};

pub fn play(team: &Team, pods: &[Value], slow_drivers_are_up: bool) {
    for driver in pods.iter().filter(|pod| is_driver(pod)) {
        spark_driver(team, driver, pods, slow_drivers_are_up);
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

fn spark_driver(team: &Team, driver: &Value, pods: &[Value], slow_drivers_are_up: bool) {
    let state = jobs::named_in(&driver["metadata"]).map(|job| job.state);
    let is_up = slow_drivers_are_up || state != Some(State::Starting);
    if is_running(driver) && is_up && made_by(driver, pods).next().is_none() {
        ask_for(team, &jobs::executor(driver, 1));
    }
    // An executor exits once its driver has gone. Those of an evicted job are left for batchgate to delete.
    if state == Some(State::Expiring) && has_ended(driver) {
        for executor in made_by(driver, pods).filter(|pod| is_running(pod)) {
            team.set_status(executor, &json!({"phase": "Failed"}));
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
            let mut driver = team.operators_driver(application, &run(application));
            for (key, value) in application["spec"]["driver"]["labels"].as_object().into_iter().flatten() {
                driver["metadata"]["labels"][key] = value.clone();
            }
            // spark-operator fails a job whose driver is refused, so a refusal fails the test.
            team.submit_with(&driver, ONE_EXECUTOR);
            "SUBMITTED"
        }
    };
    if application["status"]["applicationState"]["state"] != state {
        team.set_status(application, &json!({"driverInfo": {}, "applicationState": {"state": state}}));
    }
}

fn ray_job(team: &Team, job: &Value, clusters: &[Value]) {
    let is_over = matches!(text(&job["status"]["jobDeploymentStatus"]), "Complete" | "Failed");
    let needs_cluster = job["spec"]["suspend"] != true && !is_over;
    match made_by(job, clusters).next() {
        Some(cluster) if !needs_cluster => delete(team, cluster),
        None if needs_cluster => {
            team.create(&ray::child(job, &format!("{}-{}", object::name(job), run(job))));
        }
        _ => {}
    }
}

fn ray_cluster(team: &Team, cluster: &Value, pods: &[Value]) {
    if cluster["spec"]["suspend"] == true {
        made_by(cluster, pods).for_each(|pod| delete(team, pod));
        return;
    }
    let workers = cluster["spec"]["workerGroupSpecs"][0]["replicas"].as_u64().expect("a number");
    for (group, wanted) in [("head", 1), ("workers", workers as usize)] {
        let present = made_by(cluster, pods).filter(|pod| label(pod, "ray.io/group") == Some(group)).count();
        for _ in present..wanted {
            ask_for(team, &ray::pod(cluster, group));
        }
    }
}

/// Spark and KubeRay ask again, in the next round, for a pod that a ResourceQuota has no room for yet.
fn ask_for(team: &Team, pod: &Value) {
    if let Err(error) = team.try_create(pod, "") {
        let why = error.to_string();
        assert!(why.contains("ResourceQuota") || why.contains("exceeded quota"), "creating {pod}: {why}");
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
