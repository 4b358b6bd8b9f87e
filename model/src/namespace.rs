//! What an admin has set on a namespace.

use serde_json::Value;

use crate::{
    edit,
    fault::{Faults, Problem, Setting},
    names,
    object::{annotation, label},
};

/// None if the label is missing or empty.
pub fn setting(namespace: &Value, key: &str) -> Option<Setting> {
    let value = label(namespace, key).filter(|value| !value.is_empty())?;
    Some(Setting::new(format!("namespace label {key}"), value))
}

/// Whether batchgate holds a namespace's jobs, rather than ignoring them or only reporting on them.
pub fn is_enforced(namespace: &Value) -> bool {
    label(namespace, names::BACKEND).is_some() && label(namespace, names::MODE) != Some("report")
}

/// Whether batchgate only says what it would do with a namespace's jobs.
pub fn only_reports(namespace: &Value) -> bool {
    label(namespace, names::BACKEND).is_some() && !is_enforced(namespace)
}

/// Under this, a job that is refused only for its dynamic allocation shows its size.
pub fn with_dynamic_allocation(namespace: &Value) -> Value {
    let mut allowing = namespace.clone();
    edit::set(&mut allowing, &["metadata", "labels", names::DYNAMIC_ALLOCATION], "allow".into());
    allowing
}

pub fn check_mode(namespace: &Value, faults: &Faults) {
    if let Some(mode) = setting(namespace, names::MODE)
        && !matches!(mode.value.as_str(), "enforce" | "report")
    {
        mode.refuse(Problem::new("there is no such mode", "use enforce or report"), faults);
    }
}

/// Whether its gangs start only when all their pods have a place on a node.
pub fn holds_room(namespace: &Value) -> bool {
    is_enforced(namespace) && label(namespace, names::ROOM) == Some("hold")
}

pub fn check_room(namespace: &Value, faults: &Faults) {
    if let Some(room) = setting(namespace, names::ROOM)
        && !matches!(room.value.as_str(), "hold" | "off")
    {
        room.refuse(Problem::new("there is no such setting", "use hold or off"), faults);
    }
}

/// The queues that a namespace's jobs may choose besides its own. None if they may choose any.
pub fn allowed_queues(namespace: &Value) -> Option<Vec<&str>> {
    let listed = annotation(namespace, names::ALLOWED_QUEUES)?;
    Some(listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect())
}

/// For a queue that a job chose itself.
pub fn check_allowed_queue(namespace: &Value, queue: &Setting, faults: &Faults) {
    let Some(allowed) = allowed_queues(namespace) else { return };
    if !allowed.contains(&queue.value.as_str()) && label(namespace, names::QUEUE) != Some(&queue.value) {
        let fix = match allowed.as_slice() {
            [] => "remove it to use the namespace's queue".to_owned(),
            _ => format!("choose from {}, or remove it to use the namespace's queue", allowed.join(", ")),
        };
        queue.refuse(
            Problem::new(format!("the namespace's {} does not list it", names::ALLOWED_QUEUES), fix),
            faults,
        );
    }
}
