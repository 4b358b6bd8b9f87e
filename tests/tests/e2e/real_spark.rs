//! Real `spark-submit`, real drivers and real executors.

use std::sync::Mutex;

use batchgate_tests::{
    Process, kinds, repository, spark,
    team::{SLOW, Team, requests},
    within,
};
use serde_json::{Value, json};

use crate::{kueue, volcano};

/// Each job is four JVMs, and two jobs at once would starve the other tests.
pub static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// A job in which every source of a pod's size plays a part.
fn submit(team: &Team) -> Process {
    let template = repository().join("tests/jobs/executor-template.yaml");
    let template = format!("--conf=spark.kubernetes.executor.podTemplateFile={}", template.display());
    let arguments = "--driver-memory=600m --executor-memory=1100m --num-executors=2
        --conf=spark.kubernetes.executor.request.cores=0.3 --conf=spark.executor.pyspark.memory=2g
        --conf=spark.memory.offHeap.enabled=true --conf=spark.memory.offHeap.size=${spark.team.offHeap}
        --conf=spark.team.offHeap=70m --conf=spark.scheduler.minRegisteredResourcesRatio=1";
    let arguments: Vec<_> = arguments.split_whitespace().chain([template.as_str(), spark::PI]).collect();
    // A name this long makes ConfigMap names that are longer than a DNS label.
    team.spark_submit(team.name, "nightly-estimate-of-pi-for-every-region", &arguments)
}

#[test]
fn the_workload_equals_the_pods_that_spark_creates() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = crate::team("spark-kueue", "kueue");
    let submit = submit(&team);
    let workload = kueue::admit(&team, &team.first_pod());
    let pods = team.run_to_the_end(submit, |_| {});
    assert_eq!(kueue::reserved(&workload), format!("{}, pods {}", requests(&pods), pods.len()));
    assert_eq!(kueue::reserved(&workload), "cpu 2100m, memory 8428Mi, pods 3");
    team.until(&workload, "finished", |workload| batchgate_model::object::holds(workload, "Finished"));
}

#[test]
fn the_pod_group_equals_the_pods_that_spark_creates() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = crate::team("spark-volcano", "volcano");
    volcano::create_queue(&team, &json!({}));
    let submit = submit(&team);
    let group = team.reservation(kinds::POD_GROUP, &team.first_pod());
    let pods = team.run_to_the_end(submit, |pod| volcano::bind(&team, pod));
    assert_eq!((pods.len(), &group["spec"]["minResources"]), (3, &json!(requests(&pods))));
    team.gone(&group);
}

#[test]
fn spark_submit_prints_a_refusal_exits_1_and_leaves_no_pod() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = crate::team("spark-refused", "builtin");
    let mut submit =
        team.spark_submit(team.name, "pi", &["--conf=spark.dynamicAllocation.enabled=True", spark::PI]);
    assert_eq!(within(SLOW, "spark-submit to end", || submit.exit_code()), 1);
    assert!(
        submit.log().contains("spark.dynamicAllocation.enabled is \"True\": dynamic allocation"),
        "{}",
        submit.log()
    );
    assert_eq!(team.pods(), [] as [Value; 0]);
}
