//! The API server in raw JSON, with a deadline on every call.
//!
//! Objects stay raw because a typed one drops the fields that it does not know.

mod deletions;
mod events;
mod fetch;
mod mirror;
mod own;
mod raw;
mod recent;
mod record;
pub mod watch;
pub mod work;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use batchgate_model::{apis::ApiKind, object};
use futures::future::BoxFuture;
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, VersionMatch},
    core::{ListMeta, Request},
};
use raw::Raw;
pub use recent::Recent;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(8);
const FIELD_MANAGER: &str = "batchgate";
const PAGE: u32 = 500;

type Prepared = std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
}

/// For a list that may be a moment old. The API server then filters its cache, where it might read every object from etcd.
pub fn from_cache(selection: ListParams) -> ListParams {
    selection.at("1").matching(VersionMatch::NotOlderThan)
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused { code: 403, .. })
    }

    pub fn is_unauthorized(&self) -> bool {
        matches!(self, Self::Refused { code: 401, .. })
    }

    /// The same call may well work a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unanswered(_) | Self::Refused { code: 409 | 429 | 500.., .. })
    }

    /// The object already exists, or has changed since it was read.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: 409, .. })
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Makes a client from the credentials as they are now.
pub type Connect = Arc<dyn Fn() -> BoxFuture<'static, Option<kube::Client>> + Send + Sync>;

#[derive(Clone)]
pub struct Api {
    client: Arc<Mutex<kube::Client>>,
    reconnect: Option<Connect>,
    shared: Arc<fetch::Shared>,
    mirrors: Option<Arc<mirror::Mirrors>>,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client: Arc::new(client.into()), reconnect: None, shared: Arc::default(), mirrors: None }
    }

    /// A call that is refused as unauthorized is made once more, with a new client.
    pub fn reconnecting(self, connect: Connect) -> Self {
        Self { reconnect: Some(connect), ..self }
    }

    pub fn client(&self) -> kube::Client {
        self.client.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// None if there is no such object, or no such kind.
    pub async fn get(&self, kind: ApiKind, namespace: &str, name: &str) -> Result<Option<Value>> {
        found(self.object(at(kind, namespace).get(name, &GetParams::default())).await)
    }

    /// Empty also if there is no such kind.
    pub async fn list(
        &self,
        kind: ApiKind,
        namespace: &str,
        labels: &str,
        limit: Option<u32>,
    ) -> Result<Vec<Value>> {
        Ok(self.list_if_served(kind, namespace, labels, limit).await?.unwrap_or_default())
    }

    /// Lists the first of `versions` that the cluster serves.
    pub async fn list_newest(
        &self,
        versions: &[ApiKind],
        namespace: &str,
        labels: &str,
    ) -> Result<Option<(ApiKind, Vec<Value>)>> {
        for kind in versions {
            if let Some(found) = self.list_if_served(*kind, namespace, labels, None).await? {
                return Ok(Some((*kind, found)));
            }
        }
        Ok(None)
    }

    /// None if there is no such kind.
    async fn list_if_served(
        &self,
        kind: ApiKind,
        namespace: &str,
        labels: &str,
        limit: Option<u32>,
    ) -> Result<Option<Vec<Value>>> {
        self.select(kind, namespace, ListParams { limit, ..ListParams::default().labels(labels) }).await
    }

    /// Reads page after page, unless the options have a limit of their own.
    pub async fn select(
        &self,
        kind: ApiKind,
        namespace: &str,
        options: ListParams,
    ) -> Result<Option<Vec<Value>>> {
        let mut objects = Vec::new();
        Ok(self.each(kind, namespace, options, |object| objects.push(object)).await?.then_some(objects))
    }

    /// The same with only one page in memory at a time. False if there is no such kind.
    pub async fn each(
        &self,
        kind: ApiKind,
        namespace: &str,
        mut options: ListParams,
        mut take: impl FnMut(Value),
    ) -> Result<bool> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Raw>>,
        }

        let wants_all = options.limit.is_none();
        if wants_all && self.each_in_mirror(kind, namespace, &options, &mut take).await {
            return Ok(true);
        }
        options.limit.get_or_insert(PAGE);
        loop {
            let Some(Page { metadata, items }) = found(self.call(at(kind, namespace).list(&options)).await)?
            else {
                return Ok(false);
            };
            items.into_iter().flatten().for_each(|raw| take(raw.object));
            options.continue_token = metadata.continue_.filter(|token| wants_all && !token.is_empty());
            if options.continue_token.is_none() {
                return Ok(true);
            }
        }
    }

    pub async fn create(&self, kind: ApiKind, object: &Value) -> Result<Value> {
        self.object(at(kind, object::namespace(object)).create(&post(), object.to_string().into())).await
    }

    /// What `create` would return, with nothing stored.
    pub async fn try_out(&self, kind: ApiKind, object: &Value) -> Result<Value> {
        let options = PostParams { dry_run: true, ..post() };
        self.object(at(kind, object::namespace(object)).create(&options, object.to_string().into())).await
    }

    /// Creates the object or, if it names a resourceVersion, replaces that version and no other.
    pub async fn store(&self, kind: ApiKind, object: &Value) -> Result<Value> {
        if object::version(object).is_none() {
            return self.create(kind, object).await;
        }
        let request = at(kind, object::namespace(object));
        self.object(request.replace(object::name(object), &post(), object.to_string().into())).await
    }

    pub async fn merge(&self, kind: ApiKind, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        self.object(at(kind, namespace).patch(name, &patching(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(
        &self,
        kind: ApiKind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value> {
        self.object(at(kind, namespace).patch_subresource("status", name, &patching(), &Patch::Merge(patch)))
            .await
    }

    async fn delete_if(&self, kind: ApiKind, namespace: &str, name: &str, only: Preconditions) -> Result<()> {
        found(
            self.object(at(kind, namespace).delete(name, &DeleteParams::background().preconditions(only)))
                .await,
        )
        .map(drop)
    }

    /// Any request, and its whole answer.
    pub async fn send(&self, request: Prepared) -> Result<Value> {
        self.call(request).await
    }

    async fn object(&self, request: Prepared) -> Result<Value> {
        Ok(self.call::<Raw>(request).await?.object)
    }

    async fn call<T: DeserializeOwned>(&self, request: Prepared) -> Result<T> {
        let request = request.map_err(|error| Error::Refused { code: 400, message: error.to_string() })?;
        let Some(connect) = &self.reconnect else { return self.call_once(request).await };
        let answer = self.call_once(request.clone()).await;
        if answer.as_ref().is_err_and(Error::is_unauthorized)
            && let Some(client) = connect().await
        {
            *self.client.lock().unwrap_or_else(PoisonError::into_inner) = client;
            return self.call_once(request).await;
        }
        answer
    }

    async fn call_once<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T> {
        // Boxed, or its size would be part of every review's future, even of one that makes no call.
        match Box::pin(tokio::time::timeout(DEADLINE, self.client().request(request))).await {
            Ok(Ok(object)) => Ok(object),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(Error::Unanswered(error.to_string())),
            Err(_) => Err(Error::Unanswered(format!("waited {} s", DEADLINE.as_secs()))),
        }
    }
}

fn at(kind: ApiKind, namespace: &str) -> Request {
    Request::new(kind.path(namespace))
}

fn post() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

fn patching() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
