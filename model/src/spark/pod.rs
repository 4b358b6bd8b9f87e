//! Recognises the pods that Spark creates.

use std::fmt;

use serde_json::{Value, json};

use super::application;
use crate::{
    member::{Outcome, Part},
    names,
    object::{self, Reference, label, list, text},
};

pub const ROLE_LABEL: &str = "spark-role";
pub const APP_ID_LABEL: &str = "spark-app-selector";
const OPERATOR_APP_LABEL: &str = "sparkoperator.k8s.io/app-name";
const OPERATOR_RUN_LABEL: &str = "sparkoperator.k8s.io/submission-id";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Driver,
    Executor,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Driver, Self::Executor];

    pub fn of(pod: &Value) -> Option<Self> {
        label(pod, APP_ID_LABEL)?;
        Self::ALL.into_iter().find(|kind| label(pod, ROLE_LABEL) == Some(kind.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Executor => "executor",
        }
    }

    pub(crate) fn part(self, pod: &Value) -> Part {
        match self {
            Self::Driver => Part::Core,
            Self::Executor if object::controller(pod).is_none_or(|owner| owner["kind"] == "Pod") => {
                Part::Dependent
            }
            Self::Executor => Part::Managed,
        }
    }

    pub(super) fn container(self) -> String {
        format!("spark-kubernetes-{self}")
    }

    pub(super) fn template_key(self) -> String {
        format!("spark.kubernetes.{self}.podTemplateFile")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One gang for each attempt: an operator's re-run has the same pod name, but a new application id.
pub fn gang_name(driver: &Value, application: Option<&Reference>) -> String {
    let readable = application_name(driver).or(label(driver, "spark-app-name")).unwrap_or("spark");
    let [id, run] = [APP_ID_LABEL, OPERATOR_RUN_LABEL].map(|key| label(driver, key).unwrap_or_default());
    names::derive(readable, &format!("{id}/{run}/{}", application.map_or("", |job| &job.uid)))
}

/// For executors that have no driver pod of Spark's making.
pub fn client_gang_name(executor: &Value) -> String {
    names::derive(
        label(executor, "spark-app-name").unwrap_or("spark"),
        label(executor, APP_ID_LABEL).unwrap_or_default(),
    )
}

/// The name of the spark-operator SparkApplication that launched this pod.
pub fn application_name(pod: &Value) -> Option<&str> {
    label(pod, OPERATOR_APP_LABEL).filter(|name| names::is_object_name(name))
}

/// The SparkApplication, of either operator, that controls this driver.
pub fn application(driver: &Value) -> Option<Reference> {
    object::controller(driver).filter(|owner| owner["kind"] == application::KIND).map(Reference::from_owner)
}

/// What the user knows as the job.
pub fn job(pod: &Value) -> Reference {
    // In client mode the executors' owner, if they have one, is the notebook or the server.
    let notebook = || {
        object::controller(pod).filter(|_| Kind::of(pod) == Some(Kind::Executor)).map(Reference::from_owner)
    };
    application(pod).or_else(notebook).unwrap_or_else(|| Reference::pod(object::name(pod), object::uid(pod)))
}

/// The ConfigMap that will hold `spark.properties`. It is created after the pod that names it.
pub fn conf_map(driver: &Value) -> Option<&str> {
    conf_volume(driver).map(|volume| text(&volume["configMap"]["name"]))
}

/// The ConfigMap that holds the executors' pod template.
pub fn template_map(driver: &Value) -> Option<&str> {
    let volume =
        list(&driver["spec"]["volumes"]).iter().find(|volume| volume["name"] == "pod-template-volume")?;
    volume["configMap"]["name"].as_str().filter(|name| names::is_object_name(name))
}

fn conf_volume(pod: &Value) -> Option<&Value> {
    list(&pod["spec"]["volumes"]).iter().find(|volume| {
        let name = text(&volume["configMap"]["name"]);
        let by_name =
            name.ends_with("-conf-map") && (name.starts_with("spark-drv-") || name.contains("-spark-drv"));
        names::is_object_name(name) && (by_name || text(&volume["name"]).starts_with("spark-conf-volume"))
    })
}

/// The index of Spark's own container, which is neither always the first nor always the last.
pub fn main_container(pod: &Value) -> Option<usize> {
    let containers = list(&pod["spec"]["containers"]);
    let kind = Kind::of(pod)?;
    let by_name = containers.iter().position(|container| container["name"] == kind.container());
    let by_arguments = || containers.iter().position(|container| container["args"][0] == kind.name());
    by_name.or_else(by_arguments).or((containers.len() == 1).then_some(0))
}

/// How Spark's container ended. A sidecar can keep the pod itself Running for ever.
pub(crate) fn outcome(pod: &Value) -> Option<Outcome> {
    if pod["spec"]["restartPolicy"] != "Never" {
        return None;
    }
    let name = &pod["spec"]["containers"][main_container(pod)?]["name"];
    let status = list(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == *name)?;
    let code = status["state"]["terminated"]["exitCode"].as_i64()?;
    Some(if code == 0 { Outcome::Succeeded } else { Outcome::Failed })
}

/// The status patch that says why a driver is being stopped. One that no kubelet has seen is failed
/// outright, with the exit code in each container, where `spark-submit` and Airflow look for it.
pub fn stopped_status(driver: &Value, why: &str, now: &str) -> Value {
    const REASON: &str = "EvictedByQueue";
    const CONDITION: &str = "batchgate.io/Stopped";
    let mut conditions = list(&driver["status"]["conditions"]).to_vec();
    conditions.retain(|condition| condition["type"] != CONDITION);
    conditions.push(json!({
        "type": CONDITION,
        "status": "True",
        "reason": REASON,
        "message": why,
        "lastTransitionTime": now,
    }));
    let mut status = json!({"reason": REASON, "message": why, "conditions": conditions});
    if driver["spec"]["nodeName"].is_null() {
        let state =
            json!({"terminated": {"exitCode": 143, "reason": REASON, "message": why, "finishedAt": now}});
        let container = |container: &Value| {
            json!({
                "name": container["name"],
                "image": container["image"],
                "state": state,
            })
        };
        status["phase"] = "Failed".into();
        status["containerStatuses"] = list(&driver["spec"]["containers"]).iter().map(container).collect();
    }
    json!({"metadata": {"resourceVersion": driver["metadata"]["resourceVersion"]}, "status": status})
}
