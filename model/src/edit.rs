//! Small edits to a raw object, which change nothing when they are made a second time.

use serde_json::{Map, Value, json};

use crate::object::{self, list, pod::Named};

/// Sets or removes an annotation.
pub fn annotate(object: &mut Value, key: &str, value: Option<&str>) {
    match value {
        Some(value) => set(object, &["metadata", "annotations", key], value.into()),
        None => remove(object, "annotations", key),
    }
}

/// Sets a field, and makes a mapping of whatever on the way to it is not one.
pub fn set(object: &mut Value, path: &[&str], value: Value) {
    let field = path.iter().fold(object, |parent, key| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[*key]
    });
    *field = value;
}

/// Appends to a list that does not have the item yet.
pub fn add(object: &mut Value, path: &[&str], item: Value) {
    let items = list(path.iter().fold(&*object, |parent, key| &parent[*key]));
    if !items.contains(&item) {
        let items = items.iter().cloned().chain([item]).collect();
        set(object, path, items);
    }
}

/// Gives the container at this index of a pod an environment variable, unless it has one of that name.
pub fn add_variable(pod: &mut Value, container: usize, name: &str, value: &str) {
    let is_it = |variable: &Value| object::read::<Named>(variable).name == name;
    let container = pod.pointer_mut(&format!("/spec/containers/{container}"));
    if let Some(container) = container.filter(|container| !list(&container["env"]).iter().any(is_it)) {
        add(container, &["env"], json!({"name": name, "value": value}));
    }
}

pub fn unlabel(object: &mut Value, key: &str) {
    remove(object, "labels", key);
}

fn remove(object: &mut Value, map: &str, key: &str) {
    if let Some(Value::Object(map)) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut(map)) {
        map.remove(key);
    }
}

/// Keeps only some items of the list at a JSON pointer.
pub fn retain(object: &mut Value, pointer: &str, keep: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(items)) = object.pointer_mut(pointer) {
        items.retain(keep);
    }
}
