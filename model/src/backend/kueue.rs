//! Kueue's Workload, as Kueue 0.19 treats one that an outside controller owns.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Request;
use crate::{
    fault::Faults,
    field::Field,
    gang::Share,
    lifecycle::Standing,
    member::Outcome,
    notice::{Notice, Reason},
    object::{self, list, text},
    shape::PodShape,
};

pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// On a Workload: how many running pods make it `PodsReady`.
const MUST_START: &str = "batchgate.io/must-start";

pub fn workload(request: &Request) -> Value {
    let pod_sets = request.gang.roles.iter();
    let pod_sets: Vec<_> = pod_sets
        .map(|role| json!({"name": role.name, "count": role.count, "template": {"spec": role.shape}}))
        .collect();
    let mut workload = json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": request.metadata(),
        "spec": {"queueName": request.marks.route.queue, "podSets": pod_sets},
    });
    workload["metadata"]["annotations"] = json!({MUST_START: request.gang.must_start().to_string()});
    if let Some(priority) = &request.priority {
        let (group, kind) = match priority.of_workload {
            true => ("kueue.x-k8s.io", "WorkloadPriorityClass"),
            false => ("scheduling.k8s.io", "PriorityClass"),
        };
        workload["spec"]["priorityClassRef"] = json!({"group": group, "kind": kind, "name": priority.class});
        workload["spec"]["priority"] = priority.value.into();
    }
    workload
}

pub fn must_start(workload: &Value) -> u32 {
    object::annotation(workload, MUST_START).and_then(|count| count.parse().ok()).unwrap_or(1)
}

/// `Admitted` stays true after an eviction and after the end, so those are looked at first.
pub fn standing(workload: &Value) -> Standing {
    let has_quota = holds(workload, "QuotaReserved") || !workload["status"]["admission"].is_null();
    if holds(workload, "Finished") || object::is_terminating(workload) {
        Standing::Spent
    } else if holds(workload, "Evicted") && has_quota {
        let note = format!(
            "Kueue evicted this job: {}. batchgate does not stop a job that has started; delete the job to \
             make room now.",
            message(workload, "Evicted"),
        );
        // Deactivation is the one eviction at which Kueue takes the quota back by itself.
        let kept = if workload["spec"]["active"] == false { Vec::new() } else { shares(workload) };
        Standing::Evicted(Notice::new(Reason::Evicted, note), kept)
    } else if holds(workload, "Admitted") && !holds(workload, "Evicted") {
        Standing::Admitted(shares(workload))
    } else {
        Standing::Waiting(Some(why_waiting(workload)))
    }
}

fn shares(workload: &Value) -> Vec<Share> {
    let faults = Faults::default();
    let share = |set: &Field| {
        let shape = PodShape::read(&set.get("template").get("spec"));
        Share::new(vec![text(&set.value()["name"]).to_owned()], set.get("count").count().unwrap_or(1), &shape)
    };
    Field::new("", &workload["spec"]["podSets"], &faults).items().iter().map(share).collect()
}

fn why_waiting(workload: &Value) -> Notice {
    let said = message(workload, "QuotaReserved");
    let says = |words: &str| said.contains(words);
    let (reason, why) = if holds(workload, "QuotaReserved") {
        (Reason::Queued, "its quota is reserved, and admission checks are pending")
    } else if workload["spec"]["active"] == false {
        (Reason::Queued, "its Workload is deactivated")
    } else if said.is_empty() {
        (Reason::Queued, "Kueue has not admitted it yet")
    } else if condition(workload, "QuotaReserved")["reason"] == "Inadmissible" {
        (Reason::NoSuchQueue, said)
    } else if (says("maximum capacity") || says("unavailable in ClusterQueue")) && !says("unused quota") {
        (Reason::NeverFits, said)
    } else {
        (Reason::Queued, said)
    };
    let queue = text(&workload["spec"]["queueName"]);
    let size = Share::sum(&shares(workload));
    Notice::new(reason, format!("Waiting in Kueue queue {queue} for {size}: {why}."))
}

fn condition<'a>(workload: &'a Value, kind: &str) -> &'a Value {
    list(&workload["status"]["conditions"]).iter().find(|c| c["type"] == kind).unwrap_or(&Value::Null)
}

pub fn holds(workload: &Value, kind: &str) -> bool {
    condition(workload, kind)["status"] == "True"
}

fn message<'a>(workload: &'a Value, kind: &str) -> &'a str {
    text(&condition(workload, kind)["message"]).trim_end_matches('.')
}

/// A change to a Workload's status that is ours to make.
#[derive(Debug, Clone, Copy)]
pub enum Report {
    /// Without this Kueue evicts the Workload half an hour after admission.
    PodsReady,
    Finished(Outcome),
    Requeued,
}

/// A merge patch for `/status`. It replaces the whole condition list, so it names the
/// resourceVersion from which that list was read.
pub fn status_patch(workload: &Value, report: Report, now: &str) -> Value {
    let mut conditions = list(&workload["status"]["conditions"]).to_vec();
    let mut set = |kind: &str, status: bool, reason: &str, message: &str| {
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(json!({
            "type": kind,
            "status": if status { "True" } else { "False" },
            "reason": reason,
            "message": message,
            "lastTransitionTime": now,
        }));
    };
    let mut status = json!({});
    match report {
        Report::PodsReady => set("PodsReady", true, "Started", "The job is running"),
        Report::Finished(Outcome::Succeeded) => set("Finished", true, "Succeeded", "The job succeeded"),
        Report::Finished(Outcome::Failed) => set("Finished", true, "Failed", "The job failed"),
        Report::Requeued => {
            let reason = text(&condition(workload, "Evicted")["reason"]);
            let why = message(workload, "Evicted");
            set("QuotaReserved", false, "Pending", why);
            set("Admitted", false, "NoReservation", why);
            set("PodsReady", false, "WaitForStart", why);
            // After any other eviction Kueue sets Requeued itself, when its backoff is over.
            set("Requeued", matches!(reason, "Preempted" | "NodeFailures"), reason, why);
            // Left in place, the admission would let both this job and its preemptor in.
            status = json!({"admission": null, "reclaimablePods": null});
        }
    }
    status["conditions"] = conditions.into();
    json!({"metadata": {"resourceVersion": workload["metadata"]["resourceVersion"]}, "status": status})
}

/// The ResourceFlavors that Kueue chose for a role's pods.
pub fn flavor_names<'a>(workload: &'a Value, role: &str) -> Vec<&'a str> {
    let assignments = list(&workload["status"]["admission"]["podSetAssignments"]).iter();
    let flavors = assignments.filter(|set| set["name"] == role).filter_map(|set| set["flavors"].as_object());
    let mut names: Vec<_> = flavors.flat_map(|flavors| flavors.values().map(text)).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// What an admission adds to a pod as its gate opens.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub node_selector: Vec<(String, String)>,
    pub tolerations: Vec<Value>,
}

/// The placement of a role's pods: that of its flavors, then that of the admission checks.
pub fn placement(workload: &Value, role: &str, flavors: &[Value]) -> Placement {
    let faults = Faults::default();
    let map = |value: &Value| Field::new("", value, &faults).text_map();
    let mut placement = Placement::default();
    for flavor in flavors {
        placement.node_selector.extend(map(&flavor["spec"]["nodeLabels"]));
        placement.tolerations.extend_from_slice(list(&flavor["spec"]["tolerations"]));
    }
    let updates =
        list(&workload["status"]["admissionChecks"]).iter().flat_map(|check| list(&check["podSetUpdates"]));
    for update in updates.filter(|update| update["name"] == role) {
        placement.labels.extend(map(&update["labels"]));
        placement.annotations.extend(map(&update["annotations"]));
        placement.node_selector.extend(map(&update["nodeSelector"]));
        placement.tolerations.extend_from_slice(list(&update["tolerations"]));
    }
    placement
}
