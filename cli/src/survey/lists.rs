//! Lists the objects that a survey is made from. What the user may not read is left out, unless it is the pods.

use std::{collections::BTreeMap, sync::Arc};

use batchgate_api::{Api, Result};
use batchgate_model::{
    apis,
    gang::Key,
    kind::JobKind,
    marking, names,
    queue::{self, Backend, Listing},
    view::{Events, Job, Snapshot, Suspended},
};
use futures::future::{join_all, try_join_all};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;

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
        let reservations = |backend: Backend| {
            if_allowed(api.list_newest(backend.versions(), namespace, of_gang.as_deref().unwrap_or("")))
        };
        let suspended = |kind: &JobKind| if_allowed(api.list(kind.api, namespace, names::SUSPENDED, None));
        let pods = api.list(apis::POD, namespace, of_gang.as_deref().unwrap_or(names::GANG), None).await?;
        let (reservations, suspended) = tokio::join!(
            join_all(Backend::ALL.map(reservations)),
            try_join_all(JobKind::suspendable().map(suspended))
        );

        let mut listed = Self::default();
        for (key, pod) in pods.into_iter().filter_map(|pod| Key::of(&pod).zip(marking::member(&pod))) {
            let gang = listed.gang(key);
            if pod.unreadable.is_some() { &mut gang.unreadable } else { Arc::make_mut(&mut gang.pods) }
                .push(pod);
        }
        for (key, job) in suspended?.iter().flatten().filter_map(Suspended::read) {
            listed.gang(key).suspended.push(job);
        }
        for (backend, objects) in Backend::ALL.into_iter().zip(reservations) {
            match objects {
                Ok(Some((kind, objects))) => listed.add(backend, kind, objects),
                Ok(None) => {}
                // That hides no job, since each has pods or is marked as suspended.
                Err(error) => listed.notes.push(format!("cannot read the {backend} backend: {error}")),
            }
        }
        let now = Timestamp::now();
        listed.gangs.values_mut().for_each(|gang| _ = gang.drop_lost_pods(now));
        Ok(listed)
    }

    fn add(&mut self, backend: Backend, kind: apis::ApiKind, objects: Vec<serde_json::Value>) {
        let (ours, others): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|own| queue::slot_of(own).is_some());
        let others = others.into_iter().filter_map(|object| backend.read_stranger(kind, object));
        self.strangers.extend(others.map(|own| Job::stranger(backend.name, &own)));
        let mut by_gang = BTreeMap::<Key, BTreeMap<_, _>>::new();
        for reservation in ours.into_iter().filter_map(|object| backend.read(kind, object)) {
            let (key, slot) = reservation.id.clone();
            by_gang.entry(key).or_default().insert(slot, reservation);
        }
        for (key, by_slot) in by_gang {
            self.gang(key).listings.push((backend, Listing::Listed(kind, by_slot)));
        }
    }

    fn gang(&mut self, key: Key) -> &mut Snapshot {
        self.gangs.entry(key).or_insert_with_key(|key| Snapshot::new(key.clone()))
    }
}

/// Ours, or only those on the job with this uid.
pub async fn events(api: &Api, namespace: &str, job: Option<&str>) -> Result<Events> {
    let of_job = job.filter(|uid| names::is_dns_label(uid)).map(|uid| format!(",involvedObject.uid={uid}"));
    let fields = format!("reportingComponent={}{}", names::REPORTER, of_job.unwrap_or_default());
    let stored =
        if_allowed(api.select(apis::CORE_EVENT, namespace, ListParams::default().fields(&fields))).await?;
    Ok(Events::read(&stored.unwrap_or_default()))
}

pub async fn if_allowed<T: Default>(read: impl Future<Output = Result<T>>) -> Result<T> {
    read.await.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}
