//! What Kueue and the operators need of us beyond a size.

use batchgate_model::{
    names,
    object::{self, label, list},
    queue::kueue::{API_VERSION, JOB_UID_LABEL},
};
use batchgate_tests::{Client, kinds, ray, spark, team::is_gated};
use serde_json::json;

use crate::kueue::{admission, admit, condition};

#[test]
fn a_workload_carries_the_jobs_time_limit_claims_and_provisioning_parameters() {
    let team = crate::team("carried", "kueue");
    let (claims, parameter) = (
        json!([{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]),
        "provreq.kueue.x-k8s.io/maxRunDurationSeconds",
    );
    let mut cluster = ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 1)]);
    cluster["metadata"]["labels"] = json!({"kueue.x-k8s.io/max-exec-time-seconds": "90"});
    cluster["metadata"]["annotations"] = json!({parameter: "600", "example.com/secret": "no"});
    cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["resourceClaims"] =
        json!([claims[0], {"name": "shared", "resourceClaimName": "one-for-all"}]);
    std::fs::write(team.folder().join("carried.json"), cluster.to_string()).unwrap();
    let said = team.call(&batchgate_tests::tool("env/bin/kubectl"), &["create", "-f", "carried.json"]).stderr;
    assert!(
        String::from_utf8_lossy(&said)
            .contains(r#"does not count the devices of resourceClaims entry "shared""#)
    );
    let cluster = team.reread(&cluster).unwrap();
    let workload = team.reservation(kinds::WORKLOAD, &team.create(&ray::pod(&cluster, "head")));
    assert_eq!(workload["spec"]["maximumExecutionTimeSeconds"], 90);
    assert_eq!(
        [parameter, "example.com/secret"].map(|key| object::annotation(&workload, key)),
        [Some("600"), None]
    );
    let workers = &workload["spec"]["podSets"][1]["template"];
    assert_eq!(workers["spec"]["resourceClaims"], claims);
    let metadata = json!({"name": "copy", "namespace": team.name});
    team.create(
        &json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": workers}),
    );

    let check = json!({"name": "nodes", "state": "Pending", "message": "zone is out of stock", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let reserved = [condition("QuotaReserved", "True", "QuotaReserved", "")];
    let status = json!({"admission": admission(&workload, &json!({})), "conditions": reserved, "admissionChecks": [check]});
    team.set_status(&workload, &status);
    team.told_that(&cluster, "Queued", "nodes: zone is out of stock");
}

#[test]
fn a_backend_that_does_not_count_claims_says_so() {
    let team = crate::builtin::team("claims");
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]);
    // Before Kubernetes 1.34 the API server drops the field.
    let driver = team.submit_with(&driver, "");
    if !list(&driver["spec"]["resourceClaims"]).is_empty() {
        assert!(team.told(&driver, "DevicesNotCounted").contains("builtin backend does not count"));
    } else {
        println!("Not run: this Kubernetes has no dynamic resource allocation.");
    }
}

#[test]
fn a_cluster_inside_another_resource_that_kueue_has_claimed_is_kueues() {
    let team = crate::team("wrapped", "kueue");
    let uid = "0b0c6f0e-0000-4000-8000-000000000001";
    let mut job = ray::resource("RayJob", team.name, "train", &[]);
    job["metadata"]["ownerReferences"] = json!([{"apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper", "name": "all", "uid": uid, "controller": true}]);
    let cluster = team.create(&ray::child(&team.create(&job), "train-1"));
    let template = &cluster["spec"]["headGroupSpec"]["template"];
    team.create(&json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": {"name": "appwrapper-all", "namespace": team.name, "labels": {JOB_UID_LABEL: uid}},
        "spec": {"podSets": [{"name": "head", "count": 2, "template": template}]},
    }));
    let head = team.create(&ray::pod(&cluster, "head"));
    assert!(!is_gated(&head) && label(&head, names::GANG).is_none());
}

#[test]
fn an_evicted_ray_job_that_has_ended_with_no_head_finishes_its_workload() {
    let team = crate::team("headless", "kueue");
    let job = team.create(&ray::resource("RayJob", team.name, "train", &[]));
    let head = team.create(&ray::pod(&team.create(&ray::child(&job, "train-1")), "head"));
    let workload = admit(&team, &head);
    team.running(&head);
    crate::eviction::evict(&team, &workload);
    team.gone(&head);
    crate::eviction::requeued(&team, &workload);
    team.set_status(&job, &json!({"jobDeploymentStatus": "Failed"}));
    let finished =
        team.until(&workload, "finished", |workload| batchgate_model::object::holds(workload, "Finished"));
    assert!(finished["status"].to_string().contains("The job failed"), "{finished}");
}

/// The local cluster enforces the rights for ownerReferences, as OpenShift does.
#[test]
fn an_operator_with_no_right_to_finalizers_can_create_its_driver() {
    let team = crate::builtin::team("no-finalizers");
    let application = team.create(&team.application("etl", &json!({})));
    let operator = Client::new(&team.kubeconfig_of(team.name, "spark"));
    let mut driver = team.operators_driver(&application, "1");
    assert_eq!(
        operator.try_create(&driver, "&dryRun=All").unwrap()["metadata"]["ownerReferences"],
        json!([spark::controller(&application)])
    );
    driver["metadata"]["ownerReferences"] = json!([spark::controller(&application)]);
    driver["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
    assert!(operator.refusal(&driver).contains("cannot set blockOwnerDeletion"));
}

#[test]
fn only_a_driver_of_spark_4_2_or_later_is_made_to_wait_out_an_outage() {
    let team = crate::builtin::team("patient");
    let variable = |value| json!([{"name": "KUBERNETES_REQUEST_RETRY_BACKOFFLIMIT", "value": value}]);
    for (version, own, want) in [
        ("4.1.3", json!(null), json!(null)),
        ("4.2.0", json!(null), variable("30")),
        ("4.3.0", variable("1"), variable("1")),
    ] {
        let mut driver = spark::driver_pod(team.name, "etl");
        driver["metadata"]["labels"]["spark-version"] = version.into();
        driver["spec"]["containers"][0]["env"] = own;
        assert_eq!(
            team.try_create(&driver, "&dryRun=All").unwrap()["spec"]["containers"][0]["env"],
            want,
            "{version}"
        );
    }
}
