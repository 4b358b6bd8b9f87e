//! Which jobs the timeline shows, and over what time.

use std::cmp::Reverse;

use batchgate_model::view::Job;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;

const MOST_ROWS: usize = 24;
/// How far back it may reach, in minutes. The steps keep its scale steady from one survey to the next.
const SPANS: [i64; 9] = [2, 5, 15, 30, 60, 3 * 60, 6 * 60, 12 * 60, 24 * 60];
const LONGEST_SPAN: SignedDuration = SignedDuration::from_mins(SPANS[SPANS.len() - 1]);

#[derive(Serialize)]
pub struct Timeline<T> {
    from: Timestamp,
    to: Timestamp,
    rows: Vec<T>,
    /// How many jobs there were to choose from.
    total: usize,
}

impl<T> Timeline<T> {
    /// The jobs that ended last, those that started last and those that are next in line share the rows.
    pub fn new<'a>(live: &[&'a Job], ended: &[&'a Job], now: Timestamp, row: impl Fn(&'a Job) -> T) -> Self {
        let age = |time: Option<Timestamp>| now.duration_since(time.unwrap_or(now));
        let ended: Vec<_> =
            ended.iter().copied().filter(|job| age(job.ended_at.or(job.created_at)) < LONGEST_SPAN).collect();
        let (mut started, waiting): (Vec<&Job>, Vec<_>) =
            live.iter().partition(|job| job.started_at.is_some());
        started.sort_by_key(|job| Reverse(job.started_at));
        let groups = [ended, started, waiting];
        let in_turn = (0..MOST_ROWS).flat_map(|rank| groups.iter().filter_map(move |jobs| jobs.get(rank)));
        let mut jobs: Vec<&Job> = in_turn.take(MOST_ROWS).copied().collect();
        jobs.sort_by_key(|job| job.started_at.or(job.ended_at).unwrap_or(Timestamp::MAX));

        // A job that has been there for days, such as a service, must not squeeze all the others.
        let ages = jobs.iter().map(|job| age(job.created_at)).filter(|age| *age < LONGEST_SPAN);
        let needed = ages.chain(jobs.iter().map(|job| age(job.ended_at)).filter(|age| !age.is_zero())).max();
        let mut spans = SPANS.into_iter().map(SignedDuration::from_mins);
        let span = spans.find(|span| needed.is_some_and(|needed| *span > needed)).unwrap_or(LONGEST_SPAN);
        let ahead = if jobs.iter().any(|job| job.expected_start.is_some()) { span / 2 } else { span / 20 };
        Self {
            from: now - span,
            to: now + ahead,
            rows: jobs.into_iter().map(row).collect(),
            total: groups.iter().map(Vec::len).sum(),
        }
    }
}
