//! Jobs that their queue's line tells apart only by their ranks. Each takes a few bytes of the census.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    admission::Seniority,
    gang::{rank::Rank, resources::Resources},
    view::{Job, State, history, job::Basis},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Cohort {
    #[serde(flatten)]
    traits: Traits,
    /// The others are behind it, so no reason names them.
    first: Identity,
    /// For each job that is in line, how its time and its tiebreak differ from those of the job before it.
    ranks: Vec<(i64, i64)>,
}

/// All that the line reads of another namespace's job, apart from its name and its rank.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Traits {
    /// The name under which its earlier runs are known. A job that is not in line has its gang's, and so stands alone.
    series: String,
    state: State,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    priority_class: Option<String>,
    priority: i64,
    pod_priority: i64,
    time_limit_seconds: Option<u32>,
    is_service: bool,
    seniority: Option<Seniority>,
    requests: Resources,
    pub used: Resources,
    spare: Resources,
    pub demand: Resources,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identity {
    pub name: String,
    pub gang: String,
    pub created_at: Option<Timestamp>,
}

impl Traits {
    pub fn of(job: Job) -> Self {
        let Job { gang, basis, .. } = job;
        Self {
            series: if basis.rank.is_some() {
                history::series(&gang).unwrap_or_default().to_owned()
            } else {
                gang
            },
            state: job.state,
            started_at: job.started_at,
            ended_at: job.ended_at,
            priority_class: job.priority_class,
            priority: basis.rank.map_or(0, Rank::priority),
            pod_priority: basis.pod_priority,
            time_limit_seconds: job.time_limit_seconds,
            is_service: basis.is_service,
            seniority: basis.seniority,
            requests: job.requests,
            used: basis.used,
            spare: basis.spare,
            demand: basis.demand,
        }
    }
}

impl Cohort {
    /// The `ranks` must be in order.
    pub fn new(traits: Traits, first: Identity, ranks: impl Iterator<Item = Rank>) -> Self {
        let (mut differences, mut before) = (Vec::new(), (0, 0_u64));
        for rank in ranks {
            let (second, tiebreak) = (rank.since.as_second(), rank.tiebreak());
            differences.push((second - before.0, tiebreak.wrapping_sub(before.1).cast_signed()));
            before = (second, tiebreak);
        }
        Self { traits, first, ranks: differences }
    }

    /// `of_group` has what all the jobs of its group share.
    pub fn stand_ins(&self, of_group: Job) -> Vec<Job> {
        let first = self.first_job(of_group);
        if self.ranks.is_empty() {
            return vec![first];
        }
        let (mut jobs, mut second, mut tiebreak) = (Vec::with_capacity(self.ranks.len()), 0_i64, 0_u64);
        for (index, (seconds, difference)) in self.ranks.iter().enumerate() {
            (second, tiebreak) = (second.saturating_add(*seconds), tiebreak.wrapping_add_signed(*difference));
            let since = Timestamp::from_second(second).unwrap_or_default();
            let mut job = first.clone();
            job.basis.rank = Some(Rank::new(self.traits.priority, (since, tiebreak)));
            if index > 0 {
                job.gang = format!("{}-{tiebreak}", self.traits.series);
            }
            jobs.push(job);
        }
        jobs
    }

    fn first_job(&self, of_group: Job) -> Job {
        let (traits, Identity { name, gang, created_at }) = (self.traits.clone(), self.first.clone());
        Job {
            name,
            gang,
            created_at,
            state: traits.state,
            started_at: traits.started_at,
            ended_at: traits.ended_at,
            priority_class: traits.priority_class,
            time_limit_seconds: traits.time_limit_seconds,
            requests: traits.requests,
            basis: Basis {
                pod_priority: traits.pod_priority,
                is_service: traits.is_service,
                seniority: traits.seniority,
                used: traits.used,
                spare: traits.spare,
                demand: traits.demand,
                ..of_group.basis
            },
            ..of_group
        }
    }
}
