//! Where an admission sends a pod: its flavors' nodes, its admission checks' additions, and under
//! topology-aware scheduling its own domain.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pod_sets;
use crate::{
    fault::Faults,
    field::Field,
    member::Member,
    object::{self, list, text},
};

/// What an admission adds to a pod as its gate opens.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub node_selector: Vec<(String, String)>,
    pub tolerations: Vec<Value>,
}

fn assignments(workload: &Value) -> &[Value] {
    list(&workload["status"]["admission"]["podSetAssignments"])
}

fn assignment<'a>(workload: &'a Value, set: &str) -> &'a Value {
    assignments(workload).iter().find(|assignment| assignment["name"] == set).unwrap_or(&Value::Null)
}

fn flavors_of(assignment: &Value) -> Vec<&str> {
    let flavors =
        assignment["flavors"].as_object().into_iter().flat_map(|flavors| flavors.values().map(text));
    distinct(flavors.collect())
}

fn distinct(mut names: Vec<&str>) -> Vec<&str> {
    names.sort_unstable();
    names.dedup();
    names
}

/// The ResourceFlavors that Kueue chose.
pub fn flavor_names(workload: &Value) -> Vec<&str> {
    distinct(assignments(workload).iter().flat_map(flavors_of).collect())
}

/// Equal for two pod sets exactly when a pod of one could be counted in the other.
pub(super) fn nodes(workload: &Value, set: &str) -> String {
    let assignment = assignment(workload, set);
    format!("{}{}", flavors_of(assignment).join(","), assignment["topologyAssignment"])
}

/// The placement of each pod in `released`. `placed` are the pods that this Workload already holds.
pub fn placements(
    workload: &Value,
    flavors: &[Value],
    placed: &[&Member],
    released: &[&Member],
) -> Vec<Placement> {
    let sets = pod_sets::named_shares(workload);
    let set_of = |pod: &Member| {
        sets.iter().find(|(_, share)| share.roles.contains(&pod.role)).map_or("", |(set, _)| set)
    };
    let mut free = BTreeMap::new();
    let mut place = |pod: &&Member| {
        let set = set_of(pod);
        let mut placement = of_set(workload, set, flavors);
        let domains = free.entry(set).or_insert_with(|| {
            let mut domains = domains(&assignment(workload, set)["topologyAssignment"]);
            for pod in placed.iter().filter(|pod| set_of(pod) == set) {
                take(&mut domains, |key, value| pod.shape.node_selector.get(key) == Some(value));
            }
            domains
        });
        if let Some(selector) = take(domains, |_, _| true) {
            placement.node_selector.extend(selector);
            // By these Kueue knows that the Workload's usage already includes the pod.
            placement.labels.insert("kueue.x-k8s.io/podset".into(), set.into());
            placement.annotations.insert("kueue.x-k8s.io/workload".into(), object::name(workload).into());
            placement
                .annotations
                .insert("kueue.x-k8s.io/podset-unconstrained-topology".into(), "true".into());
        }
        placement
    };
    released.iter().map(&mut place).collect()
}

fn of_set(workload: &Value, set: &str, flavors: &[Value]) -> Placement {
    let faults = Faults::default();
    let map = |value: &Value| Field::new("", value, &faults).text_map();
    let chosen = flavors_of(assignment(workload, set));
    let mut placement = Placement::default();
    for flavor in flavors.iter().filter(|flavor| chosen.contains(&object::name(flavor))) {
        placement.node_selector.extend(map(&flavor["spec"]["nodeLabels"]));
        placement.tolerations.extend_from_slice(list(&flavor["spec"]["tolerations"]));
    }
    let updates =
        list(&workload["status"]["admissionChecks"]).iter().flat_map(|check| list(&check["podSetUpdates"]));
    for update in updates.filter(|update| update["name"] == set) {
        placement.labels.extend(map(&update["labels"]));
        placement.annotations.extend(map(&update["annotations"]));
        placement.node_selector.extend(map(&update["nodeSelector"]));
        placement.tolerations.extend_from_slice(list(&update["tolerations"]));
    }
    placement
}

/// Some nodes, and how many more pods they were assigned.
struct Domain {
    selector: Vec<(String, String)>,
    pods: i64,
}

/// Counts a pod into the emptiest of the domains that `accepts`.
fn take(domains: &mut [Domain], accepts: impl Fn(&String, &String) -> bool) -> Option<Vec<(String, String)>> {
    let candidates =
        domains.iter_mut().filter(|domain| domain.selector.iter().all(|(key, value)| accepts(key, value)));
    let domain = candidates.max_by_key(|domain| domain.pods)?;
    domain.pods -= 1;
    Some(domain.selector.clone())
}

/// Reads both forms: v1beta1 lists `domains`, and v1beta2 packs them into `slices`.
fn domains(topology: &Value) -> Vec<Domain> {
    let domain = |values: Vec<String>, pods: &Value| Domain {
        selector: list(&topology["levels"]).iter().map(|level| text(level).to_owned()).zip(values).collect(),
        pods: pods.as_i64().unwrap_or_default(),
    };
    let listed = list(&topology["domains"]).iter();
    let mut domains: Vec<_> = listed
        .map(|listed| {
            domain(list(&listed["values"]).iter().map(|v| text(v).to_owned()).collect(), &listed["count"])
        })
        .collect();
    for slice in list(&topology["slices"]) {
        let levels = list(&slice["valuesPerLevel"]);
        let count =
            levels.iter().map(|level| list(&level["individual"]["roots"]).len()).max().unwrap_or(0).max(1);
        for index in 0..count {
            let value = |level: &Value| {
                let own = &level["individual"];
                [&level["universal"], &own["prefix"], &own["roots"][index], &own["suffix"]].map(text).concat()
            };
            let counts = &slice["podCounts"];
            domains.push(domain(
                levels.iter().map(value).collect(),
                counts.get("universal").unwrap_or(&counts["individual"][index]),
            ));
        }
    }
    domains
}
