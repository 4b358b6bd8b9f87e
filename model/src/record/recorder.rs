//! Turns what the controller sees of each gang into exactly one record for each run.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Run, Sighting, Stored,
    archive::{Archive, Latest},
    end::{End, JobEnd},
    open_run::{OpenRun, Pods, stopped_at},
    pages::{self, Head},
    run,
};
use crate::{
    gang::{
        Key,
        member::{Member, Part},
        notice::{Notice, Reason},
        resources::Resources,
    },
    kind::ending::Ending,
    object::{self, Reference},
    view::{Mode, State, Suspended},
    write::Write,
};

/// How long a run that has ended waits for others to share its write.
const GATHER_ENDS: SignedDuration = SignedDuration::from_secs(5);
/// The same for any other change. The next controller reads what it has missed from the API server.
const GATHER_CHANGES: SignedDuration = SignedDuration::from_secs(20);
const JOB_ENDS_KEPT: SignedDuration = SignedDuration::from_mins(2);

pub struct Recorder {
    archive: Archive,
    open: HashMap<Key, OpenRun>,
    /// By the uids of the jobs. A job's end may be seen before its run has been opened.
    job_ends: HashMap<String, JobEnd>,
    /// The job and the size of each gang that has pods without a node. A deleted job and its reservation may go before
    /// its pods do, and only those had its name and its size.
    waiting: HashMap<Key, (Option<Reference>, Resources)>,
    /// The resourceVersion of the last deletion of a marked pod that has been taken in.
    pub position: u64,
    /// Set while the runs that an earlier controller left open are checked: when that one last led.
    pub predecessor_seen: Option<Timestamp>,
    write_at: Option<Timestamp>,
    news: News,
}

/// What is to be said outside of the record.
#[derive(Debug, Default, PartialEq)]
pub struct News {
    pub started: Vec<Run>,
    pub ended: Vec<Run>,
    /// Each with the namespace and the job that is to be told.
    pub advice: Vec<(String, Reference, Notice)>,
}

impl Recorder {
    pub fn new(mut stored: Stored) -> Self {
        let Head { position, forgotten_until, pages_version, open } = std::mem::take(&mut stored.head);
        let archive = Archive::new(stored.pages, forgotten_until, pages_version);
        // A page is written before the head, which may therefore be behind.
        let open = open
            .into_iter()
            .filter(|open| !archive.has(&open.run))
            .map(|open| (open.run.key(), open))
            .collect();
        Self {
            archive,
            open,
            job_ends: HashMap::new(),
            waiting: HashMap::new(),
            position,
            predecessor_seen: None,
            write_at: None,
            news: News::default(),
        }
    }

    pub fn open_gangs(&self, mode: Mode) -> impl Iterator<Item = &Key> {
        self.open.iter().filter(move |(_, open)| open.run.mode == mode).map(|(key, _)| key)
    }

    /// Whether following this pod would add to a run whose size is not known.
    pub fn lacks_size(&self, key: &Key, pod: &Member, now: Timestamp) -> bool {
        self.open
            .get(key)
            .map_or_else(|| !self.is_recorded(key, pod, stopped_at(pod, now)), |open| !open.is_sized)
    }

    /// Takes in all the pods that a gang has now, and those that were `deleted` since the last call.
    pub fn follow(
        &mut self,
        key: &Key,
        mode: Mode,
        [present, deleted]: [&[Member]; 2],
        mut sighting: Sighting,
        now: Timestamp,
    ) {
        let pods = Pods { present, deleted, last_seen: self.predecessor_seen.unwrap_or(now) };
        if let Some((job, size)) = self.waiting.remove(key) {
            sighting.recall(job, size);
        }
        if !sighting.size.is_empty() && present.iter().any(|pod| pod.node.is_none() && !pod.has_ended()) {
            self.waiting.insert(key.clone(), (sighting.job.clone(), sighting.size.clone()));
        }
        let Some(mut open) = self.open.remove(key).or_else(|| self.open_run(key, mode, pods, now)) else {
            return;
        };
        let (had_started, had_advice) = (open.run.started_at.is_some(), open.memory_advice.is_some());
        // Nothing else would tell the next controller why the job was stopped.
        if sighting.stop.is_some() && open.end.is_none() {
            self.write_by(now);
        }
        open.take_in(&sighting);
        if open.end.is_none()
            && let Some(job_end) = self.job_ends.values().find(|job_end| job_end.is_of(&open.run))
        {
            open.take_in_end(job_end, now);
        }
        if open.follow(pods, now) {
            self.write_by(now + GATHER_CHANGES);
        }
        let has_started = open.run.started_at.is_some();
        // Its held pods were only deleted to be made again.
        let still_waits = sighting.is_suspended || present.iter().any(|pod| pod.leads() && pod.waits());
        if !has_started && still_waits {
            return;
        }
        if has_started && !had_started {
            self.news.started.push(open.run.clone());
        }
        if let Some(advice) = open.memory_advice.as_ref()
            && !had_advice
        {
            let notice = Notice::new(Reason::OutOfMemory, advice);
            self.news.advice.push((key.namespace.clone(), open.run.job.clone(), notice));
        }
        if open.closes_at == Some(now) {
            self.close(open, now);
        } else {
            self.open.insert(key.clone(), open);
        }
    }

    /// A quicker way to take in one deletion, for a run that has started. False if the gang has no such run.
    pub fn lose_pod(&mut self, key: &Key, pod: &Member, now: Timestamp) -> bool {
        let Some(open) = self.open.get_mut(key).filter(|open| open.run.started_at.is_some()) else {
            return false;
        };
        // Its advice has to be told.
        if pod.failure.is_some() {
            return false;
        }
        open.lose(pod, now);
        self.write_by(now + GATHER_CHANGES);
        true
    }

    /// A run is opened by its first pod to get a node, or by one that ends or goes before that.
    fn open_run(&self, key: &Key, mode: Mode, pods: Pods, now: Timestamp) -> Option<OpenRun> {
        if pods.deleted.is_empty()
            && pods.present.iter().all(|pod| pod.node.is_none() && !pod.has_ended() && !pod.terminating)
        {
            return None;
        }
        let present = pods.present.iter().map(|pod| (pod, stopped_at(pod, now)));
        let deleted =
            pods.deleted.iter().map(|pod| (pod, stopped_at(pod, now).or(pod.removed).or(Some(now))));
        let new = present
            .chain(deleted)
            .filter(|(pod, end)| pod.part.is_core() && !self.is_recorded(key, pod, *end));
        // A driver that was deleted while it was held may have been made again.
        let is_replaced = |pod: &Member| pod.part == Part::Driver && pod.node.is_none();
        let (first, _) = new.min_by_key(|(pod, _)| (is_replaced(pod), pod.created, &pod.name))?;
        Some(OpenRun::of_pod(key, first, mode))
    }

    /// Whether the pod is one of a run that has been closed. `end` is None if it has not stopped.
    fn is_recorded(&self, key: &Key, pod: &Member, end: Option<Timestamp>) -> bool {
        let Some(end) = end else { return false };
        let is_of = |Latest { id, ended_at: ended, .. }: &Latest| match pod.part {
            Part::Driver => pod.created < *ended || *id == run::id(&pod.uid),
            _ => pod.created <= *ended,
        };
        // A pod that has ended with no container has no time of its end.
        let end = if pod.has_ended() { pod.ended.unwrap_or(pod.created) } else { end };
        self.archive.has_forgotten(end) || self.archive.latest_of(key).is_some_and(is_of)
    }

    /// For a suspended job that has left the watch. The gang's next reconcile shows whether it has only been resumed.
    pub fn lose_job(&mut self, key: &Key, job: &Suspended, sighting: &Sighting, now: Timestamp) {
        if !job.is_suspended || self.open.contains_key(key) {
            return;
        }
        let Some(created_at) = job.parked else {
            return;
        };
        let mut open = OpenRun::new(Run {
            id: run::id(&job.job.uid),
            namespace: key.namespace.clone(),
            job: job.job.clone(),
            gang: key.gang.clone(),
            created_at,
            ended_at: now,
            ..Run::default()
        });
        open.take_in(sighting);
        open.end = Some(End::new(State::Deleted, ""));
        self.open.insert(key.clone(), open);
    }

    /// For a job whose pods do not tell how it has ended.
    pub fn follow_job(&mut self, job: &Value, is_deleted: bool, now: Timestamp) {
        let end = match Ending::of(job) {
            Some(ending) => End::new(ending.outcome.into(), ending.why),
            None if is_deleted => End::new(State::Deleted, ""),
            None => return drop(self.job_ends.remove(object::uid(job))),
        };
        let job_end = JobEnd::new(job, end, now);
        let mut is_news = false;
        for open in self.open.values_mut().filter(|open| open.end.is_none() && job_end.is_of(&open.run)) {
            open.take_in_end(&job_end, now);
            is_news = true;
        }
        self.job_ends.insert(object::uid(job).to_owned(), job_end);
        if is_news {
            self.write_by(now + GATHER_CHANGES);
        }
    }

    /// Does nothing if the run has been recorded before.
    pub fn add_once(&mut self, run: Run, now: Timestamp) {
        if !self.archive.has_forgotten(run.ended_at) {
            self.add(run, now);
        }
    }

    fn close(&mut self, open: OpenRun, now: Timestamp) {
        let mut run = open.close(now);
        // A job that was evicted keeps its age in the line, but this run has waited only since then.
        if let Some(earlier) =
            self.archive.latest_of(&run.key()).filter(|earlier| earlier.state == State::Evicted)
        {
            run.created_at = earlier.ended_at.min(run.started_at.unwrap_or(run.ended_at));
        }
        self.add(run, now);
    }

    fn add(&mut self, run: Run, now: Timestamp) {
        if !self.archive.has(&run) {
            let run = run.bounded();
            self.news.ended.push(run.clone());
            self.archive.add(run);
            self.write_by(now + GATHER_ENDS);
        }
    }

    /// Closes the runs that have been without pods for long enough.
    pub fn close_settled(&mut self, now: Timestamp) {
        self.job_ends.retain(|_, job_end| job_end.seen + JOB_ENDS_KEPT > now);
        let settled = self.open.extract_if(|_, open| open.closes_at.is_some_and(|at| at <= now));
        for (_, open) in Vec::from_iter(settled) {
            self.close(open, now);
        }
    }

    pub fn write_by(&mut self, time: Timestamp) {
        self.write_at = Some(self.write_at.map_or(time, |sooner| sooner.min(time)));
    }

    /// The writes that are due, to be sent in this order. After a failure, call [`Self::write_by`].
    pub fn writes(&mut self, home: &str, now: Timestamp) -> Vec<Write> {
        if self.write_at.take_if(|at| *at <= now).is_none() {
            return Vec::new();
        }
        self.archive.file_if_due();
        let mut writes =
            Vec::from_iter(self.archive.unwritten().map(|(page, runs)| pages::write(home, page, runs, None)));
        let head = Head {
            position: self.position,
            forgotten_until: self.archive.forgotten_until,
            pages_version: self.archive.pages_version,
            open: self.open.values().cloned().collect(),
        };
        writes.push(pages::write(home, 0, self.archive.recent(), Some(head)));
        writes
    }

    pub fn note_written(&mut self) {
        self.archive.note_written();
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }
}
