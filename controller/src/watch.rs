//! Watches the objects that carry our gang label, the namespaces that have opted in, and nothing else.

use std::{collections::HashSet, time::Duration};

use batchgate_api::{
    kinds::{self, Kind},
    watch::{Event, Selection},
};
use batchgate_model::{backend::Backend, gang::Key, names, object, policy};

use crate::{
    Controller,
    cache::{Item, Source},
    work::Work,
};

/// How soon a backend that is installed after batchgate is noticed.
const RETRY: Duration = Duration::from_secs(3);

pub async fn run(controller: &Controller) {
    tokio::join!(
        namespaces(controller),
        follow(controller, Source::Pods, &[kinds::POD]),
        follow(controller, Source::Reservations(Backend::Kueue), &kinds::WORKLOADS),
        follow(controller, Source::Reservations(Backend::Volcano), &[kinds::POD_GROUP]),
    );
}

async fn namespaces(controller: &Controller) {
    let mut enforced = HashSet::new();
    let handle = |event| {
        let is_whole = !matches!(event, Event::Init | Event::InitApply(_));
        match event {
            Event::Init => enforced.clear(),
            Event::InitApply(namespace) | Event::Apply(namespace) if policy::is_enforced(&namespace) => {
                enforced.insert(object::name(&namespace).to_owned());
            }
            Event::Apply(namespace) | Event::Delete(namespace) => {
                enforced.remove(object::name(&namespace));
            }
            Event::InitApply(_) | Event::InitDone => {}
        }
        if is_whole {
            wake(controller, controller.cache.set_enforced(&enforced));
        }
    };
    controller.api.watch(kinds::NAMESPACE, "", Selection::default().labels(names::BACKEND), handle).await;
}

/// Watches the first of `versions` that the cluster serves, for as long as it does.
async fn follow(controller: &Controller, source: Source, versions: &[Kind]) {
    let cache = &controller.cache;
    loop {
        for kind in versions {
            let mut listing = Vec::new();
            let handle = |event| match event {
                Event::Init => listing.clear(),
                Event::InitApply(object) => listing.extend(Item::read(source, &object)),
                Event::InitDone => {
                    wake(controller, cache.replace(source, Some(*kind), std::mem::take(&mut listing)))
                }
                Event::Apply(object) => {
                    wake(controller, cache.update(object::uid(&object), Item::read(source, &object)))
                }
                Event::Delete(object) => wake(controller, cache.update(object::uid(&object), None)),
            };
            controller.api.watch(*kind, "", Selection::default().labels(names::GANG), handle).await;
        }
        if !cache.knows(source) || cache.served_as(source).is_some() {
            tracing::info!(?source, "not served by the cluster");
            wake(controller, cache.replace(source, None, Vec::new()));
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn wake(controller: &Controller, gangs: impl IntoIterator<Item = Key>) {
    gangs.into_iter().for_each(|key| controller.waker.wake(Work::Gang(key)));
}
