//! Kueue takes its quota back. These tests play Kueue and the operators.

use batchgate_model::{
    names,
    object::{annotation, holds, list, uid},
};
use batchgate_tests::{
    Cluster, eventually, kinds, ray, spark, stays,
    team::{Team, gang},
};
use serde_json::{Value, json};

use crate::{extras::extra, kueue};

pub fn evict(team: &Team, workload: &Value) {
    let mut conditions =
        ["QuotaReserved", "Admitted"].map(|kind| kueue::condition(kind, "True", kind, "")).to_vec();
    conditions.push(kueue::condition("Evicted", "True", "Preempted", "to make room"));
    team.set_status(workload, &json!({"conditions": conditions}));
}

pub fn requeued(team: &Team, workload: &Value) {
    let now = team.until(workload, "requeued", |workload| holds(workload, "Requeued"));
    assert!(
        uid(&now) == uid(workload) && now["status"]["admission"].is_null() && !holds(&now, "QuotaReserved")
    );
}

pub fn readmit(team: &Team, workload: &Value) {
    let mut conditions =
        ["QuotaReserved", "Admitted"].map(|kind| kueue::condition(kind, "True", kind, "")).to_vec();
    conditions.push(kueue::condition("Evicted", "False", "QuotaReserved", ""));
    team.set_status(
        workload,
        &json!({"admission": kueue::admission(workload, &json!({})), "conditions": conditions}),
    );
}

#[test]
fn a_plain_driver_ends_failed_with_the_reason_whether_or_not_it_has_a_node() {
    let team = crate::team("evict-plain", "kueue");
    let mut unplaceable = spark::driver_pod(team.name, "unplaceable");
    unplaceable["spec"]["nodeSelector"] = json!({"pool": "none"});
    for driver in [team.submit("running"), team.submit_with(&unplaceable, "")] {
        let workload = kueue::admit(&team, &driver);
        let executor = team.running(&team.create(&spark::executor_pod(&driver, 1)));
        team.released(&driver);
        evict(&team, &workload);

        let failed = team.until(&driver, "failed", |driver| driver["status"]["phase"] == "Failed");
        assert_eq!(failed["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 143);
        assert!(
            list(&failed["status"]["conditions"])
                .iter()
                .any(|condition| condition["message"].to_string().contains("to make room"))
        );
        assert!(team.told(&driver, "Evicted").contains("to make room"));
        team.until(&workload, "finished", |workload| holds(workload, "Finished"));
        assert!(team.reread(&executor).is_none());
    }
}

#[test]
fn a_spark_application_is_suspended_and_resumes_with_the_same_workload() {
    let team = crate::team("evict-operator", "kueue");
    let application = team.create(&team.application("etl", &json!({})));
    let first = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = kueue::admit(&team, &first);
    team.running(&first);
    evict(&team, &workload);

    let suspended = team.until(&application, "suspended", |job| job["spec"]["suspend"] == true);
    assert_eq!(annotation(&suspended, names::SUSPENDED), Some(gang(&first)));
    stays("the quota is held while the driver runs", || {
        team.reread(&workload).is_some_and(|now| holds(&now, "QuotaReserved"))
    });
    team.delete(&first);
    requeued(&team, &workload);
    team.told(&application, "Queued");

    readmit(&team, &workload);
    let resumed = team.until(&application, "resumed", |job| job["spec"]["suspend"] == false);
    assert_eq!(annotation(&resumed, names::SUSPENDED), None);
    let state = |state: &str| {
        team.set_status(&application, &json!({"driverInfo": {}, "applicationState": {"state": state}}))
    };
    let submitting = state("RESUMING");
    team.label(names::QUEUE, "relabelled");
    let second = team.running(&team.submit_with(&team.operators_driver(&application, "2"), ""));
    assert_eq!(second["metadata"]["labels"][names::QUEUE], team.name);
    assert_eq!(team.list(kinds::WORKLOAD, team.name).iter().map(uid).collect::<Vec<_>>(), [uid(&workload)]);

    // The real operator submits a second time, and fails the job, if it is written to meanwhile.
    stays("the job is not written to", || team.reread(&application).as_ref() == Some(&submitting));
    state("SUBMITTED");
    team.until(&application, "rid of our marks", |job| {
        !job["metadata"]["annotations"].to_string().contains("batchgate")
    });
}

#[test]
fn an_evicted_job_does_not_wait_on_with_a_class_that_has_since_been_forbidden() {
    let team = crate::team("evict-class", "kueue");
    team.kubectl(&["create", "priorityclass", team.name, "--value=100"]);
    let spec = json!({"batchSchedulerOptions": {"priorityClassName": team.name}});
    let application = team.create(&team.application("etl", &spec));
    let first = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = kueue::admit(&team, &first);
    team.running(&first);
    team.merge(&team.namespace, &json!({"metadata": {"annotations": {names::ALLOWED_PRIORITY_CLASSES: ""}}}));
    evict(&team, &workload);
    team.until(&application, "suspended", |job| job["spec"]["suspend"] == true);
    team.delete(&first);

    team.gone(&workload);
    team.until(&application, "resumed", |job| job["spec"]["suspend"] != true);
    let second = team.submit_with(&team.operators_driver(&application, "2"), "");
    team.told(&application, "PriorityClassForbidden");
    team.stays_held(&second);
    assert_eq!(team.list(kinds::WORKLOAD, team.name), [] as [Value; 0]);
}

#[test]
fn a_job_that_we_suspended_is_let_go_if_its_workload_is_deleted() {
    let team = crate::team("evict-lost", "kueue");
    let mut job = ray::resource("RayJob", team.name, "score", &[]);
    job["spec"]["shutdownAfterJobFinishes"] = true.into();
    let job = team.create(&job);
    let cluster = team.create(&ray::child(&job, "score-abc"));
    let head = team.create(&ray::pod(&cluster, "head"));
    let workload = kueue::admit(&team, &head);
    team.running(&head);
    evict(&team, &workload);
    team.until(&job, "suspended", |job| job["spec"]["suspend"] == true);
    team.delete(&cluster);
    requeued(&team, &workload);

    // Its user has resumed this one by hand, and the operator is submitting it.
    let busy = team.create(&team.application("busy", &json!({})));
    team.set_status(&busy, &json!({"driverInfo": {}, "applicationState": {"state": "RESUMING"}}));
    let ours = json!({names::SUSPENDED: "lost"});
    let busy = team.merge(&busy, &json!({"metadata": {"labels": ours, "annotations": ours}}));

    team.delete(&workload);
    team.until(&job, "resumed", |job| job["spec"]["suspend"] != true);
    // A sweep looks at SparkApplications before RayJobs, so the one that resumed `job` saw this too.
    assert_eq!(team.reread(&busy), Some(busy));
}

#[test]
fn evicting_an_extra_stops_its_pod_and_evicting_the_first_stops_the_cluster() {
    let team = crate::team("evict-ray", "kueue");
    let cluster = crate::ray::cluster(&team, 0);
    let head = team.create(&ray::pod(&cluster, "head"));
    let workload = kueue::admit(&team, &head);
    team.running(&head);
    crate::ray::scale(&team, &cluster, 2);
    let workers = [(); 2].map(|()| team.create(&ray::pod(&cluster, "workers")));
    let extras = workers.each_ref().map(|worker| kueue::admit_to(&team, &extra(&team, worker), &json!({})));
    workers.iter().for_each(|worker| drop(team.running(worker)));

    evict(&team, &extras[0]);
    team.gone(&workers[0]);
    team.gone(&extras[0]);
    assert!(team.told(&cluster, "Evicted").starts_with("Stopping pod ray-"));
    team.running(&workers[1]);

    evict(&team, &workload);
    [&head, &workers[1], &extras[1]].into_iter().for_each(|object| team.gone(object));
    requeued(&team, &workload);
    team.label(names::BACKEND, "builtin");
    let back = team.create(&ray::pod(&cluster, "head"));
    team.stays_held(&back);
    let resized = team.until(&workload, "resized", |now| {
        list(&now["spec"]["podSets"]).len() == 2 && uid(now) == uid(&workload)
    });
    readmit(&team, &resized);
    team.running(&back);
}

#[test]
fn an_interactive_ray_job_that_kuberay_would_not_suspend_has_its_pods_deleted() {
    let team = crate::team("evict-interactive", "kueue");
    let mut job = ray::resource("RayJob", team.name, "explore", &[]);
    job["spec"]["shutdownAfterJobFinishes"] = true.into();
    job["spec"]["submissionMode"] = "InteractiveMode".into();
    let job = team.set_status(&team.create(&job), &json!({"jobDeploymentStatus": "Waiting"}));
    let head = team.create(&ray::pod(&team.create(&ray::child(&job, "explore-abc")), "head"));
    let workload = kueue::admit(&team, &head);
    team.running(&head);
    evict(&team, &workload);
    team.gone(&head);
    requeued(&team, &workload);
    assert_eq!(team.reread(&job), Some(job));
}

#[test]
fn under_an_operator_that_cannot_suspend_the_driver_ends_failed() {
    let cluster = Cluster::start("e2e-old-operator");
    cluster.install_crds(&["kueue", "spark-operator"]);
    let team = Team::on(&cluster, "team", "kueue");
    let application = team.create(&team.application("etl", &json!({})));

    // As before spark-operator 2.4, the schema does not know `suspend`, so the API server drops it.
    let known = json!({"type": {"type": "string"}, "sparkVersion": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": known}}});
    let version = json!({
        "name": "v1beta2",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": schema},
    });
    let crd =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/sparkapplications.sparkoperator.k8s.io";
    team.send("PATCH", crd, &json!({"spec": {"versions": [version]}})).unwrap();
    eventually("the schema to count", || {
        let patched = team.try_merge(&application, "?dryRun=All", &json!({"spec": {"suspend": true}}));
        patched.ok().filter(|job| job["spec"]["suspend"].is_null())
    });

    let driver = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = kueue::admit(&team, &driver);
    team.running(&driver);
    evict(&team, &workload);
    team.until(&driver, "failed", |driver| driver["status"]["phase"] == "Failed");
    team.until(&workload, "finished", |workload| holds(workload, "Finished"));
    assert_eq!(annotation(&team.reread(&application).unwrap(), names::SUSPENDED), None);
}
