//! `make bench`: prints a table, and writes `target/bench.json`. docs/reference/performance.md has the method.

mod admission;
mod commands;
mod explain;
mod large;
mod line;
mod measure;
mod queue;
mod replay;
mod room;
mod slurm;
mod start;
mod traces;
mod turns;
mod watching;
mod webhook;

use std::collections::BTreeMap;

use batchgate_model::queue::Backend;
use batchgate_tests::repository;

/// Each key that has a target, whether that is a floor, and the target.
const TARGETS: &[(&str, bool, f64)] = &[
    ("start_ratio", false, 0.38),
    ("start_overhead", false, 1.7),
    ("default_start_overhead", false, 3.0),
    ("burst_ratio", false, 0.4),
    ("webhook_cpu_ratio", true, 20.0),
    ("webhook_p99_ratio", true, 10.0),
    ("memory_ratio", true, 3.0),
    ("controller_mib_10k", false, 150.0),
    ("controller_mib_50k", false, 400.0),
    ("cpu_growth_10x", false, 12.0),
    ("status_cpu_growth_50k", false, 12.0),
    ("queues_cpu_growth_50k", false, 12.0),
    ("queues_growth_10x", false, 1.5),
    ("status_one_growth_10x", false, 1.5),
    ("pod_cost_growth_10x", false, 1.3),
    ("recovery_ratio", false, 1.5),
    ("release_p99_ms", false, 100.0),
    ("idle_writes_per_min", false, 0.0),
    ("room_delay_s", false, 0.8),
    ("nodes_used_2k", true, 0.9),
    ("placeholders_per_pod", false, 1.25),
    ("start_cost_growth_10x", false, 1.3),
    ("controller_mib_50k_strangers", false, 1024.0),
    ("explain_memory_ratio", false, 10.0),
    ("kth_mean_wait_h", false, 3.3),
    ("kth_longest_wait_h", false, 220.0),
    ("kth_limits_mean_wait_h", false, 2.0),
    ("kth_limits_longest_wait_h", false, 119.0),
    ("trace_mean_to_strict", false, 0.5),
    ("trace_longest_to_any_fit", false, 0.25),
    ("mean_wait_ratio", false, 0.5),
    ("longest_wait_ratio", false, 0.5),
];

type Part = fn(&mut Figures);

#[derive(Default)]
struct Figures(BTreeMap<String, f64>);

impl Figures {
    fn add(&mut self, key: &str, value: f64) {
        eprintln!("  {key} = {value:.2}");
        self.0.insert(key.to_owned(), (value * 100.0).round() / 100.0);
    }

    /// For one backend. The bare key has the worst of all backends.
    fn add_cost(&mut self, backend: &str, key: &str, value: f64) {
        self.add(&format!("{backend}_{key}"), value);
        let (rounded, worst) =
            (self.0[&format!("{backend}_{key}")], self.0.entry(key.to_owned()).or_default());
        *worst = worst.max(rounded);
    }

    /// Once both figures have been measured.
    fn add_ratio(&mut self, key: &str, of: &str, to: &str) {
        if let (Some(of), Some(to), None) = (self.0.get(of), self.0.get(to), self.0.get(key)) {
            self.add(key, of / to);
        }
    }

    fn print(&self) {
        println!("\n{:44}{:>10}  TARGET", "KEY", "MEASURED");
        for &(key, is_floor, target) in TARGETS {
            let (value, verdict) = match self.0.get(key) {
                Some(value) if (is_floor && *value < target) || (!is_floor && *value > target) => {
                    (value.to_string(), "MISSED")
                }
                Some(value) => (value.to_string(), "met"),
                None => ("-".to_owned(), "not run"),
            };
            println!(
                "{key:44}{value:>10}  {target} or {}: {verdict}",
                if is_floor { "more" } else { "less" }
            );
        }
        for (key, value) in self.0.iter().filter(|(key, _)| TARGETS.iter().all(|(known, ..)| known != key)) {
            println!("{key:44}{value:>10}");
        }
    }
}

const PARTS: &[(&str, Part)] = &[
    ("start", start::run),
    ("webhook", webhook::run),
    ("admission", admission::run),
    ("kueue", |figures| queue::run(Backend::Kueue, figures)),
    ("volcano", |figures| queue::run(Backend::Volcano, figures)),
    ("builtin", |figures| queue::run(Backend::Builtin, figures)),
    ("large", large::run),
    ("room", room::run),
    ("line", line::run),
    ("explain", explain::run),
    ("replay", replay::run),
    ("record", commands::run_on_the_record),
    ("turns", turns::run),
];

/// These run only when they are named.
const SLOW_PARTS: &[(&str, Part)] = &[
    ("slurm", slurm::run),
    ("strangers-50k", line::run_beside_strangers),
    ("kueue-50k", |figures| queue::run_crowded(Backend::Kueue, figures)),
    ("volcano-50k", |figures| queue::run_crowded(Backend::Volcano, figures)),
    ("builtin-50k", |figures| queue::run_crowded(Backend::Builtin, figures)),
];

fn main() {
    let all = [PARTS, SLOW_PARTS].concat();
    let named = |name: &str| {
        *all.iter().find(|(known, _)| *known == name).unwrap_or_else(|| {
            panic!("ONLY names {name:?}: choose from {:?}", Vec::from_iter(all.iter().map(|(name, _)| name)))
        })
    };
    let only = std::env::var("ONLY").unwrap_or_default();
    let mut figures = Figures::default();
    for (name, run) in if only.is_empty() { PARTS.to_vec() } else { only.split(',').map(named).collect() } {
        eprintln!("Measuring: {name}");
        run(&mut figures);
    }
    figures.print();
    std::fs::write(repository().join("target/bench.json"), format!("{:#}\n", serde_json::json!(figures.0)))
        .expect("target/ can be written");
}
