//! Follows the placeholders and the nodes, and plays the rounds that hold room. The rules are in the model.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Mutex,
    time::Duration,
};

use batchgate_api::{
    Error,
    watch::{Event, Selection},
    work::Failure,
};
use batchgate_model::{
    apis::{self, ApiKind},
    gang::{Key, shape::PodShape},
    names, object,
    room::{self, Image, Node, Placeholder, Post, Standing, State},
    write::{Verb, Write},
};
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{Controller, Work, lock, metrics};

/// Changes come in bursts, and one round can take a whole burst in.
const GATHER: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_secs(1);
const PARALLEL_WRITES: usize = 16;

pub struct Room {
    image: Image,
    state: Mutex<State>,
    listed: Notify,
    needs_nodes: Notify,
}

impl Room {
    pub fn new(image: Image) -> Self {
        Self { image, state: Mutex::default(), listed: Notify::new(), needs_nodes: Notify::new() }
    }

    /// Before that, an executor could be released without its place.
    pub async fn listed(&self) {
        self.listed.notified().await;
    }

    pub fn standing(&self, key: &Key) -> Standing {
        lock(&self.state).standing(key)
    }

    pub fn post(&self, controller: &Controller, key: &Key, post: Post) {
        if lock(&self.state).post(key, post) {
            self.needs_nodes.notify_one();
            controller.waker.wake_after(GATHER, Work::Room);
        }
    }

    /// A cluster in which no namespace holds room never has its nodes read.
    pub async fn watch(&self, controller: &Controller) {
        let nodes = async {
            self.needs_nodes.notified().await;
            let template = |daemons: &Value| PodShape::stored(&object::spec(daemons)["template"]);
            tokio::join!(
                self.follow(controller, room::NODE, Node::read, State::set_nodes),
                self.follow(controller, room::DAEMON_SET, template, State::set_daemons),
            );
        };
        tokio::join!(self.follow_placeholders(controller), nodes);
    }

    async fn follow_placeholders(&self, controller: &Controller) {
        let mut listing = Vec::new();
        let handle = |event| {
            let mut state = lock(&self.state);
            match event {
                Event::Init => return listing.clear(),
                Event::InitApply(pod) => return listing.extend(Placeholder::read(&pod)),
                Event::InitDone => {
                    controller.wake(state.replace_placeholders(std::mem::take(&mut listing)));
                    self.listed.notify_one();
                }
                Event::Apply(pod) => controller
                    .wake(Placeholder::read(&pod).and_then(|(key, own)| state.note_placeholder(key, own))),
                Event::Delete(pod) => {
                    Placeholder::read(&pod).iter().for_each(|(key, own)| state.forget_placeholder(key, own))
                }
            }
            controller.waker.wake_after(GATHER, Work::Room);
        };
        let report = |trouble| {
            self.report(apis::POD, trouble);
            self.listed.notify_one();
        };
        let ours = Selection::default().labels(names::PLACEHOLDER);
        controller.api.watch_and_report(apis::POD, names::ROOM_NAMESPACE, ours, handle, report).await;
    }

    /// Keeps what `read` makes of each object, and hands all of it to the state whenever that changes.
    async fn follow<T: Clone + PartialEq>(
        &self,
        controller: &Controller,
        kind: ApiKind,
        read: fn(&Value) -> T,
        store: fn(&mut State, Vec<T>),
    ) {
        let mut all = BTreeMap::new();
        let handle = |event| {
            let id = |object: &Value| object::uid(object).to_owned();
            let has_changed = match event {
                Event::Init => return all.clear(),
                Event::InitApply(object) => return drop(all.insert(id(&object), read(&object))),
                Event::InitDone => true,
                Event::Apply(object) => {
                    all.insert(id(&object), read(&object)).as_ref() != all.get(&id(&object))
                }
                Event::Delete(object) => all.remove(&id(&object)).is_some(),
            };
            if has_changed {
                store(&mut lock(&self.state), all.values().cloned().collect());
                controller.waker.wake_after(GATHER, Work::Room);
            }
        };
        let report = |trouble| self.report(kind, trouble);
        controller.api.watch_and_report(kind, "", Selection::default(), handle, report).await;
    }

    fn report(&self, kind: ApiKind, trouble: Option<String>) {
        trouble.iter().for_each(|_| metrics::watch_failed());
        lock(&self.state).note_trouble(kind, trouble);
    }

    pub async fn round(&self, controller: &Controller) -> Result<(), Failure> {
        let asks = lock(&self.state).asks_for_scale_ups(Timestamp::now());
        // If the Events cannot be read, it is as if no autoscaler had answered.
        let scale_ups = if asks {
            controller.api.fetch(room::scale_ups).await.unwrap_or_default()
        } else {
            HashSet::new()
        };
        let round = lock(&self.state).plan(&self.image, &scale_ups, Timestamp::now());
        metrics::room(&round);
        controller.wake(round.changed);
        if round.is_active {
            controller.waker.wake_after(TICK, Work::Room);
        }
        let send = async |(key, write): (Key, Write)| match controller.api.write(&write).await {
            Err(error) if error.is_conflict() => Ok(()),
            Err(error @ Error::Refused { .. })
                if !error.is_passing() && matches!(write.verb, Verb::Create(_)) =>
            {
                lock(&self.state).note_refusal(&key, write, error.to_string(), Timestamp::now());
                Ok(())
            }
            result => result.map(drop),
        };
        let results: Vec<_> =
            futures::stream::iter(round.writes).map(send).buffer_unordered(PARALLEL_WRITES).collect().await;
        Ok(results.into_iter().collect::<Result<(), _>>()?)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        metrics::room(&room::Round::default());
    }
}
