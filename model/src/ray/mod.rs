//! Ray under KubeRay. However it is started, it comes down to a RayCluster, which is one gang.

pub mod pod;
mod size;

use serde_json::Value;

use crate::{
    fault::{Faults, Problem, Refusal},
    field::Field,
    gang::Gang,
    object::{self, Reference, text},
    policy::{Setting, Wishes},
    rapids::GpuPods,
};

pub const GROUP: &str = "ray.io";
pub const API_VERSION: &str = "ray.io/v1";
pub const CLUSTER: &str = "RayCluster";
pub const JOB: &str = "RayJob";
pub const SERVICE: &str = "RayService";
const CRON_JOB: &str = "RayCronJob";

/// The cluster that a resource of any of KubeRay's kinds describes.
pub struct Cluster<'a> {
    object: Field<'a>,
    spec: Field<'a>,
    /// The spec of the RayJob that runs on it, for as long as that needs a submitter.
    job: Option<Field<'a>>,
    faults: &'a Faults,
}

impl<'a> Cluster<'a> {
    pub fn of(object: &'a Value, faults: &'a Faults) -> Option<Self> {
        let (GROUP, kind) = object::group_kind(object) else { return None };
        let object = Field::new("", object, faults);
        let own = object.get("spec");
        let (spec, job) = match kind {
            CLUSTER => (own, None),
            SERVICE => (own.get("rayClusterConfig"), None),
            JOB => (own.get("rayClusterSpec"), Some(own)),
            CRON_JOB => (own.get("jobTemplate").get("rayClusterSpec"), Some(own.get("jobTemplate"))),
            _ => return None,
        };
        Some(Self { object, spec, job, faults })
    }

    /// Adds the submitter of the RayJob that made this RayCluster.
    pub fn made_by(mut self, parent: Option<&'a Value>) -> Self {
        let job = parent.filter(|parent| parent["kind"] == JOB && !has_ended(parent));
        self.job = job.map(|job| Field::new("RayJob spec", &job["spec"], self.faults));
        self
    }

    /// Why this resource has no gang of its own.
    pub fn exemption(&self) -> Option<&'static str> {
        if self.job.as_ref().is_some_and(|job| uses_existing_cluster(job.value())) {
            return Some("this RayJob runs on an existing cluster, which already holds the quota");
        }
        let manager = self.object.get("spec").get("managedBy").text();
        (manager.as_deref() == Some("kueue.x-k8s.io/multikueue"))
            .then_some("MultiKueue runs this on another cluster")
    }

    /// The pods that KubeRay will create.
    pub fn gang(&self, gpu_pods: Option<&GpuPods>) -> Gang {
        if !self.spec.is_set() {
            self.spec
                .refuse(Problem::new("there is no cluster without it", "add it, or check its indentation"));
            return Gang::new(Vec::new(), self.faults);
        }
        let mut roles = size::roles(&self.spec, self.job.as_ref());
        for role in &mut roles {
            gpu_pods.inspect(|gpu_pods| gpu_pods.place(&mut role.shape));
        }
        Gang::new(roles, self.faults)
    }

    pub fn wishes(&self) -> Wishes {
        let groups =
            [self.spec.get("headGroupSpec")].into_iter().chain(self.spec.get("workerGroupSpecs").items());
        let scheduler = |group: Field| Setting::read(&group.get("template").get("spec").get("schedulerName"));
        let mut wishes = Wishes {
            labels: self.object.get("metadata").get("labels").text_map(),
            schedulers: groups.filter_map(scheduler).collect(),
            ..Wishes::default()
        };
        wishes.priority_class = wishes.label("ray.io/priority-class-name");
        wishes
    }

    /// What may make the real cluster differ from this manifest.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.spec.get("enableInTreeAutoscaling").flag() {
            caveats.push(
                "this is the size at the start; workers that the autoscaler adds queue as they come"
                    .to_owned(),
            );
        }
        if self.object.value()["kind"] == SERVICE {
            caveats.push(
                "an upgrade runs a second cluster beside this one, and needs quota for both".to_owned(),
            );
        }
        caveats
    }
}

/// The RayJob or RayService that made a RayCluster.
pub fn parent(cluster: &Value) -> Option<Reference> {
    let owner = object::controller(cluster)
        .filter(|owner| matches!(object::group_kind(owner), (GROUP, JOB | SERVICE)));
    owner.map(Reference::from_owner)
}

pub fn uses_existing_cluster(job_spec: &Value) -> bool {
    job_spec["clusterSelector"].as_object().is_some_and(|selector| !selector.is_empty())
}

pub fn has_ended(job: &Value) -> bool {
    matches!(text(&job["status"]["jobDeploymentStatus"]), "Complete" | "Failed" | "ValidationFailed")
}

/// The gang of a stored RayCluster, made by this RayJob if by any. None for an object of another kind.
pub fn size_now(
    cluster: &Value,
    ray_job: Option<&Value>,
    gpu_pods: Option<&GpuPods>,
) -> Result<Option<Gang>, Refusal> {
    Faults::collect(|faults| Some(Cluster::of(cluster, faults)?.made_by(ray_job).gang(gpu_pods)))
}
