//! What the waits of some runs would have been on a given capacity. The JSON of [`Replay`] is a public format.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::Job;
use crate::{
    admission::playback::{self, Playback, Rule},
    config,
    fault::{Faults, Problem, Refusal},
    field::Field,
    gang::{quantity::Quantity, rank::Rank, resources::Resources},
};

/// A run as it is listed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    pub namespace: String,
    pub queue: String,
    pub requests: Resources,
    pub created: Timestamp,
    /// None if it has not ended, or never started.
    pub length: Option<Duration>,
    pub time_limit: Option<Duration>,
}

impl Run {
    /// From an item of `history -o json`.
    pub fn read(item: &Value) -> Result<Self, Refusal> {
        Faults::collect(|faults| {
            let run = Field::new("", item, faults);
            if !item.is_object() {
                faults.add(
                    "the run",
                    None,
                    Problem::new("it is no object", "write it as `batchgate history -o json` does"),
                );
                return Self::default();
            }
            let required = |key| {
                let field = run.get(key);
                if !field.is_set() {
                    field.refuse(Problem::new("each run needs it", "add it"));
                }
                field
            };
            let [created, started, ended] = [required("createdAt"), run.get("startedAt"), run.get("endedAt")]
                .map(|field| field.parse(time));
            let length = started.zip(ended).map(|(started, ended)| ended.duration_since(started));
            if length.is_some_and(|length| length.is_negative()) {
                run.get("endedAt").refuse(Problem::new("it is before startedAt", "correct one of the two"));
            }
            let limit = run.get("timeLimitSeconds").count().filter(|seconds| *seconds > 0);
            let requests = Resources::read(&required("requests"));
            if let Some((name, _)) = requests.iter().find(|(name, _)| !config::is_resource_name(name)) {
                let problem = Problem::new(
                    "no pod can ask for that",
                    "use a name such as cpu, memory or nvidia.com/gpu",
                );
                run.get("requests").get(name).refuse(problem);
            }
            Self {
                namespace: required("namespace").text().unwrap_or_default(),
                queue: run.get("queue").text().unwrap_or_default(),
                requests,
                created: created.unwrap_or_default(),
                length: length.map(|length| length.unsigned_abs()),
                time_limit: limit.map(|seconds| Duration::from_secs(seconds.into())),
            }
        })
    }
}

impl From<&Job> for Run {
    fn from(job: &Job) -> Self {
        let seconds = |seconds: i64| Duration::from_secs(seconds.unsigned_abs());
        Self {
            namespace: job.namespace.clone(),
            queue: job.queue.clone(),
            requests: job.requests.clone(),
            created: job.created_at.unwrap_or_default(),
            length: job.ran_seconds().map(seconds),
            time_limit: job.time_limit_seconds.map(|limit| seconds(limit.into())),
        }
    }
}

fn time(text: &str) -> Result<Timestamp, Problem> {
    text.parse().map_err(|_| Problem::new("it is no time", "write one such as 2026-03-01T08:30:00Z"))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    #[serde(flatten)]
    pub all: Waits,
    /// Those that have no start or no end, and so were left out.
    pub unfinished_runs: usize,
    /// Those that are larger than the capacity, and so were left out.
    pub oversize_runs: usize,
    pub namespaces: BTreeMap<String, Waits>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    pub runs: usize,
    pub mean_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub longest_wait_seconds: f64,
    /// For each resource, the part of the capacity that was in use from the first submission to the last end.
    pub utilization: BTreeMap<String, f64>,
}

/// A run, and when it would have started.
type Start<'a> = (&'a Run, Timestamp);

impl Replay {
    /// All the runs share the capacity, whatever their queues.
    pub fn of(runs: &[Run], capacity: &Resources, rule: Rule) -> Self {
        let ended = Vec::from_iter(runs.iter().filter(|run| run.length.is_some()));
        let as_played = |(run, index): (&&Run, u64)| playback::Run {
            team: run.namespace.clone(),
            rank: Rank::new(0, (run.created, index)),
            size: run.requests.clone(),
            time_limit: run.time_limit,
            ..playback::Run::default()
        };
        let played = Vec::from_iter(ended.iter().zip(0..).map(as_played));
        let first = ended.iter().map(|run| run.created).min().unwrap_or_default();
        let starts = Playback::new(&played, capacity, rule, first).play(|run| ended[run].length, usize::MAX);
        let starts = Vec::from_iter(starts.into_iter().map(|(run, start)| (ended[run], start)));

        let end = |(run, start): &Start| start.duration_since(first).as_secs_f64() + seconds(run);
        let span = starts.iter().map(end).fold(0.0, f64::max);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for start in &starts {
            by_namespace.entry(&start.0.namespace).or_default().push(*start);
        }
        let of_namespace =
            |(name, starts): (&String, Vec<_>)| (name.clone(), Waits::of(&starts, capacity, span));
        let oversize_runs = ended.iter().filter(|run| !run.requests.above(capacity).is_empty()).count();
        Self {
            all: Waits::of(&starts, capacity, span),
            unfinished_runs: runs.len() - oversize_runs - starts.len(),
            oversize_runs,
            namespaces: by_namespace.into_iter().map(of_namespace).collect(),
        }
    }
}

fn seconds(run: &Run) -> f64 {
    run.length.unwrap_or_default().as_secs_f64()
}

impl Waits {
    fn of(starts: &[Start], capacity: &Resources, span: f64) -> Self {
        let mut waits =
            Vec::from_iter(starts.iter().map(|(run, start)| start.duration_since(run.created).as_secs_f64()));
        waits.sort_by(f64::total_cmp);
        let Some(longest) = waits.last() else { return Self::default() };
        let utilization = |(name, all): (&str, Quantity)| {
            let part =
                |(run, _): &Start| run.requests.get(name).unwrap_or_default().part_of(all) * seconds(run);
            (name.to_owned(), if span > 0.0 { starts.iter().map(part).sum::<f64>() / span } else { 0.0 })
        };
        Self {
            runs: waits.len(),
            mean_wait_seconds: waits.iter().sum::<f64>() / waits.len() as f64,
            p95_wait_seconds: waits[(waits.len() * 95).div_ceil(100) - 1],
            longest_wait_seconds: *longest,
            utilization: capacity.without_zeros().iter().map(utilization).collect(),
        }
    }
}
