//! Watches the objects that carry our gang label, and nothing else.

use std::time::Duration;

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{backend::Backend, gang::Key, names};
use futures::StreamExt;
use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};

use crate::{
    Controller,
    cache::{Item, Source},
    work::Work,
};

/// Also how soon a backend that is installed after batchgate is noticed.
const RETRY: Duration = Duration::from_secs(3);

pub async fn run(controller: &Controller) {
    tokio::join!(
        follow(controller, Source::Pods, &[kinds::POD]),
        follow(controller, Source::Reservations(Backend::Kueue), &kinds::WORKLOADS),
        follow(controller, Source::Reservations(Backend::Volcano), &[kinds::POD_GROUP]),
    );
}

/// Watches the first of `versions` that the cluster serves, for as long as it does.
async fn follow(controller: &Controller, source: Source, versions: &[Kind]) {
    loop {
        for kind in versions {
            watch(controller, source, *kind).await;
        }
        if !controller.cache.knows(source) || controller.cache.served_as(source).is_some() {
            tracing::info!(?source, "not served by the cluster");
            replace(controller, source, None, Vec::new());
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn replace(controller: &Controller, source: Source, served_as: Option<Kind>, listing: Vec<(Key, Item)>) {
    for key in controller.cache.replace(source, served_as, listing) {
        controller.waker.wake(Work::Gang(key));
    }
}

/// Returns when the kind is not served.
async fn watch(controller: &Controller, source: Source, kind: Kind) {
    let Controller { cache, waker, .. } = controller;
    let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
    let resource = ApiResource {
        group: group.to_owned(),
        version: version.to_owned(),
        api_version: kind.api_version.to_owned(),
        kind: String::new(),
        plural: kind.plural.to_owned(),
    };
    let api = kube::Api::<DynamicObject>::all_with(controller.api.client(), &resource);
    let mut events = watcher::watcher(api, watcher::Config::default().labels(names::GANG)).boxed();
    let read = |object| Item::read(source, serde_json::to_value(object).ok()?);
    let mut listing = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listing.clear(),
            Ok(Event::InitApply(object)) => listing.extend(read(object)),
            Ok(Event::InitDone) => replace(controller, source, Some(kind), std::mem::take(&mut listing)),
            Ok(Event::Apply(object)) => {
                if let Some((key, item)) = read(object) {
                    cache.insert(key.clone(), item);
                    waker.wake(Work::Gang(key));
                }
            }
            Ok(Event::Delete(object)) => {
                if let Some((key, item)) = read(object) {
                    cache.remove(&key, item);
                    waker.wake(Work::Gang(key));
                }
            }
            Err(error) if is_not_served(&error) => return,
            Err(error) => {
                tracing::warn!("watching {}: {error}", kind.plural);
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

fn is_not_served(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 404,
        _ => false,
    }
}
