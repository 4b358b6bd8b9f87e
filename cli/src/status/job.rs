//! One job as `status` shows it, worked out from what is in the cluster. Its JSON is a public format.

use std::collections::BTreeMap;

use batchgate_model::{
    backend::{Backend, kueue, volcano},
    gang::{Gang, Key},
    lifecycle::{self, Standing},
    marks::Marks,
    member::{Member, Outcome, Part, Phase},
    object::{self, Reference, list, text},
    resources::{PODS, Resources},
};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Running,
    Starting,
    Waiting,
    Evicted,
    Succeeded,
    Failed,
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

/// What a gang has in the cluster. Its `pods` and `members` are the same pods.
#[derive(Default)]
pub struct Found {
    pub pods: Vec<Value>,
    pub members: Vec<Member>,
    pub reservation: Option<Value>,
}

/// What is known of a gang from its job's own words.
#[derive(Clone, Default)]
pub struct Declared {
    /// A RayCluster's RayJob or RayService.
    pub parent: Option<Reference>,
    pub gang: Option<Gang>,
    pub spark_conf: BTreeMap<String, String>,
}

impl Found {
    /// The pod that speaks for the gang, or that did.
    pub fn leader(&self) -> Option<(&Member, &Value)> {
        let core = self.members.iter().zip(&self.pods).filter(|(pod, _)| pod.part == Part::Core);
        core.min_by_key(|(pod, _)| (!pod.leads(), pod.age_order()))
    }

    pub fn job(&self, declared: &Declared) -> Option<Reference> {
        let owner = self.reservation.as_ref().and_then(object::controller).map(Reference::from_owner);
        let of_pod = || Some(self.leader().map(|(pod, _)| pod).or(self.members.first())?.job.clone());
        owner.or(declared.parent.clone()).or_else(of_pod)
    }

    fn workload(&self) -> Option<&Value> {
        self.reservation.as_ref().filter(|found| !found["spec"]["podSets"].is_null())
    }

    pub fn state(&self) -> State {
        let is_evicted = matches!(self.workload().map(kueue::standing), Some(Standing::Evicted { .. }));
        let is_admitted = match self.members.first().map(|pod| pod.marks.route.backend) {
            Some(Backend::Volcano) => self.reservation.as_ref().is_some_and(volcano::is_admitted),
            _ => lifecycle::has_started(&self.members),
        };
        match self.leader().map(|(pod, _)| pod.phase) {
            _ if is_evicted => State::Evicted,
            Some(Phase::Ended(Outcome::Succeeded)) => State::Succeeded,
            Some(Phase::Ended(Outcome::Failed)) => State::Failed,
            _ if lifecycle::is_running(&self.members) => State::Running,
            _ if is_admitted => State::Starting,
            _ => State::Waiting,
        }
    }

    /// Whether the gang waits or runs. A finished Workload can outlast its pods.
    pub fn is_live(&self) -> bool {
        let is_spent = || self.workload().is_none_or(|workload| kueue::standing(workload) == Standing::Spent);
        self.state() < State::Succeeded && (lifecycle::leader(&self.members).is_some() || !is_spent())
    }

    /// Until a pod was given a node, and failing that until `now`.
    fn waited(&self, now: Timestamp) -> i64 {
        let time = |time: &Value| text(time).parse::<Timestamp>().ok();
        let all = self.pods.iter().chain(&self.reservation);
        let created = all.filter_map(|found| time(&found["metadata"]["creationTimestamp"])).min();
        let conditions = self.pods.iter().flat_map(|pod| list(&pod["status"]["conditions"]));
        let placed = conditions.filter(|c| c["type"] == "PodScheduled" && c["status"] == "True");
        let placed = placed.filter_map(|condition| time(&condition["lastTransitionTime"])).min();
        created.map_or(0, |created| placed.unwrap_or(now).duration_since(created).as_secs().max(0))
    }
}

impl Job {
    /// `events` are those of the job, oldest first.
    pub fn new(
        key: &Key,
        found: &Found,
        declared: &Declared,
        events: &[Event],
        now: Timestamp,
    ) -> Option<Self> {
        let job = found.job(declared)?;
        let marks = found
            .members
            .first()
            .map(|pod| pod.marks.clone())
            .or_else(|| Marks::read(found.reservation.as_ref()?))?;
        let size = match (&declared.gang, found.workload(), &found.reservation) {
            (Some(gang), ..) => gang.requests(),
            (_, Some(workload), _) => kueue::size(workload),
            (.., Some(group)) => volcano::min_resources(group),
            _ => Resources::default(),
        };
        let (state, present) = (found.state(), lifecycle::present(&found.members));
        let is_whole = size.within(&present)
            && found.members.iter().all(|pod| pod.has_ended() || pod.phase == Phase::Running);
        let last_said =
            events.last().filter(|event| event.reason != "Admitted").map(|event| event.message.clone());
        let reason = match found.workload().map(kueue::standing) {
            Some(Standing::Waiting(Some(why)) | Standing::Evicted { why, .. }) => Some(why.note),
            _ => last_said.filter(|_| state < State::Succeeded && !(state == State::Running && is_whole)),
        };
        Some(Self {
            kind: job.kind,
            namespace: key.namespace.clone(),
            name: job.name,
            gang: key.gang.clone(),
            backend: marks.route.backend.to_string(),
            queue: marks.route.queue,
            state,
            requests: size.at_least(&present).iter().filter(|(name, _)| *name != PODS).collect(),
            running_pods: found.members.iter().filter(|pod| pod.phase == Phase::Running).count(),
            waited_seconds: Some(found.waited(now)),
            reason: reason.unwrap_or_default(),
            details: None,
        })
    }

    /// The jobs without what changes by itself.
    pub fn timeless(jobs: &[Self]) -> Vec<Self> {
        jobs.iter().map(|job| Self { waited_seconds: None, ..job.clone() }).collect()
    }
}

impl Details {
    pub fn new(found: &Found, declared: &Declared, events: &[Event]) -> Self {
        let roles = declared.gang.iter().flat_map(|gang| &gang.roles);
        let pod = |(pod, raw): (&Member, &Value)| Pod {
            name: pod.name.clone(),
            role: pod.role.clone(),
            state: match pod.phase {
                Phase::Ended(outcome) => format!("{outcome:?}"),
                _ if pod.terminating => "Terminating".to_owned(),
                phase => format!("{phase:?}"),
            },
            node: raw["spec"]["nodeName"].as_str().map(str::to_owned),
        };
        Self {
            roles: roles
                .map(|role| Role {
                    name: role.name.clone(),
                    count: role.count,
                    requests: role.shape.requests(),
                })
                .collect(),
            pods: found.members.iter().zip(&found.pods).map(pod).collect(),
            spark_conf: declared.spark_conf.clone(),
            events: events.to_vec(),
        }
    }
}
