//! The API server in raw JSON, with a deadline on every call.
//!
//! Objects stay raw because a typed one drops the fields that it does not know.

mod jobs;
pub mod kinds;

use std::time::Duration;

use batchgate_model::object;
use kinds::Kind;
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(8);
const FIELD_MANAGER: &str = "batchgate";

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
        found(self.send(at(kind, namespace).get(name, &GetParams::default())).await)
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

    async fn list_if_served(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        limit: Option<u32>,
    ) -> Result<Option<Vec<Value>>> {
        let options = ListParams { limit, ..ListParams::default().labels(labels) };
        let list = found(self.send(at(kind, namespace).list(&options)).await)?;
        Ok(list.map(|mut list| list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()))
    }

    pub async fn create(&self, kind: Kind, object: &Value) -> Result<Value> {
        self.send(at(kind, object::namespace(object)).create(&post(), object.to_string().into())).await
    }

    /// Creates the object or, if it names a resourceVersion, replaces that version and no other.
    pub async fn store(&self, kind: Kind, object: &Value) -> Result<Value> {
        if object["metadata"]["resourceVersion"].is_null() {
            return self.create(kind, object).await;
        }
        let request = at(kind, object::namespace(object));
        self.send(request.replace(object::name(object), &post(), object.to_string().into())).await
    }

    pub async fn merge(&self, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Result<Value> {
        self.send(at(kind, namespace).patch(name, &patching(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value> {
        self.send(at(kind, namespace).patch_subresource("status", name, &patching(), &Patch::Merge(patch)))
            .await
    }

    /// Deletes the object with this uid. It is no error if that is gone, or another has its name.
    pub async fn delete(&self, kind: Kind, namespace: &str, name: &str, uid: &str) -> Result<()> {
        let only = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        match self.send(at(kind, namespace).delete(name, &DeleteParams::default().preconditions(only))).await
        {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn send(
        &self,
        request: std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Value> {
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

fn found(result: Result<Value>) -> Result<Option<Value>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
