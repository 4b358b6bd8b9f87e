//! The jobs that live through the upgrade. Each declares two pods of one cpu.

use std::{fmt, sync::LazyLock};

use batchgate_model::{
    names,
    object::{self, label},
};
use batchgate_tests::{
    burst::ELASTIC,
    kinds::{self, Kind},
    ray, spark,
    team::{Team, is_gated},
};
use serde_json::{Value, json};

use crate::{
    namespaces::{self, Limit, Namespace},
    release::Release,
    time_limits,
};

pub const DECLARED_PODS: usize = 2;
pub const ONE_EXECUTOR: &str = "spark.executor.instances=1";
/// It is paused in the config file of 0.2.0.
const PAUSED_QUEUE: &str = "night";

/// What a job is doing at the moment of the upgrade.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Its driver runs, and has not asked for its executor yet. A promise or a placeholder keeps the room for that.
    Starting,
    Running,
    /// It runs with a pod more than it declared. On Kueue and the built-in queue that pod holds an extra.
    Grown,
    /// It runs until it reaches its time limit, which is soon.
    Expiring,
    /// It waits with held pods.
    Waiting,
    /// It waits suspended, under a ResourceQuota.
    Parked,
    /// It waits in a queue that is paused.
    Paused,
    /// Only Kueue evicts. A plain driver has then failed for good, and the others wait to come back.
    Evicted,
    NotSubmitted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Launcher {
    SparkSubmit,
    /// `spark-submit` with dynamic allocation.
    Elastic,
    SparkApplication,
    /// A SparkApplication from Airflow's SparkKubernetesOperator.
    Airflow,
    RayCluster,
    RayJob,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub namespace: &'static str,
    pub state: State,
    pub launcher: Launcher,
}

fn in_namespace(namespace: Namespace) -> Vec<Job> {
    use Launcher::{Airflow, Elastic, RayCluster, RayJob, SparkApplication, SparkSubmit};
    let mut table: Vec<(State, &[Launcher])> = match namespace.limit {
        Limit::FullQueue => vec![
            (State::Running, &[SparkSubmit, SparkApplication, RayJob]),
            (State::Grown, &[SparkSubmit, SparkApplication, RayCluster]),
            (State::Waiting, &[SparkSubmit, SparkApplication, RayCluster]),
            (State::NotSubmitted, &[SparkSubmit]),
        ],
        Limit::ResourceQuota => {
            vec![(State::Starting, &[SparkApplication]), (State::Parked, &[SparkApplication, RayJob])]
        }
        Limit::QueueUnderResourceQuota => vec![
            (State::Running, &[SparkSubmit]),
            (State::Waiting, &[SparkSubmit]),
            (State::Parked, &[SparkApplication]),
        ],
        Limit::Node => vec![(State::Starting, &[SparkSubmit]), (State::Waiting, &[SparkSubmit, RayCluster])],
        Limit::Nothing => vec![(State::Grown, &[Elastic]), (State::Expiring, &[SparkSubmit, RayJob])],
    };
    match namespace.name {
        "kueue" => table.push((State::Evicted, &[SparkSubmit, SparkApplication, RayCluster, RayJob])),
        "builtin-quota" => table.push((State::Parked, &[Airflow, RayCluster])),
        "builtin-ample" => table.push((State::Paused, &[SparkSubmit])),
        _ => {}
    }
    let mut jobs = Vec::new();
    for (state, launchers) in table {
        jobs.extend(launchers.iter().map(|&launcher| Job { namespace: namespace.name, state, launcher }));
    }
    jobs
}

pub fn of(release: Release) -> impl Iterator<Item = Job> {
    namespaces::of(release).flat_map(in_namespace)
}

/// The job whose name an object's metadata, a reference or a row of `status` has, or starts with.
pub fn named_in(metadata: &Value) -> Option<Job> {
    static ALL: LazyLock<Vec<(Job, String)>> =
        LazyLock::new(|| of(Release::LATEST).map(|job| (job, job.name() + "-")).collect());
    let (namespace, name) = (object::text(&metadata["namespace"]), object::text(&metadata["name"]));
    let name = format!("{name}-");
    ALL.iter()
        .find(|(job, prefix)| job.namespace == namespace && name.starts_with(prefix))
        .map(|(job, _)| *job)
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

/// It may run on the same nodes as its driver.
pub fn executor(driver: &Value, number: u32) -> Value {
    let mut executor = spark::executor_pod(driver, number);
    executor["spec"]["nodeSelector"] = driver["spec"]["nodeSelector"].clone();
    executor
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name())
    }
}

impl Job {
    pub fn name(self) -> String {
        format!("{:?}-{:?}", self.state, self.launcher).to_lowercase()
    }

    pub fn home(self) -> Namespace {
        namespaces::named(self.namespace).expect("a namespace of the table")
    }

    pub fn is_named_in(self, metadata: &Value) -> bool {
        metadata["namespace"] == self.namespace && named_in(metadata) == Some(self)
    }

    pub fn pods(self, pods: &[Value]) -> Vec<&Value> {
        pods.iter().filter(|pod| self.is_named_in(&pod["metadata"])).collect()
    }

    /// On Volcano a pod waits for its scheduler, and not behind the gate.
    pub fn may_run(self, pod: &Value) -> bool {
        if self.home().backend == "volcano" { pod["spec"]["nodeName"].is_string() } else { !is_gated(pod) }
    }

    pub fn running_pods(self, pods: &[Value]) -> usize {
        self.pods(pods).into_iter().filter(|pod| is_running(pod)).count()
    }

    pub fn running_pods_at_the_upgrade(self) -> usize {
        match self.state {
            State::Starting => 1,
            State::Running | State::Expiring => DECLARED_PODS,
            State::Grown => DECLARED_PODS + 1,
            State::Waiting | State::Parked | State::Paused | State::Evicted | State::NotSubmitted => 0,
        }
    }

    /// At the upgrade. A job gets its limit with its first pod, and a RayCluster gets none.
    pub fn has_a_time_limit(self) -> bool {
        self.home().limit != Limit::FullQueue
            && self.state != State::Parked
            && self.launcher != Launcher::RayCluster
    }

    /// What each of its pods asks for.
    pub fn pod_requests(self) -> Value {
        let is_ray = matches!(self.launcher, Launcher::RayCluster | Launcher::RayJob);
        json!({"cpu": "1", "memory": if is_ray { "1Gi" } else { "1408Mi" }})
    }

    /// Whether it has one more executor still, whose extra waits for quota.
    pub fn has_a_waiting_extra(self) -> bool {
        (self.state, self.launcher) == (State::Grown, Launcher::SparkSubmit) && self.namespace != "volcano"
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
            Launcher::SparkSubmit | Launcher::Elastic => (kinds::POD, format!("{}-driver", self.name())),
            Launcher::SparkApplication | Launcher::Airflow => (kinds::SPARK_APPLICATION, self.name()),
            Launcher::RayCluster => (kinds::RAY_CLUSTER, self.name()),
            Launcher::RayJob => (kinds::RAY_JOB, self.name()),
        };
        team.get(kind, team.name, &name).unwrap_or_else(|| panic!("{self:?} is lost"))
    }

    pub fn submit(self, team: &Team) {
        let mut manifest = self.manifest(team);
        if self.state == State::Expiring {
            manifest["metadata"]["labels"][names::TIME_LIMIT] =
                format!("{}s", time_limits::SHORT.as_secs()).into();
        }
        if self.state == State::Paused {
            manifest["metadata"]["labels"][names::QUEUE] = PAUSED_QUEUE.into();
        }
        let mut conf = vec![ONE_EXECUTOR.to_owned()];
        if self.launcher == Launcher::Elastic {
            conf.push(ELASTIC.to_owned());
        }
        if self.home().limit == Limit::Node {
            conf.push(format!("spark.kubernetes.node.selector.site={}", team.name));
            for path in ["/spec/headGroupSpec/template/spec", "/spec/workerGroupSpecs/0/template/spec"] {
                if let Some(spec) = manifest.pointer_mut(path) {
                    spec["nodeSelector"] = json!({"site": team.name});
                }
            }
            if is_driver(&manifest) {
                manifest["spec"]["nodeSelector"] = json!({"site": team.name});
            }
        }
        if is_driver(&manifest) {
            team.submit_with(&manifest, &conf.join("\n"));
        } else {
            team.create(&manifest);
        }
    }

    fn manifest(self, team: &Team) -> Value {
        let name = self.name();
        let ray = |kind| ray::resource(kind, team.name, &name, &[ray::group("workers", 1)]);
        match self.launcher {
            Launcher::SparkSubmit | Launcher::Elastic => spark::driver_pod(team.name, &name),
            Launcher::SparkApplication => team.application(&name, &json!({"executor": {"instances": 1}})),
            // As `_get_ti_pod_labels` in `spark_kubernetes.py` of Airflow's provider for Kubernetes 12.1.0.
            Launcher::Airflow => {
                let labels = json!({
                    "dag_id": "nightly",
                    "task_id": "etl",
                    "run_id": "manual",
                    "try_number": "1",
                    "spark_kubernetes_operator": "True",
                });
                let spec =
                    json!({"driver": {"labels": labels}, "executor": {"instances": 1, "labels": labels}});
                team.application(&name, &spec)
            }
            Launcher::RayCluster => ray("RayCluster"),
            Launcher::RayJob => {
                let mut job = ray("RayJob");
                job["spec"]["shutdownAfterJobFinishes"] = true.into();
                job
            }
        }
    }

    /// Asks for one more executor or worker.
    pub fn grow(self, team: &Team) {
        let pods = team.pods();
        let pods = self.pods(&pods);
        let number = pods.len() as u32;
        match pods.into_iter().find(|pod| is_driver(pod)) {
            Some(driver) => team.create(&executor(driver, number)),
            None => {
                let groups = json!({"workerGroupSpecs": [ray::group("workers", number)]});
                team.merge(&self.resource(team), &json!({"spec": groups}))
            }
        };
    }

    /// Its work is done.
    pub fn finish(self, team: &Team, pods: &[Value]) {
        match self.launcher {
            Launcher::SparkSubmit | Launcher::Elastic | Launcher::SparkApplication | Launcher::Airflow => {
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
