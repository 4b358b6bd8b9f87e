//! Reads and writes the ledger of the built-in queues. Their rules and their state are in the model.

use std::sync::Mutex;

use batchgate_api::work::Failure;
use batchgate_model::{
    apis::CONFIG_MAP,
    config::Config,
    gang::{Key, notice::Notice},
    names::{self, LEDGER},
    queue::{
        Backend, Listing,
        builtin::{Edit, Queues, Stored},
    },
};
use k8s_openapi::jiff::Timestamp;

use crate::{Controller, Work, lock, metrics};

pub struct Ledger {
    namespace: String,
    /// Until the ledger has been read, what every gang is given in place of its reservations.
    queues: Mutex<Result<Queues, Listing>>,
}

impl Ledger {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), queues: Mutex::new(Err(Listing::Pending)) }
    }

    /// The default, while the ledger has not been read.
    fn with<T: Default>(&self, change: impl FnOnce(&mut Queues) -> T) -> T {
        lock(&self.queues).as_mut().map(change).unwrap_or_default()
    }

    pub fn listing(&self, key: &Key, config: &Config) -> Listing {
        lock(&self.queues).as_ref().map_or_else(Listing::clone, |queues| queues.listing(key, config))
    }

    pub fn waiting(&self) -> Vec<Key> {
        self.with(|queues| queues.waiting())
    }

    pub fn edit(&self, controller: &Controller, edit: Edit) {
        if let Some(delay) = self.with(|queues| queues.edit(edit)) {
            controller.waker.wake_after(delay, Work::Admit);
        }
    }

    pub fn note_seen(&self, controller: &Controller, key: &Key) {
        if self.with(|queues| queues.note_seen(key)) {
            controller.waker.wake(Work::Admit);
        }
    }

    /// One round: drops the gangs that have ended and admits those that fit, in one write of each page.
    pub async fn admit(&self, controller: &Controller) -> Result<(), Failure> {
        if lock(&self.queues).is_err() {
            return self.load(controller).await;
        }
        let config = controller.config();
        let Some(mut round) = self.with(|queues| queues.plan(&config, Timestamp::now())) else {
            return Ok(());
        };
        for page in round.next.changed_pages() {
            match controller.api.store_own(CONFIG_MAP, round.next.config_map(&self.namespace, page)).await {
                Ok(stored) => round.next.note_written(page, &stored),
                Err(error) => return Err(self.recover(controller, page, error).await),
            }
        }
        if round.is_partial {
            controller.waker.wake(Work::Admit);
        }
        if let Some(delay) = round.recheck {
            controller.waker.wake_after(delay, Work::Admit);
        }
        metrics::queue_use(round.use_of_capacity(&config));
        controller.wake(self.with(|queues| queues.commit(round)));
        Ok(())
    }

    async fn load(&self, controller: &Controller) -> Result<(), Failure> {
        if let Err(error) = controller.api.adopt(CONFIG_MAP, &self.namespace, LEDGER).await {
            tracing::warn!("cannot give ConfigMap {LEDGER} an owner: {error}");
        }
        let read = self.read(controller).await;
        let (mut queues, gangs) = (lock(&self.queues), controller.cache.keys());
        match read {
            Ok(stored) => {
                let loaded = Queues::new(stored, gangs);
                controller.wake(loaded.unseen().iter().cloned());
                controller.waker.wake(Work::Admit);
                *queues = Ok(loaded);
                Ok(())
            }
            Err(why) => {
                let listing = Listing::Unreadable(why.clone());
                if std::mem::replace(&mut *queues, Err(listing.clone())).err() != Some(listing) {
                    controller.wake(gangs);
                }
                Err(Failure { why, is_conflict: false })
            }
        }
    }

    /// After a write that failed, and that may have been made all the same.
    async fn recover(&self, controller: &Controller, page: usize, error: batchgate_api::Error) -> Failure {
        let why = format!("writing ConfigMap {}: {error}", names::ledger_page(page));
        let is_only_behind = error.is_conflict() || error.is_not_found();
        let (trouble, failure) = match self.read(controller).await {
            Ok(stored) => {
                controller.wake(self.with(|queues| queues.reload(stored)));
                (
                    (!is_only_behind).then(|| Notice::stalled(&why)),
                    Failure { why, is_conflict: error.is_conflict() },
                )
            }
            Err(why) => (
                Some(Notice::backend_unreadable(Backend::Builtin.name, &why)),
                Failure { why, is_conflict: false },
            ),
        };
        controller
            .wake(trouble.into_iter().flat_map(|trouble| self.with(|queues| queues.note_trouble(trouble))));
        failure
    }

    async fn read(&self, controller: &Controller) -> Result<Stored, String> {
        let stored = controller.api.fetch(|facts| Stored::fetch(&self.namespace, facts)).await;
        let stored = stored.map_err(|error| error.to_string()).flatten();
        let stored = stored.map_err(|why| format!("ConfigMap {}/{LEDGER}: {why}", self.namespace))?;
        stored.complaint().inspect(|complaint| tracing::warn!("{complaint}"));
        Ok(stored)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        metrics::queue_use([]);
    }
}
