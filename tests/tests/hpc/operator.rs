//! The real spark-operator watches the namespace as well, and writes its own states.

use std::fs;

use batchgate_model::config::Scheduler;
use batchgate_tests::{Cluster, account::HOME, stays, team::SLOW, within};
use serde_json::{Value, json};

use crate::{
    chart::{self, annotation},
    controller::{create, settings},
    jobs,
    site::Site,
};

#[test]
#[ignore = "needs Slurm, sshd and $BATCHGATE_PEERS: run `make test-hpc`"]
fn spark_operator_never_runs_the_job_and_keeps_how_it_ended() {
    let site = Site::empty(Scheduler::Slurm);
    let cluster = Cluster::start("hpc-operator");
    cluster.run_spark_operator(&[]);
    chart::add_key(&cluster, &fs::read_to_string("/root/spark-key").unwrap());
    let team = chart::team_with_site(&cluster, "watched", "slurm", &settings(site));
    let state = |job: &Value| team.reread(job).unwrap()["status"]["applicationState"]["state"].clone();

    let go = format!("{HOME}/go");
    let [good, bad] = [("good", go.as_str()), ("bad", "fail")].map(|(name, action)| {
        let mut job = jobs::python(name, action);
        job["spec"]["restartPolicy"] = json!({"type": "Always"});
        create(&team, job)
    });
    team.until(&good, "running", |job| annotation(job, "state") == "RUNNING");
    team.merge(&good, &json!({"spec": {"suspend": false}}));
    team.until(&good, "suspended for the operator", |job| state(job) == "SUSPENDED");
    fs::write(go, "").unwrap();
    let have_ended = || state(&good) == "COMPLETED" && state(&bad) == "FAILED";
    within(SLOW, "both to end", || have_ended().then_some(()));
    stays("the operator keeps that", have_ended);

    for job in [&good, &bad] {
        assert!(team.reread(job).unwrap()["status"]["submissionAttempts"].is_null());
    }
    assert_eq!((team.pods().len(), jobs::runs("good"), jobs::runs("bad")), (0, 1, 1));
    team.merge(&good, &json!({"spec": {"timeToLiveSeconds": 1}}));
    team.gone(&good);
    site.assert_clean();
}
