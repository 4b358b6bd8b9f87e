//! A RayJob with a deadline waits suspended, because KubeRay counts the deadline whenever it is not.

use batchgate_model::{
    kind::suspension::is_suspended,
    object::{self, text},
};
use batchgate_tests::{
    burst, eventually, ray,
    team::{gang, is_gated},
};
use serde_json::{Value, json};

use crate::conformance::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, rows},
};

on_every_backend!(
    it_is_resumed_only_once_its_queue_has_admitted_it,
    a_retry_that_has_to_wait_is_parked_too,
    so_is_a_retry_under_a_full_resource_quota,
    it_is_told_if_it_can_never_fit,
);

/// Plays KubeRay for a job that is not suspended. Returns the cluster, its head and its worker.
fn make_cluster(tenant: &Tenant, job: &Value, name: &str, worker_cpu: &str) -> [Value; 3] {
    let job = tenant.set_status(job, &json!({"jobDeploymentStatus": "Initializing", "rayClusterName": name}));
    let mut cluster = ray::child(&job, name);
    cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] =
        worker_cpu.into();
    let cluster = tenant.create(&cluster);
    let [head, worker] = ["head", "workers"].map(|group| tenant.create(&ray::pod(&cluster, group)));
    [cluster, head, worker]
}

fn delete_all(tenant: &Tenant, objects: &[Value]) {
    for object in objects {
        burst::delete(tenant, object);
    }
}

fn resumed(tenant: &Tenant, job: &Value) -> Value {
    tenant.until(job, "resumed", |job| !is_suspended(job))
}

fn it_is_resumed_only_once_its_queue_has_admitted_it(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 2).starts();
    let manifest = ray::job_with_deadline(tenant.name, "train", 60);
    assert!(!tenant.warnings_on_apply(&manifest, &[]).contains("activeDeadlineSeconds"));
    let job = tenant.reread(&manifest).unwrap();
    tenant.told(&job, "Queued");
    let row = eventually("its place", || {
        rows(&tenant, &[]).into_iter().find(|row| row["name"] == "train" && row["position"] == 1)
    });
    assert_eq!([text(&row["state"]), text(&row["requests"]["cpu"])], ["Waiting", "2"]);
    tenant.merge(&job, &json!({"spec": {"suspend": false}}));
    assert!(is_suspended(&tenant.reread(&job).unwrap()));

    first.end("Succeeded");
    let [_, head, worker] = make_cluster(&tenant, &resumed(&tenant, &job), "train-1", "1");
    assert_eq!(gang(&tenant.running(&head)), row["gang"]);
    tenant.running(&worker);
    tenant.until(&job, "without our marks", |job| !job["metadata"].to_string().contains("batchgate.io/"));
    // Its wait counts from before it had pods: from its reservation, where that is an object.
    let waited_since =
        tenant.reservation_object(gang(&head)).unwrap_or(job)["metadata"]["creationTimestamp"].take();
    assert_eq!(rows(&tenant, &[])[0]["createdAt"], waited_since);
}

/// The retry's worker is larger than the manifest says, as it is when another webhook adds to it.
fn a_retry_that_has_to_wait_is_parked_too(backend: Backend) {
    let tenant = Tenant::new(backend, 4);
    let job = tenant.create(&ray::job_with_deadline(tenant.name, "train", 60));
    let first_try = make_cluster(&tenant, &resumed(&tenant, &job), "train-1", "1");
    tenant.running(&first_try[2]);
    let job =
        tenant.until(&job, "without our marks", |job| !job["metadata"].to_string().contains("batchgate.io/"));
    let other = Job::submit(&tenant, Kind::Spark, "other", 2).starts();
    delete_all(&tenant, &first_try);

    let second_try = make_cluster(&tenant, &job, "train-2", "2");
    tenant.until(&job, "parked", is_suspended);
    delete_all(&tenant, &second_try);
    eventually("it to wait at its true size", || {
        rows(&tenant, &[]).into_iter().find(|row| {
            row["name"] == "train"
                && row["heldPods"] == 0
                && row["position"] == 1
                && row["requests"]["cpu"] == "3"
        })
    });
    batchgate_tests::stays("it is parked", || is_suspended(&tenant.reread(&job).unwrap()));

    other.end("Succeeded");
    let [_, head, worker] = make_cluster(&tenant, &resumed(&tenant, &job), "train-3", "2");
    assert_eq!(gang(&tenant.running(&head)), gang(&second_try[1]));
    tenant.running(&worker);
}

fn so_is_a_retry_under_a_full_resource_quota(backend: Backend) {
    let tenant = Tenant::new(backend, 8);
    tenant.limit_cpu(3);
    let job = tenant.create(&ray::job_with_deadline(tenant.name, "train", 60));
    let first_try = make_cluster(&tenant, &resumed(&tenant, &job), "train-1", "1");
    tenant.running(&first_try[2]);
    let job =
        tenant.until(&job, "without our marks", |job| !job["metadata"].to_string().contains("batchgate.io/"));
    let other =
        tenant.create(&ray::resource("RayCluster", tenant.name, "other", &[ray::group("workers", 1)]));
    delete_all(&tenant, &first_try);
    resumed(&tenant, &other);

    let second_cluster = tenant.create(&ray::child(&job, "train-2"));
    assert!(is_suspended(&second_cluster));
    tenant.until(&job, "parked", is_suspended);
    burst::delete(&tenant, &second_cluster);
    batchgate_tests::stays("it is parked", || is_suspended(&tenant.reread(&job).unwrap()));

    burst::delete(&tenant, &other);
    let [_, head, worker] = make_cluster(&tenant, &resumed(&tenant, &job), "train-3", "1");
    tenant.running(&head);
    tenant.running(&worker);
}

fn it_is_told_if_it_can_never_fit(backend: Backend) {
    let tenant = Tenant::new(backend, 1);
    let job = tenant.create(&ray::job_with_deadline(tenant.name, "train", 60));
    tenant.told(&job, "NeverFits");
    assert!(is_suspended(&tenant.reread(&job).unwrap()));
}

#[test]
fn a_job_that_keeps_its_cluster_is_not_parked_and_its_user_is_told_the_fix() {
    let tenant = Tenant::new(Backend::Builtin, 3);
    let mut job = ray::job_with_deadline(tenant.name, "train", 60);
    job["spec"]["shutdownAfterJobFinishes"] = false.into();
    let warning = tenant.warnings_on_apply(&job, &[]);
    assert!(warning.contains("spec.activeDeadlineSeconds counts while the job waits"), "{warning}");
    assert!(warning.contains("set spec.shutdownAfterJobFinishes: true"), "{warning}");
    assert!(!is_suspended(&tenant.reread(&job).unwrap()));
}

#[test]
fn its_pod_group_goes_if_kuberay_makes_one_itself() {
    let tenant = Tenant::new(Backend::Volcano, 3);
    let job = resumed(&tenant, &tenant.create(&ray::job_with_deadline(tenant.name, "train", 60)));
    let ours = tenant.list(batchgate_tests::kinds::POD_GROUP, tenant.name).remove(0);
    let job = tenant.set_status(&job, &json!({"rayClusterName": "train-1"}));
    let mut head = ray::pod(&tenant.create(&ray::child(&job, "train-1")), "head");
    head["metadata"]["annotations"] = json!({"scheduling.k8s.io/group-name": "ray-train-pg"});
    head["spec"]["schedulerName"] = "volcano".into();
    assert!(!is_gated(&tenant.create(&head)));
    tenant.gone(&ours);
    assert_eq!(object::annotation(&tenant.reread(&job).unwrap(), batchgate_model::names::PARKED), None);
}
