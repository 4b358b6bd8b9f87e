//! RayClusters, RayJobs and RayServices.

use batchgate_model::{
    object::list,
    queue::{Backend, kueue},
};
use serde_json::{Value, json};

use crate::{assert_rejected, explain, manifest, recorded::report, total};

const ONE_CPU: &str =
    "template: {spec: {containers: [{name: ray, resources: {limits: {cpu: 1, memory: 1Gi}}}]}}";

/// `more` and each of `groups` are the insides of a YAML flow mapping.
fn cluster_spec(more: &str, groups: &[String]) -> String {
    let groups: Vec<_> = groups.iter().map(|group| format!("{{{group}}}")).collect();
    format!("{{headGroupSpec: {{{ONE_CPU}}}, workerGroupSpecs: [{}], {more}}}", groups.join(", "))
}

fn resource(kind: &str, spec: &str) -> String {
    format!("apiVersion: ray.io/v1\nkind: {kind}\nmetadata: {{name: ray}}\nspec: {spec}")
}

fn group(name: &str, counts: &str) -> String {
    format!("groupName: {name}, {ONE_CPU}, {counts}")
}

fn cluster(flags: &[&str], groups: &[String]) -> Value {
    manifest(flags, &resource("RayCluster", &cluster_spec("", groups)))
}

#[test]
fn the_ray_jobs_that_other_tools_get_wrong_come_out_right() {
    assert_eq!(
        report("raycluster-multi-host")["total"],
        json!({"pods": 7, "requests": {"cpu": "50", "memory": "200Gi", "nvidia.com/gpu": "24"}}),
    );
    assert_eq!(report("rayjob-autoscaler-and-submitter")["total"], total(4, "6", "13000Mi"));
    let existing = report("rayjob-existing-cluster");
    assert_eq!((&existing["verdict"], &existing["objects"]), (&json!("skipped"), &json!([])));
}

#[test]
fn on_volcano_each_group_has_a_minimum_and_the_submitter_has_none() {
    let file = "tests/cases/reports/rayjob-autoscaler-and-submitter.yaml";
    let entry = explain(&["--backend=volcano", "-o", "json", "-f", file], b"").entry();
    assert_eq!(
        entry["objects"][0]["spec"],
        json!({
            "queue": "default", "minMember": 3, "minTaskMember": {"head": 1, "scorer": 2},
            "minResources": {"cpu": "6", "memory": "13000Mi"},
        }),
    );
}

#[test]
fn a_group_has_the_pods_that_kuberay_gives_it() {
    for (counts, workers) in [
        ("", 0),
        ("replicas: 1, minReplicas: 3", 3),
        ("replicas: 9, maxReplicas: 4", 4),
        ("replicas: 2, numOfHosts: 4", 8),
        ("replicas: 2, suspend: true", 0),
        ("replicas: -1, minReplicas: 1", 1),
    ] {
        assert_eq!(cluster(&[], &[group("a", counts)])["total"]["pods"], 1 + workers, "{counts}");
    }
}

#[test]
fn what_kuberay_adds_is_counted() {
    let bare = ["groupName: a, replicas: 1, template: {spec: {containers: [{name: ray}]}}".to_owned()];
    let job =
        |more: &str| resource("RayJob", &format!("{{rayClusterSpec: {}, {more}}}", cluster_spec("", &[])));
    let autoscaler = "enableInTreeAutoscaling: true, autoscalerOptions: {resources: {limits: {cpu: 2}}}";
    for (source, want) in [
        (resource("RayCluster", &cluster_spec("", &bare)), total(2, "1200m", "1280Mi")),
        (
            resource("RayService", &format!("{{rayClusterConfig: {}}}", cluster_spec(autoscaler, &[]))),
            total(1, "3", "1Gi"),
        ),
        (job(""), total(2, "1500m", "1224Mi")),
        (job(&ONE_CPU.replace("template", "submitterPodTemplate")), total(2, "2", "2Gi")),
        (job("submissionMode: SidecarMode"), total(1, "1500m", "1224Mi")),
        (job("submissionMode: HTTPMode"), total(1, "1", "1Gi")),
    ] {
        assert_eq!(manifest(&[], &source)["total"], want, "{source}");
    }
}

#[test]
fn more_groups_than_a_workload_has_pod_sets_keep_their_exact_total() {
    for selectors in [1, 3, 40] {
        let one = |n: u32| {
            let spec = format!(
                "nodeSelector: {{pool: p{}}}, containers: [{{name: r, resources: {{requests: {{cpu: {n}}}}}}}]",
                n % selectors
            );
            format!("groupName: Group_{n}, replicas: 2, template: {{spec: {{{spec}}}}}")
        };
        let entry = cluster(&[], &(1..=40).map(one).collect::<Vec<_>>());
        let workload = &entry["objects"][0];
        let sets = list(&workload["spec"]["podSets"]);
        assert_eq!((sets.len(), &entry["total"]), (18, &total(81, "1641", "21Gi")));
        assert_eq!(
            Backend::Kueue.read(kueue::WORKLOADS[0], workload.clone()).unwrap().size.to_string(),
            "cpu 1641, memory 21Gi, pods 81"
        );
        assert_eq!(sets.iter().filter_map(|set| set["count"].as_u64()).sum::<u64>(), 81);
        let unplaced = sets.iter().filter(|set| set["template"]["spec"]["nodeSelector"].is_null()).count();
        assert_eq!(unplaced, if selectors == 40 { 3 } else { 2 }, "only unlike groups lose their selector");
    }
}

#[test]
fn a_cluster_that_kuberay_would_refuse_is_refused() {
    for (groups, start) in [
        (vec![group("a", ""), group("a", "")], "spec.workerGroupSpecs[1].groupName"),
        (vec![group("a", "minReplicas: 3, maxReplicas: 1")], "spec.workerGroupSpecs[0].minReplicas"),
        (vec![group("a", "replicas: many")], "spec.workerGroupSpecs[0].replicas"),
        (vec![group("a", "replicas: 2000000000, numOfHosts: 9")], "the job's size"),
    ] {
        assert_rejected(&cluster(&[], &groups), start);
    }
    assert_rejected(&manifest(&[], &resource("RayJob", "{entrypoint: a}")), "spec.rayClusterSpec is not set");
}

#[test]
fn only_gpu_groups_get_the_profiles_placement() {
    let gpu = "groupName: gpu, replicas: 1, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}";
    let entry = cluster(&["--rapids=default"], &[gpu.to_owned()]);
    let sets = list(&entry["objects"][0]["spec"]["podSets"]).iter();
    let tolerations: Vec<_> = sets.map(|set| list(&set["template"]["spec"]["tolerations"]).len()).collect();
    assert_eq!(tolerations, [0, 1]);
}
