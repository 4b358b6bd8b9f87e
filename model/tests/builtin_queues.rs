//! The state of the built-in queues, between the looks that edit it and the rounds that write it.

use batchgate_model::{
    apis,
    config::Config,
    gang::{Gang, Key, Role, Slot, lifecycle::Admission, marks::Marks, notice::Notice, shape::PodShape},
    object,
    queue::{
        Action, Backend, Id, Request,
        builtin::{Edit, Queues, Round, Stored},
    },
};
use serde_json::{Value, json};

fn config() -> Config {
    Config::parse("version: 1\nqueues: {q: {capacity: {cpu: 4}}}").unwrap()
}

fn id(gang: &str) -> Id {
    (Key::new("team", gang), Slot::First)
}

/// Of this many workers with one cpu each.
fn gang(workers: u32) -> Gang {
    let shape = PodShape::stored(&json!({"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}}));
    Gang { roles: vec![Role::new("worker", workers, workers, shape)] }
}

fn join(queues: &mut Queues, name: &str, workers: u32) {
    let marks = Marks { gang: name.into(), queue: "q".into(), ..Marks::default() };
    let action =
        Backend::Builtin.reserve(&Request::new("team", marks, None, gang(workers)), apis::CONFIG_MAP, &[]);
    let Action::Ledger(edit) = action else { panic!("{action:?}") };
    queues.edit(edit);
}

fn plan(queues: &Queues) -> Round {
    queues.plan(&config(), Default::default()).expect("every gang has been seen")
}

/// Returns the head as it would be stored.
fn round(queues: &mut Queues) -> Value {
    let mut round = plan(queues);
    let stored = round.next.config_map("home", 0);
    round.next.note_written(0, &stored);
    queues.commit(round);
    stored
}

fn state(queues: &Queues, gang: &str) -> String {
    match queues.listing(&id(gang).0, &config()).get(&Slot::First).map(|first| &first.admission) {
        None => "absent".to_owned(),
        Some(Admission::Waiting(None)) => "new".to_owned(),
        Some(Admission::Waiting(Some(why))) => format!("{:?}", why.reason),
        Some(admitted) => admitted.granted().to_string(),
    }
}

fn keys(config_map: &Value) -> Vec<String> {
    object::entries(config_map).into_keys().collect()
}

#[test]
fn a_gang_is_admitted_only_once_its_round_has_been_written() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 3);
    join(&mut queues, "b", 3);
    let mut planned = plan(&queues);
    assert_eq!(planned.next.changed_pages(), [0]);
    planned.next.note_written(0, &Value::Null);
    assert_eq!([state(&queues, "a"), state(&queues, "b")], ["new", "new"]);
    assert!(queues.commit(planned).contains(&id("b").0));
    assert_eq!([state(&queues, "a"), state(&queues, "b")], ["cpu 3, pods 3", "Queued"]);
    assert!(plan(&queues).next.changed_pages().is_empty());
}

#[test]
fn one_write_drops_a_gang_that_has_left_and_admits_the_next() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 3);
    join(&mut queues, "b", 3);
    round(&mut queues);
    queues.edit(Edit::Leave(id("a")));
    assert_eq!(state(&queues, "a"), "absent");
    assert_eq!(keys(&round(&mut queues)), ["team.b", "version"]);
}

#[test]
fn a_gang_that_leaves_while_it_is_being_admitted_holds_no_quota_afterwards() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 3);
    let in_flight = plan(&queues);
    queues.edit(Edit::Leave(id("a")));
    queues.commit(in_flight);
    assert_eq!(state(&queues, "a"), "absent");
    assert_eq!(keys(&round(&mut queues)), ["version"]);
}

#[test]
fn a_gang_that_leaves_and_joins_again_is_judged_at_its_new_size() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 3);
    round(&mut queues);
    queues.edit(Edit::Leave(id("a")));
    join(&mut queues, "a", 21);
    assert_eq!(state(&queues, "a"), "new");
    assert_eq!(keys(&round(&mut queues)), ["version"]);
    assert_eq!(state(&queues, "a"), "NeverFits");
}

#[test]
fn seats_that_are_given_back_go_at_once_and_a_resize_changes_only_a_gang_that_waits() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 4);
    join(&mut queues, "b", 9);
    round(&mut queues);
    assert_eq!(queues.edit(Edit::Resize(id("a"), gang(9))), None);
    queues.edit(Edit::Resize(id("b"), gang(3)));
    queues.edit(Edit::Shrink(id("a"), vec![("worker".into(), 1)]));
    assert_eq!(state(&queues, "a"), "cpu 1, pods 1");
    round(&mut queues);
    assert_eq!([state(&queues, "a"), state(&queues, "b")], ["cpu 1, pods 1", "cpu 3, pods 3"]);
}

#[test]
fn after_a_start_nothing_is_admitted_until_every_gang_has_been_seen() {
    let mut before = Queues::default();
    join(&mut before, "running", 3);
    let stored = Stored::read(&[Some(&round(&mut before))]).unwrap();

    let mut queues = Queues::new(stored, [id("waiting").0].into());
    assert_eq!(state(&queues, "running"), "cpu 3, pods 3");
    assert!(!queues.note_seen(&id("waiting").0) && queues.plan(&config(), Default::default()).is_none());
    assert!(queues.note_seen(&id("running").0) && queues.plan(&config(), Default::default()).is_some());
}

#[test]
fn an_edit_by_hand_loses_no_admission_and_a_strange_entry_is_kept() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 3);
    let mut edited = round(&mut queues);
    edited["data"]["team.a"] = "spoilt".into();
    edited["data"]["x"] = "y".into();
    queues.reload(Stored::read(&[Some(&edited)]).unwrap());
    join(&mut queues, "b", 3);
    join(&mut queues, "c", 0);
    round(&mut queues);
    assert_eq!([state(&queues, "a"), state(&queues, "b")], ["cpu 3, pods 3", "Queued"]);

    queues.edit(Edit::Leave(id("a")));
    assert_eq!(keys(&round(&mut queues)), ["team.b", "team.c", "version", "x"]);
}

#[test]
fn gangs_that_wait_are_told_of_a_write_that_fails_until_one_works() {
    let mut queues = Queues::default();
    join(&mut queues, "a", 9);
    assert_eq!(queues.note_trouble(Notice::stalled("forbidden")), [id("a").0]);
    assert_eq!(queues.note_trouble(Notice::stalled("forbidden")), []);
    assert_eq!(state(&queues, "a"), "Stalled");
    round(&mut queues);
    assert_eq!(state(&queues, "a"), "NeverFits");
}
