//! The real Kueue calls a Workload pending even if it will never admit it. Such a job counts as blocked.

use batchgate_model::queue::Backend;
use batchgate_tests::{Component, eventually, spark};
use serde_json::json;

use crate::{start, team};

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_job_that_no_flavor_suits_or_that_its_cluster_queue_excludes_is_blocked() {
    let cluster = start("hopeless");
    cluster.run_backend(Backend::Kueue);
    let taint = json!({"key": "gpu", "effect": "NoSchedule"});
    let others = json!({"matchLabels": {"team": "other"}});
    for (name, kind, spec, selector, reason, words) in [
        (
            "excluded",
            "clusterqueues",
            json!({"namespaceSelector": others}),
            "local",
            "NoSuchQueue",
            "selector",
        ),
        (
            "tainted",
            "resourceflavors",
            json!({"nodeTaints": [taint]}),
            "local",
            "CannotPlace",
            "untolerated taint",
        ),
        ("elsewhere", "resourceflavors", json!({}), "other", "CannotPlace", "node affinity"),
    ] {
        let team = team(&cluster, name, Backend::Kueue, "9", "16Gi");
        team.merge(&team.get(team.kueue_kind(kind), "", name).unwrap(), &json!({"spec": spec}));
        let mut driver = spark::driver_pod(name, "etl");
        driver["spec"]["nodeSelector"] = json!({"pool": selector});
        team.told_that(&team.submit_with(&driver, ""), reason, words);
    }
    let controller = cluster.replicas(Component::Controller).remove(0);
    eventually("all three to be blocked", || {
        (controller.metric(r#"batchgate_gangs{backend="kueue",state="blocked"}"#) == 3.0).then_some(())
    });
}
