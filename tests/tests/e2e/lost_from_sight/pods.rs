//! Held pods that have our gang label, and of which little else can be read.

use batchgate_model::{
    names,
    object::{self, text},
};
use batchgate_tests::{
    spark,
    team::{Team, gang, is_gated},
};
use serde_json::{Value, json};

use super::{CLUSTER, counts, take_turn};
use crate::conformance::{
    Backend,
    job::{Job, Kind},
    orphans::{orphan, wait_for_the_garbage_collector},
    tenant::{Tenant, new_team, row},
};

/// A gated pod that is neither Spark's nor Ray's.
fn stranger(team: &Team, name: &str, labels: &Value) -> Value {
    team.create(&json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": team.name, "labels": labels},
        "spec": {"schedulingGates": [{"name": names::GATE}], "containers": [{"name": "a", "image": "simulated"}]},
    }))
}

fn stranger_on(team: &Team, backend: Backend) -> Value {
    let name = format!("stranger-on-{backend}");
    stranger(
        team,
        &name,
        &json!({names::GANG: name, names::QUEUE: team.name, names::BACKEND: backend.name()}),
    )
}

/// It has no conf map, and so is still gated when its label is changed.
fn driver_on_no_backend(team: &Team) -> Value {
    let driver = team.create(&spark::driver_pod(team.name, "etl"));
    team.merge(&driver, &json!({"metadata": {"labels": {names::BACKEND: "no-such-backend"}}}))
}

/// Returns the text of its Event.
#[track_caller]
fn is_told_and_shown(team: &Team, pod: &Value) -> String {
    let why = team.told(pod, "PodUnreadable");
    let mut told = team.events(team.name).into_iter().filter(|event| event["reason"] == "PodUnreadable");
    assert!(told.all(|event| event["type"] == "Warning"));
    let shown = row(team, gang(pod), "held for a reason", |row| !text(&row["reason"]).is_empty());
    assert_eq!(shown["name"], object::name(pod));
    assert!(is_gated(&team.reread(pod).expect("the pod stays")));
    why
}

#[test]
fn a_pod_whose_marks_cannot_be_read_is_told_shown_and_counted_as_blocked() {
    let _turn = take_turn();
    let team = new_team(&CLUSTER, Backend::Builtin);
    let driver = driver_on_no_backend(&team);
    let why = is_told_and_shown(&team, &driver);
    assert!(why.contains(names::BACKEND) || why.contains("no-such-backend"), "{why}");
    counts(r#"state="blocked""#, 1);
    team.delete(&driver);
    counts(r#"state="blocked""#, 0);
}

#[test]
fn a_pod_that_is_neither_sparks_nor_rays_is_told_shown_and_counted_as_blocked() {
    let _turn = take_turn();
    for (backend, count) in Backend::ALL.into_iter().zip(1..) {
        let tenant = Tenant::on(&CLUSTER, backend, 3);
        is_told_and_shown(&tenant, &stranger_on(&tenant, backend));
        counts(r#"state="blocked""#, count);
    }
}

#[track_caller]
fn release_starts(team: &Team, pods: &[Value]) {
    let printed = CLUSTER.batchgate(&["release"]);
    assert!(printed.ends_with("Nothing is held, and no webhook is registered.\n"), "{printed}");
    let gated = pods.iter().filter(|pod| is_gated(&team.reread(pod).expect("the pod stays")));
    assert_eq!(gated.map(object::name).collect::<Vec<_>>(), [""; 0], "still gated after:\n{printed}");
    pods.iter().for_each(|pod| drop(team.running(pod)));
}

#[test]
fn release_starts_the_held_pods_of_an_orphaned_cluster() {
    let _turn = take_turn();
    let tenants = Backend::ALL.map(|backend| Tenant::on(&CLUSTER, backend, 3));
    wait_for_the_garbage_collector(&tenants[0]);
    let mut held = Vec::new();
    for tenant in &tenants {
        Job::submit(tenant, Kind::Spark, "first", 2).starts();
        let next = Job::submit(tenant, Kind::Ray, "next", 3).waits();
        orphan(tenant, &next.object);
        held.extend(next.pods);
    }
    release_starts(&tenants[0], &held);
}

#[test]
fn release_starts_every_gated_pod_that_has_a_gang_label() {
    let _turn = take_turn();
    let team = new_team(&CLUSTER, Backend::Builtin);
    let mut held = vec![
        driver_on_no_backend(&team),
        stranger(&team, "no-other-mark", &json!({names::GANG: "alone"})),
        stranger(&team, "bad-name", &json!({names::GANG: "Not_A.Name"})),
    ];
    held.extend(Backend::ALL.map(|backend| stranger_on(&team, backend)));
    release_starts(&team, &held);
}
