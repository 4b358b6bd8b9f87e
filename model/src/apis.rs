//! Where the API server keeps each kind of object. The kinds of a job or a backend are in its own module.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ApiKind {
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl ApiKind {
    pub const fn new(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural }
    }

    pub fn group(self) -> &'static str {
        crate::object::group(self.api_version)
    }

    pub fn version(self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// Where the API server lists the resources of this group and version.
    pub fn discovery_path(self) -> String {
        self.path("").trim_end_matches(self.plural).trim_end_matches('/').to_owned()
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

pub const CONFIG_MAP: ApiKind = ApiKind::new("v1", "configmaps");
pub const LIMIT_RANGE: ApiKind = ApiKind::new("v1", "limitranges");
pub const NAMESPACE: ApiKind = ApiKind::new("v1", "namespaces");
pub const POD: ApiKind = ApiKind::new("v1", "pods");
pub const RESOURCE_QUOTA: ApiKind = ApiKind::new("v1", "resourcequotas");
pub const SECRET: ApiKind = ApiKind::new("v1", "secrets");
pub const STATEFUL_SET: ApiKind = ApiKind::new("apps/v1", "statefulsets");
pub const EVENT: ApiKind = ApiKind::new("events.k8s.io/v1", "events");
/// The same Events in their older form, which is all that the standard `view` role may read.
pub const CORE_EVENT: ApiKind = ApiKind::new("v1", "events");
pub const LEASE: ApiKind = ApiKind::new("coordination.k8s.io/v1", "leases");
pub const PRIORITY_CLASS: ApiKind = ApiKind::new("scheduling.k8s.io/v1", "priorityclasses");
pub const RUNTIME_CLASS: ApiKind = ApiKind::new("node.k8s.io/v1", "runtimeclasses");
pub const MUTATING_WEBHOOKS: ApiKind =
    ApiKind::new("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations");
pub const VALIDATING_WEBHOOKS: ApiKind =
    ApiKind::new("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

pub const WEBHOOKS: [ApiKind; 2] = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS];

/// One of batchgate's two service accounts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Account {
    Webhook,
    Controller,
}

impl Account {
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Controller => "controller",
        }
    }
}

/// What an account must be allowed to do in every namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Right {
    pub account: Account,
    pub kind: ApiKind,
    /// Empty for the object itself.
    pub subresource: &'static str,
    pub verbs: &'static [&'static str],
}

impl Right {
    pub const fn of_webhook(kind: ApiKind, verbs: &'static [&'static str]) -> Self {
        Self { account: Account::Webhook, kind, subresource: "", verbs }
    }

    pub const fn of_controller(kind: ApiKind, verbs: &'static [&'static str]) -> Self {
        Self { account: Account::Controller, kind, subresource: "", verbs }
    }

    /// As a role spells it.
    pub fn resource(&self) -> String {
        format!("{}/{}", self.kind.plural, self.subresource).trim_end_matches('/').to_owned()
    }

    pub const fn to_patch_status(kind: ApiKind) -> Self {
        Self { subresource: "status", ..Self::of_controller(kind, &["patch"]) }
    }
}
