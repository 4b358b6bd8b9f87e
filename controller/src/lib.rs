//! The controller: it sizes each gang, reserves for it, opens its gates and gives the quota back.
//!
//! Watches fill the [`cache`] and wake the gangs that changed. [`reconcile`] asks the model for a
//! gang's next step and has its [`backend`] take it. All that a restart needs is in the cluster.

mod backend;
mod cache;
mod events;
mod eviction;
mod gates;
mod leader;
mod let_go;
mod metrics;
mod quota;
mod reconcile;
mod sizing;
mod watch;
mod work;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use backend::builtin::Queues;
use batchgate_api::Api;
use batchgate_model::{config::Config, member::Member};
use cache::Cache;
use k8s_openapi::jiff::Timestamp;
pub use leader::lead;
pub use let_go::let_go;
pub use metrics::register_metrics;
use work::{Waker, Work};

struct Controller {
    api: Api,
    config: tokio::sync::watch::Receiver<Arc<Config>>,
    cache: Cache,
    queues: Queues,
    volcano_queues: backend::volcano::Queues,
    waker: Waker,
    outbox: events::Outbox,
}

/// Runs until it is dropped, and only under [`lead`]. `namespace` is batchgate's own.
pub async fn run(
    api: Api,
    namespace: &str,
    mut config: tokio::sync::watch::Receiver<Arc<Config>>,
) -> Result<()> {
    let (waker, wake_ups) = work::channel();
    let queues = Queues::load(&api, namespace).await?;
    let (outbox, write_events) = events::outbox(api.clone());
    let controller = Controller {
        api,
        config: config.clone(),
        cache: Cache::default(),
        queues,
        volcano_queues: Default::default(),
        waker,
        outbox,
    };
    let work = async {
        controller.cache.filled().await;
        tracing::info!("watching");
        work::run(&controller, wake_ups).await;
    };
    let follow_config = async {
        while config.changed().await.is_ok() {
            controller.queues.wake_waiting(&controller.waker);
            controller.waker.wake(Work::Admit);
        }
    };
    tokio::join!(watch::run(&controller), work, follow_config, write_events, eviction::rescue(&controller));
    Ok(())
}

impl Controller {
    fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }
}

/// As Kubernetes writes a time.
fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

fn age(pod: &Member) -> Duration {
    let created = pod.created.parse().unwrap_or_default();
    Timestamp::now().duration_since(created).try_into().unwrap_or_default()
}

/// A panic ends the whole controller, so no poisoned lock is ever seen.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
