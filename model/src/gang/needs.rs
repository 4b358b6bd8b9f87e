//! What a pod needs of a node beyond what a reservation says. Only the holding of room reads this.

use serde_json::Value;

use crate::object::{self, Compact};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Needs {
    pub priority_class: Option<String>,
    /// The names of the PersistentVolumeClaims that it mounts.
    pub volume_claims: Vec<String>,
    /// Those that other webhooks will add.
    pub added_tolerations: Vec<Compact>,
    /// Something that decides its node, and that a pod in another namespace cannot copy.
    pub special: Option<&'static str>,
}

pub const NODE_BOUND_VOLUME: &str = "a volume that may be bound to some nodes";

crate::typed! {
    struct Spec {
        priority_class_name: String,
        scheduler_name: String,
        host_network: bool,
        containers: Vec<Container>,
        volumes: Vec<Volume>,
        affinity: Affinity,
        topology_spread_constraints: Vec<Spread>,
        resource_claims: Vec<Value>,
    }
    struct Container { ports: Vec<Port> }
    struct Port { host_port: u32 }
    struct Volume { persistent_volume_claim: Option<Claim>, ephemeral: Value }
    struct Claim { claim_name: String }
    struct Affinity { pod_affinity: Rules, pod_anti_affinity: Rules }
    struct Rules { required_during_scheduling_ignored_during_execution: Vec<Value> }
    struct Spread { when_unsatisfiable: String }
}

impl Needs {
    /// Of a pod's `spec`. A rule that is only preferred keeps a pod off no node, and so does not count.
    pub fn read(spec: &Value) -> Self {
        let spec: Spec = object::read(spec);
        let is_required =
            |rules: &Rules| !rules.required_during_scheduling_ignored_during_execution.is_empty();
        let Affinity { pod_affinity, pod_anti_affinity } = &spec.affinity;
        let spreads =
            spec.topology_spread_constraints.iter().any(|own| own.when_unsatisfiable == "DoNotSchedule");
        let has_host_port = spec.containers.iter().flat_map(|own| &own.ports).any(|port| port.host_port > 0);
        let special = [
            (!matches!(&*spec.scheduler_name, "" | "default-scheduler"), "another scheduler"),
            (is_required(pod_affinity) || is_required(pod_anti_affinity), "pod affinity"),
            (spreads, "a topology spread rule"),
            (!spec.resource_claims.is_empty(), "devices that are claimed through DRA"),
            (spec.host_network || has_host_port, "ports of their node"),
            (spec.volumes.iter().any(|volume| !volume.ephemeral.is_null()), NODE_BOUND_VOLUME),
        ];
        let claims = spec.volumes.into_iter().filter_map(|volume| volume.persistent_volume_claim);
        Self {
            priority_class: Some(spec.priority_class_name).filter(|name| !name.is_empty()),
            volume_claims: claims.map(|claim| claim.claim_name).collect(),
            added_tolerations: Vec::new(),
            special: special.into_iter().find_map(|(holds, what)| holds.then_some(what)),
        }
    }

    /// Both together. Where only one can hold, this one's does.
    pub fn and(self, other: Self) -> Self {
        Self {
            priority_class: self.priority_class.or(other.priority_class),
            volume_claims: [self.volume_claims, other.volume_claims].concat(),
            added_tolerations: [self.added_tolerations, other.added_tolerations].concat(),
            special: self.special.or(other.special),
        }
    }
}
