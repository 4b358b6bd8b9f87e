//! Real Kueue takes its quota back.

use batchgate_model::{
    gang::quantity::Quantity,
    names,
    object::{self, holds, uid},
    queue::Backend,
};
use batchgate_tests::{
    Cluster, Component,
    burst::ELASTIC,
    eventually, ray, spark, stays,
    team::{SLOW, Team, is_gated, requests},
    within,
};
use serde_json::{Value, json};

use crate::{apply, expect_reserved, running_pods, start, start_all, state, team, workloads};

const KUEUE: Backend = Backend::Kueue;

fn with_priorities(name: &str) -> Cluster {
    let cluster = start_all(name, KUEUE);
    let version = cluster.kueue_kind("workloadpriorityclasses").api_version;
    cluster.create(&json!({
        "apiVersion": version,
        "kind": "WorkloadPriorityClass",
        "metadata": {"name": "high"},
        "value": 100,
    }));
    cluster
}

/// Sends a simulated job of cpu 3 and high priority, and ends it once it has run. All the while,
/// the pods that are released must stay within the queue's cpu 3.
fn preempt(team: &Team) {
    let mut urgent = spark::driver_pod(team.name, "urgent");
    urgent["metadata"]["labels"][names::PRIORITY_CLASS] = "high".into();
    let urgent = team.submit_with(&urgent, "");
    within(SLOW, "the urgent job to run", || {
        let mut live = team.pods();
        live.retain(|pod| {
            !is_gated(pod) && matches!(object::text(&pod["status"]["phase"]), "Pending" | "Running")
        });
        let has_started = live.iter().any(|pod| uid(pod) == uid(&urgent));
        assert!(requests(&live).get("cpu") <= Some(Quantity::units(3)) && (!has_started || live.len() == 1));
        assert!(crate::reserved(team, KUEUE).get("cpu") <= Some(Quantity::units(3)));
        has_started.then_some(())
    });
    team.end(&urgent, "Succeeded");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_preempted_spark_application_finishes_later_and_a_plain_driver_fails() {
    let cluster = with_priorities("preempt-spark");
    let operated = team(&cluster, "operated", KUEUE, "3", "16Gi");
    let mut victim = operated.pi("victim");
    victim["spec"]["arguments"] = json!(["60"]);
    let victim = apply(&operated, &victim);
    running_pods(&operated, 2);
    let workload = workloads(&operated).remove(0);
    preempt(&operated);
    operated.told(&victim, "Evicted");
    within(SLOW, "the victim to finish", || (state(&operated, &victim) == "COMPLETED").then_some(()));
    operated.until(&workload, "finished", |now| uid(now) == uid(&workload) && holds(now, "Finished"));
    expect_reserved(&operated, KUEUE, "nothing");

    let plain = team(&cluster, "plain", KUEUE, "3", "16Gi");
    let mut submit = plain.spark_submit(plain.name, "victim", &[spark::PI, "2000"]);
    running_pods(&plain, 3);
    preempt(&plain);
    within(SLOW, "spark-submit to end", || submit.exit_code());
    assert!(submit.log().contains("exit code: 143"), "{}", submit.log());
    expect_reserved(&plain, KUEUE, "nothing");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_job_that_is_edited_while_it_is_suspended_runs_at_its_new_size() {
    let cluster = with_priorities("preempt-edit");
    let team = team(&cluster, "team", KUEUE, "3", "16Gi");
    let mut victim = team.pi("victim");
    victim["spec"]["arguments"] = json!(["60"]);
    let victim = apply(&team, &victim);
    running_pods(&team, 2);
    let old = workloads(&team).remove(0);
    let mut urgent = spark::driver_pod(team.name, "urgent");
    urgent["metadata"]["labels"][names::PRIORITY_CLASS] = "high".into();
    let urgent = team.submit_with(&urgent, "");
    within(SLOW, "the urgent job to start", || team.reread(&urgent).filter(|pod| !is_gated(pod)));

    // With no controller to see the edit, Kueue admits the old size again.
    cluster.kill(Component::Controller);
    team.merge(&victim, &json!({"spec": {"executor": {"instances": 2}}}));
    team.delete(&urgent);
    team.until(&old, "admitted again", |now| holds(now, "Admitted") && !holds(now, "Evicted"));
    cluster.run(Component::Controller);

    let pods = running_pods(&team, 3);
    expect_reserved(&team, KUEUE, &requests(&pods).to_string());
    let [new] = &workloads(&team)[..] else { panic!("{:?}", workloads(&team)) };
    assert!(uid(new) != uid(&old) && new["spec"]["podSets"][1]["count"] == 2, "{new}");
    within(SLOW, "the job to finish", || (state(&team, &victim) == "COMPLETED").then_some(()));
    expect_reserved(&team, KUEUE, "nothing");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn preempted_ray_comes_back_on_the_same_workload() {
    let cluster = with_priorities("preempt-ray");
    let mut job = ray::resource("RayJob", "job", "ray", &[ray::group("workers", 1)]);
    job["spec"]["shutdownAfterJobFinishes"] = true.into();
    for (resource, pods) in
        [(ray::resource("RayCluster", "cluster", "ray", &[ray::group("workers", 1)]), 2), (job, 3)]
    {
        let team = team(&cluster, object::namespace(&resource), KUEUE, "3", "16Gi");
        apply(&team, &resource);
        let before = running_pods(&team, pods);
        let workload = workloads(&team).remove(0);
        preempt(&team);
        assert!(running_pods(&team, pods).iter().all(|pod| before.iter().all(|old| uid(old) != uid(pod))));
        eventually("one Workload, the same", || {
            (workloads(&team).iter().map(uid).eq([uid(&workload)])).then_some(())
        });
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn deactivation_and_a_stopped_queue_hold_a_cluster_until_they_are_undone() {
    let cluster = start_all("stopped", KUEUE);
    let team = team(&cluster, "ray", KUEUE, "3", "16Gi");
    apply(&team, &ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 1)]));
    running_pods(&team, 2);
    let workload = workloads(&team).remove(0);
    let queue = |plural, namespace| cluster.get(cluster.kueue_kind(plural), namespace, team.name).unwrap();
    let drain = (json!({"stopPolicy": "HoldAndDrain"}), json!({"stopPolicy": "None"}));
    for (object, (stop, undo)) in [
        (workload.clone(), (json!({"active": false}), json!({"active": true}))),
        (queue("clusterqueues", ""), drain.clone()),
        (queue("localqueues", team.name), drain),
    ] {
        team.merge(&object, &json!({"spec": stop}));
        let all_held = || team.pods().iter().map(is_gated).eq([true, true]);
        eventually("the pods to come back held", || all_held().then_some(()));
        expect_reserved(&team, KUEUE, "nothing");
        stays("they are held", all_held);
        team.merge(&object, &json!({"spec": undo}));
        running_pods(&team, 2);
        assert!(workloads(&team).iter().map(uid).eq([uid(&workload)]));
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn the_pods_ready_timeout_spares_a_running_job_and_admission_checks_are_obeyed() {
    let cluster = start("checks");
    cluster.run_kueue(|config| {
        config["waitForPodsReady"] = json!({"timeout": "5s", "blockAdmission": false});
        if config["apiVersion"] == "config.kueue.x-k8s.io/v1beta1" {
            config["waitForPodsReady"]["enable"] = true.into();
        }
    });
    let timed = team(&cluster, "timed", KUEUE, "9", "16Gi");
    let healthy = timed.running(&timed.submit("healthy"));
    let mut stuck = spark::driver_pod(timed.name, "stuck");
    stuck["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "5".into();
    cluster.set_node_cpu(4);
    let stuck = timed.submit_with(&stuck, "spark.executor.instances=1");
    timed.until(&stuck, "failed", |pod| pod["status"]["phase"] == "Failed");
    assert!(timed.told(&stuck, "Evicted").contains("PodsReady"));
    expect_reserved(&timed, KUEUE, "cpu 3, memory 4224Mi");
    timed.running(&healthy);

    let checked = team(&cluster, "checked", KUEUE, "9", "16Gi");
    let version = cluster.kueue_kind("admissionchecks").api_version;
    let check = json!({
        "apiVersion": version,
        "kind": "AdmissionCheck",
        "metadata": {"name": "budget"},
        "spec": {"controllerName": "example.com/test"},
    });
    let active = json!({
        "type": "Active",
        "status": "True",
        "reason": "Active",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    });
    cluster.set_status(&cluster.create(&check), &json!({"conditions": [active]}));
    let queue = cluster.get(cluster.kueue_kind("clusterqueues"), "", checked.name).unwrap();
    cluster.merge(
        &queue,
        &json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}}),
    );
    std::thread::sleep(std::time::Duration::from_secs(2));

    let driver = checked.submit("etl");
    let answer = |state: &str, updates: Value| {
        let is_asking = |workload: &Value| {
            holds(workload, "QuotaReserved")
                && !holds(workload, "Evicted")
                && workload["status"]["admissionChecks"][0]["state"] == "Pending"
        };
        let mut workload =
            eventually("the check to be asked", || workloads(&checked).into_iter().find(is_asking));
        checked.stays_held(&driver);
        let mut check = workload["status"]["admissionChecks"][0].take();
        (check["state"], check["podSetUpdates"]) = (state.into(), updates);
        checked.set_status(&workload, &json!({"admissionChecks": [check]}));
        workload
    };
    let retried = answer("Retry", json!([]));
    checked.until(&retried, "evicted", |workload| {
        Backend::Kueue
            .read(batchgate_tests::kinds::WORKLOAD, workload.clone())
            .is_some_and(|read| read.origin.was_evicted)
    });
    answer("Ready", json!([{"name": "driver", "labels": {"checked": "yes"}}, {"name": "executor"}]));
    assert_eq!(object::label(&checked.running(&driver), "checked"), Some("yes"));
}

/// Two teams with cpu 4 each, which lend to each other and take back what they have lent.
fn cohort(cluster: &Cluster) -> [Team<'_>; 2] {
    ["lender", "borrower"].map(|name| {
        let team = team(cluster, name, KUEUE, "4", "64Gi");
        team.label(names::DYNAMIC_ALLOCATION, "allow");
        let kind = cluster.kueue_kind("clusterqueues");
        let queue = cluster.get(kind, "", name).unwrap();
        let mut groups = queue["spec"]["resourceGroups"].clone();
        groups[0]["flavors"][0]["name"] = "lender".into();
        let preemption = json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"});
        let cohort = if kind.api_version.ends_with("v1beta1") { "cohort" } else { "cohortName" };
        cluster.merge(
            &queue,
            &json!({"spec": {cohort: "all", "preemption": preemption, "resourceGroups": groups}}),
        );
        team
    })
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn a_spare_executor_takes_idle_quota_and_evicts_no_job_that_borrows() {
    let cluster = start("spares");
    cluster.run_backend(KUEUE);
    let [lender, borrower] = cohort(&cluster);
    let borrowing = spark::driver_pod(borrower.name, "first");
    let borrowing = borrower.running(&borrower.submit_with(&borrowing, "spark.executor.instances=4"));
    let driver = lender.running(&lender.submit_with(&spark::driver_pod(lender.name, "elastic"), ELASTIC));
    let executor = |number| lender.create(&spark::executor_pod(&driver, number));
    // The floor, and a spare that takes the cohort's last idle cpu.
    lender.running(&executor(1));
    lender.running(&executor(2));

    // The lender has used only 3 of its own 4 cpu, so Kueue wants to evict the borrower's job for the next one.
    let spares = [3, 4, 5].map(executor);
    lender.told_that(&driver, "Queued", "until some quota is idle");
    let workload = borrower.reservation(cluster.kueue_kind("workloads"), &borrowing);
    assert!(holds(&workload, "Admitted") && !holds(&workload, "Evicted"), "{workload}");
    eventually("the spares to leave Kueue alone", || (workloads(&lender).len() == 2).then_some(()));

    // One of them now runs on the lender's own quota, and two on borrowed quota.
    borrower.end(&borrowing, "Succeeded");
    spares.iter().for_each(|spare| drop(lender.running(spare)));

    // A job still takes back what its team has lent.
    borrower.running(&borrower.submit("second"));
    assert!(lender.told(&driver, "Evicted").contains("reclamation within the cohort"));
}
