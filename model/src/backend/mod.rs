//! How a gang is spelled on each backend, and how each backend's answer is read.

pub mod builtin;
pub mod kueue;
pub mod volcano;

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde_json::{Value, json};

use crate::{
    fault::Problem,
    gang::{Gang, Slot},
    marks::Marks,
    names,
    notice::{Notice, Reason},
    object::Reference,
    resources::Resources,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Backend {
    Kueue,
    Volcano,
    Builtin,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Kueue, Self::Volcano, Self::Builtin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kueue => "kueue",
            Self::Volcano => "volcano",
            Self::Builtin => "builtin",
        }
    }

    /// Not `default` on Kueue: a LocalQueue of that name makes Kueue claim every pod itself.
    pub fn default_queue(self) -> &'static str {
        match self {
            Self::Kueue => "batchgate",
            Self::Volcano | Self::Builtin => "default",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Backend {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        let known = Self::ALL.into_iter().find(|backend| backend.name() == name);
        known.ok_or_else(|| {
            Problem::new("there is no such backend", "use kueue, volcano, builtin, slurm or htcondor")
        })
    }
}

/// Everything that a reservation is made from.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub namespace: String,
    pub marks: Marks,
    /// Nothing owns the PodGroup of executors that have no owner themselves.
    pub owner: Option<Reference>,
    pub slot: Slot,
    pub ray_cluster: Option<String>,
    pub gang: Gang,
    pub priority: Option<Priority>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Priority {
    pub class: String,
    /// Whether the class is Kueue's WorkloadPriorityClass rather than a PriorityClass.
    pub of_workload: bool,
    pub value: i64,
}

impl Request {
    pub fn new(namespace: &str, marks: Marks, owner: Option<Reference>, gang: Gang) -> Self {
        Self {
            namespace: namespace.to_owned(),
            marks,
            owner,
            slot: None,
            ray_cluster: None,
            gang,
            priority: None,
        }
    }

    /// The reservation as an object. The built-in queue has none of its own.
    pub fn object(&self) -> Option<Value> {
        match self.marks.route.backend {
            Backend::Kueue => Some(kueue::workload(self, kueue::API_VERSION)),
            Backend::Volcano => Some(volcano::pod_group(self)),
            Backend::Builtin => None,
        }
    }

    fn metadata(&self) -> Value {
        let name = names::reservation(&self.marks.gang, &self.slot);
        let mut metadata =
            json!({"name": name, "namespace": self.namespace, "labels": BTreeMap::from(self.marks.labels())});
        for (key, value) in [(names::EXTRA_FOR, &self.slot), (names::RAY_CLUSTER, &self.ray_cluster)] {
            if let Some(value) = value {
                metadata["annotations"][key] = value.as_str().into();
            }
        }
        if let Some(owner) = &self.owner {
            let mut owner = owner.to_json();
            owner["controller"] = true.into();
            metadata["ownerReferences"] = json!([owner]);
        }
        metadata
    }
}

/// Says so if `size` is above what `queue` holds when it is empty.
fn never_fits(queue: &str, size: &Resources, capacity: &Resources) -> Option<Notice> {
    let excess = size.above(capacity);
    (!excess.is_empty()).then(|| {
        let note = format!(
            "This job can never fit {queue}: it needs {excess}, and the whole queue has {}. Make the job \
             smaller or the queue larger.",
            capacity.named_in(&excess),
        );
        Notice::new(Reason::NeverFits, note)
    })
}
