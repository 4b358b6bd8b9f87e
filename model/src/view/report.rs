//! The jobs of namespaces in report mode: what each would ask of its queue, and the most that they have asked.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Job, Mode, State, details::Role};
use crate::{
    config::Config,
    facts::{Facts, Known},
    fault::Faults,
    gang::{Share, resources::Resources},
    kind::{self, Preferences, Unqueued},
    names, namespace,
    object::{self, pod::Pod},
    policy::{Assessment, Plan, Policy},
    queue::{Backend, Route},
};

/// The job whose first pod this is. None if it would not queue, or its size is not stated yet.
/// `config` is None if it cannot be read.
pub fn reported(
    first: &Value,
    namespace: &Value,
    config: Option<&Config>,
    facts: &Facts,
) -> Known<Option<Job>> {
    let (home, no_config) = (object::name(namespace), Config::default());
    let policy = Policy::new(namespace, config.unwrap_or(&no_config));
    let Some(found) = Unqueued::of(first, policy.context(), facts)? else { return Ok(None) };
    let assess = |namespace: &Value| {
        Policy { namespace, ..policy }.assess_with(|context, faults| found.read(context, faults))
    };
    let (refusal, assessment) = match assess(namespace) {
        Ok(assessment) => (None, Some(assessment)),
        Err(refusal) => (Some(refusal), assess(&namespace::with_dynamic_allocation(namespace)).ok()),
    };
    let plan = match assessment {
        Some(Assessment::Skipped(_)) => return Ok(None),
        Some(Assessment::Queued(mut plan)) => {
            plan.gang = kind::as_stored(plan.gang.clone(), home, facts)?.unwrap_or(plan.gang);
            plan.obstacle = plan.outlook(home, config, facts)?;
            Some(plan)
        }
        None => None,
    };
    let of_namespace = || Route::choose(namespace, &Preferences::default(), &Faults::default());
    let Some(route) = plan.as_ref().map(|plan| plan.route.clone()).or_else(of_namespace) else {
        return Ok(None);
    };
    let notice = match &refusal {
        Some(why) => Some(Plan::would_refuse(why, plan.as_deref())),
        None => plan.as_ref().map(|plan| plan.would_queue()),
    };
    let job = found.job();
    let mut row = Job {
        gang: names::derive(&job.name, &job.uid),
        backend: route.backend.to_string(),
        queue: route.queue,
        priority_class: route.priority_class,
        mode: Mode::Report,
        state: if Pod::read(first).status.phase == "Running" { State::Running } else { State::Starting },
        blocked: refusal.is_some()
            || plan.iter().flat_map(|plan| &plan.obstacle).any(|why| why.reason.blocks()),
        created_at: object::created(first),
        started_at: object::created(first),
        reason: notice.map(|notice| notice.note).unwrap_or_default(),
        ..Job::named(home, job)
    };
    if let Some(Plan { gang, .. }) = plan.as_deref() {
        (row.requests, row.basis.demand) = (gang.requests(), Share::sum(&gang.shares()));
        row.basis.roles = gang.roles.iter().map(Role::from).collect();
    }
    row.basis.aliases.push(object::name(first).to_owned());
    Ok(Some(row))
}

/// The most of each resource that such jobs have asked of one queue at one time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    pub backend: String,
    pub queue: String,
    /// Those whose jobs have counted. It is only one where queues are local.
    pub namespaces: BTreeSet<String>,
    pub peak: Resources,
    pub since: Timestamp,
}

impl Peak {
    /// Takes in the jobs that run now. A peak is forgotten when none of its namespaces is in report mode.
    pub fn raise<'a>(
        before: &[Self],
        jobs: impl Iterator<Item = &'a Job>,
        reports: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Vec<Self> {
        let mut present = BTreeMap::new();
        for Job { backend, queue, namespace, basis, .. } in jobs {
            let (backend, queue, namespaces) = (backend.clone(), queue.clone(), [namespace.clone()].into());
            let one = Self { backend, queue, namespaces, peak: basis.demand.clone(), since: now };
            present
                .entry(one.key())
                .and_modify(|sum: &mut Self| sum.merge(&one, Resources::plus))
                .or_insert(one);
        }
        for old in before.iter().filter(|old| old.namespaces.iter().any(|name| reports(name))) {
            present
                .entry(old.key())
                .and_modify(|new| new.merge(old, Resources::at_least))
                .or_insert_with(|| old.clone());
        }
        present.into_values().collect()
    }

    fn key(&self) -> (String, String, Option<String>) {
        let is_local = self.backend.parse::<Backend>().is_ok_and(|own| own.has_local_queues);
        (self.backend.clone(), self.queue.clone(), self.namespaces.first().filter(|_| is_local).cloned())
    }

    fn merge(&mut self, other: &Self, both: fn(Resources, &Resources) -> Resources) {
        self.peak = both(std::mem::take(&mut self.peak), &other.peak);
        self.namespaces.extend(other.namespaces.iter().cloned());
        self.since = self.since.min(other.since);
    }
}
