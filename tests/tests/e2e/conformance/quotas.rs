//! A ResourceQuota counts held pods, and still every job that is accepted finishes.

use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{self, text},
};
use batchgate_tests::{
    burst::{self, Burst, Launcher},
    eventually, ray, spark,
};
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, rows},
};

on_every_backend!(
    twenty_spark_applications_finish_under_a_quota_equal_to_their_queue,
    twenty_ray_jobs_and_clusters_finish_under_it_too,
    a_plain_job_either_finishes_or_is_refused_with_the_reason,
    a_parked_job_is_shown_and_applying_it_again_changes_nothing,
    a_job_that_is_larger_than_the_quota_is_told_and_blocks_nobody,
);

fn tenant(backend: Backend, cpu: u32) -> Tenant {
    let tenant = Tenant::new(backend, cpu);
    tenant.limit_cpu(cpu);
    tenant
}

fn twenty_finish(backend: Backend, launchers: &[Launcher]) {
    let tenant = tenant(backend, 12);
    let mut burst = Burst::new(&tenant);
    (10..30)
        .zip(launchers.iter().cycle())
        .for_each(|(number, launcher)| burst.submit(*launcher, &format!("job-{number}")));
    burst.finish(tenant.stays_within("12"));
    assert_eq!(burst.finished.len(), 20);
    eventually("the queue to be empty", || rows(&tenant, &[]).is_empty().then_some(()));
}

fn twenty_spark_applications_finish_under_a_quota_equal_to_their_queue(backend: Backend) {
    twenty_finish(backend, &[Launcher::Application]);
}

fn twenty_ray_jobs_and_clusters_finish_under_it_too(backend: Backend) {
    twenty_finish(backend, &[Launcher::RayJob, Launcher::RayJob, Launcher::RayCluster]);
}

/// A held driver counts as a pod, however small it is.
fn a_plain_job_either_finishes_or_is_refused_with_the_reason(backend: Backend) {
    let tenant = Tenant::new(backend, 12);
    tenant.limit(&json!({"pods": "12", "requests.cpu": "12"}));
    let mut burst = Burst::new(&tenant);
    (10..30).for_each(|number| burst.submit(Launcher::Plain, &format!("job-{number}")));
    burst.finish(tenant.stays_within("12"));
    assert!(
        burst.finished.len() >= 3 && burst.finished.len() + burst.refusals.len() == 20,
        "{:?}",
        burst.finished
    );
    let has_reason = |why: &String| {
        why.contains("ResourceQuota team has too little pods left") && why.contains("Submit it again")
    };
    assert!(burst.refusals.iter().all(has_reason), "{:?}", burst.refusals);
}

fn a_parked_job_is_shown_and_applying_it_again_changes_nothing(backend: Backend) {
    let tenant = tenant(backend, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let mut manifest = burst::manifest(&tenant, Launcher::Application, "second");
    manifest["spec"]["suspend"] = false.into();
    let file = format!("{}.json", tenant.name);
    std::fs::write(tenant.folder().join(&file), manifest.to_string()).unwrap();
    tenant.kubectl(&["apply", "-f", &file]);
    let parked = tenant.reread(&manifest).unwrap();
    tenant.told(&parked, "Queued");
    let row = eventually("its row", || rows(&tenant, &[]).into_iter().find(|row| row["name"] == "second"));
    let shown = ["state", "backend", "queue"].map(|key| text(&row[key]));
    assert_eq!((shown, &row["requests"]["cpu"]), (["Waiting", backend.name(), tenant.name], &json!("3")));
    assert!(row["position"] == 1 || text(&row["reason"]).starts_with("Waiting"), "{row}");

    for command in [&["apply"][..], &["replace"]] {
        tenant.kubectl(&[command, &["-f", &file]].concat());
        let now = tenant.reread(&parked).unwrap();
        assert!(
            is_suspended(&now) && now["metadata"]["generation"] == parked["metadata"]["generation"],
            "{now}"
        );
    }
    first.end("Succeeded");
    let resumed = tenant.until(&parked, "resumed", |job| !is_suspended(job));
    tenant.set_status(&resumed, &json!({"applicationState": {"state": "SUBMITTED"}, "driverInfo": {}}));
    let second = Job::spark(&tenant, &tenant.operators_driver(&resumed, "1"), 3).starts();
    assert_eq!(second.gang(), row["gang"]);
    tenant.until(&parked, "without our marks", |job| !job["metadata"].to_string().contains("batchgate.io/"));
}

fn a_job_that_is_larger_than_the_quota_is_told_and_blocks_nobody(backend: Backend) {
    let tenant = Tenant::new(backend, 6);
    tenant.limit_cpu(4);
    let large = tenant.create(&tenant.application("large", &json!({"executor": {"instances": 5}})));
    assert!(tenant.told(&large, "NeverFits").contains("ResourceQuota team: it needs requests.cpu 6"));
    let mut burst = Burst::new(&tenant);
    burst.submit(Launcher::Application, "small");
    burst.finish(|_| {});
}

#[test]
fn if_the_quota_fills_all_the_same_the_youngest_waiting_jobs_give_way() {
    let tenant = Tenant::new(Backend::Builtin, 3);
    let first = tenant.running(&tenant.submit("first"));
    let older = tenant.submit("older");
    let application = tenant.create(&burst::manifest(&tenant, Launcher::Application, "operated"));
    tenant.set_status(&application, &json!({"applicationState": {"state": "SUBMITTED"}, "driverInfo": {}}));
    let operated = tenant.submit_with(&tenant.operators_driver(&application, "1"), "");
    let youngest = tenant.submit("youngest");
    tenant.limit_cpu(4);

    assert!(tenant.told(&first, "QuotaExhausted").contains("ResourceQuota team has too little requests.cpu"));
    let failed = tenant.until(&youngest, "failed", |pod| pod["status"]["phase"] == "Failed");
    assert!(text(&failed["status"]["message"]).contains("held pods count against it"), "{failed}");
    tenant.until(&application, "parked", is_suspended);
    tenant.delete(&operated);
    for number in 1..=2 {
        tenant.running(&eventually("room for an executor", || {
            tenant.try_create(&spark::executor_pod(&first, number), "").ok()
        }));
    }
    assert_eq!(tenant.reread(&older).unwrap()["status"]["phase"], "Pending");
}

#[test]
fn a_cluster_that_cannot_be_parked_gets_no_pod_until_all_of_them_fit() {
    let tenant = tenant(Backend::Builtin, 5);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let service =
        tenant.create(&ray::resource("RayService", tenant.name, "serve", &[ray::group("workers", 2)]));
    let head = ray::pod(&tenant.create(&ray::child(&service, "serve-1")), "head");
    assert!(tenant.refusal(&head).contains("ResourceQuota team has too little requests.cpu left"));
    tenant.told(&service, "QuotaExhausted");
    first.end("Succeeded");
    tenant.running(&eventually("room for the cluster", || tenant.try_create(&head, "").ok()));
}

#[test]
fn a_parked_job_starts_when_its_quota_goes_or_its_namespace_opts_out() {
    let free: [fn(&Tenant, &Value); 2] =
        [|tenant, quota| tenant.delete(quota), |tenant, _| tenant.label(names::MODE, "report")];
    for free in free {
        let tenant = Tenant::new(Backend::Builtin, 9);
        let quota = tenant.limit_cpu(3);
        Job::submit(&tenant, Kind::Spark, "first", 3).starts();
        let parked = tenant.create(&burst::manifest(&tenant, Launcher::RayJob, "second"));
        assert!(
            tenant.told(&parked, "Queued").contains("ResourceQuota team")
                && object::label(&parked, names::SUSPENDED).is_some()
        );
        free(&tenant, &quota);
        tenant.until(&parked, "resumed", |job| !is_suspended(job));
    }
}

#[test]
fn a_ray_job_that_keeps_its_cluster_waits_with_that_cluster_parked() {
    let tenant = tenant(Backend::Kueue, 4);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let job = tenant.create(&ray::resource("RayJob", tenant.name, "train", &[ray::group("workers", 1)]));
    let cluster = tenant.create(&ray::child(&job, "train-1"));
    assert!(!is_suspended(&job) && is_suspended(&cluster));
    assert!(tenant.told(&job, "Queued").contains("cpu 2500m"));
    let row = eventually("its row", || rows(&tenant, &[]).into_iter().find(|row| row["name"] == "train"));
    let workload = tenant.reservation_object(text(&row["gang"])).unwrap();
    first.end("Succeeded");
    tenant.until(&cluster, "resumed", |cluster| !is_suspended(cluster));
    tenant.running(&tenant.create(&ray::pod(&cluster, "head")));
    assert_eq!(object::uid(&tenant.reread(&workload).unwrap()), object::uid(&workload));
}

#[test]
fn a_job_that_waits_parked_keeps_no_running_cluster_from_growing_and_no_rerun_from_queueing() {
    let tenant = Tenant::new(Backend::Builtin, 20);
    let cluster = Job::submit(&tenant, Kind::Ray, "ray", 2).starts().object;
    let rerun = tenant.create(&burst::manifest(&tenant, Launcher::Application, "rerun"));
    tenant.limit(&json!({"pods": "7", "requests.cpu": "7"}));
    tenant
        .told(&tenant.create(&tenant.application("large", &json!({"executor": {"instances": 6}}))), "Queued");
    assert!(
        tenant.refusal(&spark::driver_pod(tenant.name, "plain")).contains("kept for jobs that came first")
    );
    crate::ray::scale(&tenant, &cluster, 2);
    tenant.running(&tenant.create(&ray::pod(&cluster, "workers")));
    tenant.running(&tenant.submit_with(&tenant.operators_driver(&rerun, "2"), ""));
}

#[test]
fn a_job_that_is_short_of_room_leaves_its_queue_to_the_workers_that_wait_behind_it() {
    let tenant = tenant(Backend::Builtin, 10);
    let cluster = Job::submit(&tenant, Kind::Ray, "ray", 2).starts().object;
    let other = Job::submit(&tenant, Kind::Spark, "other", 4).starts();
    let parked = tenant.create(&tenant.application("large", &json!({"executor": {"instances": 5}})));
    tenant.told(&parked, "Queued");
    crate::ray::scale(&tenant, &cluster, 5);
    let workers = [(); 4].map(|()| tenant.create(&ray::pod(&cluster, "workers")));
    other.end("Succeeded");
    workers.iter().for_each(|worker| drop(tenant.running(worker)));

    crate::ray::scale(&tenant, &cluster, 1);
    workers.iter().for_each(|worker| tenant.delete(worker));
    tenant.until(&parked, "resumed", |job| !is_suspended(job));
}

#[test]
fn executors_that_application_code_adds_leave_another_job_its_room() {
    let tenant = tenant(Backend::Builtin, 6);
    let greedy = Job::submit(&tenant, Kind::Spark, "greedy", 3).starts();
    let other = Job::submit(&tenant, Kind::Spark, "other", 3);
    tenant.running(&other.object);
    let more = spark::executor_pod(&greedy.object, 3);
    // It is refused all along, and the promise shrinks a moment after the driver has grown.
    eventually("the promise to be for the executors alone", || {
        tenant.refusal(&more).contains("2 is kept for jobs that came first").then_some(())
    });
    other.starts().end("Succeeded");
    tenant.running(&eventually("room for the executor", || tenant.try_create(&more, "").ok()));
}

#[test]
fn a_plain_job_is_refused_for_good_only_if_its_own_pods_are_larger_than_the_quota() {
    let tenant = tenant(Backend::Builtin, 6);
    let mut driver = spark::driver_pod(tenant.name, "etl");
    let proxy = json!({"name": "proxy", "image": "a", "resources": {"requests": {"cpu": "1"}}});
    driver["spec"]["containers"].as_array_mut().unwrap().push(proxy);
    let driver = tenant.create(&driver);
    let refusal = tenant.refusal(&spark::conf_map(&driver, "spark.executor.instances=5"));
    assert!(
        refusal.contains("never fit ResourceQuota team: it needs requests.cpu 7")
            && !refusal.contains("again"),
        "{refusal}"
    );
    tenant.create(&spark::conf_map(&driver, "spark.executor.instances=4"));
    tenant.running(&driver);
}
