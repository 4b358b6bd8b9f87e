//! A Workload's status: what Kueue says in it, and what we must.

use serde_json::{Value, json};

use super::{placement, pod_sets};
use crate::{
    gang::Share,
    lifecycle::Standing,
    member::Outcome,
    notice::{Notice, Reason},
    object::{self, list, text},
};

/// `Admitted` stays true after an eviction and after the end, so those are looked at first.
pub fn standing(workload: &Value) -> Standing {
    if holds(workload, "Finished") || object::is_terminating(workload) {
        Standing::Spent
    } else if holds(workload, "Evicted") {
        let why =
            Notice::new(Reason::Evicted, format!("Kueue evicted it: {}.", message(workload, "Evicted")));
        Standing::Evicted { why, waiting: (!has_quota(workload)).then(|| why_waiting(workload)) }
    } else if holds(workload, "Admitted") {
        let shares = pod_sets::named_shares(workload).into_iter();
        Standing::Admitted(
            shares.map(|(set, share)| Share { nodes: placement::nodes(workload, set), ..share }).collect(),
        )
    } else {
        Standing::Waiting(Some(why_waiting(workload)))
    }
}

pub(super) fn has_quota(workload: &Value) -> bool {
    holds(workload, "QuotaReserved") || !workload["status"]["admission"].is_null()
}

/// Now or at any earlier time.
pub fn was_evicted(workload: &Value) -> bool {
    !condition(workload, "Evicted").is_null()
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
    let size = super::size(workload);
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
pub enum Report<'a> {
    /// Without this Kueue evicts the Workload half an hour after admission.
    PodsReady,
    Finished(Outcome),
    Requeued,
    /// Only this many pods of the pod set are still needed.
    Keeps(&'a str, u32),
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
        Report::Keeps(name, pods) => {
            let set = list(&workload["spec"]["podSets"]).iter().find(|set| set["name"] == name);
            let count = set.and_then(|set| set["count"].as_u64()).unwrap_or_default();
            let mut reclaimable = list(&workload["status"]["reclaimablePods"]).to_vec();
            reclaimable.retain(|set| set["name"] != name);
            reclaimable.push(json!({"name": name, "count": count.saturating_sub(pods.into())}));
            status["reclaimablePods"] = reclaimable.into();
        }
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
