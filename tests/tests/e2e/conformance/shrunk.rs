//! Under a ResourceQuota a driver waits at a size that counts for nothing, and gets its own just before it starts.

use std::cell::Cell;

use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{self, label},
};
use batchgate_tests::{
    Client,
    burst::{Burst, Launcher},
    eventually, spark,
    team::{gang, is_gated, requests},
};
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, row},
};

on_every_backend!(sixteen_plain_jobs_of_4_cpu_wait_under_a_quota_of_10_and_finish_two_at_a_time);

const FULL_SIZE: &str = "cpu 1, memory 1408Mi";

fn size(pod: &Value) -> String {
    requests(std::slice::from_ref(pod)).without_zeros().to_string()
}

fn under_a_quota(backend: Backend, cpu: u32) -> Tenant {
    let tenant = Tenant::new(backend, 100);
    tenant.limit_cpu(cpu);
    tenant
}

fn sixteen_plain_jobs_of_4_cpu_wait_under_a_quota_of_10_and_finish_two_at_a_time(backend: Backend) {
    let tenant = under_a_quota(backend, 10);
    let mut burst = Burst::new(&tenant);
    burst.plain_executors = 3;
    (10..26).for_each(|number| burst.submit(Launcher::Plain, &format!("job-{number}")));
    assert_eq!(burst.refusals, [] as [String; 0]);
    let most_at_once = Cell::new(0);
    burst.finish(|pods| {
        let started = pods.iter().filter(|pod| label(pod, "spark-role") == Some("driver") && !is_gated(pod));
        most_at_once.set(most_at_once.get().max(started.count()));
    });
    assert_eq!((burst.finished.len(), most_at_once.get()), (16, 2));
}

#[test]
fn a_full_quota_takes_the_driver_which_is_shown_at_its_full_size_and_which_nobody_can_start_early() {
    let tenant = under_a_quota(Backend::Builtin, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let second = Job::submit(&tenant, Kind::Spark, "second", 3).waits();
    let driver = &second.object;
    assert_eq!(size(driver), "memory 1");
    let shown = row(&tenant, gang(driver), "waiting", |row| row["state"] == "Waiting");
    assert_eq!(shown["requests"], json!({"cpu": "3", "memory": "4224Mi"}));

    let ungate = json!({"spec": {"schedulingGates": null}});
    let controller = Client::new(&tenant.kubeconfig_of(names::HOME, "batchgate-controller"));
    for answer in [tenant.try_merge(driver, "", &ungate), controller.try_merge(driver, "", &ungate)] {
        assert!(answer.unwrap_err().to_string().contains("held at less than its size"));
    }
    let user = Client::new(&tenant.kubeconfig_of(tenant.name, "spark"));
    let forget = json!({"metadata": {"annotations": {names::FULL_SIZE: null}}});
    assert!(user.try_merge(driver, "", &forget).unwrap_err().to_string().contains("size, queue"));

    first.end("Succeeded");
    let started = second.starts();
    assert_eq!(size(&started.pods[0]), FULL_SIZE);
    assert_eq!(object::annotation(&started.pods[0], names::FULL_SIZE), None);
}

#[test]
fn a_guaranteed_driver_with_a_sidecar_grows_back_from_a_limit_ranges_minimum() {
    let tenant = under_a_quota(Backend::Builtin, 4);
    let bounds = json!({"type": "Container", "min": {"cpu": "10m"}, "max": {"cpu": "2"}});
    let metadata = json!({"name": "bounds", "namespace": tenant.name});
    tenant.create(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [bounds]}}));
    let guaranteed = |name: &str, cpu: &str| {
        let mut driver = spark::driver_pod(tenant.name, name);
        driver["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": cpu, "memory": "1Gi"}});
        let limits = json!({"cpu": "100m", "memory": "64Mi"});
        driver["spec"]["initContainers"] = json!([{"name": "mesh", "image": "a", "restartPolicy": "Always", "resources": {"limits": limits}}]);
        driver
    };
    eventually("a driver that could never grow to be refused at once", || {
        let refusal = tenant.try_create(&guaranteed("large", "3"), "&dryRun=All").err()?;
        refusal.to_string().contains("maximum cpu usage per Container is 2").then_some(())
    });

    let driver = tenant.submit_with(&guaranteed("etl", "1"), "spark.kubernetes.executor.limit.cores=1");
    assert_eq!(size(&driver), "cpu 10m, memory 1");
    let running = tenant.running(&driver);
    assert_eq!(running["status"]["qosClass"], "Guaranteed");
    let limits = |list: &str| running["spec"][list][0]["resources"]["limits"].to_string();
    assert_eq!(
        [limits("containers"), limits("initContainers")],
        [r#"{"cpu":"1","memory":"1Gi"}"#, r#"{"cpu":"100m","memory":"64Mi"}"#]
    );
}

#[test]
fn a_guaranteed_driver_needs_one_millicore_to_wait_and_spark_is_told_to_ask_again() {
    let tenant = Tenant::new(Backend::Builtin, 100);
    let quota = tenant.limit_cpu(3);
    Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let mut driver = spark::driver_pod(tenant.name, "second");
    driver["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
    let refusal = tenant.try_create(&driver, "").unwrap_err();
    assert!(refusal.is_transient() && refusal.to_string().contains("this job needs 1m more"), "{refusal}");

    tenant.merge(&quota, &json!({"spec": {"hard": {"requests.cpu": "3100m"}}}));
    eventually("room for a millicore", || tenant.try_create(&driver, "&dryRun=All").ok());
    assert_eq!(size(&Job::spark(&tenant, &driver, 3).waits().object), "cpu 1m, memory 1");
}

#[test]
fn a_drivers_own_sidecar_is_not_counted_for_its_executors_although_the_quota_is_full() {
    let tenant = under_a_quota(Backend::Builtin, 4);
    Job::submit(&tenant, Kind::Spark, "first", 4).starts();
    let mut driver = spark::driver_pod(tenant.name, "second");
    let proxy = json!({"name": "proxy", "image": "a", "resources": {"requests": {"cpu": "1"}}});
    driver["spec"]["containers"].as_array_mut().unwrap().push(proxy);
    let second = Job::spark(&tenant, &driver, 3).waits();
    assert_eq!(
        row(&tenant, second.gang(), "waiting", |row| row["state"] == "Waiting")["requests"]["cpu"],
        "4"
    );
}

#[test]
fn a_driver_that_a_rule_keeps_from_growing_fails_with_the_reason_and_the_next_job_starts() {
    let tenant = under_a_quota(Backend::Builtin, 4);
    let first = Job::submit(&tenant, Kind::Spark, "first", 4).starts();
    let mut large = spark::driver_pod(tenant.name, "large");
    large["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2".into();
    let large = Job::spark(&tenant, &large, 3).waits().object;
    let bounds = json!({"type": "Container", "min": {"memory": "2Gi"}});
    let metadata = json!({"name": "bounds", "namespace": tenant.name});
    let range =
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [bounds]}});
    tenant.create(&range);
    let mut next = spark::driver_pod(tenant.name, "next");
    eventually("the LimitRange to be in force", || tenant.try_create(&next, "&dryRun=All").err());
    next["spec"]["containers"][0]["resources"]["requests"]["memory"] = "2Gi".into();
    let next = tenant.submit_with(&next, "spark.executor.instances=3");

    first.end("Succeeded");
    let failed = tenant.until(&large, "failed", |pod| pod["status"]["phase"] == "Failed");
    assert!(object::text(&failed["status"]["message"]).contains("minimum memory usage"), "{failed}");
    assert!(is_gated(&failed));
    tenant.running(&next);
}

#[test]
fn a_namespace_that_opts_out_lets_its_shrunk_drivers_go_as_their_whole_jobs_fit() {
    let tenant = under_a_quota(Backend::Builtin, 5);
    let first = Job::submit(&tenant, Kind::Spark, "a", 3).starts();
    let [second, third] = ["b", "c"].map(|name| Job::submit(&tenant, Kind::Spark, name, 3).waits());
    tenant.switch_to_report_mode();
    tenant.told_that(&second.object, "Queued", "no longer queues jobs");
    first.end("Succeeded");
    let driver = tenant.running(&second.object);
    assert_eq!((size(&driver).as_str(), label(&driver, names::GANG)), (FULL_SIZE, None));
    // The third would fit now, but only in the room that the second's executors need.
    third.stays_held();
    second.starts().end("Succeeded");
    assert_eq!(size(&tenant.running(&third.object)), FULL_SIZE);
}

#[test]
fn a_job_from_airflow_is_never_parked_and_waits_as_a_held_driver() {
    let tenant = under_a_quota(Backend::Builtin, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let marks = [
        ("labelled", json!({"labels": {"spark_kubernetes_operator": "True"}})),
        ("unlabelled", json!({"env": [{"name": "SPARK_APPLICATION_NAME", "value": "unlabelled"}]})),
    ];
    let jobs =
        marks.map(|(name, driver)| tenant.create(&tenant.application(name, &json!({"driver": driver}))));
    assert!(!jobs.iter().any(is_suspended));
    let driver = tenant.submit_with(&tenant.operators_driver(&jobs[0], "1"), "");
    assert!(tenant.told(&jobs[0], "Queued").contains("ResourceQuota team"));
    first.end("Succeeded");
    assert_eq!(size(&tenant.running(&driver)), FULL_SIZE);
}
