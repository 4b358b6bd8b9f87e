//! ResourceQuotas under a real kubelet: a driver that has waited shrunk, and one that cannot be given a deadline.

use std::sync::{Arc, Mutex};

use batchgate_api::watch::Event;
use batchgate_model::{
    names,
    object::{self, list, text},
};
use batchgate_tests::{
    eventually, kinds, lock, repository,
    team::{SLOW, Team, is_gated},
    within,
};
use serde_json::{Value, json};

use crate::{
    installation::{Installation, queue_of},
    jobs::Sum,
};

fn cpu(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
}

/// From now on, the names of the pods that are seen with an open gate and no cpu.
fn watch_for_shrunk_releases(team: &Team) -> Arc<Mutex<Vec<String>>> {
    let released = Arc::new(Mutex::new(Vec::new()));
    let (seen, namespace) = (released.clone(), team.name.to_owned());
    team.watch(kinds::POD, move |event| {
        if let Event::Apply(pod) = event
            && object::namespace(&pod) == namespace
            && !is_gated(&pod)
            && cpu(&pod) != "100m"
        {
            lock(&seen).push(object::name(&pod).to_owned());
        }
    });
    released
}

/// As the kubelet has told the container runtime.
#[track_caller]
fn assert_runs_at_its_full_size(team: &Team, job: &Sum) {
    assert_eq!(cpu(&job.driver), "0");
    job.runs();
    let status = team.reread(&job.driver).unwrap()["status"].take();
    let id = text(&status["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
    let container = crate::run(crate::in_node().args(["ctr", "containers", "info", "--spec", id]));
    assert!(
        container.contains(r#""CPU_MILLI=100""#) && container.contains(r#""MEMORY_MIB=896""#),
        "{container}"
    );
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn a_shrunk_driver_runs_at_its_full_size_after_a_crash_and_after_an_uninstall() {
    let batchgate = Installation::new(&queue_of("limited", 100));
    let team = batchgate.team("limited", "builtin");
    let quota = team.limit(&json!({"requests.cpu": "200m"}));
    let released_shrunk = watch_for_shrunk_releases(&team);
    let template = repository().join("tests/jobs/driver-template.yaml");
    let template = format!("spark.kubernetes.driver.podTemplateFile={}", template.display());
    let [first, second, third, mut fourth] =
        ["a", "b", "c", "d"].map(|name| Sum::submit(&team, name, &[&template]));
    first.runs();
    team.told(&fourth.driver, "Queued");

    first.finishes();
    batchgate.kubectl(&["delete", "pods", "--all", "--grace-period=0", "--force", "-n", names::HOME]);
    assert_runs_at_its_full_size(&team, &second);
    team.stays_held(&third.driver);

    // With room for one more job, and no controller to start it.
    batchgate.kubectl(&["scale", "deployment/batchgate-controller", "--replicas=0", "-n", names::HOME]);
    eventually("the controller to go", || batchgate.pods_of("controller").is_empty().then_some(()));
    team.merge(&quota, &json!({"spec": {"hard": {"requests.cpu": "400m"}}}));
    team.until(&quota, "raised", |quota| quota["status"]["hard"]["requests.cpu"] == "400m");
    batchgate.uninstall(&[]);
    assert_runs_at_its_full_size(&team, &third);
    assert!(fourth.output_of_submit().contains("termination reason: CannotResize"));
    let failed = team.reread(&fourth.driver).unwrap();
    assert!(text(&failed["status"]["message"]).contains("its ResourceQuota has no room for it"), "{failed}");
    second.finishes();
    third.finishes();
    assert_eq!(*lock(&released_shrunk), [] as [String; 0]);
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn a_time_limit_stops_a_driver_that_a_quota_of_the_scope_terminating_would_not_take() {
    let batchgate = Installation::new(&queue_of("overtime", 2));
    let team = batchgate.team("overtime", "builtin");
    team.label(names::TIME_LIMIT, "30s");
    let metadata = json!({"name": "short-lived", "namespace": team.name});
    let spec = json!({"scopes": ["Terminating"], "hard": {"pods": "0"}});
    team.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}));
    let mut job = Sum::submit(&team, "endless", &[]);
    job.runs();

    let stopped = within(SLOW, "the kubelet to stop the driver", || {
        let driver = team.reread(&job.driver)?;
        list(&driver["status"]["containerStatuses"])[0]["state"]["terminated"].is_object().then_some(driver)
    });
    assert_eq!(stopped["spec"]["activeDeadlineSeconds"], Value::Null);
    assert_eq!([&stopped["status"]["phase"], &stopped["status"]["reason"]], ["Failed", "TimeLimitReached"]);
    assert!(job.output_of_submit().contains("phase: Failed"));
    eventually("its quota to be free", || {
        team.batchgate(&["status", "-n", team.name]).starts_with("No job").then_some(())
    });
}
