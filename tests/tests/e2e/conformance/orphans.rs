//! The pods of a RayCluster that was deleted with `--cascade=orphan` are still a gang.

use batchgate_model::object;
use batchgate_tests::{ray, team::Team};
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    tenant::{Tenant, row},
};

on_every_backend!(
    running_pods_keep_their_quota_and_their_row_until_they_end,
    held_pods_keep_their_row_and_start_when_there_is_room,
);

pub fn orphan(team: &Team, cluster: &Value) {
    let name = object::name(cluster);
    team.kubectl(&["delete", "raycluster", name, "-n", team.name, "--cascade=orphan", "--wait=false"]);
    team.gone(cluster);
}

/// While the garbage collector is still learning of new kinds, it can delete what it should orphan.
pub fn wait_for_the_garbage_collector(team: &Team) {
    orphan(team, &team.create(&ray::resource("RayCluster", team.name, "probe", &[])));
}

fn running_pods_keep_their_quota_and_their_row_until_they_end(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    wait_for_the_garbage_collector(&tenant);
    let first = Job::submit(&tenant, Kind::Ray, "first", 3).starts();
    let next = Job::submit(&tenant, Kind::Spark, "next", 3).waits();
    orphan(&tenant, &first.object);
    next.stays_held();
    let shown = row(&tenant, first.gang(), "running", |row| row["state"] == "Running");
    assert_eq!(json!([shown["requests"], shown["runningPods"]]), json!([{"cpu": "3", "memory": "3Gi"}, 3]));

    first.end("Succeeded");
    next.starts();
}

fn held_pods_keep_their_row_and_start_when_there_is_room(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    wait_for_the_garbage_collector(&tenant);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let next = Job::submit(&tenant, Kind::Ray, "next", 3).waits();
    orphan(&tenant, &next.object);
    let shown = row(&tenant, next.gang(), "waiting", |row| row["state"] == "Waiting");
    assert_eq!(shown["requests"], json!({"cpu": "3", "memory": "3Gi"}));
    assert!(next.is_held());

    first.end("Succeeded");
    assert_eq!(tenant.reserved(next.starts().gang()), "cpu 3, memory 3Gi");
}
