//! The config file. An unknown key is an error, so that a typo cannot lift a limit.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{names, resources::Resources, yaml};

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    version: u32,
    #[serde(default)]
    queues: BTreeMap<String, Queue>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Queue {
    #[serde(default)]
    capacity: Resources,
}

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error(transparent)]
    Syntax(#[from] yaml::Unreadable),
    #[error("{0}")]
    Value(String),
}

impl Default for Config {
    fn default() -> Self {
        Self { version: VERSION, queues: BTreeMap::new() }.with_built_ins()
    }
}

impl Config {
    pub fn parse(source: &str) -> Result<Self, Invalid> {
        let config: Self =
            serde_saphyr::from_str_with_options(source, yaml::options()).map_err(yaml::Unreadable::from)?;
        config.check().map_err(Invalid::Value)?;
        Ok(config.with_built_ins())
    }

    /// The capacity of a built-in queue, if there is one of that name.
    pub fn capacity(&self, queue: &str) -> Option<&Resources> {
        self.queues.get(queue).map(|queue| &queue.capacity)
    }

    fn with_built_ins(mut self) -> Self {
        self.queues.entry("default".to_owned()).or_default();
        self
    }

    fn check(&self) -> Result<(), String> {
        if self.version != VERSION {
            return Err(format!("version is {}: this release reads version {VERSION}", self.version));
        }
        for (name, queue) in &self.queues {
            if !names::is_queue_name(name) {
                return Err(format!(
                    "queues has {name:?}: use at most 63 lower-case letters, digits, '-' and '.'"
                ));
            }
            if let Some((unknown, _)) = queue.capacity.iter().find(|(name, _)| !is_resource_name(name)) {
                return Err(format!(
                    "queues.{name}.capacity has {unknown:?}: no pod can ask for that; use cpu, memory, \
                     ephemeral-storage, hugepages-SIZE, pods or a full name such as nvidia.com/gpu"
                ));
            }
        }
        Ok(())
    }
}

fn is_resource_name(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage" | "pods")
        || name.starts_with("hugepages-")
        || name.contains('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_have_capacities_and_default_is_unlimited() {
        let config =
            Config::parse("version: 1\nqueues:\n  etl:\n    capacity: {cpu: 1.5, memory: 4Gi}").unwrap();
        assert_eq!(config.capacity("etl").unwrap().to_string(), "cpu 1500m, memory 4Gi");
        assert_eq!(config.capacity("default"), Some(&Resources::default()));
        assert_eq!(config.capacity("other"), None);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (source, cause) in [
            ("queues: {}", "version"),
            ("version: 2", "reads version 1"),
            ("version: 1\nqueue: {}", "unknown field `queue`"),
            ("version: 1\nqueues: {a: {capacty: {}}}", "unknown field `capacty`"),
            ("version: 1\nqueues: {a: {capacity: {memory: 4g}}}", "\"memory\" is \"4g\""),
            ("version: 1\nqueues: {a: {capacity: {gpu: 4}}}", "nvidia.com/gpu"),
            ("version: 1\nqueues: {Team_A: {}}", "lower-case"),
        ] {
            let error = Config::parse(source).unwrap_err().to_string();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
