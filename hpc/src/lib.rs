//! Spark inside a Slurm or HTCondor allocation.

use std::sync::Arc;

use batchgate_api::Api;
use batchgate_model::config::Config;
use tokio::sync::watch;

/// Runs until it is dropped, and only in the leading controller. `namespace` is batchgate's own.
pub async fn control(
    _api: Api,
    _namespace: &str,
    _config: watch::Receiver<Arc<Config>>,
) -> anyhow::Result<()> {
    std::future::pending().await
}
