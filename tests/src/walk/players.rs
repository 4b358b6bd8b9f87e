//! Plays spark-operator, the drivers that the node only marks as running, and a kubelet that cannot pull.
//!
//! Real Spark takes seconds of CPU for each pod. These do their own sums, so a size that batchgate gets
//! wrong still shows in a page. `make interop` follows the same pages with the real operator.

use std::collections::{BTreeMap, HashMap};

use batchgate_model::object::{self, label, list, text};
use serde_json::{Value, json};

use crate::{Cluster, kinds, spark, spark_pod};

pub const NODE_THAT_CANNOT_PULL: &str = "worker-1";

type Conf = BTreeMap<String, String>;

#[derive(Default)]
pub struct Players {
    pub plays_operator: bool,
    /// The number of executors that each driver now wants, by its uid, if not those that it started with.
    wanted: HashMap<String, usize>,
    /// It numbers runs and executors.
    serial: u32,
}

impl Players {
    pub fn scale(&mut self, driver: &Value, executors: usize) {
        self.wanted.insert(object::uid(driver).to_owned(), executors);
    }

    /// One round. What the API server refuses is tried again in the next, as the real programs would.
    pub fn play(&mut self, cluster: &Cluster) {
        let pods = cluster.list(kinds::POD, "");
        if self.plays_operator {
            for application in cluster.list(kinds::SPARK_APPLICATION, "") {
                self.operate(cluster, &application, &pods);
            }
        }
        for pod in &pods {
            if pod["spec"]["nodeName"] == NODE_THAT_CANNOT_PULL {
                fail_to_pull(cluster, pod);
            } else if label(pod, "spark-role") == Some("driver") && !spark_pod::is_real(pod) {
                self.drive(cluster, pod, &pods);
            }
        }
    }

    fn operate(&mut self, cluster: &Cluster, application: &Value, pods: &[Value]) {
        let (namespace, name) = (object::namespace(application), object::name(application));
        let is_driver = |pod: &&Value| {
            object::namespace(pod) == namespace && object::name(pod) == format!("{name}-driver")
        };
        match (pods.iter().find(is_driver), application["spec"]["suspend"] == true) {
            (Some(driver), true) => delete(cluster, driver),
            (None, false) => {
                self.serial += 1;
                let conf = conf_of(&application["spec"]);
                if let Ok(driver) = cluster.try_create(&driver_of(application, self.serial, &conf), "") {
                    let lines: String = conf.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
                    cluster.create(&spark::conf_map(&driver, &lines));
                }
            }
            _ => {}
        }
    }

    fn drive(&mut self, cluster: &Cluster, driver: &Value, pods: &[Value]) {
        let is_own = |pod: &&Value| {
            label(pod, "spark-role") == Some("executor")
                && label(pod, "spark-app-selector") == label(driver, "spark-app-selector")
                && !object::is_terminating(pod)
        };
        let mut executors: Vec<_> = pods.iter().filter(is_own).collect();
        if driver["status"]["phase"] != "Running" || object::is_terminating(driver) {
            return executors.into_iter().for_each(|executor| delete(cluster, executor));
        }
        let Some(conf) = mounted_conf(cluster, driver) else { return };
        let declared = ["spark.executor.instances", "spark.dynamicAllocation.initialExecutors"]
            .iter()
            .filter_map(|key| conf.get(*key)?.parse().ok());
        let wanted = self.wanted.get(object::uid(driver)).copied().or(declared.max()).unwrap_or(2);
        executors.sort_by_key(|pod| label(pod, "spark-exec-id").and_then(|id| id.parse::<u32>().ok()));
        executors.iter().skip(wanted).for_each(|executor| delete(cluster, executor));
        for _ in executors.len()..wanted {
            self.serial += 1;
            let mut executor = spark::executor_pod(driver, self.serial);
            shape(&mut executor, "executor", &conf);
            let _ = cluster.try_create(&executor, "");
        }
    }
}

fn delete(cluster: &Cluster, pod: &Value) {
    let _ = cluster.send("DELETE", &cluster.path(pod), &json!({"preconditions": {"uid": object::uid(pod)}}));
}

fn fail_to_pull(cluster: &Cluster, pod: &Value) {
    if object::is_terminating(pod) {
        let _ = cluster.send("DELETE", &cluster.path(pod), &json!({"gracePeriodSeconds": 0}));
        return;
    }
    let (name, image) = (&pod["spec"]["containers"][0]["name"], &pod["spec"]["containers"][0]["image"]);
    let waiting = json!({"reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image}")});
    let container = json!({"name": name, "image": image, "state": {"waiting": waiting}});
    let _ = cluster.try_merge(pod, "/status", &json!({"status": {"containerStatuses": [container]}}));
}

fn entries(mapping: &Value) -> impl Iterator<Item = (&String, String)> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    mapping.as_object().into_iter().flatten().map(move |(key, value)| (key, plain(value)))
}

/// Only the fields that the pages use.
fn conf_of(spec: &Value) -> Conf {
    let mut conf: Conf = entries(&spec["sparkConf"]).map(|(key, value)| (key.clone(), value)).collect();
    conf.insert("spark.kubernetes.container.image".to_owned(), text(&spec["image"]).to_owned());
    for section in ["driver", "executor", "dynamicAllocation"] {
        let fields =
            entries(&spec[section]).filter(|(key, _)| !["labels", "serviceAccount"].contains(&key.as_str()));
        conf.extend(fields.map(|(key, value)| (format!("spark.{section}.{key}"), value)));
        let labels = entries(&spec[section]["labels"]);
        conf.extend(labels.map(|(key, value)| (format!("spark.kubernetes.{section}.label.{key}"), value)));
    }
    conf
}

fn driver_of(application: &Value, run: u32, conf: &Conf) -> Value {
    let name = object::name(application);
    let mut driver = spark::driver_pod(object::namespace(application), &format!("{name}-{run}"));
    driver["metadata"]["name"] = format!("{name}-driver").into();
    driver["metadata"]["ownerReferences"] = json!([spark::controller(application)]);
    let labels = &mut driver["metadata"]["labels"];
    entries(&application["metadata"]["labels"]).for_each(|(key, value)| labels[key] = value.into());
    labels["sparkoperator.k8s.io/app-name"] = name.into();
    labels["sparkoperator.k8s.io/submission-id"] = run.to_string().into();
    shape(&mut driver, "driver", conf);
    driver
}

/// The conf as the webhook has left it.
fn mounted_conf(cluster: &Cluster, driver: &Value) -> Option<Conf> {
    let mut maps = list(&driver["spec"]["volumes"]).iter().map(|volume| text(&volume["configMap"]["name"]));
    let map = cluster.get(
        kinds::CONFIG_MAP,
        object::namespace(driver),
        maps.find(|name| name.starts_with("spark-drv-"))?,
    )?;
    let lines = object::data(&map, "spark.properties")?.lines().filter_map(|line| line.split_once('='));
    Some(lines.map(|(key, value)| (key.to_owned(), value.replace('\\', ""))).collect())
}

/// Gives a pod the image, requests and labels that Spark would.
fn shape(pod: &mut Value, role: &str, conf: &Conf) {
    let own = |key: &str| conf.get(&format!("spark.{role}.{key}")).map(String::as_str);
    let mebibytes = |size: &str| {
        let (number, unit) = size.split_at(size.len() - 1);
        number.parse::<f64>().expect("a size in m or g") * if unit == "g" { 1024.0 } else { 1.0 }
    };
    let heap = own("memory").map_or(1024.0, mebibytes);
    let factor = conf.get("spark.kubernetes.memoryOverheadFactor").and_then(|factor| factor.parse().ok());
    let overhead = own("memoryOverhead").map_or((heap * factor.unwrap_or(0.1)).floor().max(384.0), mebibytes);
    let container = &mut pod["spec"]["containers"][0];
    container["image"] = conf["spark.kubernetes.container.image"].as_str().into();
    container["resources"]["requests"] =
        json!({"cpu": own("cores").unwrap_or("1"), "memory": format!("{}Mi", heap + overhead)});
    if let Some((amount, vendor)) = own("resource.gpu.amount").zip(own("resource.gpu.vendor")) {
        container["resources"]["limits"] = json!({format!("{vendor}/gpu"): amount});
    }
    let prefix = format!("spark.kubernetes.{role}.label.");
    for (key, value) in conf.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value))) {
        pod["metadata"]["labels"][key] = value.as_str().into();
    }
}
