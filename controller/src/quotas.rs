//! Follows the ResourceQuotas, and plays the rounds of each namespace's line. The rules are in the model.

use std::{collections::HashMap, sync::Mutex};

use batchgate_api::{
    watch::{Event, Selection},
    work::Failure,
};
use batchgate_model::{
    apis,
    gang::{Key, notice::Notice},
    object,
    quota::{Demand, Limit, Line, Promises, Standing},
};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Notify;

use crate::{Controller, Work, lock, metrics};

pub struct Quotas {
    home: String,
    /// By namespace, for those that have a limit on pods.
    lines: Mutex<HashMap<String, Line>>,
    listed: Notify,
}

impl Quotas {
    pub fn new(home: &str) -> Self {
        Self { home: home.to_owned(), lines: Mutex::default(), listed: Notify::new() }
    }

    fn with<T: Default>(&self, namespace: &str, change: impl FnOnce(&mut Line) -> T) -> T {
        lock(&self.lines).get_mut(namespace).map(change).unwrap_or_default()
    }

    pub async fn watch(&self, controller: &Controller) {
        let handle = |event| match event {
            Event::InitApply(quota) | Event::Apply(quota) | Event::Delete(quota) => {
                let (namespace, mut lines) = (object::namespace(&quota), lock(&self.lines));
                let is_new = !lines.contains_key(namespace) && !Limit::all_of(&quota).is_empty();
                lines.extend(is_new.then(|| (namespace.to_owned(), Line::default())));
                let matters =
                    |line: &Line| is_new || !line.is_empty() || controller.cache.is_enforced(namespace);
                if lines.get(namespace).is_some_and(matters) {
                    controller.waker.wake(Work::Quota(namespace.to_owned()));
                }
            }
            Event::Init => {}
            Event::InitDone => {
                lock(&self.lines)
                    .keys()
                    .for_each(|namespace| controller.waker.wake(Work::Quota(namespace.clone())));
                self.listed.notify_one();
            }
        };
        // Jobs go on without it, as they would with no quota.
        let report = |trouble: Option<String>| {
            trouble.iter().for_each(|_| metrics::watch_failed());
            self.listed.notify_one();
        };
        controller.api.watch_and_report(apis::RESOURCE_QUOTA, "", Selection::default(), handle, report).await;
    }

    /// Before that, a gang could start with no room.
    pub async fn listed(&self) {
        self.listed.notified().await;
    }

    pub fn standing(&self, Key { namespace, gang }: &Key) -> Option<Standing> {
        self.with(namespace, |line| Some(line.standing(gang)))
    }

    /// `demand` is None after a look that could not tell.
    pub fn post(
        &self,
        controller: &Controller,
        Key { namespace, gang }: &Key,
        demand: Option<Option<Demand>>,
    ) {
        let post =
            |line: &mut Line| demand.is_some_and(|demand| line.post(gang, demand)) | line.note_seen(gang);
        if self.with(namespace, post) {
            controller.waker.wake(Work::Quota(namespace.clone()));
        }
    }

    pub async fn round(&self, controller: &Controller, namespace: &str) -> Result<(), Failure> {
        let result = self.try_round(controller, namespace).await;
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_passing()) {
            let gangs =
                self.with(namespace, |line| line.note_trouble(Some(Notice::stalled(&error.to_string()))));
            controller.wake(gangs.iter().map(|gang| Key::new(namespace, gang)));
        }
        Ok(result?)
    }

    async fn try_round(&self, controller: &Controller, namespace: &str) -> batchgate_api::Result<()> {
        let wake = |gangs: Vec<String>| controller.wake(gangs.iter().map(|gang| Key::new(namespace, gang)));
        let known = || {
            controller
                .cache
                .keys()
                .into_iter()
                .filter(|key| key.namespace == namespace)
                .map(|key| key.gang)
                .collect()
        };
        wake(self.with(namespace, |line| line.expect(known)));
        let Some(line) = self.with(namespace, |line| Some(line.clone())) else { return Ok(()) };
        let read =
            |facts: &_| Ok((Promises::fetch(&self.home, namespace, facts)?, Limit::fetch(namespace, facts)?));
        let (published, limits) = controller.api.fetch(read).await?;
        let publish = async |promises: &Promises| match *promises == published {
            true => Ok(None),
            false => controller.api.write(&promises.write(&self.home, namespace)).await,
        };
        if limits.is_empty() {
            publish(&Promises::default()).await?;
            wake(lock(&self.lines).remove(namespace).map(Line::into_gangs).unwrap_or_default());
        } else if let Some(round) = line.plan(&published, &limits, Timestamp::now()) {
            publish(&round.promises).await?;
            round
                .recheck
                .into_iter()
                .for_each(|delay| controller.waker.wake_after(delay, Work::Quota(namespace.to_owned())));
            wake(self.with(namespace, |line| line.commit(round)));
        }
        Ok(())
    }
}
