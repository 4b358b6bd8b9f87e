//! Kueue's side of a Workload, for where the real one does not run.

use batchgate_model::object::list;
use serde_json::{Value, json};

pub fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    })
}

pub fn admission(workload: &Value, flavors: &Value) -> Value {
    let assign = |set: &Value| json!({"name": set["name"], "count": set["count"], "flavors": flavors});
    json!({
        "clusterQueue": "all",
        "podSetAssignments": list(&workload["spec"]["podSets"]).iter().map(assign).collect::<Value>(),
    })
}

/// The status of a Workload that is admitted to these flavors.
pub fn admitted(workload: &Value, flavors: &Value) -> Value {
    let conditions = ["QuotaReserved", "Admitted"].map(|kind| condition(kind, "True", kind, ""));
    json!({"admission": admission(workload, flavors), "conditions": conditions})
}
