//! SparkApplications: what counts toward their size, and what gets them refused.

use serde_json::json;

use crate::{application, assert_rejected, explain, manifest, total};

#[test]
fn the_json_entry_has_the_documented_shape() {
    let mut entry = manifest(&[], &application("executor: {instances: 2}"));
    let workload = entry["objects"][0].take();
    let size = json!({"cpu": "1", "memory": "1408Mi"});
    assert_eq!(
        entry,
        json!({
            "kind": "SparkApplication", "namespace": "default", "name": "etl",
            "verdict": "queued", "messages": [], "queue": "batchgate",
            "roles": [{"name": "driver", "count": 1, "requests": size}, {"name": "executor", "count": 2, "requests": size}],
            "total": total(3, "3", "4224Mi"), "sparkConf": {}, "objects": [null],
        }),
    );
    assert_eq!(workload["apiVersion"], "kueue.x-k8s.io/v1beta2");
    assert_eq!(
        workload["spec"]["podSets"][1]["template"]["spec"]["containers"][0]["resources"]["requests"],
        size
    );
}

#[test]
fn templates_sidecars_and_placement_are_part_of_the_gang() {
    let entry = manifest(
        &[],
        &application(
            "nodeSelector: {zone: a}
executor:
  instances: 2
  nodeSelector: {pool: big}
  tolerations: [{key: batch, operator: Exists}]
  sidecars: [{name: logs, env: [{name: TOKEN, value: hunter2}], resources: {limits: {cpu: 250m, memory: 64Mi}}}]
  initContainers: [{name: fetch, resources: {requests: {memory: 8Gi}}}]
  template:
    spec:
      containers:
        - {name: proxy, resources: {requests: {cpu: 100m}}}
        - {name: spark-kubernetes-executor, resources: {requests: {cpu: 9, ephemeral-storage: 5Gi}}}",
        ),
    );
    assert_eq!(
        entry["roles"][1]["requests"],
        json!({"cpu": "1350m", "memory": "8Gi", "ephemeral-storage": "5Gi"})
    );
    let executor = &entry["objects"][0]["spec"]["podSets"][1]["template"]["spec"];
    assert_eq!(executor["nodeSelector"], json!({"zone": "a", "pool": "big"}));
    assert_eq!(executor["tolerations"], json!([{"key": "batch", "operator": "Exists"}]));
    assert!(!entry.to_string().contains("hunter2"));
}

#[test]
fn dynamic_allocation_is_refused_however_it_is_switched_on() {
    let flag = "-Dspark.dynamicAllocation.enabled";
    let conf = "spec.sparkConf \"spark.dynamicAllocation.enabled\"";
    for (spec, start) in [
        ("dynamicAllocation: {enabled: true}".to_owned(), "spec.dynamicAllocation.enabled is \"true\"".to_owned()),
        ("dynamicAllocation: {enabled: yes}".to_owned(), "spec.dynamicAllocation.enabled".to_owned()),
        (
            "dynamicAllocation: {enabled: false}\nsparkConf: {spark.dynamicAllocation.enabled: ' TRUE '}".to_owned(),
            format!("{conf} is \" TRUE \": dynamic allocation"),
        ),
        (
            "sparkConf: {spark.dynamicAllocation.enabled: '${spark.a}', spark.a: 'tr${spark.b}', spark.b: ue}".to_owned(),
            format!("{conf} is \"${{spark.a}}\": dynamic allocation"),
        ),
        (
            "sparkConf: {spark.dynamicAllocation.enabled: '${env:ELASTIC}'}".to_owned(),
            format!("{conf} is \"${{env:ELASTIC}}\": it refers to something outside"),
        ),
        (format!("driver: {{javaOptions: '-Dpassword=hunter2 \"{flag}=true\"'}}"), format!("{flag} in spec.driver.javaOptions")),
        (format!("sparkConf: {{spark.driver.defaultJavaOptions: {flag}=true}}"), format!("{flag} in spec.sparkConf")),
        (format!("driver: {{env: [{{name: JAVA_TOOL_OPTIONS, value: {flag}=true}}]}}"), format!("{flag} in spec.driver.env[0]")),
    ] {
        let entry = manifest(&[], &application(&spec));
        assert_rejected(&entry, &start);
        assert!(!entry.to_string().contains("hunter2"));
    }
}

#[test]
fn a_java_flag_counts_only_where_the_conf_is_silent() {
    let flags = "driver: {javaOptions: -Dspark.dynamicAllocation.enabled=true -Dspark.executor.instances=5}";
    let entry = manifest(
        &[],
        &application(&format!("{flags}\nsparkConf: {{spark.dynamicAllocation.enabled: false}}")),
    );
    assert_eq!(entry["total"]["pods"], 6);
}

#[test]
fn all_faults_are_listed_at_once_each_with_field_value_and_fix() {
    let spec = "dynamicAllocation: {enabled: true}\nbatchScheduler: volcano\ndriver: {memory: 2gb}\n\
                executor: {memory: 2Gi, cores: 2, coreLimit: 1, sidecars: [{resources: {requests: {memory: 1g}}}]}";
    let entry = manifest(&[], &application(spec));
    assert_eq!(entry["messages"].as_array().unwrap().len(), 6, "{entry}");
    for start in [
        "spec.dynamicAllocation.enabled",
        "spec.batchScheduler is \"volcano\": this namespace queues its jobs on the kueue backend; remove",
        "spec.driver.memory is \"2gb\"",
        "spec.executor.memory is \"2Gi\": Spark 4.0 does not know Kubernetes' units; write 2g",
        "spec.executor.coreLimit is \"1\": it is below the request of 2",
        "spec.executor.sidecars[0].resources.requests \"memory\" is \"1g\"",
    ] {
        assert_rejected(&entry, start);
    }
}

#[test]
fn hostile_values_get_a_refusal() {
    for (spec, start) in [
        ("executor: big", "spec.executor is \"big\": a mapping belongs here"),
        ("mode: Cluster", "spec.mode is \"Cluster\""),
        ("executor: {gpu: {quantity: 1}}", "spec.executor.gpu.name is not set"),
        ("sparkConf: [a]", "spec.sparkConf is \"[…]\""),
        ("executor: {instances: 4294967297}", "spec.executor.instances"),
        ("executor: {instances: 2147483647, memory: 8000p}", "the job's size"),
        (
            "executor: {memoryOverhead: '${spark.a}'}\nsparkConf: {spark.a: '${spark.a}${spark.a}'}",
            "spec.executor.memoryOverhead",
        ),
        ("batchSchedulerOptions: {queue: Team_A}", "spec.batchSchedulerOptions.queue is \"Team_A\""),
    ] {
        assert_rejected(&manifest(&[], &application(spec)), start);
    }
}

#[test]
fn a_misspelt_size_is_pointed_out() {
    let entry = manifest(&[], &application("executor: {instances: 1, Memory: 8g}"));
    assert_eq!(
        entry["messages"],
        json!(["spec.executor \"Memory\" is not a field, so it is not counted; write memory"])
    );
}

#[test]
fn a_schedule_is_judged_by_its_template() {
    let schedule = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: ScheduledSparkApplication\nmetadata: {name: s}\nspec:\n  template:\n";
    assert_eq!(
        manifest(&[], &format!("{schedule}    executor: {{instances: 1}}"))["total"],
        total(2, "2", "2816Mi")
    );
    assert_rejected(
        &manifest(&[], &format!("{schedule}    executor: {{cores: 0}}")),
        "spec.template.executor.cores",
    );
}

#[test]
fn a_job_that_can_never_fit_a_configured_queue_says_so() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "version: 1\nqueues: {small: {capacity: {memory: 4Gi}}}").unwrap();
    let flags = ["--backend", "builtin", "--queue", "small", "--config", config.path().to_str().unwrap()];
    let entry = manifest(&flags, &application("executor: {instances: 2}"));
    assert!(
        entry["messages"][0]
            .as_str()
            .unwrap()
            .contains("it needs memory 4224Mi, and the whole queue has memory 4Gi")
    );
}

#[test]
fn the_text_form_is_a_table() {
    assert_eq!(
        explain(&["-f", "tests/cases/reports/spark-gpu-declared-twice.yaml"], b"").out,
        "SparkApplication team-a/embedding-etl: queued in batchgate on kueue
  ROLE             PODS  CPU   MEMORY  NVIDIA.COM/GPU
  driver              1    1   2432Mi               -
  executor (each)     2    4     11Gi               1
  total               3    9  24960Mi               2
"
    );
}

#[test]
fn where_dynamic_allocation_is_allowed_a_job_shows_its_floor_and_its_ceiling() {
    let job = |bounds: &str| application(&format!("dynamicAllocation: {{enabled: true, {bounds}}}"));
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: default\n  labels: \
                     {batchgate.io/dynamic-allocation: allow, batchgate.io/backend: builtin, batchgate.io/queue: etl}\n---\n";
    for (bounds, want) in [
        ("", json!([1, 1, null])),
        ("minExecutors: 2, initialExecutors: 5, maxExecutors: 40", json!([5, 2, 40])),
    ] {
        let by_label = manifest(&[], &format!("{namespace}{}", job(bounds)));
        assert_eq!((&by_label["queue"], &by_label["objects"]), (&json!("etl"), &json!([])));
        for entry in [manifest(&["--dynamic-allocation", "allow"], &job(bounds)), by_label] {
            assert_eq!(
                json!(["count", "floor", "ceiling"].map(|key| &entry["roles"][1][key])),
                want,
                "{entry}"
            );
            assert_eq!(entry["sparkConf"], json!({"spark.kubernetes.allocation.maxPendingPods": "10"}));
            assert!(!entry["messages"].to_string().contains("default of 2"), "{entry}");
        }
    }
    let refused = manifest(&["--dynamic-allocation", "reject"], &format!("{namespace}{}", job("")));
    assert!(refused["messages"][0].as_str().unwrap().contains("ask an admin to allow it"), "{refused}");
}
