//! Drivers that never ask Kubernetes for an executor.

use super::{Master, conf::Conf};

/// Spark's `KubernetesClusterManager` runs the tasks inside the driver if this starts with `local`.
pub const DRIVER_MASTER: &str = "spark.kubernetes.driver.master";
const HISTORY_SERVER: &str = "org.apache.spark.deploy.history.HistoryServer";

pub fn is_alone(conf: &Conf) -> bool {
    conf.expanded(DRIVER_MASTER).is_some_and(|master| Master::of(&master) == Some(Master::Local))
}

/// A driver with another master is sized as one with a local master is. Only for a conf whose `spark.master`
/// is the one that the driver will see.
pub fn note_master(conf: &mut Conf) {
    if conf.value("spark.master").and_then(Master::of).is_some_and(|master| master != Master::Kubernetes) {
        conf.set_plain(DRIVER_MASTER, "local");
    }
}

/// So is a history server.
pub fn note_class(conf: &mut Conf, main_class: Option<&str>) {
    if main_class == Some(HISTORY_SERVER) {
        conf.set_plain(DRIVER_MASTER, "local");
    }
}
