//! Kueue: a Workload for each reservation, whose status is partly ours to write.

mod idle;
mod placement;
mod pod_sets;
mod queues;
mod spares;
mod status;
mod typed;
mod words;
mod workload;

use jiff::Timestamp;
use serde_json::Value;
pub use spares::SPARE_JOB_UID;
use status::Report;
pub use status::why_inactive;
use typed::Workload;

use super::{
    Action, Adapter, Admitted, Arrival, Backend, Change, Extras, FollowUp, Foreign, Objects, Reservation,
    Store,
};
use crate::{
    apis::{ApiKind, Right},
    edit,
    facts::{Facts, Known},
    gang::{Gang, Key, Share, Slot, lifecycle::Admission, marks::Marks, pods},
    kind, names,
    object::{self, Reference, pod::Named},
    write::Verb,
};

pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
/// All that Kueue serves before 0.15.
pub const OLDER_API_VERSION: &str = "kueue.x-k8s.io/v1beta1";
pub const WORKLOADS: [ApiKind; 2] = versions("workloads");
pub const LOCAL_QUEUES: [ApiKind; 2] = versions("localqueues");
const CLUSTER_QUEUES: [ApiKind; 2] = versions("clusterqueues");
const COHORTS: [ApiKind; 2] = versions("cohorts");
const PRIORITY_CLASSES: [ApiKind; 2] = versions("workloadpriorityclasses");
const FLAVORS: &str = "resourceflavors";

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub const TIME_LIMIT_LABEL: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// On a Workload that Kueue made itself: the uid of the job. On that of a spare pod: [`SPARE_JOB_UID`].
pub const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";
const MANAGED: &str = "kueue.x-k8s.io/managed";
const GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"];

const fn versions(plural: &'static str) -> [ApiKind; 2] {
    [ApiKind::new(API_VERSION, plural), ApiKind::new(OLDER_API_VERSION, plural)]
}

pub(super) static ADAPTER: Adapter = Adapter {
    name: "kueue",
    store: Store::Objects(Objects { versions: &WORKLOADS, make: workload::make, read: status::answer }),
    rights: &[
        Right::of_webhook(WORKLOADS[0], &["list"]),
        Right::of_controller(WORKLOADS[0], &["list", "watch", "create", "patch", "delete"]),
        Right::to_patch_status(WORKLOADS[0]),
        Right::of_controller(ApiKind::new(API_VERSION, FLAVORS), &["get"]),
        Right::of_controller(PRIORITY_CLASSES[0], &["get"]),
        Right::of_webhook(PRIORITY_CLASSES[0], &["get"]),
        Right::of_webhook(LOCAL_QUEUES[0], &["get"]),
        Right::of_webhook(CLUSTER_QUEUES[0], &["get"]),
        Right::of_controller(LOCAL_QUEUES[0], &["get"]),
        Right::of_controller(CLUSTER_QUEUES[0], &["get", "list"]),
        Right::of_controller(COHORTS[0], &["list"]),
    ],
    // Not `default`: a LocalQueue of that name makes Kueue claim every pod itself.
    default_queue: "batchgate",
    queue_of_job: |job| job.label(QUEUE_LABEL),
    queue_of_pods: |_| None,
    queue_of_namespace: |_| None,
    priority_classes: &PRIORITY_CLASSES,
    leads_to: Some(queues::leads_to),
    catalog: queues::catalog,
    describing: queues::describing,
    in_plain_words: words::plain,
    scheduler: None,
    foreign,
    // Whether Kueue claims a job depends on its own settings.
    foreign_offline: |_| None,
    evicted: Some(evicted),
    counts_claim: pod_sets::counts_claim,
    // Kueue takes a Workload for any queue, and says in its status what is wrong.
    obstacle: |_, _| Ok(None),
    obstacle_offline: queues::obstacle,
    extras: Some(Extras {
        must_leave: spares::must_leave,
        fit_idle_quota: idle::pods_that_fit,
        evicts_by_priority: queues::evicts_by_priority,
    }),
    holds_room_by_default: |_, _| false,
    related: placement::flavors,
    change,
    placements: placement::placements,
    nodes_of_role: placement::nodes_of_role,
    follow_up,
    let_go: |_, _| None,
};

/// Takes off what makes Kueue queue a pod on its own, which would count the job twice. Kueue may be
/// installed whatever the namespace's backend is.
pub fn keep_off_pod(pod: &mut Value) {
    edit::unlabel(pod, QUEUE_LABEL);
    edit::unlabel(pod, MANAGED);
    edit::annotate(pod, "kueue.x-k8s.io/role-hash", None);
    edit::retain(pod, "/metadata/finalizers", |finalizer| finalizer != MANAGED);
    edit::retain(pod, "/spec/schedulingGates", |gate| !GATES.contains(&&*object::read::<Named>(gate).name));
}

/// The same for a batch Job whose pod is part of a gang.
pub fn keep_off_batch_job(job: &mut Value) {
    edit::unlabel(job, QUEUE_LABEL);
    edit::set(job, &["spec", "suspend"], false.into());
}

/// A job that Kueue has claimed, by itself or inside another resource, gets no pods before its Workload exists.
fn foreign(Arrival { namespace, job, .. }: &Arrival, facts: &Facts) -> Known<Option<Foreign>> {
    let Some(job) = job else { return Ok(None) };
    let lineage = kind::lineage(facts, namespace, job)?.into_iter().map(|owner| owner.uid);
    // Anyone can write an ownerReference, and its uid ends up in a selector.
    let uids: Vec<_> = lineage.filter(|uid| names::is_dns_label(uid)).collect();
    let found = facts.list(&WORKLOADS, namespace, &format!("{JOB_UID_LABEL} in ({})", uids.join(",")))?;
    let foreign = |whose: &str, workload: &Value| Foreign {
        what: format!("{whose} own Workload {}", object::name(workload)),
        reserved: Some(Share::sum(&pod_sets::shares(&Workload::read(workload)))),
    };
    Ok(match found.first() {
        Some(workload) => Some(foreign("Kueue's", workload)),
        None => made_by_operator(namespace, job, facts)?.map(|workload| foreign("The operator's", workload)),
    })
}

/// Apache's Spark operator makes a Workload for a job that has Kueue's queue label. Only its owner tells whose it is.
fn made_by_operator<'a>(namespace: &str, job: &Reference, facts: &'a Facts) -> Known<Option<&'a Value>> {
    if kind::follow(facts, namespace, job)?.and_then(|job| object::label(job, QUEUE_LABEL)).is_none() {
        return Ok(None);
    }
    let of_others = facts.list(&WORKLOADS, namespace, &format!("!{},!{JOB_UID_LABEL}", names::GANG))?;
    Ok(of_others.iter().find(|workload| object::owner(workload, |owner| owner.uid == job.uid).is_some()))
}

fn evicted(key: &Key, facts: &Facts) -> Known<Option<Marks>> {
    let waits_for_its_pods = |workload: &&Value| {
        let read = Backend::Kueue.read(WORKLOADS[0], Value::clone(workload));
        read.is_some_and(|reservation| {
            reservation.origin.was_evicted && reservation.admission != Admission::Spent
        })
    };
    let found = facts.list(&WORKLOADS, &key.namespace, &format!("{}={}", names::GANG, key.gang))?;
    Ok(found.iter().find(waits_for_its_pods).and_then(Marks::read))
}

fn change(reservation: &Reservation, change: Change, now: Timestamp) -> Option<Action> {
    let report = |what| Some(report(reservation, what, now));
    match change {
        Change::Resize(request) => {
            Some(reservation.write(Verb::Patch(workload::resize(&reservation.object, request)?)))
        }
        Change::Shrink(kept) => report(Report::Keeps(kept)),
        Change::Move(marks, priority) => {
            let mut spec = workload::priority_fields(priority, reservation.kind);
            spec["queueName"] = marks.queue.as_str().into();
            Some(reservation.moved(marks, &spec))
        }
        Change::Requeue => report(Report::Requeued),
        // A finished Workload stays as a record.
        Change::Finish(outcome, why) => report(Report::Finished(outcome, why)),
        Change::Withdraw => reservation.deletion().map(Action::Write),
    }
}

fn report(reservation: &Reservation, what: Report, now: Timestamp) -> Action {
    reservation.write(Verb::PatchStatus(status::patch(&Workload::read(&reservation.object), what, now)))
}

/// Reports `PodsReady` when it is due. A cluster that was scaled down as it started waits for fewer pods.
fn follow_up(Admitted { reservation, pods, .. }: &Admitted, size: Option<&Gang>, now: Timestamp) -> FollowUp {
    let is_ready = match reservation.id.1 {
        Slot::Extra(_) => pods::running(pods) > 0,
        Slot::First => pods::is_ready(
            pods,
            workload::must_start(&reservation.object).min(size.map_or(u32::MAX, Gang::must_start)),
        ),
    };
    let is_due = is_ready
        && matches!(reservation.admission, Admission::Admitted(_))
        && !object::holds(&reservation.object, "PodsReady");
    FollowUp { action: is_due.then(|| report(reservation, Report::PodsReady, now)), ..FollowUp::default() }
}
