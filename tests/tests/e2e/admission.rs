//! What the webhook does to objects as the API server admits them.

use batchgate_model::{names, object::label};
use batchgate_tests::{
    kinds, spark, stays,
    team::{gang, is_gated},
};
use serde_json::{Value, json};

use crate::CLUSTER;

#[test]
fn a_driver_is_marked_and_held_and_a_second_call_changes_nothing() {
    for (name, backend) in
        [("twice-kueue", "kueue"), ("twice-volcano", "volcano"), ("twice-builtin", "builtin")]
    {
        let team = crate::team(name, backend);
        let application = team.create(&team.application("etl", &json!({})));
        let mut driver = team.operators_driver(&application, "1");
        driver["spec"]["schedulingGates"] = json!([{"name": "example.com/other"}]);
        driver["spec"]["initContainers"] =
            json!([{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}]);
        let parts = |pod: &Value| {
            let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
            json!([metadata["labels"], metadata["annotations"], metadata["ownerReferences"], spec])
        };

        let once = team.try_create(&driver, "&dryRun=All").unwrap();
        assert_eq!(
            once["spec"]["schedulingGates"],
            json!([{"name": "example.com/other"}, {"name": names::GATE}])
        );
        assert_eq!((label(&once, names::QUEUE), label(&once, names::BACKEND)), (Some(name), Some(backend)));
        assert_eq!(once["spec"]["initContainers"][0]["restartPolicy"], "Always");
        assert_eq!(parts(&team.try_create(&once, "&dryRun=All").unwrap()), parts(&once));
        stays("a dry run reserves nothing", || {
            team.list(kinds::WORKLOAD, name).is_empty() && team.events(name).is_empty()
        });
    }
}

#[test]
fn the_application_controls_its_driver_and_co_owns_the_executors() {
    let team = crate::team("owners", "builtin");
    let mut application = team.application("etl", &json!({}));
    application["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "from-the-job"});
    let stored = team.create(&application);
    assert_eq!(stored["metadata"]["labels"], application["metadata"]["labels"]);

    let driver = team.create(&team.operators_driver(&stored, "1"));
    let executor = team.create(&spark::executor_pod(&driver, 1));
    let owners = |pod: &Value| -> Vec<Value> {
        pod["metadata"]["ownerReferences"]
            .as_array()
            .unwrap()
            .iter()
            .map(|o| json!([o["kind"], o["controller"]]))
            .collect()
    };
    assert_eq!(owners(&driver), [json!(["SparkApplication", true])]);
    assert_eq!(owners(&executor), [json!(["Pod", true]), json!(["SparkApplication", null])]);
    assert_eq!((gang(&executor), label(&executor, names::QUEUE)), (gang(&driver), Some("from-the-job")));
}

#[test]
fn kueues_own_marks_come_off_our_pods() {
    let team = crate::team("kueue-marks", "kueue");
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "night".into();
    driver["metadata"]["labels"]["kueue.x-k8s.io/managed"] = "true".into();
    driver["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/managed"]);
    driver["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
    let mut driver = team.create(&driver);
    driver["metadata"]["managedFields"].take();
    assert_eq!(label(&driver, names::QUEUE), Some("night"));
    assert!(
        !driver.to_string().contains("kueue.x-k8s.io/managed")
            && !driver.to_string().contains("kueue.x-k8s.io/queue-name")
    );
    assert!(!driver.to_string().contains("kueue.x-k8s.io/admission"));
}

#[test]
fn a_label_that_changes_never_splits_a_running_job() {
    let namespace = CLUSTER.namespace("relabelled", &json!({}));
    let relabel = |backend: &str| {
        CLUSTER.merge(&namespace, &json!({"metadata": {"labels": {names::BACKEND: backend}}}))
    };
    let old = CLUSTER.create(&spark::driver_pod("relabelled", "old"));
    relabel("builtin");
    let new = spark::driver_pod("relabelled", "new");
    batchgate_tests::eventually("the label to count", || {
        CLUSTER.try_create(&new, "&dryRun=All").ok().filter(is_gated)
    });
    let new = CLUSTER.create(&new);
    relabel("volcano");

    let of_old = CLUSTER.create(&spark::executor_pod(&old, 1));
    assert!(!is_gated(&of_old) && label(&of_old, names::GANG).is_none());
    let of_new = CLUSTER.create(&spark::executor_pod(&new, 1));
    assert!(is_gated(&of_new) && label(&of_new, names::BACKEND) == Some("builtin"));
}

#[test]
fn a_bad_job_is_refused_where_the_user_is_looking() {
    let team = crate::team("refusals", "kueue");
    let bad = team
        .application("bad", &json!({"dynamicAllocation": {"enabled": true}, "executor": {"memory": "1.5g"}}));
    let refusal = team.refusal(&bad);
    assert!(
        refusal.contains("2 faults: (1) spec.dynamicAllocation.enabled")
            && refusal.contains("(2) spec.executor.memory"),
        "{refusal}"
    );

    let mut schedule = bad.clone();
    schedule["kind"] = "ScheduledSparkApplication".into();
    schedule["spec"] = json!({"schedule": "@daily", "template": bad["spec"]});
    assert!(team.refusal(&schedule).contains("spec.template.dynamicAllocation.enabled"));

    let good = team.create(&team.application("good", &json!({})));
    let edit = team.try_merge(&good, "", &json!({"spec": {"dynamicAllocation": {"enabled": true}}}));
    assert!(edit.unwrap_err().to_string().contains("fixed size"));

    let mut driver = spark::driver_pod(team.name, "plain");
    let conf_map = spark::conf_map(
        &team.create(&driver),
        "spark.driver.extraJavaOptions=-Dspark.dynamicAllocation.enabled\\=True",
    );
    assert!(
        team.refusal(&conf_map)
            .contains("-Dspark.dynamicAllocation.enabled in spark.driver.extraJavaOptions")
    );

    driver["metadata"]["name"] = "other".into();
    driver["spec"]["schedulerName"] = "volcano".into();
    assert!(team.refusal(&driver).contains("spec.schedulerName is \"volcano\""));
}

#[test]
fn a_bad_job_from_before_the_label_can_still_be_relabelled_and_suspended() {
    let team = crate::team("legacy", "kueue");
    let label_namespace = |backend: Value| {
        team.merge(&team.namespace, &json!({"metadata": {"labels": {names::BACKEND: backend}}}))
    };
    let bad = team.application("bad", &json!({"dynamicAllocation": {"enabled": true}}));
    label_namespace(Value::Null);
    let stored = batchgate_tests::eventually("the label to go", || team.try_create(&bad, "").ok());
    label_namespace("kueue".into());
    let restart = json!({"spec": {"arguments": ["again"]}});
    batchgate_tests::eventually("the label to count", || {
        team.try_merge(&stored, "?dryRun=All", &restart).err()
    });
    team.merge(&stored, &json!({"metadata": {"labels": {"team": "a"}}}));
    team.merge(&stored, &json!({"spec": {"suspend": true}}));
    team.merge(&stored, &json!({"spec": {"timeToLiveSeconds": 60}}));
}

#[test]
fn whatever_a_held_drivers_conf_map_is_called_it_is_judged_and_no_other_map_is() {
    let team = crate::team("conf-map-names", "builtin");
    let dynamic = "spark.dynamicAllocation.enabled=true";
    for (app, name) in [
        ("a", "spark-drv-a-conf-map"),
        ("b", "b-spark-drv-conf-map"),
        ("c", "c-driver-conf-map"),
        ("d", "own"),
    ] {
        let mut driver = spark::driver_pod(team.name, app);
        driver["spec"]["volumes"][0]["configMap"]["name"] = name.into();
        let driver = team.create(&driver);
        let mut conf_map = spark::conf_map(&driver, dynamic);
        assert!(is_gated(&driver) && team.refusal(&conf_map).contains("fixed size"), "{name}");
        for other in ["spark-exec", "spark-drv-not-mounted"] {
            conf_map["metadata"]["name"] = format!("{other}-{app}-conf-map").into();
            team.create(&conf_map);
        }
    }
}

#[test]
fn the_webhooks_own_requests_never_queue_behind_the_one_that_it_reviews() {
    let team = crate::team("flow-control", "builtin");
    team.submit("etl");
    let series =
        r#"dispatched_requests_total{flow_schema="batchgate-webhook",priority_level="batchgate-webhook"}"#;
    assert!(team.kubectl(&["get", "--raw", "/metrics"]).contains(series));
}
