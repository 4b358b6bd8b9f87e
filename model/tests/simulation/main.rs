//! Random mixes of jobs on a simulated site, driven by the very decisions that the webhook and the controller make.
//!
//! A seed fixes the site, the jobs and the faults. The queue is the built-in one, which has no I/O of its own.

mod api;
mod controller;
mod jobs;

use api::Api;
use controller::Controller;
use fastrand::Rng;
use jobs::{Job, Kind};

const SEEDS: u64 = 40;
const TICKS: i64 = 400;
const SECONDS_PER_TICK: i64 = 3;

/// What a run can be made to do without.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mechanism {
    /// An elastic job's first reservation has an executor.
    Floor,
    /// The queue stops spare executors for a job that waits.
    Preemption,
    /// The same under a ResourceQuota.
    Shedding,
    /// Executors are reserved with their sidecars.
    DryRun,
    /// A gate opens only when the ResourceQuota has room.
    QuotaLine,
    /// The webhook keeps that room free.
    Promises,
    /// A job waits suspended under a ResourceQuota.
    Parking,
    /// A pod on a dead node stops counting.
    LostPods,
}

/// Amounts are in millicores.
#[derive(Debug, Clone, Copy)]
pub struct Site {
    pub queue: u64,
    pub quota: Option<u64>,
    /// What another webhook adds to each pod.
    pub sidecar: u64,
    pub loses_nodes: bool,
    /// Whether a driver can wait shrunk under the quota.
    pub can_resize: bool,
    pub without: Option<Mechanism>,
}

impl Site {
    pub fn has(&self, mechanism: Mechanism) -> bool {
        self.without != Some(mechanism)
    }
}

fn mix(site: &Site, random: &mut Rng) -> Vec<Job> {
    let pod = 1000 + site.sidecar;
    let has_endless = random.u8(..3) == 0;
    let most_pods = site.queue.min(site.quota.unwrap_or(u64::MAX)) / pod - if has_endless { 2 } else { 0 };
    let kinds = [Kind::Plain, Kind::Application, Kind::Elastic, Kind::Ray];
    let (usual, is_burst) = (random.choice(kinds).unwrap(), random.bool());
    let is_all_alike = is_burst && random.bool();
    let mut job = |number| {
        let kind = if is_all_alike || random.bool() { usual } else { random.choice(kinds).unwrap() };
        let pods = match kind {
            Kind::Elastic => 2,
            _ if random.u8(..12) == 0 => site.queue / 1000 + 1,
            _ => random.u64(2..=most_pods.min(4)),
        };
        Job::new(number, kind, pods, if is_burst { 4 } else { random.i64(4..40) }, pods <= most_pods)
    };
    let mut jobs: Vec<_> = (1..10).map(&mut job).collect();
    // Nothing is promised for a cluster's growth, so two that grow could each take what the other needs.
    let grows = !has_endless && usual != Kind::Elastic && most_pods >= 2 + jobs::GROWTH;
    let first =
        [(has_endless, Kind::Endless), (grows, Kind::Autoscaled)].into_iter().find(|(is_due, _)| *is_due);
    jobs.extend(first.map(|(_, kind)| Job::new(0, kind, 2, 0, true)));
    jobs
}

/// The error says what went wrong.
fn run(seed: u64, can_resize: bool, without: Option<Mechanism>) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let queue = random.u64(6..=9) * 1000;
    let quota = random.choice([None, None, Some(queue), Some(queue - 1000), Some(queue + 3000)]).unwrap();
    let (sidecar, loses_nodes) = (random.choice([0, 100]).unwrap(), random.bool());
    let site = Site { queue, quota, sidecar, loses_nodes, can_resize, without };
    let (mut api, mut jobs) = (Api::new(site), mix(&site, &mut random));
    let mut controller = Controller::start(&api);
    for tick in 0..TICKS {
        api.set_time(tick * SECONDS_PER_TICK);
        api.play_the_nodes(&mut random);
        random.shuffle(&mut jobs);
        for job in &mut jobs {
            job.act(&mut api, tick).map_err(|why| format!("{site:?}: {why}"))?;
        }
        if random.u8(..25) == 0 {
            controller = Controller::start(&api);
        }
        controller.work(&mut api, &mut random);
        if api.released_millicores() > site.queue {
            return Err(format!("{site:?}: {} millicores run at tick {tick}", api.released_millicores()));
        }
        if jobs.iter().all(Job::is_over) {
            return Ok(());
        }
    }
    Err(format!(
        "{site:?}: these never finish: {:?}",
        Vec::from_iter(jobs.iter().filter(|job| !job.is_over()))
    ))
}

#[test]
fn every_job_that_fits_finishes_and_no_queue_goes_over() {
    let seeds = std::env::var("SEEDS").map_or(SEEDS, |seeds| seeds.parse().expect("SEEDS is a number"));
    let runs = (0..seeds).flat_map(|seed| [(seed, false), (seed, true)]);
    let failures: Vec<_> = runs
        .filter_map(|(seed, can_resize)| Some(format!("seed {seed}: {}", run(seed, can_resize, None).err()?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn that_is_false_without_any_one_of_the_mechanisms() {
    use Mechanism::*;
    for mechanism in [Floor, Preemption, Shedding, DryRun, QuotaLine, Promises, Parking, LostPods] {
        let failing = (0..4 * SEEDS).find(|seed| run(*seed, false, Some(mechanism)).is_err());
        println!("without {mechanism:?}, seed {failing:?} fails");
        assert_eq!(failing.map(|seed| run(seed, false, None)), Some(Ok(())), "no run needs {mechanism:?}");
    }
}
