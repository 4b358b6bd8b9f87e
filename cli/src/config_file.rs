//! Loads the config file, and follows its changes.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use batchgate_model::{config::Config, yaml};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

/// Polled, because the kubelet swaps a mounted ConfigMap in by renaming a symlink above it.
const POLL: Duration = Duration::from_secs(1);

/// The ConfigMap that the chart makes of it, and its key there.
pub const CONFIG_MAP: &str = "batchgate-config";
pub const IN_FOLDER: &str = "config.yaml";

/// `path` is the file, or a folder that has it or is empty.
pub fn load(path: Option<&Path>) -> Result<Config> {
    let Some(path) = path else { return Ok(Config::default()) };
    // A mounted ConfigMap with no keys has only the kubelet's own hidden entries.
    let is_shown = |entry: std::fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
    let path = match path.read_dir().map(|entries| entries.flatten().any(is_shown)) {
        Ok(false) => return Ok(Config::default()),
        Ok(true) => &path.join(IN_FOLDER),
        Err(_) => path,
    };
    let read = || -> Result<Config> { Ok(Config::parse(&yaml::decode(&std::fs::read(path)?)?)?) };
    read().with_context(|| path.display().to_string())
}

/// Publishes each good version of the file. After a bad edit the last good one stays in force.
pub async fn follow(path: Option<&Path>, current: watch::Sender<Arc<Config>>, is_valid: &Gauge) {
    let mut reported = None;
    loop {
        is_valid.set(reported.is_none().into());
        tokio::time::sleep(POLL).await;
        match load(path).map_err(|error| format!("{error:#}")) {
            Ok(config) => {
                reported = None;
                if config != **current.borrow() {
                    tracing::info!("loaded the changed config file");
                    current.send_replace(config.into());
                }
            }
            Err(error) if reported.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::error!("keeping the last good config: {error}");
                reported = Some(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_empty_or_has_the_file_under_its_one_name() {
        let folder = tempfile::tempdir().unwrap();
        let add = |name| std::fs::write(folder.path().join(name), "version: 1\nqueues: {a: {}}").unwrap();
        add("..data");
        assert_eq!(load(Some(folder.path())).unwrap(), Config::default());
        add("config.yml");
        assert!(load(Some(folder.path())).unwrap_err().to_string().ends_with(IN_FOLDER));
        add(IN_FOLDER);
        assert!(load(Some(folder.path())).unwrap().capacity("a").is_some());
    }
}
