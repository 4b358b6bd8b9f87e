//! The model in the middle: all the pods of one job, as roles with a count and a shape.

use serde::{Deserialize, Serialize};

use crate::{
    fault::{Faults, Problem},
    member::Member,
    names, object,
    quantity::Quantity,
    resources::{PODS, Resources},
    shape::{PodShape, Requirements},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Role {
    pub name: String,
    pub count: u32,
    /// How many of these pods must start together. Zero for pods that only a running gang brings
    /// about, such as executors: waiting for those would never end.
    pub must_start: u32,
    pub shape: PodShape,
    /// Kueue's `topologyRequest`, or null.
    pub topology: serde_json::Value,
}

impl Role {
    pub fn new(name: &str, count: u32, must_start: u32, shape: PodShape) -> Self {
        Self { name: name.to_owned(), count, must_start, shape, topology: serde_json::Value::Null }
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

    /// Takes the real shape for a role whose pods have turned out larger, as a mesh's sidecar makes them.
    pub fn grow_to(&mut self, pods: &[Member]) {
        for role in &mut self.roles {
            let declared = role.shape.requests();
            let mut own = pods.iter().filter(|pod| pod.role == role.name && (pod.waits() || pod.occupies()));
            if let Some(pod) = own.find(|pod| !pod.shape.requests().within(&declared)) {
                role.shape = pod.shape.clone();
            }
        }
    }

    /// A limit below its request, such as a LimitRange's default can be, means the pod is never created.
    pub fn check_limits(&self, faults: &Faults) {
        for role in &self.roles {
            for container in role.shape.containers.iter().chain(&role.shape.init_containers) {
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

/// Identifies a gang in a cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub gang: String,
}

impl Key {
    pub fn new(namespace: &str, gang: &str) -> Self {
        Self { namespace: namespace.to_owned(), gang: gang.to_owned() }
    }

    /// The gang that a pod or a reservation is labelled with.
    pub fn of(object: &serde_json::Value) -> Option<Self> {
        Some(Self::new(object::namespace(object), object::label(object, names::GANG)?))
    }
}

/// Identifies one of a gang's reservations: its first, or the extra for the pod with this uid.
pub type Slot = Option<String>;
