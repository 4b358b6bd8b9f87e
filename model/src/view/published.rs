//! The ConfigMap in which the controller says what only it knows of the queues. No decision rests on it.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Census, Peak};
use crate::{
    apis, config,
    facts::{Facts, Known},
    gang::resources::Resources,
    names, object,
    write::Write,
};

const CENSUS_KEY: &str = "census";
const QUEUES_KEY: &str = "builtin";
const NODES_KEY: &str = "nodes";
const PEAKS_KEY: &str = "peaks";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Published {
    /// The built-in queues that are in force, which the config's own ConfigMap may be ahead of.
    pub queues: BTreeMap<String, config::Queue>,
    pub peaks: Vec<Peak>,
    /// What the nodes have for jobs. Empty unless some namespace holds room on them.
    pub nodes: Resources,
    pub census: Option<Census>,
}

impl Published {
    pub fn fetch(home: &str, facts: &Facts) -> Known<Option<Self>> {
        let map = facts.get(apis::CONFIG_MAP, home, names::QUEUES)?;
        let text = |key| object::data(map?, key);
        let peaks = text(PEAKS_KEY).and_then(|peaks| serde_json::from_str(peaks).ok()).unwrap_or_default();
        let nodes = text(NODES_KEY).and_then(|nodes| serde_json::from_str(nodes).ok()).unwrap_or_default();
        let census = text(CENSUS_KEY).and_then(|census| serde_json::from_str(census).ok());
        Ok(text(QUEUES_KEY).and_then(|queues| {
            Some(Self { queues: serde_json::from_str(queues).ok()?, peaks, nodes, census })
        }))
    }

    pub fn write(&self, home: &str) -> Write {
        let data = json!({
            QUEUES_KEY: json!(self.queues).to_string(),
            PEAKS_KEY: json!(self.peaks).to_string(),
            CENSUS_KEY: json!(self.census).to_string(),
            NODES_KEY: json!(self.nodes).to_string(),
        });
        Write::config_map(home, names::QUEUES, &data)
    }
}
