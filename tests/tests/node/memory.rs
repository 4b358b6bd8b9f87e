//! The webhook's memory, whatever is sent to it.

use std::{fs, net::SocketAddr};

use batchgate_model::object::text;
use batchgate_tests::{https::Connection, load::padded_review, mebibytes_in, team::SLOW, within};
use serde_json::json;

use crate::{in_node, installation::Installation, run};

const KIB: usize = 1 << 10;
const HOST: &str = "batchgate-webhook.batchgate-system.svc";

/// The most that the one webhook process on the node has had resident.
fn peak_mebibytes() -> f64 {
    let pid = run(in_node().args(["pgrep", "--full", "^/batchgate webhook"]));
    mebibytes_in(&run(in_node().args(["cat", &format!("/proc/{}/status", pid.trim())])), "VmHWM")
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn floods_of_large_reviews_take_half_the_memory_limit_and_fail_no_small_one() {
    let batchgate = Installation::new(&json!({"webhook": {"replicas": 1}}));
    let (pod, ca) = (batchgate.pods_of("webhook").remove(0), batchgate.ca_bundle());
    let address = SocketAddr::new(text(&pod["status"]["podIP"]).parse().unwrap(), 9443);
    let long = format!("{:?}", "a".repeat(100 * KIB));
    // With the number of reviews, and whether each is within the limit on fields.
    let floods = [
        (padded_review(&long, 2970 * KIB), 200, true),
        (padded_review(r#"{"a":1}"#, 5940 * KIB), 20, false),
        (padded_review(r#"{"a":1}"#, 420 * KIB), 50, true),
        (padded_review(r#"{"a":{"a":{"a":1}}}"#, 30 * KIB), 200, true),
        (padded_review("[1]", 700 * KIB), 50, true),
        (padded_review("1", 7 * KIB), 300, true),
    ];
    // On a slow machine some large reviews wait too long, and are turned away, perhaps before they have been sent whole.
    let send = |review: &str| {
        let answer = Connection::to(address, HOST, &ca).unwrap().post("/mutate/spark-pod", review.as_bytes());
        if review.len() < 16 * KIB {
            return Some(answer.expect("a small review is answered the first time"));
        }
        let too_late = ["too many reviews of this size are waiting", "no answer from the API server: waited"];
        answer.ok().filter(|(_, answer)| !too_late.iter().any(|words| answer.contains(words)))
    };
    let failures = batchgate.failures_during(|| {
        std::thread::scope(|scope| {
            for (review, count, is_read) in &floods {
                for _ in 0..*count {
                    scope.spawn(|| {
                        let (status, answer) = within(SLOW, "the review's turn", || send(review));
                        let words = if *is_read { "JSONPatch" } else { "more fields than batchgate reads" };
                        assert!(status == 200 && answer.contains(words), "{status} {answer}");
                    });
                }
            }
        });
    });
    assert_eq!(failures, [] as [String; 0]);
    assert_eq!(batchgate.pods_of("webhook")[0]["status"]["containerStatuses"][0]["restartCount"], 0);
    let peak = peak_mebibytes();
    fs::write(batchgate.folder().join("webhook-peak-mib"), format!("{peak:.0}\n")).unwrap();
    assert!(peak < 256.0, "{peak} MiB");
}
