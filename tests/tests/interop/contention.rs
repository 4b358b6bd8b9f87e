//! More work than there is room for.

use std::time::{Duration, Instant};

use batchgate_model::{object::label, queue::Backend};
use batchgate_tests::{Cluster, ray, spark, stays, team::is_gated};
use serde_json::{Value, json};

use crate::{apply, expect_reserved, running_pods, start, start_all, team};

const JOBS: usize = 8;

/// Plays eight drivers: each makes two executors once it runs, and ends once those do. Returns how
/// many have ended when all have, or when nothing has changed for `patience`.
fn finished_of_eight(cluster: &Cluster, namespace: &str, patience: Duration) -> usize {
    for job in 0..JOBS {
        let driver = cluster.create(&spark::driver_pod(namespace, &format!("job-{job}")));
        cluster.create(&spark::conf_map(&driver, ""));
    }
    let (mut finished, mut last_change) = (0, Instant::now());
    while finished < JOBS && last_change.elapsed() < patience {
        let pods = cluster.list(batchgate_tests::kinds::POD, namespace);
        let runs = |pod: &&Value| pod["status"]["phase"] == "Running";
        for driver in pods.iter().filter(runs).filter(|pod| label(pod, "spark-role") == Some("driver")) {
            let is_its_executor =
                |pod: &&Value| pod["metadata"]["ownerReferences"][0]["uid"] == driver["metadata"]["uid"];
            let executors: Vec<_> = pods.iter().filter(is_its_executor).collect();
            if executors.is_empty() {
                (1..=2).for_each(|number| drop(cluster.create(&spark::executor_pod(driver, number))));
            } else if executors.iter().all(runs) {
                executors
                    .into_iter()
                    .chain([driver])
                    .for_each(|pod| drop(cluster.set_status(pod, &json!({"phase": "Succeeded"}))));
                (finished, last_change) = (finished + 1, Instant::now());
            }
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    finished
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn eight_jobs_on_a_cluster_that_fits_two_finish_only_with_the_label() {
    for backend in Backend::ALL {
        let cluster = start(&format!("deadlock-{backend}"));
        cluster.run_backend(backend);
        cluster.set_node_cpu(6);
        let team = team(&cluster, "labelled", backend, "6", "64Gi");
        assert_eq!(finished_of_eight(&cluster, team.name, Duration::from_secs(60)), JOBS, "on {backend}");
        cluster.namespace("unlabelled", &json!({}));
        assert_eq!(finished_of_eight(&cluster, "unlabelled", Duration::from_secs(10)), 0);
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_ray_cluster_scaled_past_its_quota_keeps_running_and_scaling_down_returns_the_quota() {
    for backend in [Backend::Kueue, Backend::Volcano] {
        let cluster = start_all("scaling", backend);
        let team = team(&cluster, "ray", backend, "4", "64Gi");
        let resource =
            apply(&team, &ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 2)]));
        let scale = |workers| {
            team.merge(&resource, &json!({"spec": {"workerGroupSpecs": [ray::group("workers", workers)]}}))
        };
        let first = running_pods(&team, 3);

        scale(5);
        let grown = running_pods(&team, 4);
        assert!(
            first.iter().all(|old| grown.iter().any(|pod| pod["metadata"]["uid"] == old["metadata"]["uid"]))
        );
        let waiting =
            || team.pods().iter().filter(|pod| is_gated(pod) || pod["spec"]["nodeName"].is_null()).count();
        batchgate_tests::eventually("all six pods", || (team.pods().len() == 6).then_some(()));
        (0..3).for_each(|_| stays("two workers wait", || waiting() == 2));

        scale(1);
        expect_reserved(&team, backend, "cpu 2, memory 2Gi");
        running_pods(&team, 2);
        scale(3);
        running_pods(&team, 4);
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn real_spark_grows_through_extras_in_client_mode_and_under_dynamic_allocation() {
    let cluster = start("growth");
    cluster.run_backend(Backend::Kueue);
    let sizes = ["--driver-memory=512m", "--executor-memory=512m"];

    let client = team(&cluster, "client", Backend::Kueue, "1", "8Gi");
    let arguments = [
        "--deploy-mode=client",
        "--conf=spark.driver.host=127.0.0.1",
        "--conf=spark.scheduler.minRegisteredResourcesRatio=0.5",
    ];
    let pi = batchgate_tests::tool("spark/examples/src/main/python/pi.py");
    let mut submit =
        client.spark_submit(client.name, "pi", &[&sizes[..], &arguments, &[&pi.to_string_lossy()]].concat());
    let released = client.follow(|_| {}, || submit.exit_code().is_some());
    assert!(submit.log().contains("Pi is roughly 3."), "{}", submit.log());
    assert_eq!(released.len(), 1, "the second executor never fits");
    expect_reserved(&client, Backend::Kueue, "nothing");

    let elastic = team(&cluster, "elastic", Backend::Kueue, "3", "8Gi");
    elastic.label("batchgate.io/dynamic-allocation", "allow");
    let arguments = [
        "--conf=spark.dynamicAllocation.enabled=true",
        "--conf=spark.dynamicAllocation.maxExecutors=4",
        spark::PI,
        "100",
    ];
    let submit = elastic.spark_submit(elastic.name, "pi", &[&sizes[..], &arguments].concat());
    assert_eq!(elastic.run_to_the_end(submit, |_| {}).len(), 3, "a driver and the two executors that fit");
    expect_reserved(&elastic, Backend::Kueue, "nothing");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_topology_aware_flavor_sends_each_pod_to_its_node() {
    let cluster = start("topology");
    let team = batchgate_tests::team::Team::on(&cluster, "topology", "kueue");
    team.label(batchgate_model::names::ROOM, "hold");
    let driver = team.submit("etl");
    team.told(&driver, "BackendNotInstalled");

    cluster.run_backend(Backend::Kueue);
    let version = cluster.kueue_kind("topologies").api_version;
    let object = |kind: &str, spec: Value| {
        json!({
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": team.name},
            "spec": spec,
        })
    };
    apply(&team, &object("Topology", json!({"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})));
    apply(
        &team,
        &object("ResourceFlavor", json!({"nodeLabels": {"pool": "local"}, "topologyName": team.name})),
    );
    cluster.set_node_cpu(6);
    cluster.create_queue(Backend::Kueue, team.name, team.name, &json!({"cpu": "99", "memory": "99Gi"}));
    team.running(&driver);
    (1..=2).for_each(|number| drop(team.create(&spark::executor_pod(&driver, number))));
    for pod in running_pods(&team, 3) {
        assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": "local", "kubernetes.io/hostname": "local"}));
    }
    team.told_that(&driver, "RoomNotAssured", "topology-aware scheduling");
    // It fits only if Kueue counts the first job's pods once.
    team.running(&team.submit("second"));
    team.stays_held(&team.submit("third"));
}
