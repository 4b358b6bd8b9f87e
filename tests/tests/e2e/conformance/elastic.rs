//! Spark with dynamic allocation is sure of its floor, and uses only idle quota above that.

use batchgate_model::{names, object};
use batchgate_tests::{
    binary,
    burst::{Burst, ELASTIC, Launcher},
    eventually, spark,
    team::{gang, is_gated},
};
use serde_json::Value;

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, delete_if_there},
};

on_every_backend!(
    twelve_jobs_with_sparks_defaults_all_finish_in_ten_cpu,
    a_job_that_has_filled_its_queue_shrinks_for_one_that_waits,
    a_job_that_has_scaled_down_holds_only_its_floor,
);

fn tenant(backend: Backend, cpu: u32) -> Tenant {
    let tenant = Tenant::new(backend, cpu);
    tenant.label(names::DYNAMIC_ALLOCATION, "allow");
    tenant
}

/// Returns its driver and its executors, once all of them run.
fn grown(tenant: &Tenant, conf: &str, executors: u32) -> (Value, Vec<Value>) {
    let driver =
        tenant.submit_with(&spark::driver_pod(tenant.name, "elastic"), &format!("{ELASTIC}\n{conf}"));
    let driver = tenant.running(&driver);
    let executors =
        (1..=executors).map(|number| tenant.running(&tenant.create(&spark::executor_pod(&driver, number))));
    (driver.clone(), executors.collect())
}

fn twelve_jobs_with_sparks_defaults_all_finish_in_ten_cpu(backend: Backend) {
    let tenant = tenant(backend, 10);
    let mut burst = Burst::new(&tenant);
    (10..22).for_each(|number| burst.submit(Launcher::Elastic, &format!("job-{number}")));
    burst.finish(tenant.stays_within("10"));
    assert_eq!(burst.finished.len(), 12);
}

fn a_job_that_has_filled_its_queue_shrinks_for_one_that_waits(backend: Backend) {
    let tenant = tenant(backend, 6);
    let (driver, executors) = grown(&tenant, "spark.dynamicAllocation.initialExecutors=3", 5);
    if backend == Backend::Volcano {
        let report =
            String::from_utf8(tenant.call(&binary(), &["doctor", "-n", tenant.name]).stdout).unwrap();
        return assert!(
            report.contains("Volcano lets a job keep the executors that it has grown to"),
            "{report}"
        );
    }
    let more = tenant.create(&spark::executor_pod(&driver, 6));
    let next = Job::submit(&tenant, Kind::Spark, "next", 3).starts();
    let (kept, stopped) = executors.split_at(2);
    // Kueue picks its own among those that it admitted in the same second.
    let is_there = |pod: &&Value| tenant.reread(pod).is_some_and(|pod| !object::is_terminating(&pod));
    assert_eq!(executors.iter().filter(is_there).count(), 2);
    assert!(is_there(&&kept[0]) && (backend == Backend::Kueue || !stopped.iter().any(|pod| is_there(&pod))));
    assert!(tenant.told(&driver, "Evicted").contains("Stopping pod elastic-exec-"));
    assert!(
        is_gated(&tenant.reread(&more).unwrap())
            && tenant.reread(&driver).unwrap()["status"]["phase"] == "Running"
    );
    next.end("Succeeded");
    tenant.running(&more);
}

fn a_job_that_has_scaled_down_holds_only_its_floor(backend: Backend) {
    let tenant = tenant(backend, 6);
    let (driver, executors) =
        grown(&tenant, "spark.executor.instances=5\nspark.dynamicAllocation.minExecutors=2", 4);
    executors.iter().for_each(|pod| delete_if_there(&tenant, pod));
    // The seat that no executor has taken goes back once the driver has run for a while.
    let long_ago = serde_json::json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}});
    tenant.set_status(
        &driver,
        &serde_json::json!({"containerStatuses": [{"name": "main", "image": "a", "state": long_ago}]}),
    );
    eventually("only the floor to be reserved", || {
        tenant.reserved(gang(&driver)).starts_with("cpu 3,").then_some(())
    });
    Job::submit(&tenant, Kind::Spark, "next", 3).starts();
    (5..=6).for_each(|number| drop(tenant.running(&tenant.create(&spark::executor_pod(&driver, number)))));
}

#[test]
fn a_spare_executor_makes_room_in_a_resource_quota_that_is_smaller_than_its_queue() {
    let tenant = tenant(Backend::Builtin, 20);
    tenant.limit_cpu(5);
    let (driver, _) = grown(&tenant, "", 4);
    let mut burst = Burst::new(&tenant);
    burst.submit(Launcher::Application, "next");
    burst.finish(|_| {});
    assert!(tenant.told(&driver, "Evicted").contains("its room in the ResourceQuota"));
}

#[test]
fn under_a_resource_quota_spark_4_2_forgets_the_executors_that_were_refused() {
    let tenant = tenant(Backend::Builtin, 20);
    tenant.limit_cpu(20);
    let key = "spark.executor.failuresValidityInterval";
    for (name, version, own, want) in
        [("new", "4.2.0", "", Some("150s")), ("old", "4.1.0", "", None), ("own", "4.2.0", "1h", Some("1h"))]
    {
        let mut driver = spark::driver_pod(tenant.name, name);
        driver["metadata"]["labels"]["spark-version"] = version.into();
        let conf = if own.is_empty() { ELASTIC.to_owned() } else { format!("{ELASTIC}\n{key}={own}") };
        let stored = tenant.create(&spark::conf_map(&tenant.create(&driver), &conf));
        let lines = object::text(&stored["data"]["spark.properties"]).lines();
        assert_eq!(
            lines.filter_map(|line| line.strip_prefix(key)?.strip_prefix('=')).next_back(),
            want,
            "{name}"
        );
    }
}
