//! Drivers that never ask Kubernetes for an executor.

use super::{Job, Master, conf::Conf};

/// Spark's `KubernetesClusterManager` runs the tasks inside the driver if this starts with `local`.
pub const DRIVER_MASTER: &str = "spark.kubernetes.driver.master";
const HISTORY_SERVER: &str = "org.apache.spark.deploy.history.HistoryServer";

/// Why a driver has no executor pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alone {
    /// Its master is not Kubernetes.
    OtherMaster,
    HistoryServer,
}

pub fn by_driver_master(conf: &Conf) -> Option<Alone> {
    (Master::of(&conf.expanded(DRIVER_MASTER)?)? == Master::Local).then_some(Alone::OtherMaster)
}

impl Job {
    /// Only for a job whose `spark.master` is the one that the driver will see.
    pub(super) fn heeding_master(self) -> Self {
        let master = self.conf.value("spark.master").and_then(Master::of);
        let is_other = master.is_some_and(|master| master != Master::Kubernetes);
        Self { alone: self.alone.or(is_other.then_some(Alone::OtherMaster)), ..self }
    }

    pub(super) fn with_class(self, main_class: Option<&str>) -> Self {
        let is_server = main_class == Some(HISTORY_SERVER);
        Self { alone: is_server.then_some(Alone::HistoryServer).or(self.alone), ..self }
    }
}
