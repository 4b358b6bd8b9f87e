//! Our webhook beside Kueue's: in turns, from one load generator, with the same executor review.

use std::time::{Duration, Instant};

use batchgate_model::{names, queue::kueue};
use batchgate_tests::{
    Cluster, Component, eventually,
    https::{self, Connection},
    peers, repository, spark,
    team::Team,
};
use serde_json::{Value, json};

use crate::{Figures, measure};

const TURNS: usize = 5;
const TURN: Duration = Duration::from_secs(3);
const SETTLE: Duration = Duration::from_secs(20);

struct Side {
    name: &'static str,
    pid: u32,
    port: u16,
    ca: String,
    request: Vec<u8>,
}

#[derive(Default, Clone)]
struct Load {
    times: Vec<Duration>,
    cpu_seconds: f64,
}

pub fn run(figures: &mut Figures) {
    let cluster = Cluster::start("bench-webhook");
    let [webhook, controller] =
        [Component::Webhook, Component::Controller].map(|component| cluster.replicas(component).remove(0));
    let kueue = peers::has_kueue().then(|| cluster.run_kueue(|_| {}));
    let team = Team::on(&cluster, "perf", "builtin");
    let driver = team.create(&spark::driver_pod(team.name, "etl"));
    team.create(&spark::conf_map(&driver, ""));
    let review = std::fs::read(repository().join("tests/cases/executor-review.json")).expect("the review");
    let mut review: Value = serde_json::from_slice(&review).expect("JSON");
    review["request"]["object"]["metadata"]["ownerReferences"] = json!([spark::controller(&driver)]);

    let side = |name, pid, port, ca, path, gate: &str| {
        let body = review.to_string();
        let side = Side { name, pid, port, ca, request: https::request(path, body.len(), body.as_bytes()) };
        eventually(&format!("{name} to gate the pod"), || side.patch()?.contains(gate).then_some(()));
        side
    };
    assert!(review.to_string().contains(kueue::QUEUE_LABEL));
    let mut sides = vec![side(
        "batchgate",
        webhook.pid,
        webhook.port,
        cluster.ca_bundle(),
        "/mutate/spark-pod",
        names::GATE,
    )];
    let ca = std::fs::read_to_string(cluster.folder().join("tls.crt")).expect("Kueue's certificate");
    sides.extend(
        kueue.map(|(pid, port)| side("kueue", pid, port, ca, "/mutate--v1-pod", "kueue.x-k8s.io/admission")),
    );

    std::thread::sleep(SETTLE);
    let ours = measure::mebibytes(webhook.pid, "VmRSS") + measure::mebibytes(controller.pid, "VmRSS");
    figures.add("batchgate_idle_mib", ours);
    match kueue.map(|(pid, _)| measure::mebibytes(pid, "VmRSS")) {
        Some(theirs) => {
            figures.add("kueue_idle_mib", theirs);
            figures.add("memory_ratio", theirs / ours);
        }
        None => eprintln!("  $BATCHGATE_PEERS holds no Kueue, so the three ratios are not measured"),
    }
    for connections in [1, 16] {
        let mut loads = vec![Load::default(); sides.len()];
        for _ in 0..TURNS {
            sides.iter().zip(&mut loads).for_each(|(side, load)| side.take_turn(connections, load));
        }
        let mut costs = Vec::new();
        for (side, load) in sides.iter().zip(&mut loads) {
            let (cpu, p99) =
                (load.cpu_seconds * 1e6 / load.times.len() as f64, measure::percentile(&mut load.times, 99));
            figures.add(&format!("{}_review_cpu_us_{connections}", side.name), cpu);
            figures.add(&format!("{}_review_p99_ms_{connections}", side.name), p99);
            costs.push((cpu, p99));
        }
        if let ([ours, theirs], 16) = (costs.as_slice(), connections) {
            figures.add("webhook_cpu_ratio", theirs.0 / ours.0);
            figures.add("webhook_p99_ratio", theirs.1 / ours.1);
        }
    }
}

impl Side {
    fn patch(&self) -> Option<String> {
        use base64::{Engine, prelude::BASE64_STANDARD};
        let (_, answer) = Connection::open(self.port, &self.ca).ok()?.send(&self.request).ok()?;
        let answer: Value = serde_json::from_str(&answer).ok()?;
        String::from_utf8(BASE64_STANDARD.decode(answer["response"]["patch"].as_str()?).ok()?).ok()
    }

    /// Each connection sends its next review as soon as it has an answer.
    fn take_turn(&self, connections: usize, load: &mut Load) {
        let connections: Vec<_> =
            (0..connections).map(|_| Connection::open(self.port, &self.ca).expect("a connection")).collect();
        let (end, cpu_before) = (Instant::now() + TURN, measure::cpu_seconds(self.pid));
        let send = |mut connection: Connection| {
            let one = || {
                let start = Some(Instant::now()).filter(|now| *now < end)?;
                let (status, answer) = connection.send(&self.request).expect("an answer");
                assert!(
                    status == 200 && answer.contains("JSONPatch"),
                    "{} did not patch: {answer}",
                    self.name
                );
                Some(start.elapsed())
            };
            std::iter::from_fn(one).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                connections.into_iter().map(|connection| scope.spawn(|| send(connection))).collect();
            load.times.extend(threads.into_iter().flat_map(|thread| thread.join().expect("the load ran")));
        });
        load.cpu_seconds += measure::cpu_seconds(self.pid) - cpu_before;
    }
}
