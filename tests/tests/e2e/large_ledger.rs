//! More admissions than one ConfigMap holds.

use batchgate_model::names;
use batchgate_tests::{
    Cluster, Component, kinds, ray,
    team::{SLOW, Team, is_gated},
    within,
};
use serde_json::json;

#[test]
fn three_hundred_clusters_of_forty_groups_are_admitted_and_their_quota_returns() {
    let cluster = Cluster::start("e2e-large-ledger");
    cluster.install_crds(&["kuberay"]);
    let team = Team::on(&cluster, "ray", "builtin");
    cluster.set_capacity(team.name, &json!({"pods": 300 * 41}));
    let groups: Vec<_> = (0..40).map(|number| ray::group(&format!("group-of-workers-{number}"), 1)).collect();
    let head = |name: &str| {
        let mut head = ray::pod(&team.create(&ray::resource("RayCluster", team.name, name, &groups)), "head");
        // The node could not hold them all, and no scheduler need try.
        head["spec"]["schedulerName"] = "none".into();
        team.create(&head)
    };
    let heads: Vec<_> = (0..300).map(|number| head(&format!("ray-{number}"))).collect();
    within(SLOW, "all to be released", || (!team.pods().iter().any(is_gated)).then_some(()));
    assert!(cluster.get(kinds::CONFIG_MAP, names::HOME, &names::ledger_page(2)).is_some());

    let last = head("last");
    cluster.kill(Component::Controller);
    cluster.run(Component::Controller);
    within(SLOW, "the last to be told", || {
        team.events(team.name)
            .into_iter()
            .find(|event| event["reason"] == "Queued" && event["regarding"]["name"] == "last")
    });
    team.stays_held(&last);
    team.delete(&heads[0]);
    within(SLOW, "the last to be released", || team.reread(&last).filter(|pod| !is_gated(pod)));
}
