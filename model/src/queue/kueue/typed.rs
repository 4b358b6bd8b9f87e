//! The fields of Kueue's objects that we read, in both v1beta2 and v1beta1.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{Compact, Condition, Object};

pub type Workload<'a> = Object<'a, Spec, Status>;
pub type Flavor<'a> = Object<'a, FlavorSpec, ()>;
type Texts = BTreeMap<String, String>;

crate::typed! {
    pub struct Spec {
        queue_name: String,
        active: Option<bool>,
        pod_sets: Vec<PodSet>,
        priority: i64,
        priority_class_ref: Option<ClassRef>,
        // These two are v1beta1's spelling of the reference.
        priority_class_name: Option<String>,
        priority_class_source: String,
    }
    pub struct PodSet { name: String, count: Option<u32>, template: Value }
    pub struct ClassRef { group: String, name: String }

    pub struct Status {
        conditions: Vec<Condition>,
        admission: Option<Assignments>,
        admission_checks: Vec<Check>,
        reclaimable_pods: Vec<Reclaimable>,
    }
    pub struct Assignments { pod_set_assignments: Vec<Assignment> }
    pub struct Assignment { name: String, flavors: Texts, topology_assignment: Value }
    pub struct Check { name: String, state: String, message: String, pod_set_updates: Vec<Update> }
    pub struct Update {
        name: String,
        labels: Texts,
        annotations: Texts,
        node_selector: Texts,
        tolerations: Vec<Compact>,
    }
    #[derive(serde::Serialize)]
    pub struct Reclaimable { name: String, count: u32 }

    /// v1beta1 lists `domains`, and v1beta2 packs them into `slices`.
    pub struct Topology { levels: Vec<String>, domains: Vec<ListedDomain>, slices: Vec<Slice> }
    pub struct ListedDomain { values: Vec<String>, count: i64 }
    pub struct Slice { values_per_level: Vec<Level>, pod_counts: Counts }
    pub struct Level { universal: String, individual: Individual }
    pub struct Individual { prefix: String, roots: Vec<String>, suffix: String }
    pub struct Counts { universal: Option<i64>, individual: Vec<i64> }

    pub struct FlavorSpec { node_labels: Texts, tolerations: Vec<Compact> }
}

impl Workload<'_> {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(Condition::is_true)
    }

    /// A condition's reason, and its message with no full stop. Both are empty if it is missing.
    pub fn says(&self, kind: &str) -> (&str, &str) {
        self.condition(kind).map_or(("", ""), |said| (&said.reason, said.message.trim_end_matches('.')))
    }

    pub fn has_quota(&self) -> bool {
        self.holds("QuotaReserved") || self.status.admission.is_some()
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments)
    }

    pub fn assignment(&self, set: &str) -> Option<&Assignment> {
        self.assignments().find(|assignment| assignment.name == set)
    }
}
