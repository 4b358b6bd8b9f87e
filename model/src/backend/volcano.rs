//! Volcano's PodGroup, for Volcano 1.12 and later.

use serde_json::{Value, json};

use super::Request;
use crate::{
    fault::Faults,
    field::Field,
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
    if let Some(priority) = &request.priority {
        spec["priorityClassName"] = priority.class.as_str().into();
    }
    json!({"apiVersion": API_VERSION, "kind": "PodGroup", "metadata": request.metadata(), "spec": spec})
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
    let read = |amounts: &Value| Resources::read(&Field::new("", amounts, &Faults::default()));
    let size = read(&pod_group["spec"]["minResources"]);
    let capability = queue.map(|queue| read(&queue["spec"]["capability"])).unwrap_or_default();
    super::never_fits(&format!("Volcano queue {name}"), &size, &capability).unwrap_or_else(|| {
        Notice::new(Reason::Queued, format!("Waiting in Volcano queue {name} for quota: {size}."))
    })
}
