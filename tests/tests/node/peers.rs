//! The real Kueue and KubeRay, with real Spark and Ray in real pods.

use std::{fs, sync::Once, time::Duration};

use batchgate_model::{
    names,
    object::{self, label, text},
    queue::Backend,
};
use batchgate_tests::{
    eventually, ray,
    team::{SLOW, is_gated},
    within,
};
use serde_json::{Value, json};

use crate::{
    installation::{Installation, queue_of},
    jobs::{IMAGE, JOBS, Sum, mounts},
};

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn kueue_preempts_a_running_spark_job_for_an_urgent_one() {
    let batchgate = Installation::new(&json!({}));
    batchgate.kubectl(&["label", "node", "node", "pool=local"]);
    batchgate.run_backend(Backend::Kueue);
    let team = batchgate.team("preempted", "kueue");
    batchgate.create_queue(Backend::Kueue, team.name, team.name, &json!({"cpu": "200m", "memory": "4Gi"}));
    batchgate.kubectl(&["create", "priorityclass", "urgent", "--value=100"]);

    let low = Sum::submit(&team, "low", &[]);
    low.runs();
    let urgent = format!("spark.kubernetes.driver.label.{}=urgent", names::PRIORITY_CLASS);
    let urgent = Sum::submit(&team, "urgent", &[&urgent]);
    urgent.runs();
    assert!(team.told(&low.driver, "Evicted").contains("Preempted"));
    let left: Vec<_> =
        team.pods().into_iter().filter(|pod| label(pod, "spark-app-name") == Some("low")).collect();
    let stopped = team.reread(&low.driver).unwrap();
    assert_eq!(stopped["status"]["phase"], "Failed");
    assert!(stopped["status"]["containerStatuses"][0]["state"]["terminated"].is_object(), "{stopped}");
    assert!(left.iter().all(|pod| pod["status"]["phase"] != "Running"), "{left:?}");
    urgent.finishes();
}

/// The tests share the node, and KubeRay outlives the one that starts it.
fn run_kuberay(batchgate: &Installation) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| batchgate.run_kuberay(&[]));
}

/// Forty tasks of one cpu each, which wait for a file.
const GROW: &str = "
import os, time, ray

@ray.remote(num_cpus=1)
def wait(number):
    while not os.path.exists('/opt/jobs/ray.grow'):
        time.sleep(0.2)
    return number

ray.init()
print('The sum is', sum(ray.get([wait.remote(number) for number in range(40)])))
";

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn rays_autoscaler_grows_a_job_into_its_queue_and_is_held_at_the_limit() {
    let batchgate = Installation::new(&queue_of("ray", 4));
    run_kuberay(&batchgate);
    let team = batchgate.team("ray", "builtin");
    fs::write(JOBS.join("grow.py"), GROW).unwrap();
    let job = team.create(&ray_job(team.name));

    let workers = |is_held: bool| {
        let is_it = |pod: &Value| if is_held { is_gated(pod) } else { pod["status"]["phase"] == "Running" };
        team.pods()
            .iter()
            .filter(|pod| label(pod, "ray.io/node-type") == Some("worker") && is_it(pod))
            .count()
    };
    // The head and the submitter leave room for two workers, of the three that the autoscaler asks for.
    within(Duration::from_secs(600), "two workers to run and one to wait", || {
        ((workers(false), workers(true)) == (2, 1)).then_some(())
    });
    assert!(team.told(&job, "Queued").contains("workers"));
    batchgate_tests::stays("the third is held", || (workers(false), workers(true)) == (2, 1));

    fs::write(JOBS.join("ray.grow"), "").unwrap();
    let ended = within(SLOW, "the job to end", || {
        team.reread(&job)
            .filter(|job| matches!(text(&job["status"]["jobDeploymentStatus"]), "Complete" | "Failed"))
    });
    let log = team.kubectl(&["logs", "-n", team.name, &format!("job/{}", object::name(&job))]);
    assert!(ended["status"]["jobStatus"] == "SUCCEEDED" && log.contains("The sum is 780"), "{log}");
    within(SLOW, "the cluster to go", || (workers(false) + workers(true) == 0).then_some(()));
    eventually("the queue to be empty", || {
        (team.batchgate(&["status", "-n", team.name, "-o", "json"]).trim() == "[]").then_some(())
    });
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn when_a_ray_jobs_entrypoint_fails_it_is_shown_as_failed_with_its_cluster_and_without() {
    let batchgate = Installation::new(&queue_of("ray-fails", 4));
    run_kuberay(&batchgate);
    let team = batchgate.team("ray-fails", "builtin");
    let mut job = ray_job(team.name);
    job["metadata"]["name"] = "fails".into();
    job["spec"]["entrypoint"] = "python /opt/jobs/fail.py".into();
    job["spec"]["shutdownAfterJobFinishes"] = false.into();
    fs::write(JOBS.join("fail.py"), "import sys, time\ntime.sleep(5)\nprint('out of luck')\nsys.exit(3)\n")
        .unwrap();
    let job = team.create(&job);

    let ended = within(Duration::from_secs(600), "the job to end", || {
        team.reread(&job)
            .filter(|job| matches!(text(&job["status"]["jobDeploymentStatus"]), "Complete" | "Failed"))
    });
    let status = &ended["status"];
    assert!(status["jobStatus"] == "FAILED" && status["reason"] == "AppFailed", "{status}");
    let is_submitter = |pod: &Value| label(pod, "batch.kubernetes.io/job-name") == Some("fails");
    let submitters: Vec<_> = team.pods().into_iter().filter(is_submitter).collect();
    assert!(submitters.iter().any(|pod| pod["status"]["phase"] == "Succeeded"), "{submitters:?}");

    let shown = |arguments: &[&str]| -> Vec<Value> {
        let printed = team.batchgate(&[&["status", "-n", team.name, "-o", "json"], arguments].concat());
        serde_json::from_str(&printed).unwrap()
    };
    let assert_has_failed = |rows: &[Value]| {
        let [row] = rows else { panic!("one row is due: {rows:?}") };
        let reason = text(&row["reason"]);
        assert!(row["kind"] == "RayJob" && row["state"] == "Failed", "{row}");
        assert!(reason.starts_with("AppFailed: ") && reason.contains("exit code 3"), "{row}");
        assert!(!reason.contains("out of luck"), "the log is no part of the reason: {row}");
        let of_ray = &status["rayJobInfo"];
        assert!(of_ray["startTime"].is_string(), "{status}");
        assert_eq!([&row["startedAt"], &row["endedAt"]], [&of_ray["startTime"], &of_ray["endTime"]]);
    };
    let kept = shown(&[]);
    assert_has_failed(&kept);
    assert!(kept[0]["runningPods"] == 1 && text(&kept[0]["reason"]).contains("hold their quota"), "{kept:?}");

    team.kubectl(&["delete", "raycluster", "-n", team.name, text(&status["rayClusterName"])]);
    within(SLOW, "the queue to be empty", || shown(&[]).is_empty().then_some(()));
    assert_has_failed(&shown(&["fails"]));
}

/// A head that runs no tasks, and no worker until the autoscaler asks for some.
fn ray_job(namespace: &str) -> Value {
    let of_ray = ("ray", crate::folder().join("tools/node/ray"), "/opt/ray");
    let mounts = Vec::from_iter(mounts().into_iter().chain([of_ray]));
    let volumes: Value =
        mounts.iter().map(|(name, path, _)| json!({"name": name, "hostPath": {"path": path}})).collect();
    let mounted: Value = mounts
        .iter()
        .map(|(name, _, path)| json!({"name": name, "mountPath": path, "readOnly": true}))
        .collect();
    let resources = json!({"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"memory": "4Gi"}});
    let environment = json!([
        {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"},
        // The node makes no cgroups, so Ray would judge by the whole machine's memory.
        {"name": "RAY_memory_monitor_refresh_ms", "value": "0"},
        {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]);
    let container = json!({"name": "ray", "image": IMAGE, "env": environment, "resources": resources, "volumeMounts": mounted});
    let template =
        json!({"spec": {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 5}});
    let start = |cpus: &str| json!({"num-cpus": cpus, "node-ip-address": "$POD_IP", "object-store-memory": "100000000"});

    let mut job = ray::resource("RayJob", namespace, "grow", &[]);
    let mut submitter = template.clone();
    submitter["spec"]["restartPolicy"] = "Never".into();
    // This makes the autoscaler take loopback for its own address, and look for no route to a public one.
    let on_loopback = json!({"name": "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "value": "0"});
    job["spec"] = json!({
        "entrypoint": "python /opt/jobs/grow.py",
        "shutdownAfterJobFinishes": true,
        "submitterPodTemplate": submitter,
        "rayClusterSpec": {
            "rayVersion": "2.61.0",
            "authOptions": {"mode": "token"},
            "enableInTreeAutoscaling": true,
            "autoscalerOptions": {"resources": resources, "volumeMounts": mounted, "env": [environment[0], on_loopback]},
            "headGroupSpec": {"rayStartParams": start("0"), "template": template},
            "workerGroupSpecs": [
                {"groupName": "workers", "minReplicas": 0, "maxReplicas": 3, "rayStartParams": start("1"), "template": template},
            ],
        },
    });
    job
}
