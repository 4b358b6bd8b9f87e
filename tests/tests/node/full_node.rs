//! Whatever is done to batchgate's own pods while jobs fill the node, no job is stopped.

use batchgate_model::{names, object};
use batchgate_tests::eventually;
use serde_json::json;

use crate::{
    installation::{DEPLOYMENTS, Installation, queue_of},
    jobs::FullNode,
};

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn an_upgrade_a_restart_a_scale_and_an_uninstall_stop_no_job_and_fail_no_admission() {
    let mut values = queue_of("full", 2);
    let batchgate = Installation::new(&values);
    let team = batchgate.team("full", "builtin");
    let FullNode { running, pods, waiting, filler } = FullNode::new(&team);
    let kubectl = |arguments: &[&str]| batchgate.kubectl(&[arguments, &["-n", names::HOME]].concat());
    let uids = || Vec::from_iter(batchgate.pods_of("webhook").iter().map(|pod| object::uid(pod).to_owned()));

    let failures = batchgate.failures_during(|| {
        values["podAnnotations"] = json!({"example.com/revision": "2"});
        let changes: [&dyn Fn(); 2] = [&|| batchgate.upgrade(&values), &|| {
            drop(kubectl(&["rollout", "restart", DEPLOYMENTS[0], DEPLOYMENTS[1]]))
        }];
        for change in changes {
            let old = uids();
            change();
            batchgate.settle();
            assert!(uids().iter().all(|uid| !old.contains(uid)));
        }

        kubectl(&["scale", DEPLOYMENTS[0], "--replicas=3"]);
        eventually("the third replica to wait for room", || {
            batchgate
                .pods_of("webhook")
                .into_iter()
                .find(|pod| pod["status"].to_string().contains("Insufficient cpu"))
        });
        kubectl(&["scale", DEPLOYMENTS[0], "--replicas=2"]);
        batchgate.settle();
    });
    assert_eq!(failures, [] as [String; 0]);

    kubectl(&["delete", "pods", "--all", "--grace-period=0", "--force"]);
    eventually("a webhook to be back", || batchgate.probe().ok());
    batchgate.settle();
    assert_eq!(running.runs(), pods);
    team.stays_held(&waiting.driver);
    running.finishes();

    let pods = waiting.runs();
    batchgate.uninstall(&[]);
    assert_eq!(waiting.runs(), pods);
    waiting.finishes();
    assert!(team.reread(&filler).is_some_and(|pod| !object::is_terminating(&pod)));
}
