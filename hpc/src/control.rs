//! The controller's loop for sites: it watches the marked SparkApplications, and polls for each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use batchgate_api::{Api, kinds};
use batchgate_model::{config::Config, object, spark::application};
use futures::{StreamExt, stream::FuturesUnordered};
use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use tokio::{sync::watch, time::Instant};

use crate::{
    reconcile::{is_open, reconcile},
    record::SITE_LABEL,
    ssh::Sites,
    step::pause,
};

const TICK: Duration = Duration::from_millis(250);
/// Of one site, so that one which does not answer holds up no other.
const LOOKS_AT_ONCE: usize = 8;

struct Open {
    site: String,
    since: Instant,
    due: Instant,
    is_terminating: bool,
}

/// Runs until it is dropped, and only in the leading controller. `namespace` is batchgate's own.
pub async fn control(api: Api, namespace: &str, config: watch::Receiver<Arc<Config>>) -> anyhow::Result<()> {
    let sites = Sites::new(api.clone(), namespace);
    let (group, version) = application::API_VERSION.split_once('/').unwrap_or_default();
    let kind = GroupVersionKind::gvk(group, version, application::KIND);
    let resource = ApiResource::from_gvk_with_plural(&kind, kinds::SPARK_APPLICATION.plural);
    let applications = kube::Api::<DynamicObject>::all_with(api.client(), &resource);
    let marked = watcher::Config::default().labels(SITE_LABEL);
    let mut events = watcher::watcher(applications, marked).default_backoff().boxed();

    // By namespace and name: the jobs that are open, and the site of each that is being looked at.
    let mut open = HashMap::new();
    let mut busy = HashMap::new();
    let mut looks = FuturesUnordered::new();
    let mut tick = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            Some(event) = events.next() => note(&mut open, event),
            Some(key) = looks.next() => {
                busy.remove(&key);
                if let Some(job) = open.get_mut(&key) {
                    job.due = Instant::now() + pause(job.since.elapsed());
                }
            }
            _ = tick.tick() => {
                let mut due: Vec<_> = open.iter().filter(|(_, job)| job.due <= Instant::now()).collect();
                due.sort_by_key(|(_, job)| job.due);
                for (key, job) in due {
                    if busy.contains_key(key) || busy.values().filter(|site| **site == job.site).count() >= LOOKS_AT_ONCE {
                        continue;
                    }
                    busy.insert(key.clone(), job.site.clone());
                    looks.push(look(&api, &sites, config.borrow().clone(), key.clone()));
                }
            }
        }
    }
}

async fn look(api: &Api, sites: &Sites, config: Arc<Config>, key: (String, String)) -> (String, String) {
    let (namespace, name) = &key;
    if let Err(error) = reconcile(api, sites, &config, namespace, name).await {
        tracing::warn!(namespace, name, "following a batch job: {error:#}");
    }
    key
}

fn note(open: &mut HashMap<(String, String), Open>, event: watcher::Result<Event<DynamicObject>>) {
    let (object, exists) = match event {
        Ok(Event::Apply(object) | Event::InitApply(object)) => (object, true),
        Ok(Event::Delete(object)) => (object, false),
        Ok(Event::Init) => return open.clear(),
        Ok(Event::InitDone) => return,
        // The cluster has no SparkApplications.
        Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
            return open.clear();
        }
        Err(error) => return tracing::warn!("watching sparkapplications: {error}"),
    };
    let object = serde_json::to_value(object).unwrap_or_default();
    let key = (object::namespace(&object).to_owned(), object::name(&object).to_owned());
    let is_terminating = object::is_terminating(&object);
    if !exists || !is_open(&object) {
        open.remove(&key);
    } else if open.get(&key).is_none_or(|job| job.is_terminating != is_terminating) {
        let site = object::label(&object, SITE_LABEL).unwrap_or_default().to_owned();
        open.insert(key, Open { site, since: Instant::now(), due: Instant::now(), is_terminating });
    }
}
