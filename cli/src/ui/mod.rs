//! `batchgate ui`: a read-only web page on loopback. It needs only the user's own right to read.

mod amounts;
mod latest;
mod server;
#[cfg(test)]
mod tests;
mod timeline;
mod view;

use std::{
    net::{Ipv4Addr, TcpListener},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};
use latest::Surveys;

use crate::{cluster, output};

#[derive(clap::Args)]
pub struct Args {
    /// Show only this namespace [default: all, or the context's if you may not read all]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// Show every namespace, or say why not
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 8642)]
    port: u16,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.cluster.with(async |api, own| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
            .with_context(|| format!("cannot use port {}; choose another with --port", args.port))?;
        output::print(&format!("The page is at http://{}/\nCtrl-C stops it.\n", listener.local_addr()?))?;
        let (namespace, fallback) = match &args.namespace {
            _ if args.all_namespaces => ("", None),
            Some(namespace) => (namespace.as_str(), None),
            None => ("", Some(own)),
        };
        let surveys = Arc::new(Surveys::default());
        let routes = server::routes(api.clone(), surveys.clone());
        // On a thread of its own, the page answers while a large cluster is being surveyed.
        let serving = tokio::task::spawn_blocking(|| server::serve(listener, routes));
        tokio::select! {
            ended = serving => ended?.map(|()| ExitCode::SUCCESS),
            never = surveys.run(api, namespace, fallback) => match never {},
        }
    })
}
