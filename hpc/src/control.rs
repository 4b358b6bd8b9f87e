//! The controller's loop for sites: it watches the marked SparkApplications, and polls for each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use batchgate_api::{
    Api, kinds,
    watch::{Event, Selection},
};
use batchgate_model::{config::Config, object};
use futures::{StreamExt, channel::mpsc, stream::FuturesUnordered};
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use crate::{
    reconcile::{is_open, is_wanted, reconcile},
    record::SITE_LABEL,
    ssh::Sites,
    step::pause,
};

const TICK: Duration = Duration::from_millis(250);
/// How soon spark-operator's CRD is noticed if it is installed later.
const RETRY: Duration = Duration::from_secs(3);
/// Of one site, so that one which does not answer holds up no other.
const LOOKS_AT_ONCE: usize = 8;

struct Open {
    site: String,
    since: Instant,
    due: Instant,
    is_wanted: bool,
}

/// Runs until it is dropped, and only in the leading controller. `namespace` is batchgate's own.
pub async fn control(api: Api, namespace: &str, config: watch::Receiver<Arc<Config>>) -> anyhow::Result<()> {
    let sites = Sites::new(api.clone(), namespace);
    let (sender, mut events) = mpsc::unbounded();
    let mut watching = std::pin::pin!(async {
        loop {
            let marked = Selection::default().labels(SITE_LABEL);
            api.watch(kinds::SPARK_APPLICATION, "", marked, |event| _ = sender.unbounded_send(event)).await;
            // The cluster has no SparkApplications.
            _ = sender.unbounded_send(Event::Init);
            tokio::time::sleep(RETRY).await;
        }
    });

    // By namespace and name: the jobs that are open, and the site of each that is being looked at.
    let mut open = HashMap::new();
    let mut busy = HashMap::new();
    let mut looks = FuturesUnordered::new();
    let mut tick = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            never = &mut watching => return never,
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

fn note(open: &mut HashMap<(String, String), Open>, event: Event<Value>) {
    let (object, exists) = match event {
        Event::Apply(object) | Event::InitApply(object) => (object, true),
        Event::Delete(object) => (object, false),
        Event::Init => return open.clear(),
        Event::InitDone => return,
    };
    let key = (object::namespace(&object).to_owned(), object::name(&object).to_owned());
    let is_wanted = is_wanted(&object);
    if !exists || !is_open(&object) {
        open.remove(&key);
    } else if open.get(&key).is_none_or(|job| job.is_wanted != is_wanted) {
        let site = object::label(&object, SITE_LABEL).unwrap_or_default().to_owned();
        open.insert(key, Open { site, since: Instant::now(), due: Instant::now(), is_wanted });
    }
}
