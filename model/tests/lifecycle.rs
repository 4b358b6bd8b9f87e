//! A gang's next step, for each state of its pods and its reservation.

use batchgate_model::{
    gang::{Share, charge},
    lifecycle::{Standing, Step, next_step},
    member::{Member, Outcome},
    resources::Resources,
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

fn step(words: &str, standing: &Standing) -> String {
    let names = |pods: &[&Member]| pods.iter().map(|pod| pod.name.as_str()).collect::<String>();
    match next_step(&pods(words), standing) {
        Step::Release(pods, held_back) => {
            format!("release {}{}", names(&pods), if held_back.is_some() { "!" } else { "" })
        }
        Step::Discard(pods) => format!("discard {}", names(&pods)),
        Step::Finish(Outcome::Succeeded) => "succeed".to_owned(),
        Step::Finish(Outcome::Failed) => "fail".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

#[test]
fn an_admitted_gang_releases_what_is_reserved_and_keeps_it_until_its_pods_go() {
    for (pods, want) in [
        ("driver:Held", "release 0"),
        ("driver:Running executor:Held executor:Held executor:Held", "release 12!"),
        ("driver:Running executor:Failed executor:Running executor:Held", "release 3"),
        ("driver:Running executor:Terminating executor:Running executor:Held", "release !"),
        ("driver:Running executor:Held:3", "release !"),
        ("driver:Terminating executor:Held", "rest"),
        ("driver:Succeeded executor:Running", "rest"),
        ("driver:Failed executor:Held executor:Pending executor:Running", "discard 12"),
        ("driver:Succeeded executor:Failed", "succeed"),
        ("driver:Failed", "fail"),
        ("executor:Succeeded", "withdraw"),
    ] {
        assert_eq!(step(pods, &Standing::Admitted(shares())), want, "{pods}");
    }
}

#[test]
fn only_a_live_gang_has_a_reservation() {
    assert_eq!(step("driver:Held", &Standing::Absent), "reserve");
    assert_eq!(step("driver:Running", &Standing::Absent), "reserve");
    assert_eq!(step("driver:Succeeded", &Standing::Absent), "rest");
    assert_eq!(step("driver:Succeeded", &Standing::Spent), "rest");
    assert_eq!(step("driver:Held", &Standing::Spent), "withdraw");
}

proptest! {
    #[test]
    fn released_pods_never_ask_for_more_than_is_reserved(executors in "(executor:(Held|Failed):[0-3] ){0,8}", running in 0usize..3) {
        let pods = pods(&format!("driver:Running {}{executors}", "executor:Running ".repeat(running)));
        let Step::Release(released, _) = next_step(&pods, &Standing::Admitted(shares())) else { panic!() };
        let live = pods.iter().filter(|pod| pod.occupies()).chain(released);
        prop_assert!(live.map(|pod| charge(&pod.shape)).sum::<Resources>().within(&Share::sum(&shares())));
    }
}
