//! One round of Kueue, and one of Volcano. They do their own sums, and charge every reservation that they admit.
//!
//! A queue's capacity is in millicores.

use batchgate_model::{
    names,
    object::{self, annotation, holds, list, text},
};
use batchgate_tests::{
    kinds,
    playing::{self, condition},
    team::{Team, is_gated},
};
use serde_json::{Value, json};

use crate::jobs::has_ended;

pub fn millicores(cpu: &Value) -> u64 {
    let (digits, unit) = text(cpu).strip_suffix('m').map_or((text(cpu), 1000), |digits| (digits, 1));
    unit * digits.parse::<u64>().unwrap_or_else(|_| panic!("{cpu} is not an amount of cpu"))
}

/// Admits strictly in order: extras, then by age, and what it has evicted last.
pub fn kueue(team: &Team, capacity: u64, readmits: bool) {
    let mut workloads = team.list(kinds::WORKLOAD, team.name);
    workloads.retain(|workload| !holds(workload, "Finished"));
    let (admitted, mut line): (Vec<_>, Vec<_>) =
        workloads.iter().partition(|workload| holds(workload, "QuotaReserved"));
    line.retain(|workload| !holds(workload, "Evicted") || (readmits && holds(workload, "Requeued")));
    line.sort_by_key(|workload| {
        (holds(workload, "Evicted"), annotation(workload, names::EXTRA_FOR).is_none(), created(workload))
    });
    let mut used: u64 = admitted.into_iter().map(workload_size).sum();
    for workload in line {
        used += workload_size(workload);
        if used > capacity {
            return;
        }
        let mut status = playing::admitted(workload, &json!({}));
        if holds(workload, "Evicted") {
            let conditions = status["conditions"].as_array_mut().expect("a list");
            conditions.push(condition("Evicted", "False", "QuotaReserved", ""));
        }
        let version = json!({"resourceVersion": workload["metadata"]["resourceVersion"]});
        if let Err(error) =
            team.try_merge(workload, "/status", &json!({"metadata": version, "status": status}))
        {
            // batchgate has written to it since, so the next round reads it again.
            return assert!(error.is_conflict() || error.is_not_found(), "{error}");
        }
    }
}

pub fn evict(team: &Team, workload: &Value) {
    let mut conditions = ["QuotaReserved", "Admitted"].map(|kind| condition(kind, "True", kind, "")).to_vec();
    conditions.push(condition("Evicted", "True", "Preempted", "to make room"));
    team.set_status(workload, &json!({"conditions": conditions}));
}

fn workload_size(workload: &Value) -> u64 {
    let count = |set: &Value| set["count"].as_u64().unwrap_or_default();
    let of_set = |set: &Value| {
        let given_back =
            list(&workload["status"]["reclaimablePods"]).iter().find(|back| back["name"] == set["name"]);
        let containers = list(&set["template"]["spec"]["containers"]).iter();
        let each: u64 =
            containers.map(|container| millicores(&container["resources"]["requests"]["cpu"])).sum();
        each * (count(set) - given_back.map_or(0, count))
    };
    list(&workload["spec"]["podSets"]).iter().map(of_set).sum()
}

/// A group is charged its minimum or its placed pods, whichever is more.
pub fn volcano(team: &Team, capacity: u64, pods: &[Value]) {
    let groups = team.list(kinds::POD_GROUP, team.name);
    let (admitted, mut line): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| group["status"]["phase"] == "Inqueue");
    let members = |group: &Value| -> (Vec<_>, Vec<_>) {
        pods.iter()
            .filter(|pod| annotation(pod, "scheduling.k8s.io/group-name") == Some(object::name(group)))
            .filter(|pod| !has_ended(pod) && !is_gated(pod))
            .partition(|pod| pod["spec"]["nodeName"].is_string())
    };
    let charge = |group: &Value, pods: usize| {
        millicores(&group["spec"]["minResources"]["cpu"]).max(1000 * pods as u64)
    };

    let mut used: u64 = admitted.iter().map(|group| charge(group, members(group).0.len())).sum();
    for group in admitted {
        let (placed, unplaced) = members(group);
        for (pod, before) in unplaced.into_iter().zip(placed.len()..) {
            let more = charge(group, before + 1) - charge(group, before);
            if used + more > capacity {
                break;
            }
            playing::bind(team, pod).expect("the pod is bound");
            used += more;
        }
    }
    line.sort_by_key(|group| created(group));
    for group in line {
        used += charge(group, 0);
        if used <= capacity {
            team.merge(group, &json!({"status": {"phase": "Inqueue"}}));
        }
    }
}

fn created(object: &Value) -> &str {
    text(&object["metadata"]["creationTimestamp"])
}
