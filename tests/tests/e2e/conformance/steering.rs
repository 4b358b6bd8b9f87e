//! Seeing the line and steering it: `status`, `queues`, `move`, pausing and time limits.

use std::process::Output;

use batchgate_model::{
    names,
    object::{self, label, text},
};
use batchgate_tests::{binary, eventually, kinds, ray, spark, succeeded};
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    players::idle_queue,
    tenant::{Tenant, row, rows},
};

on_every_backend!(for Spark and Ray:
    a_user_moves_a_waiting_job_to_an_allowed_queue,
    a_job_that_is_moved_up_is_shown_first_and_starts_first,
);
on_every_backend!(
    a_job_gets_no_class_that_its_namespace_could_not_give_a_pod,
    a_queue_shows_its_use_and_its_demand_and_a_time_limit_gives_the_next_job_a_start,
    a_spark_job_fails_at_its_time_limit_and_the_next_one_starts,
    a_paused_queue_reads_as_paused,
    kubectl_warns_of_a_queue_that_is_missing_or_too_small,
);

pub fn queue(tenant: &Tenant, test: impl Fn(&Value) -> bool) -> Value {
    eventually("the queue's row", || {
        let printed = tenant.batchgate(&["queues", "-o", "json", "-n", tenant.name]);
        println!("queues shows {printed}");
        serde_json::from_str::<Vec<Value>>(&printed)
            .unwrap()
            .into_iter()
            .find(|row| row["name"] == tenant.name && test(row))
    })
}

pub fn priority_class(tenant: &Tenant) -> &str {
    let metadata = json!({"name": tenant.name});
    tenant.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 100}));
    let spec = json!({"priorityClassName": tenant.name, "containers": [{"name": "a", "image": "a"}]});
    let metadata = json!({"name": "probe", "namespace": tenant.name});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    eventually("the API server to know the class", || {
        let refusal = tenant.try_create(&pod, "&dryRun=All").err();
        refusal.is_none_or(|refusal| !refusal.to_string().contains("no PriorityClass")).then_some(())
    });
    tenant.name
}

/// Gives the namespace a ResourceQuota that allows no pod of this class.
pub fn forbid_class(tenant: &Tenant, class: &str) -> Value {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    tenant.create(&json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "classes", "namespace": tenant.name},
        "spec": {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}},
    }))
}

/// As a user who may edit only what is in this namespace.
pub fn as_user(tenant: &Tenant, arguments: &[&str]) -> Output {
    let kubeconfig = tenant.kubeconfig_of(tenant.name, "spark");
    tenant.call(
        &binary(),
        &[arguments, &["-n", tenant.name, "--kubeconfig", &kubeconfig.to_string_lossy()]].concat(),
    )
}

#[track_caller]
pub fn refused(output: Output) -> String {
    let error = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{error}");
    error
}

fn with_limit<'a>(tenant: &'a Tenant, name: &str, key: &str, limit: &str) -> Job<'a> {
    let mut driver = spark::driver_pod(tenant.name, name);
    driver["metadata"]["labels"][key] = limit.into();
    Job::spark(tenant, &driver, 3)
}

fn a_user_moves_a_waiting_job_to_an_allowed_queue(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let idle = idle_queue(tenant.name);
    tenant.create_queue_in(backend, tenant.name, &idle, &idle, &json!({"cpu": "8", "memory": "1Ti"}));
    tenant.merge(&tenant.namespace, &json!({"metadata": {"annotations": {names::ALLOWED_QUEUES: idle}}}));
    ["get", "patch"].into_iter().for_each(|verb| tenant.grant(tenant.name, verb, &[kinds::RAY_CLUSTER]));
    let first = Job::submit(&tenant, kind, "first", 3).starts();
    let next = Job::submit(&tenant, kind, "next", 3).waits();
    let move_to =
        |job: &Job, queue: &str| as_user(&tenant, &["move", object::name(&job.object), "--queue", queue]);

    assert!(refused(move_to(&next, "default")).contains("allowed-queues does not list it"));
    assert!(refused(move_to(&first, &idle)).contains("only a job that waits"));
    // What the command would refuse, the controller refuses too.
    tenant.merge(
        &next.pods[0],
        &json!({"metadata": {"annotations": {names::MOVE: r#"{"queue": "default"}"#}}}),
    );
    tenant.told_that(&next.object, "NotMoved", "does not list it");
    assert!(next.is_held());

    assert!(succeeded(move_to(&next, &idle)).contains(" moved. "));
    let next = next.starts();
    tenant.told_that(&next.object, "Moved", &idle);
    assert!(
        next.pods
            .iter()
            .chain([&tenant.reread(&next.object).unwrap()])
            .all(|pod| label(pod, names::QUEUE) == Some(&idle))
    );
    row(&tenant, next.gang(), "running in its new queue", |row| {
        row["state"] == "Running" && row["queue"] == idle
    });
    queue(&tenant, |row| row["used"]["cpu"] == "3" && row["waitingJobs"] == 0);
}

fn a_job_that_is_moved_up_is_shown_first_and_starts_first(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let first = Job::submit(&tenant, kind, "first", 3).starts();
    let [older, urgent] = ["older", "urgent"].map(|name| Job::submit(&tenant, kind, name, 3).waits());
    let line =
        || rows(&tenant, &[]).iter().map(|row| json!([row["gang"], row["position"]])).collect::<Value>();
    assert_eq!(line(), json!([[first.gang(), null], [older.gang(), 1], [urgent.gang(), 2]]));

    let move_up = |class| {
        tenant.call(&binary(), &["move", urgent.gang(), "-n", tenant.name, "--priority-class", class])
    };
    assert!(refused(move_up("none")).contains(r#"priority class "none" does not exist"#));
    // Kueue would stop the first job for the urgent one.
    if backend == Backend::Kueue {
        tenant.merge(
            &cluster_queue(&tenant),
            &json!({"spec": {"preemption": {"withinClusterQueue": "Never"}}}),
        );
    }
    succeeded(move_up(priority_class(&tenant)));
    assert_eq!(line(), json!([[first.gang(), null], [urgent.gang(), 1], [older.gang(), 2]]));
    let behind = format!("behind {}/{}", tenant.name, object::name(&urgent.object));
    row(&tenant, older.gang(), "behind it", |row| text(&row["reason"]).contains(&behind));

    first.end("Succeeded");
    urgent.starts();
    older.stays_held();
}

fn a_job_gets_no_class_that_its_namespace_could_not_give_a_pod(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    let high = priority_class(&tenant);
    let labelled = |mut object: Value, class: &str| {
        object["metadata"]["labels"][names::PRIORITY_CLASS] = class.into();
        object
    };
    let driver = |name: &str, class: &str| labelled(spark::driver_pod(tenant.name, name), class);
    let cluster =
        |name: &str, class: &str| labelled(ray::resource("RayCluster", tenant.name, name, &[]), class);
    let first = Job::spark(&tenant, &driver("first", high), 3).starts();
    let earlier = tenant.create(&cluster("earlier", high));
    let next = Job::submit(&tenant, Kind::Spark, "next", 3).waits();
    forbid_class(&tenant, high);

    for (class, why) in [
        ("system-node-critical", "that class is for the cluster's own pods"),
        (names::COMPONENT_CLASS, "that class is for batchgate's own pods"),
        (high, "ResourceQuota classes allows no pod of that class in this namespace"),
    ] {
        let want = format!("is {class:?}: {why}; choose another class, or remove it");
        let on_move = refused(as_user(&tenant, &["move", next.gang(), "--priority-class", class]));
        for refusal in
            [tenant.refusal(&driver("new", class)), tenant.refusal(&cluster("new", class)), on_move]
        {
            assert!(refusal.contains(&want), "{refusal}");
        }
    }
    // A job that had the class before the quota came can still be edited.
    tenant.merge(&earlier, &json!({"metadata": {"labels": {"team": "a"}}}));
    let raised = tenant.try_merge(&earlier, "", &labelled(json!({}), "system-cluster-critical"));
    assert!(raised.is_err_and(|error| error.to_string().contains("the cluster's own pods")));
    // One that runs with it still gets an executor replaced.
    tenant.end(&first.pods[1], "Failed");
    tenant.running(&tenant.create(&spark::executor_pod(&first.object, 3)));
}

#[test]
fn a_parked_job_whose_class_is_taken_off_the_list_waits_until_it_is_moved_to_another() {
    let tenant = Tenant::new(Backend::Builtin, 20);
    tenant.limit_cpu(3);
    let (high, low) = (priority_class(&tenant), format!("{}-low", tenant.name));
    tenant.kubectl(&["create", "priorityclass", &low, "--value=1"]);
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    let mut cluster = ray::resource("RayCluster", tenant.name, "fit", &[]);
    cluster["metadata"]["labels"][names::PRIORITY_CLASS] = high.into();
    let cluster = tenant.create(&cluster);
    tenant.merge(
        &tenant.namespace,
        &json!({"metadata": {"annotations": {names::ALLOWED_PRIORITY_CLASSES: low}}}),
    );

    first.end("Succeeded");
    tenant.told_that(&cluster, "PriorityClassForbidden", &format!("does not list it; choose from {low}"));
    assert_eq!(tenant.reread(&cluster).unwrap()["spec"]["suspend"], true);
    let edit = json!({"metadata": {"labels": {names::PRIORITY_CLASS: "other"}}});
    assert!(
        tenant
            .try_merge(&cluster, "", &edit)
            .is_err_and(|error| error.to_string().contains("does not list it"))
    );

    tenant.batchgate(&["move", "fit", "-n", tenant.name, "--priority-class", &low]);
    tenant.until(&cluster, "resumed", |cluster| cluster["spec"]["suspend"] != true);
}

fn cluster_queue(tenant: &Tenant) -> Value {
    tenant.get(tenant.kueue_kind("clusterqueues"), "", tenant.name).expect("the ClusterQueue")
}

fn a_queue_shows_its_use_and_its_demand_and_a_time_limit_gives_the_next_job_a_start(backend: Backend) {
    let tenant = Tenant::new(backend, 4);
    with_limit(&tenant, "first", names::TIME_LIMIT, "2h").starts();
    let [next, last] = ["next", "last"].map(|name| Job::submit(&tenant, Kind::Spark, name, 3).waits());

    let shown = row(&tenant, next.gang(), "first in line", |row| row["position"] == 1);
    let (is_ours, on_kueue) = (backend == Backend::Builtin, backend == Backend::Kueue);
    assert_eq!(
        json!([
            shown["order"],
            shown["short"],
            shown["behind"],
            shown["clusterQueue"],
            shown["heldPods"],
            shown["blocked"]
        ]),
        json!([
            if is_ours { "exact" } else { "estimated" }, {"cpu": "2"}, format!("{}/first-driver", tenant.name),
            on_kueue.then_some(tenant.name), 1, false,
        ])
    );
    assert!(
        text(&shown["reason"]).contains("It needs 3 cpu. 1 of 4 cpu are free, a shortfall of 2 cpu."),
        "{shown}"
    );
    let latest: k8s_openapi::jiff::Timestamp = text(&shown["expectedStart"]["latest"]).parse().unwrap();
    let minutes = latest.duration_since(object::created(&next.object).unwrap()).as_mins();
    assert!((115..125).contains(&minutes), "{shown}");
    assert_eq!(row(&tenant, last.gang(), "second", |row| row["position"] == 2)["expectedStart"], Value::Null);

    let shown = queue(&tenant, |row| row["waitingJobs"] == 2);
    assert_eq!(
        json!([
            shown["backend"],
            shown["state"],
            shown["quota"]["cpu"],
            shown["used"]["cpu"],
            shown["demand"]["cpu"],
            shown["runningJobs"]
        ]),
        json!([backend.name(), "Open", "4", "3", "6", 1])
    );
    assert!(
        shown["oldestWaitSeconds"].is_i64()
            && tenant.batchgate(&["queues", "-n", tenant.name]).contains("cpu 3/4")
    );
    let of_team =
        format!(r#"{{backend="{backend}",queue="{0}",namespace="{0}",resource="cpu"}}"#, tenant.name);
    eventually("the metrics to agree", || {
        let leader = tenant.leader()?;
        (["used", "demand"].map(|what| leader.metric(&format!("batchgate_queue_{what}{of_team}")))
            == [3.0, 6.0])
        .then_some(())
    });
}

fn a_spark_job_fails_at_its_time_limit_and_the_next_one_starts(backend: Backend) {
    let tenant = Tenant::new(backend, 3);
    tenant.label(names::TIME_LIMIT, "1h");
    let first = Job::submit(&tenant, Kind::Spark, "first", 3).starts();
    // Its clock must not run while it waits.
    let ours = with_limit(&tenant, "ours", names::TIME_LIMIT, "2s").waits();
    let kueues = with_limit(&tenant, "kueues", "kueue.x-k8s.io/max-exec-time-seconds", "2").waits();
    (0..2).for_each(|_| ours.stays_held());
    assert_eq!(row(&tenant, first.gang(), "running", |_| true)["timeLimitSeconds"], 3600);
    first.end("Succeeded");
    for job in [ours, kueues] {
        tenant.told_that(&job.object, "TimeLimitReached", "its time limit of 2s");
        let driver = tenant.until(&job.object, "failed", |pod| pod["status"]["phase"] == "Failed");
        assert!(
            driver["spec"]["nodeName"].is_string()
                && driver["status"].to_string().contains("time limit of 2s"),
            "{driver}"
        );
        eventually("status to give the reason", || {
            let shown = rows(&tenant, &[job.gang()]).remove(0);
            (shown["state"] == "Failed" && text(&shown["reason"]).contains("time limit")).then_some(())
        });
    }
    Job::submit(&tenant, Kind::Spark, "last", 3).starts();
}

fn a_paused_queue_reads_as_paused(backend: Backend) {
    // The played backends admit nothing until the queue is opened.
    let tenant = Tenant::with_no_queue(&crate::CLUSTER, backend);
    tenant.create_queue(backend, tenant.name, tenant.name, &json!({"cpu": "3", "memory": "1Ti"}));
    let set_paused = |paused: bool| match backend {
        Backend::Builtin => {
            tenant.configure("queues", tenant.name, json!({"capacity": {"cpu": 4}, "paused": paused}))
        }
        Backend::Kueue => {
            let spec = json!({"stopPolicy": if paused { "Hold" } else { "None" }});
            tenant.merge(&cluster_queue(&tenant), &json!({"spec": spec}));
        }
        Backend::Volcano => close_on_volcano(&tenant, paused),
    };
    set_paused(true);
    eventually("the queue to be paused", || {
        let printed = tenant.call(&binary(), &["queues", tenant.name]).stdout;
        String::from_utf8_lossy(&printed).contains("Paused").then_some(())
    });
    let job = Job::submit(&tenant, Kind::Spark, "etl", 3);
    assert!(job.is_held_with("Paused").contains(&format!("queue {} is paused", tenant.name)));
    row(&tenant, job.gang(), "paused", |row| {
        row["blocked"] == true && text(&row["reason"]).contains("is paused")
    });
    queue(&tenant, |row| row["state"] == "Paused" && row["waitingJobs"] == 1);
    set_paused(false);
    tenant.open_queue(3);
    job.starts();
}

/// The real Volcano is sent a Command, as by its own `vcctl`.
fn close_on_volcano(tenant: &Tenant, closes: bool) {
    let queue = tenant.get(kinds::VOLCANO_QUEUE, "", tenant.name).expect("the Queue");
    if !crate::has_real_backends() {
        tenant.set_status(&queue, &json!({"state": if closes { "Closed" } else { "Open" }}));
        return;
    }
    tenant.create(&json!({
        "apiVersion": "bus.volcano.sh/v1alpha1",
        "kind": "Command",
        "metadata": {"generateName": "queue-", "namespace": "default"},
        "target": spark::controller(&queue),
        "action": if closes { "CloseQueue" } else { "OpenQueue" },
    }));
}

fn kubectl_warns_of_a_queue_that_is_missing_or_too_small(backend: Backend) {
    let tenant = Tenant::with_no_queue(&crate::CLUSTER, backend);
    tenant.create_queue(backend, tenant.name, tenant.name, &json!({"cpu": "3", "memory": "1Ti"}));
    let warnings = |workers: u32, queue: &str| {
        let mut cluster = ray::resource("RayCluster", tenant.name, "ray", &[ray::group("workers", workers)]);
        cluster["metadata"]["labels"] = json!({names::QUEUE: queue});
        tenant.warnings_on_apply(&cluster, &["--dry-run=server"])
    };
    let warns = |workers, queue, words: &str| {
        eventually(words, || warnings(workers, queue).contains(words).then_some(()))
    };
    warns(2, "typo", "typo does not exist");
    warns(3, tenant.name, "can never fit");
    assert_eq!(warnings(2, tenant.name), "");
}
