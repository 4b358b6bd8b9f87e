//! From `helm install` to `helm uninstall`.

use std::time::Duration;

use batchgate_model::{names, object};
use batchgate_tests::{CONFIG_LOADED, kinds, team::is_gated, tool, within};
use serde_json::{Value, json};

use crate::{
    installation::{Installation, queue_of},
    jobs::Sum,
};

/// The kubelet looks for a changed ConfigMap about once a minute.
const RELOAD: Duration = Duration::from_secs(180);

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn a_fresh_install_queues_real_spark_reloads_its_config_and_leaves_nothing_behind() {
    let batchgate = Installation::new(&json!({}));
    let team = batchgate.team("default-queue", "builtin");
    team.label(names::QUEUE, "default");
    assert!(
        batchgate.notes.contains("wait until all their pods have a place on a node"),
        "{}",
        batchgate.notes
    );
    assert!(!batchgate.batchgate(&["doctor"]).contains("warning"));
    team.label(names::ROOM, "off");
    let report = batchgate.batchgate(&["doctor"]);
    assert!(
        report.contains("queue default has no limits") && report.contains("queues.default.capacity"),
        "{report}"
    );

    let pods = || batchgate.list(kinds::POD, names::HOME);
    let log = |pod: &Value| batchgate.kubectl(&["logs", "-n", names::HOME, object::name(pod)]);
    let before = pods();
    batchgate.upgrade(&queue_of("default", 2));
    for pod in &before {
        within(RELOAD, "the new config", || log(pod).contains(CONFIG_LOADED).then_some(()));
    }
    assert!(!batchgate.batchgate(&["doctor"]).contains("warning"));

    let first = Sum::submit(&team, "first", &[]);
    first.runs();
    let second = Sum::submit(&team, "second", &[]);
    team.told(&second.driver, "Queued");
    assert!(is_gated(&team.reread(&second.driver).unwrap()));
    first.finishes();
    second.finishes();

    assert_eq!(pods().len(), 4);
    for pod in pods() {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        assert!(log(&pod).lines().all(|line| line.contains(r#""level":"INFO""#)), "{}", log(&pod));
    }
    batchgate.uninstall(&[]);
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn an_uninstall_whose_job_cannot_start_leaves_nothing_that_harms_the_next_install() {
    let batchgate = Installation::new(&json!({}));
    batchgate.kubectl(&["cordon", "node"]);
    let uninstall = ["uninstall", "batchgate", "--namespace", names::HOME, "--timeout=10s"];
    let failed = batchgate.call(&tool("env/bin/helm"), &uninstall);
    batchgate.kubectl(&["uncordon", "node"]);
    assert!(String::from_utf8_lossy(&failed.stderr).contains("batchgate-release"), "{failed:?}");
    batchgate.uninstall(&["--no-hooks"]);
}
