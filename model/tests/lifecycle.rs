//! A gang's next step, for each state of its pods and its reservation.

use batchgate_model::{
    gang::{Gang, Role, Share},
    lifecycle::{Observed, Standing, Step, next_steps},
    member::Member,
    notice::{Notice, Reason},
    resources::Resources,
    suspension::Absence,
};
use proptest::prelude::*;
use serde_json::json;

/// From words such as `driver:Running executor:Held:2`: a role, a state, and cores if not 1.
fn pods(words: &str) -> Vec<Member> {
    let pod = |(word, number): (&str, u32)| {
        let parts: Vec<_> = word.split(':').chain(["1"]).collect();
        let (role, state, cpu) = (parts[0], parts[1], parts[2]);
        let pod = json!({
            "metadata": {
                "name": number.to_string(),
                "uid": number.to_string(),
                "resourceVersion": number.to_string(),
                "deletionTimestamp": (state == "Terminating").then_some("now"),
                "labels": {
                    "spark-role": role, "spark-app-selector": "a",
                    "batchgate.io/gang": "g", "batchgate.io/queue": "q", "batchgate.io/backend": "kueue",
                },
            },
            "spec": {
                "schedulingGates": if state == "Held" { json!([{"name": "batchgate.io/admission"}]) } else { json!([]) },
                "containers": [{"resources": {"requests": {"cpu": cpu}}}],
            },
            "status": {"phase": if state == "Terminating" { "Running" } else { state }},
        });
        Member::read(&pod).unwrap()
    };
    words.split_whitespace().zip(0..).map(pod).collect()
}

/// For a driver and two executors of one core each.
fn shares() -> Vec<Share> {
    let shape = &pods("driver:Held")[0].shape;
    vec![Share::new(vec!["driver".into()], 1, shape), Share::new(vec!["executor".into()], 2, shape)]
}

fn seen(pods: &[Member], first: Standing) -> Observed<'_> {
    Observed { pods, first, extras: Default::default(), declared: None, absence: None }
}

fn admitted() -> Standing {
    Standing::Admitted(shares())
}

fn evicted(has_quota: bool) -> Standing {
    let notice = Notice::new(Reason::Evicted, "");
    Standing::Evicted { waiting: (!has_quota).then(|| notice.clone()), why: notice }
}

/// A `+` marks a step on an extra.
fn steps(seen: &Observed) -> String {
    let extra = |slot: &Option<String>| slot.as_ref().map(|pod| format!(" +{pod}")).unwrap_or_default();
    let word = |step: Step| match step {
        Step::Release(pod, None) => format!("release {}", pod.name),
        Step::Release(_, slot) => format!("release{}", extra(&slot)),
        Step::ReserveExtra(pod) => format!("reserve +{}", pod.name),
        Step::Delete(pod) => format!("delete {}", pod.name),
        Step::Withdraw(slot) => format!("withdraw{}", extra(&slot)),
        Step::Requeue(slot) => format!("requeue{}", extra(&slot)),
        Step::Shrink(role, pods) => format!("keep {pods} {role}"),
        Step::Tell(_) => "tell".to_owned(),
        Step::Stop(_) => "stop".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    };
    next_steps(seen).into_iter().map(word).collect::<Vec<_>>().join(", ")
}

#[test]
fn an_admitted_gang_releases_what_is_reserved_and_keeps_it_until_its_pods_go() {
    for (words, want) in [
        ("driver:Held", "release 0"),
        ("driver:Running executor:Held executor:Held executor:Held", "release 1, release 2, reserve +3"),
        ("driver:Running executor:Failed executor:Running executor:Held", "release 3"),
        ("driver:Running executor:Terminating executor:Running executor:Held", "reserve +3"),
        ("driver:Running executor:Held:2", "keep 0 executor, reserve +1"),
        ("driver:Terminating executor:Held", ""),
        ("driver:Succeeded executor:Running", ""),
        ("driver:Failed executor:Held executor:Pending executor:Running", "delete 1, delete 2"),
        ("driver:Succeeded executor:Failed", "finish(succeeded)"),
        ("driver:Failed", "finish(failed)"),
        ("executor:Succeeded", "withdraw"),
    ] {
        assert_eq!(steps(&seen(&pods(words), admitted())), want, "{words}");
    }
}

#[test]
fn only_a_live_gang_has_a_reservation() {
    for (words, first, want) in [
        ("driver:Held", Standing::Absent, "reserve"),
        ("driver:Running", Standing::Absent, "reserve"),
        ("driver:Succeeded", Standing::Absent, ""),
        ("driver:Succeeded", Standing::Spent, ""),
        ("driver:Held", Standing::Spent, "withdraw"),
    ] {
        assert_eq!(steps(&seen(&pods(words), first)), want, "{words}");
    }
}

#[test]
fn an_extra_lives_as_long_as_its_pod_needs_it() {
    let extra = |nodes: &str| Standing::Admitted(vec![Share { nodes: nodes.into(), ..shares().remove(0) }]);
    let full = "driver:Running executor:Running executor:Running";
    let with_a_seat = "driver:Running executor:Running executor:Failed";
    for (others, last, standing, want) in [
        (full, "Held", extra(""), "release +3"),
        (full, "Running", extra(""), ""),
        (full, "Succeeded", extra(""), "withdraw +3"),
        (full, "Running", evicted(true), "tell, delete 3"),
        (full, "Held", evicted(true), "requeue +3"),
        (with_a_seat, "Held", Standing::Waiting(None), "withdraw +3, release 3"),
        (with_a_seat, "Running", extra(""), "withdraw +3"),
        (with_a_seat, "Running", extra("another flavor"), ""),
    ] {
        let pods = pods(&format!("{others} executor:{last}"));
        let extras = [("3".to_owned(), standing.clone())].into();
        assert_eq!(
            steps(&Observed { extras, ..seen(&pods, admitted()) }),
            want,
            "{others}, {last}, {standing:?}"
        );
    }
}

#[test]
fn a_job_that_declares_fewer_pods_gives_back_each_seat_once_it_is_empty() {
    for (words, want) in [
        ("driver:Running executor:Running executor:Terminating", ""),
        ("driver:Running executor:Running", "keep 1 executor"),
    ] {
        let pods = pods(words);
        let gang = Gang {
            roles: ["driver", "executor"].map(|role| Role::new(role, 1, 1, pods[0].shape.clone())).into(),
        };
        assert_eq!(steps(&Observed { declared: Some(&gang), ..seen(&pods, admitted()) }), want, "{words}");
    }
}

#[test]
fn an_evicted_gang_stops_before_it_gives_its_quota_back() {
    for (words, first, absence, want) in [
        ("driver:Running executor:Held", evicted(true), None, "tell, stop"),
        ("driver:Running", evicted(false), None, "tell, stop"),
        ("driver:Held", evicted(true), None, "requeue"),
        ("driver:Failed executor:Running", evicted(true), None, "delete 1"),
        ("driver:Failed", evicted(true), None, "finish(failed)"),
        ("driver:Failed", evicted(true), Some(Absence::Suspended), "requeue"),
        ("", evicted(false), Some(Absence::Suspended), "tell"),
        ("", admitted(), Some(Absence::Suspended), "resume"),
        ("", admitted(), Some(Absence::Returning), ""),
        ("", evicted(false), None, "withdraw"),
    ] {
        let pods = pods(words);
        assert_eq!(steps(&Observed { absence, ..seen(&pods, first) }), want, "{words}, {absence:?}");
    }
}

proptest! {
    #[test]
    fn released_pods_never_ask_for_more_than_is_reserved(executors in "(executor:(Held|Failed):[0-3] ){0,8}", running in 0usize..3) {
        let pods = pods(&format!("driver:Running {}{executors}", "executor:Running ".repeat(running)));
        let (mut live, mut reserved): (Vec<_>, _) = (pods.iter().filter(|pod| pod.occupies()).collect(), shares());
        for step in next_steps(&seen(&pods, admitted())) {
            match step {
                Step::Release(pod, _) => live.push(pod),
                Step::Shrink(_, keep) => reserved[1] = reserved[1].shrunk_to(keep),
                _ => {}
            }
        }
        prop_assert!(live.len() <= 3);
        prop_assert!(live.iter().map(|pod| pod.shape.requests()).sum::<Resources>().within(&Share::sum(&reserved)));
    }
}
