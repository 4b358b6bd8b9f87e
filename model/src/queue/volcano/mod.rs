//! Volcano 1.12 and later: one PodGroup for each gang. Volcano holds the pods itself, and we say why they wait.

mod pod_group;

use std::time::Duration;

use jiff::Timestamp;
pub use pod_group::{why_closed, why_waiting};
use serde_json::{Value, json};

use super::{
    Action, Adapter, Admitted, Arrival, Catalog, Change, FollowUp, Foreign, Objects, Offline, Request,
    Reservation, Scheduler, Store,
};
use crate::{
    apis::{ApiKind, Right},
    facts::{Facts, Known, Lookup},
    fault::Setting,
    gang::{Gang, Key, lifecycle::Admission, member::Member, notice::Notice, pods},
    names,
    object::{self, annotation, label},
    write::{Verb, Write},
};

pub const API_VERSION: &str = "scheduling.volcano.sh/v1beta1";
pub const POD_GROUP: ApiKind = ApiKind::new(API_VERSION, "podgroups");
pub const QUEUE: ApiKind = ApiKind::new(API_VERSION, "queues");
pub const SCHEDULER: &str = "volcano";
pub const GROUP_ANNOTATION: &str = names::VOLCANO_GROUP;
pub const TASK_ANNOTATION: &str = "volcano.sh/task-spec";
pub const QUEUE_LABEL: &str = "volcano.sh/queue-name";
/// On a pod or a namespace.
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";

/// Queues are not watched, so a change to one is seen this much later.
const QUEUE_CHECK: Duration = Duration::from_secs(60);

pub(super) static ADAPTER: Adapter = Adapter {
    name: "volcano",
    store: Store::Objects(Objects { versions: &[POD_GROUP], make: pod_group::make, read: pod_group::answer }),
    rights: &[
        Right::of_webhook(POD_GROUP, &["get"]),
        Right::of_webhook(QUEUE, &["get"]),
        Right::of_controller(POD_GROUP, &["get", "list", "watch", "create", "patch", "delete"]),
        Right::of_controller(QUEUE, &["get"]),
    ],
    default_queue: "default",
    queue_of_job: |job| job.label(QUEUE_LABEL).or(job.queue.clone()),
    queue_of_pods: |job| job.annotation(QUEUE_ANNOTATION),
    queue_of_namespace: |namespace| {
        let queue = annotation(namespace, QUEUE_ANNOTATION).filter(|queue| !queue.is_empty())?;
        Some(Setting::new(format!("namespace annotation {QUEUE_ANNOTATION}"), queue))
    },
    priority_classes: &[],
    leads_to: None,
    catalog: |_, _, facts| {
        let queues = facts.look_up(QUEUE, "", Lookup::Labelled(String::new()))?.map(object::list);
        let described = queues.into_iter().flatten().map(pod_group::describe).collect();
        Ok(Catalog { queues: described, is_whole: queues.is_some(), ..Catalog::default() })
    },
    describing: |_, name, facts| {
        Ok(facts
            .get(QUEUE, "", name)?
            .map(|queue| vec![queue.clone()])
            .ok_or_else(|| pod_group::missing(name)))
    },
    in_plain_words: |_| None,
    scheduler: Some(Scheduler {
        name: SCHEDULER,
        gang_annotation: GROUP_ANNOTATION,
        role_annotation: TASK_ANNOTATION,
    }),
    foreign,
    foreign_offline,
    evicted: None,
    counts_claim: |_| false,
    // Volcano's webhook refuses a group whose queue is missing. Without that webhook the group is ignored.
    obstacle: |name, facts| Ok(pod_group::queue_trouble(name, facts.get(QUEUE, "", name)?)),
    obstacle_offline,
    extras: None,
    holds_room_by_default: |_, _| false,
    related,
    change,
    placements: super::anywhere,
    nodes_of_role: |_, _| {
        Err("the label batchgate.io/room has no effect on Volcano, which places pods itself")
    },
    follow_up,
    let_go,
};

/// A pod that is reviewed a second time, or is a copy of one of ours, names a group that is not foreign.
fn foreign(Arrival { namespace, pod, .. }: &Arrival, facts: &Facts) -> Known<Option<Foreign>> {
    let name = annotation(pod, GROUP_ANNOTATION).filter(|name| names::is_object_name(name));
    let Some(name) = name.filter(|name| Some(*name) != label(pod, names::GANG)) else { return Ok(None) };
    let group = facts.get(POD_GROUP, namespace, name)?;
    let reserved = group.map(|group| pod_group::answer(group).size);
    Ok(group
        .and_then(super::slot_of)
        .is_none()
        .then(|| Foreign { what: format!("PodGroup {name}"), reserved }))
}

/// A gang's first role is that of its first pod, which the others copy.
fn foreign_offline(gang: &Gang) -> Option<Foreign> {
    let first = gang.roles.first()?;
    let name = first.annotations.get(GROUP_ANNOTATION).filter(|name| !name.is_empty())?;
    (Some(name) != first.labels.get(names::GANG))
        .then(|| Foreign { what: format!("PodGroup {name}"), reserved: None })
}

fn obstacle_offline(request: &Request, known: Offline) -> Option<Notice> {
    match known.queue(QUEUE, "Queue", None, &request.marks.queue) {
        Ok(queue) => {
            let notice = why_waiting(&pod_group::make(request, POD_GROUP), Some(queue?));
            notice.reason.blocks().then_some(notice)
        }
        // Volcano makes its default queue itself.
        Err(missing) => (request.marks.queue != ADAPTER.default_queue).then_some(missing),
    }
}

fn is_admitted(reservation: &Reservation) -> bool {
    matches!(reservation.admission, Admission::Delegated { is_admitted: true, .. })
}

/// The Queue of a group that waits.
fn related(reservation: &Reservation, pods: &[Member], facts: &Facts) -> Known<Vec<Value>> {
    if is_admitted(reservation) || pods::running(pods) > 0 {
        return Ok(Vec::new());
    }
    Ok(Vec::from_iter(facts.get_shared(QUEUE, &pod_group::queue(&reservation.object))?.cloned()))
}

fn change(reservation: &Reservation, change: Change, _: Timestamp) -> Option<Action> {
    match change {
        Change::Resize(request) => {
            Some(reservation.write(Verb::Patch(pod_group::resize(&reservation.object, request)?)))
        }
        // A group has no seats. It is asked only to go down to its floor, and otherwise shrinks by `Resize`.
        Change::Shrink(_) => {
            Some(reservation.write(Verb::Patch(pod_group::shrink_to_floor(&reservation.object)?)))
        }
        Change::Move(marks, priority) if marks.queue == reservation.queue => {
            Some(reservation.moved(marks, &json!({"priorityClassName": priority.class.name()})))
        }
        // Volcano's queue controller does not follow a group to another queue, so a new group is made there.
        Change::Move(..) => reservation.deletion().map(Action::Write),
        // The PodGroup of a finished gang is deleted too: Volcano would otherwise queue it again.
        Change::Requeue | Change::Finish(..) | Change::Withdraw => reservation.deletion().map(Action::Write),
    }
}

fn follow_up(Admitted { reservation, pods, related }: &Admitted, _: Option<&Gang>, _: Timestamp) -> FollowUp {
    if pods::running(pods) > 0 {
        return FollowUp::default();
    }
    if is_admitted(reservation) {
        let notice = pods::leader(pods).map(|pod| Notice::admitted(&pod.marks));
        return FollowUp { notice, ..FollowUp::default() };
    }
    let notice = why_waiting(&reservation.object, related.first());
    FollowUp { action: None, notice: Some(notice), recheck: Some(QUEUE_CHECK) }
}

/// The pods of a missing group never start, so the group stays, or is made, with no minimum.
fn let_go(key: &Key, pod: &Member) -> Option<Write> {
    let (namespace, gang) = (&key.namespace, &key.gang);
    let patch = json!({
        "metadata": {"labels": {names::GANG: null}},
        "spec": {"minResources": null, "minMember": 1, "minTaskMember": null},
    });
    let object = json!({
        "apiVersion": API_VERSION,
        "kind": "PodGroup",
        "metadata": {"name": gang, "namespace": namespace, "ownerReferences": [pod.job]},
        "spec": {"queue": ADAPTER.default_queue, "minMember": 1},
    });
    Some(Write::new(POD_GROUP, namespace, gang, Verb::PatchOrCreate { patch, object }))
}
