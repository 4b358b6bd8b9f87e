//! What the webhook writes on a pod and the controller reads back. Fixed at a gang's first pod.

use serde_json::Value;

use crate::{
    names,
    object::{annotation, label},
    policy::Route,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Marks {
    pub gang: String,
    pub route: Route,
    pub client_mode: bool,
}

impl Marks {
    pub fn read(pod: &Value) -> Option<Self> {
        let valid = |name: &&str| names::is_object_name(name);
        Some(Self {
            gang: label(pod, names::GANG).filter(|gang| names::is_dns_label(gang))?.to_owned(),
            client_mode: annotation(pod, names::CLIENT_MODE).is_some(),
            route: Route {
                backend: label(pod, names::BACKEND)?.parse().ok()?,
                queue: label(pod, names::QUEUE).filter(valid)?.to_owned(),
                priority_class: annotation(pod, names::PRIORITY_CLASS).filter(valid).map(str::to_owned),
            },
        })
    }

    pub fn labels(&self) -> [(&'static str, &str); 3] {
        [
            (names::GANG, &self.gang),
            (names::QUEUE, &self.route.queue),
            (names::BACKEND, self.route.backend.name()),
        ]
    }
}
