//! Expected starts, beside the starts that follow.

use std::collections::BTreeMap;

use batchgate_model::record::{Recorder, Stored};

use crate::site::{Run, Site, run};

#[test]
fn a_start_is_expected_only_where_a_limit_or_an_earlier_run_gives_a_basis() {
    let mut site = Site::new(4);
    site.submit(run("nightly-20260101", 4, 1000));
    let next = site.submit(Run { limit: Some("1h"), ..run("limited", 4, 3000) });
    assert_eq!(site.expected(next), None);

    site.go_on_until(1600);
    let next = site.submit(run("nightly-20260102", 4, 9000));
    let (earliest, latest) = site.expected(next).unwrap();
    assert!(earliest == 1600 && (4600..4700).contains(&latest), "{earliest} to {latest}");

    site.go_on_until(4000);
    let next = site.submit(run("last", 4, 1));
    let (earliest, latest) = site.expected(next).unwrap();
    assert!((4500..4900).contains(&earliest) && (5100..5500).contains(&latest), "{earliest} to {latest}");
    // A run that has taken far longer than the earlier ones is no longer like them.
    site.go_on_until(7000);
    assert_eq!(site.expected(next), None);
}

/// Eight recurring jobs, each of which has run three times, submit 200 runs in bursts to a queue that is always
/// nearly full. Returns the part of the starts that fell in the range first shown, and the median of that range's
/// width over the wait.
fn replay(seed: u64, order: &str, deletes_pods: bool) -> (f64, f64) {
    let (mut dice, mut site) = (fastrand::Rng::with_seed(seed), Site::with_order(16, order));
    site.record = deletes_pods.then(|| (Recorder::new(Stored::default()), Vec::new()));
    let vary = |dice: &mut fastrand::Rng| 0.8 + 0.4 * dice.f64();
    let jobs: Vec<_> =
        (b'a'..=b'h').map(|letter| (letter as char, dice.u32(2..=8), dice.i64(300..1800))).collect();
    let mut submit = |site: &mut Site, job: Option<usize>| {
        let (letter, cpu, seconds) = jobs[job.unwrap_or_else(|| dice.usize(..jobs.len()))];
        site.submit(run(
            &format!("job-{letter}-{}", site.runs.len()),
            cpu,
            (seconds as f64 * vary(&mut dice)) as i64,
        ))
    };
    (0..24).for_each(|number| _ = submit(&mut site, Some(number % 8)));
    site.go_on_until(100_000);
    let mut first_shown = BTreeMap::new();
    for _ in 0..40 {
        let burst: Vec<_> = (0..5).map(|_| submit(&mut site, None)).collect();
        let board = site.board();
        for number in burst.into_iter().filter(|number| site.runs[*number].started.is_none()) {
            let row = board.jobs.iter().find(|job| job.gang == site.key(number).gang).unwrap();
            first_shown.insert(
                number,
                row.expected_start.map(|range| (range.earliest.as_second(), range.latest.as_second())),
            );
        }
        let waiting = |site: &Site| site.runs.iter().filter(|run| run.started.is_none()).count();
        while waiting(&site) > 4 {
            site.go_on_until(site.now + 120);
        }
    }
    site.go_on_until(i64::from(i32::MAX));
    assert!(first_shown.len() > 190, "only {} had to wait", first_shown.len());
    let (mut hits, mut widths) = (0, Vec::new());
    for (number, range) in &first_shown {
        let (start, created) = (site.runs[*number].started.unwrap(), site.runs[*number].created);
        hits += u32::from(range.is_some_and(|(earliest, latest)| (earliest..=latest).contains(&start)));
        widths.push(range.map_or(f64::INFINITY, |(earliest, latest)| {
            (latest - earliest) as f64 / (start - created) as f64
        }));
    }
    widths.sort_by(f64::total_cmp);
    (f64::from(hits) / widths.len() as f64, widths[widths.len() / 2])
}

#[test]
fn most_starts_of_recurring_jobs_fall_in_a_range_narrower_than_half_their_wait() {
    for (seed, order) in (0..3).flat_map(|seed| [(seed, "fair"), (seed, "strict")]) {
        let (inside, width) = replay(seed, order, true);
        println!(
            "{order}, seed {seed}: {inside:.2} of the starts were in range, and the median range was {width:.2} of the wait"
        );
        assert!(inside >= 0.8 && width < 0.5, "seed {seed}");
    }
}

#[test]
fn the_forecast_is_as_accurate_when_pods_are_deleted_as_they_end() {
    let [deleted, kept] = [true, false].map(|deletes_pods| replay(0, "fair", deletes_pods));
    assert!(
        (deleted.0 - kept.0).abs() < 0.02 && (deleted.1 - kept.1).abs() < 0.02,
        "{deleted:?} and {kept:?}"
    );
}
