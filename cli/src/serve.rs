//! Starts and stops the two long-running commands.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use batchgate_api::Api;
use batchgate_model::config::Config;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tracing_subscriber::EnvFilter;

use crate::config_file;

#[derive(clap::Args)]
pub struct Args {
    /// The config file, which is read again whenever it changes
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The namespace in which batchgate keeps its own Secret and ConfigMap
    #[arg(long, default_value = "batchgate-system")]
    namespace: String,
}

#[derive(clap::Args)]
pub struct WebhookArgs {
    #[command(flatten)]
    common: Args,
    /// Where to serve HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    listen: SocketAddr,
}

pub fn webhook(WebhookArgs { common, listen }: WebhookArgs) -> Result<()> {
    serve(&common, async |api, config| {
        batchgate_webhook::run(api, &common.namespace, listen, config, stop_signal()?).await
    })
}

pub fn controller(args: Args) -> Result<()> {
    serve(&args, async |api, config| {
        // It may be stopped at any instruction, so there is nothing to drain.
        tokio::select! {
            result = batchgate_hpc::control(api.clone(), &args.namespace, config.clone()) => result,
            result = batchgate_controller::run(api, &args.namespace, config) => result,
            () = stop_signal()? => Ok(()),
        }
    })
}

fn serve(args: &Args, run: impl AsyncFnOnce(Api, watch::Receiver<Arc<Config>>) -> Result<()>) -> Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client=error".into()),
        )
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    let (publish, config) = watch::channel(Arc::new(config_file::load(args.config.as_deref())?));
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = kube::Client::try_default().await.context("finding the cluster")?;
        tokio::select! {
            result = run(Api::new(client), config) => result,
            () = config_file::follow(args.config.as_deref(), publish) => Ok(()),
        }
    })
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
