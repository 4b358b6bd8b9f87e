//! What the webhook writes on a pod and the controller reads back. Fixed at a gang's first pod.

use serde_json::Value;

use crate::{
    names,
    object::{annotation, label},
};

/// As they are written. `Backend::of` says whether they make sense.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marks {
    pub gang: String,
    pub backend: String,
    pub queue: String,
    pub priority_class: Option<String>,
    pub client_mode: bool,
}

impl Marks {
    /// Of a pod or a reservation. None if it is in no gang.
    pub fn read(object: &Value) -> Option<Self> {
        let text = |key| label(object, key).unwrap_or_default().to_owned();
        let class = annotation(object, names::PRIORITY_CLASS).filter(|name| names::is_object_name(name));
        Some(Self {
            gang: label(object, names::GANG)?.to_owned(),
            backend: text(names::BACKEND),
            queue: text(names::QUEUE),
            priority_class: class.map(str::to_owned),
            client_mode: annotation(object, names::CLIENT_MODE).is_some(),
        })
    }

    pub fn labels(&self) -> [(&'static str, &str); 3] {
        [(names::GANG, &self.gang), (names::QUEUE, &self.queue), (names::BACKEND, &self.backend)]
    }
}
