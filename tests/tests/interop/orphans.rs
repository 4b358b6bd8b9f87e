//! A RayCluster is deleted and leaves its pods behind.

use batchgate_model::queue::Backend;
use batchgate_tests::ray;

use crate::{apply, expect_reserved, running_pods, start, team};

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn the_pods_of_a_cluster_that_was_deleted_without_them_hold_their_quota_until_each_ends() {
    for backend in [Backend::Kueue, Backend::Volcano] {
        let cluster = start(&format!("orphans-{backend}"));
        cluster.run_kuberay(&[]);
        cluster.run_backend(backend);
        let team = team(&cluster, "team", backend, "3", "16Gi");
        apply(&team, &ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 2)]));
        let pods = running_pods(&team, 3);
        // The garbage collector takes up to half a minute to learn of the kind, and kubectl waits for it.
        team.kubectl(&["delete", "raycluster", "ray", "-n", team.name, "--cascade=orphan", "--timeout=120s"]);

        expect_reserved(&team, backend, "cpu 3, memory 3Gi");
        team.delete(&pods[2]);
        expect_reserved(&team, backend, "cpu 2, memory 2Gi");
        pods[..2].iter().for_each(|pod| team.delete(pod));
        expect_reserved(&team, backend, "nothing");
    }
}
