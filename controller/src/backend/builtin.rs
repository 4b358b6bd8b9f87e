//! The built-in queues. The line is rebuilt from held pods at each start; admissions are kept in a
//! ConfigMap, and no gate opens before that has been written.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use anyhow::{Context, Result, anyhow};
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::{
        Request,
        builtin::{self, Claim, Ledger, Ticket},
    },
    config::Config,
    gang::Key,
    lifecycle::{self, Standing},
};
use serde_json::{Value, json};

use crate::{
    Controller, lock,
    reconcile::Look,
    work::{Waker, Work},
};

const LEDGER: &str = "batchgate-admissions";

pub struct Queues {
    namespace: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    /// The resourceVersion that holds `ledger`. Null while there is no ConfigMap.
    version: Value,
    waiting: BTreeMap<Key, Ticket>,
    /// Waiting gangs that no round has looked at yet, and so may not have to wait at all.
    new: BTreeSet<Key>,
    /// Gangs that have ended, and may still be in the ledger.
    leaving: BTreeSet<Key>,
}

impl Queues {
    pub async fn load(api: &Api, namespace: &str) -> Result<Self> {
        let (ledger, version) = read(api, namespace).await?;
        Ok(Self {
            namespace: namespace.to_owned(),
            state: Mutex::new(State { ledger, version, ..State::default() }),
        })
    }

    pub fn admitted(&self) -> Vec<Key> {
        lock(&self.state).ledger.keys().cloned().collect()
    }

    pub fn standing(&self, key: &Key, config: &Config) -> Standing {
        let state = lock(&self.state);
        match (state.ledger.get(key).filter(|_| !state.leaving.contains(key)), state.waiting.get(key)) {
            (Some(claim), _) => Standing::Admitted(claim.shares.clone()),
            (None, Some(_)) if state.new.contains(key) => Standing::Waiting(None),
            (None, Some(ticket)) => Standing::Waiting(Some(builtin::why_waiting(config, &ticket.claim))),
            (None, None) => Standing::Absent,
        }
    }

    pub fn join(&self, look: &Look, request: &Request) {
        let ticket = Ticket {
            claim: Claim { queue: request.marks.route.queue.clone(), shares: request.gang.shares() },
            priority: request.priority.as_ref().map_or(0, |priority| priority.value),
            age_order: look.leader().map(|leader| leader.age_order()).unwrap_or_default(),
            started: lifecycle::has_started(look.pods),
        };
        let mut state = lock(&self.state);
        state.waiting.insert(look.key.clone(), ticket);
        state.new.insert(look.key.clone());
        look.controller.waker.wake(Work::Admit);
    }

    pub fn leave(&self, key: &Key, waker: &Waker) {
        let mut state = lock(&self.state);
        // A round that is being written may be admitting this very gang.
        if state.waiting.remove(key).is_some() || state.ledger.contains_key(key) {
            state.leaving.insert(key.clone());
            waker.wake(Work::Admit);
        }
    }

    pub fn wake_waiting(&self, waker: &Waker) {
        lock(&self.state).waiting.keys().for_each(|key| waker.wake(Work::Gang(key.clone())));
    }

    /// One round: drops the gangs that have ended and admits those that fit, in one write.
    pub async fn admit(&self, controller: &Controller) -> Result<()> {
        let round = lock(&self.state).plan(&controller.config());
        let mut version = None;
        if let Some(read_version) = &round.replaces {
            let config_map = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": LEDGER, "namespace": self.namespace, "resourceVersion": read_version},
                "data": builtin::encode(&round.ledger),
            });
            match controller.api.store(kinds::CONFIG_MAP, &config_map).await {
                Ok(mut stored) => version = Some(stored["metadata"]["resourceVersion"].take()),
                Err(error) => {
                    self.reload(controller).await?;
                    return Err(error).with_context(|| format!("writing ConfigMap {LEDGER}"));
                }
            }
        }
        for key in lock(&self.state).commit(round, version) {
            controller.waker.wake(Work::Gang(key));
        }
        Ok(())
    }

    /// Takes in what somebody else wrote. Our own admissions stay: their pods run, whatever the
    /// ConfigMap says now. An entry with no pods is dropped when its gang is looked at.
    async fn reload(&self, controller: &Controller) -> Result<()> {
        let (stored, version) = read(&controller.api, &self.namespace).await?;
        let mut state = lock(&self.state);
        state.version = version;
        for (key, claim) in stored {
            state.waiting.remove(&key);
            if state.ledger.insert(key.clone(), claim).is_none() {
                controller.waker.wake(Work::Gang(key));
            }
        }
        Ok(())
    }
}

struct Round {
    ledger: Ledger,
    /// The resourceVersion to write over, if the ledger changes.
    replaces: Option<Value>,
    admitted: Vec<Key>,
    left: BTreeSet<Key>,
    looked_at: BTreeSet<Key>,
}

impl State {
    fn plan(&self, config: &Config) -> Round {
        let mut ledger = self.ledger.clone();
        ledger.retain(|key, _| !self.leaving.contains(key));
        let admitted: Vec<Key> =
            builtin::admit(config, &ledger, &self.waiting).into_iter().cloned().collect();
        ledger.extend(
            admitted.iter().filter_map(|key| Some((key.clone(), self.waiting.get(key)?.claim.clone()))),
        );
        Round {
            replaces: (ledger != self.ledger).then(|| self.version.clone()),
            ledger,
            admitted,
            left: self.leaving.clone(),
            looked_at: self.new.clone(),
        }
    }

    /// Returns the gangs whose standing has changed.
    fn commit(&mut self, round: Round, version: Option<Value>) -> BTreeSet<Key> {
        self.ledger = round.ledger;
        if let Some(version) = version {
            self.version = version;
        }
        self.leaving.retain(|key| !round.left.contains(key));
        self.new.retain(|key| !round.looked_at.contains(key));
        for key in &round.admitted {
            self.waiting.remove(key);
        }
        round.looked_at.into_iter().chain(round.admitted).collect()
    }
}

async fn read(api: &Api, namespace: &str) -> Result<(Ledger, Value)> {
    let name = || format!("ConfigMap {namespace}/{LEDGER}");
    let stored = api.get(kinds::CONFIG_MAP, namespace, LEDGER).await.with_context(name)?.unwrap_or_default();
    let data: Option<_> = serde_json::from_value(stored["data"].clone()).with_context(name)?;
    let ledger = builtin::decode(&data.unwrap_or_default())
        .map_err(|why| anyhow!("{} cannot be read: {why}", name()))?;
    Ok((ledger, stored["metadata"]["resourceVersion"].clone()))
}
