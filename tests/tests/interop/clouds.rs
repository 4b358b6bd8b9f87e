//! How clouds hand out GPUs, through the real Kueue: ProvisioningRequests, and dynamic resource allocation.

use batchgate_model::{
    object::{self, list},
    queue::Backend,
};
use batchgate_tests::{
    eventually,
    kinds::Kind,
    playing::condition,
    ray, spark,
    team::{Team, is_gated},
};
use serde_json::{Value, json};

use crate::{apply, expect_reserved, start, team};

const KUEUE: Backend = Backend::Kueue;
const PROVISIONING_REQUEST: Kind = Kind::new("autoscaling.x-k8s.io/v1", "provisioningrequests");

fn of_kueue(team: &Team, kind: &str, spec: Value) -> Value {
    let version = team.kueue_kind("workloads").api_version;
    apply(team, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": team.name}, "spec": spec}))
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_job_starts_once_the_autoscaler_has_met_its_provisioning_request() {
    let cluster = start("provisioning");
    cluster.install_crds(&["autoscaler"]);
    cluster.run_backend(KUEUE);
    let team = team(&cluster, "gpus", KUEUE, "9", "16Gi");
    team.label(batchgate_model::names::ROOM, "hold");
    of_kueue(&team, "ProvisioningRequestConfig", json!({"provisioningClassName": "queued.example.com"}));
    let parameters =
        json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": team.name});
    let check = of_kueue(
        &team,
        "AdmissionCheck",
        json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}),
    );
    team.until(&check, "active", |check| object::holds(check, "Active"));
    let queue = cluster.get(cluster.kueue_kind("clusterqueues"), "", team.name).unwrap();
    let queue = cluster.merge(
        &queue,
        &json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": team.name}]}}}),
    );
    team.until(&queue, "known to Kueue", |now| {
        now["status"]["conditions"][0]["observedGeneration"] == queue["metadata"]["generation"]
    });

    let mut driver = spark::driver_pod(team.name, "etl");
    driver["metadata"]["annotations"] = json!({"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "600"});
    let driver = team.submit_with(&driver, "");
    let request = eventually("a ProvisioningRequest", || team.list(PROVISIONING_REQUEST, team.name).pop());
    assert_eq!(request["spec"]["parameters"], json!({"maxRunDurationSeconds": "600"}));
    assert_eq!(
        list(&request["spec"]["podSets"]).iter().map(|set| set["count"].as_u64().unwrap()).sum::<u64>(),
        3
    );
    let accepted = condition("Accepted", "True", "Accepted", "");
    let answer = |status, message| json!({"conditions": [accepted, condition("Provisioned", status, "Said", message)]});
    team.set_status(&request, &answer("False", "no capacity before noon"));
    team.told_that(&driver, "Queued", "no capacity before noon");
    team.stays_held(&driver);
    team.set_status(&request, &answer("True", ""));
    let consumes = "autoscaling.x-k8s.io/consume-provisioning-request";
    for pod in [team.running(&driver), team.running(&team.create(&spark::executor_pod(&driver, 1)))] {
        assert_eq!(object::annotation(&pod, consumes), Some(object::name(&request)));
    }
    team.told_that(&driver, "RoomNotAssured", "provisioning check");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn claimed_devices_are_charged_and_a_time_limit_stops_a_job() {
    let cluster = start("claims");
    cluster.run_kuberay(&[]);
    cluster.run_kueue(|config| {
        config["resources"]["deviceClassMappings"] =
            json!([{"name": "example.com/gpu", "deviceClassNames": ["gpu.example.com"]}]);
    });
    let team = Team::on(&cluster, "claims", "kueue");
    cluster.create_queue(
        KUEUE,
        team.name,
        team.name,
        &json!({"cpu": "9", "memory": "16Gi", "example.com/gpu": "5"}),
    );
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", "count": 2}});
    team.create(&json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": "two-gpus", "namespace": team.name},
        "spec": {"spec": {"devices": {"requests": [request]}}},
    }));
    let with_gpus = |name| {
        let mut workers = ray::group("workers", 2);
        workers["template"]["spec"]["resourceClaims"] =
            json!([{"name": "gpu", "resourceClaimTemplateName": "two-gpus"}]);
        apply(&team, &ray::resource("RayCluster", team.name, name, &[workers]))
    };
    with_gpus("first");
    expect_reserved(&team, KUEUE, "cpu 3, example.com/gpu 4, memory 3Gi");
    team.told_that(&with_gpus("second"), "Queued", "example.com/gpu");

    let mut driver = spark::driver_pod(team.name, "brief");
    driver["metadata"]["labels"]["kueue.x-k8s.io/max-exec-time-seconds"] = "3".into();
    let driver = team.submit_with(&driver, "");
    team.until(&driver, "failed", |driver| driver["status"]["phase"] == "Failed");
    assert!(team.told(&driver, "TimeLimitReached").contains("time limit of 3s"));

    // A RayCluster has no end of its own, so Kueue deactivates its Workload. Its new pods are held.
    let mut endless = ray::resource("RayCluster", team.name, "endless", &[ray::group("workers", 1)]);
    endless["metadata"]["labels"] = json!({"kueue.x-k8s.io/max-exec-time-seconds": "3"});
    let endless = apply(&team, &endless);
    team.told(&endless, "TimeLimitReached");
    team.told(&endless, "Deactivated");
    eventually("its head and its worker to be held", || {
        let pods = team.pods();
        let own = pods.iter().filter(|pod| object::label(pod, "ray.io/cluster") == Some("endless"));
        own.map(is_gated).eq([true, true]).then_some(())
    });
}
