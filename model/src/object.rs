//! The parts that all Kubernetes objects share, read from raw JSON.

use serde_json::{Value, json};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The API group and the kind. Two projects have a kind named SparkApplication.
pub fn group_kind(object: &Value) -> (&str, &str) {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    (group, text(&object["kind"]))
}

/// The ownerReference that has `controller: true`.
pub fn controller(object: &Value) -> Option<&Value> {
    list(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// Points at an object in the same namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Reference {
    pub fn to(object: &Value) -> Self {
        Self::new(object, &object["metadata"])
    }

    pub fn pod(name: &str, uid: &str) -> Self {
        Self { api_version: "v1".into(), kind: "Pod".into(), name: name.into(), uid: uid.into() }
    }

    pub fn from_owner(owner: &Value) -> Self {
        Self::new(owner, owner)
    }

    fn new(types: &Value, names: &Value) -> Self {
        Self {
            api_version: text(&types["apiVersion"]).to_owned(),
            kind: text(&types["kind"]).to_owned(),
            name: text(&names["name"]).to_owned(),
            uid: text(&names["uid"]).to_owned(),
        }
    }

    pub fn to_json(&self) -> Value {
        json!({"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid})
    }
}
