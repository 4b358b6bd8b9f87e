//! Apache's two kinds, SparkConnect, and drivers that need no executors or only a small heap.

use serde_json::json;

use crate::{application, assert_rejected, manifest, submit, total};

fn resource(api_version: &str, kind: &str, spec: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}, spec: {{{spec}}}}}")
}

fn apache(kind: &str, spec: &str) -> String {
    resource("spark.apache.org/v1", kind, &format!("runtimeVersions: {{sparkVersion: 4.0.1}}, {spec}"))
}

#[test]
fn apaches_application_is_sized_from_its_conf_its_language_and_its_templates() {
    let template = "podTemplateSpec: {spec: {containers: [{name: logs, resources: {limits: {memory: 64Mi}}}, {name: main}]}}";
    let named = "sparkConf: {spark.kubernetes.executor.podTemplateContainerName: main}";
    for (spec, want) in [
        ("jars: a.jar".to_owned(), total(3, "3", "4224Mi")),
        ("pyFiles: a.zip".to_owned(), total(3, "3", "4299Mi")),
        (
            "jars: a.jar, pyFiles: a.py, sparkConf: {spark.executor.instances: 5}".to_owned(),
            total(6, "6", "8448Mi"),
        ),
        (format!("executorSpec: {{{template}}}, {named}"), total(3, "3", "4352Mi")),
        (format!("executorSpec: {{{template}}}"), total(3, "3", "4224Mi")),
        // Kubeflow's fields mean nothing to this operator.
        ("executor: {instances: 9}".to_owned(), total(3, "3", "4224Mi")),
        ("sparkConf: {spark.master: 'spark://shared-master-svc:7077'}".to_owned(), total(1, "1", "1408Mi")),
        ("sparkConf: {spark.master: 'mesos://a:5050'}".to_owned(), total(1, "1", "1408Mi")),
        ("sparkConf: {spark.master: 'k8s://https://a'}".to_owned(), total(3, "3", "4224Mi")),
        (
            "sparkConf: {spark.master: 'local[2]', spark.dynamicAllocation.enabled: true}".to_owned(),
            total(1, "1", "1408Mi"),
        ),
        ("mainClass: org.apache.spark.deploy.history.HistoryServer".to_owned(), total(1, "1", "1408Mi")),
    ] {
        assert_eq!(manifest(&[], &apache("SparkApplication", &spec))["total"], want, "{spec}");
    }
    let elastic = apache("SparkApplication", "sparkConf: {spark.dynamicAllocation.enabled: 'TRUE'}");
    assert_rejected(&manifest(&[], &elastic), "spec.sparkConf \"spark.dynamicAllocation.enabled\"");
    assert_eq!(
        manifest(&[], &apache("SparkApplication", "deploymentMode: ClientMode"))["verdict"],
        "skipped"
    );
}

#[test]
fn a_spark_cluster_is_its_master_and_the_workers_that_it_starts_with() {
    let workers = "workerSpec: {statefulSetSpec: {template: {spec: {containers: [{name: worker, resources: {limits: {cpu: 2, memory: 1Gi}}}]}}}}";
    for ([first, least, most], want) in [
        ([3, 3, 3], total(4, "6", "3Gi")),
        ([1, 2, 5], total(3, "4", "2Gi")),
        ([3, 0, 0], total(4, "6", "3Gi")),
    ] {
        let counts = format!("initWorkers: {first}, minWorkers: {least}, maxWorkers: {most}");
        let spec = format!("clusterTolerations: {{instanceConfig: {{{counts}}}}}, {workers}");
        let entry = manifest(&[], &apache("SparkCluster", &spec));
        assert_eq!(
            (&entry["total"], entry["messages"].to_string().contains("autoscaler")),
            (&want, least < most)
        );
    }
    assert!(
        manifest(&[], &apache("SparkCluster", ""))["messages"]
            .to_string()
            .contains("the master asks for no cpu")
    );
    let foreign = apache("SparkCluster", "sparkConf: {spark.kubernetes.scheduler.name: yunikorn}");
    assert_rejected(&manifest(&[], &foreign), "spec.sparkConf \"spark.kubernetes.scheduler.name\"");
}

#[test]
fn a_spark_connects_server_has_only_the_requests_of_its_template() {
    let connect =
        |spec: &str| manifest(&[], &resource("sparkoperator.k8s.io/v1alpha1", "SparkConnect", spec));
    let template = "template: {spec: {containers: [{name: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]}}";
    let entry = connect(&format!(
        "server: {{cores: 4, memory: 8g, {template}}}, executor: {{instances: 3, cores: 2}}"
    ));
    assert_eq!((&entry["total"], &entry["messages"]), (&total(4, "7", "5248Mi"), &json!([])));
    assert_eq!(entry["roles"][0]["name"], "server");

    let bare = connect(
        "server: {cores: 4}, sparkConf: {spark.executor.instances: 1, spark.kubernetes.driver.limit.cores: 1}",
    );
    assert_eq!(bare["total"], total(2, "1", "1408Mi"));
    assert!(bare["messages"].to_string().contains("asks for no cpu or memory"));
    assert_rejected(&connect("dynamicAllocation: {enabled: true}"), "spec.dynamicAllocation.enabled");
}

#[test]
fn a_driver_with_a_local_master_reserves_no_executors_and_gets_no_rapids() {
    let local = "--conf=spark.kubernetes.driver.master=local[4]";
    let entry = submit(&["--rapids", "default"], &[local, "--num-executors=9", "a.jar"]).entry();
    assert_eq!((&entry["total"], &entry["sparkConf"]), (&total(1, "1", "1408Mi"), &json!({})));
    for spec in
        ["driver: {kubernetesMaster: 'local[2]'}", "mainClass: org.apache.spark.deploy.history.HistoryServer"]
    {
        let entry = manifest(&[], &application(spec));
        assert_eq!(entry["total"], total(1, "1", "1408Mi"));
        assert!(!entry["messages"].to_string().contains("instances"), "{entry}");
    }
    let remote = "--conf=spark.kubernetes.driver.master=https://kubernetes.default.svc";
    assert_eq!(submit(&[], &[remote, "a.jar"]).entry()["total"]["pods"], 3);
}

#[test]
fn the_least_heap_follows_the_memory_that_spark_reserves() {
    for (conf, role, heap, is_accepted) in [
        ("spark.a=1", "executor", "449m", false),
        ("spark.a=1", "executor", "450m", true),
        ("spark.testing.reservedMemory=104857600", "executor", "149m", false),
        ("spark.testing.reservedMemory=104857600", "executor", "150m", true),
        ("spark.testing.reservedMemory=1073741824", "driver", "1g", false),
        ("spark.testing=true", "driver", "64m", true),
        ("spark.testing=true", "driver", "0m", false),
        ("spark.testing.memory=471859200", "driver", "256m", true),
        ("spark.testing.memory=471859200", "executor", "256m", false),
    ] {
        let entry = submit(&[], &["--conf", conf, &format!("--{role}-memory={heap}"), "a.jar"]).entry();
        assert_eq!(entry["verdict"] == "queued", is_accepted, "{conf} {role} {heap}: {entry}");
    }
}
