//! The kinds of object that batchgate reads or writes.

use batchgate_model::{
    backend::{kueue, volcano},
    object::Reference,
    ray,
    spark::application,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural }
    }

    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    pub fn path(self, namespace: &str) -> String {
        path(self.api_version, self.plural, namespace)
    }
}

/// A collection's path. The namespace is empty for a cluster-wide one.
pub fn path(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match namespace {
        "" => format!("/{root}/{api_version}/{plural}"),
        _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
    }
}

pub const CONFIG_MAP: Kind = Kind::new("v1", "configmaps");
pub const LIMIT_RANGE: Kind = Kind::new("v1", "limitranges");
pub const NAMESPACE: Kind = Kind::new("v1", "namespaces");
pub const POD: Kind = Kind::new("v1", "pods");
pub const RESOURCE_QUOTA: Kind = Kind::new("v1", "resourcequotas");
pub const SECRET: Kind = Kind::new("v1", "secrets");
pub const EVENT: Kind = Kind::new("events.k8s.io/v1", "events");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "leases");
pub const PRIORITY_CLASS: Kind = Kind::new("scheduling.k8s.io/v1", "priorityclasses");
pub const RUNTIME_CLASS: Kind = Kind::new("node.k8s.io/v1", "runtimeclasses");
pub const MUTATING_WEBHOOKS: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations");
pub const VALIDATING_WEBHOOKS: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

pub const WEBHOOKS: [Kind; 2] = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS];

pub const WORKLOAD: Kind = Kind::new(kueue::API_VERSION, "workloads");
/// In the versions that Kueue may serve, newest first.
pub const WORKLOADS: [Kind; 2] = [WORKLOAD, Kind::new(kueue::OLDER_API_VERSION, "workloads")];
pub const WORKLOAD_PRIORITY_CLASSES: [Kind; 2] = [
    Kind::new(kueue::API_VERSION, "workloadpriorityclasses"),
    Kind::new(kueue::OLDER_API_VERSION, "workloadpriorityclasses"),
];
pub const POD_GROUP: Kind = Kind::new(volcano::API_VERSION, "podgroups");
pub const VOLCANO_QUEUE: Kind = Kind::new(volcano::API_VERSION, "queues");
pub const SPARK_APPLICATION: Kind = Kind::new(application::API_VERSION, "sparkapplications");
pub const RAY_CLUSTER: Kind = Kind::new(ray::API_VERSION, "rayclusters");
pub const RAY_JOB: Kind = Kind::new(ray::API_VERSION, "rayjobs");
/// The jobs that we may suspend.
pub const SUSPENDABLE: [Kind; 2] = [SPARK_APPLICATION, RAY_JOB];

/// The kind of a pod, or of a job that batchgate may read.
pub fn of(reference: &Reference) -> Option<Kind> {
    let kind = match reference.kind.as_str() {
        "Pod" => POD,
        application::KIND => SPARK_APPLICATION,
        ray::CLUSTER => RAY_CLUSTER,
        ray::JOB => RAY_JOB,
        ray::SERVICE => Kind::new(ray::API_VERSION, "rayservices"),
        _ => return None,
    };
    let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
    (kind.group() == group).then_some(kind)
}
