//! When the jobs in a line will start. The queue is played forward many times, each time with other run times.
//!
//! Where jobs can pass, those that are yet to come matter too. So in half of the plays the latest jobs are submitted again.

use std::{cmp::Reverse, time::Duration};

use fastrand::Rng;
use jiff::Timestamp;

use super::history::Usual;
use crate::{
    admission::playback::{Playback, Rule, Run},
    gang::{rank::Rank, resources::Resources},
};

const PLAYS: usize = 60;
/// The plays that are left out at each end, so that the range holds about nine starts in ten.
const OUTLIERS: usize = 2;
/// Of one play. That is some 2,000 starts where a few sizes of job wait, and jobs further back get no forecast.
const MOST_STEPS: usize = 8000;
/// At most this part of a run's time, and these seconds, go by between its end and the next job's start.
const HANDOVER: (f64, f64) = (0.02, 0.3);
/// How many of the latest jobs come again.
const REPEATED: usize = 32;
/// They come this many times more slowly than they did, because the latest jobs are often a burst.
const SLOWER: u32 = 2;

/// What is known of how long a run takes.
#[derive(Clone, Copy)]
pub struct Length {
    /// The seconds for which it has run so far.
    pub elapsed: f64,
    pub usual: Option<Usual>,
    pub limit: Option<f64>,
    /// Keeps its draws the same from one forecast to the next.
    pub seed: u64,
}

impl Length {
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
                let mut random = dice(self.seed);
                let mut draws = (0..20).map(|_| mean + usual.spread * normal(&mut random));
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

/// A queue's runs as the order sees them, each with what tells its length.
pub struct Forecast<'a> {
    pub runs: &'a [Run],
    pub lengths: &'a [Length],
    pub capacity: &'a Resources,
    pub rule: Rule,
    pub now: Timestamp,
}

impl Forecast<'_> {
    /// The runs in the order in which they would start, if those of unknown length all took the same time.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        let longest = self.lengths.iter().map(|length| length.elapsed).fold(0.0, f64::max);
        let time_left = |run: usize| {
            let Length { elapsed, usual, limit, .. } = self.lengths[run];
            let length = usual.map(|usual| usual.mean).or(limit).unwrap_or(2.0 * longest + 60.0);
            // No two real runs end at the same moment.
            let apart = Duration::from_micros(run as u64);
            Duration::try_from_secs_f64((length - elapsed).max(HANDOVER.1)).ok()?.checked_add(apart)
        };
        // On the nodes the capacity is a guess, and a run that is larger must still get its place.
        let capped = |run: &Run| Run { size: run.size.at_most(self.capacity), ..run.clone() };
        let runs = Vec::from_iter(self.runs.iter().map(capped));
        let playback = Playback::new(&runs, self.capacity, self.rule, self.now);
        playback.play(time_left, MOST_STEPS * PLAYS / 4).into_iter().map(|(run, _)| run)
    }

    /// For each run, the earliest and the latest of its likely starts.
    pub fn starts(&self) -> Vec<Option<(Timestamp, Timestamp)>> {
        let mut starts = vec![Vec::new(); self.lengths.len()];
        let (with_later, their_lengths) = self.with_later_jobs();
        for (half, (runs, lengths)) in
            [(self.runs, self.lengths), (&with_later, &their_lengths)].into_iter().enumerate()
        {
            let playback = Playback::new(runs, self.capacity, self.rule, self.now);
            for play in (half..PLAYS).step_by(2) {
                let time_left = |run: usize| Duration::try_from_secs_f64(lengths[run].time_left(play)).ok();
                let played = playback.play(time_left, MOST_STEPS);
                for (run, start) in played.into_iter().filter(|(run, _)| *run < self.runs.len()) {
                    starts[run].push(start);
                }
            }
        }
        let range = |mut starts: Vec<Timestamp>| {
            starts.sort();
            Some((*starts.get(OUTLIERS)?, *starts.get(PLAYS - 1 - OUTLIERS)?))
        };
        starts.into_iter().map(range).collect()
    }

    fn with_later_jobs(&self) -> (Vec<Run>, Vec<Length>) {
        let (mut runs, mut lengths) = (self.runs.to_vec(), self.lengths.to_vec());
        if self.rule == Rule::STRICT {
            return (runs, lengths);
        }
        // Only a job whose end can be told leaves the others with an expected start.
        let mut latest =
            Vec::from_iter(self.runs.iter().zip(self.lengths).filter(|(_, length)| length.usual.is_some()));
        latest.sort_by_key(|(run, _)| Reverse(run.rank.since));
        latest.truncate(REPEATED);
        let Some((first, _)) = latest.last() else { return (runs, lengths) };
        let pause = self.now.duration_since(first.rank.since).unsigned_abs() * SLOWER / latest.len() as u32;
        for ((run, length), number) in latest.iter().zip(1..) {
            let rank = Rank::new(run.rank.priority(), (self.now + pause * number, u64::MAX));
            runs.push(Run { rank, started: None, seniority: None, is_bystander: true, ..(*run).clone() });
            lengths.push(Length { elapsed: 0.0, seed: !length.seed, ..**length });
        }
        (runs, lengths)
    }
}
