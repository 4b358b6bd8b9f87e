//! Drivers that never ask Kubernetes for an executor.

use super::conf::Conf;
use crate::fault::Setting;

/// Spark's `KubernetesClusterManager` runs the tasks inside the driver if this starts with `local`.
const DRIVER_MASTER: &str = "spark.kubernetes.driver.master";
/// How the masters start that are not Kubernetes.
const OTHER_MASTERS: [&str; 3] = ["local", "spark://", "yarn"];
const HISTORY_SERVER: &str = "org.apache.spark.deploy.history.HistoryServer";

pub fn is_alone(conf: &Conf) -> bool {
    conf.expanded(DRIVER_MASTER).is_some_and(|master| master.starts_with("local"))
}

/// A driver with another master, and a history server, are sized as a driver with a local master is.
/// Only for a conf whose `spark.master` is the one that the driver will see.
pub fn note(conf: &mut Conf, main_class: Option<&str>) {
    let master = conf.value("spark.master").unwrap_or_default();
    if main_class == Some(HISTORY_SERVER) || OTHER_MASTERS.iter().any(|other| master.starts_with(other)) {
        conf.set(DRIVER_MASTER, Setting::new("spark.master", "local"));
    }
}
