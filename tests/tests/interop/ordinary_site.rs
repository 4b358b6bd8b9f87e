//! Real Spark and the real operators, with dynamic allocation and under a ResourceQuota.

use std::{fs, time::Duration};

use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{self, label},
    queue::Backend,
};
use batchgate_tests::{
    burst::{self, Launcher},
    eventually, kinds, spark,
    team::SLOW,
    within,
};
use serde_json::{Value, json};

use crate::{apply, running_pods, start, start_all, state, team};

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn real_spark_grows_gives_executors_back_to_a_waiting_job_and_ends_with_the_right_answer() {
    for backend in [Backend::Builtin, Backend::Kueue] {
        let cluster = start(&format!("elastic-{backend}"));
        cluster.run_backend(backend);
        let team = team(&cluster, "elastic", backend, "4", "16Gi");
        team.label(names::DYNAMIC_ALLOCATION, "allow");
        let [jar, go_on] = ["sum.jar", "go-on"].map(|name| cluster.folder().join(name));
        spark::compile("SumWhenTold.java", &jar);
        let arguments = [
            "--driver-memory=512m",
            "--executor-memory=512m",
            "--conf=spark.dynamicAllocation.enabled=true",
            "--class=SumWhenTold",
            &format!("local://{}", jar.display()),
            &go_on.to_string_lossy(),
        ];
        let mut submit = team.spark_submit(team.name, "sum", &arguments);
        let driver = running_pods(&team, 4)
            .into_iter()
            .find(|pod| label(pod, "spark-role") == Some("driver"))
            .unwrap();
        let log = || team.pod_log(team.name, object::name(&driver));
        within(SLOW, "three executors to register", || {
            (log().matches("Registered executor").count() >= 3).then_some(())
        });

        let next = team
            .running(&team.submit_with(&spark::driver_pod(team.name, "next"), "spark.executor.instances=1"));
        let executor = team.running(&team.create(&spark::executor_pod(&next, 1)));
        running_pods(&team, 4);
        [&executor, &next].into_iter().for_each(|pod| team.end(pod, "Succeeded"));
        fs::write(&go_on, "").unwrap();
        within(SLOW, "spark-submit to end", || submit.exit_code());
        assert!(log().contains("The sum is 780"), "{}", log());
        assert_eq!(team.reread(&driver).unwrap()["status"]["phase"], "Succeeded");
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn the_real_operators_finish_twenty_jobs_each_under_a_quota_equal_to_their_queue() {
    let cluster = start_all("quota", Backend::Kueue);
    let [sparks, rays] = ["spark", "ray"].map(|name| team(&cluster, name, Backend::Kueue, "6", "64Gi"));
    [&sparks, &rays].into_iter().for_each(|team| drop(team.limit_cpu(6)));
    let application = |number| {
        let mut job = sparks.pi(&format!("job-{number}"));
        job["spec"]["image"] = "simulated".into();
        job["spec"]["executor"]["instances"] = 2.into();
        job
    };
    apply(&sparks, &application(10));
    let waiting: Value = (11..30).map(application).collect();
    fs::write(
        cluster.folder().join("jobs.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": waiting}).to_string(),
    )
    .unwrap();
    cluster.kubectl(&["apply", "-f", "jobs.json"]);
    let last = application(29);
    eventually("the last job to be suspended", || (state(&sparks, &last) == "SUSPENDED").then_some(()));
    let generation = sparks.reread(&last).unwrap()["metadata"]["generation"].take();
    assert_eq!(cluster.kubectl(&["apply", "-f", "jobs.json"]).matches(" unchanged\n").count(), 19);
    sparks.until(&last, "as it was", |now| is_suspended(now) && now["metadata"]["generation"] == generation);
    (10..30).for_each(|number| {
        drop(apply(&rays, &burst::manifest(&rays, Launcher::RayJob, &format!("job-{number}"))))
    });

    // Nothing runs in these pods, so the test plays the drivers, and deletes a RayJob once its cluster is up.
    within(Duration::from_secs(900), "all jobs to finish", || {
        let is_running = |pod: &&Value| pod["status"]["phase"] == "Running" && !object::is_terminating(pod);
        let pods = sparks.pods();
        for driver in pods.iter().filter(is_running).filter(|pod| label(pod, "spark-role") == Some("driver"))
        {
            let own: Vec<_> = pods
                .iter()
                .filter(|pod| object::controller(pod).is_some_and(|owner| owner.uid == object::uid(driver)))
                .collect();
            for number in own.len() as u32..2 {
                let mut executor = spark::executor_pod(driver, number);
                executor["spec"]["containers"][0]["resources"]["requests"]["memory"] = "896Mi".into();
                sparks.create(&executor);
            }
            if own.iter().copied().filter(is_running).count() == 2 {
                own.iter().for_each(|pod| sparks.delete(pod));
                let ended = json!({"name": "spark-kubernetes-driver", "image": "a", "state": {"terminated": {"exitCode": 0}}});
                sparks.set_status(driver, &json!({"phase": "Succeeded", "containerStatuses": [ended]}));
            }
        }
        let (ray_jobs, pods) = (rays.list(kinds::RAY_JOB, rays.name), rays.pods());
        for job in &ray_jobs {
            let is_its =
                |pod: &&Value| label(pod, "ray.io/cluster") == job["status"]["rayClusterName"].as_str();
            if pods.iter().filter(is_running).filter(is_its).count() == 3 && !object::is_terminating(job) {
                rays.delete(job);
            }
        }
        let states = sparks
            .list(kinds::SPARK_APPLICATION, sparks.name)
            .into_iter()
            .map(|job| job["status"]["applicationState"].clone());
        let states: Vec<_> = states
            .inspect(|said| assert!(!object::text(&said["state"]).contains("FAIL"), "{said}"))
            .collect();
        (ray_jobs.is_empty() && states.iter().filter(|said| said["state"] == "COMPLETED").count() == 20)
            .then_some(())
    });
}
