//! When the jobs in a line will start. The queue is played forward many times, each time with other run times.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use fastrand::Rng;

use super::history::Usual;
use crate::gang::resources::Resources;

const PLAYS: usize = 60;
/// The plays that are left out at each end, so that the range holds about nine starts in ten.
const OUTLIERS: usize = 2;
/// Where smaller jobs may pass, how far down the line one is looked for.
const LOOK_AHEAD: usize = 32;
/// Jobs further back than this get no forecast.
pub const FURTHEST: usize = 2000;
/// At most this part of a run's time, and these seconds, go by between its end and the next job's start.
const HANDOVER: (f64, f64) = (0.02, 0.3);

pub struct Run {
    pub size: Resources,
    /// The seconds for which it has run so far.
    pub elapsed: f64,
    pub usual: Option<Usual>,
    pub limit: Option<f64>,
    /// Keeps its draws the same from one forecast to the next.
    pub seed: u64,
}

impl Run {
    /// The seconds that it has left in one play. Infinite if nothing tells.
    fn time_left(&self, play: usize) -> f64 {
        let dice =
            |seed: u64| Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(!(play as u64)).u64(..));
        // Close enough to a normal distribution, with no far tails.
        let normal = |dice: &mut Rng| 2.0 * (dice.f64() + dice.f64() + dice.f64() - 1.5);
        let as_usual =
            self.usual.filter(|usual| self.elapsed < usual.mean + 4.0 * usual.spread + 1.0).map(|usual| {
                // The true mean is unknown too, and an error in it touches every run of the job.
                let mean = usual.mean
                    + usual.spread / (usual.runs as f64).sqrt() * normal(&mut dice(usual.series as u64));
                let mut own = dice(self.seed);
                let mut draws = (0..20).map(|_| mean + usual.spread * normal(&mut own));
                draws.find(|length| *length > self.elapsed).unwrap_or(self.elapsed + usual.spread / 2.0)
            });
        let length = match (as_usual, self.limit) {
            (Some(length), limit) => length.min(limit.unwrap_or(f64::INFINITY)),
            // It may end at any time up to its limit.
            (None, Some(limit)) => limit * (play % 2) as f64,
            (None, None) => return f64::INFINITY,
        };
        let handover = (HANDOVER.0 * length + HANDOVER.1) * play as f64 / PLAYS as f64;
        (length - self.elapsed).max(0.0) + handover
    }
}

/// For each waiting job, the earliest and the latest of its likely starts, in seconds from now.
pub fn starts(
    quota: &Resources,
    running: &[Run],
    waiting: &[Run],
    is_strict: bool,
) -> Vec<Option<(f64, f64)>> {
    let amounts = |size: &Resources| {
        quota.iter().map(|(name, _)| size.get(name).unwrap_or_default().as_milli()).collect()
    };
    let sizes: Vec<Vec<i128>> = waiting.iter().chain(running).map(|run| amounts(&run.size)).collect();
    let queue = Queue {
        quota: amounts(quota),
        sizes,
        running,
        waiting,
        look_ahead: if is_strict { 1 } else { LOOK_AHEAD },
    };
    let plays: Vec<_> = (0..PLAYS).map(|play| queue.play(play)).collect();
    let range = |job: usize| {
        let mut starts: Vec<_> = plays.iter().map(|play| play[job]).collect();
        starts.sort_by(f64::total_cmp);
        Some((starts[OUTLIERS], starts[PLAYS - 1 - OUTLIERS])).filter(|(_, latest)| latest.is_finite())
    };
    (0..waiting.len()).map(range).collect()
}

struct Queue<'a> {
    quota: Vec<i128>,
    /// Those of the waiting jobs, and then those of the running ones.
    sizes: Vec<Vec<i128>>,
    running: &'a [Run],
    waiting: &'a [Run],
    look_ahead: usize,
}

impl Queue<'_> {
    /// When each waiting job starts.
    fn play(&self, play: usize) -> Vec<f64> {
        let fits = |job: usize, free: &[i128]| {
            self.sizes[job].iter().zip(free).all(|(size, free)| *size == 0 || size <= free)
        };
        let give_back = |free: &mut [i128], job: usize, times: i128| {
            free.iter_mut().zip(&self.sizes[job]).for_each(|(free, size)| *free += size * times);
        };
        // The bits of a number that is not negative sort as the number does.
        let end = |at: f64, job: usize| Reverse((at.to_bits(), job));
        let (mut free, mut ends) = (self.quota.clone(), BinaryHeap::new());
        for (run, job) in self.running.iter().zip(self.waiting.len()..) {
            give_back(&mut free, job, -1);
            ends.push(end(run.time_left(play), job));
        }
        let mut line: VecDeque<_> = (0..self.waiting.len()).filter(|job| fits(*job, &self.quota)).collect();
        let (mut starts, mut now) = (vec![f64::INFINITY; self.waiting.len()], 0.0_f64);
        while now.is_finite() && !line.is_empty() {
            let next = line.iter().take(self.look_ahead).position(|job| fits(*job, &free));
            if let Some(job) = next.and_then(|place| line.remove(place)) {
                starts[job] = now;
                give_back(&mut free, job, -1);
                ends.push(end(now + self.waiting[job].time_left(play), job));
            } else {
                let Some(Reverse((at, job))) = ends.pop() else { break };
                now = f64::from_bits(at);
                give_back(&mut free, job, 1);
            }
        }
        starts
    }
}
