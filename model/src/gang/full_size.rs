//! The cpu and memory of a driver that is held at a smaller size, so that it takes none of a ResourceQuota.
//!
//! An annotation has the full size from the pod's creation until its release. The admission policy lets no gate open
//! while that is there, and it is removed only from a pod that has been seen at its full size.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Value, json};

use super::{
    resources::{CPU, MEMORY, Resources},
    shape::{Container, PodShape, Requirements},
};
use crate::{edit, field::Field, names, object};

/// All that Kubernetes can resize.
pub const RESIZABLE: [&str; 2] = [CPU, MEMORY];
const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// The cpu and memory of each container that can be resized, by its name.
type Sizes = BTreeMap<String, Requirements>;

/// Edits a pod that is being created, so that it has the cpu and memory of `smaller`.
pub fn shrink(pod: &mut Value, smaller: &PodShape) {
    let full = json!(sizes(&PodShape::stored(pod)));
    edit::annotate(pod, names::FULL_SIZE, Some(&full.to_string()));
    set_sizes(pod, &sizes(smaller));
}

/// Undoes [`shrink`]. A larger amount that another webhook has set since then stays.
pub fn restore(pod: &mut Value) {
    let Some(annotation) = object::annotation(pod, names::FULL_SIZE) else { return };
    let recorded: Value = serde_json::from_str(annotation).unwrap_or_default();
    let mut full = sizes(&PodShape::stored(pod));
    for (name, size) in &mut full {
        let Requirements { requests, limits } = Field::stored(&recorded[name], Requirements::read);
        size.requests = requests.named_in(&size.requests).at_least(&size.requests);
        size.limits = limits.named_in(&size.limits).at_least(&size.limits);
    }
    set_sizes(pod, &full);
    edit::annotate(pod, names::FULL_SIZE, None);
}

/// The pod as it will run.
pub fn restored(pod: &Value) -> Cow<'_, Value> {
    let mut pod = Cow::Borrowed(pod);
    if object::annotation(&pod, names::FULL_SIZE).is_some() {
        restore(pod.to_mut());
    }
    pod
}

pub fn is_shrunk(pod: &Value) -> bool {
    object::annotation(pod, names::FULL_SIZE).is_some()
        && PodShape::stored(pod) != PodShape::stored(&restored(pod))
}

/// The `spec` of a strategic merge patch that resizes a pod to this shape.
pub fn resize_to(shape: &PodShape) -> Value {
    let resize = |containers: &[Container]| -> Value {
        let entry = |container: &Container| json!({"name": container.name, "resources": size(container)});
        containers.iter().map(entry).collect()
    };
    let mut spec = json!({"containers": resize(&shape.containers)});
    if !shape.init_containers.is_empty() {
        spec["initContainers"] = resize(&shape.init_containers);
    }
    spec
}

fn size(container: &Container) -> Requirements {
    let resizable =
        |amounts: &Resources| amounts.iter().filter(|(name, _)| RESIZABLE.contains(name)).collect();
    let Requirements { requests, limits } = &container.resources;
    Requirements { requests: resizable(requests), limits: resizable(limits) }
}

fn sizes(shape: &PodShape) -> Sizes {
    let sidecars = shape.init_containers.iter().filter(|container| container.is_sidecar());
    let containers = shape.containers.iter().chain(sidecars);
    containers.map(|container| (container.name.clone(), size(container))).collect()
}

fn set_sizes(pod: &mut Value, sizes: &Sizes) {
    for list in CONTAINER_LISTS {
        let containers = pod.pointer_mut(&format!("/spec/{list}")).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let Some(size) = sizes.get(object::text(&container["name"])) else { continue };
            for (field, amounts) in [("requests", &size.requests), ("limits", &size.limits)] {
                for (name, amount) in amounts.spelled() {
                    edit::set(container, &["resources", field, name], amount.into());
                }
            }
        }
    }
}
