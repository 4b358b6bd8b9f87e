//! The real Airflow runs the manual's two DAGs, beside the real spark-operator and Kueue. Each job takes 4 cpu.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use batchgate_api::watch::Event;
use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{self, label, list},
    queue::Backend,
};
use batchgate_tests::{
    Cluster, Process,
    airflow::{self, Operator},
    kinds, lock, spark, stays,
    team::{SLOW, Team, is_gated},
    within,
};
use serde_json::{Value, json};

use crate::{expect_reserved, start_all, team};

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn spark_kubernetes_operator_runs_its_job_once_or_fails_with_it() {
    all_scenarios("airflow-kubernetes", Operator::SparkKubernetes);
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn spark_submit_operator_runs_its_job_once_or_fails_with_it() {
    all_scenarios("airflow-submit", Operator::SparkSubmit);
}

fn all_scenarios(name: &str, operator: Operator) {
    let cluster = &start_all(name, Backend::Kueue);
    cluster.kubectl(&["create", "priorityclass", "high", "--value=100"]);
    waits_and_runs_once(&team(cluster, "queued", Backend::Builtin, "4", "16Gi"), operator);
    let limited = team(cluster, "limited", Backend::Builtin, "4", "16Gi");
    limited.limit_cpu(4);
    waits_and_runs_once(&limited, operator);
    is_preempted_and_only_airflow_runs_it_again(cluster, operator);
    fails_at_its_time_limit(cluster, operator);
    leaves_its_queue_when_it_is_killed(cluster, operator);
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn where_pods_cannot_be_resized_a_job_waits_at_its_full_size_or_fails_with_its_task() {
    let cluster = crate::start("airflow-no-resize");
    cluster.turn_off("InPlacePodVerticalScaling");
    cluster.run_spark_operator(&[]);
    let roomy = team(&cluster, "roomy", Backend::Builtin, "4", "16Gi");
    roomy.limit_cpu(8);
    waits_and_runs_once(&roomy, Operator::SparkKubernetes);

    let full = team(&cluster, "full", Backend::Builtin, "4", "16Gi");
    full.limit_cpu(4);
    let earlier = fill_the_queue(&full, None);
    let mut task = Task::start(&full, Operator::SparkKubernetes, 0);
    task.fails();
    assert!(task.airflow.log().contains("ResourceQuota team has too little requests.cpu left"));
    earlier.iter().rev().for_each(|pod| full.end(pod, "Succeeded"));
    task.has_had_drivers(0);
}

fn waits_and_runs_once(team: &Team, operator: Operator) {
    let earlier = fill_the_queue(team, None);
    let mut task = Task::start(team, operator, 2);
    let driver = task.driver();
    // Airflow looks at a SparkApplication every 10 seconds.
    for _ in 0..15 {
        team.stays_held(&driver);
    }
    earlier.iter().rev().for_each(|pod| team.end(pod, "Succeeded"));
    task.succeeds_with(&driver);
    task.has_had_drivers(1);
}

fn is_preempted_and_only_airflow_runs_it_again(cluster: &Cluster, operator: Operator) {
    let team = team(cluster, "preempted", Backend::Kueue, "4", "16Gi");
    let mut task = Task::start(&team, operator, 2);
    let first = team.running(&task.driver());
    let urgent = fill_the_queue(&team, Some("high"));
    let retry = task.driver();
    assert!(object::name(&retry) != object::name(&first) && is_gated(&retry), "{retry}");
    urgent.iter().rev().for_each(|pod| team.end(pod, "Succeeded"));
    task.succeeds_with(&retry);
    task.has_had_drivers(2);
    expect_reserved(&team, Backend::Kueue, "nothing");
}

fn fails_at_its_time_limit(cluster: &Cluster, operator: Operator) {
    let team = team(cluster, "overtime", Backend::Kueue, "4", "16Gi");
    team.label(names::TIME_LIMIT, "15s");
    let mut task = Task::start(&team, operator, 0);
    task.fails();
    assert!(team.events(team.name).iter().any(|event| event["reason"] == "TimeLimitReached"));
    task.has_had_drivers(1);
    expect_reserved(&team, Backend::Kueue, "nothing");
}

fn leaves_its_queue_when_it_is_killed(cluster: &Cluster, operator: Operator) {
    let team = team(cluster, "killed", Backend::Builtin, "4", "16Gi");
    let earlier = fill_the_queue(&team, None);
    let mut task = Task::start(&team, operator, 0);
    let driver = task.driver();
    within(SLOW, "Airflow to follow its job", || {
        let log = task.airflow.log();
        (log.contains("submitted but not yet started") || log.contains("Identified spark driver pod"))
            .then_some(())
    });
    task.airflow.terminate();
    if operator == Operator::SparkSubmit {
        // The manual warns of this fault of Airflow's.
        task.exit_code();
        assert!(task.airflow.log().contains("delete_namespaced_pod"), "{}", task.airflow.log());
        assert!(team.batchgate(&["status", "-n", team.name]).contains(object::name(&driver)));
        team.delete(&driver);
    }
    team.gone(&driver);
    earlier.iter().rev().for_each(|pod| team.end(pod, "Succeeded"));
    task.has_had_drivers(1);
}

/// Starts a simulated job of 4 cpu, and returns its pods.
fn fill_the_queue(team: &Team, priority_class: Option<&str>) -> Vec<Value> {
    let mut driver = spark::driver_pod(team.name, "other");
    if let Some(class) = priority_class {
        driver["metadata"]["labels"][names::PRIORITY_CLASS] = class.into();
    }
    let driver = team.running(&team.submit_with(&driver, "spark.executor.instances=3"));
    let executors = (1..=3).map(|number| team.running(&team.create(&spark::executor_pod(&driver, number))));
    [driver.clone()].into_iter().chain(executors).collect()
}

/// One run of a DAG. Its drivers are real pods of the real `spark-submit`, which the test ends.
struct Task<'a> {
    team: &'a Team<'a>,
    airflow: Process,
    /// The uids of all the drivers that it has had.
    drivers: Arc<Mutex<BTreeSet<String>>>,
}

fn is_airflows(pod: &Value) -> bool {
    label(pod, "spark-role") == Some("driver") && object::name(pod) != "other-driver"
}

impl<'a> Task<'a> {
    fn start(team: &'a Team, operator: Operator, retries: u32) -> Self {
        let drivers = Arc::new(Mutex::new(BTreeSet::new()));
        let (seen, namespace) = (drivers.clone(), team.name.to_owned());
        team.watch(kinds::POD, move |event| {
            if let Event::InitApply(pod) | Event::Apply(pod) = event
                && object::namespace(&pod) == namespace
                && is_airflows(&pod)
            {
                lock(&seen).insert(object::uid(&pod).to_owned());
            }
        });
        Self { team, airflow: airflow::run(team, operator, retries), drivers }
    }

    /// Waits for a driver that has not ended.
    #[track_caller]
    fn driver(&mut self) -> Value {
        within(SLOW, "the task's driver", || {
            assert_eq!(self.airflow.exit_code(), None, "{}", self.airflow.log());
            self.team.pods().into_iter().find(|pod| is_airflows(pod) && pod["status"]["phase"] != "Failed")
        })
    }

    #[track_caller]
    fn succeeds_with(&mut self, driver: &Value) {
        let running = self.team.running(driver);
        assert_eq!(running["spec"]["containers"][0]["resources"]["requests"]["cpu"], "1");
        let mut container = list(&running["status"]["containerStatuses"])[0].clone();
        container["state"] = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
        self.team.set_status(driver, &json!({"phase": "Succeeded", "containerStatuses": [container]}));
        assert_eq!(self.exit_code(), 0, "{}", self.airflow.log());
    }

    #[track_caller]
    fn fails(&mut self) {
        assert_ne!(self.exit_code(), 0, "{}", self.airflow.log());
    }

    fn exit_code(&mut self) -> i32 {
        within(SLOW, "Airflow to end", || self.airflow.exit_code())
    }

    /// For when the queue is free: nothing of the task is left that could still start.
    #[track_caller]
    fn has_had_drivers(&self, count: usize) {
        let team = self.team;
        for _ in 0..4 {
            stays("no other driver comes", || lock(&self.drivers).len() == count);
        }
        let has_ended =
            |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
        assert!(team.pods().iter().all(has_ended));
        assert!(!team.list(kinds::SPARK_APPLICATION, team.name).iter().any(is_suspended));
    }
}
