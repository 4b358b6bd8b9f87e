//! The life of a PodGroup. These tests play Volcano.

use batchgate_model::{
    names,
    object::{self, annotation, label},
    queue::volcano,
};
use batchgate_tests::{
    kinds, playing, ray, spark, stays,
    team::{Team, gang, is_gated},
};
use serde_json::{Value, json};

pub fn create_queue(team: &Team, capability: &Value) {
    let spec = json!({"capability": capability});
    team.create(&json!({
        "apiVersion": volcano::API_VERSION,
        "kind": "Queue",
        "metadata": {"name": team.name},
        "spec": spec,
    }));
}

pub fn bind(team: &Team, pod: &Value) {
    try_bind(team, pod).expect("the pod is bound");
}

pub fn try_bind(team: &Team, pod: &Value) -> batchgate_api::Result<Value> {
    playing::bind(team, pod)
}

#[test]
fn a_group_reserves_the_whole_job_and_goes_with_its_last_pod() {
    let team = crate::team("volcano-life", "volcano");
    let driver = team.submit("etl");
    assert!(team.told(&driver, "NoSuchQueue").contains("Volcano queue volcano-life does not exist"));
    team.stays_held(&driver);

    create_queue(&team, &json!({"cpu": "8"}));
    let group = team.reservation(kinds::POD_GROUP, &driver);
    assert_eq!(
        group["spec"],
        json!({"queue": "volcano-life", "minMember": 1, "minResources": {"cpu": "3", "memory": "4224Mi"}})
    );
    team.told(&driver, "Queued");
    team.merge(&group, &json!({"status": {"phase": "Inqueue"}}));
    team.told(&driver, "Admitted");

    let pods = [team.released(&driver), team.create(&spark::executor_pod(&driver, 1))];
    for (pod, role) in pods.iter().zip(["driver", "executor"]) {
        assert!(!is_gated(pod) && pod["spec"]["schedulerName"] == "volcano");
        assert_eq!(annotation(pod, volcano::GROUP_ANNOTATION), Some(gang(&driver)));
        assert_eq!(annotation(pod, volcano::TASK_ANNOTATION), Some(role));
        bind(&team, pod);
        team.running(pod);
    }
    team.end(&pods[0], "Succeeded");
    stays("the group outlives the driver", || team.reread(&group).is_some());
    team.end(&pods[1], "Succeeded");
    team.gone(&group);
}

#[test]
fn a_group_above_the_queues_capability_is_told_so() {
    let team = crate::team("volcano-small", "volcano");
    create_queue(&team, &json!({"memory": "4Gi"}));
    team.kubectl(&["create", "priorityclass", team.name, "--value=100"]);
    team.label(names::PRIORITY_CLASS, team.name);
    let group = team.reservation(kinds::POD_GROUP, &team.submit("urgent"));
    assert_eq!(group["spec"]["priorityClassName"], team.name);
    assert!(
        team.told(&team.submit("etl"), "NeverFits")
            .contains("needs memory 4224Mi, and the whole queue has memory 4Gi")
    );
}

#[test]
fn a_job_that_is_already_in_a_group_gets_no_second_one_but_is_still_checked() {
    let team = crate::team("volcano-theirs", "volcano");
    // As if another webhook had chosen the group between our two calls.
    let mut driver = team.try_create(&spark::driver_pod(team.name, "etl"), "&dryRun=All").unwrap();
    driver["metadata"]["annotations"][volcano::GROUP_ANNOTATION] = "theirs".into();
    let driver = team.create(&driver);
    for pod in [&driver, &team.create(&spark::executor_pod(&driver, 1))] {
        assert!(!is_gated(pod) && label(pod, names::GANG).is_none());
    }
    assert!(
        team.refusal(&spark::conf_map(&driver, "spark.dynamicAllocation.enabled=true"))
            .contains("fixed size")
    );
}

fn operators_group(application: &Value) -> Value {
    let class = &application["spec"]["batchSchedulerOptions"]["priorityClassName"];
    json!({
        "apiVersion": volcano::API_VERSION, "kind": "PodGroup",
        "metadata": {
            "name": format!("spark-{}-pg", object::name(application)),
            "namespace": object::namespace(application),
            "ownerReferences": [spark::controller(application)],
        },
        "spec": {"minMember": 1, "minResources": {"memory": "1Gi"}, "priorityClassName": class},
    })
}

#[test]
fn spark_operators_own_group_gets_no_class_that_has_since_been_forbidden() {
    let team = crate::team("volcano-operator-class", "volcano");
    let spec = json!({"batchScheduler": "volcano", "batchSchedulerOptions": {"priorityClassName": "high"}});
    let group = operators_group(&team.create(&team.application("etl", &spec)));
    let class = || team.try_create(&group, "&dryRun=All").unwrap()["spec"]["priorityClassName"].take();
    assert_eq!(class(), "high");
    team.merge(&team.namespace, &json!({"metadata": {"annotations": {names::ALLOWED_PRIORITY_CLASSES: ""}}}));
    assert_eq!(class(), "");
}

#[test]
fn spark_operators_own_group_gets_the_right_size_unless_the_job_states_one() {
    let team = crate::team("volcano-operator", "volcano");
    for (name, options, memory) in
        [("sized", json!({}), "4224Mi"), ("stated", json!({"resources": {"memory": "1Gi"}}), "1Gi")]
    {
        let application = team.create(
            &team.application(name, &json!({"batchScheduler": "volcano", "batchSchedulerOptions": options})),
        );
        let group = team.create(&operators_group(&application));
        assert_eq!(
            (&group["spec"]["minResources"]["memory"], &group["spec"]["queue"]),
            (&json!(memory), &json!(team.name))
        );
    }
}

#[test]
fn volcanos_own_annotation_chooses_the_queue_of_a_driver_and_of_a_ray_cluster() {
    let team = crate::team("volcano-annotated", "volcano");
    create_queue(&team, &json!({"cpu": "64"}));
    team.label(names::QUEUE, "of-the-namespace");
    let allowed = json!({"metadata": {"annotations": {names::ALLOWED_QUEUES: team.name}}});
    team.merge(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team.name}}), &allowed);
    let annotated = |mut pod: Value, queue: &str| {
        pod["metadata"]["annotations"][volcano::QUEUE_ANNOTATION] = queue.into();
        pod
    };
    let cluster = |queue| {
        let mut cluster = ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 1)]);
        let head = &mut cluster["spec"]["headGroupSpec"]["template"];
        *head = annotated(head.take(), queue);
        cluster
    };
    for job in [annotated(spark::driver_pod(team.name, "other"), "other"), cluster("other")] {
        let refusal = team.refusal(&job);
        assert!(
            refusal.contains(volcano::QUEUE_ANNOTATION) && refusal.contains("does not list it"),
            "{refusal}"
        );
    }

    let driver = team.submit_with(&annotated(spark::driver_pod(team.name, "etl"), team.name), "");
    // The head's annotation counts even if a worker, which has none, is created first.
    let cluster = team.create(&cluster(team.name));
    let [worker, _] = ["workers", "head"].map(|group| team.create(&ray::pod(&cluster, group)));
    for pod in [driver, worker] {
        assert_eq!(team.reservation(kinds::POD_GROUP, &pod)["spec"]["queue"], team.name);
    }
}
