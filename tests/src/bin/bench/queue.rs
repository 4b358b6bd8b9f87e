//! The controller, `status` and `queues` with many thousands of gangs waiting.

use std::{
    sync::{Mutex, mpsc::Receiver},
    time::{Duration, Instant},
};

use batchgate_model::{object, queue::Backend};
use batchgate_tests::{Cluster, Component, Replica, kinds, lock, playing, spark, team::Team, within};
use serde_json::{Value, json};

use crate::{
    Figures, commands, measure,
    watching::{self, PATIENCE},
};

const USUAL: usize = 10_000;
const CROWD: usize = 50_000;
const RELEASES: usize = 300;

pub fn run(backend: Backend, figures: &mut Figures) {
    let cluster = start(backend);
    let mut line = Line::new(&cluster, backend);
    // A driver that runs with no executor at all is looked into once a minute, which is not idle.
    let executor = (backend.scheduler.is_none()).then(|| {
        let executor = line.team.running(&line.team.create(&spark::executor_pod(&line.running, 1)));
        watching::next(&line.gates);
        executor
    });
    let [few, all] = line.fill(USUAL, figures);
    figures.add_cost(backend.name, "cpu_growth_10x", all / few);
    figures.add_cost(backend.name, "cpu_ms_per_gang", all * 1000.0 / USUAL as f64);

    // The record and the census have yet to be written for the jobs that timing the commands has deleted.
    std::thread::sleep(Duration::from_secs(30));
    let writes = cluster.writes();
    std::thread::sleep(Duration::from_secs(60));
    figures.add_cost(backend.name, "idle_writes_per_min", (cluster.writes() - writes) as f64);

    // A backend with a scheduler of its own releases the pods itself.
    if let Some(executor) = executor {
        line.team.delete(&executor);
        line.team.gone(&executor);
        let mut times: Vec<_> = (0..RELEASES).map(|_| line.release()).collect();
        figures.add_cost(backend.name, "release_p50_ms", measure::percentile(&mut times, 50));
        figures.add_cost(backend.name, "release_p99_ms", measure::percentile(&mut times, 99));
    }

    let (seconds, peak) = line.restart();
    figures.add_cost(backend.name, "recovery_s", seconds);
    figures.add_cost(backend.name, "controller_mib_10k", peak);
    figures.add_ratio("recovery_ratio", "builtin_recovery_s", "kueue_recovery_s");
}

pub fn run_crowded(backend: Backend, figures: &mut Figures) {
    let cluster = start(backend);
    let mut line = Line::new(&cluster, backend);
    line.fill(CROWD, figures);
    let (seconds, peak) = line.restart();
    figures.add_cost(backend.name, "recovery_s_50k", seconds);
    figures.add_cost(backend.name, "controller_mib_50k", peak);
}

fn start(backend: Backend) -> Cluster {
    let cluster = Cluster::start(&format!("bench-{backend}"));
    cluster.install_crds(&["kueue", "volcano"]);
    cluster
}

/// A queue that fits one job, and the jobs that wait in it.
struct Line<'a> {
    team: Team<'a>,
    neighbours: commands::Neighbours<'a>,
    backend: Backend,
    controller: Replica,
    gates: Receiver<(Value, Instant)>,
    /// The driver that was released last.
    running: Value,
    /// The drivers that wait, cut down to their metadata.
    waiting: Vec<Value>,
    submitted: usize,
}

impl<'a> Line<'a> {
    fn new(cluster: &'a Cluster, backend: Backend) -> Self {
        let (team, gates) = (Team::on(cluster, backend.name, backend.name), watching::gates(cluster));
        cluster.create_queue(backend, team.name, team.name, &json!({"cpu": 3}));
        let first = team.submit("first");
        if backend == Backend::Kueue {
            playing::admit(&team, &team.reservation(kinds::WORKLOAD, &first));
        }
        let (running, controller) =
            (watching::next(&gates).0, cluster.replicas(Component::Controller).remove(0));
        Self {
            team,
            neighbours: commands::Neighbours::new(cluster, backend),
            backend,
            controller,
            gates,
            running,
            waiting: Vec::new(),
            submitted: 0,
        }
    }

    /// Queues a tenth of these gangs, and then the rest. Returns the controller's CPU seconds up to each.
    fn fill(&mut self, gangs: usize, figures: &mut Figures) -> [f64; 2] {
        let (drivers, before) = (Mutex::new(Vec::new()), measure::cpu_seconds(self.controller.pid));
        let [(few, of_few), (all, of_all)] = [0..gangs / 10, gangs / 10..gangs].map(|numbers| {
            let total = numbers.end;
            measure::in_parallel(numbers, |number| {
                let driver = self.team.submit(&format!("job-{number}"));
                lock(&drivers).push(json!({"metadata": {"labels": driver["metadata"]["labels"]}}));
            });
            let told = || self.controller.metric(r#"batchgate_events_total{reason="Queued"}"#);
            within(PATIENCE, "every job to be told that it waits", || (told() >= total as f64).then_some(()));
            (
                measure::cpu_seconds(self.controller.pid) - before,
                commands::time_all(&self.team, &self.neighbours, self.backend, total),
            )
        });
        commands::compare(figures, self.backend.name, gangs, &of_few, &of_all);
        self.gates.try_iter().for_each(drop);
        (self.waiting, self.submitted) = (lock(&drivers).split_off(0), gangs);
        [few, all]
    }

    /// Gives the next job its turn. Returns the moment before the write that does so.
    fn make_room(&mut self) -> Instant {
        // Another job joins, to keep the line as long.
        self.team.submit(&format!("job-{}", self.submitted));
        self.submitted += 1;
        let start;
        match self.backend {
            Backend::Kueue => {
                let workload =
                    self.team.reservation(kinds::WORKLOAD, &self.waiting.pop().expect("a job waits"));
                start = Instant::now();
                playing::admit(&self.team, &workload);
            }
            Backend::Builtin => {
                let running = self.team.running(&self.running);
                start = Instant::now();
                self.team.set_status(&running, &json!({"phase": "Succeeded"}));
            }
            // The gate of the job that has just joined opens as soon as it has a PodGroup.
            Backend::Volcano => start = Instant::now(),
        }
        start
    }

    fn release(&mut self) -> Duration {
        let (start, (pod, opened)) = (self.make_room(), watching::next(&self.gates));
        assert_eq!(object::label(&pod, "spark-role"), Some("driver"));
        self.running = pod;
        opened - start
    }

    /// Returns the seconds until a new controller has looked at every gang and opened a gate, and the peak
    /// memory of either controller in MiB.
    fn restart(&mut self) -> (f64, f64) {
        let peak = measure::mebibytes(self.controller.pid, "VmHWM");
        let gangs = self.controller.metric("batchgate_gangs");
        self.team.kill(Component::Controller);
        self.gates.try_iter().for_each(drop);
        self.make_room();
        let start = Instant::now();
        let controller = self.team.run(Component::Controller);
        watching::next(&self.gates);
        within(PATIENCE, "it to have looked at every gang", || {
            (controller.metric("batchgate_gangs") >= gangs).then_some(())
        });
        let seconds = start.elapsed().as_secs_f64();
        // It has yet to tell each job again that it waits.
        std::thread::sleep(Duration::from_secs(10));
        (seconds, peak.max(measure::mebibytes(controller.pid, "VmHWM")))
    }
}
