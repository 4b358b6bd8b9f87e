//! The conditions in an object's status.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{list, read};

crate::typed! {
    #[derive(Serialize)]
    pub struct Condition {
        #[serde(rename = "type")]
        kind: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: Option<Timestamp>,
    }
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: &str, message: &str, now: Timestamp) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            // Kubernetes keeps whole seconds.
            last_transition_time: Timestamp::from_second(now.as_second()).ok(),
        }
    }

    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

fn stored(object: &Value) -> &[Value] {
    list(&object["status"]["conditions"])
}

/// Whether the object has this condition, and it is true.
pub fn holds(object: &Value, kind: &str) -> bool {
    stored(object)
        .iter()
        .map(read::<Condition>)
        .any(|condition| condition.kind == kind && condition.is_true())
}

/// The object's whole list with these conditions set. The others stay exactly as they are.
pub fn conditions_with(object: &Value, changed: &[Condition]) -> Vec<Value> {
    let is_kept = |old: &&Value| Condition::find(changed, &read::<Condition>(old).kind).is_none();
    stored(object).iter().filter(is_kept).cloned().chain(changed.iter().map(|new| json!(new))).collect()
}
