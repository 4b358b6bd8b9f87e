//! No placeholder outlives its gang, the label, a crash or `release`.

use batchgate_model::{names, object};
use batchgate_tests::{Cluster, Component, eventually, team::Team};
use serde_json::json;

use super::site::{Job, NODE_CPU, Site, gathers, hold_room, placeholders_are, rival};
use crate::conformance::Backend;

#[test]
fn placeholders_go_with_their_gang_and_with_the_label() {
    let site = Site::new(Backend::Builtin, 1, 100);
    let job = Job::spark(&site, "started", 2, 1);
    site.running(&job.first);
    placeholders_are(&site, 2, 0);
    site.end(&job.first, "Failed");
    placeholders_are(&site, 0, 0);

    site.running(&site.create(&rival(&site, "other", 3)));
    let job = Job::spark(&site, "deleted", 1, 2);
    gathers(&site, 2);
    site.delete(&job.first);
    placeholders_are(&site, 0, 0);

    let job = Job::spark(&site, "let-go", 1, 2);
    gathers(&site, 2);
    site.label(names::ROOM, "off");
    site.running(&job.first);
    placeholders_are(&site, 0, 0);
}

#[test]
fn a_lost_placeholder_is_replaced_until_the_driver_starts() {
    let site = Site::new(Backend::Builtin, 1, 100);
    let other = site.running(&site.create(&rival(&site, "other", 3)));
    let job = Job::spark(&site, "etl", 1, 2);
    let first = gathers(&site, 2).remove(0);
    site.set_status(&first, &json!({"phase": "Failed"}));
    eventually("another", || {
        gathers(&site, 2).iter().all(|now| object::uid(now) != object::uid(&first)).then_some(())
    });
    site.delete(&other);
    job.runs();
    site.assert_all_took_their_places(2);
}

#[test]
fn an_evicted_gang_that_has_not_started_loses_its_placeholders() {
    let mut site = Site::new(Backend::Kueue, 1, 100);
    site.running(&site.create(&rival(&site, "other", 3)));
    let driver = Job::spark(&site, "etl", 1, 2).first;
    gathers(&site, 2);
    let workload = site.reservation(batchgate_tests::kinds::WORKLOAD, &driver);
    site.merge(&workload, &json!({"spec": {"active": false}}));
    // The real Kueue evicts it for that.
    if site.0.player.take().is_some() {
        let evicted =
            batchgate_tests::playing::condition("Evicted", "True", "Deactivated", "It is deactivated");
        site.set_status(&workload, &json!({"conditions": [evicted]}));
    }
    placeholders_are(&site, 0, 0);
    site.stays_held(&driver);
}

#[test]
fn a_new_controller_finishes_a_swap_and_sweeps_up_and_release_leaves_none() {
    let cluster = Cluster::start("e2e-room-crash");
    let team = Team::on(&cluster, "crash", "builtin");
    team.label(names::QUEUE, "default");
    hold_room(&team, 1);
    let [job, ended] = ["etl", "ended"].map(|name| Job::spark(&team, name, 1, 1));
    [&job, &ended].iter().for_each(|job| drop(team.running(&job.first)));
    let all = placeholders_are(&team, 2, 0);
    let pending = team.create(&rival(&team, "other", 1));

    // The controller dies when it has nominated the executor, and has not yet deleted its placeholder.
    cluster.kill(Component::Controller);
    let placeholder = all.iter().find(|pod| object::name(pod).starts_with("etl")).unwrap();
    let executor = team.create(&job.executor(1));
    let patch = json!({
        "metadata": {"annotations": {names::TAKES_PLACE_OF: object::name(placeholder)}},
        "status": {"nominatedNodeName": placeholder["spec"]["nodeName"]},
    });
    team.try_merge(&executor, "/status", &patch).unwrap();
    cluster.run(Component::Controller);
    team.running(&executor);
    assert!(team.reread(&pending).unwrap()["spec"]["nodeName"].is_null());

    cluster.kill(Component::Controller);
    team.delete(&ended.first);
    team.gone(&ended.first);
    cluster.run(Component::Controller);
    placeholders_are(&team, 0, 0);

    team.running(&pending);
    let waiting = Job::spark(&team, "waiting", 1, NODE_CPU - 1);
    gathers(&team, 2);
    cluster.kill(Component::Controller);
    assert!(cluster.batchgate(&["release"]).contains("delete the 2 placeholders of gang crash/waiting"));
    placeholders_are(&team, 0, 0);
    team.running(&waiting.first);
}
