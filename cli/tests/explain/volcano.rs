//! Jobs that were written for Volcano.

use serde_json::json;

use crate::{application, assert_rejected, assert_says, manifest, ray_job};

const ON_VOLCANO: [&str; 1] = ["--backend=volcano"];

/// Each way to put this annotation on a job's first pod.
fn annotated(annotation: &str) -> [String; 4] {
    let (key, value) = annotation.split_once(": ").unwrap();
    let metadata = format!("metadata: {{annotations: {{{annotation}}}}}");
    [
        application(&format!("driver: {{annotations: {{{annotation}}}}}")),
        application(&format!("driver: {{template: {{{metadata}}}}}")),
        application(&format!("sparkConf: {{spark.kubernetes.driver.annotation.{key}: {value}}}")),
        ray_job("", "").replacen("template: {", &format!("template: {{{metadata}, "), 1),
    ]
}

#[test]
fn the_pods_queue_annotation_chooses_among_the_allowed_queues_and_only_on_volcano() {
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: default, annotations: {batchgate.io/allowed-queues: a}}\n---\n";
    for job in annotated("scheduling.volcano.sh/queue-name: research") {
        assert_eq!(manifest(&ON_VOLCANO, &job)["objects"][0]["spec"]["queue"], "research", "{job}");
        assert_eq!(manifest(&[], &job)["queue"], "batchgate");
        assert_rejected(
            &manifest(&ON_VOLCANO, &format!("{namespace}{job}")),
            "annotation scheduling.volcano.sh/queue-name",
        );
    }
    let of_executors = application("executor: {annotations: {scheduling.volcano.sh/queue-name: research}}");
    assert_eq!(manifest(&ON_VOLCANO, &of_executors)["queue"], "default");
}

#[test]
fn a_job_with_its_own_pod_group_gets_none_of_ours_but_is_still_checked() {
    let step = "sparkConf: {spark.kubernetes.driver.pod.featureSteps: 'a.Step, org.apache.spark.deploy.k8s.features.VolcanoFeatureStep'}";
    for job in annotated("scheduling.k8s.io/group-name: theirs").into_iter().chain([application(step)]) {
        let entry = manifest(&ON_VOLCANO, &job);
        assert_says(&entry, "skipped", "it has its own PodGroup");
        assert_eq!((&entry["objects"], &entry["queue"]), (&json!([]), &json!(null)));
        assert_eq!(manifest(&["--backend=builtin"], &job)["verdict"], "queued");
    }
    let elastic = application(&format!("{step}\ndynamicAllocation: {{enabled: true}}"));
    assert_rejected(&manifest(&ON_VOLCANO, &elastic), "spec.dynamicAllocation.enabled");
    let with_rapids = manifest(&["--backend=volcano", "--rapids=default"], &application(step));
    assert_eq!(with_rapids["sparkConf"]["spark.plugins"], "com.nvidia.spark.SQLPlugin");
}
