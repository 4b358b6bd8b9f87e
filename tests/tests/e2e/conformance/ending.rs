//! Quota goes back when a job's last pod has ended, and until then the job has a row in `status`.

use batchgate_model::object::text;
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, row, rows},
};

on_every_backend!(for Spark and Ray:
    the_next_job_starts_when_the_first_succeeds_fails_or_is_deleted,
    a_deleted_job_that_is_slow_to_stop_is_shown_as_stopping,
);

on_every_backend!(
    quota_stays_while_an_executor_outlives_its_driver,
    a_job_whose_executor_outlives_its_driver_is_shown_as_the_driver_ended,
    a_job_whose_executor_outlives_its_deleted_driver_is_shown_as_stopping,
);

fn the_next_job_starts_when_the_first_succeeds_fails_or_is_deleted(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let endings: [fn(&Job); 3] = [|job| job.end("Succeeded"), |job| job.end("Failed"), |job| job.delete()];
    let mut current = Job::submit(&tenant, kind, "first", 2).starts();
    for (end, number) in endings.into_iter().zip(1..) {
        let next = Job::submit(&tenant, kind, &format!("next-{number}"), 2).waits();
        end(&current);
        current = next.starts();
    }
}

fn quota_stays_while_an_executor_outlives_its_driver(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 2).starts();
    let next = Job::submit(&tenant, Kind::Spark, "next", 2).waits();
    tenant.end(&first.pods[0], "Succeeded");
    next.stays_held();
    tenant.end(&first.pods[1], "Succeeded");
    next.starts();
}

/// `holder` has this state and a reason, and `next` still waits for its quota.
#[track_caller]
fn is_shown_as(tenant: &Tenant, holder: &Job, state: &str, next: &Job) {
    let is_it = |row: &Value| row["state"] == state && !text(&row["reason"]).is_empty();
    let shown = row(tenant, holder.gang(), &format!("{state}, with a reason"), is_it);
    assert_eq!(shown["queue"], tenant.name);
    assert!(next.is_held());
}

#[track_caller]
fn takes_over(tenant: &Tenant, next: Job) {
    let next = next.starts();
    assert_eq!(rows(tenant, &[]).iter().map(|row| &row["gang"]).collect::<Vec<_>>(), [next.gang()]);
}

fn a_deleted_job_that_is_slow_to_stop_is_shown_as_stopping(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, kind, "first", 2).starts();
    let next = Job::submit(&tenant, kind, "next", 2).waits();
    let set_finalizers = |to: Value| tenant.merge(&first.pods[0], &json!({"metadata": {"finalizers": to}}));
    set_finalizers(json!(["example.com/slow"]));
    // A RayCluster stays, as it does when it is suspended: its reservation would be collected with it.
    first.pods.iter().rev().for_each(|pod| tenant.delete(pod));
    tenant.gone(&first.pods[1]);
    is_shown_as(&tenant, &first, "Stopping", &next);
    set_finalizers(Value::Null);
    takes_over(&tenant, next);
}

fn a_job_whose_executor_outlives_its_driver_is_shown_as_the_driver_ended(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    let mut current = Job::submit(&tenant, Kind::Spark, "first", 2).starts();
    for (phase, number) in ["Succeeded", "Failed"].into_iter().zip(1..) {
        let next = Job::submit(&tenant, Kind::Spark, &format!("next-{number}"), 2).waits();
        tenant.end(&current.pods[0], phase);
        is_shown_as(&tenant, &current, phase, &next);
        tenant.end(&current.pods[1], "Succeeded");
        current = next.starts();
    }
    assert_eq!(rows(&tenant, &[]).len(), 1);
}

/// The job is a SparkApplication, since a plain driver's executors and reservation are collected with it.
fn a_job_whose_executor_outlives_its_deleted_driver_is_shown_as_stopping(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    let application = tenant.create(&tenant.application("etl", &json!({"executor": {"instances": 1}})));
    let first = Job::spark(&tenant, &tenant.operators_driver(&application, "1"), 2).starts();
    let next = Job::submit(&tenant, Kind::Spark, "next", 2).waits();
    let set_finalizers = |to: Value| tenant.merge(&first.pods[1], &json!({"metadata": {"finalizers": to}}));
    set_finalizers(json!(["example.com/slow"]));
    first.delete();
    tenant.gone(&first.pods[0]);
    is_shown_as(&tenant, &first, "Stopping", &next);
    set_finalizers(Value::Null);
    takes_over(&tenant, next);
}
