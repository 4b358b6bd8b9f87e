//! Real `spark-submit`, and hand-made objects in the shape of those that it creates.

use std::{path::Path, process::Command};

use batchgate_model::object::{self, Reference};
use serde_json::{Value, json};

use crate::{Cluster, Process, control_plane::Access, repository, tool};

/// The node runs pods of this image for real.
pub const IMAGE: &str = "spark-local";
pub const PI: &str = "local:///opt/spark/examples/src/main/python/pi.py";
/// These JVMs live for seconds and share few cores.
pub(crate) const QUICK_JVM: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/// Replaces the paths that the image would have with where they are on this machine.
pub(crate) fn in_image(text: &str) -> String {
    let jobs = repository().join("tests/jobs");
    text.replace("/opt/spark/examples", &tool("spark/examples").to_string_lossy())
        .replace("/opt/jobs", &jobs.to_string_lossy())
}

pub(crate) fn command(access: &Access, program: &Path, kubeconfig: &Path) -> Command {
    let mut command = access.command(program, kubeconfig);
    command.env("JAVA_HOME", tool("env/lib/jvm")).env("SPARK_HOME", tool("spark"));
    command.env("PYSPARK_PYTHON", tool("env/bin/python3")).env("SPARK_LOCAL_IP", "127.0.0.1");
    command.env("JAVA_TOOL_OPTIONS", QUICK_JVM);
    command
}

impl Cluster {
    /// Starts `spark-submit` in cluster mode, with only what any Kubernetes cluster needs of it.
    pub fn spark_submit(&self, namespace: &str, name: &str, arguments: &[&str]) -> Process {
        let mut submit = command(&self.access, &tool("spark/bin/spark-submit"), &self.kubeconfig());
        submit.args([
            "--master",
            &format!("k8s://{}", self.access.server),
            "--deploy-mode",
            "cluster",
            "--name",
            name,
        ]);
        for conf in [
            format!("spark.kubernetes.namespace={namespace}"),
            format!("spark.kubernetes.container.image={IMAGE}"),
            "spark.kubernetes.authenticate.driver.serviceAccountName=spark".to_owned(),
            "spark.ui.enabled=false".to_owned(),
        ] {
            submit.args(["--conf", &conf]);
        }
        Process::spawn(submit.args(arguments), &self.access.log(&format!("submit.{namespace}.{name}")))
    }
}

fn pod(namespace: &str, name: &str, role: &str, app: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"spark-role": role, "spark-app-name": app, "spark-app-selector": format!("spark-{app}"), "spark-version": "4.0.1"},
        },
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": format!("spark-kubernetes-{role}"),
                "image": "simulated",
                "resources": {"requests": {"cpu": "1", "memory": "1408Mi"}},
            }],
        },
    })
}

/// A driver of Spark's default size.
pub fn driver_pod(namespace: &str, app: &str) -> Value {
    let mut driver = pod(namespace, &format!("{app}-driver"), "driver", app);
    driver["spec"]["volumes"] = json!([{"name": "spark-conf-volume-driver", "configMap": {"name": format!("spark-drv-{app}-conf-map")}}]);
    driver
}

/// `driver` is the pod as the API server returned it.
pub fn conf_map(driver: &Value, properties: &str) -> Value {
    let name = &driver["spec"]["volumes"][0]["configMap"]["name"];
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": object::namespace(driver), "ownerReferences": [controller(driver)]},
        "immutable": true,
        "data": {"spark.properties": properties},
    })
}

/// An executor of Spark's default size.
pub fn executor_pod(driver: &Value, number: u32) -> Value {
    let app = object::label(driver, "spark-app-name").expect("a driver");
    let mut executor = pod(object::namespace(driver), &format!("{app}-exec-{number}"), "executor", app);
    executor["metadata"]["labels"]["spark-app-selector"] =
        driver["metadata"]["labels"]["spark-app-selector"].clone();
    executor["metadata"]["ownerReferences"] = json!([controller(driver)]);
    executor
}

pub fn controller(owner: &Value) -> Value {
    let mut reference = Reference::to(owner).to_json();
    reference["controller"] = true.into();
    reference
}
