//! The life of a Workload. These tests play Kueue.

use batchgate_model::{
    gang::{Share, lifecycle::Admission},
    object::{holds, list, uid},
    queue::{Backend, kueue},
};
pub use batchgate_tests::playing::{admission, condition};
use batchgate_tests::{
    kinds, playing, spark,
    team::{Team, gang},
};
use serde_json::{Value, json};

fn of_type<'a>(workload: &'a Value, kind: &str) -> &'a Value {
    list(&workload["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
        .expect("the condition")
}

pub fn admit_to(team: &Team, workload: &Value, flavors: &Value) -> Value {
    team.set_status(workload, &playing::admitted(workload, flavors))
}

pub fn admit(team: &Team, pod: &Value) -> Value {
    admit_to(team, &team.reservation(kinds::WORKLOAD, pod), &json!({}))
}

pub fn reserved(admitted: &Value) -> String {
    let admission =
        Backend::Kueue.read(kinds::WORKLOAD, admitted.clone()).expect("a Workload of ours").admission;
    let Admission::Admitted(shares) = admission else { panic!("not admitted: {admitted}") };
    Share::sum(&shares).to_string()
}

#[test]
fn a_job_waits_for_admission_gets_its_flavor_and_finishes_its_workload() {
    let team = crate::team("kueue-life", "kueue");
    let toleration = json!({"key": "pool", "operator": "Equal", "value": "local", "effect": "NoSchedule"});
    let spec = json!({"nodeLabels": {"pool": "local"}, "tolerations": [toleration]});
    team.create(&json!({
        "apiVersion": kueue::API_VERSION,
        "kind": "ResourceFlavor",
        "metadata": {"name": "local"},
        "spec": spec,
    }));
    let driver = team.submit("etl");
    let workload = team.reservation(kinds::WORKLOAD, &driver);
    assert_eq!(workload["spec"]["queueName"], "kueue-life");
    let conf_map =
        batchgate_model::object::Reference::to(&team.reread(&spark::conf_map(&driver, "")).unwrap());
    assert_eq!(workload["metadata"]["ownerReferences"], json!([spark::controller(&driver), conf_map]));
    assert!(workload["metadata"]["finalizers"].is_null());

    let flavors = json!({"cpu": "local", "memory": "local"});
    let reserved_only = [condition("QuotaReserved", "True", "QuotaReserved", "")];
    team.set_status(
        &workload,
        &json!({"admission": admission(&workload, &flavors), "conditions": reserved_only}),
    );
    team.stays_held(&driver);

    admit_to(&team, &workload, &flavors);
    for pod in [driver.clone(), team.create(&spark::executor_pod(&driver, 1))] {
        let pod = team.running(&pod);
        assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": "local"}));
        assert!(list(&pod["spec"]["tolerations"]).contains(&toleration));
    }
    team.until(&workload, "ready", |workload| holds(workload, "PodsReady") && holds(workload, "Admitted"));

    team.pods().iter().for_each(|pod| team.end(pod, "Succeeded"));
    let finished = team.until(&workload, "finished", |workload| holds(workload, "Finished"));
    assert_eq!(of_type(&finished, "Finished")["reason"], "Succeeded");
}

#[test]
fn kueues_reason_reaches_the_job() {
    let team = crate::team("kueue-reasons", "kueue");
    let driver = team.submit("etl");
    let workload = team.reservation(kinds::WORKLOAD, &driver);
    for (kueues_reason, message, reason) in [
        ("Inadmissible", "LocalQueue kueue-reasons doesn't exist", "NoSuchQueue"),
        (
            "Pending",
            "insufficient quota for memory in flavor a, request > maximum capacity (4Gi)",
            "NeverFits",
        ),
    ] {
        team.set_status(
            &workload,
            &json!({"conditions": [condition("QuotaReserved", "False", kueues_reason, message)]}),
        );
        assert!(team.told(&driver, reason).ends_with(&format!("cpu 3, memory 4224Mi, pods 3: {message}.")));
    }
}

#[test]
fn an_operators_suspension_rerun_and_deletion_each_give_the_quota_back() {
    let team = crate::team("kueue-operator", "kueue");
    let sidecar = json!({"name": "logs", "image": "logs", "resources": {"requests": {"cpu": "100m"}}});
    let executor = json!({"sidecars": [sidecar], "gpu": {"name": "nvidia.com/gpu", "quantity": 1}});
    let application = team.create(&team.application("etl", &json!({"executor": executor})));

    let first = team.submit_with(&team.operators_driver(&application, "1"), "");
    let workload = admit(&team, &first);
    assert_eq!(reserved(&workload), "cpu 3200m, memory 4224Mi, nvidia.com/gpu 2, pods 3");
    assert_eq!(workload["metadata"]["ownerReferences"], json!([spark::controller(&application)]));
    team.told(&application, "Admitted");

    // To suspend a job or to run it again, the operator deletes the driver.
    team.delete(&team.running(&first));
    team.gone(&workload);
    team.gone(&first);
    let second = team.submit_with(&team.operators_driver(&application, "2"), "");
    assert_ne!(gang(&second), gang(&first));
    let workload = team.reservation(kinds::WORKLOAD, &second);
    team.stays_held(&second);

    team.delete(&application);
    team.gone(&second);
    team.gone(&workload);
}

#[test]
fn a_workload_that_is_lost_under_a_live_job_is_made_again() {
    let team = crate::team("kueue-lost", "kueue");
    let driver = team.submit("etl");
    let replaced = |old: &Value| team.until(old, "replaced", |new| uid(new) != uid(old));
    let deleted = team.reservation(kinds::WORKLOAD, &driver);
    team.delete(&deleted);
    let finished = team.set_status(
        &replaced(&deleted),
        &json!({"conditions": [condition("Finished", "True", "OwnerNotFound", "")]}),
    );
    replaced(&finished);
    team.stays_held(&driver);
}

#[test]
fn a_job_evicted_before_it_starts_hands_back_its_quota_and_waits_again() {
    let team = crate::team("kueue-retry", "kueue");
    let driver = team.submit("etl");
    let workload = team.reservation(kinds::WORKLOAD, &driver);
    let conditions = [
        condition("QuotaReserved", "True", "QuotaReserved", ""),
        condition("Evicted", "True", "AdmissionCheck", "retry"),
    ];
    team.set_status(
        &workload,
        &json!({"admission": admission(&workload, &json!({})), "conditions": conditions}),
    );
    let requeued = team.until(&workload, "requeued", |workload| !holds(workload, "QuotaReserved"));
    assert!(requeued["status"]["admission"].is_null() && holds(&requeued, "Evicted"));
    assert_eq!(of_type(&requeued, "Requeued")["status"], "False");
    team.stays_held(&driver);
}

#[test]
fn what_the_api_server_adds_to_a_pod_is_reserved_too() {
    let team = crate::team("kueue-defaults", "kueue");
    let metadata = json!({"name": "template", "namespace": team.name});
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "50m"}}]);
    team.create(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}),
    );
    team.create(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"},
        "handler": "sandbox", "overhead": {"podFixed": {"memory": "100Mi"}},
    }));
    let template = "spec: {runtimeClassName: sandbox, containers: [{name: spark}, {name: logs}]}";
    team.create(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": {"podspec-configmap-key": template},
    }));
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "pod-template-volume", "configMap": {"name": "template"}}));
    let driver = team.submit_with(&driver, "spark.executor.instances=1");
    assert_eq!(reserved(&admit(&team, &driver)), "cpu 2050m, memory 2916Mi, pods 2");

    let mut executor = spark::executor_pod(&driver, 1);
    executor["spec"]["runtimeClassName"] = "sandbox".into();
    executor["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "logs", "image": "logs"}));
    team.running(&team.create(&executor));
}

#[test]
fn under_topology_aware_scheduling_each_pod_gets_a_domain_of_its_own() {
    let team = crate::team("kueue-topology", "kueue");
    let rack = "spark.kubernetes.executor.annotation.kueue.x-k8s.io/podset-preferred-topology=rack";
    let driver = team.submit_with(&spark::driver_pod(team.name, "etl"), rack);
    let workload = team.reservation(kinds::WORKLOAD, &driver);
    assert_eq!(workload["spec"]["podSets"][1]["topologyRequest"], json!({"preferred": "rack"}));
    let mut admission = admission(&workload, &json!({}));
    let hosts = json!({"individual": {"prefix": "node-", "roots": ["a", "b"]}});
    admission["podSetAssignments"][1]["topologyAssignment"] = json!({
        "levels": ["kubernetes.io/hostname"],
        "slices": [{"domainCount": 2, "valuesPerLevel": [hosts], "podCounts": {"universal": 1}}],
    });
    team.set_status(
        &workload,
        &json!({"admission": admission, "conditions": [condition("Admitted", "True", "Admitted", "")]}),
    );

    let host = |number| {
        team.released(&team.create(&spark::executor_pod(&driver, number)))["spec"]["nodeSelector"].to_string()
    };
    let mut hosts = [host(1), host(2)];
    hosts.sort();
    assert_eq!(
        hosts,
        ["a", "b"].map(|host| json!({"kubernetes.io/hostname": format!("node-{host}")}).to_string())
    );
}

#[test]
fn a_job_that_kueue_has_claimed_gets_no_second_workload_but_a_warning_if_that_is_too_small() {
    let team = crate::team("kueue-theirs", "kueue");
    let application = team.create(&team.application("etl", &json!({})));
    let template = json!({
        "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}]},
    });
    team.create(&json!({
        "apiVersion": kueue::API_VERSION, "kind": "Workload",
        "metadata": {
            "name": "theirs",
            "namespace": team.name,
            "labels": {kueue::JOB_UID_LABEL: uid(&application)},
        },
        "spec": {"podSets": [{"name": "all", "count": 3, "template": template}]},
    }));
    team.running(&team.submit_with(&team.operators_driver(&application, "1"), ""));
    assert!(
        team.told(&application, "ReservationTooSmall")
            .contains("cpu 3, memory 3Gi, but the job's pods will ask for cpu 3, memory 4224Mi")
    );
    assert_eq!(team.list(kinds::WORKLOAD, team.name).len(), 1);
}
