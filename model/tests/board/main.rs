//! The line as `status` shows it, beside the real built-in queue, in simulated time.

mod census;
mod forecast;
mod site;

use batchgate_model::{
    admission::Stage,
    gang::rank::Rank,
    view::{Board, Job, Order, Peak, Setting, State},
};
use serde_json::{Value, json};

use crate::site::{Run, Site, at, run};

#[test]
fn a_job_is_told_its_place_who_is_in_its_way_and_what_is_short() {
    let mut site = Site::with_order(18, "strict");
    for (name, cpu) in [("small", 2), ("large", 12), ("etl", 6), ("huge", 19), ("tiny", 1)] {
        site.submit(run(name, cpu, 100));
    }
    let board = site.board();
    let rows: Vec<_> = board.jobs.iter().map(|job| (&*job.name, job.position, job.blocked)).collect();
    let waiting = [("etl", Some(1), false), ("tiny", Some(2), false), ("huge", None, true)];
    assert_eq!((&rows[2..], rows.len()), (&waiting[..], 5));
    assert_eq!(
        [&*board.jobs[2].reason, &board.jobs[3].reason],
        [
            "1st in queue shared. It needs 6 cpu. 4 of 18 cpu are free, a shortfall of 2 cpu. team/large holds the most.",
            "2nd in queue shared, behind team/etl, which needs 6 cpu. 4 of 18 cpu are free, a shortfall of 2 cpu.",
        ]
    );
    let queue = json!(board.queues.iter().find(|queue| queue.name == "shared"));
    assert_eq!(
        json!([queue["used"]["cpu"], queue["demand"]["cpu"], queue["waitingJobs"], queue["blockedJobs"]]),
        json!(["14", "26", 3, 1])
    );
}

#[test]
fn a_job_is_told_who_has_passed_it_and_when_room_is_kept_for_it() {
    let mut site = Site::new(8);
    site.submit(run("first", 4, 1000));
    site.go_on_until(100);
    let wide = site.submit(run("wide", 8, 100));
    assert_eq!(site.shown(wide).order, Some(Order::Exact));

    site.go_on_until(110);
    site.submit(run("small", 2, 950));
    assert_eq!(
        site.shown(wide).reason,
        "1st in queue shared. It needs 8 cpu. 2 of 8 cpu are free, a shortfall of 6 cpu. team/first holds the most. \
         team/small has passed it, which fitted while this one did not. If that goes on, room will be kept for it."
    );

    site.go_on_until(1001);
    site.submit(run("long", 2, 500));
    site.go_on_until(1400);
    let late = site.submit(run("late", 2, 10));
    assert!(site.shown(wide).reason.ends_with("Room is now being kept for it."));
    assert!(site.shown(late).reason.ends_with("Room is being kept for team/wide."));
    assert_eq!([wide, late].map(|job| site.shown(job).position), [Some(1), Some(2)]);
}

#[test]
fn a_job_that_has_been_passed_keeps_its_seniority_through_rounds_in_which_it_cannot_start() {
    let mut site = Site::new(8);
    site.submit(run("first", 4, 1000));
    site.go_on_until(100);
    let wide = site.submit(run("wide", 8, 100));
    site.submit(run("small", 2, 950));
    site.go_on_until(200);
    for stage in [Stage::Blocked, Stage::Queued] {
        site.post(wide, stage);
        site.admit();
    }
    assert_eq!(site.shown(wide).basis.seniority.map(|seniority| seniority.oldest_since), Some(at(100)));
}

#[test]
fn a_job_behind_another_teams_backlog_is_shown_first_and_its_place_as_an_estimate() {
    let mut site = Site::new(8);
    (0..20).for_each(|number| _ = site.submit(run(&format!("backfill-{number}"), 4, 100 + number)));
    site.go_on_until(10);
    let single = site.submit(Run { team: "other", ..run("single", 4, 100) });
    let shown = site.shown(single);
    assert_eq!((shown.position, shown.order), (Some(1), Some(Order::Estimated)));
    assert!(shown.reason.starts_with("Probably 1st in queue shared."), "{}", shown.reason);
    site.go_on_until(100);
    assert_eq!(site.runs[single].started, Some(100));
}

#[test]
fn the_order_that_is_shown_is_the_order_of_the_starts() {
    for seed in 0..20 {
        let (mut dice, mut site) = (fastrand::Rng::with_seed(seed), Site::new(8));
        site.submit(run("first", 8, 100));
        for number in 0..25 {
            site.now += dice.i64(0..2);
            site.submit(Run {
                priority: dice.i64(0..3),
                ..run(&format!("j{number}"), dice.u32(5..=8), dice.i64(1..50))
            });
        }
        let shown: Vec<_> = site.board().jobs.into_iter().map(|job| job.name).collect();
        site.go_on_until(10_000);
        site.runs.sort_by_key(|run| run.started.unwrap());
        assert_eq!(shown, Vec::from_iter(site.runs.into_iter().map(|run| run.name)), "seed {seed}");
    }
}

#[test]
fn a_peak_is_the_most_of_each_resource_and_goes_with_its_last_namespace() {
    let job = |backend: &str, namespace: &str, size: Value| {
        let mut job =
            Job { backend: backend.into(), queue: "q".into(), namespace: namespace.into(), ..Job::default() };
        job.basis.demand = serde_json::from_value(size).unwrap();
        job
    };
    let shown = |peaks: &[Peak]| {
        peaks.iter().map(|peak| format!("{} {}", peak.backend, peak.peak)).collect::<Vec<_>>()
    };
    let first =
        ["builtin", "kueue"].map(|backend| ["a", "b"].map(|team| job(backend, team, json!({"cpu": 2}))));
    let peaks = Peak::raise(&[], first.iter().flatten(), |_| true, at(1));
    assert_eq!(shown(&peaks), ["builtin cpu 4", "kueue cpu 2", "kueue cpu 2"]);
    let shared = first[1].clone().map(|job| Job { cluster_queue: Some("shared".into()), ..job });
    assert_eq!(shown(&Peak::raise(&[], shared.iter(), |_| true, at(1))), ["kueue cpu 4"]);
    let many: Vec<_> =
        (0..20_000).map(|number| Job { queue: number.to_string(), ..first[0][0].clone() }).collect();
    let crowded = Peak::raise(&peaks, many.iter(), |_| true, at(2));
    assert!(crowded.starts_with(&peaks) && json!(crowded).to_string().len() < 300_000);
    let later = job("builtin", "a", json!({"cpu": 1, "memory": "1Gi"}));
    let peaks = Peak::raise(&peaks, [&later].into_iter(), |team| team == "a", at(2));
    assert_eq!(
        (shown(&peaks), peaks[0].since),
        (vec!["builtin cpu 4, memory 1Gi".to_owned(), "kueue cpu 2".to_owned()], at(1))
    );
}

#[test]
fn an_evicted_job_is_told_once_why_it_was_evicted() {
    let mut job = Job {
        backend: "kueue".into(),
        queue: "batch".into(),
        state: State::Evicted,
        reason: "Kueue evicted it: Preempted.".into(),
        ..Job::named("team", Default::default())
    };
    job.basis.rank = Some(Rank::new(0, (at(0), 0)));
    job.basis.demand = serde_json::from_value(json!({"cpu": "2"})).unwrap();
    assert_eq!(
        Board::new(vec![job], &Setting::default(), true, at(0)).jobs[0].reason,
        "Kueue evicted it: Preempted. Probably 1st in queue batch. It needs 2 cpu."
    );
}
