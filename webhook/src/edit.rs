//! The edits that make a pod part of a gang. Each changes nothing when it is made a second time.

use batchgate_model::{
    backend::{Backend, kueue, volcano},
    fault::Faults,
    field::Field,
    marks::Marks,
    names,
    object::{self, Reference, list},
    rapids::GpuPods,
    shape::PodShape,
};
use serde_json::{Map, Value, json};

const KUEUE_MANAGED: &str = "kueue.x-k8s.io/managed";
const KUEUE_GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"];

/// Marks and holds a pod. `opens_gang` says that its PodGroup may not exist yet: only then is it
/// gated on Volcano, which takes gated pods off a group's reservation.
pub fn join(pod: &mut Value, marks: &Marks, role: &str, opens_gang: bool) {
    release_from_kueue(pod);
    for (key, value) in marks.labels() {
        set(pod, &["metadata", "labels", key], value.into());
    }
    annotate(pod, names::PRIORITY_CLASS, marks.route.priority_class.as_deref());
    annotate(pod, names::CLIENT_MODE, marks.client_mode.then_some("true"));
    let on_volcano = marks.route.backend == Backend::Volcano;
    if on_volcano {
        set(pod, &["spec", "schedulerName"], volcano::SCHEDULER.into());
        annotate(pod, volcano::GROUP_ANNOTATION, Some(&marks.gang));
        annotate(pod, volcano::TASK_ANNOTATION, Some(role));
    }
    if opens_gang || !on_volcano {
        add(pod, &["spec", "schedulingGates"], json!({"name": names::GATE}));
    }
}

/// Undoes an earlier call, after which another webhook has put the pod in a group of its own.
pub fn leave(pod: &mut Value) {
    remove(pod, "labels", names::GANG);
    retain(pod, "/spec/schedulingGates", |gate| gate["name"] != names::GATE);
}

/// Makes `job` an owner, and the controller if that is asked for and the pod has none.
pub fn own(pod: &mut Value, job: &Reference, controls: bool) {
    // Up to 2.3, spark-operator's webhook adds its reference without looking for ours.
    let mut seen = false;
    retain(pod, "/metadata/ownerReferences", |owner| {
        owner["uid"] != job.uid || !std::mem::replace(&mut seen, true)
    });
    if !seen {
        let mut owner = job.to_json();
        if controls && object::controller(pod).is_none() {
            owner["controller"] = true.into();
            owner["blockOwnerDeletion"] = true.into();
        }
        add(pod, &["metadata", "ownerReferences"], owner);
    }
}

/// Takes off what makes Kueue queue a pod on its own, which would count the job twice.
fn release_from_kueue(pod: &mut Value) {
    remove(pod, "labels", kueue::QUEUE_LABEL);
    remove(pod, "labels", KUEUE_MANAGED);
    remove(pod, "annotations", "kueue.x-k8s.io/role-hash");
    retain(pod, "/metadata/finalizers", |finalizer| finalizer != KUEUE_MANAGED);
    retain(pod, "/spec/schedulingGates", |gate| !KUEUE_GATES.contains(&object::text(&gate["name"])));
}

/// Gives a pod that asks for a GPU the profile's placement.
pub fn place_on_gpu(pod: &mut Value, gpu_pods: &GpuPods) {
    let own = PodShape::read(&Field::new("", &pod["spec"], &Faults::default()));
    let mut placed = own.clone();
    gpu_pods.place(&mut placed);
    if placed != own {
        set(pod, &["spec", "tolerations"], json!(placed.tolerations));
        placed
            .node_selector
            .into_iter()
            .for_each(|(key, value)| set(pod, &["spec", "nodeSelector", &key], value.into()));
        placed
            .runtime_class_name
            .into_iter()
            .for_each(|class| set(pod, &["spec", "runtimeClassName"], class.into()));
    }
}

/// Fixes a driver's RAPIDS profile as the one that its namespace has now.
pub fn note_profile(driver: &mut Value, namespace: &Value) {
    annotate(
        driver,
        names::NAMESPACE_RAPIDS,
        object::label(namespace, names::RAPIDS).filter(|name| !name.is_empty()),
    );
}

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

pub fn remove(pod: &mut Value, map: &str, key: &str) {
    if let Some(Value::Object(map)) = pod.get_mut("metadata").and_then(|metadata| metadata.get_mut(map)) {
        map.remove(key);
    }
}

fn retain(pod: &mut Value, pointer: &str, keep: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(items)) = pod.pointer_mut(pointer) {
        items.retain(keep);
    }
}

#[cfg(test)]
mod tests {
    use batchgate_model::policy::Route;

    use super::*;

    #[test]
    fn an_owner_that_another_webhook_adds_again_is_kept_once_and_controls_only_if_nobody_does() {
        let job = Reference::pod("job", "1");
        let mut pod = json!({});
        own(&mut pod, &job, true);
        let once = pod.clone();
        pod["metadata"]["ownerReferences"].as_array_mut().unwrap().push(job.to_json());
        own(&mut pod, &job, true);
        assert_eq!(pod, once);

        own(&mut pod, &Reference::pod("other", "2"), true);
        let controls =
            list(&pod["metadata"]["ownerReferences"]).iter().map(|owner| owner["controller"] == true);
        assert_eq!(controls.collect::<Vec<_>>(), [true, false]);
    }

    #[test]
    fn even_a_malformed_pod_is_marked_and_a_second_call_changes_nothing() {
        for backend in Backend::ALL {
            let route = Route { backend, queue: "q".into(), priority_class: Some("high".into()) };
            let marks = Marks { gang: "g".into(), route, client_mode: false };
            for mut pod in
                [json!({}), json!(7), json!({"metadata": {"labels": []}, "spec": {"schedulingGates": "a"}})]
            {
                join(&mut pod, &marks, "driver", true);
                let once = pod.clone();
                join(&mut pod, &marks, "driver", true);
                assert_eq!((Marks::read(&pod).as_ref(), &pod), (Some(&marks), &once));
            }
        }
    }
}
