//! SparkApplications, through the real webhook and controller and over SSH.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::LazyLock};

use batchgate_model::{config::Config, names, object::text};
use batchgate_tests::{
    Cluster, Component,
    account::HOME,
    eventually, stays,
    team::{SLOW, Team},
    within,
};
use serde_json::{Value, json};

use crate::{
    chart::{self, annotation},
    jobs::{self, AWKWARD},
    site::{Site, shell},
};

on_each_scheduler!(
    a_python_and_a_jvm_job_run_at_once_to_their_answers,
    a_failing_job_ends_failed_with_its_log,
    deleting_a_job_cancels_it,
    a_job_that_the_site_cancels_ends_failed,
    a_controller_that_is_killed_at_every_step_runs_the_job_once,
    a_host_with_another_key_gets_nothing_until_the_config_is_mended,
    a_job_that_is_resumed_on_kubernetes_is_cancelled_at_the_site,
    the_metrics_count_a_job_that_runs_and_one_that_is_told_that_it_never_fits,
);

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start("hpc-cluster");
    cluster.install_crds(&["spark-operator"]);
    chart::add_key(&cluster, &fs::read_to_string("/root/spark-key").unwrap());
    cluster
});

/// Each scheduler's site pins another of the host's keys.
pub fn settings(site: Site) -> Value {
    let key =
        fs::read_to_string(format!("/etc/ssh/ssh_host_{}_key.pub", site.pick("ed25519", "rsa"))).unwrap();
    json!({"hostKey": key.trim(), "paths": {"/image": *jobs::FOLDER}})
}

fn team(site: Site, name: &str) -> Team<'static> {
    chart::team_with_site(&CLUSTER, format!("{name}-{}", site.0).leak(), site.0.name(), &settings(site))
}

pub fn create(team: &Team, mut job: Value) -> Value {
    job["metadata"]["namespace"] = team.name.into();
    team.create(&job)
}

#[track_caller]
fn until(team: &Team, job: &Value, key: &str, part: &str) -> Value {
    within(SLOW, &format!("{part:?} in {key}"), || {
        let job = team.reread(job).unwrap();
        let has_it = annotation(&job, key).contains(part);
        assert!(has_it || job["status"].is_null(), "it has ended: {:#}", job["metadata"]);
        has_it.then_some(job)
    })
}

#[track_caller]
fn ends(team: &Team, job: &Value, state: &str) -> Value {
    let is_over = |job: &Value| job["status"].is_object() && job["metadata"]["finalizers"].is_null();
    let job = within(SLOW, "the job to end", || team.reread(job).filter(is_over));
    assert_eq!(job["status"]["applicationState"]["state"], state, "{:#}", job["metadata"]);
    assert!(job["status"]["terminationTime"].is_string() && job["spec"]["suspend"] == true, "{job}");
    job
}

fn a_python_and_a_jvm_job_run_at_once_to_their_answers(site: Site) {
    let team = team(site, "answers");
    let go = format!("{HOME}/go");
    let python = create(&team, jobs::python("python", &go));
    let running = until(&team, &python, "log-tail", "up at");
    assert_eq!(annotation(&running, "state"), "RUNNING");
    assert!(annotation(&running, "ui").starts_with("http://"), "{running}");
    assert!(site.queue().starts_with("physics "), "{}", site.queue());
    let id = annotation(&running, "batch-job");
    let listed = shell(
        &site.pick(format!("squeue -h -j {id} -o '%u %j'"), format!("condor_q {id} -af Owner JobBatchName")),
    );
    assert!(listed.starts_with("spark python-"), "{listed}");

    let mut jvm = jobs::python("jvm", "");
    jvm["spec"]["type"] = "Java".into();
    jvm["spec"]["mainApplicationFile"] = "local:///image/sum.jar".into();
    jvm["spec"]["mainClass"] = "Sum".into();
    jvm["spec"]["arguments"] = json!(AWKWARD);
    jobs::assert_java_answer(annotation(&ends(&team, &create(&team, jvm), "COMPLETED"), "log-tail"));
    fs::write(go, "").unwrap();
    jobs::assert_python_answer(annotation(&ends(&team, &python, "COMPLETED"), "log-tail"));
    for reason in ["Queued", "Admitted", "Completed"] {
        assert!(team.told(&python, reason).starts_with(&format!("Batch job {id} ")));
    }
    site.assert_clean();
}

fn a_failing_job_ends_failed_with_its_log(site: Site) {
    let team = team(site, "failing");
    let mut job = jobs::python("failing", "fail");
    job["spec"]["hadoopConf"] = json!({"fs.s3a.secret.key": "hunter2"});
    let job = ends(&team, &create(&team, job), "FAILED");
    assert_eq!(job["status"]["applicationState"]["errorMessage"], "the driver exited with code 7");
    assert!(annotation(&job, "log-tail").contains("giving up"), "{job}");
    let run = team.recorded(&job);
    assert_eq!(
        [&run["state"], &run["backend"], &run["reason"]],
        ["Failed", site.0.name(), "the driver exited with code 7"]
    );
    assert!(run["resourceSeconds"]["cpu"].as_f64() > Some(0.0), "{run}");
    let said = format!("{:?}{}{}", team.events(team.name), team.log_of("controller"), team.log_of("webhook"));
    assert!(said.contains("exited with code 7") && !said.contains("hunter2") && !said.contains("giving up"));
    site.assert_clean();
}

fn deleting_a_job_cancels_it(site: Site) {
    let team = team(site, "deleted");
    let job = create(&team, jobs::python("deleted", "/never"));
    until(&team, &job, "log-tail", "up at");
    team.delete(&job);
    team.gone(&job);
    site.assert_clean();
}

fn a_job_that_the_site_cancels_ends_failed(site: Site) {
    let team = team(site, "removed");
    let job = until(&team, &create(&team, jobs::python("removed", "/never")), "state", "RUNNING");
    shell(&format!("{} {}", site.pick("scancel", "condor_rm"), annotation(&job, "batch-job")));
    let job = ends(&team, &job, "FAILED");
    let why = text(&job["status"]["applicationState"]["errorMessage"]);
    assert!(why.starts_with(site.pick("it was cancelled", "it was removed")), "{why}");
    assert_eq!(site.submissions("removed"), 1);
    site.assert_clean();
}

/// Stands before one of the scheduler's commands, and stops at each of its gates that exists.
struct Gates(String);

impl Gates {
    fn around(program: &str) -> Self {
        let script = format!(
            "#!/bin/bash\n\
             gate() {{ while [[ -e {HOME}/$1 ]]; do touch {HOME}/$1.reached; sleep 0.1; done; }}\n\
             gate before-{program}; /usr/bin/{program} \"$@\"; code=$?; gate after-{program}; exit $code\n"
        );
        let path = format!("/usr/local/bin/{program}");
        fs::write(&path, script).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        for side in ["before", "after"] {
            fs::write(format!("{HOME}/{side}-{program}"), "").unwrap();
        }
        Self(program.to_owned())
    }
}

impl Drop for Gates {
    fn drop(&mut self) {
        shell(&format!("rm -f /usr/local/bin/{0} {HOME}/*-{0}*", self.0));
    }
}

fn a_controller_that_is_killed_at_every_step_runs_the_job_once(site: Site) {
    let team = team(site, "killed");
    let programs = site.pick(["sbatch", "scontrol"], ["condor_submit", "condor_release"]).map(Gates::around);
    let go = format!("{HOME}/go");
    let job = create(&team, jobs::python("killed", &go));
    for Gates(program) in &programs {
        for side in ["before", "after"] {
            let gate = format!("{HOME}/{side}-{program}");
            eventually(&gate, || Path::new(&format!("{gate}.reached")).exists().then_some(()));
            team.kill(Component::Controller);
            team.run(Component::Controller);
            // The dead controller's command is still under way while its successor acts.
            stays("there is at most one job", || site.submissions("killed") <= 1);
            fs::remove_file(gate).unwrap();
        }
    }
    until(&team, &job, "log-tail", "up at");
    team.kill(Component::Controller);
    fs::write(go, "").unwrap();
    site.assert_clean();
    team.run(Component::Controller);
    jobs::assert_python_answer(annotation(&ends(&team, &job, "COMPLETED"), "log-tail"));
    assert_eq!((site.submissions("killed"), jobs::runs("killed")), (1, 1));
}

fn check_site(team: &Team) -> Result<String, String> {
    let config = Config::parse(&fs::read_to_string(team.config_file()).unwrap()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let kubeconfig = kube::config::Kubeconfig::read_from(team.kubeconfig()).unwrap();
        let api = batchgate_api::Api::new(kubeconfig.try_into().unwrap());
        let checked = batchgate_hpc::check_site(&api, names::HOME, &config, &team.namespace).await;
        checked.unwrap().map_err(|error| format!("{error:#}"))
    })
}

fn a_host_with_another_key_gets_nothing_until_the_config_is_mended(site: Site) {
    let (name, backend) = (format!("stranger-{}", site.0), site.0.name());
    let other = json!({"hostKey": fs::read_to_string("/root/spark-key.pub").unwrap().trim()});
    let team = chart::team_with_site(&CLUSTER, &name, backend, &other);
    let job = create(&team, jobs::python("stranger", "/never"));
    until(&team, &job, "reason", "is not the site's hostKey");
    assert_eq!(site.submissions("stranger"), 0);
    assert!(check_site(&team).unwrap_err().contains("is not the site's hostKey"));
    chart::set_site(&team, &name, backend, &settings(site));
    assert_eq!(check_site(&team).as_deref(), Ok(team.name));
    until(&team, &job, "state", "RUNNING");
    team.delete(&job);
    team.gone(&job);
    site.assert_clean();
}

fn a_job_that_is_resumed_on_kubernetes_is_cancelled_at_the_site(site: Site) {
    let team = team(site, "resumed");
    let job = until(&team, &create(&team, jobs::python("resumed", "/never")), "state", "RUNNING");
    team.merge(&team.namespace, &json!({"metadata": {"labels": {names::BACKEND: null}}}));
    eventually("the webhook to be out of the way", || {
        let job = team.try_merge(&job, "", &json!({"spec": {"suspend": false}})).ok()?;
        (job["spec"]["suspend"] == false).then_some(())
    });
    team.until(&job, "unmarked", |job| {
        job["metadata"]["finalizers"].is_null() && annotation(job, "state").is_empty()
    });
    site.assert_clean();
}

fn the_metrics_count_a_job_that_runs_and_one_that_is_told_that_it_never_fits(site: Site) {
    let (name, backend, disk) = (format!("counted-{}", site.0), site.0.name(), format!("{HOME}/site-disk"));
    let mut more = settings(site);
    more["scratchDir"] = disk.as_str().into();
    more["timeLimitMinutes"] = 10.into();
    let team = chart::team_with_site(&CLUSTER, &name, backend, &more);
    let leader = eventually("a leader", || team.leader());
    let counts = |want: [f64; 3]| {
        let gangs =
            |state| leader.metric(&format!(r#"batchgate_gangs{{backend="{backend}",state="{state}"}}"#));
        eventually(&format!("{want:?}"), || {
            (["waiting", "blocked", "running"].map(gangs) == want).then_some(())
        });
    };
    let totals = || {
        [
            format!(r#"batchgate_wait_seconds_count{{backend="{backend}"}}"#),
            r#"batchgate_events_total{reason="Completed"}"#.to_owned(),
        ]
        .map(|series| leader.metric(&series))
    };
    let before = totals();

    let go = format!("{HOME}/go");
    let runs = create(&team, jobs::python("runs", &go));
    until(&team, &runs, "log-tail", "up at");
    assert_eq!(site.block_folders(&disk), 3);
    counts([0.0, 0.0, 1.0]);

    // It comes second, because the schedd of HTCondor 23.9.6 can crash if a job starts while such a one is idle.
    let mut large = jobs::python("large", "sum");
    large["metadata"]["labels"] = json!({names::QUEUE: "short"});
    large["spec"]["executor"]["instances"] = site.pick(2, 40).into();
    let large = create(&team, large);
    let words = site.pick("PartitionTimeLimit", "too large for the pool: it needs 41 task(s)");
    until(&team, &large, "reason", words);
    team.told_that(&large, "NeverFits", words);
    counts([0.0, 1.0, 1.0]);

    let mut next = jobs::python("next", "sum");
    next["spec"]["executor"]["instances"] = 15.into();
    let next = create(&team, next);
    until(&team, &next, "reason", "it waits");
    counts([1.0, 1.0, 1.0]);
    let of_team = format!(r#"{{backend="{backend}",queue="physics",namespace="{name}",resource="cpu"}}"#);
    let cpu = ["used", "demand"].map(|what| leader.metric(&format!("batchgate_queue_{what}{of_team}")));
    assert_eq!(cpu, [3.0, 16.0]);

    for job in [large, next] {
        team.delete(&job);
        team.gone(&job);
    }
    fs::write(go, "").unwrap();
    ends(&team, &runs, "COMPLETED");
    counts([0.0; 3]);
    assert_eq!(totals(), before.map(|total| total + 1.0));
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_job_that_slurm_will_never_take_ends_failed_with_its_words() {
    let site = Site::empty(batchgate_model::config::Scheduler::Slurm);
    let team = team(site, "refused");
    let mut huge = jobs::python("huge", "sum");
    huge["spec"]["executor"]["memory"] = "900g".into();
    let in_queue = |name, queue| {
        let mut job = jobs::python(name, "sum");
        job["metadata"]["labels"] = json!({names::QUEUE: queue});
        job
    };
    shell("scontrol update PartitionName=main Default=NO");
    for (job, words) in [
        (in_queue("misplaced", "No_such"), "Invalid partition"),
        (in_queue("unplaced", "default"), "No partition specified"),
        (in_queue("outsider", "staff"), "not in group permitted to use this partition"),
        (huge, "no nodes of the partition can hold"),
    ] {
        let job = ends(&team, &create(&team, job), "FAILED");
        assert!(annotation(&job, "reason").contains(words), "{job}");
    }
    site.assert_clean();
}
