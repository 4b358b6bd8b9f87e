//! The readers of Kueue's and Volcano's answers, on objects that Kueue 0.19.2 and Volcano 1.15.1 wrote.
//!
//! Each is for a Spark job of a driver and two executors, unless its name says that the job is unusual.

use batchgate_model::{
    gang::{
        lifecycle::Admission,
        member::{Member, Outcome},
        notice::{Notice, Reason},
    },
    marking, names,
    queue::{Action, Admitted, Backend, Change, Reservation, kueue, volcano},
    write::{Verb, Write},
};
use jiff::Timestamp;
use serde_json::{Value, json};

fn recorded(backend: Backend, name: &str) -> Value {
    let path = format!("{}/../tests/cases/recorded/{backend}/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(&path).expect(&path)).unwrap()
}

fn read(backend: Backend, name: &str) -> Reservation {
    backend.read(backend.versions()[0], recorded(backend, name)).expect("a reservation of ours")
}

fn executor() -> Member {
    let labels = json!({names::GANG: "g", "spark-role": "executor", "spark-app-selector": "a"});
    marking::member(&json!({"metadata": {"labels": labels}})).unwrap()
}

#[track_caller]
fn assert_says(notice: &Notice, reason: Reason, words: &str) {
    assert!(notice.reason == reason && notice.note.contains(words), "{notice:?}");
}

/// The `status` of the patch that makes this change.
fn status_after(name: &str, change: Change) -> Value {
    match (Backend::Kueue.change)(&read(Backend::Kueue, name), change, Timestamp::UNIX_EPOCH) {
        Some(Action::Write(Write { verb: Verb::PatchStatus(mut patch), .. })) => patch["status"].take(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_workload_that_waits_says_why() {
    for (name, reason, words) in [
        ("waiting", Reason::Queued, "queue team for cpu 3, memory 4224Mi, pods 3: couldn't assign flavors"),
        ("never-fits", Reason::NeverFits, "> maximum capacity"),
        ("uncovered-resource", Reason::NeverFits, "nvidia.com/gpu unavailable in ClusterQueue"),
        ("no-such-queue", Reason::NoSuchQueue, "LocalQueue missing doesn't exist."),
        ("stopped-queue", Reason::Paused, "Kueue queue stopped is paused."),
        ("check-pending", Reason::Queued, "admission checks are pending"),
    ] {
        let Admission::Waiting(Some(why)) = read(Backend::Kueue, name).admission else { panic!("{name}") };
        assert_says(&why, reason, words);
    }
}

#[test]
fn the_reasons_that_kueue_gives_after_0_19_for_a_queue_that_admits_nothing_are_known() {
    for reason in ["Misconfigured", "Suspended"] {
        let workload = recorded(Backend::Kueue, "no-such-queue").to_string().replace("Inadmissible", reason);
        let read =
            Backend::Kueue.read(Backend::Kueue.versions()[0], serde_json::from_str(&workload).unwrap());
        let Admission::Waiting(Some(why)) = read.unwrap().admission else { panic!("{reason}") };
        assert_says(&why, Reason::NoSuchQueue, "doesn't exist");
    }
}

#[test]
fn a_pending_workload_is_blocked_if_time_will_not_help() {
    let taint = "untolerated taint {gpu  NoSchedule <nil>} in flavor a";
    for (said, reason) in [
        ("workload namespace doesn't match ClusterQueue selector", Reason::NoSuchQueue),
        ("ClusterQueue team is inactive", Reason::NoSuchQueue),
        ("resources didn't satisfy LimitRange constraints: spec.podSets[1]", Reason::CannotSize),
        ("flavor a doesn't match node affinity", Reason::CannotPlace),
        (taint, Reason::CannotPlace),
        (&format!("{taint}, insufficient unused quota for cpu in flavor b"), Reason::Queued),
        (&format!(r#"{taint}, topology "racks" allows to fit only 1 out of 2 pod(s)"#), Reason::Queued),
    ] {
        let mut workload = recorded(Backend::Kueue, "waiting");
        let pending = serde_json::json!({"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": said});
        workload["status"]["conditions"] = vec![pending].into();
        let read = Backend::Kueue.read(Backend::Kueue.versions()[0], workload);
        let Admission::Waiting(Some(why)) = read.unwrap().admission else { panic!("{said}") };
        assert_says(&why, reason, said);
    }
}

#[test]
fn a_workload_counts_as_admitted_only_while_it_is_neither_evicted_nor_finished() {
    for (name, granted, was_evicted) in [
        ("admitted", "cpu 3, memory 4224Mi, pods 3", false),
        ("evicted", "nothing", true),
        ("deactivated", "nothing", true),
        ("requeued", "nothing", true),
        ("finished", "nothing", false),
    ] {
        let Reservation { admission, origin, .. } = read(Backend::Kueue, name);
        assert_eq!((&*admission.granted().to_string(), origin.was_evicted), (granted, was_evicted), "{name}");
    }
    assert_eq!(read(Backend::Kueue, "finished").admission, Admission::Spent);
}

#[test]
fn an_evicted_workload_waits_again_only_once_its_quota_is_back() {
    for (name, cause, waits) in [
        ("evicted", "Preempted", false),
        ("deactivated", "deactivated", false),
        ("requeued", "Preempted", true),
    ] {
        let Admission::Evicted { why, waiting } = read(Backend::Kueue, name).admission else {
            panic!("{name}")
        };
        assert_says(&why, Reason::Evicted, cause);
        assert_eq!(
            waiting.is_some_and(|why| why.note.contains("insufficient unused quota")),
            waits,
            "{name}"
        );
    }
}

#[test]
fn only_a_preempted_workload_is_requeued_by_us_and_none_keeps_its_admission() {
    for (name, requeued) in [("evicted", "True"), ("deactivated", "False")] {
        let status = status_after(name, Change::Requeue);
        let conditions = status["conditions"].as_array().unwrap();
        let of_type =
            |kind: &str| &conditions.iter().find(|condition| condition["type"] == kind).unwrap()["status"];
        assert_eq!(
            ["Requeued", "QuotaReserved", "Admitted", "Evicted"].map(of_type),
            [requeued, "False", "False", "True"]
        );
        assert_eq!(status.get("admission"), Some(&Value::Null));
    }
}

#[test]
fn a_report_leaves_kueues_own_conditions_exactly_as_they_are() {
    let theirs = recorded(Backend::Kueue, "admitted")["status"]["conditions"].take();
    let finished = status_after("admitted", Change::Finish(Outcome::Failed, ""));
    let (ours, kept) = finished["conditions"].as_array().unwrap().split_last().unwrap();
    assert_eq!(
        (json!(kept), &ours["type"], &ours["reason"]),
        (theirs.clone(), &json!("Finished"), &json!("Failed"))
    );

    let shrunk = status_after("admitted", Change::Shrink(&[("driver".into(), 0), ("executor".into(), 1)]));
    let reclaimable = json!([{"name": "driver", "count": 1}, {"name": "executor", "count": 1}]);
    assert_eq!(shrunk, json!({"conditions": theirs, "reclaimablePods": reclaimable}));
}

#[test]
fn a_pod_is_sent_to_its_flavor_and_to_its_topology_domain() {
    let flavor = recorded(Backend::Kueue, "flavor");
    let place = |name, related: &[Value]| {
        let admitted = Admitted { reservation: &read(Backend::Kueue, name), pods: &[], related };
        (Backend::Kueue.placements)(&admitted, &[], &[&executor()]).map(|mut placements| placements.remove(0))
    };
    let plain = place("admitted", std::slice::from_ref(&flavor)).unwrap();
    assert_eq!(plain.node_selector, [("pool".into(), "local".into())]);
    assert_eq!(json!(plain.tolerations), flavor["spec"]["tolerations"]);
    assert_says(&place("admitted", &[]).unwrap_err(), Reason::CannotPlace, "ResourceFlavor team");

    let pinned = place("admitted-with-topology", &[json!({"metadata": {"name": "topology"}})]).unwrap();
    assert_eq!(pinned.node_selector, [("kubernetes.io/hostname".into(), "local".into())]);
    assert_eq!(pinned.labels["kueue.x-k8s.io/podset"], "executor");
}

#[test]
fn a_pod_group_is_admitted_in_every_phase_but_pending() {
    for (name, is_admitted) in [("pending", false), ("inqueue", true), ("running", true), ("completed", true)]
    {
        let Reservation { admission, size, .. } = read(Backend::Volcano, name);
        assert_eq!(size.to_string(), "cpu 3, memory 4224Mi");
        assert_eq!(admission, Admission::Delegated { reserved: size, is_admitted }, "{name}");
    }
}

#[test]
fn a_pending_pod_group_is_told_what_its_queue_means_for_it() {
    let [mut group, open, closed] =
        ["pending", "queue-open", "queue-closed"].map(|name| recorded(Backend::Volcano, name));
    assert_says(
        &volcano::why_waiting(&group, Some(&open)),
        Reason::Queued,
        "for quota: cpu 3, memory 4224Mi",
    );
    assert_says(&volcano::why_waiting(&group, Some(&closed)), Reason::Paused, "is paused");
    assert_says(&volcano::why_waiting(&group, None), Reason::NoSuchQueue, "does not exist");
    group["spec"]["minResources"]["cpu"] = "8".into();
    assert_says(&volcano::why_waiting(&group, Some(&open)), Reason::NeverFits, "the whole queue has cpu 7");
}

#[test]
fn a_queue_that_admits_nothing_says_so() {
    let inactive = ["local-queue-active", "local-queue-stopped"]
        .map(|name| kueue::why_inactive(&recorded(Backend::Kueue, name)));
    assert_eq!(inactive, [None, Some("LocalQueue is stopped".into())]);
    let closed =
        ["queue-open", "queue-closed"].map(|name| volcano::why_closed(&recorded(Backend::Volcano, name)));
    assert_eq!(closed, [None, Some("Closed".into())]);
}

#[test]
fn what_another_program_has_finished_with_counts_for_nothing() {
    for (backend, counts, is_over) in
        [(Backend::Volcano, "running", "completed"), (Backend::Kueue, "admitted", "finished")]
    {
        let read = |name| backend.read_stranger(backend.versions()[0], recorded(backend, name));
        assert!(read(counts).unwrap().holds_quota() && read(is_over).is_none(), "{backend}");
    }
}
