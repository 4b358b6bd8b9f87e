//! Follows the objects of one kind, through every failure but the kind's absence.

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher;
pub use kube::runtime::watcher::{Config as Selection, Event};
use serde_json::Value;

use crate::{Api, kinds::Kind, raw::Raw};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(3);

impl Api {
    /// Calls `handle` on each event. Returns when the cluster does not serve the kind.
    pub async fn watch(
        &self,
        kind: Kind,
        namespace: &str,
        selection: Selection,
        mut handle: impl FnMut(Event<Value>),
    ) {
        let api = match namespace {
            "" => kube::Api::<Raw>::all_with(self.client(), &kind),
            _ => kube::Api::namespaced_with(self.client(), namespace, &kind),
        };
        let mut events = watcher::watcher(api, selection).boxed();
        let mut retry = FIRST_RETRY;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => handle(Event::Init),
                Ok(Event::InitApply(raw)) => handle(Event::InitApply(raw.object)),
                Ok(Event::InitDone) => handle(Event::InitDone),
                Ok(Event::Apply(raw)) => {
                    retry = FIRST_RETRY;
                    handle(Event::Apply(raw.object));
                }
                Ok(Event::Delete(raw)) => handle(Event::Delete(raw.object)),
                Err(error) => {
                    match code(&error) {
                        Some(404) => return,
                        Some(410) => {
                            tracing::info!("the watch of {} has expired, so listing again", kind.plural)
                        }
                        _ => tracing::warn!("watching {}: {error}", kind.plural),
                    }
                    tokio::time::sleep(retry).await;
                    retry = LAST_RETRY.min(retry * 2);
                }
            }
        }
    }
}

fn code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}
