//! A RAPIDS executor's pod against what such executors took on a real GPU. All sizes are in MiB.

use batchgate_model::gang::quantity::Quantity;
use serde_json::{Value, json};

use crate::{application, assert_rejected, assert_says, explain, manifest, submit};

const HEAP: &str = "spark.executor.memory";
const CORES: &str = "spark.executor.cores";
const OVERHEAD: &str = "spark.executor.memoryOverhead";
const POOL: &str = "spark.rapids.memory.pinnedPool.size";
const STORE: &str = "spark.rapids.memory.host.spillStorageSize";
const CUDF_POOL: &str = "spark.cudf.memory.pinnedPool.size";
const CUDF_STORE: &str = "spark.cudf.memory.host.spillStorageSize";

const OWN_LABEL: &str = "--rapids=default";
const LABELLED_NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {batchgate.io/rapids: default}}}\n---\n";

#[derive(Debug, Clone, Copy)]
enum WayIn {
    ConfMap,
    Kubeflow,
    Apache,
    Connect,
    Slurm,
    HtCondor,
}

impl WayIn {
    const ALL: [Self; 6] =
        [Self::ConfMap, Self::Kubeflow, Self::Apache, Self::Connect, Self::Slurm, Self::HtCondor];

    fn manifests(self, conf: &Value) -> String {
        let mut conf = conf.clone();
        conf["spark.kubernetes.container.image"] = "spark-rapids".into();
        let resource = |api: &str, kind: &str| json!({"apiVersion": api, "kind": kind, "metadata": {"name": "etl"}, "spec": {"sparkConf": conf}});
        match self {
            Self::ConfMap => {
                let entries = conf.as_object().unwrap().iter();
                submitted(&entries.map(|(key, value)| format!("{key}={}\n", text(value))).collect::<String>())
            }
            Self::Apache => resource("spark.apache.org/v1", "SparkApplication").to_string(),
            Self::Connect => resource("sparkoperator.k8s.io/v1alpha1", "SparkConnect").to_string(),
            Self::Kubeflow | Self::Slurm | Self::HtCondor => {
                application(&format!("mainApplicationFile: local:///a.jar\nsparkConf: {conf}"))
            }
        }
    }

    fn backend(self) -> &'static str {
        match self {
            Self::Slurm => "--backend=slurm",
            Self::HtCondor => "--backend=htcondor",
            _ => "--backend=builtin",
        }
    }

    fn with_own_label(self, conf: &Value) -> Value {
        manifest(&[self.backend(), OWN_LABEL], &self.manifests(conf))
    }

    fn with_namespaces_label(self, conf: &Value) -> Value {
        let source = format!("{LABELLED_NAMESPACE}{}", self.manifests(conf));
        let entries = explain(&["-o", "json", "-f", "-", self.backend()], source.as_bytes()).entries();
        entries.into_iter().find(|entry| entry["verdict"] != "skipped").expect("a job")
    }
}

/// A driver and its conf map, made in a namespace with the default profile.
fn submitted(properties: &str) -> String {
    let driver = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "etl-driver",
            "labels": {"spark-role": "driver", "spark-app-selector": "etl", "spark-version": "4.0.1"},
            "annotations": {"batchgate.io/namespace-rapids": "default"},
        },
        "spec": {
            "containers": [{"name": "spark-kubernetes-driver"}],
            "volumes": [{"name": "spark-conf-volume-driver", "configMap": {"name": "spark-drv-etl-conf-map"}}],
        },
    });
    let conf_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "spark-drv-etl-conf-map"},
        "data": {"spark.properties": properties},
    });
    format!("{driver}\n---\n{conf_map}")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[track_caller]
fn executor_memory(entry: &Value) -> u64 {
    assert_eq!(entry["verdict"], "queued", "{entry}");
    let memory: Quantity = text(&entry["roles"][1]["requests"]["memory"]).parse().unwrap();
    memory.as_count().parse::<u64>().unwrap() >> 20
}

/// The overhead, the pool and the store that are added. Null for one that is not.
fn added_sizes(entry: &Value) -> Value {
    assert_eq!(entry["verdict"], "queued", "{entry}");
    json!([OVERHEAD, POOL, STORE].map(|key| &entry["sparkConf"][key]))
}

/// The peaks are those in docs/reference/rapids.md: the highest that each conf reached, spilling or not.
#[test]
fn the_pod_covers_each_measured_peak_by_every_way_in() {
    for (conf, peak) in [
        (json!({}), 3474),
        (json!({CORES: "2"}), 4871),
        (json!({HEAP: "8g", CORES: "2"}), 4472),
        (json!({HEAP: "4g", CORES: "16"}), 7828),
        (json!({HEAP: "1g", POOL: "512m"}), 3373),
        (json!({HEAP: "1g", POOL: "512m", STORE: "512m"}), 1891),
    ] {
        for way in WayIn::ALL {
            for entry in [way.with_own_label(&conf), way.with_namespaces_label(&conf)] {
                assert!(executor_memory(&entry) >= peak, "{way:?}, {conf}: {entry}");
                // Exactly one of the job and batchgate sets the store's size.
                assert_ne!(conf[STORE].is_null(), entry["sparkConf"][STORE].is_null(), "{way:?}, {conf}");
            }
        }
    }
}

#[test]
fn a_measured_job_that_outgrew_its_own_overhead_is_refused_or_stays_on_the_cpu_by_every_way_in() {
    for (conf, on_cpu, peak, advised) in [
        (json!({HEAP: "1g", OVERHEAD: "512m"}), 1536, 1881, "5312m"),
        (json!({HEAP: "2g", OVERHEAD: "1g"}), 3072, 3870, "5312m"),
    ] {
        for way in WayIn::ALL {
            let refused = way.with_own_label(&conf);
            assert_says(&refused, "rejected", OVERHEAD);
            assert_says(&refused, "rejected", &format!("; write {advised}, or remove it"));

            let passed_over = way.with_namespaces_label(&conf);
            assert_says(
                &passed_over,
                "queued",
                "RAPIDS profile default is not applied: the executor's overhead",
            );
            assert_says(&passed_over, "queued", &format!("To run on GPUs, write {advised} in "));
            assert_eq!(executor_memory(&passed_over), on_cpu, "{way:?}");
            assert!(!passed_over["total"].to_string().contains("gpu"), "{passed_over}");
            assert!(!passed_over["sparkConf"].to_string().to_lowercase().contains("rapids"), "{passed_over}");

            let mut mended = conf.clone();
            mended[OVERHEAD] = advised.into();
            let mended = way.with_own_label(&mended);
            assert!(executor_memory(&mended) >= peak, "{way:?}: {mended}");
            assert_eq!(added_sizes(&mended), json!([null, "2g", "2g"]), "{way:?}");
        }
    }
}

#[test]
fn the_overhead_holds_cudas_measured_memory_beside_a_full_pool_and_a_full_store() {
    for (cores, measured) in [("1", 810), ("2", 810), ("16", 1680)] {
        let sizes = json!({CORES: cores, HEAP: "1g", POOL: "1g", STORE: "1g"});
        assert!(executor_memory(&WayIn::Kubeflow.with_own_label(&sizes)) >= 3 * 1024 + measured);

        let mut too_small = sizes;
        too_small[OVERHEAD] = format!("{}m", 2 * 1024 + measured - 1).into();
        assert_says(&WayIn::Kubeflow.with_own_label(&too_small), "rejected", "RAPIDS needs at least");
    }
}

#[test]
fn a_refusal_names_the_overhead_where_the_job_states_it() {
    let why = "is \"512m\": the executor's overhead is 512 MiB, and RAPIDS needs at least 1088 MiB of it: 832 for \
               CUDA with 1 core(s), 128 for the pinned pool and 128 for the spill store; write 5312m, or remove it";
    for (spec, field) in [
        ("executor: {memoryOverhead: 512m}", "spec.executor.memoryOverhead"),
        (
            "sparkConf: {spark.executor.memoryOverhead: 512m}",
            "spec.sparkConf \"spark.executor.memoryOverhead\"",
        ),
        (
            "sparkConf: {spark.yarn.executor.memoryOverhead: 512m}",
            "spec.sparkConf \"spark.yarn.executor.memoryOverhead\"",
        ),
    ] {
        assert_rejected(&manifest(&[OWN_LABEL], &application(spec)), &format!("{field} {why}"));
    }
    for option in [
        "--conf=spark.executor.memoryOverhead=512",
        "--driver-java-options=-Dspark.executor.memoryOverhead=512m",
    ] {
        assert_says(
            &submit(&[OWN_LABEL], &[option, "a.jar"]).entry(),
            "rejected",
            "write 5312m, or remove it",
        );
    }
    let pool = WayIn::ConfMap.with_own_label(&json!({OVERHEAD: "2g", CUDF_POOL: "4g"}));
    assert_rejected(&pool, &format!("{CUDF_POOL} is \"4g\""));
    assert_says(&pool, "rejected", "lower it, or write 9408m in spark.executor.memoryOverhead");
}

#[test]
fn rapids_memory_comes_on_top_of_an_overhead_that_is_a_factor_or_a_minimum() {
    for (spec, of_spark) in [
        ("sparkConf: {spark.executor.memoryOverheadFactor: 0.5}", 2048),
        ("sparkConf: {spark.executor.memoryOverheadFactor: 0.01}", 409),
        ("sparkConf: {spark.kubernetes.memoryOverheadFactor: 0.25}", 1024),
        ("memoryOverheadFactor: '0.25'", 1024),
        ("sparkConf: {spark.executor.minMemoryOverhead: 512m}", 512),
        ("sparkConf: {spark.executor.minMemoryOverhead: 8g}", 8192),
        ("mainApplicationFile: etl.py", 1638),
    ] {
        let entry = manifest(&[OWN_LABEL], &application(&format!("executor: {{memory: 4g}}\n{spec}")));
        assert_eq!(executor_memory(&entry), 4096 + of_spark + 832 + 2048 + 2048, "{spec}");
    }
}

#[test]
fn the_sizes_that_a_job_leaves_open_shrink_to_fit_its_own_overhead() {
    for (conf, added) in [
        (json!({OVERHEAD: "16g"}), json!([null, "2g", "2g"])),
        (json!({OVERHEAD: "2g"}), json!([null, "557m", "557m"])),
        (json!({OVERHEAD: "2g", CORES: "8"}), json!([null, "333m", "333m"])),
        (json!({OVERHEAD: "1088m"}), json!([null, "128m", "128m"])),
        (json!({OVERHEAD: "3g", HEAP: "64g"}), json!([null, "128m", "128m"])),
        (json!({OVERHEAD: "3g", POOL: "2g"}), json!([null, null, "128m"])),
        (json!({OVERHEAD: "3g", STORE: "1g"}), json!([null, "1114m", null])),
        (json!({OVERHEAD: "3g", STORE: "-1"}), json!([null, "557m", null])),
        (json!({OVERHEAD: "832m", POOL: "0", STORE: "0"}), json!([null, null, null])),
    ] {
        assert_eq!(added_sizes(&WayIn::Kubeflow.with_own_label(&conf)), added, "{conf}");
    }
    for conf in [json!({OVERHEAD: "1087m"}), json!({OVERHEAD: "2g", STORE: "-1"})] {
        assert_says(&WayIn::Kubeflow.with_own_label(&conf), "rejected", "RAPIDS needs at least");
    }
}

#[test]
fn the_overhead_follows_the_jobs_own_pool_and_store_in_either_spelling() {
    for (conf, added) in [
        (json!({POOL: "4g"}), json!(["9408m", null, "4g"])),
        // Release 26.08 reads only the first spelling, so that is written too.
        (json!({CUDF_POOL: "4g"}), json!(["9408m", "4g", "4g"])),
        (json!({CUDF_POOL: "4g", POOL: "8g"}), json!(["9408m", "4g", "4g"])),
        (json!({CUDF_POOL: "4g", POOL: "4g"}), json!(["9408m", null, "4g"])),
        (json!({POOL: "0"}), json!(["2240m", null, "1g"])),
        (json!({STORE: "8g"}), json!(["11456m", "2g", null])),
        (json!({CUDF_STORE: "8g"}), json!(["11456m", "2g", "8g"])),
        (json!({CUDF_STORE: "128m"}), json!(["3392m", "2g", "128m"])),
        // RAPIDS then makes the store as large as the pool and 1 GiB more.
        (json!({STORE: "-1"}), json!(["6336m", "2g", null])),
    ] {
        assert_eq!(added_sizes(&WayIn::Kubeflow.with_own_label(&conf)), added, "{conf}");
    }
    let unreadable = WayIn::ConfMap.with_own_label(&json!({CUDF_STORE: "1.5g"}));
    assert_rejected(&unreadable, &format!("{CUDF_STORE} is \"1.5g\": Spark cannot read it as a size"));
}

#[test]
fn an_off_heap_limit_takes_the_place_of_the_store() {
    let [enabled, limit] =
        ["enabled", "size"].map(|end| format!("spark.rapids.memory.host.offHeapLimit.{end}"));
    for (mut conf, overhead, added_limit) in [
        (json!({}), json!("5312m"), json!("4g")),
        (json!({&limit: "10g"}), json!("11456m"), Value::Null),
        (json!({OVERHEAD: "8g"}), Value::Null, json!("7258m")),
    ] {
        conf[&enabled] = "true".into();
        let entry = WayIn::Kubeflow.with_own_label(&conf);
        assert_eq!(added_sizes(&entry), json!([overhead, "2g", null]), "{conf}");
        assert_eq!(entry["sparkConf"][&limit], added_limit, "{conf}");
    }
    let [cudf_enabled, cudf_limit] = [&enabled, &limit].map(|key| key.replace(".rapids.", ".cudf."));
    let added =
        &WayIn::Kubeflow.with_own_label(&json!({cudf_enabled: "true", cudf_limit: "3g"}))["sparkConf"];
    assert_eq!([&added[&enabled], &added[&limit]], ["true", "3g"]);

    let too_small = WayIn::Kubeflow.with_own_label(&json!({enabled: "true", limit: "4g", OVERHEAD: "4g"}));
    assert_says(&too_small, "rejected", "RAPIDS needs at least 4928 MiB");
}

#[test]
fn a_job_that_only_explains_opens_no_gpu_and_so_any_overhead_will_do() {
    for mode in ["spark.rapids.sql.mode", "spark.cudf.sql.mode"] {
        let conf = json!({mode: "explainOnly", OVERHEAD: "512m", "spark.executor.resource.gpu.amount": "0"});
        let entry = WayIn::Kubeflow.with_own_label(&conf);
        assert_eq!(executor_memory(&entry), 1536);
        assert_eq!(entry["sparkConf"]["spark.plugins"], "com.nvidia.spark.SQLPlugin");
        assert_eq!(entry["sparkConf"]["spark.rapids.sql.mode"] == "explainOnly", mode.contains("cudf"));
    }
}

#[test]
fn a_conf_that_an_earlier_release_injected_keeps_its_size_and_gets_a_note() {
    let properties = "spark.executor.memoryOverhead=512m\n\n# Added by batchgate\n\
                      spark.plugins=com.nvidia.spark.SQLPlugin\nspark.rapids.memory.pinnedPool.size=205m\n";
    let entry = manifest(&[OWN_LABEL], &submitted(properties));
    assert_eq!((executor_memory(&entry), &entry["sparkConf"]), (1536, &json!({})));
    assert_says(&entry, "queued", "overhead is 512 MiB, and RAPIDS needs at least 2266 MiB");

    let roomy = manifest(&[OWN_LABEL], &submitted(&properties.replace("=512m", "=2266m")));
    assert_eq!(executor_memory(&roomy), 1024 + 2266);
    assert!(!roomy["messages"].to_string().contains("RAPIDS needs"), "{roomy}");
}

#[test]
fn a_job_that_lists_the_plugin_itself_is_warned_once_by_the_figures_that_refuse_any_other() {
    let why = "the executor's overhead is 4096 MiB, and RAPIDS needs at least 4928 MiB of it";
    let mut conf = json!({OVERHEAD: "4g", POOL: "2g", STORE: "2g"});
    assert_says(&WayIn::Kubeflow.with_own_label(&conf), "rejected", why);
    conf["spark.plugins"] = "com.nvidia.spark.SQLPlugin".into();
    for way in WayIn::ALL {
        let entry = way.with_own_label(&conf);
        assert_says(&entry, "queued", "; write 4928m or more in ");
        assert_eq!(entry["messages"].to_string().matches(why).count(), 1, "{way:?}: {entry}");
    }
}
