//! Faults that could hide a job or its quota, and whose tests stop the controller, break what all jobs
//! share or count all gangs. They take turns on one cluster.

mod admissions;
mod backends;
mod pods;
mod while_down;

use std::sync::{LazyLock, Mutex, MutexGuard};

use batchgate_model::{names, object::text};
use batchgate_tests::{
    Cluster, Component, eventually, https,
    kinds::{self, Kind},
    lock,
};
use serde_json::{Value, json};

use crate::conformance::{
    job::Job,
    tenant::{Tenant, admissions, delete_if_there, row},
};

const CLUSTER_ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "clusterroles");

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start("e2e-lost-from-sight");
    cluster.install_crds(&["kueue", "volcano", "spark-operator", "kuberay"]);
    cluster
});

/// The objects that these tests change or delete, as they were installed.
static INSTALLED: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let webhooks = kinds::WEBHOOKS.map(|kind| (kind, names::CONFIGURATION));
    let read = |(kind, name)| {
        let mut object = CLUSTER.get(kind, "", name).expect("it is installed");
        object["metadata"] = json!({"name": name, "labels": object["metadata"]["labels"]});
        object
    };
    webhooks.into_iter().chain([(CLUSTER_ROLE, "batchgate-controller")]).map(read).collect()
});

/// Gives the cluster to one test, with no job in it and nothing broken, however the last test ended.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = lock(&TURN);
    CLUSTER.kill(Component::Controller);
    reinstall();
    let jobs = [kinds::SPARK_APPLICATION, kinds::RAY_JOB, kinds::RAY_CLUSTER];
    for kind in jobs.into_iter().chain([kinds::POD, kinds::WORKLOAD, kinds::POD_GROUP]) {
        CLUSTER.list(kind, "").iter().for_each(|object| delete_if_there(&CLUSTER, object));
    }
    admissions(&CLUSTER).iter().for_each(|admissions| CLUSTER.delete(admissions));
    eventually("the last test's pods to go", || CLUSTER.list(kinds::POD, "").is_empty().then_some(()));
    CLUSTER.wait_until_the_webhook_is_called();
    CLUSTER.run(Component::Controller);
    turn
}

fn reinstall() {
    for object in INSTALLED.iter() {
        match CLUSTER.reread(object) {
            Some(_) => CLUSTER.merge(object, object),
            None => CLUSTER.create(object),
        };
    }
}

/// Kills the controller, and starts another after `meanwhile`.
fn while_down<T>(meanwhile: impl FnOnce() -> T) -> T {
    CLUSTER.kill(Component::Controller);
    let result = meanwhile();
    CLUSTER.run(Component::Controller);
    result
}

/// Waits until the series of `batchgate_gangs` that have these labels add up to `count`.
#[track_caller]
fn counts(labels: &str, count: u32) {
    let port = CLUSTER.replicas(Component::Controller)[0].metrics_port;
    eventually(&format!("{count} gangs with {labels}"), || {
        let page = https::plain_get(port, "/metrics").expect("the controller is up");
        let series =
            page.lines().filter(|line| line.starts_with("batchgate_gangs{") && line.contains(labels));
        let sum: u32 = series.filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()).sum();
        (sum == count).then_some(())
    });
}

/// The job's Event and its row say in these words why its backend cannot be read, and it counts as blocked.
#[track_caller]
fn is_blocked_by_its_backend(tenant: &Tenant, job: &Job, words: &str) {
    let why = job.is_held_with("BackendUnreadable");
    assert!(why.contains(words), "{why}");
    let shown = row(tenant, job.gang(), "told so", |row| text(&row["reason"]).contains(words));
    assert_eq!([&shown["state"], &shown["requests"]["cpu"]], ["Waiting", "3"]);
    counts(&format!(r#"backend="{}",state="blocked""#, tenant.backend), 1);
}
