//! The line, moves and time limits where the backend does not matter: several teams, suspended jobs, report mode.

use batchgate_model::{
    names,
    object::{self, label, text},
};
use batchgate_tests::{
    Component, binary, eventually, kinds, ray, spark, stays, succeeded,
    team::{SLOW, is_gated},
    tool, within,
};
use serde_json::{Value, json};

use crate::conformance::{
    Backend,
    job::{Job, Kind},
    steering::{as_user, priority_class, queue, refused},
    tenant::{Tenant, new_team, row, rows},
};

#[test]
fn a_job_sees_another_teams_job_in_its_way_only_if_its_user_may_read_that() {
    let (ours, theirs) =
        (Tenant::new(Backend::Builtin, 7), Tenant::with_no_queue(&crate::CLUSTER, Backend::Builtin));
    ours.keep_strict_order(7);
    theirs.label(names::QUEUE, ours.name);
    Job::submit(&theirs, Kind::Spark, "running", 3).starts();
    Job::submit(&theirs, Kind::Ray, "secret", 6).waits();
    let small = Job::submit(&ours, Kind::Spark, "small", 2).waits();
    let want = format!(
        "2nd in queue {}, behind {}/secret, which needs 6 cpu. 4 of 7 cpu are free",
        ours.name, theirs.name
    );
    assert!(text(&rows(&ours, &[])[0]["reason"]).starts_with(&want));

    for command in [&["status"][..], &["status", small.gang(), "-o", "json"], &["queues"]] {
        let output = as_user(&ours, command);
        assert!(String::from_utf8_lossy(&output.stderr).contains("only this namespace's jobs"));
        let printed = succeeded(output);
        assert!(!printed.contains("secret") && !printed.contains(theirs.name), "{printed}");
        assert!(command == ["queues"] || printed.contains("1st of this namespace's jobs"), "{printed}");
    }
    let subject = json!({"kind": "ServiceAccount", "name": "spark", "namespace": ours.name});
    ours.create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": ours.name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "batchgate-viewer"},
        "subjects": [subject],
    }));
    eventually("a viewer to see the whole line", || {
        succeeded(as_user(&ours, &["status"])).contains(&want).then_some(())
    });
}

#[test]
fn jobs_start_in_the_order_that_was_shown_with_or_without_their_events() {
    let tenant = Tenant::new(Backend::Builtin, 2);
    let (class, first) = (priority_class(&tenant), Job::submit(&tenant, Kind::Spark, "first", 2).starts());
    let submit = |number: u32| {
        let mut driver = spark::driver_pod(tenant.name, &format!("job-{}", 9 - number));
        driver["metadata"]["labels"][names::PRIORITY_CLASS] = if number % 3 == 2 { class } else { "" }.into();
        Job::spark(&tenant, &driver, 2)
    };
    let mut jobs: Vec<_> = (0..8).map(submit).collect::<Vec<_>>().into_iter().map(Job::waits).collect();
    let shown = || {
        rows(&tenant, &[])
            .iter()
            .filter_map(|row| row["position"].as_u64().map(|_| row["gang"].clone()))
            .collect::<Vec<_>>()
    };
    let order = shown();
    tenant.events(tenant.name).iter().for_each(|event| tenant.delete(event));
    assert_eq!((shown(), order.len(), &order[0]), (order.clone(), 8, &json!(jobs[2].gang())));
    first.end("Succeeded");
    for gang in order {
        let next = jobs.remove(jobs.iter().position(|job| job.gang() == gang).unwrap()).starts();
        assert!(jobs.iter().all(Job::is_held));
        next.end("Succeeded");
    }
}

#[test]
fn a_label_edit_names_the_command_and_status_keeps_to_the_queue_in_which_the_job_waits() {
    let tenant = Tenant::new(Backend::Builtin, 3);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let [driver, cluster] =
        [Kind::Spark, Kind::Ray].map(|kind| Job::submit(&tenant, kind, "next", 3).waits());
    for (job, edit) in
        [(&driver, "priority-class=high"), (&cluster, "queue=default"), (&first, "queue=default")]
    {
        let (kind, name) = (text(&job.object["kind"]), object::name(&job.object));
        let arguments =
            ["label", "--overwrite", "-n", tenant.name, kind, name, &format!("batchgate.io/{edit}")];
        let warning = String::from_utf8(tenant.call(&tool("env/bin/kubectl"), &arguments).stderr).unwrap();
        assert!(warning.starts_with("Warning") && warning.contains("batchgate move"), "{warning}");
    }
    cluster.stays_held();
    assert!(rows(&tenant, &[]).iter().all(|row| row["queue"] == tenant.name));

    // Only an admin may edit this mark, and the job then goes where it says.
    tenant.merge(&driver.object, &json!({"metadata": {"labels": {names::QUEUE: "default"}}}));
    let driver = driver.starts();
    row(&tenant, driver.gang(), "moved", |row| row["queue"] == "default");
}

#[test]
fn a_user_who_may_only_read_moves_nothing() {
    let tenant = Tenant::new(Backend::Builtin, 1);
    let job = Job::submit(&tenant, Kind::Spark, "etl", 3);
    job.is_held_with("NeverFits");
    let binding = tenant.get(
        kinds::Kind::new("rbac.authorization.k8s.io/v1", "rolebindings"),
        tenant.name,
        "spark-edit",
    );
    tenant.delete(&binding.unwrap());
    tenant.grant(tenant.name, "list", &[kinds::POD]);
    let user = batchgate_tests::Client::new(&tenant.kubeconfig_of(tenant.name, "spark"));
    eventually("the right to go", || user.try_merge(&job.object, "?dryRun=All", &json!({})).err());
    assert!(
        refused(as_user(&tenant, &["move", "etl-driver", "--queue", "default"])).contains("cannot patch")
    );
    let to_nowhere = tenant.call(&binary(), &["move", "etl-driver", "-n", tenant.name, "--queue", "typo"]);
    assert!(refused(to_nowhere).contains("typo does not exist"));
    job.stays_held();
}

#[test]
fn a_job_that_waits_suspended_is_moved_by_its_labels() {
    let tenant = Tenant::new(Backend::Builtin, 3);
    tenant.limit_cpu(9);
    Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let parked =
        tenant.create(&ray::resource("RayCluster", tenant.name, "parked", &[ray::group("workers", 1)]));
    tenant.told(&parked, "Queued");
    assert_eq!(rows(&tenant, &["parked"])[0]["position"], 1);
    tenant.batchgate(&["move", "parked", "-n", tenant.name, "--queue", "default"]);
    tenant.until(&parked, "resumed", |job| job["spec"]["suspend"] == false);

    let team = crate::team("move-evicted", "kueue");
    team.create_queue(Backend::Kueue, team.name, "other", &json!({"cpu": "9", "memory": "1Ti"}));
    crate::modes::suspended_application(&team);
    let before = team.list(kinds::WORKLOAD, team.name).remove(0);
    team.batchgate(&["move", "evicted", "-n", team.name, "--queue", "other"]);
    let after = team.reread(&before).unwrap();
    assert_eq!((object::uid(&after), text(&after["spec"]["queueName"])), (object::uid(&before), "other"));
}

#[test]
fn a_ray_job_fails_at_its_time_limit_and_a_cluster_has_none() {
    let tenant = Tenant::new(Backend::Builtin, 9);
    tenant.label(names::TIME_LIMIT, "3s");
    let endless = Job::submit(&tenant, Kind::Ray, "endless", 2).starts();
    let job = tenant.create(&ray::resource("RayJob", tenant.name, "train", &[]));
    let cluster = tenant.create(&ray::child(&job, "train-1"));
    let head = tenant.create(&ray::pod(&cluster, "head"));
    tenant.told(&job, "TimeLimitReached");
    tenant.gone(&head);
    let status = &tenant.reread(&job).unwrap()["status"];
    assert_eq!([&status["jobDeploymentStatus"], &status["reason"]], ["Failed", "DeadlineExceeded"]);
    assert_eq!(tenant.reread(&cluster).unwrap()["spec"]["suspend"], true);
    queue(&tenant, |row| row["used"]["cpu"] == "2");
    stays("the cluster runs", || endless.pods.iter().all(|pod| tenant.reread(pod).is_some()));

    // Taking a cluster away from its job does not get it past the limit.
    let job = tenant.create(&ray::resource("RayJob", tenant.name, "disowned", &[]));
    let cluster = tenant.create(&ray::child(&job, "disowned-1"));
    let head = tenant.create(&ray::pod(&cluster, "head"));
    tenant.merge(&cluster, &json!({"metadata": {"ownerReferences": null}}));
    tenant.gone(&head);

    let labelled = |kind, limit: &str| {
        let mut job = ray::resource(kind, tenant.name, "labelled", &[]);
        job["metadata"]["labels"] = json!({names::TIME_LIMIT: limit});
        job
    };
    assert!(
        tenant.warnings_on_apply(&labelled("RayCluster", "1s"), &[]).contains("or a RayJob, can be stopped")
    );
    assert!(tenant.warnings_on_apply(&labelled("RayJob", "1h"), &[]).contains("allows only 3s"));
    assert!(tenant.refusal(&labelled("RayService", "90")).contains("such as 90m"));
}

#[test]
fn the_real_spark_submit_prints_that_its_queue_is_missing_or_too_small() {
    let team = new_team(&crate::CLUSTER, Backend::Builtin);
    let submit =
        team.spark_submit(team.name, "pi", &["--conf=spark.kubernetes.container.image=simulated", spark::PI]);
    let prints = |words: &str| within(SLOW, words, || submit.log().contains(words).then_some(()));
    prints(&format!("pending reason: batchgate: no such queue: {}", team.name));
    team.set_capacity(team.name, &json!({"cpu": 1}));
    prints("pending reason: batchgate: the job can never fit");
    team.set_capacity(team.name, &json!({"cpu": 3}));
    let driver = team.running(&team.first_pod());
    assert!(!is_gated(&driver) && !driver["status"].to_string().contains("batchgate"), "{driver}");
}

#[test]
fn report_mode_shows_each_jobs_demand_and_keeps_the_peak() {
    let tenant = Tenant::new(Backend::Builtin, 5);
    tenant.switch_to_report_mode();
    let mut lost = spark::driver_pod(tenant.name, "lost");
    lost["metadata"]["labels"][names::QUEUE] = format!("{}-typo", tenant.name).into();
    let lost = tenant.submit_with(&lost, "");
    let fine = Job::submit(&tenant, Kind::Spark, "fine", 3).starts();
    let large = Job::submit(&tenant, Kind::Ray, "large", 6).starts();
    let elastic =
        "spark.dynamicAllocation.enabled=true\nspark.dynamicAllocation.shuffleTracking.enabled=true";
    let elastic = tenant.submit_with(&spark::driver_pod(tenant.name, "elastic"), elastic);
    tenant.told_that(&lost, "WouldQueue", "typo does not exist");
    tenant.told_that(&large.object, "WouldQueue", "can never fit");
    tenant.told_that(&elastic, "WouldRefuse", "as 2 pods of cpu 2");

    queue(&tenant, |published| published["quota"]["cpu"] == "5");
    let summary = |row: &Value| json!([row["mode"], row["requests"]["cpu"], row["blocked"]]);
    let shown = |name: &str| summary(&rows(&tenant, &[name])[0]);
    assert_eq!(
        ["fine-driver", "large", "lost-driver", "elastic-driver"].map(shown),
        [("3", false), ("6", true), ("3", true), ("2", true)]
            .map(|(cpu, blocked)| json!(["report", cpu, blocked]))
    );
    assert_eq!(rows(&tenant, &["fine-driver"])[0]["runningPods"], 3);
    let series = format!(
        r#"batchgate_report_demand{{backend="builtin",queue="{0}",namespace="{0}",resource="cpu"}}"#,
        tenant.name
    );
    let controller = tenant.replicas(Component::Controller).remove(0);
    eventually("the controller to count them", || (controller.metric(&series) == 11.0).then_some(()));
    queue(&tenant, |row| row["report"]["since"].is_string());

    large.delete();
    fine.end("Succeeded");
    let row = queue(&tenant, |row| row["report"]["demand"]["cpu"] == "2");
    assert_eq!(
        json!([row["report"]["peak"]["cpu"], row["report"]["jobs"], row["used"]]),
        json!(["11", 1, {}])
    );
    assert!(tenant.batchgate(&["queues", "-n", tenant.name]).contains("cpu 11/5"));
    assert!(tenant.pods().iter().all(|pod| label(pod, names::GANG).is_none()));
}

#[test]
fn a_user_who_may_not_read_the_queues_is_not_told_that_they_are_missing() {
    let tenant = Tenant::new(Backend::Volcano, 5);
    tenant.switch_to_report_mode();
    tenant.submit("etl");
    let shown: Value = serde_json::from_str(&succeeded(as_user(&tenant, &["status", "-o", "json"]))).unwrap();
    assert_eq!(json!([shown[0]["requests"]["cpu"], shown[0]["blocked"]]), json!(["3", false]));
}

#[test]
fn an_evicted_job_does_not_follow_a_label_that_its_namespace_forbids() {
    let team = crate::team("move-forbidden", "kueue");
    let application = crate::modes::suspended_application(&team);
    team.merge(&team.namespace, &json!({"metadata": {"annotations": {names::ALLOWED_QUEUES: ""}}}));
    // The driver's label wins, so it is the one that the webhook checks.
    let edit = json!({
        "metadata": {"labels": {names::QUEUE: "forbidden"}},
        "spec": {"driver": {"labels": {names::QUEUE: team.name}}},
    });
    team.merge(&application, &edit);
    stays("it keeps its queue", || {
        team.list(kinds::WORKLOAD, team.name)[0]["spec"]["queueName"] == team.name
    });
}

#[test]
fn a_running_job_that_waits_for_more_is_named_as_in_the_way() {
    let tenant = Tenant::new(Backend::Builtin, 8);
    Job::submit(&tenant, Kind::Spark, "other", 3).starts();
    let growing = Job::submit(&tenant, Kind::Spark, "growing", 3).starts();
    let mut large = spark::executor_pod(&growing.object, 9);
    large["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3".into();
    tenant.create(&large);
    tenant.told(&growing.object, "Queued");
    let next = Job::submit(&tenant, Kind::Spark, "next", 2).waits();
    let words = "growing-driver, which runs and still needs 3 cpu. 2 of 8 cpu are free";
    row(&tenant, next.gang(), "behind it", |row| text(&row["reason"]).contains(words));
}
