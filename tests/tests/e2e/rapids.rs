//! RAPIDS injection in a cluster. No test here has a GPU.

use batchgate_model::{
    names,
    object::{self, label, list, text},
};
use batchgate_tests::{
    eventually, kinds, ray, spark,
    team::{SLOW, Team, requests},
    within,
};
use serde_json::{Value, json};

use crate::{kueue, real_spark::ONE_AT_A_TIME};

fn tolerates_gpus(pod: &Value) -> bool {
    list(&pod["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == "nvidia.com/gpu")
}

/// A namespace with a profile of its own name.
fn with_profile<'a>(name: &'a str, profile: Value) -> Team<'a> {
    let team = crate::team(name, "kueue");
    team.configure("rapidsProfiles", name, profile);
    team.label(names::RAPIDS, name);
    eventually("the profile to be loaded", || {
        team.try_create(&team.application("a", &json!({})), "&dryRun=All").ok()
    });
    team
}

#[test]
fn real_spark_makes_gpu_executors_from_a_job_that_never_mentions_a_gpu() {
    let _turn = ONE_AT_A_TIME.lock();
    spark::install_stand_in_plugin();
    let team = crate::team("rapids-real", "kueue");
    team.label(names::RAPIDS, "default");
    let image = format!("--conf=spark.kubernetes.container.image={}-rapids", spark::IMAGE);
    let submit = team.spark_submit(team.name, "pi", &[&image, "--num-executors=1", spark::PI]);
    let workload = kueue::admit(&team, &team.first_pod());
    let pods = team.run_to_the_end(submit, |_| {});

    assert_eq!(kueue::reserved(&workload), format!("{}, pods 2", requests(&pods)));
    assert_eq!(kueue::reserved(&workload), "cpu 2, memory 6962Mi, nvidia.com/gpu 1, pods 2");
    for pod in &pods {
        let is_executor = label(pod, "spark-role") == Some("executor");
        assert_eq!(
            (tolerates_gpus(pod), pod["spec"].to_string().contains("\"nvidia.com/gpu\":\"1\"")),
            (is_executor, is_executor)
        );
        assert!(team.pod_log(team.name, object::name(pod)).contains("stand-in plugin loaded"));
    }
}

#[test]
fn a_namespaces_profile_passes_over_other_images_but_a_jobs_own_label_does_not() {
    let team = with_profile("rapids-images", json!({}));
    let plain = team.create(&spark::driver_pod(team.name, "plain"));
    assert_eq!(team.create(&spark::conf_map(&plain, "a=b"))["data"]["spark.properties"], "a=b");
    assert!(team.told(&plain, "RapidsNotApplied").contains("matches none of *rapids*"));
    assert!(!tolerates_gpus(&team.create(&spark::executor_pod(&plain, 1))));

    let mut own = spark::driver_pod(team.name, "own");
    own["metadata"]["labels"][names::RAPIDS] = "default".into();
    let original = spark::conf_map(&team.create(&own), "a=b");
    let stored = team.create(&original);
    assert!(
        text(&stored["data"]["spark.properties"]).contains("\nspark.plugins=com.nvidia.spark.SQLPlugin\n")
    );
    let applied_again = team.merge(&stored, &json!({"data": original["data"]}));
    assert_eq!(applied_again["data"], stored["data"]);

    own["metadata"]["name"] = "unknown".into();
    own["metadata"]["labels"][names::RAPIDS] = "fast".into();
    assert!(
        team.refusal(&spark::conf_map(&team.create(&own), "")).contains("there is no such RAPIDS profile")
    );
}

#[test]
fn executors_keep_the_profile_that_their_job_started_with() {
    let slice = "nvidia.com/mig-1g.5gb";
    let team = with_profile(
        "rapids-mig",
        json!({"images": ["*"], "resource": slice, "nodeSelector": {"pool": "mig"}}),
    );
    let application = team.create(&team.application("etl", &json!({})));
    let driver = team.create(&team.operators_driver(&application, "1"));
    team.label(names::RAPIDS, "off");
    team.create(&spark::conf_map(&driver, ""));

    let (mut executor, env) = (spark::executor_pod(&driver, 1), json!([{"name": "OWN", "value": "kept"}]));
    executor["spec"]["containers"][0]["env"] = env.clone();
    let executor = team.create(&executor);
    assert_eq!(executor["spec"]["containers"][0]["env"], env);
    assert_eq!(executor["spec"]["containers"][0]["resources"]["requests"][slice], "1");
    assert_eq!(executor["spec"]["nodeSelector"], json!({"pool": "mig"}));
    assert!(driver["spec"]["nodeSelector"].is_null());
    assert!(kueue::reserved(&kueue::admit(&team, &driver)).contains("nvidia.com/mig-1g.5gb 2"));
}

#[test]
fn only_ray_containers_that_ask_for_a_gpu_get_the_profile() {
    let team =
        with_profile("rapids-ray", json!({"env": {"A": "ours", "B": "ours"}, "runtimeClassName": "nvidia"}));
    team.create(&json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
    }));
    let mut gpu = ray::group("gpu", 1);
    gpu["template"]["spec"]["containers"] = json!([
        {"name": "ray", "image": "a", "env": [{"name": "A", "value": "own"}], "resources": {"limits": {"nvidia.com/gpu": "1"}}},
        {"name": "logs", "image": "a"},
    ]);
    let cluster = team.create(&ray::resource("RayCluster", team.name, "train", &[gpu]));
    let [head, worker] = ["head", "gpu"].map(|group| team.create(&ray::pod(&cluster, group)));

    assert!(
        !tolerates_gpus(&head)
            && head["spec"]["runtimeClassName"].is_null()
            && head["spec"]["containers"][0]["env"].is_null()
    );
    assert!(tolerates_gpus(&worker) && worker["spec"]["runtimeClassName"] == "nvidia");
    assert_eq!(
        worker["spec"]["containers"][0]["env"],
        json!([{"name": "A", "value": "own"}, {"name": "B", "value": "ours"}])
    );
    assert!(worker["spec"]["containers"][1]["env"].is_null());
    assert!(tolerates_gpus(&team.reservation(kinds::WORKLOAD, &head)["spec"]["podSets"][1]["template"]));

    team.label(names::RAPIDS, "since-removed");
    crate::ray::scale(&team, &cluster, 0);
}

#[test]
#[ignore = "needs the 1 GB RAPIDS jar: run `make test-rapids`"]
fn real_rapids_plans_a_query_with_the_injected_conf() {
    let jar = std::env::var("RAPIDS_JAR").expect("$RAPIDS_JAR names rapids-4-spark_2.13");
    let script = batchgate_tests::repository().join("tests/jobs/getGpusResources.sh");
    let team =
        with_profile("rapids-jar", json!({"images": ["*"], "classPath": jar, "discoveryScript": script}));
    let query = team.folder().join("query.py");
    let sql = "select sum(id) from range(100) where id % 2 = 0";
    let source = format!(
        "import pyspark.sql\nprint('sum', pyspark.sql.SparkSession.builder.getOrCreate().sql('{sql}').first()[0])"
    );
    std::fs::write(&query, source).expect("the query can be written");

    let arguments = [
        "--conf=spark.serializer=org.apache.spark.serializer.KryoSerializer",
        "--conf=spark.rapids.sql.mode=explainOnly",
        "--conf=spark.rapids.sql.explain=ALL",
        "--num-executors=1",
        &format!("local://{}", query.display()),
    ];
    let mut submit = team.spark_submit(team.name, "query", &arguments);
    let driver = team.first_pod();
    kueue::admit(&team, &driver);
    within(SLOW, "the query", || submit.exit_code());
    let log = team.pod_log(team.name, object::name(&driver));
    for line in
        ["RAPIDS Accelerator is in explain only mode", "<HashAggregateExec> will run on GPU", "sum 2450"]
    {
        assert!(log.contains(line), "expected {line}: {log}");
    }
}
