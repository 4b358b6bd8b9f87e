//! A waiting gang's entry in the line, as its Event carries it.
//!
//! The line is only in the controller's memory. From these `status` rebuilds it, and need not size every job again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    apis,
    gang::{Key, Slot, lifecycle::Admission, member::Priority, notice::Notice, resources::Resources},
    queue::{Reservation, Times},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InLine {
    pub gang: String,
    pub queue: String,
    pub priority_class: Option<String>,
    pub priority: i64,
    pub age_order: (Timestamp, u64),
    pub size: Resources,
    pub time_limit: Option<String>,
}

impl InLine {
    /// None unless this reservation waits in a built-in queue.
    pub fn of(first: &Reservation) -> Option<Self> {
        Some(Self {
            priority: first.priority.as_ref().filter(|_| first.object.is_null())?.value,
            gang: first.id.0.gang.clone(),
            queue: first.queue.clone(),
            priority_class: first.class.clone(),
            age_order: first.times.queued,
            size: first.size.clone(),
            time_limit: first.time_limit.map(|limit| limit.to_string()),
        })
    }

    pub fn reservation(self, namespace: &str, why: Option<Notice>) -> Reservation {
        Reservation {
            id: (Key::new(namespace, &self.gang), Slot::First),
            admission: Admission::Waiting(why),
            queue: self.queue,
            class: self.priority_class,
            time_limit: self.time_limit.and_then(|limit| limit.parse().ok()),
            size: self.size,
            priority: Some(Priority { value: self.priority, ..Priority::default() }),
            times: Times { queued: self.age_order, ..Times::default() },
            origin: Default::default(),
            kind: apis::CONFIG_MAP,
            object: serde_json::Value::Null,
        }
    }
}
