//! How soon Ray clusters start with the real Kueue and KubeRay: through batchgate, through Kueue's own
//! integration, with no queue, and in the one-label quick start.

use std::{
    collections::HashMap,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use batchgate_model::{
    names, object,
    queue::{Backend, kueue},
};
use batchgate_tests::{Cluster, eventually, kinds, peers, ray};
use serde_json::{Value, json};

use crate::{Figures, measure, watching};

/// Each has a namespace of its name.
const WAYS: [&str; 4] = ["batchgate", "kueue", "unqueued", "quick-start"];
/// The scheduler and the garbage collector limit their own rate of calls, and save up while they are idle.
const REST: Duration = Duration::from_secs(3);

struct Load {
    key: &'static str,
    clusters: usize,
    pods: u32,
    /// How many of the clusters the queue holds at once.
    fit: u32,
    turns: usize,
}

const LOADS: [Load; 2] = [
    Load { key: "start", clusters: 1, pods: 20, fit: 1, turns: 11 },
    Load { key: "burst", clusters: 40, pods: 3, fit: 5, turns: 3 },
];

pub fn run(figures: &mut Figures) {
    if !peers::has_kueue() || !peers::has_kuberay() {
        return eprintln!("  $BATCHGATE_PEERS lacks Kueue or KubeRay, so the ratios are not measured");
    }
    let cluster = Cluster::start("bench-start");
    cluster.run_kuberay(&[]);
    cluster.run_kueue(|_| {});
    let placed = watching::pods(&cluster, |pod| {
        watching::has_node(pod) && object::namespace(pod) != names::ROOM_NAMESPACE
    });
    cluster.namespace("batchgate", &json!({names::BACKEND: "kueue", names::QUEUE: "queue"}));
    cluster.namespace("kueue", &json!({}));
    cluster.namespace("unqueued", &json!({}));
    cluster.namespace("quick-start", &json!({names::BACKEND: "builtin"}));

    for load in LOADS {
        let capacity = json!({"cpu": load.pods * load.fit, "memory": "1Ti"});
        WAYS[..2].iter().for_each(|way| cluster.create_queue(Backend::Kueue, way, "queue", &capacity));
        let mut times = WAYS.map(|_| Vec::new());
        for turn in 0..load.turns {
            for (way, times) in WAYS.iter().zip(&mut times) {
                std::thread::sleep(REST);
                times.push(load.take_turn(&cluster, way, turn, &placed));
                eventually("the cluster to be empty", || {
                    let left = [kinds::POD, kinds::WORKLOAD].map(|kind| cluster.list(kind, way).len());
                    (left == [0, 0]).then_some(())
                });
            }
        }
        let medians = times.map(measure::median_seconds);
        for (way, seconds) in WAYS.iter().zip(medians) {
            figures.add(&format!("{}_{}_s", load.key, way.replace('-', "_")), seconds);
        }
        figures.add(&format!("{}_ratio", load.key), medians[0] / medians[1]);
    }
    figures.add_ratio("start_overhead", "start_batchgate_s", "start_unqueued_s");
    figures.add_ratio("default_start_overhead", "start_quick_start_s", "start_unqueued_s");
}

impl Load {
    /// From creating the first cluster until the last has a node for each pod. Each is then deleted.
    fn take_turn(&self, cluster: &Cluster, way: &str, turn: usize, placed: &Receiver<Value>) -> Duration {
        let manifest = |name: &str| {
            let mut manifest =
                ray::resource("RayCluster", way, name, &[ray::group("workers", self.pods - 1)]);
            if way == "kueue" {
                manifest["metadata"]["labels"] = json!({kueue::QUEUE_LABEL: "queue"});
            }
            manifest
        };
        let names = (0..self.clusters).map(|number| format!("{}-{turn}-{number}", self.key));
        let mut missing: HashMap<_, _> = names.clone().map(|name| (name, self.pods)).collect();
        let (start, mut time) = (Instant::now(), Duration::ZERO);
        std::thread::scope(|scope| {
            scope.spawn(|| names.for_each(|name| drop(cluster.create(&manifest(&name)))));
            while !missing.is_empty() {
                let pod = watching::next(placed);
                let name = object::label(&pod, "ray.io/cluster").expect("a pod of Ray's");
                // KubeRay may replace a pod of a cluster that has just been deleted.
                let Some(left) = missing.get_mut(name) else { continue };
                if object::namespace(&pod) != way {
                    continue;
                }
                *left -= 1;
                if *left == 0 {
                    time = start.elapsed();
                    missing.remove(name);
                    cluster.delete(&manifest(name));
                }
            }
        });
        time
    }
}
