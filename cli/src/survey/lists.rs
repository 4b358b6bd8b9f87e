//! Lists the objects that a survey is made from. What the user may not read is left out, unless it is the pods.

use std::{collections::BTreeMap, sync::Arc};

use batchgate_api::{Api, Result, from_cache};
use batchgate_model::{
    apis::{self, ApiKind},
    gang::Key,
    kind::JobKind,
    marking, names, object,
    queue::{self, Backend, Listing, Reservation},
    view::{Job, Snapshot, Suspended},
};
use futures::future::{join_all, try_join_all};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;

#[derive(Default)]
pub struct Listed {
    pub gangs: BTreeMap<Key, Snapshot>,
    /// What other programs have put in the backends' queues.
    pub strangers: Vec<Job>,
    pub notes: Vec<String>,
}

impl Listed {
    /// All that `namespace` has, or only what this one gang has.
    pub async fn read(api: &Api, namespace: &str, only: Option<&str>) -> Result<Self> {
        let of_gang = only.map(|gang| format!("{}={gang}", names::GANG));
        let mut listed = Self::default();
        let pods = labelled(of_gang.as_deref().unwrap_or(names::GANG));
        api.each(apis::POD, namespace, pods, |pod| listed.add_pod(&pod)).await?;

        let selection = labelled(of_gang.as_deref().unwrap_or(""));
        let reservations = |backend| Reserved::read(api, backend, namespace, &selection);
        let suspended = async |kind: &JobKind| {
            let mut jobs = Vec::new();
            let take = |job| jobs.extend(Suspended::read(&job));
            if_allowed(api.each(kind.api, namespace, labelled(names::SUSPENDED), take)).await.map(|_| jobs)
        };
        let (reservations, suspended) = tokio::join!(
            join_all(Backend::ALL.map(reservations)),
            try_join_all(JobKind::suspendable().map(suspended))
        );
        let is_wanted = |(key, _): &(Key, _)| only.is_none_or(|gang| key.gang == gang);
        for (key, job) in suspended?.into_iter().flatten().filter(is_wanted) {
            listed.gang(key).suspended.push(job);
        }
        listed.add_all(reservations);
        let now = Timestamp::now();
        for gang in listed.gangs.values_mut() {
            gang.drop_lost_pods(now);
        }
        Ok(listed)
    }

    /// Only what other programs have put in the backends' queues, in all namespaces.
    pub async fn strangers(api: &Api) -> Self {
        let not_ours = from_cache(labelled(&format!("!{}", names::GANG)));
        let mut listed = Self::default();
        listed
            .add_all(join_all(Backend::ALL.map(|backend| Reserved::read(api, backend, "", &not_ours))).await);
        listed
    }

    /// `reservations` are by backend.
    fn add_all(&mut self, reservations: Vec<Result<Option<(ApiKind, Reserved)>>>) {
        for (backend, reserved) in Backend::ALL.into_iter().zip(reservations) {
            match reserved {
                Ok(Some((kind, reserved))) => self.add(backend, kind, reserved),
                Ok(None) => {}
                // That hides no job, since each has pods or is marked as suspended.
                Err(error) => self.notes.push(format!("cannot read the {backend} backend: {error}")),
            }
        }
    }

    fn add_pod(&mut self, pod: &Value) {
        let Some((key, pod)) = Key::of(pod).zip(marking::member(pod)) else { return };
        let gang = self.gang(key);
        let pods =
            if pod.unreadable.is_some() { &mut gang.unreadable } else { Arc::make_mut(&mut gang.pods) };
        // A gang that waits mostly has one pod, and a vector's first push makes room for four.
        pods.reserve_exact(usize::from(pods.is_empty()));
        pods.push(pod);
    }

    fn add(&mut self, backend: Backend, kind: ApiKind, Reserved { ours, strangers }: Reserved) {
        self.strangers.extend(strangers);
        for (key, reservations) in ours {
            let by_slot =
                reservations.into_iter().map(|reservation| (reservation.id.1.clone(), reservation)).collect();
            self.gang(key).listings.push((backend, Listing::Listed(kind, by_slot)));
        }
    }

    fn gang(&mut self, key: Key) -> &mut Snapshot {
        self.gangs.entry(key).or_insert_with_key(|key| Snapshot::new(key.clone()))
    }
}

/// What is in one backend's queues.
#[derive(Default)]
struct Reserved {
    ours: BTreeMap<Key, Vec<Reservation>>,
    strangers: Vec<Job>,
}

impl Reserved {
    /// In the first of the backend's versions that the cluster serves.
    async fn read(
        api: &Api,
        backend: Backend,
        namespace: &str,
        selection: &ListParams,
    ) -> Result<Option<(ApiKind, Self)>> {
        for kind in backend.versions() {
            let mut reserved = Self::default();
            let take = |object| reserved.add(backend, *kind, object);
            if if_allowed(api.each(*kind, namespace, selection.clone(), take)).await? {
                return Ok(Some((*kind, reserved)));
            }
        }
        Ok(None)
    }

    fn add(&mut self, backend: Backend, kind: ApiKind, object: Value) {
        if queue::slot_of(&object).is_none() {
            self.strangers.extend(
                backend.read_stranger(kind, object).map(|stranger| Job::stranger(backend.name, &stranger)),
            );
        } else if let Some(mut reservation) = backend.read(kind, object) {
            // These are most of its memory, and only a write needs them once they have been read.
            for part in ["spec", "status"] {
                reservation.object.get_mut(part).map(Value::take);
            }
            self.ours
                .entry(reservation.id.0.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(reservation);
        }
    }
}

/// Those that have opted in, by name.
pub type Namespaces = BTreeMap<String, Value>;

pub async fn namespaces(api: &Api, scope: &str) -> Result<Namespaces> {
    let mut found = match scope {
        "" => if_allowed(api.list(apis::NAMESPACE, "", names::BACKEND, None)).await?,
        name => Vec::from_iter(if_allowed(api.get(apis::NAMESPACE, "", name)).await?),
    };
    found.retain(|namespace| object::label(namespace, names::BACKEND).is_some());
    Ok(found.into_iter().map(|namespace| (object::name(&namespace).to_owned(), namespace)).collect())
}

/// None if its jobs do queue, or the user may not find out.
pub async fn why_no_job_queues(api: &Api, namespace: &str) -> Option<String> {
    match api.get(apis::NAMESPACE, "", namespace).await.ok()? {
        None => Some(format!("There is no namespace {namespace}.")),
        Some(found) if object::label(&found, names::BACKEND).is_none() => {
            Some(format!("Namespace {namespace} has no label {}, so its jobs do not queue.", names::BACKEND))
        }
        Some(_) => None,
    }
}

fn labelled(labels: &str) -> ListParams {
    ListParams::default().labels(labels)
}

pub async fn if_allowed<T: Default>(read: impl Future<Output = Result<T>>) -> Result<T> {
    read.await.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}
