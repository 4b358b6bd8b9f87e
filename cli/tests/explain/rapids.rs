//! What a RAPIDS profile does to a Spark job.

use serde_json::{Value, json};

use crate::{application, assert_rejected, explain, manifest, submit};

const PROFILES: &str = "version: 1
rapidsProfiles:
  mig: {resource: nvidia.com/mig-1g.5gb, pinnedPool: 512m, nodeSelector: {pool: mig}, runtimeClassName: nvidia}
  tuned:
    sparkConf:
      spark.cudf.sql.explain: ALL
      spark.rapids.sql.batchSizeBytes: 1g
      spark.cudf.sql.concurrentGpuTasks: '2'
      spark.rapids.sql.concurrentGpuTasks: '2'
      spark.executor.memoryOverhead: 8g";

fn inject(profile: &str, spec: &str) -> Value {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, PROFILES).unwrap();
    manifest(&["--rapids", profile, "--config", config.path().to_str().unwrap()], &application(spec))
}

#[test]
fn a_cpu_job_gets_the_whole_conf_and_is_sized_afterwards() {
    let entry = inject("default", "executor: {instances: 2, memory: 8g}");
    assert_eq!(
        entry["sparkConf"],
        json!({
            "spark.plugins": "com.nvidia.spark.SQLPlugin",
            "spark.driver.extraClassPath": "/opt/sparkRapidsPlugin/*",
            "spark.executor.extraClassPath": "/opt/sparkRapidsPlugin/*",
            "spark.executor.resource.gpu.amount": "1",
            "spark.executor.resource.gpu.vendor": "nvidia.com",
            "spark.executor.resource.gpu.discoveryScript": "/opt/sparkRapidsPlugin/getGpusResources.sh",
            "spark.task.resource.gpu.amount": "0.001",
            "spark.rapids.memory.pinnedPool.size": "2g",
            "spark.rapids.memory.host.spillStorageSize": "2g",
            "spark.executor.memoryOverhead": "5747m",
        }),
    );
    assert_eq!(entry["roles"][0]["requests"], json!({"cpu": "1", "memory": "1408Mi"}));
    assert_eq!(
        entry["roles"][1]["requests"],
        json!({"cpu": "1", "memory": "13939Mi", "nvidia.com/gpu": "1"})
    );
    assert_eq!(
        submit(&["--rapids=default"], &["--executor-memory=8g", "a.jar"]).entry()["total"],
        entry["total"]
    );
}

#[test]
fn the_users_values_win_and_lists_are_merged() {
    let conf = &inject(
        "default",
        "executor: {memory: 10g, memoryOverhead: 3g, gpu: {name: nvidia.com/gpu, quantity: 1}}
sparkConf:
  spark.plugins: a.Own
  spark.driver.extraClassPath: /own.jar
  spark.serializer: org.apache.spark.serializer.KryoSerializer
  spark.kryo.registrator: a.Registrator
  spark.task.resource.gpu.amount: 0.25",
    )["sparkConf"];
    assert_eq!(conf["spark.plugins"], "a.Own,com.nvidia.spark.SQLPlugin");
    assert_eq!(conf["spark.driver.extraClassPath"], "/own.jar:/opt/sparkRapidsPlugin/*");
    assert_eq!(conf["spark.kryo.registrator"], "a.Registrator,com.nvidia.spark.rapids.GpuKryoRegistrator");
    assert_eq!(conf["spark.rapids.memory.pinnedPool.size"], "608m", "the pools fit the user's overhead");
    assert!(
        conf["spark.executor.memoryOverhead"].is_null() && conf["spark.task.resource.gpu.amount"].is_null()
    );
}

#[test]
fn a_profiles_key_gives_way_to_the_jobs_own_in_any_spelling() {
    let spec = "sparkConf:
  spark.rapids.sql.explain: NONE
  spark.cudf.sql.batchSizeBytes: 2g
  spark.yarn.executor.memoryOverhead: 6g";
    let entry = inject("tuned", spec);
    let added = entry["sparkConf"].as_object().unwrap().keys();
    assert_eq!(
        added.filter(|key| key.contains(".sql.")).collect::<Vec<_>>(),
        ["spark.cudf.sql.concurrentGpuTasks", "spark.rapids.sql.concurrentGpuTasks"]
    );
    assert_eq!(entry["roles"][1]["requests"]["memory"], "7Gi");
}

#[test]
fn a_namespaces_default_profile_covers_images_of_either_name() {
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {batchgate.io/rapids: default}}}";
    for (image, is_covered) in [
        ("spark-rapids:1", true),
        ("example/cudf-spark:26.10", true),
        ("spark-cudf", true),
        ("spark:4", false),
    ] {
        let source = format!("{namespace}\n---\n{}", application(&format!("image: {image}")));
        let entry = explain(&["-o", "json", "-f", "-"], source.as_bytes()).entries().pop().unwrap();
        assert_eq!(entry["sparkConf"]["spark.plugins"].is_string(), is_covered, "{entry}");
    }
}

#[test]
fn a_job_that_lists_the_plugin_gets_placement_only() {
    let entry = inject(
        "mig",
        "sparkConf: {spark.plugins: com.nvidia.spark.SQLPlugin}\nexecutor: {gpu: {name: nvidia.com/gpu, quantity: 1}}",
    );
    assert_eq!(entry["sparkConf"], json!({}));
    assert_eq!(entry["roles"][1]["requests"], json!({"cpu": "1", "memory": "1408Mi", "nvidia.com/gpu": "1"}));
    let sets = &entry["objects"][0]["spec"]["podSets"];
    assert!(sets[0]["template"]["spec"]["nodeSelector"].is_null());
    assert_eq!(sets[1]["template"]["spec"]["nodeSelector"], json!({"pool": "mig"}));
}

#[test]
fn a_mig_slice_is_asked_for_on_the_pod_and_never_in_the_conf() {
    let entry = inject("mig", "");
    assert_eq!(
        entry["roles"][1]["requests"],
        json!({"cpu": "1", "memory": "3776Mi", "nvidia.com/mig-1g.5gb": "1"})
    );
    assert!(!entry["sparkConf"].to_string().contains("resource.gpu"));
    assert_eq!(inject("off", "")["sparkConf"], json!({}));
}

#[test]
fn what_rapids_would_die_of_is_refused_with_the_fix() {
    let by_hand = "spark.plugins: com.nvidia.spark.SQLPlugin";
    for (spec, start) in [
        ("sparkConf: {spark.executor.resource.gpu.amount: 2}".to_owned(), "each executor's GPU request is \"nvidia.com/gpu 2\""),
        ("executor: {gpu: {name: nvidia.com/gpu, quantity: 2}}".to_owned(), "each executor's GPU request"),
        ("sparkConf: {spark.executor.resource.gpu.amount: 0}".to_owned(), "spec.sparkConf \"spark.executor.resource.gpu.amount\""),
        ("sparkConf: {spark.task.resource.gpu.amount: 0.6}".to_owned(), "spec.sparkConf \"spark.task.resource.gpu.amount\""),
        ("sparkConf: {spark.serializer: a.Own}".to_owned(), "spec.sparkConf \"spark.serializer\""),
        (format!("sparkConf: {{{by_hand}, spark.serializer: org.apache.spark.serializer.KryoSerializer}}"), "spark.kryo.registrator is not set"),
        (
            "sparkVersion: 3.5.7\nsparkConf: {spark.shuffle.manager: com.nvidia.spark.rapids.spark351.RapidsShuffleManager}".to_owned(),
            "spec.sparkConf \"spark.shuffle.manager\"",
        ),
        (
            "executor: {memoryOverhead: 1g}\nsparkConf: {spark.rapids.memory.pinnedPool.size: 2g}".to_owned(),
            "spec.sparkConf \"spark.rapids.memory.pinnedPool.size\"",
        ),
        ("driver: {javaOptions: -Duser.timezone=UTC}\nexecutor: {javaOptions: -Duser.timezone=Asia/Tokyo}".to_owned(), "-Duser.timezone"),
        ("sparkVersion: 2.4.8".to_owned(), "label batchgate.io/rapids"),
    ] {
        assert_rejected(&inject("default", &spec), start);
    }
    assert_rejected(
        &inject("fast", ""),
        "label batchgate.io/rapids is \"fast\": there is no such RAPIDS profile; use default, mig, tuned, or off",
    );
}
