//! Namespaces on Slurm and HTCondor, as far as they go with no site to reach. `make test-hpc` has the rest.

#[path = "../hpc/chart.rs"]
mod chart;

use std::{net::TcpListener, sync::LazyLock};

use batchgate_model::{names, object};
use batchgate_tests::{Client, Cluster, eventually, kinds, spark, stays, team::Team};
use chart::annotation;
use serde_json::{Value, json};

use crate::{CLUSTER, team};

const SITE: &str = "batchgate.io/site";

/// Hangs up on whoever calls.
static NO_SSHD: LazyLock<u16> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    port
});

pub fn team_with_site<'a>(name: &'a str, backend: &str) -> Team<'a> {
    let key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
    let team = chart::team_with_site(&CLUSTER, name, backend, &json!({"port": *NO_SSHD, "hostKey": key}));
    let read_the_key = json!({"verb": "get", "resource": "secrets", "name": "site-key"});
    team.wait_until_allowed(names::HOME, "batchgate-controller", read_the_key);
    team
}

fn site(application: &Value) -> Option<&str> {
    object::label(application, SITE)
}

#[test]
fn a_job_stays_suspended_and_marked_whatever_is_done_to_it() {
    let team = team_with_site("hpc-held", "slurm");
    let mut copied = team.pi("etl");
    copied["metadata"]["annotations"] =
        json!({"batchgate.io/state": "COMPLETED", "batchgate.io/batch-job": "7"});
    copied["metadata"]["labels"] = json!({SITE: "another"});
    let job = team.create(&copied);
    let shown = ["state", "batch-job", "batch-queue"].map(|key| annotation(&job, key));
    assert_eq!((site(&job), shown), (Some("hpc-held"), ["PENDING", "", "physics"]));
    assert_eq!(job["spec"]["suspend"], true);

    for patch in [
        json!({"spec": {"suspend": false}}),
        json!({"spec": {"suspend": null, "timeToLiveSeconds": 60}}),
        json!({"metadata": {"labels": null, "annotations": null}}),
    ] {
        let job = team.merge(&job, &patch);
        assert!(job["spec"]["suspend"] == true && site(&job) == Some("hpc-held"), "{patch}: {job}");
    }
    let refusal = team.try_merge(&job, "", &json!({"spec": {"arguments": ["x"]}})).unwrap_err();
    assert!(refusal.to_string().contains("delete the job, and create it again"), "{refusal}");
}

#[test]
fn a_job_that_its_user_suspended_starts_when_it_is_resumed() {
    let team = team_with_site("hpc-paused", "htcondor");
    let mut job = team.pi("etl");
    job["spec"]["suspend"] = true.into();
    let job = team.create(&job);
    assert_eq!(site(&job), None);
    let job = team.merge(&job, &json!({"spec": {"suspend": false}}));
    assert_eq!((site(&job), &job["spec"]["suspend"]), (Some("hpc-paused"), &json!(true)));
}

#[test]
fn a_site_that_cannot_be_reached_is_reported_and_retried_and_holds_up_no_deletion() {
    let team = team_with_site("hpc-unreachable", "slurm");
    let job = team.create(&team.pi("etl"));
    team.until(&job, "told", |job| {
        annotation(job, "reason").contains("there is no Secret batchgate-system/site-key")
    });
    chart::add_key(&team, &rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().serialize_pem());
    let job = team.until(&job, "tried again", |job| !annotation(job, "reason").contains("Secret"));
    let reason = format!("site hpc-unreachable: cannot log in as spark at 127.0.0.1 port {}", *NO_SSHD);
    assert!(annotation(&job, "reason").starts_with(&reason) && job["status"].is_null(), "{job}");
    team.told_that(&job, "Stalled", &reason);
    let blocked = r#"batchgate_gangs{backend="slurm",state="blocked"}"#;
    eventually("it to count as blocked", || (team.leader()?.metric(blocked) >= 1.0).then_some(()));
    team.delete(&job);
    team.gone(&job);
}

#[test]
fn a_job_that_its_site_never_had_is_let_go_with_its_namespace_whatever_else_cannot_be_read() {
    let team = team_with_site("hpc-opt-out", "slurm");
    Cluster::namespace(&team, "hpc-deep", &json!({}));
    let mut deep = team.pi("deep");
    deep["metadata"] = json!({"name": "deep", "namespace": "hpc-deep", "labels": {SITE: "x"}});
    deep["spec"]["driver"]["template"] = "DEEP".into();
    let nested = r#"{"a":"#.repeat(200) + "1" + &"}".repeat(200);
    std::fs::write(team.folder().join("hpc-deep.json"), deep.to_string().replace(r#""DEEP""#, &nested))
        .unwrap();
    team.kubectl(&["create", "-f", "hpc-deep.json"]);

    let job = team.create(&team.pi("etl"));
    team.until(&job, "tried", |job| annotation(job, "reason").contains("trying again"));
    assert!(!team.log_of("controller").contains("recursion limit"));
    team.label(names::MODE, "report");
    team.until(&job, "resumed", |job| job["spec"]["suspend"] == false && site(job).is_none());
}

#[test]
fn a_user_can_neither_forge_a_jobs_state_nor_resume_it_while_its_site_has_it() {
    let team = team_with_site("hpc-policy", "slurm");
    team.grant(team.name, "patch", &[kinds::SPARK_APPLICATION]);
    let user = Client::new(&team.kubeconfig_of(team.name, "spark"));
    let job = team.create(&team.pi("etl"));
    team.merge(&job, &json!({"metadata": {"finalizers": ["batchgate.io/batch-job"]}}));
    team.merge(&team.namespace, &json!({"metadata": {"labels": {names::BACKEND: null}}}));
    user.merge(&job, &json!({"metadata": {"annotations": {"a": "b"}}}));
    for (patch, why) in [
        (json!({"metadata": {"annotations": {"batchgate.io/state": "COMPLETED"}}}), "only batchgate writes"),
        (json!({"spec": {"suspend": false}}), "it stays suspended"),
        (json!({"metadata": {"labels": {SITE: null}}}), "it stays suspended"),
    ] {
        // Until the API server has the policy and has lost the label, the patch passes or the webhook undoes it.
        let refusal = |options| {
            user.try_merge(&job, options, &patch).err().filter(|error| error.to_string().contains(why))
        };
        eventually(&format!("{patch} to be refused"), || refusal("?dryRun=All"));
        assert!(refusal("").is_some(), "{patch}");
    }
    team.delete(&job);
    team.until(&job, "told how to give up", |job| annotation(job, "reason").contains("remove the finalizer"));
    user.merge(&job, &json!({"metadata": {"finalizers": null}}));
    team.gone(&job);
}

#[test]
fn the_controller_may_read_no_secret_but_those_of_the_sites() {
    team_with_site("hpc-secrets", "slurm");
    let account = format!("--as=system:serviceaccount:{}:batchgate-controller", names::HOME);
    for (secret, answer) in [("secret/site-key", "yes\n"), ("secret/batchgate-webhook-tls", "no\n")] {
        let asked = ["auth", "can-i", "get", secret, "-n", names::HOME, &account];
        let output = CLUSTER.call(&batchgate_tests::tool("env/bin/kubectl"), &asked);
        assert_eq!(String::from_utf8_lossy(&output.stdout), answer, "{secret}");
    }
}

#[test]
fn what_cannot_run_on_a_site_is_refused_by_name() {
    let team = team_with_site("hpc-refusals", "htcondor");
    team.label(names::DYNAMIC_ALLOCATION, "allow");
    let volumes = json!({"volumes": [{"name": "data", "emptyDir": {}}]});
    let scheduled = json!({
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "ScheduledSparkApplication",
        "metadata": {"name": "nightly", "namespace": team.name},
        "spec": {"schedule": "@daily", "template": team.application("", &volumes)["spec"]},
    });
    let ray = json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": "ray", "namespace": team.name},
        "spec": {"entrypoint": "true"},
    });
    let driver = spark::driver_pod(team.name, "plain");
    let mut executor = driver.clone();
    executor["metadata"]["labels"]["spark-role"] = "executor".into();
    for (object, named) in [
        (team.application("a", &volumes), "spec.volumes is"),
        (team.application("a", &json!({"dynamicAllocation": {"enabled": true}})), "dynamic allocation"),
        (
            team.application("a", &json!({"driver": {"env": [{"name": "BASH_ENV", "value": "$(id)"}]}})),
            "would run it",
        ),
        (
            team.application("a", &json!({"driver": {"labels": {"spark_kubernetes_operator": "True"}}})),
            "each retry would run it again",
        ),
        (scheduled, "spec.template.volumes is"),
        (ray, "kind is \"RayJob\": the htcondor backend runs only Spark"),
        (driver, "a Spark driver"),
        (executor, "a Spark executor"),
    ] {
        let refusal = team.refusal(&object);
        assert!(refusal.contains(named), "{named}: {refusal}");
    }
    let stranger = crate::team("hpc-stranger", "htcondor");
    let refusal = stranger.refusal(&stranger.pi("etl"));
    assert!(refusal.contains("no htcondor site lists namespace hpc-stranger"), "{refusal}");
}

#[test]
fn a_job_from_before_the_label_is_left_alone_and_keeps_getting_executors() {
    let team = team("hpc-earlier", "builtin");
    team.label(names::QUEUE, "default");
    let job = team.create(&team.pi("etl"));
    let driver = team.running(&team.submit("plain"));
    team.label(names::BACKEND, "slurm");
    eventually("the label to count", || {
        let refusal = team.try_create(&team.pi("new"), "&dryRun=All").err()?;
        refusal.to_string().contains("no slurm site").then_some(())
    });

    let forged = json!({"metadata": {"labels": {SITE: "hpc-held", "team": "a"}}});
    let job = team.merge(&job, &forged);
    assert!(site(&job).is_none() && job["spec"]["suspend"].is_null(), "{job}");
    stays("nothing is written to it", || team.reread(&job).as_ref() == Some(&job));
    team.running(&team.create(&spark::executor_pod(&driver, 1)));
}

#[test]
fn report_mode_says_where_a_job_would_run_and_changes_nothing() {
    let team = team_with_site("hpc-report", "slurm");
    team.label(names::MODE, "report");
    let file = team.folder().join("hpc-report.json");
    std::fs::write(&file, team.pi("etl").to_string()).unwrap();
    let stored = eventually("the warning", || {
        let create = ["create", "--dry-run=server", "-o", "json", "-f", &file.to_string_lossy()];
        let output = team.call(&batchgate_tests::tool("env/bin/kubectl"), &create);
        let warned = String::from_utf8_lossy(&output.stderr)
            .contains("would run at site hpc-report, in queue physics");
        if warned { serde_json::from_slice::<Value>(&output.stdout).ok() } else { None }
    });
    assert!(site(&stored).is_none() && stored["spec"]["suspend"].is_null(), "{stored}");
}
