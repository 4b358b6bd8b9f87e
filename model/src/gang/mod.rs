//! The model in the middle: all the pods of one job, as roles with a count and a shape.

pub mod container_sizes;
pub mod elastic;
pub mod enlargement;
pub mod failure;
pub mod full_size;
pub mod lifecycle;
pub mod marks;
pub mod member;
pub mod needs;
pub mod node_rules;
pub mod notice;
pub mod origin;
pub mod pod_rules;
pub mod pods;
pub mod protection;
pub mod quantity;
pub mod rank;
pub mod resource_seconds;
pub mod resources;
mod seats;
pub mod shape;
pub mod time_limit;
pub mod verdict;

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use elastic::Bounds;
use member::{Member, Part};
use quantity::Quantity;
use resources::{PODS, Resources};
use serde::{Deserialize, Serialize};
use shape::{PodShape, Requirements};

use crate::{
    fault::{Faults, Problem},
    names, object,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Role {
    pub name: String,
    pub count: u32,
    /// How many of these pods must start together. Zero for pods that only a running gang brings
    /// about, such as executors: waiting for those would never end.
    pub must_start: u32,
    /// Set if the number of its pods can change while the job runs.
    pub bounds: Option<Bounds>,
    pub shape: PodShape,
    /// Those of its pods. Other webhooks go by them, and a backend may read a wish for their placement there.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Role {
    pub fn new(name: &str, count: u32, must_start: u32, shape: PodShape) -> Self {
        Self {
            name: name.to_owned(),
            count,
            must_start,
            bounds: None,
            shape,
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
        }
    }

    /// The number of its pods that are never stopped for another job. None unless those above that number may be, as
    /// executors under dynamic allocation may.
    pub fn floor(&self) -> Option<u32> {
        if self.must_start == 0 { self.bounds.map(|bounds| bounds.floor) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Gang {
    pub roles: Vec<Role>,
}

impl Gang {
    /// Leaves out roles with no pods, and spells out the requests that limits imply.
    pub fn new(mut roles: Vec<Role>, faults: &Faults) -> Self {
        roles.retain(|role| role.count > 0);
        for role in &mut roles {
            role.shape.apply_defaults(&Requirements::default());
        }
        let gang = Self { roles };
        let total = gang.requests();
        let pods: u64 = gang.roles.iter().map(|role| u64::from(role.count)).sum();
        if pods > i32::MAX as u64 || total.iter().any(|(_, amount)| amount > Quantity::MAX) {
            faults.add(
                "the job's size",
                Some(&format!("{pods} pods, {total}")),
                Problem::new("it is more than Kubernetes can count", "check the counts and the units"),
            );
        }
        gang
    }

    pub fn alone(pod: &Member) -> Self {
        Self { roles: vec![Role::new(&pod.role, 1, 1, pod.shape.clone())] }
    }

    /// The gang of exactly these pods, for where no job says what to expect.
    pub fn of_pods<'a>(pods: impl IntoIterator<Item = &'a Member>) -> Self {
        let mut roles = BTreeMap::new();
        for pod in pods {
            let role =
                roles.entry(&pod.role).or_insert_with(|| Role::new(&pod.role, 0, 0, pod.shape.clone()));
            role.count += 1;
            role.must_start += u32::from(pod.part != Part::Managed);
        }
        Self { roles: roles.into_values().collect() }
    }

    /// Takes the real shape for a role whose pods have turned out larger, as a mesh's sidecar makes them.
    pub fn grow_to(&mut self, pods: &[Member]) {
        for role in &mut self.roles {
            let declared = role.shape.requests();
            let mut of_role = pods.iter().filter(|pod| pod.role == role.name && pod.needs_quota());
            if let Some(pod) = of_role.find(|pod| !pod.shape.requests().within(&declared)) {
                role.shape = pod.shape.clone();
            }
        }
    }

    /// A limit below its request, such as a LimitRange's default can be, means the pod is never created.
    pub fn check_limits(&self, faults: &Faults) {
        for role in &self.roles {
            for container in role.shape.all_containers() {
                let Requirements { requests, limits } = &container.resources;
                let excess = requests.above(limits);
                if !excess.is_empty() {
                    let why = format!(
                        "it is above the limit of {}, which may be a LimitRange's default",
                        limits.named_in(&excess)
                    );
                    let field = format!("the request of container {} in role {}", container.name, role.name);
                    faults.add(
                        &field,
                        Some(&excess.to_string()),
                        Problem::new(why, "lower it, or set a higher limit"),
                    );
                }
            }
        }
    }

    pub fn pods(&self) -> u32 {
        self.roles.iter().fold(0, |pods, role| pods.saturating_add(role.count))
    }

    pub fn must_start(&self) -> u32 {
        self.roles.iter().fold(0, |pods, role| pods.saturating_add(role.must_start))
    }

    pub fn requests(&self) -> Resources {
        self.roles.iter().map(|role| role.shape.requests().times(role.count)).sum()
    }

    pub fn floors(&self) -> BTreeMap<String, u32> {
        self.roles.iter().filter_map(|role| Some((role.name.clone(), role.floor()?))).collect()
    }

    /// Without the pods that it can finish without.
    pub fn at_its_floor(&self) -> Self {
        let lower = |role: &Role| Role { count: role.floor().unwrap_or(role.count), ..role.clone() };
        Self { roles: self.roles.iter().map(lower).collect() }
    }

    pub fn claims(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.roles.iter().flat_map(|role| &role.shape.resource_claims)
    }

    pub fn shares(&self) -> Vec<Share> {
        let share = |role: &Role| Share::new(vec![role.name.clone()], role.count, &role.shape);
        self.roles.iter().map(share).collect()
    }
}

/// The part of a reservation from which the pods of some roles are released.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub roles: Vec<String>,
    pub pods: u32,
    /// For all of its pods together.
    pub requests: Resources,
    /// A running pod may move from one share to another only if both stand for the same nodes.
    #[serde(skip)]
    pub nodes: String,
}

impl Share {
    pub fn new(roles: Vec<String>, pods: u32, shape: &PodShape) -> Self {
        Self { roles, pods, requests: shape.requests().times(pods), nodes: String::new() }
    }

    /// What the shares take from a queue, with the number of pods as one more resource.
    pub fn sum(shares: &[Self]) -> Resources {
        let pods = |share: &Self| Resources::from_iter([(PODS, Quantity::units(share.pods.into()))]);
        shares.iter().map(|share| pods(share).plus(&share.requests)).sum()
    }

    /// The one role whose pods are all alike. Several roles share their requests as a pool.
    pub fn only_role(&self) -> Option<&str> {
        match self.roles.as_slice() {
            [role] => Some(role),
            _ => None,
        }
    }

    pub fn shrunk_to(&self, pods: u32) -> Self {
        Self { pods, requests: self.requests.split(self.pods).times(pods), ..self.clone() }
    }
}

/// Identifies a gang in a cluster. The controller keeps a dozen copies for each gang, so they share their text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<Names>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Names {
    pub namespace: String,
    pub gang: String,
}

impl Deref for Key {
    type Target = Names;

    fn deref(&self) -> &Names {
        &self.0
    }
}

impl Key {
    pub fn new(namespace: &str, gang: &str) -> Self {
        Self(Arc::new(Names { namespace: namespace.to_owned(), gang: gang.to_owned() }))
    }

    /// The gang that a pod or a reservation is labelled with.
    pub fn of(object: &serde_json::Value) -> Option<Self> {
        Some(Self::new(object::namespace(object), object::label(object, names::GANG)?))
    }
}

/// Identifies one of a gang's reservations.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    /// The one for the size that the job declares.
    First,
    /// The one for the pod with this uid, which the first does not cover. After `UID.` a number may follow: then it is
    /// for a part of what that pod is enlarged by.
    Extra(String),
}

impl Slot {
    pub fn for_enlargement(uid: &str, number: u32) -> Self {
        Self::Extra(format!("{uid}.{number:03}"))
    }

    /// The uid of the pod, if this is for an enlargement.
    pub fn enlarges(&self) -> Option<&str> {
        Some(self.extra_for()?.split_once('.')?.0)
    }

    pub fn extra_for(&self) -> Option<&str> {
        match self {
            Self::First => None,
            Self::Extra(uid) => Some(uid),
        }
    }
}

impl From<Option<&str>> for Slot {
    fn from(extra_for: Option<&str>) -> Self {
        extra_for.map_or(Self::First, |uid| Self::Extra(uid.to_owned()))
    }
}
