//! Keys and fields that do nothing, and Ray manifests that KubeRay would fail.

use serde_json::json;

use crate::{application, assert_says, manifest, ray_job, submit};

#[test]
fn a_field_or_a_key_that_does_nothing_is_named_with_the_one_that_was_meant() {
    for (source, words) in [
        (
            application("executor: {replicas: 9}"),
            "\"replicas\" is not a field, so it is not counted; write instances",
        ),
        (application("executor: {memroy: 9g}"), "write memory"),
        (application("executor: {resources: {limits: {cpu: 9}}}"), "write cores and memory"),
        (
            application("executors: {instances: 9}"),
            "spec \"executors\" is not a field, so it is not counted; write executor",
        ),
        (application("instances: 9"), "it is a field of spec.executor"),
        (application("driver: {sparkConf: {a: b}}"), "spec.driver \"sparkConf\" is not a field"),
        (application("executor: {sidecars: [{name: a, resources: {request: {cpu: 1}}}]}"), "write requests"),
        (
            application("executor: {sidecars: [{name: a, limits: {cpu: 1}}]}"),
            "of spec.executor.sidecars[0].resources",
        ),
        (application("sparkConf: {spark.executor.instance: 9}"), "write spark.executor.instances"),
        (
            application("sparkConf: {spark.executor.memory: 9g}\nexecutor: {memory: 1g}"),
            "spec.executor.memory beats it",
        ),
        (application("sparkConf: {spark.master: yarn}"), "always submits to its own cluster"),
        (application("hadoopConf: {spark.executor.memory: 9g}"), "it belongs in sparkConf"),
        (ray_job("", "numOfHost: 4"), "write numOfHosts"),
        (ray_job("enableInTreeAutoscaling: true", ""), "it is a field of spec.rayClusterSpec"),
    ] {
        assert_says(&manifest(&[], &source), "queued", words);
    }
}

#[test]
fn so_is_a_field_of_a_spark_connect_or_of_apaches_kinds() {
    let counts = json!({"clusterTolerations": {"instanceConfig": {"initWorker": 3}}});
    for (api_version, kind, spec, words) in [
        (
            "sparkoperator.k8s.io/v1alpha1",
            "SparkConnect",
            json!({"executor": {"replicas": 3}}),
            "write instances",
        ),
        ("spark.apache.org/v1", "SparkApplication", json!({"executorSpecs": {}}), "write executorSpec"),
        ("spark.apache.org/v1", "SparkCluster", counts, "write initWorkers"),
    ] {
        let job = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        let messages = manifest(&[], &job.to_string())["messages"].to_string();
        assert!(messages.contains(words), "{messages}");
    }
}

#[test]
fn a_command_line_is_told_the_same_and_no_value_is_shown() {
    for (line, words) in [
        ("-c spark.kubernetes.executor.request.memory=9g a.jar", "write spark.executor.memory"),
        ("--total-executor-cores 9 a.jar", "--total-executor-cores does nothing"),
        ("-c fs.s3a.secret.key=hunter2 a.jar", "fs.s3a.secret.key does nothing"),
        ("a.jar --num-executors=9", "--num-executors comes after the application's file"),
        ("--master https://hunter2@a a.jar", "--master does not start with k8s://"),
    ] {
        let entry = submit(&[], &line.split(' ').collect::<Vec<_>>()).entry();
        assert_says(&entry, "queued", words);
        assert!(entry["total"]["pods"] == 3 && !entry.to_string().contains("hunter2"), "{entry}");
    }
}

#[test]
fn a_ray_job_whose_deadline_would_count_while_it_waits_is_told_the_fix() {
    for field in ["activeDeadlineSeconds", "preRunningDeadlineSeconds"] {
        let keeps_its_cluster = manifest(&[], &ray_job(&format!("{field}: 60"), ""));
        assert_says(&keeps_its_cluster, "queued", &format!("spec.{field} counts while the job waits"));
        assert_says(&keeps_its_cluster, "queued", "set spec.shutdownAfterJobFinishes: true");
        let shuts_down = ray_job(&format!("{field}: 60, shutdownAfterJobFinishes: true"), "");
        assert_eq!(manifest(&[], &shuts_down)["messages"], json!([]));
    }
    let rules = "deletionRules: [{policy: DeleteCluster, condition: {jobStatus: FAILED}}]";
    let has_rules = ray_job(&format!("activeDeadlineSeconds: 60, deletionStrategy: {{{rules}}}"), "");
    assert_says(
        &manifest(&[], &has_rules),
        "queued",
        "true in place of spec.deletionStrategy.deletionRules,",
    );
}

#[test]
fn a_ray_job_that_kuberay_would_fail_is_told_which_field_does_it() {
    let fine = ray_job(
        "shutdownAfterJobFinishes: true, ttlSecondsAfterFinished: 9, suspend: true, runtimeEnvYAML: 'pip: [a]'",
        "",
    );
    assert_eq!(manifest(&[], &fine)["messages"], json!([]));
    let with_cluster = |fields: &str, workers| {
        ray_job("", workers).replace("{headGroupSpec", &format!("{{{fields}, headGroupSpec"))
    };
    for (source, words) in [
        (
            ray_job("ttlSecondsAfterFinished: 9", ""),
            "spec.ttlSecondsAfterFinished needs shutdownAfterJobFinishes",
        ),
        (ray_job("suspend: true", ""), "spec.suspend needs shutdownAfterJobFinishes"),
        (ray_job("activeDeadlineSeconds: 0", ""), "spec.activeDeadlineSeconds must be 1 or more"),
        (ray_job("submissionMode: InteractiveMode, backoffLimit: 1", ""), "spec.backoffLimit cannot be used"),
        (
            ray_job("submissionMode: SidecarMode, submitterConfig: {}", ""),
            "spec.submitterConfig cannot be used",
        ),
        (ray_job("runtimeEnvYAML: 'pip: [a'", ""), "spec.runtimeEnvYAML is not a YAML mapping"),
        (
            ray_job("deletionStrategy: {onSuccess: {policy: DeleteSelf}}", ""),
            "spec.deletionStrategy needs either",
        ),
        (
            ray_job("", "resources: {CPU: '1'}, rayStartParams: {num-cpus: '1'}"),
            "spec.rayClusterSpec.workerGroupSpecs[0].resources",
        ),
        (
            ray_job("", "idleTimeoutSeconds: 9"),
            "spec.rayClusterSpec.workerGroupSpecs[0].idleTimeoutSeconds needs",
        ),
        (
            with_cluster("enableInTreeAutoscaling: true", "suspend: true"),
            "spec.rayClusterSpec.workerGroupSpecs[0].suspend",
        ),
        (
            with_cluster("rayVersion: 2.9.0, authOptions: {mode: token}", ""),
            "spec.rayClusterSpec.rayVersion must be 2.52.0",
        ),
        (
            ray_job("", "").replace("name: ray,", "name: ray, env: [{name: RAY_REDIS_ADDRESS, value: a}],"),
            "spec.rayClusterSpec.gcsFaultToleranceOptions must be set",
        ),
        (ray_job("", "").replace("fit", &"a".repeat(48)), "metadata.name is longer than 47"),
        (ray_job("", "").replace("fit", "2nd"), "metadata.name must start with a letter"),
    ] {
        let entry = manifest(&[], &source);
        assert_says(&entry, "queued", &format!("KubeRay would fail this: {words}"));
        assert_eq!(entry["blocked"], true);
    }
    let borrowing = manifest(&[], &ray_job("clusterSelector: {name: a}", ""));
    assert_says(&borrowing, "skipped", "spec.clusterSelector needs the key ray.io/cluster");
}
