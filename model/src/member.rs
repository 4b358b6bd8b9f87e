//! One marked pod, cut down to what the lifecycle needs.

use serde_json::{Value, json};

use crate::{
    backend::{Priority, kueue::Placement},
    fault::Faults,
    field::Field,
    marks::Marks,
    names,
    notice::{Notice, Reason},
    object::{self, Reference, list, text},
    rapids::GpuPods,
    ray,
    shape::PodShape,
    spark,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Behind our gate.
    Held,
    /// Released, and not yet running.
    Starting,
    Running,
    Ended(Outcome),
}

/// What a pod means for the life of its gang.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The gang lives as long as one such pod does.
    Core,
    /// Of no use without the core, and nobody would replace it: an executor that its driver made.
    Dependent,
    /// Of no use without the core, but its own controller would replace it.
    Managed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// RFC 3339 in UTC, so the text sorts by time.
    pub created: String,
    pub marks: Marks,
    pub role: String,
    pub part: Part,
    /// For a pod of the core: its RayCluster, or what the user knows as the Spark job.
    pub job: Reference,
    pub phase: Phase,
    pub terminating: bool,
    /// Its scheduler has tried to place it, and could not.
    pub unschedulable: bool,
    /// The scheduling gates of others.
    pub other_gates: Vec<Value>,
    pub shape: PodShape,
    pub priority: Option<Priority>,
    pub gpu_pods: Option<Box<GpuPods>>,
}

impl Member {
    pub fn read(pod: &Value) -> Option<Self> {
        let marks = Marks::read(pod)?;
        let (role, part, job) = match spark::pod::Kind::of(pod) {
            Some(kind) if marks.client_mode => (kind.name().to_owned(), Part::Core, spark::pod::job(pod)),
            Some(kind) => (kind.name().to_owned(), kind.part(pod), spark::pod::job(pod)),
            None => match ray::pod::cluster(pod) {
                Some(cluster) => (ray::pod::role(pod)?, Part::Core, cluster),
                None => {
                    (ray::pod::role(pod)?, Part::Managed, Reference::from_owner(object::controller(pod)?))
                }
            },
        };
        let (ours, other_gates): (Vec<_>, _) = list(&pod["spec"]["schedulingGates"])
            .iter()
            .cloned()
            .partition(|gate| gate["name"] == names::GATE);
        let phase = match text(&pod["status"]["phase"]) {
            "Succeeded" => Phase::Ended(Outcome::Succeeded),
            "Failed" => Phase::Ended(Outcome::Failed),
            _ if !ours.is_empty() => Phase::Held,
            "Running" => Phase::Running,
            _ => Phase::Starting,
        };
        Some(Self {
            name: object::name(pod).to_owned(),
            uid: object::uid(pod).to_owned(),
            resource_version: text(&pod["metadata"]["resourceVersion"]).to_owned(),
            created: text(&pod["metadata"]["creationTimestamp"]).to_owned(),
            marks,
            role,
            part,
            job,
            phase: spark::pod::outcome(pod).map_or(phase, Phase::Ended),
            terminating: object::is_terminating(pod),
            unschedulable: list(&pod["status"]["conditions"])
                .iter()
                .any(|condition| condition["reason"] == "Unschedulable"),
            priority: pod["spec"]["priorityClassName"].as_str().map(|class| Priority {
                class: class.to_owned(),
                of_workload: false,
                value: pod["spec"]["priority"].as_i64().unwrap_or_default(),
            }),
            gpu_pods: GpuPods::stored_on(pod).map(Box::new),
            other_gates,
            // The API server has validated this pod, so there are no faults to report.
            shape: PodShape::read(&Field::new("spec", &pod["spec"], &Faults::default())),
        })
    }

    /// Whether the pod takes room on a node, or may at any moment.
    pub fn occupies(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Running)
    }

    pub fn is_driver(&self) -> bool {
        self.role == spark::pod::Kind::Driver.name() && self.job.kind != ray::CLUSTER
    }

    /// Whether the pod waits to be released.
    pub fn waits(&self) -> bool {
        self.phase == Phase::Held && !self.terminating
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// Whether the pod keeps its gang alive.
    pub fn leads(&self) -> bool {
        self.part == Part::Core && !self.terminating && !self.has_ended()
    }

    /// The merge patch that opens our gate. It replaces whole lists, so it names the
    /// resourceVersion from which they were read.
    pub fn release_patch(&self, placement: &Placement) -> Result<Value, Notice> {
        let mut placed = self.shape.clone();
        for (key, value) in &placement.node_selector {
            let selected = placed.node_selector.entry(key.clone()).or_insert_with(|| value.clone());
            if selected != value {
                let note = format!(
                    "The pods of role {} select nodes with {key}={selected}, but they were admitted to nodes \
                     with {key}={value}. Change the job's node selector or the queue's flavors.",
                    self.role,
                );
                return Err(Notice::new(Reason::CannotPlace, note));
            }
        }
        placed.tolerate(&placement.tolerations);
        Ok(json!({
            "metadata": {
                "resourceVersion": self.resource_version,
                "labels": placement.labels,
                "annotations": placement.annotations,
            },
            "spec": {
                "schedulingGates": self.other_gates,
                "nodeSelector": placed.node_selector,
                "tolerations": placed.tolerations,
            },
        }))
    }

    /// Sorts older pods first. Timestamps are whole seconds, so the resourceVersion breaks ties:
    /// a held pod still has the one it was created with.
    pub fn age_order(&self) -> (String, u64) {
        (self.created.clone(), self.resource_version.parse().unwrap_or_default())
    }
}
