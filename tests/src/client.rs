//! A blocking client, so that a test reads from top to bottom.

use std::{path::Path, sync::LazyLock};

use batchgate_api::{
    Api, Result,
    watch::{Event, Selection},
};
use batchgate_model::object::{self, text};

use crate::kinds::{self, Kind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

#[derive(Clone)]
pub struct Client(pub(crate) Api);

impl Client {
    pub fn new(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig can be read");
        RUNTIME.block_on(async {
            let config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
            let mut config = config.expect("a valid kubeconfig");
            config.proxy_url = None;
            // A test is to see the webhook's "try again".
            config.default_retry = false;
            Self(Api::new(config.try_into().expect("a client")))
        })
    }

    pub fn api(&self) -> &Api {
        &self.0
    }

    /// Calls `handle` on each change to the objects of a kind, for as long as the process lives.
    pub fn watch(&self, kind: Kind, handle: impl FnMut(Event<Value>) + Send + 'static) {
        let api = self.0.clone();
        RUNTIME.spawn(async move { api.watch(kind, "", Selection::default(), handle).await });
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let content = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content).body(body);
        RUNTIME.block_on(self.0.send(Ok(request.expect("a valid request"))))
    }

    /// Creates with strict validation. `options` are more query parameters, each led by `&`.
    pub fn try_create(&self, object: &Value, options: &str) -> Result<Value> {
        self.send("POST", &format!("{}?fieldValidation=Strict{options}", collection(object)), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object, "").expect("the object is created")
    }

    /// The message with which the object is refused.
    #[track_caller]
    pub fn refusal(&self, object: &Value) -> String {
        self.try_create(object, "").expect_err("the object is refused").to_string()
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
        RUNTIME.block_on(self.0.get(kind, namespace, name)).expect("the API server answers")
    }

    /// The object as it is now.
    #[track_caller]
    pub fn reread(&self, object: &Value) -> Option<Value> {
        match self.send("GET", &path(object), &Value::Null) {
            Err(error) if error.is_not_found() => None,
            read => Some(read.expect("the API server answers")),
        }
    }

    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Value> {
        self.try_list(kind, namespace, "").expect("the kind can be listed")
    }

    /// `options` are query parameters, led by `?`.
    pub fn try_list(&self, kind: Kind, namespace: &str, options: &str) -> Result<Vec<Value>> {
        let mut list = self.send("GET", &(kind.path(namespace) + options), &Value::Null)?;
        let item_kind = text(&list["kind"]).trim_end_matches("List").to_owned();
        let mut items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for item in &mut items {
            item["apiVersion"] = kind.api_version.into();
            item["kind"] = item_kind.as_str().into();
        }
        Ok(items)
    }

    /// `subresource` is empty or starts with a slash.
    pub fn try_merge(&self, object: &Value, subresource: &str, patch: &Value) -> Result<Value> {
        self.send("PATCH", &format!("{}{subresource}", path(object)), patch)
    }

    #[track_caller]
    pub fn merge(&self, object: &Value, patch: &Value) -> Value {
        self.try_merge(object, "", patch).expect("the patch is accepted")
    }

    #[track_caller]
    pub fn set_status(&self, object: &Value, status: &Value) -> Value {
        self.try_merge(object, "/status", &json!({"status": status})).expect("the status is accepted")
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.send("DELETE", &path(object), &Value::Null).expect("the object is deleted");
    }

    pub fn path(&self, object: &Value) -> String {
        path(object)
    }

    pub fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let answer = self.send(
            "POST",
            &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"),
            &request,
        )?;
        Ok(text(&answer["status"]["token"]).to_owned())
    }

    /// batchgate's Events in a namespace, oldest first.
    pub fn events(&self, namespace: &str) -> Vec<Value> {
        let mut events = self.list(kinds::EVENT, namespace);
        events.retain(|event| event["reportingController"] == batchgate_model::names::REPORTER);
        events.sort_by_key(|event| text(&event["eventTime"]).to_owned());
        events
    }
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}

fn collection(object: &Value) -> String {
    kinds::path(text(&object["apiVersion"]), &plural(text(&object["kind"])), object::namespace(object))
}

pub(crate) fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object::name(object))
}
