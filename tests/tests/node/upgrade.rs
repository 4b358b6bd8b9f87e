//! `helm upgrade` from the last release.

use std::{env, fs, path::PathBuf, process::Command};

use batchgate_model::object::{self, text};
use batchgate_tests::repository;
use serde_json::json;

use crate::{
    installation::{Installation, queue_of},
    jobs::FullNode,
};

/// Until the version is raised, the release's own tag is also today's, whose image must not be replaced.
const RELEASED_TAG: &str = "released";

/// The released binary is a debug build, so its image has the libraries that it needs.
fn load_the_released_image() -> PathBuf {
    let released = repository().join(env::var_os("BATCHGATE_RELEASED").expect("$BATCHGATE_RELEASED is set"));
    let config = json!({"User": "65532:65532", "Entrypoint": ["/batchgate"]});
    crate::load_image(&format!("docker.io/library/batchgate:{RELEASED_TAG}"), &config, |root| {
        fs::copy(released.join("batchgate"), root.join("batchgate")).unwrap();
        let needs = crate::run(Command::new("ldd").arg(released.join("batchgate")));
        let libraries = needs.split_whitespace().filter(|word| word.starts_with('/'));
        crate::run(Command::new("cp").args(["--parents", "--dereference"]).args(libraries).arg(root));
    });
    released.join("chart")
}

#[track_caller]
fn assert_every_pod_runs(batchgate: &Installation, tag: &str) {
    for pod in ["webhook", "controller"].iter().flat_map(|name| batchgate.pods_of(name)) {
        assert_eq!(text(&pod["spec"]["containers"][0]["image"]), format!("batchgate:{tag}"));
    }
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn jobs_that_run_and_wait_on_a_full_node_outlast_an_upgrade_from_the_release() {
    let values = queue_of("upgraded", 2);
    let mut released_values = values.clone();
    released_values["image"]["tag"] = RELEASED_TAG.into();
    let batchgate = Installation::of_chart(&load_the_released_image(), &released_values);
    assert_every_pod_runs(&batchgate, RELEASED_TAG);
    let team = batchgate.team("upgraded", "builtin");
    let FullNode { running, pods, waiting, filler } = FullNode::new(&team);

    assert_eq!(batchgate.failures_during(|| batchgate.upgrade(&values)), [] as [String; 0]);
    assert_every_pod_runs(&batchgate, env!("CARGO_PKG_VERSION"));
    assert_eq!(running.runs(), pods);
    assert!(team.reread(&filler).is_some_and(|pod| !object::is_terminating(&pod)));
    team.stays_held(&waiting.driver);
    running.finishes();
    waiting.finishes();
    batchgate.uninstall(&[]);
}
