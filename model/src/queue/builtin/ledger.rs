//! The ConfigMap in which the built-in queues' admissions are kept.
//!
//! Its data has `version`, a `NAMESPACE.GANG` key for each first reservation, and a
//! `NAMESPACE.GANG.POD-UID` key for each extra.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    gang::{Key, Share},
    names, object,
    queue::Id,
};

const VERSION_KEY: &str = "version";
const VERSION: &str = "1";

/// A gang's claim on a queue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub queue: String,
    pub shares: Vec<Share>,
    /// The uid of the driver that it was sized for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub floors: BTreeMap<String, u32>,
    /// Set for the extra of a pod that may be stopped for another job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare: Option<Spare>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spare {
    /// Of its job.
    pub priority: i64,
    pub age_order: (Timestamp, u64),
}

/// The admissions of all queues.
pub type Ledger = BTreeMap<Id, Claim>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stored {
    pub ledger: Ledger,
    /// The entries that are no admissions, by key. They count for nothing, and are written back as they are.
    pub strange: BTreeMap<String, String>,
    /// None while there is no ConfigMap.
    pub resource_version: Option<String>,
}

impl Stored {
    /// The error says why no entry of it can be trusted.
    pub fn read(config_map: Option<&Value>) -> Result<Self, String> {
        let mut data = config_map.map(object::entries).unwrap_or_default();
        if let Some(version) = data.remove(VERSION_KEY).filter(|version| version != VERSION) {
            return Err(format!("its version is {version}, and this release reads version {VERSION}"));
        }
        let resource_version = config_map.and_then(object::version).map(str::to_owned);
        let mut stored = Self { resource_version, ..Self::default() };
        for (key, text) in data {
            match id(&key).zip(serde_json::from_str(&text).ok()) {
                Some((id, claim)) => drop(stored.ledger.insert(id, claim)),
                None => drop(stored.strange.insert(key, text)),
            }
        }
        Ok(stored)
    }

    /// Replaces the version that was read, and no other.
    pub fn config_map(&self, namespace: &str) -> Value {
        let entry = |((key, slot), claim): (&Id, &Claim)| {
            let parts = [key.namespace.as_str(), &key.gang].into_iter().chain(slot.extra_for());
            (parts.collect::<Vec<_>>().join("."), json!(claim).to_string())
        };
        let mut data = self.strange.clone();
        data.extend(self.ledger.iter().map(entry).chain([(VERSION_KEY.to_owned(), VERSION.to_owned())]));
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": names::LEDGER, "namespace": namespace, "resourceVersion": self.resource_version},
            "data": data,
        })
    }

    /// A gang whose entry was spoilt is admitted again under the same key.
    pub(super) fn drop_overwritten(&mut self) {
        self.strange.retain(|key, _| id(key).is_none_or(|id| !self.ledger.contains_key(&id)));
    }

    /// Names the entries that cannot be read, if there are any.
    pub fn complaint(&self) -> Option<String> {
        let keys: Vec<_> = self.strange.keys().map(|key| format!("{key:?}")).collect();
        (!keys.is_empty()).then(|| {
            format!(
                "ConfigMap {} has entries that cannot be read, and count for nothing: {}",
                names::LEDGER,
                keys.join(", ")
            )
        })
    }
}

fn id(key: &str) -> Option<Id> {
    let mut parts = key.splitn(3, '.');
    Some((Key::new(parts.next()?, parts.next()?), parts.next().into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gang::Slot;

    const OF_VERSION_1: &str =
        r#"{"queue":"a","shares":[{"pods":1,"requests":{"cpu":"3"},"roles":["driver"]}]}"#;

    fn read(data: &Value) -> Result<Stored, String> {
        Stored::read(Some(&json!({"metadata": {"resourceVersion": "7"}, "data": data})))
    }

    #[test]
    fn the_stored_form_of_version_1_is_read_and_written() {
        let data = json!({"version": "1", "team.etl": OF_VERSION_1, "team.etl.uid": OF_VERSION_1});
        let stored = read(&data).unwrap();
        let slots: Vec<_> =
            stored.ledger.keys().map(|(key, slot)| (key.gang.as_str(), slot.clone())).collect();
        assert_eq!(slots, [("etl", Slot::First), ("etl", Slot::Extra("uid".into()))]);
        assert!(stored.ledger.values().all(|claim| Share::sum(&claim.shares).to_string() == "cpu 3, pods 1"));
        assert_eq!((&stored.config_map("home")["data"], stored.complaint()), (&data, None));
        assert!(read(&json!({"version": "2"})).unwrap_err().contains("its version is 2"));
    }

    #[test]
    fn an_entry_that_cannot_be_read_is_named_and_kept_and_costs_no_other() {
        let data = json!({"version": "1", "team.etl": OF_VERSION_1, "team.torn": "{", "x": "y"});
        let stored = read(&data).unwrap();
        assert_eq!(stored.ledger.len(), 1);
        assert!(stored.complaint().unwrap().ends_with(r#""team.torn", "x""#));
        assert_eq!(stored.config_map("home")["data"], data);
    }
}
