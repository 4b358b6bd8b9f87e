//! Counts the jobs of the namespaces in report mode, and publishes their peaks with the built-in queues' limits.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Mutex,
    time::Duration,
};

use batchgate_api::{
    watch::{Event, Selection},
    work::Failure,
};
use batchgate_model::{
    apis,
    gang::resources::Resources,
    kind::ENGINES,
    object,
    view::{self, Job, Measure, Peak, Published},
};
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use crate::{Controller, Work, lock, usage::Part};

/// Jobs that come within this time share a round.
const GATHER: Duration = Duration::from_millis(250);
/// A driver's conf map comes a moment after it, and a cluster can be scaled at any time.
const SOONEST_RECOUNT: Duration = Duration::from_secs(1);
const LATEST_RECOUNT: Duration = Duration::from_secs(300);

pub struct Report {
    home: String,
    /// None until they have been listed.
    namespaces: watch::Sender<Option<BTreeMap<String, Value>>>,
    /// The first pod of each job, by its uid.
    pods: Mutex<HashMap<String, First>>,
    /// What the nodes have for jobs.
    nodes: Mutex<Resources>,
}

struct First {
    pod: Value,
    seen: Instant,
    due: Instant,
    counted: Option<(Job, Part)>,
}

impl Report {
    pub fn new(home: &str) -> Self {
        Self {
            home: home.to_owned(),
            namespaces: watch::Sender::default(),
            pods: Mutex::default(),
            nodes: Mutex::default(),
        }
    }

    pub fn set_nodes(&self, controller: &Controller, total: Resources) {
        if std::mem::replace(&mut *lock(&self.nodes), total.clone()) != total {
            controller.waker.wake_after(GATHER, Work::Publish);
        }
    }

    pub fn set_namespaces(&self, now: &BTreeMap<String, Value>) {
        let are_others = |known: BTreeMap<_, _>| !known.keys().eq(now.keys());
        self.namespaces.send_if_modified(|known| known.replace(now.clone()).is_none_or(are_others));
    }

    /// Those that are in report mode, by name. None until they have been listed.
    pub fn namespaces(&self) -> watch::Receiver<Option<BTreeMap<String, Value>>> {
        self.namespaces.subscribe()
    }

    /// Pods with no marks are watched only while some namespace is in report mode.
    pub async fn watch(&self, controller: &Controller) {
        let mut namespaces = self.namespaces.subscribe();
        loop {
            let reporting = namespaces.borrow_and_update().clone().unwrap_or_default();
            lock(&self.pods).clear();
            controller.waker.wake(Work::Publish);
            let follow = async |labels: String| {
                let mut uids = HashSet::new();
                let handle = |event| {
                    let mut pods = lock(&self.pods);
                    match event {
                        Event::Init => uids.drain().for_each(|uid: String| drop(pods.remove(&uid))),
                        Event::Apply(pod) | Event::InitApply(pod) => {
                            let (uid, now) = (object::uid(&pod).to_owned(), Instant::now());
                            if reporting.contains_key(object::namespace(&pod)) && uids.insert(uid.clone()) {
                                pods.insert(uid, First { pod, seen: now, due: now, counted: None });
                                controller.waker.wake_after(GATHER, Work::Publish);
                            } else if let Some(first) = pods.get_mut(&uid) {
                                // Its next recount must see a container that has ended.
                                first.pod = pod;
                            }
                        }
                        Event::Delete(pod) => {
                            uids.remove(object::uid(&pod));
                            pods.remove(object::uid(&pod));
                        }
                        Event::InitDone => {}
                    }
                };
                let live = Selection::default().labels(&labels).fields(object::pod::NOT_ENDED);
                controller.api.watch(apis::POD, "", live, handle).await;
            };
            let engines = if reporting.is_empty() { &[][..] } else { &ENGINES };
            let watches = engines.iter().map(|engine| follow(engine.unqueued_first_pods()));
            tokio::select! {
                _ = async { tokio::join!(join_all(watches), std::future::pending::<()>()) } => {}
                _ = namespaces.changed() => {}
            }
        }
    }

    pub async fn round(&self, controller: &Controller) -> Result<(), Failure> {
        let (config, namespaces, now) =
            (controller.config(), self.namespaces.borrow().clone(), Instant::now());
        let due: Vec<_> = lock(&self.pods)
            .values()
            .filter(|first| first.due <= now)
            .map(|first| first.pod.clone())
            .collect();
        for pod in due {
            let Some(namespace) = namespaces.as_ref().and_then(|all| all.get(object::namespace(&pod))) else {
                continue;
            };
            let read = controller
                .api
                .fetch(|facts| view::reported(&pod, namespace, Some(&config), true, facts))
                .await;
            let mut pods = lock(&self.pods);
            let Some(first) = pods.get_mut(object::uid(&pod)) else { continue };
            // A job that cannot be read just now keeps its count, and holds up no other.
            if let Ok(job) = read.inspect_err(|error| tracing::warn!("sizing a job in report mode: {error}"))
            {
                let part = |job: &Job| {
                    Part::new(
                        Measure::Reported,
                        [&job.backend, &job.queue, &job.namespace],
                        &job.basis.demand,
                    )
                };
                first.counted = job.map(|job| (job.clone(), part(&job)));
            }
            first.due = now + first.seen.elapsed().clamp(SOONEST_RECOUNT, LATEST_RECOUNT);
        }
        // Nothing watches the ConfigMap, so a round also puts it back if it has been deleted.
        let next = lock(&self.pods).values().map(|first| first.due.duration_since(now)).min();
        controller.waker.wake_after(next.unwrap_or(LATEST_RECOUNT).max(SOONEST_RECOUNT), Work::Publish);

        let stored = controller.api.fetch(|facts| Published::fetch(&self.home, facts)).await?;
        let reports = |name: &str| namespaces.as_ref().is_none_or(|all| all.contains_key(name));
        let peaks = Peak::raise(
            stored.as_ref().map_or(&[], |stored| &stored.peaks),
            lock(&self.pods).values().filter_map(|first| Some(&first.counted.as_ref()?.0)),
            reports,
            Timestamp::now(),
        );
        let stored_census = stored.as_ref().and_then(|stored| stored.census.as_ref());
        let published = Published {
            queues: config.queues.clone(),
            peaks,
            nodes: lock(&self.nodes).clone(),
            census: controller.census.to_publish(controller, stored_census),
        };
        if stored.as_ref() != Some(&published) {
            controller.api.write(&published.write(&self.home)).await?;
        }
        Ok(())
    }
}
