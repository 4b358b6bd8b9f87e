//! What the controller has promised of a namespace's ResourceQuotas, for the webhook to keep free.
//!
//! One ConfigMap has an entry for each namespace with any promise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Limit, first_short};
use crate::{
    apis,
    facts::{Facts, Known},
    gang::resources::Resources,
    names, object,
    write::{Verb, Write},
};

/// Each amount is the charge of a gang's pods that do not exist yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Promises {
    /// By gang, for those that have been let start.
    pub(super) gangs: BTreeMap<String, Resources>,
    /// For the gang whose turn comes next, so that later ones do not starve it.
    pub(super) next: Option<(String, Resources)>,
}

impl Promises {
    /// `home` is batchgate's own namespace.
    pub fn fetch(home: &str, namespace: &str, facts: &Facts) -> Known<Self> {
        let entry =
            facts.get(apis::CONFIG_MAP, home, names::PROMISES)?.and_then(|all| object::data(all, namespace));
        Ok(entry.and_then(|entry| serde_json::from_str(entry).ok()).unwrap_or_default())
    }

    pub fn write(&self, home: &str, namespace: &str) -> Write {
        let data = json!({namespace: (*self != Self::default()).then(|| json!(self).to_string())});
        let metadata = json!({"name": names::PROMISES, "namespace": home});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        Write::new(
            apis::CONFIG_MAP,
            home,
            names::PROMISES,
            Verb::PatchOrCreate { patch: json!({"data": data}), object },
        )
    }

    /// Says why `gang` cannot add pods that count for `need`, if it cannot. `leaving` is in use, but soon will not be.
    pub fn no_room(
        &self,
        limits: &[Limit],
        gang: &str,
        need: &Resources,
        leaving: &Resources,
    ) -> Option<String> {
        let next =
            self.next.iter().filter(|_| !self.gangs.contains_key(gang)).map(|(gang, rest)| (gang, rest));
        let others = self.gangs.iter().chain(next).filter(|(other, _)| *other != gang);
        let promised: Resources = others.map(|(_, rest)| rest.clone()).sum();
        let limit = first_short(limits, need, &promised, leaving)?;
        let [need, used, promised, hard] =
            [limit.of(need), limit.used, limit.of(&promised), limit.hard].map(|amount| limit.spell(amount));
        Some(format!(
            "{} left: this job needs {need} more, and of {hard}, {used} is in use and {promised} is kept for jobs \
             that came first",
            limit.is_short(),
        ))
    }
}
