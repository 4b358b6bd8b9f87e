//! The line as `status` shows it, beside the real built-in queue, in simulated time.

use std::collections::BTreeMap;

use batchgate_model::{
    admission::{Demand, Line, Stage},
    apis,
    config::Config,
    facts::Facts,
    gang::{Gang, Key, Share, Slot, member::Priority, rank::Rank, time_limit::TimeLimit},
    marking, names,
    queue::{
        Action, Backend, Listing, Request,
        builtin::{Edit, Queues},
    },
    record::{self, Recorder, Sighting, Stored},
    view::{Board, CENSUS_FROM, Census, Counts, Job, Mode, Order, Peak, Setting, Snapshot, State},
};
use jiff::Timestamp;
use serde_json::{Value, json};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

/// A job of one pod.
#[derive(Clone, Default)]
struct Run {
    name: String,
    team: &'static str,
    cpu: u32,
    priority: i64,
    seconds: i64,
    limit: Option<&'static str>,
    created: i64,
    started: Option<i64>,
}

fn run(name: &str, cpu: u32, seconds: i64) -> Run {
    Run { name: name.to_owned(), team: "team", cpu, seconds, ..Run::default() }
}

struct Site {
    config: Config,
    queues: Queues,
    line: Line,
    runs: Vec<Run>,
    now: i64,
    /// Set if pods are deleted as they end, so that only the record knows of earlier runs.
    record: Option<(Recorder, Vec<record::Run>)>,
}

impl Site {
    fn new(cpu: u32) -> Self {
        Self::with_order(cpu, "fair")
    }

    fn with_order(cpu: u32, order: &str) -> Self {
        let queue = json!({"capacity": {"cpu": cpu}, "order": order});
        let config = Config::parse(&json!({"version": 1, "queues": {"shared": queue}}).to_string());
        Self {
            line: Line::default(),
            config: config.unwrap(),
            queues: Queues::default(),
            runs: Vec::new(),
            now: 0,
            record: None,
        }
    }

    fn key(&self, number: usize) -> Key {
        Key::new(self.runs[number].team, &names::derive(&self.runs[number].name, &number.to_string()))
    }

    fn end(&self, number: usize) -> Option<i64> {
        self.runs[number].started.map(|start| start + self.runs[number].seconds)
    }

    fn pod(&self, number: usize) -> Value {
        let Run { name, cpu, limit, created, started, .. } = &self.runs[number];
        let labels = json!({
            names::GANG: self.key(number).gang, names::QUEUE: "shared", names::BACKEND: "builtin",
            "spark-role": "driver", "spark-app-selector": "a",
        });
        let mut pod = json!({
            "metadata": {
                "name": name, "uid": number.to_string(), "resourceVersion": number.to_string(),
                "creationTimestamp": at(*created), "labels": labels, "annotations": {names::TIME_LIMIT: limit},
            },
            "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]},
        });
        let Some((start, end)) = started.zip(self.end(number)) else {
            pod["spec"]["schedulingGates"] = json!([{"name": names::GATE}]);
            return pod;
        };
        let placed = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": at(start)});
        pod["spec"]["nodeName"] = "node".into();
        pod["status"] = json!({"phase": "Running", "conditions": [placed]});
        if end <= self.now {
            pod["status"]["phase"] = "Succeeded".into();
            pod["status"]["containerStatuses"] = json!([{"state": {"terminated": {"finishedAt": at(end)}}}]);
        }
        pod
    }

    fn submit(&mut self, run: Run) -> usize {
        let (number, priority) = (self.runs.len(), Priority { value: run.priority, ..Priority::default() });
        self.runs.push(Run { created: self.now, ..run });
        let pod = marking::member(&self.pod(number)).unwrap();
        let request = Request {
            priority,
            ..Request::new(self.runs[number].team, pod.marks.clone(), None, Gang::alone(&pod))
        };
        let Action::Ledger(join) = Backend::Builtin.reserve(&request, apis::CONFIG_MAP) else {
            unreachable!()
        };
        self.queues.edit(join);
        self.post(number, Stage::Queued);
        self.admit();
        number
    }

    fn post(&mut self, number: usize, stage: Stage) {
        let (run, pod) = (&self.runs[number], marking::member(&self.pod(number)).unwrap());
        let rank = Rank::new(run.priority, pod.age_order());
        let queue = Some((pod.marks.queue.clone(), Share::sum(&Gang::alone(&pod).shares())));
        let (started, time_limit) = (run.started.map(at), pod.marks.time_limit.map(TimeLimit::duration));
        let demand = Demand { rank, stage, queue, started, time_limit, ..Demand::default() };
        self.line.post(&self.key(number), (stage != Stage::Ending).then_some(demand));
    }

    fn admit(&mut self) {
        let round =
            self.line.plan(Some(&mut self.queues), &self.config, &Default::default(), at(self.now)).unwrap();
        let woken = round.ledger.map(|draft| self.queues.commit(draft)).unwrap_or_default();
        for number in 0..self.runs.len() {
            let key = self.key(number);
            if self.runs[number].started.is_some() || !woken.contains(&key) {
                continue;
            }
            if self.queues.listing(&key).get(&Slot::First).is_some_and(|first| first.holds_quota()) {
                self.runs[number].started = Some(self.now);
                self.post(number, Stage::Started);
            }
        }
    }

    fn go_on_until(&mut self, time: i64) {
        let ends = |site: &Self| -> Vec<_> {
            (0..site.runs.len()).filter_map(|number| Some((site.end(number)?, number))).collect()
        };
        while let Some(next) =
            ends(self).iter().map(|(end, _)| *end).filter(|end| *end > self.now && *end <= time).min()
        {
            self.now = next;
            for (_, number) in ends(self).into_iter().filter(|(end, _)| *end == next) {
                self.queues.edit(Edit::Leave((self.key(number), Slot::First)));
                self.post(number, Stage::Ending);
                let (key, pod) = (self.key(number), marking::member(&self.pod(number)).unwrap());
                if let Some((recorder, runs)) = &mut self.record {
                    recorder.follow(&key, Mode::Enforce, [&[], &[pod]], Sighting::default(), at(next));
                    runs.extend(recorder.take_news().ended);
                }
            }
            self.admit();
        }
        self.now = time;
    }

    fn rows(&self) -> Vec<Job> {
        let row = |number| {
            let (key, pod) = (self.key(number), marking::member(&self.pod(number)).unwrap());
            let (job, mut listings) = (pod.reference(), vec![(Backend::Builtin, self.queues.listing(&key))]);
            let answer = self.line.standing(&key).answer.unwrap_or_default();
            if let Some(ticket) = self.queues.ticket(&(key.clone(), Slot::First)) {
                let entry = ticket.reservation(&(key.clone(), Slot::First), answer.verdict.notice());
                listings[0].1 = Listing::Listed(apis::CONFIG_MAP, [(Slot::First, entry)].into());
            }
            let gang = Snapshot { pods: vec![pod].into(), listings, ..Snapshot::new(key) };
            let mut job = Job::new(&gang, job, None, at(self.now));
            job.basis.seniority = answer.seniority;
            job
        };
        let mut rows: Vec<Job> = (0..self.runs.len()).map(row).collect();
        if let Some((_, runs)) = &self.record {
            rows.retain(|row| row.basis.is_live);
            record::merge(&mut rows, runs.iter().rev());
        }
        rows
    }

    fn board_of(&self, rows: Vec<Job>) -> Board {
        let catalog = (Backend::Builtin.catalog)("", Some(&self.config), &Facts::default()).unwrap();
        let setting = Setting { catalogs: [(Backend::Builtin, catalog)].into(), ..Setting::default() };
        Board::new(rows, &setting, true, at(self.now))
    }

    fn board(&self) -> Board {
        self.board_of(self.rows())
    }

    /// As a reader gets it.
    fn census(&self) -> Option<Census> {
        let mut counts = Counts::default();
        for row in self.rows().into_iter().filter(|row| row.basis.is_live) {
            counts.set(&Key::new(&row.namespace, &row.gang), Some(row));
        }
        Some(serde_json::from_value(json!(counts.census(at(0))?)).unwrap())
    }

    fn shown(&self, number: usize) -> Job {
        self.board().jobs.into_iter().find(|job| job.gang == self.key(number).gang).unwrap()
    }

    /// In seconds from the start of time.
    fn expected(&self, number: usize) -> Option<(i64, i64)> {
        self.shown(number).expected_start.map(|range| (range.earliest.as_second(), range.latest.as_second()))
    }
}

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
fn a_namespaces_jobs_are_shown_the_same_when_the_census_stands_in_for_the_others() {
    let teams = ["a", "b", "c", "few"];
    for (seed, order) in (0..4).zip(["fair", "strict"].into_iter().cycle()) {
        let (mut dice, mut site) = (fastrand::Rng::with_seed(seed), Site::with_order(12, order));
        for number in 0..CENSUS_FROM + 100 {
            site.go_on_until(site.now + dice.i64(0..4) / 3);
            let (name, cpu) = *dice.choice(&[("etl", 2), ("train", 7), ("report", 3)]).unwrap();
            let team = if number % 90 == 60 { "few" } else { teams[dice.usize(0..3)] };
            let (priority, limit) = (dice.i64(0..20) / 19, Some("2m"));
            site.submit(Run {
                team,
                priority,
                limit,
                ..run(&format!("{name}-{number}"), cpu, dice.i64(20..60))
            });
        }
        let (census, all) = (site.census().unwrap(), site.board());
        for team in teams {
            let mut rows = site.rows();
            rows.retain(|row| row.namespace == team || !row.basis.is_live);
            let others = census.groups.iter().flat_map(|group| group.stand_ins_for_each().unwrap());
            rows.extend(others.filter(|job| job.namespace != team));
            let listed = all.jobs.iter().filter(|job| job.namespace == team);
            let counted = site.board_of(rows).jobs;
            assert_eq!(counted.len(), listed.clone().count());
            for (counted, listed) in counted.into_iter().zip(listed) {
                // The run times that a forecast tries are drawn by the jobs' names, which stand-ins do not have.
                if let Some((one, other)) = counted.expected_start.zip(listed.expected_start) {
                    assert!(
                        one.earliest <= other.latest && other.earliest <= one.latest,
                        "{one:?} {other:?}"
                    );
                }
                assert_eq!(
                    counted.expected_start.is_some(),
                    listed.expected_start.is_some(),
                    "{}",
                    listed.name
                );
                assert_eq!(counted.timeless(), listed.clone().timeless(), "seed {seed}");
            }
        }
    }
}

#[test]
fn the_census_has_only_sums_where_the_jobs_differ_too_much_and_follows_each_change() {
    let mut site = Site::new(1);
    let [running, waiting] =
        [0, 1].map(|_| site.submit(run("etl", 1, 100))).map(|number| site.rows().remove(number));
    let count = |counts: &mut Counts, numbers: std::ops::Range<u32>, row: Option<&Job>, differs: bool| {
        for number in numbers {
            let time_limit_seconds = differs.then_some(number);
            counts.set(
                &Key::new("team", &number.to_string()),
                row.map(|row| Job { time_limit_seconds, ..row.clone() }),
            );
        }
        let census = counts.census(at(0))?;
        assert!(census.bytes() < 1 << 20);
        let [group] = &census.groups[..] else { panic!("{census:?}") };
        Some((group.stand_in_for_all().basis.stands_for?, group.stand_ins_for_each().map(Iterator::count)))
    };
    let counts = &mut Counts::default();
    assert_eq!(count(counts, 0..50_000, Some(&waiting), false), Some((50_000, Some(50_000))));
    assert_eq!(count(counts, 0..5000, Some(&waiting), true), Some((50_000, None)));
    assert_eq!(count(counts, 600..50_000, None, false), Some((600, Some(600))));
    assert_eq!(count(counts, 0..600, Some(&running), false), Some((600, None)));
    assert_eq!(count(counts, 0..200, None, false), None);
}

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
