//! Who may hold room when, and how a pod takes over its place.

mod site;

use batchgate_model::{
    gang::{Key, member::Phase, notice::Reason, shape::PodShape},
    object,
    room::{Post, Stage},
};
use serde_json::{Value, json};
use site::{Site, held_pod, node, spec};

const MINUTE: u64 = 60;

#[test]
fn of_two_half_placed_gangs_the_later_gives_way() {
    let mut site = Site::new(&[4, 4]);
    site.admit("first", 3, 2);
    site.admit("second", 5, 1);
    site.free = vec![4, 0];
    site.pass(5);
    assert_eq!([site.count("first"), site.count("second")], [[0, 3, 0], [4, 1, 0]]);
    site.pass(10);
    assert_eq!([site.count("first"), site.count("second")], [[2, 1, 0], [0, 0, 0]]);
    assert!(
        site.note("first").ends_with("2 of 3 pods have a place. Of role executor the scheduler says: Full.")
    );
    assert!(
        site.note("second")
            .ends_with("0 of 5 pods have a place. Jobs that came first get the next free room.")
    );
    let writes = site.log.len();
    site.pass(MINUTE);
    assert_eq!(site.log.len(), writes);
}

#[test]
fn a_gang_behind_another_keeps_what_asks_for_new_nodes_and_one_of_higher_priority_goes_first() {
    let mut site = Site::new(&[4]);
    site.free = vec![0];
    site.admit("first", 2, 2);
    site.pass(MINUTE);
    site.admit("urgent", 4, 1);
    site.pass(MINUTE);
    assert_eq!([site.count("first"), site.count("urgent")], [[0, 2, 0], [0, 4, 0]]);
    site.wish("urgent").turn.0.0 = 10;
    site.free = vec![4];
    site.pass(3);
    assert_eq!(site.count("urgent"), [4, 0, 0]);
}

#[test]
fn a_gang_that_is_in_its_own_way_places_its_largest_pod_first() {
    let mut site = Site::new(&[4, 4]);
    site.admit_roles("ray", &[("head", 1, spec(4)), ("workers", 2, spec(1))]);
    site.pass(5);
    assert_eq!(site.count("ray"), [2, 1, 0]);
    site.pass(15);
    assert_eq!((site.count("ray"), site.standing("ray").notice), ([3, 0, 0], None));
}

#[test]
fn after_its_turn_a_gang_lets_others_pass_and_its_next_turn_is_twice_as_long() {
    let mut site = Site::new(&[4, 4]);
    site.free = vec![4, 0];
    site.admit("large", 2, 4);
    let admitted = site.wish("large").stage.clone();
    site.pass(MINUTE);
    site.admit("small", 1, 1);
    site.pass(13 * MINUTE);
    // A new controller does not start the clock again.
    site.restart();
    site.pass(MINUTE - 5);
    assert!(!site.standing("large").is_kept_out && site.count("small")[0] == 0);
    site.pass(10);
    assert!(site.standing("large").is_kept_out && site.count("small") == [1, 0, 0]);
    assert_eq!(site.standing("large").notice.unwrap().reason, Reason::NoRoom);
    assert!(site.note("large").contains("go first for 15 minutes") && site.note("large").ends_with("Full."));

    site.wish("large").stage = Stage::Queued;
    site.pass(15 * MINUTE);
    assert_eq!((site.standing("large").is_kept_out, site.count("large")), (false, [0, 0, 0]));
    site.free = vec![0, 0];
    site.admit("newer", 1, 4);
    site.wish("newer").turn.1.0 -= std::time::Duration::from_secs(MINUTE);
    site.wish("large").stage = admitted;
    site.pass(MINUTE);
    assert!(site.note("large").ends_with("Jobs that came first get the next free room."));
    site.wishes.remove("newer");
    site.state.post(&Key::new("team", "newer"), Post::Nothing);
    site.pass(29 * MINUTE);
    assert!(!site.standing("large").is_kept_out);
    site.pass(2 * MINUTE);
    assert!(site.note("large").contains("go first for 30 minutes"));
}

#[test]
fn a_gang_that_is_too_large_keeps_its_quota_only_while_nodes_are_coming() {
    for is_answered in [false, true] {
        let mut site = Site::new(&[4]);
        site.admit("large", 2, 3);
        site.pass(10);
        assert_eq!((site.count("large"), site.standing("large").is_kept_out), ([1, 1, 2], false));
        site.scale_ups =
            site.of("large").filter(|_| is_answered).map(|pod| object::uid(pod).to_owned()).collect();
        site.pass(14 * MINUTE);
        assert_eq!(site.standing("large").is_kept_out, !is_answered);
        site.pass(MINUTE);
        assert!(site.standing("large").is_kept_out);

        site.wish("large").stage = Stage::Queued;
        site.pass(5);
        assert_eq!(site.count("large"), [1, 1, 2]);
        site.free.push(4);
        site.change_nodes(|nodes| nodes.push(node(1, 4)));
        site.pass(2);
        assert_eq!((site.count("large"), site.standing("large").is_kept_out), ([0, 0, 0], false));
    }
}

#[test]
fn a_gang_that_is_too_large_queues_again_only_if_another_flavor_could_help() {
    for (cpu, returns) in [(5, false), (4, true)] {
        let mut site = Site::new(&[4]);
        site.free = vec![0];
        site.flavor.node_selector = vec![("pool".into(), "none".into())];
        site.admit("job", 1, cpu);
        site.pass(MINUTE);
        site.wish("job").stage = Stage::Queued;
        site.pass(30 * MINUTE);
        assert_eq!(site.standing("job").is_kept_out, !returns);
    }
}

#[test]
fn a_turn_ends_although_urgent_jobs_keep_interrupting_it() {
    let mut site = Site::new(&[4]);
    site.free = vec![3];
    site.admit("large", 1, 4);
    for urgent in ["a", "b"] {
        site.pass(7 * MINUTE);
        site.admit(urgent, 1, 1);
        site.wish(urgent).turn.0.0 = 10;
    }
    site.pass(2 * MINUTE);
    assert!(site.standing("large").is_kept_out);
}

#[test]
fn a_gang_that_the_scheduler_cannot_pack_in_any_order_steps_aside() {
    let mut site = Site::new(&[6, 6]);
    site.admit_roles("tight", &[("a", 2, spec(3)), ("b", 3, spec(2))]);
    site.pass(2 * MINUTE);
    let writes = site.log.len();
    site.pass(5 * MINUTE);
    assert!(site.standing("tight").is_kept_out && site.log.len() == writes);
}

#[test]
fn what_is_asked_of_an_autoscaler_is_bounded() {
    let mut site = Site::new(&[]);
    site.admit("typo", 1_000_000, 1);
    site.pass(3);
    assert_eq!(site.count("typo"), [0, 1000, 1000]);

    let mut site = Site::new(&[4]);
    site.admit_roles("typo", &[("driver", 1, spec(400)), ("executor", 50, spec(1))]);
    site.pass(MINUTE);
    assert_eq!(site.count("typo"), [0, 1, 1]);

    let mut site = Site::new(&[]);
    for gang in ["a", "b", "c", "d", "e"] {
        site.admit(gang, 1, 1);
        site.pass(MINUTE);
    }
    assert_eq!(["a", "b", "e"].map(|gang| site.count(gang)[1]), [0, 1, 1]);
}

fn fits(node: &Value, daemon: Option<&Value>, roles: &[(&str, u32, Value)]) -> bool {
    let mut site = Site::new(&[4, 4]);
    site.change_nodes(|nodes| {
        for own in nodes {
            (own["spec"], own["metadata"]["labels"]) = (node["spec"].clone(), node["labels"].clone());
        }
    });
    site.state.set_daemons(Vec::from_iter(daemon.map(|spec| PodShape::stored(&json!({"spec": spec})))));
    site.admit_roles("job", roles);
    site.round();
    site.standing("job").notice.unwrap().reason != Reason::NoRoom
}

#[test]
fn whether_the_nodes_could_hold_a_gang_goes_by_sizes_daemons_taints_and_affinity() {
    let none = json!({});
    assert!(fits(&none, None, &[("driver", 1, spec(1)), ("executor", 2, spec(3))]));
    assert!(!fits(&none, None, &[("driver", 1, spec(2)), ("executor", 2, spec(3))]));
    assert!(!fits(&none, Some(&spec(1)), &[("executor", 1, spec(4))]));

    let with = |field: &str, value: Value| {
        let mut spec = spec(1);
        spec[field] = value;
        [("executor", 1, spec)]
    };
    let tainted = json!({"spec": {"taints": [{"key": "gpu", "value": "a", "effect": "NoSchedule"}]}});
    for (toleration, want) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "gpu", "value": "a"}), true),
        (json!({"key": "gpu", "value": "b"}), false),
        (json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}), false),
    ] {
        assert_eq!(fits(&tainted, None, &with("tolerations", json!([toleration]))), want, "{toleration}");
    }
    let labelled = json!({"labels": {"cores": "8"}});
    for (list, key, operator, value, want) in [
        ("matchExpressions", "cores", "In", "8", true),
        ("matchExpressions", "cores", "NotIn", "8", false),
        ("matchExpressions", "disk", "NotIn", "ssd", true),
        ("matchExpressions", "disk", "Exists", "", false),
        ("matchExpressions", "disk", "DoesNotExist", "", true),
        ("matchExpressions", "cores", "Gt", "10", false),
        ("matchExpressions", "cores", "Lt", "10", true),
        ("matchFields", "metadata.name", "In", "n1", true),
        ("matchFields", "metadata.name", "In", "n2", false),
    ] {
        let terms =
            json!({"nodeSelectorTerms": [{list: [{"key": key, "operator": operator, "values": [value]}]}]});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        assert_eq!(fits(&labelled, None, &with("affinity", affinity)), want, "{key} {operator} {value}");
    }
}

#[test]
fn a_gang_that_the_scheduler_places_against_our_estimate_starts() {
    let mut site = Site::new(&[4]);
    site.free = vec![6];
    site.admit("job", 2, 3);
    site.pass(5);
    assert_eq!((site.count("job"), site.standing("job").notice), ([2, 0, 0], None));
}

#[test]
fn a_place_on_a_node_that_has_been_cordoned_does_not_count() {
    let mut site = Site::new(&[4, 4, 4]);
    site.free = vec![4, 0, 0];
    site.admit("job", 2, 4);
    site.pass(3);
    site.change_nodes(|nodes| nodes[0]["spec"] = json!({"unschedulable": true}));
    site.free = vec![4, 4, 0];
    site.pass(5);
    assert!(site.note("job").contains("1 of 2 pods"));
}

fn started(gangs: &[&str]) -> Site {
    let mut site = Site::new(&[4]);
    gangs.iter().for_each(|gang| site.admit(gang, 2, 1));
    site.pass(3);
    gangs.iter().for_each(|gang| site.wish(gang).stage = Stage::Started(None));
    site.log.clear();
    site
}

#[test]
fn a_gate_opens_after_every_placeholder_of_its_batch_has_gone_and_the_next_batch_waits_for_it() {
    let mut site = started(&["a", "b"]);
    site.wish("a").ready = vec![held_pod("a", "a-1", 1)];
    site.wish("b").ready = vec![held_pod("b", "b-1", 1)];
    site.round();
    site.wish("a").ready.push(held_pod("a", "a-2", 1));
    site.round();
    assert_eq!(site.log, ["nominate a-1 for n0", "nominate b-1 for n0", "delete a", "delete b"]);
    assert!(site.standing("a").open.is_empty() && site.standing("b").open.is_empty());
    site.round();
    assert_eq!(
        [site.standing("a").open, site.standing("b").open],
        [["a-1".to_owned()].into(), ["b-1".to_owned()].into()]
    );

    site.wish("a").ready.remove(0);
    site.wish("b").unplaced = std::mem::take(&mut site.wish("b").ready);
    site.round();
    assert_eq!(site.log.len(), 4);
    site.wish("b").unplaced.clear();
    site.round();
    assert_eq!(site.log[4..], ["nominate a-2 for n0"]);
}

#[test]
fn after_a_crash_the_place_of_a_nominated_first_pod_is_not_held_a_second_time() {
    let mut site = Site::new(&[4]);
    site.admit("job", 2, 1);
    site.wish("job").ready = vec![held_pod("job", "first", 1)];
    site.pass(3);
    assert_eq!(site.log, ["create job", "create job", "nominate first for n0", "delete job"]);
    site.restart();
    site.pass(3);
    assert!(site.log.len() == 4 && site.standing("job").open.contains("first"));
}

#[test]
fn places_that_no_pod_takes_go_after_ten_minutes_and_those_of_an_unknown_gang_once_it_is_known_to_be_gone() {
    let mut site = started(&["late", "gone"]);
    site.wishes.remove("gone");
    site.restart();
    site.pass(9 * MINUTE);
    assert_eq!([site.count("late"), site.count("gone")], [[2, 0, 0]; 2]);
    site.state.post(&Key::new("team", "gone"), Post::Nothing);
    site.pass(1);
    assert_eq!([site.count("late")[0], site.count("gone")[0]], [2, 0]);
    site.pass(2 * MINUTE);
    assert!(site.placeholders.is_empty() && !site.standing("late").holds_room);
}

#[test]
fn a_gang_that_waits_leaves_its_room_to_a_pod_that_a_started_gang_needs() {
    let mut site = Site::new(&[4, 4]);
    site.free = vec![4, 0];
    site.admit("waits", 2, 4);
    site.admit("runs", 1, 1);
    let mut pod = held_pod("runs", "replacement", 2);
    (pod.phase, pod.trouble) = (Phase::Starting, Some("Full.".into()));
    site.wish("runs").stage = Stage::Started(None);
    site.pass(3);
    assert_eq!(site.count("waits"), [1, 1, 0]);
    site.wish("runs").unplaced = vec![pod];
    site.pass(15);
    assert_eq!(site.count("waits")[0], 0);
    site.wish("runs").unplaced.clear();
    site.pass(3);
    assert_eq!(site.count("waits"), [1, 1, 0]);
}
