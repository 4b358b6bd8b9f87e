//! What each pod of a large gang costs the controller, beside one of a gang a tenth the size.

use std::{sync::mpsc::Receiver, time::Duration};

use batchgate_api::watch::Event;
use batchgate_model::{names, object, queue::Backend};
use batchgate_tests::{Cluster, Component, kinds, playing, spark, team::Team, within};
use serde_json::{Value, json};

use crate::{Figures, measure, watching};

const SMALL: usize = 200;
const LARGE: usize = 2000;
/// A small gang is over so soon that one of them gives no steady figure.
const SMALL_GANGS: usize = 3;
/// Longer than anything that batchgate puts off.
const SETTLE: Duration = Duration::from_secs(3);

pub fn run(figures: &mut Figures) {
    let cluster = Cluster::start("bench-large");
    cluster.install_crds(&["kueue", "volcano"]);
    cluster.set_node_cpu(LARGE as u32);
    cluster.create_queue(Backend::Builtin, "", "builtin", &json!({}));
    cluster.create_queue(Backend::Volcano, "", "volcano", &json!({}));
    admit_everything(&cluster);
    let running = watching::pods(&cluster, |pod| pod["status"]["phase"] == "Running");
    for backend in Backend::ALL {
        let team = Team::on(&cluster, backend.name, backend.name);
        team.label(names::ROOM, "off");
        // A backend with a scheduler of its own has no extra reservations.
        for pods in ["declared", "extras"].into_iter().take(if backend.scheduler.is_some() { 1 } else { 2 }) {
            let [small, large] = [(SMALL, SMALL_GANGS), (LARGE, 1)].map(|(size, gangs)| {
                let declared = if pods == "declared" { size - 1 } else { 1 };
                let of_gang =
                    |number| cpu_per_pod(&team, &format!("{pods}-{size}-{number}"), size, declared, &running);
                let cost = (0..gangs).map(of_gang).sum::<f64>() / gangs as f64;
                figures.add(&format!("{backend}_{pods}_pod_cpu_us_{size}"), cost * 1e6);
                cost
            });
            figures.add_cost(&format!("{backend}_{pods}"), "pod_cost_growth_10x", large / small);
        }
    }
}

/// In seconds, to start and end a gang of `size` pods whose conf declares this many executors.
fn cpu_per_pod(team: &Team, name: &str, size: usize, declared: usize, running: &Receiver<Value>) -> f64 {
    let controller = team.replicas(Component::Controller).remove(0);
    let before = measure::cpu_seconds(controller.pid);
    let driver = spark::driver_pod(team.name, name);
    let driver = team.submit_with(&driver, &format!("spark.executor.instances={declared}"));
    watching::next(running);
    measure::in_parallel(1..size, |number| drop(team.create(&spark::executor_pod(&driver, number as u32))));
    let executors: Vec<_> = (1..size).map(|_| watching::next(running)).collect();

    let succeed = |pod: &Value| drop(team.set_status(pod, &json!({"phase": "Succeeded"})));
    measure::in_parallel(0..executors.len(), |number| succeed(&executors[number]));
    succeed(&driver);
    within(watching::PATIENCE, "the gang to end", || {
        (controller.metric("batchgate_gangs") == 0.0).then_some(())
    });
    team.kubectl(&["delete", "--raw", &kinds::POD.path(team.name)]);
    std::thread::sleep(SETTLE);
    (measure::cpu_seconds(controller.pid) - before) / size as f64
}

/// Plays a Kueue and a Volcano that have room for every job.
fn admit_everything(cluster: &Cluster) {
    for kind in [kinds::WORKLOAD, kinds::POD_GROUP, kinds::POD] {
        let ((sender, changed), client) = (std::sync::mpsc::channel(), (**cluster).clone());
        cluster.watch(kind, move |event| {
            if let Event::Apply(stored) | Event::InitApply(stored) = event {
                let _ = sender.send(stored);
            }
        });
        std::thread::spawn(move || {
            let mut known = std::collections::HashSet::new();
            for stored in changed {
                let is_due = kind != kinds::POD
                    || (stored["spec"]["schedulerName"] == "volcano"
                        && !batchgate_tests::team::is_gated(&stored));
                if is_due && known.insert(object::uid(&stored).to_owned()) {
                    match kind {
                        kinds::POD => drop(playing::bind(&client, &stored).expect("the pod gets its node")),
                        _ => playing::admit(&client, &stored),
                    }
                }
            }
        });
    }
}
