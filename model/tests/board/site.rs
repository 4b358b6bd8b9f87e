//! A built-in queue with jobs of one pod, and the rows that a reader would get for them.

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
    record::{self, Recorder, Sighting},
    view::{Board, Census, Counts, Job, Mode, Setting, Snapshot},
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

/// A job of one pod.
#[derive(Clone, Default)]
pub struct Run {
    pub name: String,
    pub team: &'static str,
    pub cpu: u32,
    pub priority: i64,
    pub seconds: i64,
    pub limit: Option<&'static str>,
    pub created: i64,
    pub started: Option<i64>,
}

pub fn run(name: &str, cpu: u32, seconds: i64) -> Run {
    Run { name: name.to_owned(), team: "team", cpu, seconds, ..Run::default() }
}

pub struct Site {
    config: Config,
    queues: Queues,
    line: Line,
    pub runs: Vec<Run>,
    pub now: i64,
    /// Set if pods are deleted as they end, so that only the record knows of earlier runs.
    pub record: Option<(Recorder, Vec<record::Run>)>,
}

impl Site {
    pub fn new(cpu: u32) -> Self {
        Self::with_order(cpu, "fair")
    }

    pub fn with_order(cpu: u32, order: &str) -> Self {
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

    pub fn key(&self, number: usize) -> Key {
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

    pub fn submit(&mut self, run: Run) -> usize {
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

    pub fn post(&mut self, number: usize, stage: Stage) {
        let (run, pod) = (&self.runs[number], marking::member(&self.pod(number)).unwrap());
        let rank = Rank::new(run.priority, pod.age_order());
        let queue = Some((pod.marks.queue.clone(), Share::sum(&Gang::alone(&pod).shares())));
        let (started, time_limit) = (run.started.map(at), pod.marks.time_limit.map(TimeLimit::duration));
        let demand = Demand { rank, stage, queue, started, time_limit, ..Demand::default() };
        self.line.post(&self.key(number), (stage != Stage::Ending).then_some(demand));
    }

    pub fn admit(&mut self) {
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

    pub fn go_on_until(&mut self, time: i64) {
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

    pub fn rows(&self) -> Vec<Job> {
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

    pub fn board_of(&self, rows: Vec<Job>) -> Board {
        let catalog = (Backend::Builtin.catalog)("", Some(&self.config), &Facts::default()).unwrap();
        let setting = Setting { catalogs: [(Backend::Builtin, catalog)].into(), ..Setting::default() };
        Board::new(rows, &setting, true, at(self.now))
    }

    pub fn board(&self) -> Board {
        self.board_of(self.rows())
    }

    /// As a reader gets it.
    pub fn census(&self) -> Option<Census> {
        let mut counts = Counts::default();
        for row in self.rows().into_iter().filter(|row| row.basis.is_live) {
            counts.set(&Key::new(&row.namespace, &row.gang), Some(row));
        }
        Some(serde_json::from_value(json!(counts.census(at(0))?)).unwrap())
    }

    pub fn shown(&self, number: usize) -> Job {
        self.board().jobs.into_iter().find(|job| job.gang == self.key(number).gang).unwrap()
    }

    /// In seconds from the start of time.
    pub fn expected(&self, number: usize) -> Option<(i64, i64)> {
        self.shown(number).expected_start.map(|range| (range.earliest.as_second(), range.latest.as_second()))
    }
}
