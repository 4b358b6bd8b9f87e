//! The parts that all Kubernetes objects share.
//!
//! An object stays raw JSON, so that no write drops a field that we do not know. Its metadata is read
//! through the functions here, and the rest through a small struct that [`typed!`](crate::typed) declares.

mod collection;
mod compact;
mod condition;
pub mod pod;
mod typed;
pub mod webhooks;

use std::collections::BTreeMap;

pub use collection::{Collection, or_default};
pub use compact::Compact;
pub use condition::{Condition, conditions_with, holds};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
pub use typed::{Object, lenient, read};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn metadata<'a>(object: &'a Value, field: &str) -> &'a Value {
    &object["metadata"][field]
}

pub fn name(object: &Value) -> &str {
    text(metadata(object, "name"))
}

/// The start of the name that the API server is to make up.
pub fn name_prefix(object: &Value) -> &str {
    text(metadata(object, "generateName"))
}

pub fn namespace(object: &Value) -> &str {
    text(metadata(object, "namespace"))
}

pub fn uid(object: &Value) -> &str {
    text(metadata(object, "uid"))
}

/// None for an object that has not been stored.
pub fn version(object: &Value) -> Option<&str> {
    metadata(object, "resourceVersion").as_str()
}

pub fn created(object: &Value) -> Option<Timestamp> {
    read(metadata(object, "creationTimestamp"))
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    metadata(object, "labels")[key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    metadata(object, "annotations")[key].as_str()
}

pub fn annotations(object: &Value) -> BTreeMap<String, String> {
    read(metadata(object, "annotations"))
}

pub fn owners(object: &Value) -> &[Value] {
    list(metadata(object, "ownerReferences"))
}

pub fn finalizers(object: &Value) -> Vec<String> {
    read(metadata(object, "finalizers"))
}

pub fn is_terminating(object: &Value) -> bool {
    !metadata(object, "deletionTimestamp").is_null()
}

/// For an object that has been deleted: the end of its grace period.
pub fn deletion_time(object: &Value) -> Option<Timestamp> {
    read(metadata(object, "deletionTimestamp"))
}

/// Whether it was deleted with time to stop. A pod that has already ended gets none.
pub fn has_grace_period(object: &Value) -> bool {
    metadata(object, "deletionGracePeriodSeconds").as_u64().is_some_and(|seconds| seconds > 0)
}

pub fn spec(object: &Value) -> &Value {
    &object["spec"]
}

/// One entry of a ConfigMap or a Secret.
pub fn data<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["data"][key].as_str()
}

/// All the entries of a ConfigMap.
pub fn entries(config_map: &Value) -> BTreeMap<String, String> {
    read(&config_map["data"])
}

/// The group of `ray.io/v1` is `ray.io`, and that of `v1` is empty.
pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The API group and the kind. Both are needed: two projects have a kind named SparkApplication.
pub fn group_kind(object: &Value) -> (&str, &str) {
    (group(text(&object["apiVersion"])), text(&object["kind"]))
}

/// The owner whose reference has `controller: true`.
pub fn controller(object: &Value) -> Option<Reference> {
    owners(object).iter().find(|owner| owner["controller"] == true).map(read)
}

/// The first owner that passes the test, whether it is the controller or not. Not every operator marks one.
pub fn owner(object: &Value, is_it: impl Fn(&Reference) -> bool) -> Option<Reference> {
    owners(object).iter().map(read).find(is_it)
}

crate::typed! {
    /// Points at an object in the same namespace. Serialises as an ownerReference.
    #[derive(Eq, Serialize)]
    pub struct Reference { api_version: String, kind: String, name: String, uid: String }
}

impl Reference {
    pub fn to(object: &Value) -> Self {
        Self { name: name(object).to_owned(), uid: uid(object).to_owned(), ..read(object) }
    }

    pub fn pod(name: &str, uid: &str) -> Self {
        Self { api_version: "v1".into(), kind: pod::KIND.into(), name: name.into(), uid: uid.into() }
    }

    /// As the ownerReference of a controller.
    pub fn as_controller(&self) -> Value {
        let mut owner = serde_json::json!(self);
        owner["controller"] = true.into();
        owner
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (group(&self.api_version), &self.kind)
    }

    pub fn is_pod(&self) -> bool {
        self.group_kind() == ("", pod::KIND)
    }
}
