//! A RayJob ends as KubeRay says, whatever its pods do.

use batchgate_model::{
    names,
    object::{holds, list, text},
};
use batchgate_tests::{eventually, ray, team::gang};
use serde_json::{Value, json};

use crate::conformance::{
    Backend, on_every_backend,
    steering::queue,
    tenant::{Tenant, rows},
};

on_every_backend!(a_failed_job_is_shown_as_such_while_its_cluster_is_kept_and_afterwards);

const WHY: &str = "AppFailed: Job entrypoint command failed with exit code 1.";
const TIMES: [&str; 2] = ["2026-01-01T10:00:00Z", "2026-01-01T10:05:00Z"];

/// Returns the job, its cluster and its head, which runs.
fn start(tenant: &Tenant, name: &str, mode: &str) -> [Value; 3] {
    let mut job = ray::resource("RayJob", tenant.name, name, &[]);
    job["spec"]["submissionMode"] = mode.into();
    let cluster_name = format!("{name}-abc");
    let job = tenant.set_status(&tenant.create(&job), &json!({"rayClusterName": cluster_name}));
    let cluster = tenant.create(&ray::child(&job, &cluster_name));
    let head = tenant.running(&tenant.create(&ray::pod(&cluster, "head")));
    [job, cluster, head]
}

fn fail(tenant: &Tenant, job: &Value) {
    let status = json!({
        "jobDeploymentStatus": "Failed",
        "jobStatus": "FAILED",
        "reason": "AppFailed",
        "message": "Job entrypoint command failed with exit code 1, last available logs (truncated to 20,000 chars):\nboom",
        "rayJobInfo": {"startTime": TIMES[0], "endTime": TIMES[1]},
    });
    tenant.set_status(job, &status);
}

#[track_caller]
fn assert_has_failed(rows: &[Value], reason: &str) {
    let [row] = rows else { panic!("one row is due: {rows:?}") };
    let shown = ["kind", "state", "reason", "startedAt", "endedAt"].map(|key| text(&row[key]));
    assert_eq!(shown, ["RayJob", "Failed", reason, TIMES[0], TIMES[1]]);
}

fn a_failed_job_is_shown_as_such_while_its_cluster_is_kept_and_afterwards(backend: Backend) {
    let tenant = Tenant::new(backend, 4);
    for (name, mode) in [("submitted", "K8sJobMode"), ("over-http", "HTTPMode")] {
        let [job, cluster, head] = start(&tenant, name, mode);
        if mode == "K8sJobMode" {
            tenant.end(&super::submitter(&tenant, &job, "submitted-abc"), "Succeeded");
        }
        fail(&tenant, &job);
        let kept = format!("{WHY} The job is over, but its pods hold their quota until you delete it.");
        assert_has_failed(&rows(&tenant, &[]), &kept);
        queue(&tenant, |queue| queue["used"]["cpu"] == "1");

        tenant.delete(&cluster);
        batchgate_tests::burst::delete(&tenant, &head);
        eventually("the quota to go back", || rows(&tenant, &[]).is_empty().then_some(()));
        assert_has_failed(&rows(&tenant, &[name]), WHY);
        let printed = tenant.batchgate(&["status", "-n", tenant.name, name]);
        assert!(
            printed.contains(&format!("{name}: Failed in {}", tenant.name)) && printed.contains(WHY),
            "{printed}"
        );
        if backend == Backend::Kueue {
            let workload = tenant.reservation_object(gang(&head)).expect("the Workload stays as a record");
            let finished =
                list(&workload["status"]["conditions"]).iter().find(|said| said["type"] == "Finished");
            assert!(holds(&workload, "Finished"));
            assert_eq!(
                finished.map(|said| [text(&said["reason"]), text(&said["message"])]),
                Some(["Failed", WHY])
            );
        }
    }
}

#[test]
fn in_report_mode_a_failed_job_is_shown_as_such_too() {
    let tenant = Tenant::new(Backend::Builtin, 4);
    tenant.switch_to_report_mode();
    let [job, _, head] = start(&tenant, "train", "SidecarMode");
    assert!(head["metadata"]["labels"][names::GANG].is_null());
    fail(&tenant, &job);
    assert_has_failed(
        &rows(&tenant, &[]),
        &format!("{WHY} The job is over, but its pods run until you delete it."),
    );
}
