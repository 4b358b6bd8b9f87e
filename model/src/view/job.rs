//! One job as `status` shows it. Its JSON is a public format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{Snapshot, State};
use crate::{
    gang::{
        lifecycle::Admission,
        marks::Marks,
        member::{Member, Phase},
        notice::Notice,
        pods,
        resources::Resources,
    },
    kind::Measured,
    object::{self, Reference},
};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub gang: String,
    pub backend: String,
    pub queue: String,
    pub state: State,
    pub requests: Resources,
    pub running_pods: usize,
    pub waited_seconds: Option<i64>,
    pub reason: String,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub roles: Vec<Role>,
    pub pods: Vec<Pod>,
    pub spark_conf: BTreeMap<String, String>,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Role {
    pub name: String,
    pub count: u32,
    pub requests: Resources,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Pod {
    pub name: String,
    pub role: String,
    pub state: String,
    pub node: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Event {
    pub time: String,
    pub reason: String,
    pub message: String,
}

impl Job {
    /// `events` are those of `job`, oldest first.
    pub fn new(
        gang: &Snapshot,
        job: Reference,
        measured: Option<&Measured>,
        events: &[Event],
        now: Timestamp,
    ) -> Self {
        let unknown = || Marks { backend: gang.backend_name().to_owned(), ..Marks::default() };
        let marks = gang.marks().or_else(|| measured?.marks.clone()).unwrap_or_else(unknown);
        let declared = measured.and_then(|measured| measured.size.gang()).map(|gang| gang.requests());
        let size = declared.or(gang.first().map(|first| first.size.clone())).unwrap_or_default();
        let present = pods::present(&gang.pods).plus(&pods::present(&gang.unreadable));
        let is_whole = size.within(&present)
            && gang
                .all_pods()
                .all(|pod| pod.has_ended() || (pod.phase == Phase::Running && pod.trouble.is_none()));
        Self {
            kind: job.kind,
            namespace: gang.key.namespace.clone(),
            name: job.name,
            gang: gang.key.gang.clone(),
            backend: marks.backend,
            queue: marks.queue,
            state: gang.state(),
            requests: size.at_least(&present).without_pods(),
            running_pods: pods::running(&gang.pods) + pods::running(&gang.unreadable),
            waited_seconds: Some(waited(gang, now)),
            reason: reason(gang, is_whole, events).unwrap_or_default(),
            details: None,
        }
    }

    /// The jobs without what changes by itself.
    pub fn timeless(jobs: &[Self]) -> Vec<Self> {
        jobs.iter().map(|job| Self { waited_seconds: None, ..job.clone() }).collect()
    }
}

/// `is_whole` says that all the pods which the job is to have are running, with all their containers.
fn reason(gang: &Snapshot, is_whole: bool, events: &[Event]) -> Option<String> {
    let unreadable = gang.unreadable.iter().filter(|pod| !pod.has_ended()).find_map(Notice::pod_unreadable);
    let last_said =
        events.last().filter(|event| event.reason != "Admitted").map(|event| event.message.clone());
    let own = match (gang.admission(), gang.state()) {
        (Admission::Evicted { why, .. }, _) => Some(why.note.clone()),
        (_, State::Stopping | State::Succeeded | State::Failed) => {
            gang.is_live().then(|| why_still_here(gang))
        }
        (Admission::Waiting(Some(why)), _) => Some(why.note.clone()),
        (_, State::Running) if is_whole => None,
        // A later Event, such as one for an admission that was seen late, must not hide a failing pod.
        _ => pods::failing(&gang.pods).map(|notice| notice.note).or(last_said),
    };
    own.or(unreadable.map(|notice| notice.note))
}

fn why_still_here(gang: &Snapshot) -> String {
    let left = |is_left: fn(&Member) -> bool| gang.pods.iter().find(|pod| is_left(pod));
    match (left(Member::occupies), left(Member::waits)) {
        (Some(pod), _) => {
            format!(
                "The job is over, but pod {} has not stopped. Its quota goes back when all its pods have.",
                pod.name
            )
        }
        (None, Some(pod)) => Notice::left_held(pod).note,
        (None, None) => "The job is over, and its quota has not been given back yet.".to_owned(),
    }
}

/// Until a pod was given a node, and failing that until `now`.
fn waited(gang: &Snapshot, now: Timestamp) -> i64 {
    let reserved = gang.first().and_then(|first| object::created(&first.object));
    let created = gang
        .all_pods()
        .map(|pod| pod.created)
        .chain(reserved)
        .chain(gang.parked_job().map(|(_, since)| since))
        .min();
    let placed = gang.all_pods().filter_map(|pod| pod.placed).min();
    created.map_or(0, |created| placed.unwrap_or(now).duration_since(created).as_secs().max(0))
}

impl Details {
    pub fn new(gang: &Snapshot, measured: Option<&Measured>, events: &[Event]) -> Self {
        let roles =
            measured.and_then(|measured| measured.size.gang()).into_iter().flat_map(|gang| &gang.roles);
        let pod = |pod: &Member| Pod {
            name: pod.name.clone(),
            role: pod.role.clone(),
            state: match pod.phase {
                Phase::Ended(outcome) => format!("{outcome:?}"),
                _ if pod.terminating => "Terminating".to_owned(),
                phase => format!("{phase:?}"),
            },
            node: pod.node.clone(),
        };
        Self {
            roles: roles
                .map(|role| Role {
                    name: role.name.clone(),
                    count: role.count,
                    requests: role.shape.requests(),
                })
                .collect(),
            pods: gang.all_pods().map(pod).collect(),
            spark_conf: measured.map(|measured| measured.added_conf.clone()).unwrap_or_default(),
            events: events.to_vec(),
        }
    }
}
