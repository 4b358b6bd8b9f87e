//! The model in the middle: all the pods of one job, as roles with a count and a shape.

use serde::{Deserialize, Serialize};

use crate::{
    fault::{Faults, Problem},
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
    /// For all of its pods together, with their number under `pods`.
    pub total: Resources,
}

impl Share {
    pub fn new(roles: Vec<String>, count: u32, shape: &PodShape) -> Self {
        Self { roles, total: charge(shape).times(count) }
    }

    pub fn sum(shares: &[Self]) -> Resources {
        shares.iter().map(|share| share.total.clone()).sum()
    }
}

/// What one pod takes from a share.
pub fn charge(shape: &PodShape) -> Resources {
    let mut charge = shape.requests();
    charge.set(PODS, Quantity::units(1));
    charge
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
}
