//! Somebody has written to the ConfigMap of the built-in queues' admissions.

use batchgate_model::object::text;
use batchgate_tests::{binary, eventually};
use serde_json::{Value, json};

use super::{CLUSTER, counts, is_blocked_by_its_backend, take_turn, while_down};
use crate::conformance::{
    Backend,
    job::{Job, Kind::Spark},
    tenant::{Tenant, admissions},
};

fn stored() -> Value {
    admissions(&CLUSTER).expect("a gang was admitted")
}

fn write(key: &str, value: &str) -> Value {
    CLUSTER.merge(&stored(), &json!({"data": {key: value}}));
    stored()
}

fn a_job_on_kueue_starts() {
    Job::submit(&Tenant::on(&CLUSTER, Backend::Kueue, 3), Spark, "etl", 3).starts();
}

/// In a queue that fits two jobs, `first` is still counted, and its quota still goes back.
#[track_caller]
fn the_queue_goes_on(tenant: &Tenant, first: &Job, second: Job) {
    second.starts();
    let third = Job::submit(tenant, Spark, "third", 3).waits();
    first.end("Succeeded");
    third.starts();
}

#[test]
fn a_stray_entry_stalls_no_job_and_is_kept() {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, Backend::Builtin, 6);
    let first = Job::submit(&tenant, Spark, "first", 3).starts();
    write("x", "y");

    a_job_on_kueue_starts();
    the_queue_goes_on(&tenant, &first, Job::submit(&tenant, Spark, "second", 3));
    assert_eq!(stored()["data"]["x"], "y");
}

#[test]
fn a_controller_that_starts_with_a_stray_entry_names_it_and_goes_on() {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, Backend::Builtin, 6);
    let first = Job::submit(&tenant, Spark, "first", 3).starts();
    let earlier = while_down(|| {
        write("x", "y");
        CLUSTER.log_of("controller").len()
    });

    a_job_on_kueue_starts();
    the_queue_goes_on(&tenant, &first, Job::submit(&tenant, Spark, "second", 3));
    assert_eq!(stored()["data"]["x"], "y");
    eventually("the log to name the entry", || {
        CLUSTER.log_of("controller")[earlier..].contains(r#"\"x\""#).then_some(())
    });
}

#[test]
fn doctor_names_a_stray_entry() {
    let _turn = take_turn();
    Job::submit(&Tenant::on(&CLUSTER, Backend::Builtin, 3), Spark, "etl", 3).starts();
    write("x", "y");

    let report = CLUSTER.call(&binary(), &["doctor", "-o", "json"]).stdout;
    let mut findings: Vec<Value> = serde_json::from_slice(&report).expect("a list of findings");
    findings.retain(|finding| finding["level"] != "ok");
    let is_it =
        |finding: &Value| finding["check"] == "admissions" && text(&finding["message"]).contains(r#""x""#);
    assert!(findings.iter().any(is_it), "{}", json!(findings));
}

#[test]
fn a_later_version_is_never_overwritten_and_blocks_only_built_in_jobs_until_it_is_mended() {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, Backend::Builtin, 6);
    let first = Job::submit(&tenant, Spark, "first", 3).starts();
    let later = while_down(|| write("version", "3"));

    let second = Job::submit(&tenant, Spark, "second", 3);
    is_blocked_by_its_backend(&tenant, &second, "version");
    a_job_on_kueue_starts();
    second.stays_held();
    assert_eq!(stored(), later);

    write("version", "1");
    the_queue_goes_on(&tenant, &first, second);
    counts(r#"state="blocked""#, 0);
}
