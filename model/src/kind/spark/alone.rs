//! Drivers that never ask Kubernetes for an executor.

use super::conf::Conf;

/// Spark's `KubernetesClusterManager` runs the tasks inside the driver if this starts with `local`.
pub const DRIVER_MASTER: &str = "spark.kubernetes.driver.master";
/// How the masters start that are not Kubernetes.
const OTHER_MASTERS: [&str; 3] = ["local", "spark://", "yarn"];
const HISTORY_SERVER: &str = "org.apache.spark.deploy.history.HistoryServer";

pub fn is_alone(conf: &Conf) -> bool {
    conf.expanded(DRIVER_MASTER).is_some_and(|master| master.starts_with("local"))
}

/// A driver with another master is sized as one with a local master is. Only for a conf whose `spark.master`
/// is the one that the driver will see.
pub fn note_master(conf: &mut Conf) {
    let master = conf.value("spark.master").unwrap_or_default();
    if OTHER_MASTERS.iter().any(|other| master.starts_with(other)) {
        conf.set_plain(DRIVER_MASTER, "local");
    }
}

/// So is a history server.
pub fn note_class(conf: &mut Conf, main_class: Option<&str>) {
    if main_class == Some(HISTORY_SERVER) {
        conf.set_plain(DRIVER_MASTER, "local");
    }
}
