//! What a first reservation was sized from. By this a new run, or an edited job, is told from the old.

use serde_json::Value;

use crate::{names, object::annotation};

/// A reservation that an earlier release made has only `cluster`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origin {
    /// The uid of the driver pod.
    pub driver: Option<String>,
    /// The name of the cluster that makes the pods.
    pub cluster: Option<String>,
    /// Of a job that can be suspended, and so edited while it has no pods.
    pub job_digest: Option<String>,
    /// The gang has been evicted at some time, so its job may be one that we have suspended.
    pub was_evicted: bool,
}

impl Origin {
    pub fn read(reservation: &Value) -> Self {
        let text = |key| annotation(reservation, key).map(str::to_owned);
        Self {
            driver: text(names::DRIVER),
            cluster: text(names::RAY_CLUSTER),
            job_digest: text(names::JOB_DIGEST),
            was_evicted: text(names::EVICTED).is_some(),
        }
    }

    pub fn annotations(&self) -> [(&'static str, Option<&str>); 4] {
        [
            (names::DRIVER, self.driver.as_deref()),
            (names::RAY_CLUSTER, self.cluster.as_deref()),
            (names::JOB_DIGEST, self.job_digest.as_deref()),
            (names::EVICTED, self.was_evicted.then_some("true")),
        ]
    }
}
