//! Every conf that is refused because Spark cannot start with it does leave real Spark without executors, and its
//! nearest sound twin gets them.

use std::fs;

use batchgate_tests::{Cluster, Process, kinds, repository, spark, team::SLOW, within};
use serde_json::{Value, json};

/// What Spark 4.0 logs while the API server refuses its executors. It goes on trying for ever.
const REFUSED: &str = "\" is invalid: ";

/// Whether the driver gets as far as creating an executor.
fn gets_an_executor(cluster: &Cluster, namespace: &str, conf: &str, jar: &str) -> bool {
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    let account = json!({"name": "spark", "namespace": namespace});
    cluster.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
    let usual = "spark.submit.deployMode=client spark.kubernetes.container.image=simulated spark.executor.instances=1 \
                 spark.scheduler.minRegisteredResourcesRatio=0";
    let settings =
        Vec::from_iter(usual.split(' ').chain(conf.split(' ')).map(|setting| format!("--conf={setting}")));
    let arguments =
        settings.iter().map(String::as_str).chain(["--deploy-mode=client", "--class=AskForExecutors", jar]);
    let mut driver: Process = cluster.spark_submit(namespace, "etl", &Vec::from_iter(arguments));
    within(SLOW, "the driver to start or to fail", || {
        let log = driver.log();
        if driver.exit_code().is_some() || log.contains(REFUSED) {
            let cause = driver.log().lines().find(|line| line.contains("Exception")).map(str::to_owned);
            println!("{conf}: {}", cause.unwrap_or_default());
            return Some(false);
        }
        (log.contains("Spark has started") && !cluster.list(kinds::POD, namespace).is_empty()).then_some(true)
    })
}

#[test]
#[ignore = "starts Spark about 80 times: run `make interop`"]
fn real_spark_gets_no_executor_with_a_refused_conf_and_gets_one_with_its_twin() {
    let cluster = Cluster::start("interop/doomed");
    let jar = repository().join("target/ask-for-executors.jar");
    spark::compile("AskForExecutors.java", &jar);
    let cases = fs::read_to_string(repository().join("tests/cases/spark-start.json")).unwrap();
    let mut wrong = Vec::new();
    for (number, case) in serde_json::from_str::<Vec<Value>>(&cases).unwrap().iter().enumerate() {
        for (key, is_sound) in [("doomed", false), ("sound", true)] {
            let conf = case[key].as_str().unwrap();
            if gets_an_executor(&cluster, &format!("{key}-{number}"), conf, jar.to_str().unwrap()) != is_sound
            {
                wrong.push(format!("{key}: {conf}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
