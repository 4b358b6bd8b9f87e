//! Launchers that give up on a job which waits, and the setting that makes each wait longer.

use super::apache;

/// A label that the launcher puts on its drivers, and what to tell the user.
const TIMEOUTS: [(&str, &str); 4] = [
    (
        "kyuubi-unique-tag",
        "Kyuubi stops an interactive engine that has not started in time, by default 3 minutes: raise \
         kyuubi.session.engine.initialize.timeout.",
    ),
    (
        "spark-app-tag",
        "Livy gives up on an interactive session that has not started in time, by default 90 seconds: raise \
         livy.rsc.server.connect.timeout.",
    ),
    (
        apache::APPLICATION_LABEL,
        "Apache's Spark operator fails a job whose driver has not started in time, by default 5 minutes: raise \
         spec.applicationTolerations.applicationTimeoutConfig.driverStartTimeoutMillis.",
    ),
    (
        "spark_kubernetes_operator",
        "Airflow gives up on a job that has not started in time, by default 10 minutes: raise the task's \
         startup_timeout_seconds.",
    ),
];

pub fn timeout(has_label: impl Fn(&str) -> bool) -> Option<&'static str> {
    TIMEOUTS.into_iter().find(|(label, _)| has_label(label)).map(|(_, advice)| advice)
}
