//! Time limits and deadlines under the real operators. The end-to-end suite has the rest, and `make interop` runs that too.

use batchgate_model::{
    kind::suspension::is_suspended,
    names,
    object::{self, text},
    queue::{Backend, kueue},
};
use batchgate_tests::{eventually, kinds, ray, stays, team::SLOW, within};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{apply, expect_reserved, running_pods, start, start_all, state, team, workloads};

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_ray_job_and_a_spark_application_fail_at_their_limits_and_stay_failed() {
    for backend in [Backend::Kueue, Backend::Volcano] {
        let cluster = start_all("time-limit", backend);
        let team = team(&cluster, "limited", backend, "9", "16Gi");
        team.label(names::TIME_LIMIT, "10s");
        let mut application = team.pi("pi");
        application["spec"]["image"] = "simulated".into();
        application["metadata"]["labels"] = json!({"kueue.x-k8s.io/max-exec-time-seconds": "8"});
        let application = apply(&team, &application);
        let jobs = [("kept", false), ("shut-down", true)].map(|(name, shuts_down)| {
            let mut job = ray::resource("RayJob", team.name, name, &[ray::group("workers", 1)]);
            job["spec"]["shutdownAfterJobFinishes"] = shuts_down.into();
            apply(&team, &job)
        });

        within(SLOW, "the application to fail", || (state(&team, &application) == "FAILED").then_some(()));
        team.told_that(&application, "TimeLimitReached", "8s");
        jobs.iter().for_each(|job| _ = team.told_that(job, "TimeLimitReached", "10s"));
        expect_reserved(&team, backend, "nothing");
        let has_failed = |job| team.reread(job).unwrap()["status"]["jobDeploymentStatus"] == "Failed";
        (0..5).for_each(|_| stays("the jobs have failed", || jobs.iter().all(has_failed)));
        assert_eq!(team.reread(&application).unwrap()["spec"]["suspend"].as_bool(), None);
        assert!(team.batchgate(&["status", "-n", team.name]).starts_with("No job"));
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_ray_jobs_deadline_counts_from_its_start() {
    const DEADLINE: u32 = 15;
    for backend in Backend::ALL {
        let cluster = start(&format!("deadline-{backend}"));
        cluster.run_kuberay(&[]);
        cluster.run_backend(backend);
        let team = team(&cluster, "deadline", backend, "2", "16Gi");
        let first =
            apply(&team, &ray::resource("RayCluster", team.name, "first", &[ray::group("workers", 1)]));
        let first_pods = running_pods(&team, 2);

        // The second is resumed by its user, so its cluster comes, and it has to be parked again.
        let parked = apply(&team, &ray::job_with_deadline(team.name, "parked", DEADLINE));
        let mut resumed = ray::job_with_deadline(team.name, "resumed", DEADLINE);
        resumed["spec"]["suspend"] = true.into();
        let resumed = team.merge(&apply(&team, &resumed), &json!({"spec": {"suspend": false}}));
        // This one cannot be parked. Its failure shows that the others have waited for longer than their deadline.
        let mut kept = ray::job_with_deadline(team.name, "kept", DEADLINE + 3);
        kept["spec"]["shutdownAfterJobFinishes"] = false.into();
        let kept = apply(&team, &kept);
        let with_status = |job: &Value, status: &str| {
            within(SLOW, &format!("{} to be {status}", object::name(job)), || {
                team.reread(job).filter(|job| job["status"]["jobDeploymentStatus"] == status)
            })
        };
        with_status(&kept, "Failed");
        let shown = team.batchgate(&["status", "-n", team.name, "kept"]);
        assert!(shown.contains(": Failed in") && shown.contains("it stays in its queue"), "{shown}");
        for job in [&parked, &resumed] {
            assert!(is_suspended(&with_status(job, "Suspended")));
        }

        let freed = Timestamp::now().as_second();
        team.delete(&kept);
        team.delete(&first);
        for pod in &first_pods {
            batchgate_tests::burst::delete(&team, pod);
        }
        // Nothing runs in these pods, so each job ends at its deadline, and that lets the other start.
        for job in [&parked, &resumed] {
            let status = with_status(job, "Failed")["status"].take();
            let [start, end] = ["startTime", "endTime"]
                .map(|key| text(&status[key]).parse::<Timestamp>().unwrap().as_second());
            assert_eq!(status["reason"], "DeadlineExceeded");
            assert!(start >= freed && end - start >= DEADLINE.into(), "{status}");
            team.told(job, "Admitted");
        }
        within(SLOW, "the queue to be empty", || {
            team.batchgate(&["status", "-n", team.name]).starts_with("No job").then_some(())
        });
        let shown = team.batchgate(&["status", "-n", team.name, "parked"]);
        assert!(shown.contains(": Failed in") && shown.contains("DeadlineExceeded"), "{shown}");
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_ray_job_with_a_deadline_is_counted_once_where_kueue_or_kuberay_reserves_for_it() {
    for backend in [Backend::Kueue, Backend::Volcano] {
        let cluster = start(&format!("deadline-claimed-{backend}"));
        let is_on_kueue = backend == Backend::Kueue;
        if is_on_kueue {
            cluster.run_kuberay(&[]);
            cluster.run_backend(backend);
        } else {
            cluster.run_backend(backend);
            cluster.run_kuberay(&["--batch-scheduler=volcano"]);
        }
        // The queue has room for it only once.
        let team = team(&cluster, "claimed", backend, "2", "16Gi");
        let mut job = ray::job_with_deadline(team.name, "train", 600);
        let queue_label = if is_on_kueue { kueue::QUEUE_LABEL } else { "volcano.sh/queue-name" };
        job["metadata"]["labels"] = json!({queue_label: team.name});
        let job = apply(&team, &job);

        running_pods(&team, 2);
        eventually("one reservation, which is not ours", || {
            let all = if is_on_kueue { workloads(&team) } else { team.list(kinds::POD_GROUP, team.name) };
            (all.len() == 1 && object::label(&all[0], names::GANG).is_none()).then_some(())
        });
        team.until(&job, "without our marks", |job| object::annotation(job, names::PARKED).is_none());
    }
}
