//! The controller with ten thousand gangs waiting.

use std::{
    collections::HashSet,
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use batchgate_api::watch::Event;
use batchgate_model::object;
use batchgate_tests::{
    Cluster, Component, kinds, lock, spark,
    team::{Team, is_gated},
    within,
};
use serde_json::{Value, json};

use crate::{Figures, admission::admit, measure};

const GANGS: usize = 10_000;
const RELEASES: usize = 300;
const PATIENCE: Duration = Duration::from_secs(900);

/// Each pod whose gate opens, with the moment at which a watch shows that.
pub struct Gates(mpsc::Receiver<(Value, Instant)>);

impl Gates {
    pub fn watch(cluster: &Cluster) -> Self {
        let (opened, gates) = mpsc::channel();
        let (listed, is_listed) = mpsc::channel();
        let mut held = HashSet::new();
        cluster.watch(kinds::POD, move |event| match event {
            Event::InitApply(pod) | Event::Apply(pod) if is_gated(&pod) => {
                _ = held.insert(object::uid(&pod).to_owned())
            }
            Event::InitApply(pod) | Event::Apply(pod) if held.remove(object::uid(&pod)) => {
                _ = opened.send((pod, Instant::now()))
            }
            Event::InitDone => _ = listed.send(()),
            _ => {}
        });
        is_listed.recv().expect("the pods are listed");
        Self(gates)
    }

    pub fn next(&self) -> (Value, Instant) {
        self.0.recv_timeout(PATIENCE).expect("a gate opens")
    }
}

pub fn run(backend: &str, figures: &mut Figures) {
    let cluster = Cluster::start(&format!("bench-{backend}"));
    cluster.install_crds(&["kueue"]);
    cluster.set_capacity(backend, &json!({"cpu": 3}));
    let (team, gates) = (Team::on(&cluster, backend, backend), Gates::watch(&cluster));
    let controller = cluster.replicas(Component::Controller).remove(0);
    let first = team.submit("first");
    if backend == "kueue" {
        admit(&team, &first);
    }
    let mut running = gates.next().0;
    // A driver that runs with no executor at all is looked into once a minute, which is not idle.
    let executor = team.running(&team.create(&spark::executor_pod(&running, 1)));
    gates.next();

    let (drivers, cpu_before) = (Mutex::new(Vec::new()), measure::cpu_seconds(controller.pid));
    let [few, all] = [0..GANGS / 10, GANGS / 10..GANGS].map(|numbers| {
        let total = numbers.end as f64;
        measure::in_parallel(numbers, |number| {
            let driver = team.submit(&format!("job-{number}"));
            lock(&drivers).push(driver);
        });
        let told = || controller.metric(r#"batchgate_events_total{reason="Queued"}"#);
        within(PATIENCE, "every job to be told that it waits", || (told() >= total).then_some(()));
        measure::cpu_seconds(controller.pid) - cpu_before
    });
    figures.add_cost(backend, "cpu_growth_10x", all / few);
    figures.add_cost(backend, "cpu_ms_per_gang", all * 1000.0 / GANGS as f64);

    std::thread::sleep(Duration::from_secs(5));
    let writes = cluster.writes();
    std::thread::sleep(Duration::from_secs(60));
    figures.add_cost(backend, "idle_writes_per_min", (cluster.writes() - writes) as f64);

    team.delete(&executor);
    team.gone(&executor);

    // The built-in queue admits a job when the one before it ends. Another joins, to keep the line as long.
    let make_room = |number: usize, running: &Value| {
        if backend == "kueue" {
            return admit(&team, &lock(&drivers)[number]);
        }
        let (running, start) = (team.running(running), Instant::now());
        team.set_status(&running, &json!({"phase": "Succeeded"}));
        start
    };
    let mut times = Vec::new();
    for number in 0..RELEASES {
        team.submit(&format!("later-{number}"));
        let (start, (pod, opened)) = (make_room(number, &running), gates.next());
        times.push(opened - start);
        running = pod;
    }
    figures.add_cost(backend, "release_p50_ms", measure::percentile(&mut times, 50));
    figures.add_cost(backend, "release_p99_ms", measure::percentile(&mut times, 99));

    let peak = measure::mebibytes(controller.pid, "VmHWM");
    cluster.kill(Component::Controller);
    make_room(RELEASES, &running);
    let start = Instant::now();
    let controller = cluster.run(Component::Controller);
    gates.next();
    within(PATIENCE, "it to have looked at every gang", || {
        (controller.metric("batchgate_gangs") >= GANGS as f64).then_some(())
    });
    figures.add_cost(backend, "recovery_s", start.elapsed().as_secs_f64());
    figures.add_cost(backend, "controller_mib_10k", peak.max(measure::mebibytes(controller.pid, "VmHWM")));
}
