//! A job changes while no controller runs, so the next one finds a reservation that no longer suits it.

use batchgate_model::object::uid;
use batchgate_tests::{eventually, ray, spark, stays, team::gang};
use serde_json::json;

use super::{CLUSTER, take_turn, while_down};
use crate::conformance::{
    Backend,
    evicted::Suspended,
    job::{Job, Kind},
    on_every_backend,
    orphans::{orphan, wait_for_the_garbage_collector},
    tenant::{Tenant, delete_if_there, row},
};

on_every_backend!(
    a_larger_driver_of_the_same_names_gets_a_reservation_of_its_own_size,
    a_driver_of_the_same_names_and_size_goes_behind_the_jobs_that_wait,
    orphaned_pods_that_have_no_reservation_are_sized_as_they_are,
);

/// Submits a driver with the application id, the pod name and the conf map name of the job `etl`.
fn replace<'a>(tenant: &'a Tenant, old: &Job, cpu: u32) -> Job<'a> {
    // As `--cascade=orphan` leaves it, or the garbage collector might do the controller's work.
    if let Some(reservation) = tenant.reservation_object(old.gang()) {
        tenant.merge(&reservation, &json!({"metadata": {"ownerReferences": null}}));
    }
    old.delete();
    old.pods.iter().for_each(|pod| tenant.gone(pod));
    delete_if_there(tenant, &spark::conf_map(&old.object, ""));
    Job::submit(tenant, Kind::Spark, "etl", cpu)
}

fn a_larger_driver_of_the_same_names_gets_a_reservation_of_its_own_size(backend: Backend) {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, backend, 6);
    let old = Job::submit(&tenant, Kind::Spark, "etl", 3).starts();
    let new = while_down(|| replace(&tenant, &old, 21));

    let why = new.is_held_with("NeverFits");
    assert!(why.contains("cpu 21"), "{why}");
    Job::submit(&tenant, Kind::Spark, "whole-queue", 6).starts();
    assert!(new.is_held());
}

fn a_driver_of_the_same_names_and_size_goes_behind_the_jobs_that_wait(backend: Backend) {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, backend, 3);
    let old = Job::submit(&tenant, Kind::Spark, "etl", 3).starts();
    let waiting = Job::submit(&tenant, Kind::Spark, "waiting", 3).waits();
    let new = while_down(|| replace(&tenant, &old, 3)).waits();

    let waiting = waiting.starts();
    assert!(new.is_held());
    waiting.end("Succeeded");
    new.starts();
}

fn orphaned_pods_that_have_no_reservation_are_sized_as_they_are(backend: Backend) {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, backend, 3);
    wait_for_the_garbage_collector(&tenant);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    // KubeRay has made two of its ten pods.
    let cluster = tenant.create(&ray::resource("RayCluster", tenant.name, "ray", &[ray::group("cpu", 9)]));
    let pods = ["head", "cpu"].map(|group| tenant.create(&ray::pod(&cluster, group)));
    tenant.told(&cluster, "NeverFits");
    let gang = gang(&pods[0]);
    while_down(|| {
        orphan(&tenant, &cluster);
        tenant.delete_reservation(gang);
    });

    let shown = row(&tenant, gang, "as large as its pods", |row| row["requests"]["cpu"] == "2");
    assert_eq!(shown["state"], "Waiting");
    first.end("Succeeded");
    pods.iter().for_each(|pod| drop(tenant.running(pod)));
    assert_eq!(tenant.reserved(gang), "cpu 2, memory 2Gi");
}

fn is_made_anew_if_kueue_has_admitted_the_old_size(kind: Kind) {
    let _turn = take_turn();
    let job = Suspended::new(&CLUSTER, kind, 2);
    while_down(|| {
        job.edit(20);
        job.admit(&job.team.reread(&job.workload).expect("the Workload")).expect("it is admitted");
    });

    let anew = eventually("a new Workload of the same name", || {
        assert!(job.is_suspended(), "the job has resumed on its old Workload");
        job.team.reread(&job.workload).filter(|now| uid(now) != uid(&job.workload))
    });
    assert_eq!(job.count(&anew), 20);
    stays("the job is suspended until its new Workload is admitted", || job.is_suspended());
    assert_eq!(uid(&job.resumes()), uid(&anew));
    job.runs_again_on(&anew);
}

#[test]
fn an_edited_spark_application_that_was_admitted_at_its_old_size_queues_again() {
    is_made_anew_if_kueue_has_admitted_the_old_size(Kind::Spark);
}

#[test]
fn an_edited_ray_job_that_was_admitted_at_its_old_size_queues_again() {
    is_made_anew_if_kueue_has_admitted_the_old_size(Kind::Ray);
}
