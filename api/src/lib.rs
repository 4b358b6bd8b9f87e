//! The API server in raw JSON, with a deadline on every call.
//!
//! Objects stay raw because a typed one drops the fields that it does not know.

mod jobs;
pub mod kinds;
mod raw;
pub mod watch;

use std::time::Duration;

use batchgate_model::object;
use kinds::Kind;
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::{ListMeta, Request},
};
use raw::Raw;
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

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    /// The same call may well work a moment later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unanswered(_) | Self::Refused { code: 409 | 429 | 500.., .. })
    }

    /// The object already exists, or has changed since it was read.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: 409, .. })
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    /// None if there is no such object, or no such kind.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>> {
        found(self.object(at(kind, namespace).get(name, &GetParams::default())).await)
    }

    /// Empty also if there is no such kind.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        limit: Option<u32>,
    ) -> Result<Vec<Value>> {
        Ok(self.list_if_served(kind, namespace, labels, limit).await?.unwrap_or_default())
    }

    /// None if there is no such kind.
    async fn list_if_served(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        limit: Option<u32>,
    ) -> Result<Option<Vec<Value>>> {
        self.select(kind, namespace, ListParams { limit, ..ListParams::default().labels(labels) }).await
    }

    /// Reads page after page, unless the options have a limit of their own.
    pub async fn select(
        &self,
        kind: Kind,
        namespace: &str,
        mut options: ListParams,
    ) -> Result<Option<Vec<Value>>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Raw>>,
        }

        let wants_all = options.limit.is_none();
        options.limit.get_or_insert(PAGE);
        let mut objects = Vec::new();
        loop {
            let Some(Page { metadata, items }) = found(self.call(at(kind, namespace).list(&options)).await)?
            else {
                return Ok(None);
            };
            objects.extend(items.into_iter().flatten().map(|raw| raw.object));
            options.continue_token = metadata.continue_.filter(|token| wants_all && !token.is_empty());
            if options.continue_token.is_none() {
                return Ok(Some(objects));
            }
        }
    }

    pub async fn create(&self, kind: Kind, object: &Value) -> Result<Value> {
        self.object(at(kind, object::namespace(object)).create(&post(), object.to_string().into())).await
    }

    /// What `create` would return, with nothing stored.
    pub async fn try_out(&self, kind: Kind, object: &Value) -> Result<Value> {
        let options = PostParams { dry_run: true, ..post() };
        self.object(at(kind, object::namespace(object)).create(&options, object.to_string().into())).await
    }

    /// Creates the object or, if it names a resourceVersion, replaces that version and no other.
    pub async fn store(&self, kind: Kind, object: &Value) -> Result<Value> {
        if object["metadata"]["resourceVersion"].is_null() {
            return self.create(kind, object).await;
        }
        let request = at(kind, object::namespace(object));
        self.object(request.replace(object::name(object), &post(), object.to_string().into())).await
    }

    pub async fn merge(&self, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        self.object(at(kind, namespace).patch(name, &patching(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value> {
        self.object(at(kind, namespace).patch_subresource("status", name, &patching(), &Patch::Merge(patch)))
            .await
    }

    /// Deletes the object with this uid. It is no error if that is gone.
    pub async fn delete(&self, kind: Kind, namespace: &str, name: &str, uid: &str) -> Result<()> {
        self.delete_if(
            kind,
            namespace,
            name,
            Preconditions { uid: Some(uid.to_owned()), resource_version: None },
        )
        .await
    }

    /// Deletes this very version of an object. It is no error if the object is gone.
    pub async fn delete_unchanged(&self, kind: Kind, object: &Value) -> Result<()> {
        let resource_version = Some(object::text(&object["metadata"]["resourceVersion"]).to_owned());
        self.delete_if(
            kind,
            object::namespace(object),
            object::name(object),
            Preconditions { uid: None, resource_version },
        )
        .await
    }

    async fn delete_if(&self, kind: Kind, namespace: &str, name: &str, only: Preconditions) -> Result<()> {
        found(
            self.object(at(kind, namespace).delete(name, &DeleteParams::default().preconditions(only))).await,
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
        match tokio::time::timeout(DEADLINE, self.0.request(request)).await {
            Ok(Ok(object)) => Ok(object),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(Error::Unanswered(error.to_string())),
            Err(_) => Err(Error::Unanswered(format!("waited {} s", DEADLINE.as_secs()))),
        }
    }
}

fn at(kind: Kind, namespace: &str) -> Request {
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
