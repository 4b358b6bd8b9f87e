//! A gang as a Workload, in the form that Kueue 0.19 accepts from an outside controller.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{OLDER_API_VERSION, WORKLOADS, pod_sets, typed::Workload};
use crate::{
    apis::ApiKind,
    gang::member::{Class, Priority},
    object,
    queue::Request,
};

/// On a Workload of ours: how many running pods make it `PodsReady`.
const MUST_START: &str = "batchgate.io/must-start";
const GROUP: &str = "kueue.x-k8s.io";

pub fn make(request: &Request, ApiKind { api_version, .. }: ApiKind) -> Value {
    let (pod_sets, folded) = pod_sets::of(&request.gang);
    let mut spec = json!({"queueName": request.marks.queue, "podSets": pod_sets});
    let class = match &request.priority.class {
        Class::None => None,
        Class::OfBackend(name) => Some((GROUP, "WorkloadPriorityClass", name)),
        Class::OfPods(name) => Some(("scheduling.k8s.io", "PriorityClass", name)),
    };
    if let Some((group, kind, name)) = class {
        spec["priority"] = request.priority.value.into();
        if api_version == OLDER_API_VERSION {
            spec["priorityClassName"] = name.as_str().into();
            spec["priorityClassSource"] = format!("{group}/{}", kind.to_lowercase()).into();
        } else {
            spec["priorityClassRef"] = json!({"group": group, "kind": kind, "name": name});
        }
    }
    let mut metadata = request.metadata();
    metadata["annotations"][MUST_START] = request.gang.must_start().to_string().into();
    if let Some(folded) = folded {
        metadata["annotations"][pod_sets::FOLDED] = folded.into();
    }
    json!({"apiVersion": api_version, "kind": "Workload", "metadata": metadata, "spec": spec})
}

/// The merge patch that gives a Workload which holds no quota the size of `request`, if it differs.
pub fn resize(stored: &Value, request: &Request) -> Option<Value> {
    let existing = Some(Workload::read(stored)).filter(|existing| !existing.has_quota())?;
    let wanted = make(request, WORKLOADS[0]);
    if pod_sets::shares(&existing) == pod_sets::shares(&Workload::read(&wanted)) {
        return None;
    }
    let of_size = [MUST_START, pod_sets::FOLDED].map(|key| (key, object::annotation(&wanted, key)));
    let annotations: BTreeMap<_, _> = of_size.into_iter().chain(request.origin.annotations()).collect();
    Some(json!({
        "metadata": {"resourceVersion": object::version(stored), "annotations": annotations},
        "spec": {"podSets": pod_sets::of(&request.gang).0},
    }))
}

pub fn priority(Workload { spec, .. }: &Workload) -> Priority {
    let (name, source) = match (&spec.priority_class_ref, &spec.priority_class_name) {
        (Some(class), _) => (class.name.clone(), &class.group),
        (None, Some(name)) => (name.clone(), &spec.priority_class_source),
        (None, None) => return Priority::default(),
    };
    let class = if source.starts_with(GROUP) { Class::OfBackend(name) } else { Class::OfPods(name) };
    Priority { class, value: spec.priority }
}

pub fn must_start(workload: &Value) -> u32 {
    object::annotation(workload, MUST_START).and_then(|count| count.parse().ok()).unwrap_or(1)
}
