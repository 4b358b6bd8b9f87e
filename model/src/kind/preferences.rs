//! What a job says about where it wants to go.

use std::collections::BTreeMap;

use crate::{fault::Setting, field::Field};

#[derive(Debug, Clone, Default)]
pub struct Preferences {
    pub labels: BTreeMap<String, String>,
    /// A queue or priority class given in a field of the job's own kind.
    pub queue: Option<Setting>,
    pub priority_class: Option<Setting>,
    pub schedulers: Vec<Setting>,
    /// Each `nodeName` of a pod that does not exist yet.
    pub nodes: Vec<Setting>,
}

impl Preferences {
    pub fn of_pod(pod: &Field) -> Self {
        Self {
            labels: pod.get("metadata").get("labels").text_map(),
            schedulers: pod.get("spec").get("schedulerName").setting().into_iter().collect(),
            nodes: pod.get("spec").get("nodeName").setting().into_iter().collect(),
            ..Self::default()
        }
    }

    /// Takes from `parent` what is not said here.
    pub fn or(mut self, mut parent: Self) -> Self {
        parent.labels.append(&mut self.labels);
        parent.nodes.append(&mut self.nodes);
        parent.schedulers.append(&mut self.schedulers);
        Self {
            queue: self.queue.or(parent.queue),
            priority_class: self.priority_class.or(parent.priority_class),
            ..parent
        }
    }

    pub fn label(&self, key: &str) -> Option<Setting> {
        let value = self.labels.get(key).filter(|value| !value.is_empty())?;
        Some(Setting::new(format!("label {key}"), value))
    }
}
