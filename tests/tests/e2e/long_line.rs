//! Long lines: a new controller takes one over from the verdicts on its jobs, and readers go by its census.

use std::time::Duration;

use batchgate_model::{
    names,
    object::{self, annotation, list},
    view::CENSUS_FROM,
};
use batchgate_tests::{
    Cluster, Component, eventually, kinds, spark,
    team::{SLOW, Team},
    within,
};
use jiff::Timestamp;
use serde_json::{Value, json};

const JOBS: usize = 60;

#[test]
fn a_restart_sizes_no_waiting_job_again_and_a_forged_verdict_gains_nothing() {
    let cluster = Cluster::start("e2e-long-line");
    let team = Team::on(&cluster, "long", "builtin");
    cluster.set_capacity(team.name, &json!({"cpu": 4}));
    let first = team.running(&team.submit("first"));
    let drivers: Vec<_> = (0..JOBS).map(|number| team.submit(&format!("job-{number}"))).collect();
    let verdicts = || {
        Vec::from_iter(team.pods().iter().filter_map(|pod| Some(annotation(pod, names::VERDICT)?.to_owned())))
    };
    let published =
        eventually("every job to have its verdict", || Some(verdicts()).filter(|all| all.len() == JOBS));
    cluster.kill(Component::Controller);

    let mut forged = spark::driver_pod(team.name, "forged");
    forged["metadata"]["annotations"][names::VERDICT] =
        published[0].replace(r#""priority":0"#, r#""priority":9"#).into();
    let forged = team.submit_with(&forged, "");
    assert_eq!(annotation(&forged, names::VERDICT), None);

    // Each sizing of a driver makes a dry run of one of its executors.
    let sizings = || cluster.log_of("writes").matches("dryRun=All").count();
    let before = sizings();
    assert!(before > JOBS);
    cluster.run(Component::Controller);

    team.told(&forged, "Queued");
    assert!((1..4).contains(&(sizings() - before)), "{} sizings", sizings() - before);
    let after = verdicts();
    assert!(published.iter().all(|verdict| after.contains(verdict)));
    let mut running = first;
    for next in &drivers[..4] {
        team.end(&running, "Succeeded");
        running = team.running(next);
    }
    team.stays_held(&drivers[4]);
    team.stays_held(&forged);
}

#[test]
fn the_census_of_a_large_cluster_gives_what_listing_every_job_does_and_only_while_it_is_kept() {
    let cluster = Cluster::start("e2e-census");
    cluster.install_crds(&["kueue"]);
    let [busy, beside, apart, on_kueue] =
        [("busy", "builtin"), ("beside", "builtin"), ("apart", "builtin"), ("on-kueue", "kueue")]
            .map(|(name, backend)| Team::on(&cluster, name, backend));
    beside.label(names::QUEUE, busy.name);
    for team in [&busy, &apart] {
        cluster.configure("queues", team.name, json!({"capacity": {"cpu": 4}, "order": "strict"}));
        team.running(&team.submit("first"));
    }
    on_kueue.submit("waits");
    busy.submit_with(&spark::driver_pod(busy.name, "too-large"), "spark.executor.instances=9");
    let ahead = busy.submit("job-0");
    for number in 1..CENSUS_FROM {
        busy.submit(&format!("job-{number}"));
    }
    for team in [&beside, &apart] {
        let last = team.submit("last");
        within(SLOW, "its verdict", || annotation(&team.reread(&last)?, names::VERDICT).map(drop));
    }

    let read = |arguments: &[&str]| -> Value {
        serde_json::from_str(&cluster.batchgate(&[arguments, &["-o", "json"]].concat())).unwrap()
    };
    let queues = || {
        let mut queues = read(&["queues"]);
        for queue in queues.as_array_mut().unwrap() {
            queue["oldestWaitSeconds"] = queue["oldestWaitSeconds"].is_number().into();
        }
        queues
    };
    let waiting =
        |queues: &Value| list(queues).iter().map(|queue| queue["waitingJobs"].as_u64().unwrap()).sum::<u64>();
    let place = |team: &Team| {
        let job = &read(&["status", "last-driver", "-n", team.name])[0];
        json!([job["position"], job["order"], job["short"], job["reason"]])
    };
    let published = || cluster.get(kinds::CONFIG_MAP, names::HOME, names::QUEUES).unwrap();
    let has_census =
        || object::data(&published(), "census").is_some_and(|census| census.contains(apart.name));
    let all = CENSUS_FROM as u64 + 4;
    within(SLOW, "a census of all", || (has_census() && waiting(&queues()) == all).then_some(()));
    std::thread::sleep(Duration::from_secs(5));
    let counted = (queues(), place(&beside), place(&apart));

    cluster.kill(Component::Controller);
    let lease = cluster.get(kinds::LEASE, names::HOME, names::LEASE).unwrap();
    let renewed =
        |time: Timestamp| cluster.merge(&lease, &json!({"spec": {"renewTime": format!("{time:.6}")}}));
    renewed(Timestamp::now() - Duration::from_secs(60));
    assert_eq!((queues(), place(&beside), place(&apart)), counted);
    on_kueue.submit("uncounted");
    assert_eq!(waiting(&queues()), all + 1);
    // While the Lease vouches for the census, no pod is listed.
    renewed(Timestamp::now() + Duration::from_secs(60));
    assert_eq!(waiting(&queues()), all);
    busy.delete(&ahead);
    assert_eq!(place(&beside)[0], CENSUS_FROM + 1);
    renewed(Timestamp::now() - Duration::from_secs(60));
    assert_eq!(place(&beside)[0], CENSUS_FROM);
    on_kueue.submit("uncounted-too");

    cluster.run(Component::Controller);
    within(SLOW, "a new census", || (has_census() && waiting(&queues()) == all + 1).then_some(()));
    cluster.kubectl(&["delete", "--raw", &format!("{}?gracePeriodSeconds=0", kinds::POD.path(busy.name))]);
    within(SLOW, "the census to end", || (!has_census()).then_some(()));
}
