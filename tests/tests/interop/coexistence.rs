//! However the others are set up, each job is counted once.

use batchgate_model::{
    names,
    object::{self, label},
    queue::{Backend, kueue},
};
use batchgate_tests::{Cluster, eventually, kinds, ray, stays, team::Team};
use serde_json::{Value, json};

use crate::{apply, running_pods, start, team, workloads};

/// Each kind of job, with how many pods it has when nothing really runs.
const JOBS: [(&str, usize); 5] =
    [("plain", 1), ("SparkApplication", 1), ("RayCluster", 2), ("RayJob", 3), ("RayService", 2)];

fn submit(team: &Team, kind: &str, labels: &Value, spark_scheduler: Option<&str>) -> Value {
    let mut job = match kind {
        "plain" => batchgate_tests::spark::driver_pod(team.name, "job"),
        "SparkApplication" => team.pi("job"),
        _ => ray::resource(kind, team.name, "job", &[ray::group("workers", 1)]),
    };
    for (key, value) in labels.as_object().unwrap() {
        job["metadata"]["labels"][key] = value.clone();
    }
    match kind {
        "plain" => return team.submit_with(&job, ""),
        "RayJob" => job["spec"]["shutdownAfterJobFinishes"] = true.into(),
        "SparkApplication" => {
            job["spec"]["image"] = "simulated".into();
            job["spec"]["batchScheduler"] = spark_scheduler.into();
        }
        _ => {}
    }
    apply(team, &job)
}

#[track_caller]
fn expect_one(what: &str, reservations: impl Fn() -> Vec<Value>, is_ours: bool) {
    let owners = || {
        reservations().iter().map(|reservation| label(reservation, names::GANG).is_some()).collect::<Vec<_>>()
    };
    println!("{what}: ours? {:?}", owners());
    eventually(&format!("{what} to be counted once"), || (owners() == [is_ours]).then_some(()));
    stays(&format!("{what} is counted once"), || owners() == [is_ours]);
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Claim {
    /// The namespace has a LocalQueue named `default`.
    DefaultQueue,
    /// The job has Kueue's queue label.
    Label,
}

/// `kueues` are the kinds that Kueue's own integrations take.
fn on_kueue(name: &str, claims: &[Claim], kueues: &[&str], configure: impl FnOnce(&mut Value)) -> Cluster {
    let cluster = start(name);
    cluster.run_spark_operator(&[]);
    cluster.run_kuberay(&[]);
    cluster.run_kueue(configure);
    for claim in claims {
        let names = JOBS.map(|(kind, _)| format!("{claim:?}-{kind}").to_lowercase());
        let teams = names.each_ref().map(|name| team(&cluster, name, Backend::Kueue, "9", "9Gi"));
        let mut jobs = Vec::new();
        for (team, (kind, _)) in teams.iter().zip(JOBS) {
            let mut labels = json!({kueue::QUEUE_LABEL: team.name});
            if *claim == Claim::DefaultQueue {
                labels = json!({});
                cluster.create_queue(
                    Backend::Kueue,
                    team.name,
                    "default",
                    &json!({"cpu": "9", "memory": "9Gi"}),
                );
                let mut other = batchgate_tests::spark::driver_pod(team.name, "other");
                other["metadata"]["labels"].take();
                let is_defaulted = |pod: &Value| label(pod, kueue::QUEUE_LABEL).is_some();
                eventually("Kueue to see its default queue", || {
                    team.try_create(&other, "&dryRun=All").ok().filter(is_defaulted)
                });
            }
            jobs.push(submit(team, kind, &labels, None));
        }
        for ((team, (kind, pods)), job) in teams.iter().zip(JOBS).zip(jobs) {
            running_pods(team, pods);
            expect_one(team.name, || workloads(team), !kueues.contains(&kind));
            if kind == "SparkApplication" && kueues.contains(&kind) {
                team.told(&job, "ReservationTooSmall");
            }
        }
    }
    cluster
}

const BOTH: [Claim; 2] = [Claim::DefaultQueue, Claim::Label];
const RAY: [&str; 3] = ["RayCluster", "RayJob", "RayService"];

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn beside_kueue_as_it_is_shipped() {
    let cluster = on_kueue("beside-kueue", &BOTH, &RAY, |_| {});
    crate::doctor_says(&cluster, "label-plain", "kueue: serves kueue.x-k8s.io/v1beta2");
    crate::doctor_says(&cluster, "defaultqueue-plain", "LocalQueue named default");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn beside_kueue_with_its_spark_integration_on_and_its_ray_integrations_off() {
    on_kueue("beside-kueue-spark", &BOTH, &["SparkApplication"], |config| {
        let frameworks = config["integrations"]["frameworks"].as_array_mut().unwrap();
        frameworks.retain(|name| !object::text(name).starts_with("ray.io/"));
        frameworks.push("sparkoperator.k8s.io/sparkapplication".into());
        config["featureGates"]["SparkApplicationIntegration"] = true.into();
    });
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn beside_kueue_managing_jobs_without_a_queue_name() {
    let cluster = on_kueue("beside-kueue-all", &[Claim::Label], &RAY, |config| {
        config["manageJobsWithoutQueueName"] = true.into()
    });
    for (name, kind) in
        [("bare-plain", "plain"), ("bare-operated", "SparkApplication"), ("bare-ray", "RayCluster")]
    {
        let team = team(&cluster, name, Backend::Kueue, "9", "9Gi");
        submit(&team, kind, &json!({}), None);
        // Kueue keeps a Ray resource that names no queue suspended, so it never gets as far as a pod.
        running_pods(&team, usize::from(kind != "RayCluster"));
        expect_one(name, || workloads(&team), kind != "RayCluster");
    }
    crate::doctor_says(&cluster, "bare-ray", "manageJobsWithoutQueueName applies to bare-ray");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn beside_the_operators_own_volcano_support() {
    for is_on in [true, false] {
        let cluster = start(&format!("beside-volcano-{is_on}"));
        cluster.run_volcano();
        cluster.run_spark_operator(if is_on { &["--enable-batch-scheduler"] } else { &[] });
        cluster.run_kuberay(if is_on { &["--batch-scheduler=volcano"] } else { &[] });
        for (kind, pods) in JOBS {
            let name = kind.to_lowercase();
            let team = team(&cluster, &name, Backend::Volcano, "9", "9Gi");
            submit(&team, kind, &json!({}), Some("volcano"));
            running_pods(&team, pods);
            expect_one(&name, || team.list(kinds::POD_GROUP, team.name), !is_on || kind == "plain");
        }
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn on_real_volcano_a_job_that_is_let_go_starts() {
    let cluster = start("let-go");
    cluster.run_volcano();
    let team = team(&cluster, "team", Backend::Volcano, "2", "9Gi");
    let mut lost = batchgate_tests::spark::driver_pod(team.name, "lost");
    lost["metadata"]["labels"][names::QUEUE] = "no-such-queue".into();
    let (large, lost) = (team.submit("large"), team.submit_with(&lost, ""));
    team.told(&large, "NeverFits");
    team.told(&lost, "NoSuchQueue");
    cluster.batchgate(&["release"]);
    team.running(&large);
    team.running(&lost);
}
