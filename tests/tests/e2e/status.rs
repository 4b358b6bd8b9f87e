//! `batchgate status`, and the binary as a kubectl plugin.

use std::os::unix::fs::symlink;

use batchgate_model::names;
use batchgate_tests::{
    Process, binary, kinds, ray, spark,
    team::{Team, gang},
    tool,
};
use serde_json::{Value, json};

use crate::{kueue, volcano};

fn status(team: &Team, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_str(&team.batchgate(&[&["status", "-n", team.name, "-o", "json"], arguments].concat()))
        .unwrap()
}

#[test]
fn the_table_says_who_runs_who_waits_and_why_and_watch_follows_it() {
    let team = crate::team("status", "builtin");
    team.set_capacity(team.name, &json!({"cpu": 3}));
    assert_eq!(
        team.batchgate(&["status", "-n", team.name]),
        "No job is queued or running in namespace status.\n"
    );
    let first = team.running(&team.submit("first"));
    let job = team.create(&ray::resource("RayJob", team.name, "train", &[ray::group("cpu", 1)]));
    team.create(&ray::pod(&team.create(&ray::child(&job, "train-1")), "head"));
    team.told(&job, "Queued");

    let table = team.batchgate(&["status", "-n", team.name]);
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect())
        .collect();
    assert_eq!(
        rows[0],
        ["JOB", "QUEUE", "STATE", "RUNNING", "HELD", "SIZE", "WAITED", "PLACE", "STARTS", "REASON"]
    );
    assert_eq!(rows[1][..6], ["pod/first-driver", "status", "Running", "1", "0", "cpu 3, memory 4224Mi"]);
    assert_eq!(rows[2][..6], ["rayjob/train", "status", "Waiting", "0", "1", "cpu 2500m, memory 2248Mi"]);
    assert!(rows[2][7..9] == ["1", "unknown"] && rows[2][9].starts_with("1st in queue status."), "{table}");
    assert!(
        team.batchgate(&["status", "-A"])
            .lines()
            .any(|line| line.starts_with("status ") && line.contains("rayjob/train"))
    );
    assert_eq!(status(&team, &["rayjob/train"])[0]["roles"].as_array().unwrap().len(), 3);

    team.grant(team.name, "get", &[kinds::RAY_CLUSTER, kinds::RAY_JOB]);
    let user = team.kubeconfig_of(team.name, "spark");
    let arguments = ["status", "--watch", "-n", team.name, "--context", "local", "--kubeconfig"];
    let mut watch =
        Process::spawn(team.command(&binary()).args(arguments).arg(user), &team.folder().join("watch.log"));
    watch.wait_until("the first table", |watch| watch.log().contains("1st of this namespace's jobs"));
    team.end(&first, "Succeeded");
    watch.wait_until("the change", |watch| {
        watch.log().lines().any(|line| line.contains("train") && line.contains("Running"))
    });
    assert_eq!(status(&team, &[]).len(), 1);
    assert_eq!(status(&team, &["first-driver"])[0]["state"], "Succeeded");
}

#[test]
fn one_job_is_shown_with_its_roles_pods_conf_and_events() {
    let team = crate::team("status-job", "kueue");
    let mut application = team.application("etl", &json!({}));
    application["metadata"]["labels"] = json!({names::RAPIDS: "default"});
    let application = team.create(&application);
    let driver = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = team.reservation(kinds::WORKLOAD, &driver);
    let waits = kueue::condition(
        "QuotaReserved",
        "False",
        "Pending",
        "insufficient unused quota for cpu in flavor a, 2 more needed",
    );
    team.set_status(&workload, &json!({"conditions": [waits]}));
    team.told_that(&application, "Queued", "insufficient");

    let job = status(&team, &["etl"]).remove(0);
    assert_eq!([&job["kind"], &job["state"], &job["gang"]], ["SparkApplication", "Waiting", gang(&driver)]);
    assert_eq!(job["reason"], "Probably 1st in queue status-job. Flavor a is short of 2 cpu.");
    assert!(job["backendReason"].to_string().contains("insufficient unused quota for cpu"));
    assert_eq!(job["requests"], status(&team, &[])[0]["requests"]);
    assert_eq!((&job["requests"]["nvidia.com/gpu"], &job["roles"][1]["count"]), (&json!("2"), &json!(2)));
    assert_eq!(job["pods"], json!([{"name": "etl-driver", "role": "driver", "state": "Held", "node": null}]));
    assert_eq!(job["sparkConf"]["spark.plugins"], "com.nvidia.spark.SQLPlugin");
    let text = team.batchgate(&["status", "etl", "-n", team.name]);
    assert!(
        ["insufficient unused", "ROLE", "etl-driver", "spark.plugins", "Queued"]
            .iter()
            .all(|word| text.contains(word)),
        "{text}"
    );

    let unknown = team.call(&binary(), &["status", "nope", "-n", team.name]);
    assert!(
        unknown.status.code() == Some(2)
            && String::from_utf8_lossy(&unknown.stderr).contains(r#"named "nope""#)
    );
}

#[test]
fn suspended_jobs_and_jobs_on_volcano_are_shown_too() {
    let team = crate::team("status-evicted", "kueue");
    crate::modes::suspended_application(&team);
    let job = status(&team, &[]).remove(0);
    assert_eq!([&job["name"], &job["state"]], ["evicted", "Evicted"]);

    let team = crate::team("status-volcano", "volcano");
    volcano::create_queue(&team, &json!({"cpu": "2"}));
    team.told(&team.submit_with(&spark::driver_pod(team.name, "etl"), ""), "NeverFits");
    let job = status(&team, &[]).remove(0);
    assert!(
        job["state"] == "Waiting"
            && job["requests"]["cpu"] == "3"
            && job["reason"].to_string().contains("never fit"),
        "{job}"
    );
}

#[test]
fn a_job_for_a_site_is_shown_with_its_allocation_and_its_reason() {
    let team = crate::hpc::team_with_site("status-site", "slurm");
    let job =
        team.until(&team.create(&team.pi("etl")), "stalled", |job| job.to_string().contains("trying again"));
    team.told(&job, "Stalled");
    let job = status(&team, &[]).remove(0);
    assert_eq!(
        [&job["name"], &job["backend"], &job["queue"], &job["state"], &job["requests"]["cpu"]],
        ["etl", "slurm", "physics", "Waiting", "2"]
    );
    assert!(
        job["reason"].to_string().contains("site status-site")
            && status(&team, &["etl"])[0]["events"][0]["reason"] == "Stalled"
    );
    assert!(
        team.batchgate(&["release", "--dry-run"])
            .contains("would let go of sparkapplications status-site/etl")
    );
}

#[test]
fn linked_under_kubectls_names_it_is_a_plugin_with_completions() {
    let cluster = &crate::CLUSTER;
    let folder = cluster.folder().join("plugins");
    std::fs::create_dir(&folder).unwrap();
    for name in ["kubectl-batchgate", "kubectl_complete-batchgate"] {
        symlink(binary(), folder.join(name)).unwrap();
    }
    let kubectl = |arguments: &[&str]| {
        let output =
            cluster.command(&tool("env/bin/kubectl")).env("PATH", &folder).args(arguments).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(kubectl(&["batchgate", "status", "-n", "default", "-o", "json"]), "[]\n");
    assert!(kubectl(&["batchgate", "status", "--help"]).contains("Usage: kubectl batchgate status"));
    for (words, offered) in
        [(&["st"][..], "status\n"), (&["status", "--w"], "--watch\n"), (&["doctor", "-o", "j"], "json\n")]
    {
        assert_eq!(kubectl(&[&["__complete", "batchgate"], words].concat()), format!("{offered}:4\n"));
    }
    assert!(cluster.batchgate(&["completions", "bash"]).contains("--all-namespaces"));
}
