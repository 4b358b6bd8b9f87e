//! Real `spark-submit`, real drivers and real executors.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use batchgate_api::kinds;
use batchgate_model::{
    object::{self, list, text},
    quantity::Quantity,
    resources::Resources,
};
use batchgate_tests::{Process, repository, spark, within};
use serde_json::{Value, json};

use crate::{
    kueue,
    team::{Team, is_gated},
    volcano,
};

const SLOW: Duration = Duration::from_secs(240);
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
    team.spark_submit(team.name, "pi", &arguments)
}

pub fn first_pod(team: &Team) -> Value {
    within(SLOW, "the driver", || team.pods().pop())
}

/// Follows the job to its end. Returns every pod that it had, as first seen once released.
pub fn run_to_the_end(team: &Team, mut submit: Process, place: impl Fn(&Value)) -> Vec<Value> {
    let driver = first_pod(team);
    let mut seen = BTreeMap::new();
    let code = within(SLOW, "spark-submit to end", || {
        for pod in team.pods().into_iter().filter(|pod| !is_gated(pod)) {
            seen.entry(object::name(&pod).to_owned()).or_insert_with(|| {
                place(&pod);
                pod
            });
        }
        submit.exit_code()
    });
    let log = team.pod_log(team.name, object::name(&driver));
    assert!(code == 0 && log.contains("Pi is roughly 3."), "{}\n{log}", submit.log());
    seen.into_values().collect()
}

/// Adds up the containers by itself, so that it shares no mistake with the model.
pub fn requests(pods: &[Value]) -> Resources {
    let containers = pods.iter().flat_map(|pod| list(&pod["spec"]["containers"]));
    let amounts = containers.filter_map(|container| container["resources"]["requests"].as_object()).flatten();
    amounts
        .map(|(name, amount)| {
            Resources::from_iter([(name.as_str(), text(amount).parse::<Quantity>().unwrap())])
        })
        .sum()
}

#[test]
fn the_workload_equals_the_pods_that_spark_creates() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = Team::new("spark-kueue", "kueue");
    let submit = submit(&team);
    let workload = kueue::admit(&team, &first_pod(&team));
    let pods = run_to_the_end(&team, submit, |_| {});
    assert_eq!(kueue::reserved(&workload), format!("{}, pods {}", requests(&pods), pods.len()));
    assert_eq!(kueue::reserved(&workload), "cpu 2100m, memory 8428Mi, pods 3");
    team.until(&workload, "finished", |workload| {
        batchgate_model::backend::kueue::holds(workload, "Finished")
    });
}

#[test]
fn the_pod_group_equals_the_pods_that_spark_creates() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = Team::new("spark-volcano", "volcano");
    volcano::create_queue(&team, &json!({}));
    let submit = submit(&team);
    let group = team.reservation(kinds::POD_GROUP, &first_pod(&team));
    let pods = run_to_the_end(&team, submit, |pod| volcano::bind(&team, pod));
    assert_eq!((pods.len(), &group["spec"]["minResources"]), (3, &json!(requests(&pods))));
    team.gone(&group);
}

#[test]
fn spark_submit_prints_a_refusal_exits_1_and_leaves_no_pod() {
    let _turn = ONE_AT_A_TIME.lock();
    let team = Team::new("spark-refused", "builtin");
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
