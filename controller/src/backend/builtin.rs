//! The built-in queues. The line is rebuilt from held pods at each start; admissions are kept in a
//! ConfigMap, and no gate opens before that has been written.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::{
        Request,
        builtin::{self, Claim, Id, Ledger, Ticket},
    },
    config::Config,
    gang::{Key, Share, Slot},
    lifecycle::{self, Standing},
    names::LEDGER,
    notice::Notice,
};
use serde_json::{Value, json};

use crate::{
    Controller, lock, metrics,
    reconcile::Look,
    work::{Waker, Work},
};

/// A round reads the whole line, so a newcomer waits this long for each in it, to share one with others.
const GATHER: Duration = Duration::from_micros(100);

pub struct Queues {
    namespace: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    /// The resourceVersion that holds `ledger`. Null while there is no ConfigMap.
    version: Value,
    waiting: BTreeMap<Id, Ticket>,
    /// Waiting gangs that no round has looked at yet, and so may not have to wait at all.
    new: BTreeSet<Id>,
    /// Gangs that have ended, and may still be in the ledger.
    leaving: BTreeSet<Id>,
    /// Admissions that have given a part back, which the ledger does not show yet.
    shrunk: Ledger,
    /// Why the ledger cannot be written.
    trouble: Option<Notice>,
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
        lock(&self.state).ledger.keys().map(|(key, _)| key.clone()).collect()
    }

    pub fn standings(&self, key: &Key, config: &Config) -> BTreeMap<Slot, Standing> {
        let state = lock(&self.state);
        let waiting = of_gang(&state.waiting, key).map(|(id, ticket)| {
            let why = (!state.new.contains(id)).then(|| builtin::why_waiting(config, &ticket.claim));
            (id.1.clone(), Standing::Waiting(state.trouble.clone().or(why)))
        });
        let admitted = of_gang(&state.ledger, key)
            .chain(of_gang(&state.shrunk, key))
            .filter(|(id, _)| !state.leaving.contains(id));
        waiting
            .chain(admitted.map(|(id, claim)| (id.1.clone(), Standing::Admitted(claim.shares.clone()))))
            .collect()
    }

    pub fn join(&self, look: &Look, request: &Request) {
        let id = (look.key.clone(), request.slot.clone());
        let own_pod = look.pods.iter().find(|pod| Some(&pod.uid) == request.slot.as_ref());
        let runs = lifecycle::has_started(look.pods);
        let ticket = Ticket {
            claim: Claim { queue: request.marks.route.queue.clone(), shares: request.gang.shares() },
            priority: request.priority.as_ref().map_or(0, |priority| priority.value),
            age_order: own_pod.or(look.leader()).map(|pod| pod.age_order()).unwrap_or_default(),
            started: own_pod.map_or(runs, |pod| pod.occupies()),
            grows: own_pod.is_some() && runs,
        };
        let mut state = lock(&self.state);
        state.waiting.insert(id.clone(), ticket);
        state.new.insert(id);
        look.controller.waker.wake_after(GATHER.saturating_mul(state.waiting.len() as u32), Work::Admit);
    }

    /// A waiting gang keeps its place when its size changes.
    pub fn resize(&self, key: &Key, shares: Vec<Share>, waker: &Waker) {
        let mut state = lock(&self.state);
        if let Some(ticket) =
            state.waiting.get_mut(&(key.clone(), None)).filter(|ticket| ticket.claim.shares != shares)
        {
            ticket.claim.shares = shares;
            waker.wake(Work::Admit);
        }
    }

    pub fn shrink(&self, key: &Key, role: &str, pods: u32, waker: &Waker) {
        let (mut state, id) = (lock(&self.state), (key.clone(), None));
        let Some(mut claim) = state.shrunk.get(&id).or(state.ledger.get(&id)).cloned() else { return };
        for share in claim.shares.iter_mut().filter(|share| share.only_role() == Some(role)) {
            *share = share.shrunk_to(pods);
        }
        state.shrunk.insert(id, claim);
        waker.wake(Work::Admit);
    }

    pub fn leave(&self, id: Id, waker: &Waker) {
        let mut state = lock(&self.state);
        // A round that is being written may be admitting this very ticket.
        state.waiting.remove(&id);
        state.shrunk.remove(&id);
        state.leaving.insert(id);
        waker.wake(Work::Admit);
    }

    pub fn wake_waiting(&self, waker: &Waker) {
        lock(&self.state).waiting.keys().for_each(|(key, _)| waker.wake(Work::Gang(key.clone())));
    }

    /// One round: drops the gangs that have ended and admits those that fit, in one write.
    pub async fn admit(&self, controller: &Controller) -> Result<()> {
        let config = controller.config();
        let round = lock(&self.state).plan(&config);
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
                    if !error.is_conflict() && !error.is_not_found() {
                        lock(&self.state).trouble =
                            Some(Notice::stalled(&format!("writing ConfigMap {LEDGER}: {error}")));
                        self.wake_waiting(&controller.waker);
                    }
                    self.reload(controller).await?;
                    return Err(error).with_context(|| format!("writing ConfigMap {LEDGER}"));
                }
            }
        }
        if lock(&self.state).trouble.take().is_some() {
            self.wake_waiting(&controller.waker);
        }
        metrics::queue_use(builtin::use_of_capacity(&config, &round.ledger));
        for (key, _) in lock(&self.state).commit(round, version) {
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
        for (id, claim) in stored {
            if !state.leaving.contains(&id) {
                state.waiting.remove(&id);
            }
            if state.ledger.insert(id.clone(), claim).is_none() {
                controller.waker.wake(Work::Gang(id.0));
            }
        }
        Ok(())
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        metrics::queue_use([]);
    }
}

struct Round {
    ledger: Ledger,
    /// The resourceVersion to write over, if the ledger changes.
    replaces: Option<Value>,
    admitted: Vec<Id>,
    left: BTreeSet<Id>,
    looked_at: BTreeSet<Id>,
}

impl State {
    fn plan(&self, config: &Config) -> Round {
        let mut ledger = self.ledger.clone();
        ledger.extend(self.shrunk.clone());
        ledger.retain(|key, _| !self.leaving.contains(key));
        let admitted: Vec<Id> = builtin::admit(config, &ledger, &self.waiting).into_iter().cloned().collect();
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
    fn commit(&mut self, round: Round, version: Option<Value>) -> BTreeSet<Id> {
        self.shrunk.retain(|id, claim| round.ledger.get(id) != Some(claim));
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

fn of_gang<'a, T>(all: &'a BTreeMap<Id, T>, key: &'a Key) -> impl Iterator<Item = (&'a Id, &'a T)> {
    all.range((key.clone(), None)..).take_while(move |((of, _), _)| of == key)
}

async fn read(api: &Api, namespace: &str) -> Result<(Ledger, Value)> {
    let name = || format!("ConfigMap {namespace}/{LEDGER}");
    let stored = api.get(kinds::CONFIG_MAP, namespace, LEDGER).await.with_context(name)?.unwrap_or_default();
    let data: Option<_> = serde_json::from_value(stored["data"].clone()).with_context(name)?;
    let ledger = builtin::decode(&data.unwrap_or_default())
        .map_err(|why| anyhow!("{} cannot be read: {why}", name()))?;
    Ok((ledger, stored["metadata"]["resourceVersion"].clone()))
}
