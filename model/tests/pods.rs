//! What a pod with our marks is read as.

use batchgate_model::{
    edit,
    gang::member::{Member, Outcome, Part},
    marking, names,
};
use serde_json::{Value, json};

fn pod(labels: &Value) -> Value {
    let mut pod = json!({
        "metadata": {"name": "pod", "labels": labels},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "spark-kubernetes-driver"}, {"name": "sidecar"}]},
    });
    for (key, value) in [(names::GANG, "g"), (names::QUEUE, "q"), (names::BACKEND, "kueue")] {
        edit::set(&mut pod, &["metadata", "labels", key], labels.get(key).cloned().unwrap_or(value.into()));
    }
    pod
}

fn member(pod: &Value) -> Member {
    marking::member(pod).expect("it has our gang label")
}

#[test]
fn a_driver_that_exits_0_has_succeeded_only_if_nobody_stopped_it() {
    let condition = |kind| json!([{"type": kind, "status": "True"}]);
    for (mut status, grace, want) in [
        (json!({"phase": "Succeeded"}), None, Outcome::Succeeded),
        (json!({"phase": "Running"}), None, Outcome::Succeeded),
        // Only its sidecar has failed.
        (json!({"phase": "Failed"}), None, Outcome::Succeeded),
        // It was deleted after it had ended.
        (json!({"phase": "Succeeded"}), Some(0), Outcome::Succeeded),
        (json!({"phase": "Succeeded"}), Some(30), Outcome::Failed),
        (json!({"phase": "Succeeded", "conditions": condition(names::STOPPED)}), None, Outcome::Failed),
        (json!({"phase": "Succeeded", "conditions": condition("DisruptionTarget")}), None, Outcome::Failed),
        (json!({"phase": "Failed", "reason": "DeadlineExceeded"}), None, Outcome::Failed),
    ] {
        let mut driver = pod(&json!({"spark-role": "driver", "spark-app-selector": "a"}));
        status["containerStatuses"] =
            json!([{"name": "spark-kubernetes-driver", "state": {"terminated": {"exitCode": 0}}}]);
        driver["status"] = status;
        driver["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
        assert_eq!(member(&driver).outcome(), Some(want), "{driver}");
    }
}

#[test]
fn a_ray_pod_that_has_lost_its_owner_still_keeps_its_gang_alive() {
    let worker = member(&pod(&json!({"ray.io/node-type": "worker", "ray.io/group": "driver"})));
    assert_eq!(
        (worker.part, &*worker.role, &*worker.job.name, worker.unreadable),
        (Part::Peer, "driver", "pod", None)
    );
}

#[test]
fn a_held_pod_that_makes_no_sense_says_why() {
    for (labels, why) in [
        (json!({names::GANG: "Upper"}), names::GANG),
        (json!({names::BACKEND: "keue"}), names::BACKEND),
        (json!({names::QUEUE: ""}), names::QUEUE),
        (json!({}), "not a Spark or Ray pod"),
    ] {
        let mut pod = pod(&labels);
        pod["spec"]["schedulingGates"] = json!([{"name": names::GATE}]);
        assert!(member(&pod).unreadable.is_some_and(|said| said.contains(why)), "{labels}");
    }
}
