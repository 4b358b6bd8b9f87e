//! Who starts, who waits, and what the one that waits is told.

use batchgate_model::{
    names,
    object::{label, text, uid},
};
use batchgate_tests::team::{gang, requests};
use serde_json::json;

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, row, rows},
};

on_every_backend!(for Spark and Ray:
    a_job_that_fits_starts_whole_on_a_reservation_of_its_size,
    the_next_job_is_told_why_it_waits_and_is_shown_at_its_true_size,
    a_deleted_waiting_job_frees_its_place,
    a_job_is_told_that_its_queue_is_missing_and_starts_once_it_exists,
    a_job_that_can_never_fit_is_told_so_and_blocks_nobody,
    a_deleted_reservation_comes_back,
    taking_the_label_off_the_namespace_lets_waiting_jobs_go,
);

fn a_job_that_fits_starts_whole_on_a_reservation_of_its_size(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let job = Job::submit(&tenant, kind, "etl", 3).starts();
    assert!(job.pods.iter().all(|pod| gang(pod) == job.gang()));
    let size = format!("cpu 3, memory {}", kind.memory());
    assert_eq!(requests(&job.pods).to_string(), size);
    assert_eq!(tenant.reserved(job.gang()), size);

    let shown = row(&tenant, job.gang(), "running", |row| row["state"] == "Running");
    assert_eq!(
        json!([shown["backend"], shown["queue"], shown["runningPods"]]),
        json!([backend.name(), tenant.name, 3])
    );
}

fn the_next_job_is_told_why_it_waits_and_is_shown_at_its_true_size(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 5);
    Job::submit(&tenant, kind, "first", 3).starts();
    let next = Job::submit(&tenant, kind, "next", 3);
    let (why, queue) = (next.is_held_with("Queued"), format!("queue {}", tenant.name));
    assert!(why.contains(&queue) && why.contains(&format!("cpu 3, memory {}", kind.memory())), "{why}");

    let shown =
        row(&tenant, next.gang(), "waiting for quota", |row| text(&row["backendReason"]).contains("quota"));
    assert_eq!(
        json!([shown["state"], shown["requests"], shown["runningPods"]]),
        json!(["Waiting", {"cpu": "3", "memory": kind.memory()}, 0])
    );
    assert!(next.is_held());
}

fn a_deleted_waiting_job_frees_its_place(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, kind, "first", 3).starts();
    let [deleted, last] = ["deleted", "last"].map(|name| Job::submit(&tenant, kind, name, 3).waits());
    deleted.delete();
    first.end("Succeeded");
    let last = last.starts();
    assert_eq!(rows(&tenant, &[]).iter().map(|row| &row["gang"]).collect::<Vec<_>>(), [last.gang()]);
}

fn a_job_is_told_that_its_queue_is_missing_and_starts_once_it_exists(backend: Backend, kind: Kind) {
    let tenant = Tenant::with_no_queue(&crate::CLUSTER, backend);
    let job = Job::submit(&tenant, kind, "etl", 3);
    let why = job.is_held_with("NoSuchQueue");
    let says = |words: &str| why.contains(&format!("{} {words}", tenant.name));
    assert!(says("does not exist") || says("doesn't exist"), "{why}");
    let shown = row(&tenant, job.gang(), "told so", |row| row["reason"] == why);
    assert_eq!([&shown["state"], &shown["requests"]["cpu"]], ["Waiting", "3"]);

    tenant.open_queue(3);
    job.starts();
}

fn a_job_that_can_never_fit_is_told_so_and_blocks_nobody(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let large = Job::submit(&tenant, kind, "large", 4);
    let why = large.is_held_with("NeverFits");
    assert!(why.contains(&format!("queue {}", tenant.name)) && why.contains("cpu 4"), "{why}");
    Job::submit(&tenant, kind, "small", 3).starts();
    assert!(large.is_held());
}

fn a_deleted_reservation_comes_back(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 5);
    let first = Job::submit(&tenant, kind, "first", 3).starts();
    let size = format!("cpu 3, memory {}", kind.memory());
    tenant.delete_reservation(first.gang());
    // A built-in queue writes an admission back when it next admits a job.
    Job::submit(&tenant, kind, "small", 2).starts().end("Succeeded");
    assert_eq!(tenant.reserved(first.gang()), size);

    let next = Job::submit(&tenant, kind, "next", 3).waits();
    if let Some(deleted) = tenant.reservation_object(next.gang()) {
        tenant.delete(&deleted);
        tenant.until(&deleted, "made again", |now| uid(now) != uid(&deleted));
        assert_eq!(tenant.reserved(next.gang()), size);
    }
    assert!(next.is_held());
    first.end("Succeeded");
    next.starts();
}

fn taking_the_label_off_the_namespace_lets_waiting_jobs_go(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, kind, "first", 3).starts();
    let next = Job::submit(&tenant, kind, "next", 3).waits();
    tenant.merge(&tenant.namespace, &json!({"metadata": {"labels": {names::BACKEND: null}}}));
    for pod in &next.pods {
        tenant.running(pod);
        tenant.until(pod, "out of its gang", |pod| label(pod, names::GANG).is_none());
    }
    assert!(tenant.told(&next.object, "LetGo").contains("no longer queues"));
    assert_eq!(tenant.reserved(first.gang()), format!("cpu 3, memory {}", kind.memory()));
}
