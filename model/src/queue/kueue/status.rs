//! A Workload's status: what Kueue says in it, and what we have to write there.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    placement, pod_sets,
    typed::{Reclaimable, Status, Workload},
    workload,
};
use crate::{
    gang::{
        Share,
        lifecycle::Admission,
        member::Outcome,
        notice::{Notice, Reason},
        resources::Resources,
    },
    object::{self, Condition, Object},
    queue::Answer,
};

pub fn answer(stored: &Value) -> Answer {
    let workload = Workload::read(stored);
    let with_nodes = |(set, share)| Share { nodes: placement::nodes(&workload, set), ..share };
    let shares: Vec<_> = pod_sets::named_shares(&workload).into_iter().map(with_nodes).collect();
    let size = Share::sum(&shares);
    // `Admitted` stays true after an eviction and after the end, so those are looked at first.
    let admission = if workload.holds("Finished") || object::is_terminating(stored) {
        Admission::Spent
    } else if workload.holds("Evicted") {
        let why = Notice::new(Reason::Evicted, format!("Kueue evicted it: {}.", workload.says("Evicted").1));
        Admission::Evicted { why, waiting: (!workload.has_quota()).then(|| why_waiting(&workload, &size)) }
    } else if workload.holds("Admitted") {
        Admission::Admitted(shares)
    } else {
        Admission::Waiting(Some(why_waiting(&workload, &size)))
    };
    let was_evicted = workload.condition("Evicted").is_some();
    Answer { admission, size, priority: Some(workload::priority(&workload)), was_evicted }
}

fn why_waiting(workload: &Workload, size: &Resources) -> Notice {
    let (kueues_reason, said) = workload.says("QuotaReserved");
    let pending = workload.status.admission_checks.iter().filter(|check| check.state != "Ready");
    let checks = pending.filter(|check| !check.message.is_empty());
    let checks: String =
        checks.map(|check| format!(". {}: {}", check.name, check.message.trim_end_matches('.'))).collect();
    let checks = format!("its quota is reserved, and admission checks are pending{checks}");
    let (reason, why) = if workload.holds("QuotaReserved") {
        (Reason::Queued, checks.as_str())
    } else if workload.spec.active == Some(false) {
        (Reason::Deactivated, "its Workload is deactivated")
    } else if said.is_empty() {
        (Reason::Queued, "Kueue has not admitted it yet")
    } else if matches!(kueues_reason, "Inadmissible" | "Misconfigured" | "Suspended") {
        (Reason::NoSuchQueue, said)
    } else {
        (hopeless(said).unwrap_or(Reason::Queued), said)
    };
    Notice::new(reason, format!("Waiting in Kueue queue {} for {size}: {why}.", workload.spec.queue_name))
}

/// Kueue gives the reason `Pending` even where time will not help, so only its words tell. They have a part for
/// each flavor, and one that is merely full is enough to hope for. Follows `pkg/scheduler` in Kueue 0.19.2.
fn hopeless(said: &str) -> Option<Reason> {
    let says = |any: &[&str]| any.iter().any(|words| said.contains(words));
    match () {
        () if says(&["unused quota", "allow to fit", "allows to fit", "Pending the preemption"]) => None,
        () if says(&["maximum capacity", "unavailable in ClusterQueue"]) => Some(Reason::NeverFits),
        () if says(&["untolerated taint", "doesn't match node affinity"]) => Some(Reason::CannotPlace),
        () if says(&["LimitRange constraints", "resources validation failed"]) => Some(Reason::CannotSize),
        () if says(&["match ClusterQueue selector"]) || said.starts_with("ClusterQueue ") => {
            Some(Reason::NoSuchQueue)
        }
        () => None,
    }
}

/// Kueue's words for why a LocalQueue admits nothing. None if it does admit.
pub fn why_inactive(local_queue: &Value) -> Option<String> {
    let conditions = Object::<(), Status>::read(local_queue).status.conditions;
    Condition::find(&conditions, "Active")
        .filter(|active| active.status == "False")
        .map(|no| no.message.clone())
}

/// A change to a Workload's status that is ours to make.
#[derive(Debug, Clone, Copy)]
pub enum Report<'a> {
    /// Without this Kueue evicts the Workload half an hour after admission.
    PodsReady,
    Finished(Outcome),
    Requeued,
    /// Only this many pods of each of these pod sets are still needed.
    Keeps(&'a [(String, u32)]),
}

/// A merge patch for `/status`. It replaces the whole condition list, so it names the
/// resourceVersion from which that list was read.
pub fn patch(workload: &Workload, report: Report, now: Timestamp) -> Value {
    let set = |kind, holds, reason, message| Condition::new(kind, holds, reason, message, now);
    let (mut status, changed) = match report {
        Report::PodsReady => (json!({}), vec![set("PodsReady", true, "Started", "The job is running")]),
        Report::Finished(Outcome::Succeeded) => {
            (json!({}), vec![set("Finished", true, "Succeeded", "The job succeeded")])
        }
        Report::Finished(Outcome::Failed) => {
            (json!({}), vec![set("Finished", true, "Failed", "The job failed")])
        }
        Report::Keeps(kept) => (json!({"reclaimablePods": reclaimable(workload, kept)}), Vec::new()),
        Report::Requeued => {
            let (reason, why) = workload.says("Evicted");
            let changed = vec![
                set("QuotaReserved", false, "Pending", why),
                set("Admitted", false, "NoReservation", why),
                set("PodsReady", false, "WaitForStart", why),
                // After any other eviction Kueue sets Requeued itself, when its backoff is over.
                set("Requeued", matches!(reason, "Preempted" | "NodeFailures"), reason, why),
            ];
            // If the admission stayed, Kueue would let in both this job and the one that preempted it.
            (json!({"admission": null, "reclaimablePods": null}), changed)
        }
    };
    status["conditions"] = object::conditions_with(workload.raw, &changed).into();
    json!({"metadata": {"resourceVersion": object::version(workload.raw)}, "status": status})
}

fn reclaimable(Workload { spec, status, .. }: &Workload, kept: &[(String, u32)]) -> Vec<Reclaimable> {
    let mut reclaimable = status.reclaimable_pods.clone();
    for (name, pods) in kept {
        let count = spec.pod_sets.iter().find(|set| set.name == *name).and_then(|set| set.count);
        reclaimable.retain(|set| set.name != *name);
        reclaimable.push(Reclaimable { name: name.clone(), count: count.unwrap_or(1).saturating_sub(*pods) });
    }
    reclaimable
}
