//! The line of one queue: each job's place, what is in its way, and when it should start.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Job, Order, Range, State,
    forecast::{Forecast, Length},
    history::History,
    passing::{self, Passers},
};
use crate::{
    admission::{
        WAITING_IN_QUEUE,
        playback::{Rule, Run},
    },
    gang::{
        notice::Reason,
        rank::Rank,
        resources::{CPU, Resources},
    },
    queue::{Discipline, Queue, QueueState},
};

/// Where another program lets smaller jobs pass, how far down the line one is looked for.
const LOOK_AHEAD: usize = 32;

pub struct Line<'a> {
    pub queue: &'a Queue,
    pub order: Order,
    pub history: &'a History,
    pub now: Timestamp,
}

impl Line<'_> {
    /// `jobs` are all that hold the queue's quota or wait for it.
    pub fn arrange(&self, jobs: Vec<&mut Job>) {
        let is_paused = self.queue.state == QueueState::Paused;
        // A job that is blocked for any other reason keeps nobody waiting.
        let has_a_place = |job: &Job| !job.blocked || (is_paused && job.basis.why == Some(Reason::Paused));
        let (mut waiting, others): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.basis.rank.is_some() && has_a_place(job));
        waiting.sort_by_key(|job| job.basis.rank);
        let mut holders: Vec<&Job> =
            others.iter().map(|job| &**job).filter(|job| !job.basis.used.is_empty()).collect();
        // So that a tie between them does not depend on how they were read.
        holders.sort_by_key(|job| (&job.namespace, &job.gang));
        // What the other namespaces use is unknown to a user who cannot read them.
        let quota = if self.order == Order::Namespace { &Resources::default() } else { &self.queue.quota };
        let free = quota.minus(&holders.iter().map(|job| job.basis.used.clone()).sum());
        for job in &mut waiting {
            job.order = Some(self.order);
        }
        if self.queue.discipline == Discipline::Fair && self.order == Order::Exact {
            passing::mark_uncertain_places(&mut waiting);
        }
        self.play_forward(&mut waiting, &holders, quota, &free);
        for (job, position) in waiting.iter_mut().zip(1..) {
            job.position = Some(position);
        }
        if !is_paused {
            self.explain(&mut waiting, &holders, &free);
        }
    }

    /// Gives the jobs their expected starts, and puts those of a fair queue in the order of their turns.
    fn play_forward(&self, waiting: &mut [&mut Job], holders: &[&Job], quota: &Resources, free: &Resources) {
        let Some(first) = waiting.first() else { return };
        // If the first job fits by our count, then something that we cannot see is holding it back. On the nodes, that
        // is room which is free only in pieces that are too small.
        let capacity = if !first.basis.demand.above(free).is_empty() {
            Some(quota.clone())
        } else if first.basis.why == Some(Reason::WaitingForRoom) && !quota.is_empty() {
            Some(quota.minus(free).named_in(&Resources::from_iter([(CPU, Default::default())])).or(quota))
        } else {
            None
        };
        let all = || waiting.iter().map(|job| &**job).chain(holders.iter().copied());
        let mut runs =
            Vec::from_iter(all().enumerate().map(|(index, job)| self.run(job, index < waiting.len())));
        // The jobs of a higher priority are before a job that is shown, whenever they start.
        let Some(last_shown) = waiting.iter().rposition(|job| !job.basis.is_stranger) else { return };
        let lowest_shown = runs[last_shown].rank.priority();
        for (run, job) in runs.iter_mut().zip(all()) {
            run.is_bystander = job.basis.is_stranger && run.rank.priority() <= lowest_shown;
        }
        let lengths = Vec::from_iter(all().zip(&runs).map(|(job, run)| self.length(job, run.started)));
        let rule = match self.queue.discipline {
            Discipline::Fair => Rule::Fair,
            Discipline::Strict => Rule::STRICT,
            Discipline::BestEffort => Rule::ByAge { look_ahead: LOOK_AHEAD },
        };
        let forecast = Forecast {
            runs: &runs,
            lengths: &lengths,
            capacity: capacity.as_ref().unwrap_or(quota),
            rule,
            now: self.now,
        };

        if capacity.is_some() && self.queue.state != QueueState::Paused {
            let whole = |at: Timestamp, more: i64| Timestamp::from_second(at.as_second() + more).ok();
            for (job, range) in waiting.iter_mut().zip(forecast.starts()) {
                job.expected_start = range.and_then(|(first, last)| {
                    Some(Range { earliest: whole(first, 0)?, latest: whole(last, 1)? })
                });
            }
        }
        if waiting.iter().any(|job| job.order != Some(self.order)) {
            for (position, run) in forecast.order().enumerate() {
                waiting[run].position = Some(position);
            }
            let priority = |job: &Job| Reverse(job.basis.rank.map(Rank::priority));
            waiting.sort_by_key(|job| (priority(job), job.position.unwrap_or(usize::MAX)));
        }
    }

    fn explain(&self, waiting: &mut [&mut Job], holders: &[&Job], free: &Resources) {
        let Some(first) = waiting.first() else { return };
        let (first_name, first_size) = (full_name(first), first.basis.demand.clone());
        let scarce = first_size.above(free);
        let held_by = |job: &&&Job| scarce.iter().next().and_then(|(name, _)| job.basis.used.get(name));
        let largest =
            holders.iter().filter(|job| held_by(job).is_some()).max_by_key(held_by).map(|job| full_name(job));
        // What a running job needs goes before all that wait.
        let is_in_the_way = |job: &&&Job| {
            self.queue.discipline != Discipline::BestEffort
                && scarce.is_empty()
                && !job.basis.demand.above(free).is_empty()
        };
        let growing =
            holders.iter().find(is_in_the_way).map(|job| (full_name(job), job.basis.demand.clone()));
        let (heads_the_line, which) =
            if growing.is_some() { (0, "which runs and still") } else { (1, "which") };
        let (first_name, first_size) = growing.unwrap_or((first_name, first_size));
        let of_first = self.shortage(&first_size, free);
        let passers = (self.queue.discipline == Discipline::Fair).then(|| Passers::new(waiting, holders));
        for (job, position) in waiting.iter_mut().zip(1..).filter(|(job, _)| !job.basis.is_stranger) {
            let is_ahead = position == heads_the_line;
            let size = &job.basis.demand;
            job.short = size.above(free).minus(free);
            job.behind = if is_ahead { largest.clone() } else { Some(first_name.clone()) };
            let waits_for_the_first = match self.queue.discipline {
                Discipline::Fair => job.order == Some(Order::Exact),
                other => other == Discipline::Strict,
            };
            let of_first = if waits_for_the_first && !is_ahead { of_first.as_ref() } else { None };
            let behind = if is_ahead { String::new() } else { format!(", behind {first_name}") };
            let shortage = of_first.is_none().then(|| self.shortage(size, free)).flatten();
            // The words of a job that was evicted, or has ended, go first.
            let has_a_past = job.state != State::Waiting;
            let says_more = self.order == Order::Estimated || !job.reason.starts_with(WAITING_IN_QUEUE);
            let has_words = !job.backend_reason.is_empty() || (says_more && !job.reason.is_empty());
            let why = match (of_first, shortage, &largest) {
                (Some(shortage), ..) => format!(", {which} {shortage}"),
                (None, Some(shortage), Some(holder)) if is_ahead => {
                    format!(". It {shortage} {holder} holds the most.")
                }
                (None, Some(shortage), _) => format!(". It {shortage}"),
                // The quota does not explain the wait, so its backend's words have to.
                _ if has_words && !has_a_past => format!(". {}", job.reason),
                _ => format!(". It needs {}.", size.without_pods().in_words()),
            };
            let past = if has_a_past { format!("{} ", job.reason) } else { String::new() };
            let passing = passers.as_ref().map(|passers| passers.in_words(job)).unwrap_or_default();
            let plain = format!("{past}{}{behind}{why}{passing}", self.place(job, position));
            job.reword(plain);
        }
    }

    fn place(&self, job: &Job, position: usize) -> String {
        let queue = job
            .cluster_queue
            .as_ref()
            .map_or(format!("queue {}", job.queue), |name| format!("ClusterQueue {name}"));
        let place = ordinal(position);
        match job.order.unwrap_or(self.order) {
            Order::Exact => format!("{place} in {queue}"),
            Order::Estimated => format!("Probably {place} in {queue}"),
            Order::Namespace => format!("{place} of this namespace's jobs in {queue}"),
        }
    }

    fn shortage(&self, size: &Resources, free: &Resources) -> Option<String> {
        let needed = Some(size.above(free)).filter(|needed| !needed.is_empty())?;
        let (free, quota) = (free.named_in(&needed), self.queue.quota.named_in(&needed));
        let parts = free
            .spelled()
            .zip(quota.spelled())
            .map(|((name, free), (_, all))| format!("{free} of {all} {name}"));
        let (parts, short) = (parts.collect::<Vec<_>>().join(" and "), needed.minus(&free));
        Some(format!("needs {}. {parts} are free, a shortfall of {}.", needed.in_words(), short.in_words()))
    }

    fn run(&self, job: &Job, waits: bool) -> Run {
        let basis = &job.basis;
        let rank = basis.rank.unwrap_or(Rank::new(0, (job.created_at.unwrap_or(self.now), 0)));
        Run {
            team: job.namespace.clone(),
            rank: rank.waiting_since(rank.since.min(self.now)),
            size: if waits { basis.demand.clone() } else { basis.used.minus(&basis.spare) },
            time_limit: job.time_limit_seconds.map(|seconds| Duration::from_secs(seconds.into())),
            started: (!waits).then(|| job.started_at.unwrap_or(self.now)),
            is_service: basis.is_service,
            seniority: basis.seniority,
            is_bystander: false,
        }
    }

    fn length(&self, job: &Job, started: Option<Timestamp>) -> Length {
        let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one((&job.namespace, &job.gang));
        if let Some(kept) = job.basis.kept {
            let limit = kept.until.map(|until| until.duration_since(self.now).as_secs_f64().max(0.0));
            return Length { elapsed: 0.0, usual: None, limit, seed };
        }
        let limit = if job.waits() || matches!(job.state, State::Running | State::Starting) {
            job.time_limit_seconds.map(f64::from)
        } else {
            // It is over, and its last pods are stopping.
            Some(0.0)
        };
        let elapsed = started.map_or(0.0, |at| self.now.duration_since(at).as_secs_f64());
        Length { elapsed, usual: self.history.usual(job), limit, seed }
    }
}

pub(super) fn full_name(job: &Job) -> String {
    format!("{}/{}", job.namespace, job.name)
}

fn ordinal(number: usize) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}
