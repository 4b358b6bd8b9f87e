//! What happens to a job in a namespace: the one answer for the webhook and for `explain`.

use serde_json::Value;

use crate::{
    config::Config,
    fault::{Faults, Refusal},
    field::Field,
    gang::Gang,
    marks::Marks,
    names,
    object::annotation,
    policy::{self, Route, Setting, Wishes},
    rapids, ray,
    spark::{self, Elasticity, Injection, application::Application, submit::Command, submitted::Submitted},
};

const NOT_OPTED_IN: &str = "the namespace has no batchgate.io/backend label";
const CLIENT_MODE: &str =
    "in client mode nothing states the job's size; its executors queue one by one as they come";
pub const NO_CONF_MAP: &str =
    "this driver mounts no conf map from spark-submit, so only its executors will queue";

#[derive(Debug, Clone, PartialEq)]
pub enum Assessment {
    Queued(Box<Plan>),
    Skipped(&'static str),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub route: Route,
    pub gang: Gang,
    pub injection: Injection,
    /// What may make the real job differ.
    pub caveats: Vec<String>,
}

/// Where a job is submitted.
#[derive(Clone, Copy)]
pub struct Venue<'a> {
    pub namespace: &'a Value,
    pub config: &'a Config,
    /// A `batchgate.io/rapids` label that stands in for the job's own.
    pub rapids: Option<&'a str>,
}

impl<'a> Venue<'a> {
    pub fn new(namespace: &'a Value, config: &'a Config) -> Self {
        Self { namespace, config, rapids: None }
    }

    /// For a custom resource. None if it is not a job.
    pub fn assess(self, object: &Value) -> Result<Option<Assessment>, Refusal> {
        Faults::collect(|faults| {
            if let Some(cluster) = ray::Cluster::of(object, faults) {
                return Some(self.ray(&cluster, &cluster.wishes(), faults));
            }
            let application = Application::of(object, faults)?;
            if !application.has_driver_pod() {
                return Some(Assessment::Skipped(CLIENT_MODE));
            }
            let profile = self.namespace_profile();
            Some(self.spark(application.job(), &application.wishes(), profile, application.caveats(), faults))
        })
    }

    pub fn assess_command(self, command: &Command, version: spark::Version) -> Result<Assessment, Refusal> {
        if !command.has_driver_pod() {
            return Ok(Assessment::Skipped(CLIENT_MODE));
        }
        Faults::collect(|faults| {
            let job = command.job(version, faults);
            let wishes = job.wishes();
            let caveats = command.files.iter().map(|file| format!("includes the conf in {file}")).collect();
            self.spark(job, &wishes, self.namespace_profile(), caveats, faults)
        })
    }

    /// For a driver that exists. The namespace's profile is the one that it had at that moment.
    pub fn assess_submitted(self, job: &Submitted) -> Result<Assessment, Refusal> {
        Faults::collect(|faults| {
            let mut wishes = spark::submitted::wishes(&job.driver, job.application.as_ref(), faults);
            // The driver's scheduler may be our own doing, under a backend that has changed since.
            if Marks::read(&job.driver).is_some() {
                wishes.schedulers.clear();
            }
            let profile = annotation(&job.driver, names::NAMESPACE_RAPIDS);
            let profile =
                profile.map(|name| Setting::new(format!("namespace label {}", names::RAPIDS), name));
            match self.spark(job.job(faults), &wishes, profile, Vec::new(), faults) {
                Assessment::Queued(plan) => Assessment::Queued(Box::new(Plan {
                    gang: job.with_real_driver(plan.gang, faults),
                    ..*plan
                })),
                skipped => skipped,
            }
        })
    }

    /// For the first pod of a RayCluster.
    pub fn assess_ray_pod(
        self,
        pod: &Value,
        cluster: &Value,
        parent: Option<&Value>,
    ) -> Result<Option<Assessment>, Refusal> {
        Faults::collect(|faults| {
            let cluster = ray::Cluster::of(cluster, faults)?.made_by(parent);
            let wishes = cluster.wishes().or(Wishes::of_pod(&Field::new("", pod, faults)));
            Some(self.ray(&cluster, &wishes, faults))
        })
    }

    fn spark(
        self,
        mut job: spark::Job,
        wishes: &Wishes,
        profile: Option<Setting>,
        caveats: Vec<String>,
        faults: &Faults,
    ) -> Assessment {
        let injection = self.inject(&mut job, wishes, profile, faults);
        let gang = job.gang(Elasticity::of(self.namespace, faults), faults);
        self.plan(gang, injection, wishes, caveats, faults)
    }

    /// Applies the job's own RAPIDS profile, and failing that the namespace's `profile`.
    pub fn inject(
        self,
        job: &mut spark::Job,
        wishes: &Wishes,
        profile: Option<Setting>,
        faults: &Faults,
    ) -> Injection {
        let choice = rapids::choose(self.job_profile(wishes), profile, self.config, faults);
        choice.map(|choice| job.inject(&choice, faults)).unwrap_or_default()
    }

    fn ray(self, cluster: &ray::Cluster, wishes: &Wishes, faults: &Faults) -> Assessment {
        if let Some(why) = cluster.exemption() {
            return Assessment::Skipped(why);
        }
        let choice = rapids::choose(self.job_profile(wishes), self.namespace_profile(), self.config, faults);
        let pods = choice.map(|choice| choice.profile.gpu_pods());
        let gang = cluster.gang(pods.as_ref());
        self.plan(gang, Injection { pods, ..Injection::default() }, wishes, cluster.caveats(), faults)
    }

    fn plan(
        self,
        gang: Gang,
        injection: Injection,
        wishes: &Wishes,
        caveats: Vec<String>,
        faults: &Faults,
    ) -> Assessment {
        match Route::choose(self.namespace, wishes, faults) {
            Some(route) => Assessment::Queued(Box::new(Plan { route, gang, injection, caveats })),
            None => Assessment::Skipped(NOT_OPTED_IN),
        }
    }

    fn job_profile(self, wishes: &Wishes) -> Option<Setting> {
        self.rapids
            .map(|name| Setting::new(format!("label {}", names::RAPIDS), name))
            .or(wishes.label(names::RAPIDS))
    }

    pub fn namespace_profile(self) -> Option<Setting> {
        policy::namespace_label(self.namespace, names::RAPIDS)
    }
}
