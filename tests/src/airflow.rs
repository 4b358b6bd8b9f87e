//! The real Airflow, which runs the DAGs of the manual with no server.

use std::{fs, path::PathBuf, process::Command};

use serde_json::json;

use crate::{Process, spark, succeeded, team::Team, tool, walk};

const PAGE: &str = "docs/tasks/airflow-and-argo-cd.md";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    SparkKubernetes,
    SparkSubmit,
}

impl Operator {
    fn dag(self) -> &'static str {
        match self {
            Self::SparkKubernetes => "orders",
            Self::SparkSubmit => "report",
        }
    }
}

/// Runs that operator's DAG in the team's namespace, with this many retries. It exits 0 if the task succeeds.
pub fn run(team: &Team, operator: Operator, retries: u32) -> Process {
    let dags = home(team).join("dags");
    fs::create_dir_all(&dags).expect("the folder can be made");
    // No kubelet serves logs here.
    let no_logs = if operator == Operator::SparkKubernetes { ", get_logs=False" } else { "" };
    for name in [&format!("{}_dag.py", operator.dag()), "orders.yaml"] {
        let text = walk::file_in(PAGE, name)
            .replace("pipelines", team.name)
            .replace("retries=2", &format!("retries={retries}{no_logs}"));
        fs::write(dags.join(name), text).expect("the file can be written");
    }
    succeeded(command(team).args(["db", "migrate"]).output().expect("Airflow starts"));
    let log = team.access.log(&format!("airflow.{}", team.name));
    Process::spawn(command(team).args(["dags", "test", operator.dag()]), &log)
}

fn home(team: &Team) -> PathBuf {
    team.folder().join("airflow").join(team.name)
}

fn command(team: &Team) -> Command {
    let kubernetes = json!({"conn_type": "kubernetes", "extra": {"kube_config_path": team.kubeconfig()}});
    let spark = json!({
        "conn_type": "spark",
        "host": format!("k8s://{}", team.access.server),
        "extra": {"deploy-mode": "cluster", "namespace": team.name},
    });
    let mut airflow = spark::command(&team.access, &tool("airflow/bin/airflow"), &team.kubeconfig());
    airflow
        .env("PATH", format!("{}:/usr/bin:/bin", tool("spark/bin").display()))
        .env("AIRFLOW_HOME", home(team))
        .env("AIRFLOW_CONN_KUBERNETES_DEFAULT", kubernetes.to_string())
        .env("AIRFLOW_CONN_SPARK_DEFAULT", spark.to_string())
        .env("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
        .env("AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY", "1")
        .env("AIRFLOW__KUBERNETES_EXECUTOR__IN_CLUSTER", "False")
        .env("AIRFLOW__USAGE_DATA_COLLECTION__ENABLED", "False");
    airflow
}
