//! Loads the config file, and follows its changes.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use batchgate_model::{config::Config, yaml};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

/// Polled, because the kubelet swaps a mounted ConfigMap in by renaming a symlink above it.
const POLL: Duration = Duration::from_secs(1);

pub fn load(path: Option<&Path>) -> Result<Config> {
    let Some(path) = path else { return Ok(Config::default()) };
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
