//! End-to-end tests on the local cluster. They play Kueue's, Volcano's and the operators' side.
//!
//! Most share one cluster, each in a namespace of its own.

mod admission;
mod builtin;
mod kueue;
mod outage;
mod real_spark;
mod team;
mod volcano;

use std::sync::LazyLock;

use batchgate_tests::Cluster;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start("e2e");
    cluster.install_crds(&["kueue", "volcano", "spark-operator", "kuberay"]);
    cluster
});
