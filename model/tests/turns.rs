//! The order of a built-in queue, played on a plain capacity of 100 cpu.

use std::time::Duration;

use batchgate_model::{
    admission::{
        Seniority,
        playback::{Playback, Rule, Run},
    },
    gang::{rank::Rank, resources::Resources},
};
use jiff::Timestamp;
use serde_json::json;

const CAPACITY: u32 = 100;

/// Times are in seconds.
#[derive(Debug, Clone, Copy, Default)]
struct Job {
    team: u32,
    cpu: u32,
    submitted: i64,
    length: i64,
    limit: Option<i64>,
    priority: i64,
    seniority: Option<Seniority>,
}

fn job(team: u32, cpu: u32, submitted: i64, length: i64) -> Job {
    Job { team, cpu, submitted, length, ..Job::default() }
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn cpu(amount: u32) -> Resources {
    Resources::stored(&json!({"cpu": amount.to_string()}))
}

/// When each job starts. All must, and the capacity must hold.
fn starts(jobs: &[Job], rule: Rule) -> Vec<i64> {
    let seconds = |seconds: i64| Duration::from_secs(seconds as u64);
    let run = |(job, number): (&Job, u64)| Run {
        team: job.team.to_string(),
        rank: Rank::new(job.priority, (at(job.submitted), number)),
        size: cpu(job.cpu),
        time_limit: job.limit.map(seconds),
        seniority: job.seniority,
        ..Run::default()
    };
    let runs = Vec::from_iter(jobs.iter().zip(0..).map(run));
    let mut played = Playback::new(&runs, &cpu(CAPACITY), rule, at(0))
        .play(|run| Some(seconds(jobs[run].length)), usize::MAX);
    assert_eq!(played.len(), jobs.len());
    played.sort();
    let starts = Vec::from_iter(played.into_iter().map(|(_, start)| start.as_second()));
    for (job, start) in jobs.iter().zip(&starts) {
        assert!(*start >= job.submitted && held(jobs, &starts, *start, |_| true) <= CAPACITY);
    }
    starts
}

/// The cpu of these jobs at one moment.
fn held(jobs: &[Job], starts: &[i64], time: i64, counts: impl Fn(&Job) -> bool) -> u32 {
    let runs = |(job, start): &(&Job, &i64)| counts(job) && (**start..**start + job.length).contains(&time);
    jobs.iter().zip(starts).filter(runs).map(|(job, _)| job.cpu).sum()
}

#[test]
fn behind_another_teams_backfill_a_job_takes_the_next_place() {
    let mut jobs = Vec::from_iter((0..150).map(|number| job(0, 10, 0, 100 + number)));
    jobs.push(job(1, 10, 1, 100));
    assert_eq!(starts(&jobs, Rule::Fair)[150], 100);
    assert!(starts(&jobs, Rule::STRICT)[150] > 2000);
}

#[test]
fn a_larger_job_than_the_backfills_takes_the_next_places_that_are_enough() {
    let mut jobs = Vec::from_iter((0..150).map(|number| job(0, 10, 0, 100 + 5 * (number % 10))));
    jobs.push(job(1, 30, 1, 100));
    assert_eq!(starts(&jobs, Rule::Fair)[150], 110);
}

#[test]
fn under_a_standing_backlog_equal_teams_hold_equal_shares_whatever_their_sizes_and_lengths() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut jobs = Vec::new();
    for (team, (cpu, length)) in (0..).zip([(2, 200), (5, 50), (10, 400), (5, 800)]) {
        let count = 1_000_000 / (cpu * length);
        jobs.extend(
            (0..count).map(|_| job(team, cpu, team.into(), random.u32(length / 2..length * 3 / 2).into())),
        );
    }
    let starts = starts(&jobs, Rule::Fair);
    for team in 0..4 {
        let samples =
            (2000..22_000).step_by(100).map(|time| held(&jobs, &starts, time, |job| job.team == team));
        let mean = samples.sum::<u32>() / 200;
        assert!((20..=30).contains(&mean), "team {team} holds {mean} cpu");
    }
}

/// A small job comes every 10 seconds and runs for 60. The second job needs everything.
fn a_wide_job_in_a_stream() -> Vec<Job> {
    let mut jobs = Vec::from_iter((0..1000).map(|number| job(0, 10, 10 * number, 60)));
    jobs.insert(1, job(1, CAPACITY, 5, 100));
    jobs
}

#[test]
fn small_jobs_pass_a_wide_one_only_for_a_while() {
    let mut jobs = a_wide_job_in_a_stream();
    let fair = starts(&jobs, Rule::Fair);
    assert!(fair[2] == 10 && (120..=200).contains(&fair[1]), "{:?}", &fair[..20]);
    assert!(starts(&jobs, Rule::ANYTHING_THAT_FITS)[1] > 10_000);
    assert_eq!(starts(&jobs, Rule::STRICT)[1..3], [60, 160]);

    // A small job that never ends, and that the wide one does not need, does not make it wait for ever.
    jobs[1].cpu = 95;
    jobs.push(job(2, 1, 0, 1_000_000));
    assert!(starts(&jobs, Rule::Fair)[1] < 700);
}

fn with_room_kept(job: Job) -> Job {
    Job { seniority: Some(Seniority { oldest_since: at(job.submitted), is_room_kept: true }), ..job }
}

#[test]
fn kept_room_is_used_only_by_jobs_whose_limit_ends_before_it_is_needed() {
    let limited = |limit, job| Job { limit: Some(limit), ..job };
    let jobs = [
        limited(1000, job(0, 50, 0, 1000)),
        with_room_kept(job(1, CAPACITY, 1, 100)),
        limited(60, job(2, 10, 2, 60)),
        limited(2000, job(2, 10, 3, 60)),
        job(2, 10, 4, 60),
    ];
    assert_eq!(starts(&jobs, Rule::Fair), [0, 1000, 2, 1100, 1100]);
}

#[test]
fn a_higher_priority_is_not_passed_and_passes_a_job_that_has_room_kept() {
    let urgent = |job| Job { priority: 1, ..job };
    let jobs = [job(0, 50, 0, 100), urgent(job(0, 60, 1, 100)), job(1, 50, 2, 500)];
    assert_eq!(starts(&jobs, Rule::Fair), [0, 100, 200]);
    let jobs = [job(0, 50, 0, 100), with_room_kept(job(0, 60, 1, 100)), urgent(job(1, 50, 2, 500))];
    assert_eq!(starts(&jobs, Rule::Fair), [0, 502, 2]);
}

#[test]
fn once_room_is_kept_for_a_job_no_later_job_delays_it() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let has_limits = random.bool();
        // A job that ends before its limit could let the wide one start sooner than was planned.
        let mut any_job = |most_cpu: u32, submitted: i64| {
            let job = job(random.u32(..3), random.u32(1..=most_cpu), submitted, random.i64(10..500));
            Job { limit: has_limits.then_some(job.length), ..job }
        };
        let mut jobs = Vec::from_iter((0..4).map(|_| any_job(25, 0)));
        jobs.push(with_room_kept(any_job(CAPACITY, 1)));
        let alone = starts(&jobs, Rule::Fair)[4];
        jobs.extend((0..40).map(|number| any_job(30, 2 + 10 * number)));
        assert_eq!(starts(&jobs, Rule::Fair)[4], alone, "seed {seed}");
    }
}
