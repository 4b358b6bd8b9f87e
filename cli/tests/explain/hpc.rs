//! The backends that run no pods.

use serde_json::json;

use crate::{application, assert_rejected, manifest, submit, total};

#[test]
fn the_roles_are_sized_as_their_pods_would_be_and_the_total_is_the_allocation() {
    let job = application("mainApplicationFile: a.py\nexecutor: {instances: 3, cores: 2, memory: 4g}");
    for backend in ["slurm", "htcondor"] {
        let entry = manifest(&["--backend", backend], &job);
        assert_eq!(entry["roles"], manifest(&[], &job)["roles"]);
        // 4096 MiB of heap, 1638 of overhead and 384 for the daemon, four times.
        assert_eq!((&entry["total"], &entry["queue"]), (&total(4, "8", "24472Mi"), &json!("default")));
        assert_eq!(entry["messages"], json!(["the allocation is 4 task(s), each of cpu 2, memory 6118Mi"]));
    }
}

#[test]
fn a_command_line_gets_its_queue_and_its_rapids_profile_in_either_mode() {
    let flags = ["--backend", "slurm", "--queue", "GPU_a100", "--rapids", "default"];
    let entry = submit(&flags, &["--deploy-mode", "client", "a.jar"]).entry();
    assert_eq!((&entry["queue"], &entry["total"]["requests"]["gpu"]), (&json!("GPU_a100"), &json!("2")));
    assert_eq!(entry["sparkConf"]["spark.plugins"], "com.nvidia.spark.SQLPlugin");
}

#[test]
fn ray_and_plain_drivers_are_rejected() {
    let driver =
        "{apiVersion: v1, kind: Pod, metadata: {labels: {spark-role: driver, spark-app-selector: a}}}";
    assert_rejected(&manifest(&["--backend", "slurm"], driver), "the pod is \"a Spark driver\"");
    let ray = "{apiVersion: ray.io/v1, kind: RayCluster, spec: {}}";
    assert_rejected(&manifest(&["--backend", "htcondor"], ray), "kind is \"RayCluster\"");
}
