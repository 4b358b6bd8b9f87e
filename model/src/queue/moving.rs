//! A request to give a waiting job another queue or priority class.
//!
//! Users may not change a pod's marks. So `batchgate move` writes this as an annotation, and the controller
//! checks it and changes the marks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Backend, route};
use crate::{
    facts::{Facts, Known},
    fault::{Faults, Setting},
    gang::marks::Marks,
    kind::Preferences,
    names,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    pub queue: Option<String>,
    pub priority_class: Option<String>,
}

impl Move {
    /// The same request as labels of a job.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let both = [(names::QUEUE, &self.queue), (names::PRIORITY_CLASS, &self.priority_class)];
        both.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    pub fn applied_to(&self, marks: &Marks) -> Marks {
        Marks {
            queue: self.queue.clone().unwrap_or_else(|| marks.queue.clone()),
            priority_class: self.priority_class.clone().or_else(|| marks.priority_class.clone()),
            ..marks.clone()
        }
    }

    /// Why a job of this namespace may not be moved so. The rules are those for a new job.
    pub fn refusal(&self, namespace: &Value, backend: Backend, facts: &Facts) -> Known<Option<String>> {
        let check = |faults: &Faults| {
            if let Some(queue) = &self.queue {
                let labels = [(names::QUEUE.to_owned(), queue.clone())].into();
                route::check_queue_name(&Setting::new("the queue", queue), faults);
                route::chosen_queue(
                    Some(backend),
                    namespace,
                    &Preferences { labels, ..Preferences::default() },
                    faults,
                );
            }
        };
        if let Err(refusal) = Faults::collect(check) {
            return Ok(Some(refusal.to_string()));
        }
        let Some(class) = &self.priority_class else { return Ok(None) };
        Ok(backend
            .priority(class, facts)?
            .is_none()
            .then(|| format!("priority class {class:?} does not exist")))
    }
}
