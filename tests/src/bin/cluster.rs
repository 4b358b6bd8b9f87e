//! `make cluster`: keeps the local cluster up until Ctrl-C.

use std::time::Duration;

use batchgate_tests::{Cluster, interrupted, spark, tool};
use serde_json::json;

fn main() {
    println!("Starting etcd, the Kubernetes control plane and batchgate...");
    let cluster = Cluster::start("cluster");
    cluster.install_crds(&["kueue", "volcano", "spark-operator", "kuberay"]);
    cluster.namespace("team-a", &json!({"batchgate.io/backend": "builtin"}));
    let server = cluster.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]);
    println!(
        "
Ready. Namespace team-a uses the built-in queue. In another terminal:

  export KUBECONFIG='{}' JAVA_HOME='{}' SPARK_HOME='{}'
  export PATH='{}':\"$SPARK_HOME/bin:$PATH\"
  spark-submit --master k8s://{server} --deploy-mode cluster \\
    --conf spark.kubernetes.namespace=team-a --conf spark.kubernetes.container.image={} \\
    --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark {}
  kubectl --namespace team-a get pods,events

Edit {} to change the queues. The logs, those of pods too, are beside it.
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
