//! Apache's own Spark operator, and its entry in the registry of job kinds.
//!
//! It marks no owner as the controller. Its `spec.suspend` stops nothing that runs, so we never write it.

pub mod application;
pub mod cluster;
mod ending;

use super::conf::Conf;
use crate::{
    apis::{self, ApiKind, Right},
    fault::Setting,
    field::Field,
    kind::{Engine, JobKind},
    object::Reference,
};

pub(super) const APPLICATION_LABEL: &str = "spark.operator/spark-app-name";
const API_VERSION: &str = "spark.apache.org/v1";

pub const APPLICATION: JobKind = JobKind {
    name: "SparkApplication",
    api: ApiKind::new(API_VERSION, "sparkapplications"),
    read: application::read,
    parent: |_| None,
    // The operator reads the spec only when it starts an attempt.
    keeps_its_run: |_, _| true,
    progress: None,
    ending: Some(ending::read),
};
pub const CLUSTER: JobKind = JobKind {
    name: "SparkCluster",
    api: ApiKind::new(API_VERSION, "sparkclusters"),
    read: cluster::read,
    ending: None,
    ..APPLICATION
};

/// It answers for the pods of a SparkCluster. Those of a SparkApplication are Spark's own.
pub const ENGINE: Engine = Engine {
    operator: "Apache's Spark operator",
    suspends_from: "",
    jobs: &[APPLICATION, CLUSTER],
    first_pods: "spark-role=master,spark.operator/spark-cluster-name",
    rights: &[
        Right::of_webhook(APPLICATION.api, &["get"]),
        Right::of_webhook(CLUSTER.api, &["get"]),
        Right::of_controller(APPLICATION.api, &["get"]),
        Right::of_controller(CLUSTER.api, &["get"]),
        Right::of_controller(apis::STATEFUL_SET, &["get"]),
    ],
    identify: cluster::identify,
    measure: cluster::measure,
    remakes_pods: |_, job, _| Ok(CLUSTER.is(&Reference::to(job))),
    read_other: cluster::read_pod,
};

fn spark_conf(spec: &Field) -> Conf {
    let version = spec.get("runtimeVersions").get("sparkVersion").text().unwrap_or_default();
    let mut conf = Conf::default();
    for (key, field) in spec.get("sparkConf").entries() {
        if let Some(value) = field.text() {
            let value = if key.ends_with("container.image") {
                value.replace("{{SPARK_VERSION}}", &version)
            } else {
                value
            };
            conf.set(key, Setting::new(field.path(), value));
        }
    }
    conf
}
