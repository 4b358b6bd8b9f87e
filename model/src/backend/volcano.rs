//! Volcano's PodGroup, for Volcano 1.12 and later.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Request;
use crate::{
    notice::{Notice, Reason},
    object::text,
    resources::Resources,
};

pub const API_VERSION: &str = "scheduling.volcano.sh/v1beta1";
pub const SCHEDULER: &str = "volcano";
pub const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";
pub const TASK_ANNOTATION: &str = "volcano.sh/task-spec";
pub const QUEUE_LABEL: &str = "volcano.sh/queue-name";
pub const NAMESPACE_QUEUE: &str = "scheduling.volcano.sh/queue-name";

/// `minResources` is what holds room for pods that do not exist yet. `minMember` leaves those out,
/// because Volcano places no pod while fewer than that many exist.
pub fn pod_group(request: &Request) -> Value {
    let mut spec = json!({
        "queue": request.marks.route.queue,
        "minMember": request.gang.must_start(),
        "minResources": request.gang.requests(),
    });
    // One overall minimum could be met by spare CPU workers while the GPU workers are absent.
    let together = request.gang.roles.iter().filter(|role| role.must_start > 0);
    if together.clone().count() > 1 {
        spec["minTaskMember"] = together.map(|role| (role.name.as_str(), role.must_start)).collect();
    }
    if let Some(priority) = &request.priority {
        spec["priorityClassName"] = priority.class.as_str().into();
    }
    json!({"apiVersion": API_VERSION, "kind": "PodGroup", "metadata": request.metadata(), "spec": spec})
}

/// The merge patch that makes a group follow its job's size, if it does not. An admitted group only
/// shrinks: Volcano would reserve a raised minimum with no quota check.
pub fn resize(existing: &Value, request: &Request) -> Option<Value> {
    let (old, mut new) = (&existing["spec"], pod_group(request)["spec"].take());
    if is_admitted(existing) {
        let lower = |new: &Value, old: &Value| new.as_u64().min(old.as_u64());
        let tasks = new["minTaskMember"].as_object().into_iter().flatten();
        let tasks: BTreeMap<_, _> = tasks
            .filter_map(|(role, pods)| Some((role.clone(), lower(pods, &old["minTaskMember"][role])?)))
            .collect();
        let reserved = min_resources(existing);
        let needed = request.gang.requests();
        let kept: Resources = needed
            .iter()
            .filter_map(|(name, amount)| Some((name, amount.min(reserved.get(name)?))))
            .collect();
        new = json!({
            "minMember": tasks.values().sum::<u64>().max(1),
            "minTaskMember": tasks,
            "minResources": kept,
        });
    }
    let tasks = |spec: &Value| spec["minTaskMember"].as_object().cloned().unwrap_or_default();
    if (&old["minMember"], tasks(old), Resources::stored(&old["minResources"]))
        == (&new["minMember"], tasks(&new), Resources::stored(&new["minResources"]))
    {
        return None;
    }
    // A merge patch keeps the keys that it does not name.
    let replace = |field: &str| {
        let mut map: Map<_, _> =
            old[field].as_object().into_iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect();
        map.extend(new[field].as_object().cloned().unwrap_or_default());
        map
    };
    Some(json!({
        "metadata": {"resourceVersion": existing["metadata"]["resourceVersion"]},
        "spec": {
            "minMember": new["minMember"],
            "minTaskMember": replace("minTaskMember"),
            "minResources": replace("minResources"),
        },
    }))
}

pub fn min_resources(pod_group: &Value) -> Resources {
    Resources::stored(&pod_group["spec"]["minResources"])
}

pub fn is_admitted(pod_group: &Value) -> bool {
    !matches!(text(&pod_group["status"]["phase"]), "" | "Pending")
}

/// What stops every group from entering the Queue `name`, if anything does.
pub fn queue_trouble(name: &str, queue: Option<&Value>) -> Option<Notice> {
    let why = match queue.map(|queue| text(&queue["status"]["state"])) {
        None => "does not exist. Create it, or submit the job to another queue",
        Some("" | "Open") => return None,
        Some(_) => "is not open",
    };
    Some(Notice::new(Reason::NoSuchQueue, format!("Waiting: Volcano queue {name} {why}.")))
}

/// Volcano leaves a group that can never fit as Pending, just like one that only waits its turn.
pub fn why_waiting(pod_group: &Value, queue: Option<&Value>) -> Notice {
    let name = text(&pod_group["spec"]["queue"]);
    if let Some(trouble) = queue_trouble(name, queue) {
        return trouble;
    }
    let size = min_resources(pod_group);
    let capability = queue.map(|queue| Resources::stored(&queue["spec"]["capability"])).unwrap_or_default();
    super::never_fits(&format!("Volcano queue {name}"), &size, &capability).unwrap_or_else(|| {
        Notice::new(Reason::Queued, format!("Waiting in Volcano queue {name} for quota: {size}."))
    })
}
