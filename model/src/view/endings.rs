//! Corrects the rows of `status`, which are made from pods, by what each job's operator says of its end.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde_json::Value;

use super::{Job, Mode, State, details::Role};
use crate::{
    fault::Faults,
    gang::member::Outcome,
    kind::{
        self, JobKind, Preferences,
        ending::{self, Ending},
    },
    namespace,
    object::{self, Reference},
    policy::{Assessment, Policy},
    queue::Route,
};

/// The pods of a job that has ended, which go on running and holding quota.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kept {
    /// None if only deleting the job is known to stop them.
    pub until: Option<Timestamp>,
}

/// What a reader of the cluster goes on to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    /// Nothing that depends on how a job has ended.
    NoOutcome,
    LiveJobs,
    EndedJobsToo,
}

/// Takes the jobs one at a time, so that a long list need not be kept.
pub struct Endings {
    rows: Vec<Job>,
    /// The places in `rows`, by the namespace, the kind and the name of each row's job.
    places: HashMap<[String; 3], Vec<usize>>,
}

impl Endings {
    pub fn new(rows: Vec<Job>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, row) in rows.iter().enumerate() {
            if !row.basis.is_stranger && !row.basis.job.is_pod() {
                let key = [&row.namespace, &row.kind, &row.name].map(String::clone);
                places.entry(key).or_default().push(place);
            }
        }
        Self { rows, places }
    }

    /// The namespaces in which a kind has to be listed, to show the jobs of the `chosen` one. An empty name stands
    /// for all of them.
    pub fn where_to_list(&self, kind: &JobKind, chosen: &str, shown: Shown) -> BTreeSet<String> {
        let mut namespaces = BTreeSet::new();
        if shown == Shown::NoOutcome || kind.ending.is_none() {
            return namespaces;
        }
        if shown == Shown::EndedJobsToo || ending::pauses_between_runs(kind) {
            namespaces.insert(chosen.to_owned());
        }
        for row in self.rows.iter().filter(|row| row.basis.is_live && !row.basis.is_stranger) {
            if ending::kind_that_tells(&row.basis.job).is_none_or(|teller| teller.api != kind.api) {
                continue;
            }
            if chosen.is_empty() || row.namespace == chosen {
                namespaces.insert(chosen.to_owned());
            } else if kind.is(&row.basis.job) {
                // Its cluster may be one that is kept, which changes when the jobs behind it can start.
                namespaces.insert(row.namespace.clone());
            }
        }
        namespaces
    }

    /// Whether some row may be wrong unless this kind is read.
    pub fn depends_on(&self, kind: &JobKind) -> bool {
        self.rows.iter().any(|row| kind.is(&row.basis.job) && ending::only_its_status_tells(&row.basis.job))
    }

    /// `job` is a stored resource of a kind that can end. With no `policy`, it gets no row if it has none yet.
    pub fn take_in(&mut self, job: &Value, policy: Option<Policy>) {
        let (reference, runs) = (Reference::to(job), self.runs_of(job));
        if ending::only_its_status_tells(&reference) {
            for place in &runs {
                self.rows[*place].forget_the_outcome_of_pods(&reference);
            }
        }
        let Some(ending) = Ending::of(job) else { return };
        let latest = runs.into_iter().max_by_key(|place| {
            let row = &self.rows[*place];
            (row.is_going(), row.created_at)
        });
        let of_manifest = || Job::of_manifest(job, policy?);
        match latest {
            Some(place) => {
                let row = &mut self.rows[place];
                // A submitter is all that is left of it, and says nothing of its size or its wait.
                if !row.basis.is_live
                    && row.requests.is_empty()
                    && ending::only_its_status_tells(&reference)
                    && let Some(whole) = of_manifest()
                {
                    row.requests = whole.requests;
                    row.created_at = whole.created_at;
                    row.waited_seconds = None;
                }
                row.take_ending(&ending);
            }
            None => {
                if let Some(mut row) = of_manifest() {
                    row.take_ending(&ending);
                    self.rows.push(row);
                }
            }
        }
    }

    /// Without the runs that are over, and of which nothing tells how they ended.
    pub fn into_rows(mut self) -> Vec<Job> {
        self.rows.retain(|row| row.basis.is_live || row.basis.outcome.is_some());
        self.rows
    }

    fn runs_of(&self, job: &Value) -> Vec<usize> {
        let reference = Reference::to(job);
        let named = |kind: &str, name: &str| {
            let key = [object::namespace(job), kind, name].map(str::to_owned);
            self.places.get(&key).into_iter().flatten().copied()
        };
        let mut runs: Vec<_> = named(&reference.kind, &reference.name)
            .filter(|place| self.rows[*place].basis.job.uid == reference.uid)
            .collect();
        for (kind, name) in ending::pod_makers(job) {
            // An older row is that of a deleted job of the same name.
            runs.extend(
                named(kind, &name).filter(|place| self.rows[*place].created_at >= object::created(job)),
            );
        }
        runs
    }
}

impl Job {
    /// For a job that has neither a pod nor a reservation. None if it is not one that queues.
    fn of_manifest(job: &Value, policy: Policy) -> Option<Self> {
        let mut row = Self::named(object::namespace(job), Reference::to(job));
        let route = match policy.assess(job) {
            Ok(Some(Assessment::Queued(plan))) => {
                row.requests = plan.gang.requests();
                row.basis.roles = plan.gang.roles.iter().map(Role::from).collect();
                plan.route
            }
            Ok(Some(Assessment::Skipped(_)) | None) => return None,
            // The rules have changed since it ran, or it names something that this user cannot read.
            Err(_) => Route::choose(policy.namespace, &Preferences::default(), &Faults::default())?,
        };
        row.basis.is_live = false;
        Some(Self {
            gang: kind::gang_name(job),
            backend: route.backend.to_string(),
            queue: route.queue,
            priority_class: route.priority_class,
            mode: if namespace::only_reports(policy.namespace) { Mode::Report } else { Mode::Enforce },
            created_at: object::created(job),
            ..row
        })
    }

    /// Whether its pods wait or run as those of a job that has not ended do.
    fn is_going(&self) -> bool {
        self.basis.is_live && !matches!(self.state, State::Stopping | State::Succeeded | State::Failed)
    }

    fn forget_the_outcome_of_pods(&mut self, job: &Reference) {
        self.kind.clone_from(&job.kind);
        self.name.clone_from(&job.name);
        self.basis.job = job.clone();
        self.basis.outcome = None;
        if !self.is_going() {
            self.state = State::Stopping;
        }
    }

    fn take_ending(&mut self, ending: &Ending) {
        if ending.runs_again {
            self.await_the_next_run(ending);
        } else if self.basis.outcome == Some(Outcome::Failed) || self.basis.outcome == Some(ending.outcome) {
            // Its driver has told already. One that was stopped may exit 0, which its operator takes for a success.
            if self.reason.is_empty() {
                self.reason.clone_from(&ending.why);
            }
        } else {
            self.end(ending);
        }
    }

    fn await_the_next_run(&mut self, ending: &Ending) {
        if self.is_going() {
            return;
        }
        let past = match ending.outcome {
            Outcome::Succeeded => "Its last run succeeded.",
            Outcome::Failed => "Its last run failed.",
        };
        self.reason = sentences(&[past, &ending.why, "Its operator will start it again."]);
        self.ended_at = None;
        if self.basis.is_live {
            self.state = State::Stopping;
        } else {
            self.state = State::Waiting;
            self.basis.is_live = true;
            self.started_at = None;
            self.waited_seconds = None;
        }
    }

    fn end(&mut self, ending: &Ending) {
        let mut of_pods = String::new();
        if self.is_going() {
            let kept = Kept { until: ending.pods_go };
            of_pods = self.why_kept(kept);
            self.basis.kept = Some(kept);
        } else if self.basis.is_live {
            of_pods = std::mem::take(&mut self.reason);
        }
        self.reason = sentences(&[&ending.why, &of_pods]);
        self.state = ending.outcome.into();
        self.basis.outcome = Some(ending.outcome);
        self.started_at = ending.start(self.started_at);
        self.ended_at = ending.ended.or(self.ended_at);
    }

    fn why_kept(&self, kept: Kept) -> String {
        let until = kept.until.map_or("until you delete it".to_owned(), |time| format!("until {time:.0}"));
        if self.mode == Mode::Report {
            format!("The job is over, but its pods run {until}.")
        } else if self.waits() {
            format!("The job is over, but it stays in its queue {until}.")
        } else {
            format!("The job is over, but its pods hold their quota {until}.")
        }
    }
}

fn sentences(parts: &[&str]) -> String {
    let parts: Vec<_> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
    parts.join(" ")
}
