//! The jobs that live through the upgrade. Each declares two pods of one cpu.

use batchgate_model::object::{self, label};
use batchgate_tests::{
    kinds::{self, Kind},
    ray, spark,
    team::Team,
};
use serde_json::{Value, json};

pub const BACKENDS: [&str; 3] = ["builtin", "kueue", "volcano"];
pub const DECLARED_PODS: usize = 2;
pub const ONE_EXECUTOR: &str = "spark.executor.instances=1";

/// What a job is doing at the moment of the upgrade.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Running,
    /// It runs with a pod more than it declared. On Kueue and the built-in queue that pod holds an extra.
    Grown,
    Waiting,
    /// Only Kueue evicts. A plain driver has then failed for good, and the others wait to come back.
    Evicted,
    NotSubmitted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Launcher {
    SparkSubmit,
    SparkApplication,
    RayCluster,
    RayJob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    /// Also the name of its namespace and of its queue.
    pub backend: &'static str,
    pub state: State,
    pub launcher: Launcher,
}

pub fn all() -> impl Iterator<Item = Job> {
    use Launcher::{RayCluster, RayJob, SparkApplication, SparkSubmit};
    let table: [(State, &[&str], &[Launcher]); 5] = [
        (State::Running, &BACKENDS, &[SparkSubmit, SparkApplication, RayJob]),
        (State::Grown, &BACKENDS, &[SparkSubmit, SparkApplication, RayCluster]),
        (State::Waiting, &BACKENDS, &[SparkSubmit, SparkApplication, RayCluster]),
        (State::Evicted, &["kueue"], &[SparkSubmit, SparkApplication, RayCluster, RayJob]),
        (State::NotSubmitted, &BACKENDS, &[SparkSubmit]),
    ];
    table.into_iter().flat_map(|(state, backends, launchers)| {
        backends
            .iter()
            .flat_map(move |&backend| launchers.iter().map(move |&launcher| Job { backend, state, launcher }))
    })
}

pub fn that_are(state: State) -> impl Iterator<Item = Job> {
    all().filter(move |job| job.state == state)
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && !object::is_terminating(pod)
}

pub fn has_ended(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed"
}

pub fn is_driver(pod: &Value) -> bool {
    label(pod, "spark-role") == Some("driver")
}

impl Job {
    pub fn name(self) -> String {
        format!("{:?}-{:?}", self.state, self.launcher).to_lowercase()
    }

    /// Whether an object's name, or a reference's, is this job's or one made from it.
    pub fn is_named_in(self, metadata: &Value) -> bool {
        metadata["namespace"] == self.backend
            && format!("{}-", object::text(&metadata["name"])).starts_with(&format!("{}-", self.name()))
    }

    pub fn pods(self, pods: &[Value]) -> Vec<&Value> {
        pods.iter().filter(|pod| self.is_named_in(&pod["metadata"])).collect()
    }

    pub fn running_pods(self, pods: &[Value]) -> usize {
        self.pods(pods).into_iter().filter(|pod| is_running(pod)).count()
    }

    /// Whether it has one more executor still, whose extra waits for quota.
    pub fn has_a_waiting_extra(self) -> bool {
        (self.state, self.launcher) == (State::Grown, Launcher::SparkSubmit) && self.backend != "volcano"
    }

    pub fn undeclared_pods(self) -> usize {
        usize::from(self.state == State::Grown) + usize::from(self.has_a_waiting_extra())
    }

    pub fn runs_whole(self, pods: &[Value]) -> bool {
        self.running_pods(pods) == DECLARED_PODS + self.undeclared_pods()
    }

    pub fn has_failed_for_good(self) -> bool {
        (self.state, self.launcher) == (State::Evicted, Launcher::SparkSubmit)
    }

    pub fn resource(self, team: &Team) -> Value {
        let (kind, name): (Kind, _) = match self.launcher {
            Launcher::SparkSubmit => (kinds::POD, format!("{}-driver", self.name())),
            Launcher::SparkApplication => (kinds::SPARK_APPLICATION, self.name()),
            Launcher::RayCluster => (kinds::RAY_CLUSTER, self.name()),
            Launcher::RayJob => (kinds::RAY_JOB, self.name()),
        };
        team.get(kind, team.name, &name).unwrap_or_else(|| panic!("{self:?} is lost"))
    }

    pub fn submit(self, team: &Team) {
        let name = self.name();
        let ray = |kind| ray::resource(kind, team.name, &name, &[ray::group("workers", 1)]);
        match self.launcher {
            Launcher::SparkSubmit => team.submit_with(&spark::driver_pod(team.name, &name), ONE_EXECUTOR),
            Launcher::SparkApplication => {
                team.create(&team.application(&name, &json!({"executor": {"instances": 1}})))
            }
            Launcher::RayCluster => team.create(&ray("RayCluster")),
            Launcher::RayJob => {
                let mut job = ray("RayJob");
                job["spec"]["shutdownAfterJobFinishes"] = true.into();
                team.create(&job)
            }
        };
    }

    /// Asks for one more executor or worker.
    pub fn grow(self, team: &Team) {
        let pods = team.pods();
        let pods = self.pods(&pods);
        let number = pods.len() as u32;
        match pods.into_iter().find(|pod| is_driver(pod)) {
            Some(driver) => team.create(&spark::executor_pod(driver, number)),
            None => {
                let groups = json!({"workerGroupSpecs": [ray::group("workers", number)]});
                team.merge(&self.resource(team), &json!({"spec": groups}))
            }
        };
    }

    /// Its work is done.
    pub fn finish(self, team: &Team, pods: &[Value]) {
        match self.launcher {
            Launcher::SparkSubmit | Launcher::SparkApplication => {
                for pod in self.pods(pods).into_iter().rev() {
                    team.set_status(pod, &json!({"phase": "Succeeded"}));
                }
            }
            Launcher::RayCluster => team.delete(&self.resource(team)),
            Launcher::RayJob => {
                team.set_status(&self.resource(team), &json!({"jobDeploymentStatus": "Complete"}));
            }
        }
    }
}
