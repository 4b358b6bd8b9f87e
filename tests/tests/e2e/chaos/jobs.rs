//! A user who runs one job after another, and tries each call again until it works.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use batchgate_api::Result;
use batchgate_model::object;
use batchgate_tests::{
    spark,
    team::{Team, gang},
    within,
};
use serde_json::{Value, json};

use super::Invariants;

/// A job that takes longer than this is stuck.
const PATIENCE: Duration = Duration::from_secs(180);

/// Returns how many jobs ran to their end.
pub fn submit_until(
    team: &Team,
    invariants: &Invariants,
    mut random: fastrand::Rng,
    stop: &AtomicBool,
) -> u32 {
    let mut finished = 0;
    while !stop.load(Ordering::Relaxed) {
        let driver = submit(team, &spark::driver_pod(team.name, &format!("job-{:x}", random.u64(..))));
        let delete = || {
            invariants.excuse(gang(&driver));
            insist(
                team,
                "a deletion",
                || team.send("DELETE", &team.path(&driver), &Value::Null),
                batchgate_api::Error::is_not_found,
            );
        };
        let fate = random.u8(..10);
        if fate == 0 {
            delete();
            continue;
        }
        runs(team, &driver);
        // On Volcano only the real scheduler would bound a pod that the job did not declare.
        let count = if fate == 1 && team.name != "volcano" { 3 } else { 2 };
        let executors: Vec<_> =
            (0..count).map(|number| create(team, &spark::executor_pod(&driver, number))).collect();
        executors.iter().take(2).for_each(|executor| runs(team, executor));
        std::thread::sleep(Duration::from_millis(random.u64(..1000)));
        if fate == 2 {
            delete();
            continue;
        }
        for pod in executors.iter().rev().chain([&driver]) {
            let end = json!({"status": {"phase": if fate == 3 { "Failed" } else { "Succeeded" }}});
            insist(team, "a pod's end", || team.try_merge(pod, "/status", &end), |_| false);
        }
        finished += 1;
    }
    finished
}

pub fn submit(team: &Team, driver: &Value) -> Value {
    let driver = create(team, driver);
    create(team, &spark::conf_map(&driver, ""));
    driver
}

fn create(team: &Team, object: &Value) -> Value {
    insist(team, "a creation", || team.try_create(object, ""), batchgate_api::Error::is_conflict);
    within(PATIENCE, "it to be read", || team.send("GET", &team.path(object), &Value::Null).ok())
}

fn runs(team: &Team, pod: &Value) {
    within(PATIENCE, &format!("{}/{} to run", team.name, object::name(pod)), || {
        let now = team.send("GET", &team.path(pod), &Value::Null);
        assert!(
            !now.as_ref().is_err_and(batchgate_api::Error::is_not_found),
            "{} is lost",
            object::name(pod)
        );
        now.ok().filter(|pod| pod["status"]["phase"] == "Running")
    });
}

/// `was_done` recognises the answer to a call whose earlier try did work.
fn insist(
    team: &Team,
    what: &str,
    call: impl Fn() -> Result<Value>,
    was_done: impl Fn(&batchgate_api::Error) -> bool,
) {
    within(PATIENCE, &format!("{what} in {}", team.name), || {
        call().err().is_none_or(|error| was_done(&error)).then_some(())
    });
}
