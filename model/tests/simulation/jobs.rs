//! Plays the users, Spark and the operators, and the webhook for what they create. Each pod asks for one cpu.

use batchgate_model::{
    apis::{self, ApiKind},
    gang::{full_size, marks::Marks, shape::PodShape},
    kind::{parking, ray, spark::application, suspension},
    marking, names,
    object::{self, Reference},
    quota::{self, Ask, Limit, Promises},
};
use serde_json::{Value, json};

use crate::{
    Mechanism,
    api::{Api, NAMESPACE, is_gated},
};

/// For how many ticks all the pods that a job needs must run together.
const WORK: u32 = 3;
/// The same as the conf that batchgate adds, on a small scale.
const MOST_PENDING: usize = 2;
pub const GROWTH: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Application,
    Ray,
    /// The same, but once it runs its autoscaler asks for [`GROWTH`] more workers, and it waits for those that
    /// could be created.
    Autoscaled,
    /// A plain job with dynamic allocation, which takes every executor that it can get.
    Elastic,
    /// The same, but it runs for as long as any other job does.
    Endless,
}

#[derive(Debug)]
pub struct Job {
    name: String,
    kind: Kind,
    /// How many must run together, with the driver or the head.
    pods: u64,
    arrives: i64,
    fits: bool,
    is_submitted: bool,
    is_over: bool,
    work: u32,
    created: u32,
}

fn container(name: &str) -> Value {
    let memory = if name == "ray" { "1Gi" } else { "1408Mi" };
    json!({"name": name, "resources": {"requests": {"cpu": "1", "memory": memory}}})
}

fn ray_spec(pods: u64) -> Value {
    let group = json!({"groupName": "workers", "replicas": pods - 1, "template": {"spec": {"containers": [container("ray")]}}});
    json!({"headGroupSpec": {"template": group["template"]}, "workerGroupSpecs": [group]})
}

impl Job {
    pub fn new(number: u32, kind: Kind, pods: u64, arrives: i64, fits: bool) -> Self {
        let name = format!("job{number}");
        Self { name, kind, pods, arrives, fits, is_submitted: false, is_over: false, work: 0, created: 0 }
    }

    pub fn is_over(&self) -> bool {
        self.is_over || !self.fits || self.kind == Kind::Endless
    }

    fn resource_kind(&self) -> Option<ApiKind> {
        match self.kind {
            Kind::Application => Some(application::API),
            Kind::Ray | Kind::Autoscaled => Some(ray::CLUSTER.api),
            Kind::Plain | Kind::Elastic | Kind::Endless => None,
        }
    }

    fn is_ray(&self) -> bool {
        matches!(self.kind, Kind::Ray | Kind::Autoscaled)
    }

    fn grows(&self) -> bool {
        matches!(self.kind, Kind::Elastic | Kind::Endless)
    }

    pub fn act(&mut self, api: &mut Api, tick: i64) -> Result<(), String> {
        if tick < self.arrives || self.is_over {
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_submitted, true) {
            self.submit(api);
            return Ok(());
        }
        let is_own = |pod: &&Value| {
            object::name(pod).starts_with(&format!("{}-", self.name)) && !object::is_terminating(pod)
        };
        let own: Vec<_> = api.all(apis::POD).filter(is_own).cloned().collect();
        let resource = self.resource_kind().and_then(|kind| api.get(kind, &self.name)).cloned();
        let leader = own.iter().find(|pod| object::name(pod).contains("-first-"));
        let running = own.iter().filter(|pod| pod["status"]["phase"] == "Running").count();
        match (leader, &resource) {
            (_, Some(resource)) if suspension::is_suspended(resource) => {
                own.iter().for_each(|pod| api.delete_pod(object::name(pod)));
            }
            (None, Some(resource)) => {
                let is_refused = !self.create_leader(api, Some(resource));
                // KubeRay tries again, and spark-operator fails the job.
                if is_refused && self.kind == Kind::Application && self.fits {
                    return Err(format!("the driver of {self:?} was refused"));
                }
            }
            (Some(leader), _) if leader["status"]["phase"] != "Failed" => {
                let has_grown = self.kind == Kind::Autoscaled && self.work > 0;
                let size = self.pods + if has_grown { GROWTH } else { 0 };
                if has_grown {
                    api.patch(ray::CLUSTER.api, &self.name, &json!({"spec": ray_spec(size)}));
                }
                let wants = if self.grows() { running + MOST_PENDING } else { size as usize };
                if self.is_ray() || leader["status"]["phase"] == "Running" {
                    (own.len()..wants).for_each(|_| self.create_follower(api, leader));
                }
                let needs = if has_grown { own.len() } else { self.pods as usize };
                self.work += u32::from(running >= needs && self.kind != Kind::Endless);
            }
            _ if self.fits => return Err(format!("{self:?} was accepted, and then stopped")),
            _ => {}
        }
        if self.work >= WORK {
            self.is_over = true;
            own.iter().for_each(|pod| api.delete_pod(object::name(pod)));
            self.resource_kind().into_iter().for_each(|kind| api.remove(kind, &self.name));
        }
        Ok(())
    }

    fn submit(&mut self, api: &mut Api) {
        let Some(kind) = self.resource_kind() else {
            self.is_over = !self.create_leader(api, None);
            assert!(!(self.is_over && api.site.can_resize), "{self:?} was refused, and could have waited");
            return;
        };
        let (name, spec) = match self.is_ray() {
            true => ("RayCluster", ray_spec(self.pods)),
            false => (application::KIND, json!({"executor": {"instances": self.pods - 1}})),
        };
        let mut job = json!({"apiVersion": kind.api_version, "kind": name, "metadata": {"name": self.name}, "spec": spec});
        if api.site.quota.is_some() && api.site.has(Mechanism::Parking) && parking::can_park(&job) {
            parking::park_new(&mut job);
        }
        api.create(kind, job);
    }

    fn pod(&mut self, api: &Api, is_leader: bool, owner: Option<Reference>, gang: &str) -> Value {
        self.created += 1;
        let (role, labels, container) = match (self.is_ray(), is_leader) {
            (true, true) => ("head", json!({"ray.io/node-type": "head"}), container("ray")),
            (true, false) => (
                "workers",
                json!({"ray.io/node-type": "worker", "ray.io/group": "workers"}),
                container("ray"),
            ),
            (false, _) => {
                let role = if is_leader { "driver" } else { "executor" };
                let launcher = (self.kind == Kind::Application).then_some(&self.name);
                let labels = json!({"spark-role": role, "spark-app-selector": self.name, "sparkoperator.k8s.io/app-name": launcher});
                (role, labels, container(&format!("spark-kubernetes-{role}")))
            }
        };
        let name = format!("{}-{}-{}", self.name, if is_leader { "first" } else { &role[..4] }, self.created);
        let owners = Vec::from_iter(owner.as_ref().map(Reference::as_controller));
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
            "spec": {"containers": [container], "volumes": [{"name": "spark-conf-volume", "configMap": {"name": name}}]},
        });
        api.inject(&mut pod);
        let marks = Marks {
            gang: gang.into(),
            backend: "builtin".into(),
            queue: "default".into(),
            ..Marks::default()
        };
        marking::join(&mut pod, &marks, role, true);
        pod
    }

    /// The webhook's check, for this many pods like `pod`.
    fn has_room(api: &Api, pod: &Value, count: u64, is_needed: bool) -> bool {
        let read = |facts: &_| {
            Ok((Limit::fetch(NAMESPACE, facts)?, Promises::fetch(names::HOME, NAMESPACE, facts)?))
        };
        let (limits, promises) = api.fetch(read);
        let gang = |pod| object::label(pod, names::GANG).unwrap();
        let held = api
            .all(apis::POD)
            .filter(|other| count > 1 && is_gated(other) && object::name(other).contains("-first-"));
        let ask = Ask {
            gang: gang(pod),
            need: quota::charge(&PodShape::stored(pod)).times(count as u32),
            is_needed,
            held_gangs: held.map(|other| gang(other).to_owned()).collect(),
            ..Ask::default()
        };
        !api.site.has(Mechanism::Promises) || promises.no_room(&limits, &ask).is_none()
    }

    /// Returns whether it was accepted.
    fn create_leader(&mut self, api: &mut Api, resource: Option<&Value>) -> bool {
        let returning = resource.and_then(suspension::returning_gang);
        let gang = returning
            .map(str::to_owned)
            .or(resource.map(batchgate_model::kind::gang_name))
            .unwrap_or(self.name.clone());
        let mut pod = self.pod(api, true, resource.map(Reference::to), &gang);
        if !self.is_ray() {
            pod = api.fetch(|facts| {
                let mut driver = pod.clone();
                quota::shrink(&mut driver, NAMESPACE, facts).map(|()| driver)
            });
        }
        let is_promised = self.kind == Kind::Application && returning.is_some();
        let is_checked = !is_promised && !full_size::is_shrunk(&pod);
        if !api.quota_admits(&pod) || (is_checked && !Self::has_room(api, &pod, self.pods, false)) {
            return false;
        }
        let conf = match self.grows() {
            true => "spark.dynamicAllocation.enabled=true".to_owned(),
            false => format!("spark.executor.instances={}", self.pods - 1),
        };
        api.create(
            apis::CONFIG_MAP,
            json!({"metadata": {"name": object::name(&pod)}, "data": {"spark.properties": conf}}),
        );
        api.create(apis::POD, pod);
        true
    }

    fn create_follower(&mut self, api: &mut Api, leader: &Value) {
        let owner = if self.is_ray() { object::controller(leader) } else { Some(Reference::to(leader)) };
        let pod = self.pod(api, false, owner, object::label(leader, names::GANG).unwrap());
        let is_checked = self.grows() || self.is_ray();
        if api.quota_admits(&pod) && (!is_checked || Self::has_room(api, &pod, 1, self.is_ray())) {
            api.create(apis::POD, pod);
        }
    }
}
