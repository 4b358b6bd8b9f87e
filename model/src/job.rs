//! What happens to a custom resource in a namespace: the one answer for the webhook and `explain`.

use serde_json::Value;

use crate::{
    fault::{Faults, Refusal},
    gang::Gang,
    policy::{Route, Wishes},
    spark::{self, application::Application},
};

pub const NOT_OPTED_IN: &str = "the namespace has no batchgate.io/backend label";
pub const CLIENT_MODE: &str = "Spark in client mode has no driver pod to hold, so it runs without queueing";
pub const NO_CONF_MAP: &str = "this driver mounts no conf map from spark-submit, so it runs without queueing";

#[derive(Debug, Clone, PartialEq)]
pub enum Assessment {
    Queued(Box<Plan>),
    Skipped(&'static str),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub route: Route,
    pub gang: Gang,
    /// What may make the real job differ.
    pub caveats: Vec<String>,
}

/// None for an object that is not a job.
pub fn assess(object: &Value, namespace: &Value) -> Result<Option<Assessment>, Refusal> {
    Faults::collect(|faults| {
        let application = Application::of(object, faults)?;
        if !application.has_driver_pod() {
            return Some(Assessment::Skipped(CLIENT_MODE));
        }
        let gang = application.job().gang(faults);
        Some(plan(gang, namespace, &application.wishes(), application.caveats(), faults))
    })
}

pub fn assess_command(
    command: &spark::submit::Command,
    version: spark::Version,
    namespace: &Value,
) -> Result<Assessment, Refusal> {
    if !command.has_driver_pod() {
        return Ok(Assessment::Skipped(CLIENT_MODE));
    }
    Faults::collect(|faults| {
        let job = command.job(version, faults);
        let caveats = command.files.iter().map(|file| format!("includes the conf in {file}")).collect();
        plan(job.gang(faults), namespace, &job.wishes(), caveats, faults)
    })
}

pub fn assess_submitted(job: &spark::submitted::Submitted, namespace: &Value) -> Result<Assessment, Refusal> {
    Faults::collect(|faults| {
        let wishes = spark::submitted::wishes(&job.driver, job.application.as_ref(), faults);
        plan(job.gang(faults), namespace, &wishes, Vec::new(), faults)
    })
}

fn plan(gang: Gang, namespace: &Value, wishes: &Wishes, caveats: Vec<String>, faults: &Faults) -> Assessment {
    match Route::choose(namespace, wishes, faults) {
        Some(route) => Assessment::Queued(Box::new(Plan { route, gang, caveats })),
        None => Assessment::Skipped(NOT_OPTED_IN),
    }
}
