//! Scenarios against the real Kueue, Volcano, spark-operator and KubeRay. Each has a cluster of its
//! own, because each needs those programs set up in its own way.

mod airflow;
mod argo_cd;
mod autoscalers;
mod cert_manager;
mod clouds;
mod coexistence;
mod contention;
mod doomed;
mod hopeless;
mod launchers;
mod ordinary_site;
mod orphans;
mod preemption;
mod prometheus_operator;
mod time_limit;
mod unedited;
mod walk_throughs;

use batchgate_model::{
    gang::resources::{PODS, Resources},
    object::{list, text},
    queue::Backend,
};
use batchgate_tests::{
    Cluster, eventually, kinds,
    team::{SLOW, Team},
    within,
};
use serde_json::{Value, json};

fn start(name: &str) -> Cluster {
    Cluster::start(&format!("interop/{name}"))
}

/// With both operators and a backend, all as they are shipped.
fn start_all(name: &str, backend: Backend) -> Cluster {
    let cluster = start(&format!("{name}-{backend}"));
    cluster.run_spark_operator(&[]);
    cluster.run_kuberay(&[]);
    cluster.run_backend(backend);
    cluster
}

/// A namespace with a queue of its own.
fn team<'a>(cluster: &'a Cluster, name: &'a str, backend: Backend, cpu: &str, memory: &str) -> Team<'a> {
    let team = Team::on(cluster, name, backend.name());
    cluster.create_queue(backend, name, name, &json!({"cpu": cpu, "memory": memory}));
    team
}

/// Waits until `batchgate doctor` says this of a namespace.
#[track_caller]
fn doctor_says(cluster: &Cluster, namespace: &str, words: &str) {
    eventually(words, || {
        let report = cluster.call(&batchgate_tests::binary(), &["doctor", "-n", namespace]).stdout;
        String::from_utf8_lossy(&report).contains(words).then_some(())
    });
}

/// Retries, because an operator's webhook takes a moment to be called.
fn apply(team: &Team, object: &Value) -> Value {
    eventually("the object to be accepted", || match team.try_create(object, "") {
        Err(error) if error.to_string().contains("failed calling webhook") => None,
        created => Some(created.expect("the object is accepted")),
    })
}

/// What the backend says is reserved in the team's queue.
fn reserved(team: &Team, backend: Backend) -> Resources {
    let amounts: Vec<Value> = match backend {
        Backend::Volcano => {
            let groups = team.list(kinds::POD_GROUP, team.name).into_iter();
            groups
                .filter(batchgate_tests::playing::is_enqueued)
                .map(|mut group| group["spec"]["minResources"].take())
                .collect()
        }
        _ => {
            let queue = team.get(team.kueue_kind("clusterqueues"), "", team.name).unwrap_or_default();
            let used = list(&queue["status"]["flavorsReservation"])
                .iter()
                .flat_map(|flavor| list(&flavor["resources"]));
            used.map(|used| json!({text(&used["name"]): used["total"]})).collect()
        }
    };
    let sum: Resources = amounts.iter().map(Resources::stored).sum();
    sum.iter().filter(|(name, amount)| !amount.is_zero() && *name != PODS).collect()
}

#[track_caller]
fn expect_reserved(team: &Team, backend: Backend, want: &str) {
    let mut seen = String::new();
    within(SLOW, &format!("{want} to be reserved in {}", team.name), || {
        let now = reserved(team, backend).to_string();
        if now != seen {
            println!("{} has reserved {now}", team.name);
        }
        seen = now;
        (seen == want).then_some(())
    });
}

#[track_caller]
fn running_pods(team: &Team, count: usize) -> Vec<Value> {
    within(SLOW, &format!("{count} running pods in {}", team.name), || {
        let is_running = |pod: &Value| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        Some(team.pods().into_iter().filter(is_running).collect::<Vec<_>>())
            .filter(|pods| pods.len() == count)
    })
}

fn state(team: &Team, application: &Value) -> String {
    text(&team.reread(application).unwrap_or_default()["status"]["applicationState"]["state"]).to_owned()
}

/// The namespace's Workloads that have not finished, whoever made them.
fn workloads(team: &Team) -> Vec<Value> {
    let all = team.list(team.kueue_kind("workloads"), team.name).into_iter();
    all.filter(|workload| !batchgate_model::object::holds(workload, "Finished")).collect()
}
