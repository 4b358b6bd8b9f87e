//! RAPIDS injection in a cluster. No test here has a GPU.

use batchgate_model::{
    names,
    object::{self, label, list, text},
};
use batchgate_tests::{
    connect, eventually, kinds, ray, spark,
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
    assert_eq!(kueue::reserved(&workload), "cpu 2, memory 7794Mi, nvidia.com/gpu 1, pods 2");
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
fn too_small_an_overhead_is_refused_under_the_jobs_label_and_stays_on_the_cpu_under_the_namespaces() {
    let team = with_profile("rapids-overhead", json!({"images": ["*"]}));
    let conf = "spark.executor.memoryOverhead=512m";
    let why = "the executor's overhead is 512 MiB, and RAPIDS needs at least 1088 MiB";

    let driver = team.create(&spark::driver_pod(team.name, "plain"));
    assert_eq!(team.create(&spark::conf_map(&driver, conf))["data"]["spark.properties"], conf);
    assert!(team.told(&driver, "RapidsNotApplied").contains(why));
    assert_eq!(kueue::reserved(&kueue::admit(&team, &driver)), "cpu 3, memory 4480Mi, pods 3");
    assert!(!tolerates_gpus(&team.create(&spark::executor_pod(&driver, 1))));

    let resource = team.create(&connect::resource(team.name, "sql", 1));
    let server = team.create(&connect::server(&resource, &format!("--conf {conf}")));
    assert!(!server["spec"].to_string().contains("SQLPlugin"));
    assert!(team.told(&resource, "RapidsNotApplied").contains(why));

    let mut labelled = spark::driver_pod(team.name, "labelled");
    labelled["metadata"]["labels"][names::RAPIDS] = "default".into();
    let mut application = team.application("etl", &json!({"executor": {"memoryOverhead": "512m"}}));
    application["metadata"]["labels"] = json!({names::RAPIDS: "default"});
    for object in [spark::conf_map(&team.create(&labelled), conf), application] {
        let refusal = team.refusal(&object);
        assert!(refusal.contains(why) && refusal.contains("write 5312m"), "{refusal}");
    }
}

#[test]
fn a_job_that_lists_the_plugin_itself_is_warned_of_too_small_an_overhead_on_apply_and_on_submit() {
    let team = with_profile("rapids-itself", json!({"images": ["*"]}));
    let (plugin, why) =
        ("com.nvidia.spark.SQLPlugin", "overhead is 384 MiB, and RAPIDS needs at least 1856 MiB");
    let application = team.application("etl", &json!({"sparkConf": {"spark.plugins": plugin}}));
    let driver = team.create(&spark::driver_pod(team.name, "plain"));
    for object in [application, spark::conf_map(&driver, &format!("spark.plugins={plugin}"))] {
        let warnings = team.warnings_on_apply(&object, &[]);
        assert!(warnings.contains(why), "{warnings}");
    }
    assert!(team.told(&driver, "RapidsOverheadTooSmall").contains(why));
}

/// The added lines are those of release 0.2.0, which let this job through.
#[test]
fn a_conf_that_an_earlier_release_injected_starts_at_the_size_that_it_has() {
    let team = crate::team("rapids-earlier", "kueue");
    let injected = "spark.executor.memoryOverhead=512m\n\n# Added by batchgate\n\
                    spark.driver.extraClassPath=/opt/sparkRapidsPlugin/*\n\
                    spark.executor.extraClassPath=/opt/sparkRapidsPlugin/*\n\
                    spark.executor.resource.gpu.amount=1\n\
                    spark.executor.resource.gpu.discoveryScript=/opt/sparkRapidsPlugin/getGpusResources.sh\n\
                    spark.executor.resource.gpu.vendor=nvidia.com\n\
                    spark.plugins=com.nvidia.spark.SQLPlugin\n\
                    spark.rapids.memory.pinnedPool.size=205m\n\
                    spark.task.resource.gpu.amount=0.001\n";
    let mut driver = spark::driver_pod(team.name, "old");
    driver["metadata"]["labels"][names::RAPIDS] = "default".into();
    let driver = team.create(&driver);
    assert_eq!(team.create(&spark::conf_map(&driver, injected))["data"]["spark.properties"], injected);
    assert_eq!(
        kueue::reserved(&kueue::admit(&team, &driver)),
        "cpu 3, memory 4480Mi, nvidia.com/gpu 2, pods 3"
    );
    team.released(&driver);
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
