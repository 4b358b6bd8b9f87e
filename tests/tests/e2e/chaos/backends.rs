//! One round of Kueue's side, and one of Volcano's. Both admit in order of age, as far as quota goes.

use batchgate_api::Result;
use batchgate_model::{
    gang::{quantity::Quantity, resources::Resources},
    object::{self, annotation, holds, text},
    queue::volcano,
};
use batchgate_tests::{
    kinds,
    playing::{self, is_enqueued, size},
    team::{Team, is_gated},
};
use serde_json::{Value, json};

use super::{CPU, Invariants};

/// The oldest of `waiting`, if it fits beside `admitted`.
fn next<'a>(admitted: &[Value], waiting: &'a [Value], size: fn(&Value) -> Resources) -> Option<&'a Value> {
    let oldest = waiting.iter().min_by_key(|found| text(&found["metadata"]["creationTimestamp"]))?;
    let used: Resources = admitted.iter().chain([oldest]).map(size).sum();
    (used.get("cpu") <= Some(Quantity::units(CPU as u64))).then_some(oldest)
}

pub fn kueue(team: &Team, invariants: &Invariants, random: &mut fastrand::Rng) -> Result<()> {
    let live = team.try_list(kinds::WORKLOAD, team.name, "?labelSelector=!seen-finished")?.into_iter();
    let (finished, live): (Vec<_>, _) = live.partition(|workload| holds(workload, "Finished"));
    for workload in finished {
        team.try_merge(&workload, "", &json!({"metadata": {"labels": {"seen-finished": ""}}}))?;
    }
    let (admitted, waiting): (Vec<_>, Vec<_>) =
        live.into_iter().partition(|workload| holds(workload, "Admitted"));
    if let Some(workload) = next(&admitted, &waiting, size) {
        let status = playing::admitted(workload, &json!({}));
        let version = json!({"resourceVersion": workload["metadata"]["resourceVersion"]});
        team.try_merge(workload, "/status", &json!({"metadata": version, "status": status}))?;
    } else if let Some(workload) = random.choice(&waiting)
        && random.u8(..50) == 0
    {
        invariants.note_deleted_by_hand(object::uid(workload));
        team.send("DELETE", &team.path(workload), &Value::Null)?;
    }
    Ok(())
}

pub fn volcano(team: &Team) -> Result<()> {
    let (admitted, waiting): (Vec<_>, Vec<_>) =
        team.try_list(kinds::POD_GROUP, team.name, "")?.into_iter().partition(is_enqueued);
    if let Some(group) = next(&admitted, &waiting, size) {
        team.try_merge(group, "", &json!({"status": {"phase": "Inqueue"}}))?;
    }
    let is_admitted = |pod: &Value| {
        admitted.iter().any(|group| annotation(pod, volcano::GROUP_ANNOTATION) == Some(object::name(group)))
    };
    for pod in team.try_list(kinds::POD, team.name, "?fieldSelector=spec.nodeName=")? {
        if !is_gated(&pod) && is_admitted(&pod) {
            crate::volcano::try_bind(team, &pod)?;
        }
    }
    Ok(())
}
