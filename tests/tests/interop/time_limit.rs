//! Time limits under the real operators. The end-to-end suite has the rest, and `make interop` runs that too.

use batchgate_model::{names, queue::Backend};
use batchgate_tests::{ray, stays, team::SLOW, within};
use serde_json::json;

use crate::{apply, expect_reserved, start_all, state, team};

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
