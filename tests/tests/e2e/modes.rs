//! What an admin sets on a namespace, and the policy that guards our marks.

use batchgate_model::{names, object::label};
use batchgate_tests::{
    Client, eventually, kinds, ray, spark,
    team::{Team, gang, is_gated},
};
use serde_json::{Value, json};

use crate::{
    eviction::{evict, requeued},
    kueue, volcano,
};

/// A job that was running, and that we have suspended.
pub fn suspended_application(team: &Team) -> Value {
    let application = team.create(&team.application("evicted", &json!({})));
    let driver = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = kueue::admit(team, &driver);
    team.running(&driver);
    team.set_status(&application, &json!({"driverInfo": {}, "applicationState": {"state": "RUNNING"}}));
    evict(team, &workload);
    team.until(&application, "suspended", |job| job["spec"]["suspend"] == true);
    team.delete(&driver);
    requeued(team, &workload);
    team.told(&application, "Queued");
    application
}

fn unlabel(team: &Team) {
    team.merge(&team.namespace, &json!({"metadata": {"labels": {names::BACKEND: null}}}));
}

#[test]
fn report_mode_changes_and_refuses_nothing_and_says_what_it_would_do() {
    let team = crate::team("report", "kueue");
    team.switch_to_report_mode();
    team.label(names::RAPIDS, "default");
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["spec"]["containers"][0]["image"] = "rapids".into();
    let driver = team.create(&driver);
    let properties = "spark.kubernetes.container.image=rapids";
    assert_eq!(team.create(&spark::conf_map(&driver, properties))["data"]["spark.properties"], properties);
    assert!(!team.running(&driver).to_string().contains("batchgate.io"));
    let note = team.told(&driver, "WouldQueue");
    assert!(
        note.contains("kueue queue report as 3 pods of cpu 3") && note.contains("nvidia.com/gpu 2"),
        "{note}"
    );

    let dynamic =
        team.submit_with(&spark::driver_pod(team.name, "dynamic"), "spark.dynamicAllocation.enabled=true");
    assert!(team.told(&dynamic, "WouldRefuse").contains("spark.dynamicAllocation.enabled"));
    let application =
        team.create(&team.application("dynamic", &json!({"dynamicAllocation": {"enabled": true}})));
    assert!(team.told(&application, "WouldRefuse").contains("spec.dynamicAllocation.enabled"));
    let cluster = team.create(&ray::resource("RayCluster", team.name, "ray", &[ray::group("cpu", 2)]));
    assert!(team.told(&cluster, "WouldQueue").contains("3 pods of cpu 3, memory 3Gi"));
    team.running(&team.create(&ray::pod(&cluster, "head")));
    assert_eq!(team.list(kinds::WORKLOAD, team.name), [] as [Value; 0]);
}

#[test]
fn a_job_may_choose_only_an_allowed_queue() {
    let team = crate::team("allowed", "builtin");
    team.merge(
        &team.namespace,
        &json!({"metadata": {"annotations": {names::ALLOWED_QUEUES: "default, night"}}}),
    );
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["metadata"]["labels"][names::QUEUE] = "gpu".into();
    assert!(team.refusal(&driver).contains("choose from default, night"));
    driver["metadata"]["labels"][names::QUEUE] = "default".into();
    team.running(&team.submit_with(&driver, ""));
}

#[test]
fn switching_to_report_mode_lets_waiting_jobs_go_and_running_ones_keep_their_quota() {
    let team = crate::team("opt-out", "builtin");
    team.set_capacity(team.name, &json!({"cpu": 3}));
    let (first, second) = (team.running(&team.submit("first")), team.submit("second"));
    team.told(&second, "Queued");
    team.label(names::MODE, "report");
    assert_eq!(label(&team.running(&second), names::GANG), None);
    team.told(&second, "LetGo");

    let neighbour = crate::team("opt-out-neighbour", "builtin");
    neighbour.label(names::QUEUE, team.name);
    let third = neighbour.submit("third");
    neighbour.told(&third, "Queued");
    team.end(&first, "Succeeded");
    neighbour.running(&third);
}

#[test]
fn taking_the_label_off_on_kueue_frees_held_and_suspended_jobs() {
    let team = crate::team("unlabel-kueue", "kueue");
    let application = suspended_application(&team);
    let driver = team.submit("waiting");
    team.reservation(kinds::WORKLOAD, &driver);
    unlabel(&team);
    team.running(&driver);
    team.until(&application, "resumed", |job| {
        job["spec"]["suspend"] == false && label(job, names::SUSPENDED).is_none()
    });
    eventually("the Workloads to go", || team.list(kinds::WORKLOAD, team.name).is_empty().then_some(()));
}

#[test]
fn taking_the_label_off_on_volcano_leaves_each_waiting_job_a_group_with_no_minimum() {
    let team = crate::team("unlabel-volcano", "volcano");
    volcano::create_queue(&team, &json!({"cpu": "8"}));
    let mut lost = spark::driver_pod(team.name, "lost");
    lost["metadata"]["labels"][names::QUEUE] = "no-such-queue".into();
    let (waiting, lost) = (team.submit("waiting"), team.submit_with(&lost, ""));
    team.told(&waiting, "Queued");
    team.told(&lost, "NoSuchQueue");
    unlabel(&team);
    for (driver, queue) in [(&waiting, team.name), (&lost, "default")] {
        team.until(driver, "let go", |pod| !is_gated(pod) && label(pod, names::GANG).is_none());
        batchgate_tests::stays("the group is kept", || {
            team.get(kinds::POD_GROUP, team.name, gang(driver)).is_some()
        });
        assert_eq!(
            team.reservation(kinds::POD_GROUP, driver)["spec"],
            json!({"queue": queue, "minMember": 1})
        );
    }
}

#[test]
fn only_batchgate_may_lift_the_gate_or_change_a_pods_gang() {
    let team = crate::team("policy", "builtin");
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["spec"]["schedulingGates"] = json!([{"name": "example.com/other"}]);
    let driver = team.submit_with(&driver, "");
    let user = Client::new(&team.kubeconfig_of(team.name, "spark"));
    user.merge(&driver, &json!({"metadata": {"labels": {"a": "b"}}}));
    eventually("the policy", || {
        user.try_merge(&driver, "?dryRun=All", &json!({"spec": {"schedulingGates": null}})).err()
    });
    for (patch, why) in [
        (json!({"spec": {"schedulingGates": null}}), "only batchgate removes the gate"),
        (json!({"metadata": {"labels": {names::GANG: null}}}), "are fixed"),
        (json!({"metadata": {"labels": {names::GANG: "another"}}}), "are fixed"),
        (json!({"metadata": {"labels": {names::QUEUE: "default"}}}), "are fixed"),
        (json!({"metadata": {"labels": {"spark-role": "executor"}}}), "are fixed"),
        (json!({"metadata": {"annotations": {names::PRIORITY_CLASS: "high"}}}), "are fixed"),
    ] {
        let refusal = user.try_merge(&driver, "", &patch).unwrap_err().to_string();
        assert!(refusal.contains(why), "{patch}: {refusal}");
    }
    user.merge(&driver, &json!({"spec": {"schedulingGates": [{"name": names::GATE}]}}));
    user.delete(&driver);
}
