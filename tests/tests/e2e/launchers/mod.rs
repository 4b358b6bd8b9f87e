//! The ways to start a job besides `spark-submit`, a Kubeflow SparkApplication and KubeRay's three usual kinds.
//! These tests play the launchers.

mod apache;
mod connect;

use batchgate_model::{
    names,
    object::{self, annotation, label},
};
use batchgate_tests::{
    eventually, kinds, ray, spark,
    team::{Team, requests},
};
use serde_json::{Value, json};

use crate::{kueue, real_spark::ONE_AT_A_TIME};

/// A namespace on a built-in queue that a job of 3 cpu fills. Returns that job's driver too.
fn full_queue(name: &str) -> (Team<'_>, Value) {
    let team = crate::team(name, "builtin");
    team.set_capacity(name, &json!({"cpu": 3}));
    let first = team.running(&team.submit("first"));
    (team, first)
}

#[test]
fn a_job_that_waits_is_told_which_timeout_of_its_launcher_to_raise() {
    let (team, _) = full_queue("launcher-timeouts");
    for (app, key, setting) in [
        ("kyuubi", "kyuubi-unique-tag", "kyuubi.session.engine.initialize.timeout"),
        ("livy", "spark-app-tag", "livy.rsc.server.connect.timeout"),
        ("airflow", "spark_kubernetes_operator", "startup_timeout_seconds"),
    ] {
        let mut driver = spark::driver_pod(team.name, app);
        driver["metadata"]["labels"][key] = "True".into();
        let note = team.told(&team.submit_with(&driver, ""), "Queued");
        assert!(note.starts_with("Waiting") && note.ends_with(&format!("{setting}.")), "{note}");
    }
    assert!(!team.told(&team.submit("plain"), "Queued").contains("raise"));
}

#[test]
fn a_job_that_waits_for_a_resource_quota_is_told_of_its_launchers_timeout_too() {
    let (team, _) = full_queue("launcher-limited");
    team.limit_cpu(10);
    let labels = json!({"spark_kubernetes_operator": "True"});
    let job = team.create(&team.application("etl", &json!({"driver": {"labels": labels}})));
    let mut driver = team.operators_driver(&job, "1");
    driver["metadata"]["labels"]["spark_kubernetes_operator"] = "True".into();
    team.submit_with(&driver, "");
    assert!(team.told(&job, "Queued").contains("startup_timeout_seconds"));
}

#[test]
fn real_spark_with_a_local_master_and_a_small_heap_reserves_one_pod_and_finishes() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = crate::team("driver-only", "kueue");
    let arguments = [
        "--conf=spark.kubernetes.driver.master=local[1]",
        "--conf=spark.testing.reservedMemory=1",
        "--driver-memory=300m",
        "--executor-memory=100m",
        spark::PI,
    ];
    let submit = team.spark_submit(team.name, "pi", &arguments);
    let workload = kueue::admit(&team, &team.first_pod());
    let pods = team.run_to_the_end(submit, |_| {});
    assert_eq!(kueue::reserved(&workload), format!("{}, pods {}", requests(&pods), pods.len()));
    assert_eq!(kueue::reserved(&workload), "cpu 1, memory 684Mi, pods 1");
}

/// A stored RayCronJob with our labels, and the RayJob that KubeRay makes of it.
fn cron_run(team: &Team) -> Value {
    let mut cron = ray::resource("RayCronJob", team.name, "nightly", &[ray::group("gpu", 1)]);
    let template = &mut cron["spec"]["jobTemplate"];
    template["shutdownAfterJobFinishes"] = true.into();
    template["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]
        ["nvidia.com/gpu"] = "1".into();
    cron["metadata"]["labels"] =
        json!({names::QUEUE: "nights", names::PRIORITY_CLASS: team.name, names::RAPIDS: "default"});
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": team.name}, "value": 7});
    team.create(&class);
    let cron = team.create(&cron);
    let mut run = ray::resource("RayJob", team.name, "nightly-1", &[]);
    run["metadata"]["ownerReferences"] = json!([spark::controller(&cron)]);
    run["spec"] = cron["spec"]["jobTemplate"].clone();
    team.create(&run)
}

#[test]
fn a_run_of_a_ray_cron_job_has_the_crons_queue_priority_and_rapids_profile() {
    let team = crate::team("cron", "kueue");
    let run = cron_run(&team);
    let cluster = team.create(&ray::child(&run, "nightly-1-abc"));
    let [head, worker] = ["head", "gpu"].map(|group| team.create(&ray::pod(&cluster, group)));
    assert_eq!(
        (label(&worker, names::QUEUE), annotation(&head, names::PRIORITY_CLASS)),
        (Some("nights"), Some("cron"))
    );
    assert!(worker["spec"]["tolerations"].to_string().contains("nvidia.com/gpu"));
    let workload = team.reservation(kinds::WORKLOAD, &head);
    assert_eq!(
        (&workload["spec"]["queueName"], &workload["spec"]["priority"]),
        (&json!("nights"), &json!(7))
    );
    assert_eq!(object::controller(&workload).unwrap().uid, object::uid(&run));
}

#[test]
fn a_parked_run_of_a_ray_cron_job_waits_in_the_crons_queue() {
    let team = crate::team("cron-parked", "kueue");
    team.limit_cpu(10);
    assert_eq!(cron_run(&team)["spec"]["suspend"], true);
    let workload = eventually("a Workload", || team.list(kinds::WORKLOAD, team.name).pop());
    assert_eq!(
        (&workload["spec"]["queueName"], &workload["spec"]["priority"]),
        (&json!("nights"), &json!(7))
    );
}

#[test]
fn on_volcano_a_spark_connect_and_a_spark_cluster_each_have_one_group() {
    use batchgate_tests::{apache, connect};
    let team = crate::team("launchers-volcano", "volcano");
    crate::volcano::create_queue(&team, &json!({"cpu": "8"}));
    let server = team.create(&connect::server(&team.create(&connect::resource(team.name, "sql", 2)), ""));
    let cluster = team.create(&apache::cluster(team.name, "shared", 2));
    apache::stateful_sets(&cluster).iter().for_each(|set| _ = team.create(set));
    let worker = eventually("a worker", || team.get(kinds::POD, team.name, "shared-worker-1"));
    for (pod, together, cpu) in [(server, 1, "2500m"), (worker, 3, "3")] {
        let spec = &team.reservation(kinds::POD_GROUP, &pod)["spec"];
        assert_eq!((&spec["minMember"], &spec["minResources"]["cpu"]), (&json!(together), &json!(cpu)));
        assert_eq!(team.released(&pod)["spec"]["schedulerName"], "volcano");
    }
}
