//! Watches the objects that carry our gang label, and nothing else.

use std::time::Duration;

use batchgate_api::kinds::Kind;
use batchgate_model::names;
use futures::StreamExt;
use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};

use crate::{
    Controller,
    cache::{Item, WATCHED},
    work::Work,
};

/// Also how soon a backend that is installed after batchgate is noticed.
const RETRY: Duration = Duration::from_secs(3);

pub async fn run(controller: &Controller) {
    futures::future::join_all(WATCHED.map(|kind| follow(controller, kind))).await;
}

async fn follow(controller: &Controller, kind: Kind) {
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
    let watch = || watcher::watcher(api.clone(), watcher::Config::default().labels(names::GANG)).boxed();
    let read = |object| Item::read(kind, serde_json::to_value(object).ok()?);
    let replace =
        |listing| cache.replace(kind, listing).into_iter().for_each(|key| waker.wake(Work::Gang(key)));

    let mut events = watch();
    let mut listing = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listing.clear(),
            Ok(Event::InitApply(object)) => listing.extend(read(object)),
            Ok(Event::InitDone) => replace(Some(std::mem::take(&mut listing))),
            Ok(Event::Apply(object)) => {
                if let Some((key, item)) = read(object) {
                    cache.insert(kind, key.clone(), item);
                    waker.wake(Work::Gang(key));
                }
            }
            Ok(Event::Delete(object)) => {
                if let Some((key, item)) = read(object) {
                    cache.remove(kind, &key, &item);
                    waker.wake(Work::Gang(key));
                }
            }
            Err(error) => {
                if is_not_served(&error) {
                    if cache.serves(kind) != Some(false) {
                        tracing::info!("the cluster does not serve {} {}", kind.api_version, kind.plural);
                        replace(None);
                    }
                    events = watch();
                } else {
                    tracing::warn!("watching {}: {error}", kind.plural);
                }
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
