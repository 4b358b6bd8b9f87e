//! A driver is stopped whatever stands in the way, and a job whose launcher has seen it fail does not come back.

use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{holds, list},
};
use batchgate_tests::{eventually, spark, team::Team};
use serde_json::{Value, json};

use crate::{eviction::evict, kueue, team};

/// Returns once the API server refuses to give this pod a deadline.
fn forbid_deadlines(team: &Team, pod: &Value) {
    team.create(&json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "short-lived", "namespace": team.name},
        "spec": {"scopes": ["Terminating"], "hard": {"requests.cpu": "0"}},
    }));
    eventually("the quota to refuse a deadline", || {
        let refusal =
            team.try_merge(pod, "?dryRun=All", &json!({"spec": {"activeDeadlineSeconds": 1}})).err()?;
        refusal.to_string().contains("exceeded quota: short-lived").then_some(())
    });
}

#[track_caller]
fn stopped(team: &Team, driver: &Value) -> Value {
    team.until(driver, "stopped", |pod| {
        let containers = list(&pod["status"]["containerStatuses"]);
        pod["status"]["phase"] == "Failed" && containers[0]["state"]["terminated"].is_object()
    })
}

#[test]
fn an_eviction_completes_although_a_quota_of_the_scope_terminating_is_full() {
    let team = team("no-deadline-evicted", "kueue");
    let driver = team.submit("etl");
    let workload = kueue::admit(&team, &driver);
    forbid_deadlines(&team, &team.running(&driver));
    evict(&team, &workload);
    assert_eq!(stopped(&team, &driver)["status"]["reason"], "EvictedByQueue");
    team.until(&workload, "finished", |workload| holds(workload, "Finished"));
}

#[test]
fn so_does_a_time_limit() {
    let team = team("no-deadline-limited", "kueue");
    team.label(names::TIME_LIMIT, "2s");
    let driver = team.submit_with(&spark::driver_pod(team.name, "etl"), "");
    forbid_deadlines(&team, &driver);
    kueue::admit(&team, &driver);
    assert_eq!(stopped(&team, &driver)["status"]["reason"], "TimeLimitReached");
}

#[test]
fn an_evicted_job_from_airflow_fails_and_is_not_suspended() {
    let team = team("airflow-evicted", "kueue");
    let of_airflow = json!({"driver": {"labels": {"spark_kubernetes_operator": "True"}}});
    let job = team.create(&team.application("orders", &of_airflow));
    let driver = team.submit_with(&team.operators_driver(&job, "1"), "");
    team.set_status(&job, &json!({"driverInfo": {}, "applicationState": {"state": "RUNNING"}}));
    let workload = kueue::admit(&team, &driver);
    team.running(&driver);
    evict(&team, &workload);
    assert_eq!(stopped(&team, &driver)["status"]["reason"], "EvictedByQueue");
    team.until(&workload, "finished", |workload| holds(workload, "Finished"));
    assert!(!is_suspended(&team.reread(&job).unwrap()));
}
