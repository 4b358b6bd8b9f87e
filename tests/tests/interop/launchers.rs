//! SparkConnect, RayCronJob and Apache's two kinds, under their real operators and the real Kueue.

use batchgate_model::{
    names,
    object::{self, label, text},
    queue::Backend,
};
use batchgate_tests::{
    Cluster, apache, connect, ray, spark, stays,
    team::{SLOW, Team, gang, is_gated, requests},
    within,
};
use serde_json::{Value, json};

use crate::{apply, expect_reserved, running_pods, team, workloads};

const KUEUE: Backend = Backend::Kueue;

fn start(name: &str, run_operator: impl FnOnce(&Cluster)) -> Cluster {
    let cluster = Cluster::start(&format!("interop/{name}"));
    run_operator(&cluster);
    cluster.run_backend(KUEUE);
    cluster
}

/// Takes 3 cpu of the team's queue until it is ended.
fn in_the_way(team: &Team) -> Value {
    team.running(&team.submit("first"))
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_spark_connect_waits_and_runs_as_one_gang() {
    let cluster = start("connect", |cluster| cluster.run_spark_operator(&[]));
    let team = team(&cluster, "connect", KUEUE, "4", "8Gi");
    let first = in_the_way(&team);
    let mut resource = connect::resource(team.name, "sql", 2);
    let sidecar =
        json!({"name": "logs", "image": "logs", "resources": {"limits": {"cpu": "100m", "memory": "32Mi"}}});
    let containers = json!([{"name": "spark-kubernetes-executor", "image": spark::IMAGE}, sidecar]);
    resource["spec"]["image"] = spark::IMAGE.into();
    resource["spec"]["sparkConf"] = json!({"spark.ui.enabled": "false"});
    resource["spec"]["executor"] =
        json!({"instances": 2, "memory": "512m", "template": {"spec": {"containers": containers}}});
    let mut elastic = resource.clone();
    let resource = apply(&team, &resource);
    elastic["metadata"]["name"] = "elastic".into();
    elastic["spec"]["dynamicAllocation"] = json!({"enabled": true, "maxExecutors": 3});
    assert!(team.refusal(&elastic).contains("a gang needs a fixed size"));

    team.told(&resource, "Queued");
    team.end(&first, "Succeeded");
    let pods = running_pods(&team, 3);
    within(SLOW, "both executors to register", || {
        (team.pod_log(team.name, "sql-server").matches("Registered executor").count() == 2).then_some(())
    });
    assert!(pods.iter().all(|pod| gang(pod) == gang(&pods[0])));
    assert_eq!(
        (requests(&pods).to_string().as_str(), workloads(&team).len()),
        ("cpu 2700m, memory 2880Mi", 1)
    );
    expect_reserved(&team, KUEUE, "cpu 2700m, memory 2880Mi");
    team.delete(&resource);
    expect_reserved(&team, KUEUE, "nothing");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_ray_cron_job_runs_in_the_queue_of_its_label() {
    let cluster = start("cron", |cluster| cluster.run_kuberay(&["--feature-gates=RayCronJob=true"]));
    let team = Team::on(&cluster, "cron", KUEUE.name());
    cluster.create_queue(KUEUE, team.name, "nights", &json!({"cpu": "3", "memory": "8Gi"}));
    let mut cron = ray::resource("RayCronJob", team.name, "nightly", &[ray::group("workers", 1)]);
    cron["metadata"]["labels"] = json!({names::QUEUE: "nights"});
    apply(&team, &cron);
    let pods = running_pods(&team, 3);
    assert!(pods.iter().all(|pod| label(pod, names::QUEUE) == Some("nights")));
    expect_reserved(&team, KUEUE, &requests(&pods).to_string());
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn apaches_operator_runs_an_application_and_a_cluster_as_gangs() {
    let cluster = start("apache", |cluster| cluster.run_apache_operator(&["application", "cluster"]));
    let team = Team::on(&cluster, "application", KUEUE.name());
    cluster.create_queue(KUEUE, team.name, "own", &json!({"cpu": "2", "memory": "8Gi"}));
    let conf = json!({
        "spark.kubernetes.container.image": spark::IMAGE,
        "spark.kubernetes.authenticate.driver.serviceAccountName": "spark",
        "spark.executor.instances": "1",
        "spark.executor.memory": "2g",
        "spark.ui.enabled": "false",
    });
    let mut manifest = apache::application(team.name, "pi", &conf);
    manifest["metadata"]["labels"] = json!({names::QUEUE: "own"});
    (manifest["spec"]["jars"], manifest["spec"]["pyFiles"]) = (Value::Null, spark::PI.into());
    manifest["spec"]["applicationTolerations"] = json!({"resourceRetainPolicy": "Always"});
    let sidecar = json!({"name": "logs", "image": "logs", "resources": {"limits": {"memory": "32Mi"}}});
    manifest["spec"]["executorSpec"] =
        json!({"podTemplateSpec": {"spec": {"containers": [{"name": "spark"}, sidecar]}}});
    let application = apply(&team, &manifest);
    let state = || {
        let now = team.reread(&application).unwrap_or_default();
        text(&now["status"]["currentState"]["currentStateSummary"]).to_owned()
    };
    let want = "cpu 2, memory 4332Mi";
    expect_reserved(&team, KUEUE, want);
    let pods = team.follow(|_| {}, || state().starts_with("Terminated"));
    assert!(team.pod_log(team.name, "pi-0-driver").contains("Pi is roughly 3."));
    assert_eq!((pods.len(), requests(&pods).to_string().as_str()), (2, want));
    assert!(team.told(&application, "Admitted").contains("queue own"));
    expect_reserved(&team, KUEUE, "nothing");
    let file = cluster.folder().join("pi.json");
    std::fs::write(&file, manifest.to_string()).unwrap();
    assert!(cluster.batchgate(&["explain", "-f", &file.to_string_lossy()]).contains("4332Mi"));

    let team = crate::team(&cluster, "cluster", KUEUE, "4", "8Gi");
    let first = in_the_way(&team);
    let resource = apply(&team, &apache::cluster(team.name, "shared", 2));
    team.told(&resource, "Queued");
    stays("its pods are held", || {
        team.pods().iter().all(|pod| is_gated(pod) || object::uid(pod) == object::uid(&first))
    });
    team.end(&first, "Succeeded");
    assert_eq!(requests(&running_pods(&team, 3)).to_string(), "cpu 3, memory 3Gi");
    expect_reserved(&team, KUEUE, "cpu 3, memory 3Gi");
    team.delete(&resource);
    expect_reserved(&team, KUEUE, "nothing");
}
