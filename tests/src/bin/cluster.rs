//! `make cluster`: keeps the local cluster up until Ctrl-C.

use std::time::Duration;

use batchgate_tests::{Cluster, interrupted, peers, spark, tool};
use serde_json::json;

fn main() {
    println!("Starting etcd, the Kubernetes control plane and batchgate...");
    let backend = peers::chosen_backend();
    let cluster = Cluster::start("cluster");
    cluster.run_backend(backend);
    let others = ["kueue", "volcano", "spark-operator", "kuberay"]
        .into_iter()
        .filter(|project| *project != backend.name());
    cluster.install_crds(&others.collect::<Vec<_>>());
    cluster.namespace("team-a", &json!({"batchgate.io/backend": backend.name()}));
    cluster.create_queue(backend, "team-a", backend.default_queue, &json!({"cpu": "4", "memory": "8Gi"}));
    let server = cluster.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]);
    println!(
        "
Ready. Namespace team-a has a {backend} queue of cpu 4, memory 8Gi. In another terminal:

  export KUBECONFIG='{}' JAVA_HOME='{}' SPARK_HOME='{}'
  export PATH='{}':\"$SPARK_HOME/bin:$PATH\"
  spark-submit --master k8s://{server} --deploy-mode cluster \\
    --conf spark.kubernetes.namespace=team-a --conf spark.kubernetes.container.image={} \\
    --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark {}
  kubectl --namespace team-a get pods,events

The config file is {}. The logs, those of pods too, are beside it.
Ctrl-C stops the cluster.",
        cluster.kubeconfig().display(),
        tool("env/lib/jvm").display(),
        tool("spark").display(),
        tool("env/bin").display(),
        spark::IMAGE,
        spark::PI,
        cluster.config_file().display(),
    );
    while !interrupted() {
        std::thread::sleep(Duration::from_millis(100));
    }
}
