//! Apache's Spark operator.

use batchgate_model::{
    kind::spark::submitted::properties,
    names,
    object::{self, Reference, label, uid},
    queue::kueue::QUEUE_LABEL,
};
use batchgate_tests::{
    apache, eventually, kinds, spark, stays,
    team::{Team, gang, is_gated},
};
use serde_json::{Value, json};

use crate::{eviction, kueue};

/// Creates the application, and then its driver and conf map as the operator would.
fn submit(team: &Team, application: &Value, conf: &str) -> [Value; 3] {
    let application = team.create(application);
    let driver = team.create(&apache::driver(&application));
    let conf_map = team.create(&apache::conf_map(&driver, conf));
    [application, driver, conf_map]
}

#[test]
fn dynamic_allocation_is_refused_in_the_manifest_and_in_the_conf_map() {
    let team = crate::team("apache-elastic", "kueue");
    let elastic = apache::application(team.name, "etl", &json!({"spark.dynamicAllocation.enabled": "true"}));
    assert!(team.refusal(&elastic).contains("spec.sparkConf \"spark.dynamicAllocation.enabled\""));

    let driver =
        team.create(&apache::driver(&team.create(&apache::application(team.name, "etl", &json!({})))));
    let refusal = team.refusal(&apache::conf_map(&driver, "spark.dynamicAllocation.enabled=true"));
    assert!(refusal.contains("a gang needs a fixed size"), "{refusal}");
}

#[test]
fn an_application_has_its_own_queue_profile_and_events() {
    let team = crate::team("apache-labels", "builtin");
    team.set_capacity("apache-labels-own", &json!({"cpu": 3}));
    let labelled = |name| {
        let mut application = apache::application(team.name, name, &json!({}));
        application["metadata"]["labels"] =
            json!({names::QUEUE: "apache-labels-own", names::RAPIDS: "default"});
        application
    };
    // Kubeflow's kind of the same name has no bearing on it.
    team.create(
        &team.application("first", &json!({"executor": {"sidecars": [{"name": "a", "image": "a"}]}})),
    );
    let [first, driver, conf_map] = submit(&team, &labelled("first"), "");
    assert!(properties(&conf_map).contains("spark.plugins=com.nvidia.spark.SQLPlugin"));
    assert!(team.told(&first, "Admitted").contains("apache-labels-own"));
    let executor = team.running(&team.create(&spark::executor_pod(&driver, 1)));
    assert_eq!((gang(&executor), object::owners(&executor).len()), (gang(&driver), 1));

    let [second, held, _] = submit(&team, &labelled("second"), "");
    assert!(team.told(&second, "Queued").contains("driverStartTimeoutMillis"));
    assert!(team.batchgate(&["status", "-n", team.name]).contains("sparkapplication/second"));
    // The operator ends an attempt by deleting only its driver.
    team.delete(&driver);
    team.gone(&executor);
    team.released(&held);
}

#[test]
fn an_application_that_is_made_again_is_another_gang() {
    let team = crate::team("apache-again", "kueue");
    let manifest = apache::application(team.name, "etl", &json!({}));
    let [application, first, conf_map] = submit(&team, &manifest, "");
    let workload = team.reservation(kinds::WORKLOAD, &first);
    assert_eq!(object::controller(&workload), Some(Reference::to(&application)));
    team.delete(&application);
    [&first, &conf_map, &workload].into_iter().for_each(|object| team.gone(object));
    assert_ne!(gang(&submit(&team, &manifest, "")[1]), gang(&first));
}

#[test]
fn a_job_for_which_the_operator_has_made_a_workload_gets_no_second() {
    let team = crate::team("apache-own", "kueue");
    let manifests = [apache::application(team.name, "etl", &json!({})), apache::cluster(team.name, "etl", 1)];
    let [application, cluster] = manifests.map(|mut manifest| {
        manifest["metadata"]["labels"] = json!({QUEUE_LABEL: "theirs"});
        let job = team.create(&manifest);
        let pod = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
        let name = format!("{}-etl", object::text(&job["kind"]).to_lowercase());
        team.create(&json!({
            "apiVersion": kinds::WORKLOAD.api_version,
            "kind": "Workload",
            "metadata": {"name": name, "namespace": team.name, "ownerReferences": [Reference::to(&job)]},
            "spec": {"queueName": "theirs", "podSets": [{"name": "all", "count": 3, "template": pod}]},
        }));
        job
    });
    let driver = team.create(&apache::driver(&application));
    team.create(&apache::conf_map(&driver, ""));
    apache::stateful_sets(&cluster).iter().for_each(|set| _ = team.create(set));
    assert!(pods(&team, 3).iter().all(|pod| label(pod, names::GANG).is_none() && !is_gated(pod)));
    assert_eq!(team.list(kinds::WORKLOAD, team.name).len(), 2);

    // An operator that knows nothing of Kueue makes none, and the label then names the queue.
    let mut older = apache::application(team.name, "older", &json!({}));
    older["metadata"]["labels"] = json!({QUEUE_LABEL: "theirs"});
    assert_eq!(
        team.reservation(kinds::WORKLOAD, &submit(&team, &older, "")[1])["spec"]["queueName"],
        "theirs"
    );
}

#[test]
fn an_application_that_a_resource_quota_has_no_room_for_is_refused_like_a_plain_job() {
    let team = crate::team("apache-quota", "kueue");
    team.limit_cpu(2);
    let driver =
        team.create(&apache::driver(&team.create(&apache::application(team.name, "etl", &json!({})))));
    assert!(team.refusal(&apache::conf_map(&driver, "")).contains("can never fit"));
}

#[test]
fn a_driver_that_the_operator_has_given_up_on_and_kept_never_runs() {
    let (team, first) = super::full_queue("apache-given-up");
    let [timed_out, queued, _] = submit(&team, &apache::application(team.name, "timed-out", &json!({})), "");
    team.told(&timed_out, "Queued");
    let refused = team.create(&apache::application(team.name, "refused", &json!({})));
    let with_no_conf = team.create(&apache::driver(&refused));
    for job in [&timed_out, &refused] {
        team.set_status(
            job,
            &json!({"currentState": {"currentStateSummary": "TerminatedWithoutReleaseResources"}}),
        );
    }
    team.end(&first, "Succeeded");
    for (job, driver) in [(timed_out, queued), (refused, with_no_conf)] {
        assert!(is_gated(&team.until(&driver, "failed", |driver| driver["status"]["phase"] == "Failed")));
        assert!(team.told(&job, "Failed").contains("has given up"));
    }
    team.running(&team.submit("next"));
}

#[test]
fn the_pods_of_a_stateful_set_that_kueue_has_claimed_are_left_to_kueue() {
    let team = crate::team("apache-claimed", "kueue");
    let [master, mut workers] = apache::stateful_sets(&team.create(&apache::cluster(team.name, "shared", 2)));
    workers["spec"]["template"]["metadata"]["annotations"] =
        json!({"kueue.x-k8s.io/pod-suspending-parent": "statefulset"});
    team.create(&workers);
    assert!(pods(&team, 2).iter().all(|pod| label(pod, names::GANG).is_none()));
    team.create(&master);
    let master = eventually("the master", || team.get(kinds::POD, team.name, "shared-master-0"));
    assert_eq!(kueue::reserved(&kueue::admit(&team, &master)), "cpu 1, memory 1Gi, pods 1");
}

fn pods(team: &Team, count: usize) -> Vec<Value> {
    eventually(&format!("{count} pods"), || Some(team.pods()).filter(|pods| pods.len() == count))
}

#[test]
fn a_cluster_waits_and_starts_as_one_gang_and_grows_by_its_queue() {
    let (team, first) = super::full_queue("apache-cluster");
    let cluster = team.create(&apache::cluster(team.name, "shared", 2));
    let [_, workers] = apache::stateful_sets(&cluster).map(|set| team.create(&set));
    assert!(team.told(&cluster, "Queued").contains("cpu 3, memory 3Gi, pods 3"));
    let held: Vec<_> = pods(&team, 4).into_iter().filter(|pod| uid(pod) != uid(&first)).collect();
    assert!(held.iter().all(|pod| is_gated(pod) && gang(pod) == gang(&held[0])));
    assert!(team.batchgate(&["status", "-n", team.name]).contains("sparkcluster/shared"));

    team.end(&first, "Succeeded");
    held.iter().for_each(|pod| _ = team.running(pod));
    team.merge(&workers, &json!({"spec": {"replicas": 3}}));
    let added = eventually("a third worker", || team.get(kinds::POD, team.name, "shared-worker-2"));
    team.stays_held(&added);

    let next = team.submit_with(&spark::driver_pod(team.name, "next"), "spark.executor.instances=1");
    team.merge(&workers, &json!({"spec": {"replicas": 0}}));
    team.released(&next);
}

#[test]
fn an_evicted_cluster_loses_its_pods_and_waits_again_in_the_same_workload() {
    let team = crate::team("apache-evicted", "kueue");
    let cluster = team.create(&apache::cluster(team.name, "shared", 1));
    apache::stateful_sets(&cluster).iter().for_each(|set| _ = team.create(set));
    let before = pods(&team, 2);
    let workload = kueue::admit(&team, &before[0]);
    assert_eq!(kueue::reserved(&workload), "cpu 2, memory 2Gi, pods 2");
    before.iter().for_each(|pod| _ = team.running(pod));

    eviction::evict(&team, &workload);
    eviction::requeued(&team, &workload);
    let after = pods(&team, 2);
    stays("its new pods are held", || {
        team.pods().iter().all(|pod| is_gated(pod) && gang(pod) == gang(&before[0]))
    });
    eviction::readmit(&team, &workload);
    after.iter().for_each(|pod| _ = team.running(pod));
    team.delete(&cluster);
    team.gone(&workload);
}
