//! The commands and the page, each at one size and at ten times that.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use batchgate_model::{
    apis, names,
    object::Reference,
    queue::Backend,
    record::{Recorder, Run, Stored},
    view::State,
    write::Verb,
};
use batchgate_tests::{Cluster, Component, Process, binary, eventually, free_port, https, kinds, team::Team};
use jiff::Timestamp;
use serde_json::json;

use crate::{Figures, measure};

/// Every few minutes the API server checks its cache against etcd, which slows any command that runs then.
const TURNS: usize = 5;
/// Longer than the controller takes to publish its census.
const SETTLE: Duration = Duration::from_secs(5);
const RECORDED_RUNS: usize = 10_000;

/// The medians of one command, in seconds.
pub struct Took {
    clock: f64,
    cpu: f64,
}

type Times = BTreeMap<&'static str, Took>;

/// Two namespaces beside the one that has the long line.
pub struct Neighbours<'a> {
    /// It has a queue of its own.
    apart: Team<'a>,
    /// It shares the long line's queue.
    beside: Team<'a>,
}

impl<'a> Neighbours<'a> {
    pub fn new(cluster: &'a Cluster, backend: Backend) -> Self {
        let [apart, beside] = ["apart", "beside"].map(|name| Team::on(cluster, name, backend.name));
        cluster.create_queue(backend, apart.name, apart.name, &json!({"cpu": 3}));
        cluster.create_queue_in(backend, beside.name, backend.name, backend.name, &json!({"cpu": 3}));
        beside.label(names::QUEUE, backend.name);
        Self { apart, beside }
    }
}

/// `turn` is given its number.
fn time(turn: impl Fn(usize)) -> Took {
    let (mut clocks, mut cpus) = (Vec::new(), Vec::new());
    for number in 0..TURNS {
        let (start, before) = (Instant::now(), measure::cpu_of_ended_children());
        turn(number);
        clocks.push(start.elapsed());
        cpus.push(measure::cpu_of_ended_children() - before);
    }
    Took { clock: measure::median_seconds(clocks), cpu: measure::median_seconds(cpus) }
}

/// The command must print at least this many `lines` with the `word`.
fn time_command(cluster: &Cluster, arguments: &[&str], word: &str, lines: usize) -> Took {
    time(|_| {
        let printed = String::from_utf8(cluster.call(&binary(), arguments).stdout).expect("text");
        assert!(printed.lines().filter(|line| line.contains(word)).count() >= lines, "{printed}");
    })
}

/// While this many `jobs` of the team wait.
pub fn time_all(team: &Team, neighbours: &Neighbours, backend: Backend, jobs: usize) -> Times {
    let Neighbours { apart, beside } = neighbours;
    apart.submit("first");
    for other in [apart, beside] {
        other.told(&other.submit("mine"), "Queued");
    }
    std::thread::sleep(SETTLE);

    let of_one =
        |other: &Team| time_command(team, &["status", "mine-driver", "-n", other.name], "Waiting", 1);
    let mut times = Times::from([
        ("status", time_command(team, &["status", "-A"], "job-", jobs)),
        ("queues", time_command(team, &["queues"], team.name, 1)),
        ("status_one_apart", of_one(apart)),
        ("status_one", of_one(beside)),
        ("doctor", time_command(team, &["doctor"], team.name, 1)),
        ("page", time(|_| open_the_page(team))),
    ]);
    if backend == Backend::Builtin {
        let there_and_back = |turn: usize| {
            team.batchgate(&[
                "move",
                "mine-driver",
                "-n",
                beside.name,
                "--queue",
                [apart.name, team.name][turn % 2],
            ]);
        };
        times.insert("move", time(there_and_back));
    }
    for other in [apart, beside] {
        team.kubectl(&["delete", "--raw", &format!("{}?gracePeriodSeconds=0", kinds::POD.path(other.name))]);
        eventually("its pods to go", || other.pods().is_empty().then_some(()));
    }
    times
}

/// From starting `batchgate ui` until it has answered with the jobs.
fn open_the_page(cluster: &Cluster) {
    let port = free_port();
    let mut command = cluster.command(&binary());
    let mut page =
        Process::spawn(command.args(["ui", "--port", &port.to_string()]), &cluster.folder().join("ui.log"));
    page.wait_until("the page", |_| {
        https::plain_get(port, "/api/board").is_some_and(|board| board.contains("job-"))
    });
}

/// `all` are the times at this `size`, and `few` those at a tenth of it.
pub fn compare(figures: &mut Figures, part: &str, size: usize, few: &Times, all: &Times) {
    let thousands = size / 1000;
    for (command, all) in all {
        let few = &few[command];
        let growth = if thousands == 10 { "growth_10x".to_owned() } else { format!("growth_{thousands}k") };
        for (figure, value) in [
            (format!("s_{}k", thousands / 10), few.clock),
            (format!("s_{thousands}k"), all.clock),
            (growth, all.clock / few.clock),
            (format!("cpu_s_{thousands}k"), all.cpu),
            (format!("cpu_growth_{thousands}k"), all.cpu / few.cpu),
        ] {
            figures.add_cost(part, &format!("{command}_{figure}"), value);
        }
    }
}

/// `history` and `replay`, on a record that is written as a controller would have.
pub fn run_on_the_record(figures: &mut Figures) {
    let cluster = Cluster::start("bench-record");
    cluster.kill(Component::Controller);
    let (mut recorder, now) = (Recorder::new(Stored::default()), Timestamp::now());
    let [few, all] = [0..RECORDED_RUNS / 10, RECORDED_RUNS / 10..RECORDED_RUNS].map(|numbers| {
        let runs = numbers.end;
        for number in numbers {
            recorder.add_once(ended_run(number, now), now);
        }
        for write in recorder.writes(names::HOME, Timestamp::MAX) {
            let Verb::PatchOrCreate { object, .. } = &write.verb else { panic!("{write:?}") };
            assert_eq!(write.kind, apis::CONFIG_MAP);
            cluster
                .try_create(object, "")
                .or_else(|_| cluster.try_merge(object, "", object))
                .expect("a page");
        }
        recorder.note_written();
        Times::from([
            ("history", time_command(&cluster, &["history", "-A"], "job-", runs)),
            ("replay", time_command(&cluster, &["replay", "--capacity", "cpu=40"], "team-", 10)),
        ])
    });
    compare(figures, "record", RECORDED_RUNS, &few, &all);
}

/// One comes every five seconds, and runs for a minute.
fn ended_run(number: usize, now: Timestamp) -> Run {
    let id = names::derive("", &number.to_string());
    let started = now - Duration::from_secs(60 + 5 * (RECORDED_RUNS - number) as u64);
    Run {
        job: Reference::pod(&format!("job-{number}-driver"), &id),
        gang: format!("job-{id}"),
        id,
        namespace: format!("team-{}", number % 10),
        backend: Backend::Builtin.to_string(),
        queue: "default".to_owned(),
        state: State::Succeeded,
        requests: serde_json::from_value(json!({"cpu": 3, "memory": "4224Mi"})).expect("amounts"),
        created_at: started,
        started_at: Some(started),
        ended_at: started + Duration::from_secs(60),
        ..Run::default()
    }
}
