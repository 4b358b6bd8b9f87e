//! Which jobs are parked for their deadline.

use batchgate_model::{kind::parking, names, write::Verb};
use serde_json::{Value, json};

fn job(kind: &str, spec: &Value, deployment: &str) -> Value {
    let status = json!({"jobDeploymentStatus": deployment});
    json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec, "status": status})
}

#[test]
fn either_deadline_counts_but_only_in_a_ray_job_that_can_be_suspended() {
    for field in ["activeDeadlineSeconds", "preRunningDeadlineSeconds"] {
        let spec = json!({field: 60, "shutdownAfterJobFinishes": true});
        assert!(parking::has_deadline(&job("RayJob", &spec, "")));
        assert!(!parking::has_deadline(&job("RayCluster", &spec, "")));
        assert!(!parking::has_deadline(&job("RayJob", &json!({field: 60}), "")));
    }
    assert!(!parking::has_deadline(&job("RayJob", &json!({"shutdownAfterJobFinishes": true}), "")));
}

#[test]
fn a_job_whose_entrypoint_may_have_run_is_not_parked_again() {
    for (deployment, is_parked) in
        [("Initializing", true), ("Waiting", false), ("Running", false), ("Failed", false)]
    {
        let write = parking::park_for_deadline(&job("RayJob", &json!({}), deployment), "gang");
        assert_eq!(write.is_some(), is_parked, "{deployment}");
    }
}

#[test]
fn a_job_that_is_parked_again_keeps_the_size_of_its_pods_until_it_is_edited() {
    let mut job = job("RayJob", &json!({"entrypoint": "a"}), "Initializing");
    assert!(!parking::was_sized_by_its_pods(&job));
    let Verb::Patch(patch) = parking::park_for_deadline(&job, "gang").unwrap().verb else {
        panic!("no patch")
    };
    job["metadata"]["annotations"][names::JOB_DIGEST] =
        patch["metadata"]["annotations"][names::JOB_DIGEST].clone();
    job["spec"]["suspend"] = patch["spec"]["suspend"].clone();
    assert!(parking::was_sized_by_its_pods(&job));
    job["spec"]["entrypoint"] = "b".into();
    assert!(!parking::was_sized_by_its_pods(&job));
}
