//! The controller: it sizes each gang, reserves for it, opens its gates and gives the quota back.
//!
//! Watches fill the [`cache`] and wake the gangs that changed. [`reconcile`] has the model observe and
//! decide, and applies the result. All that a restart needs is in the cluster.

mod admission;
mod cache;
mod census;
mod events;
mod leader;
mod ledger;
mod metrics;
mod nodes;
mod publishing;
mod quotas;
mod reconcile;
mod record;
mod report;
mod usage;
mod watch;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use admission::Admission;
use batchgate_api::{
    Api, Recent,
    work::{self, Waker},
};
use batchgate_model::{
    admission::Image,
    config::Config,
    facts::Facts,
    gang::Key,
    queue::{Backend, Store},
    view::Snapshot,
};
use cache::Cache;
use k8s_openapi::jiff::Timestamp;
pub use leader::lead;
use ledger::Ledger;
pub use metrics::register_metrics;
use nodes::Nodes;
use record::Record;
pub use record::Sites;
use report::Report;
use tokio::sync::Notify;

const RECONCILES_AT_ONCE: usize = 16;
/// For how long routine reconciles of a gang may go by what was read for an earlier one.
const FACTS_LAST: Duration = Duration::from_secs(1);
/// A reconcile goes over all the pods of its gang. So after a change it is put off by this much for each of them, and
/// the changes that come meanwhile share it.
const GATHER: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Work {
    Gang(Key),
    /// Counting the jobs in report mode, and saying what is known of the queues.
    Publish,
}

struct Controller {
    api: Api,
    config: tokio::sync::watch::Receiver<Arc<Config>>,
    cache: Cache,
    facts: Recent<Key, Arc<Facts>>,
    ledger: Ledger,
    admission: Admission,
    nodes: Nodes,
    census: census::Counter,
    report: Report,
    record: Record,
    waker: Waker<Work>,
    outbox: events::Outbox,
}

/// Runs until it is dropped, and only under [`lead`]. `namespace` is batchgate's own, and `image` is for placeholders.
/// `last_led` is when the controller before this one was last at work.
pub async fn run(
    api: Api,
    namespace: &str,
    image: Image,
    mut config: tokio::sync::watch::Receiver<Arc<Config>>,
    sites: Sites,
    last_led: Option<Timestamp>,
) {
    let (waker, work_loop) = work::channel();
    let (outbox, write_events) = events::outbox(api.clone());
    let (admission, tasks) = Admission::new(namespace, image);
    let controller = Controller {
        api,
        config: config.clone(),
        cache: Cache::default(),
        facts: Recent::new(FACTS_LAST),
        ledger: Ledger::new(namespace),
        admission,
        nodes: Nodes::default(),
        census: census::Counter::new(),
        report: Report::new(namespace),
        record: Record::new(namespace),
        waker,
        outbox,
    };
    let reconcile = async |work: &Work, memory: &mut _| {
        let result = match work {
            Work::Gang(key) => reconcile::gang(&controller, key, memory).await,
            Work::Publish => controller.report.round(&controller).await,
        };
        metrics::reconciled(&result);
        result
    };
    let perform = async |task: &_, _: &mut Option<()>| controller.admission.perform(&controller, task).await;
    let (quotas_listed, placeholders_listed) = (Notify::new(), Notify::new());
    let work = async {
        tokio::join!(controller.cache.filled(), quotas_listed.notified(), placeholders_listed.notified());
        tracing::info!("watching");
        controller.admission.start(&controller).await;
        tokio::join!(
            work_loop.run(RECONCILES_AT_ONCE, |_, _| true, reconcile),
            tasks.run(1, |_, _| true, perform),
            controller.record.keep(&controller, sites, last_led)
        );
    };
    let follow_config = async {
        let without_capacity = |config: &Config| {
            Vec::from_iter(
                config
                    .queues
                    .iter()
                    .filter(|(_, queue)| queue.capacity.is_empty())
                    .map(|(name, _)| name.clone()),
            )
        };
        let mut holding_room = without_capacity(&controller.config());
        while config.changed().await.is_ok() {
            controller.admission.line().review_all();
            controller.admission.wake();
            let before = std::mem::replace(&mut holding_room, without_capacity(&controller.config()));
            if before != holding_room {
                controller.admission.review(&controller, Vec::from_iter(controller.cache.keys()));
            }
            controller.nodes.note_need();
            controller.waker.wake(Work::Publish);
        }
    };
    tokio::join!(
        watch::run(&controller),
        quotas::watch(&controller, &quotas_listed),
        nodes::follow_placeholders(&controller, &placeholders_listed),
        controller.nodes.watch(&controller),
        controller.report.watch(&controller),
        work,
        follow_config,
        write_events
    );
}

impl Controller {
    fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// With its reservations.
    fn gang(&self, key: &Key) -> Snapshot {
        let listing = |backend: Backend| match backend.store {
            Store::Objects(_) => (backend, self.cache.listing(backend, key)),
            Store::Ledger => (backend, self.ledger.listing(key)),
        };
        Snapshot { listings: Backend::ALL.map(listing).into(), ..self.cache.gang(key) }
    }

    fn wake(&self, gangs: impl IntoIterator<Item = Key>) {
        for key in gangs {
            self.waker.wake_after(GATHER * self.cache.pods(&key), Work::Gang(key));
        }
    }
}

/// A panic ends the whole controller, so no poisoned lock is ever seen.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
