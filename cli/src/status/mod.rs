//! `batchgate status`: who runs, who waits and why. It needs only the user's own right to read.

mod gather;
mod sites;
mod text;

use std::{io::IsTerminal, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use batchgate_api::Api;
use batchgate_model::view::Job;
pub use gather::Gatherer;

use crate::{
    cluster,
    output::{self, Format},
};

const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// A job, gang or pod, to show with its roles, pods, injected conf and Events
    job: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// Show every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Keep showing changes
    #[arg(short, long)]
    watch: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.cluster.with(async |api, own| {
        let namespace = if args.all_namespaces { "" } else { args.namespace.as_deref().unwrap_or(own) };
        show(args, api, namespace).await.map(|()| ExitCode::SUCCESS)
    })
}

async fn show(args: &Args, api: &Api, namespace: &str) -> Result<()> {
    let place =
        if namespace.is_empty() { "any namespace".to_owned() } else { format!("namespace {namespace}") };
    let render = |jobs: &[Job]| {
        args.output.render(&jobs, || match &args.job {
            _ if jobs.is_empty() => format!("No job is queued or running in {place}.\n"),
            Some(_) => jobs.iter().map(text::details).collect::<Vec<_>>().join("\n"),
            None => text::table(jobs, args.all_namespaces),
        })
    };
    let mut gatherer = Gatherer::new(api, namespace, args.job.as_deref());
    let mut jobs = gatherer.jobs().await?;
    if let Some(name) = args.job.as_ref().filter(|_| jobs.is_empty() && !args.watch) {
        bail!("batchgate knows no job, gang or pod named {name:?} in {place}");
    }
    let redraws = args.watch && args.output == Format::Text && std::io::stdout().is_terminal();
    let mut lead = if redraws { CLEAR_SCREEN } else { "" };
    while output::print(&format!("{lead}{}", render(&jobs)?))? && args.watch {
        let shown = Job::timeless(&jobs);
        loop {
            tokio::time::sleep(REFRESH).await;
            match gatherer.jobs().await {
                Ok(now) => jobs = now,
                Err(error) if error.is_passing() => eprintln!("batchgate: {error}"),
                Err(error) => return Err(error.into()),
            }
            if redraws || Job::timeless(&jobs) != shown {
                break;
            }
        }
        if !redraws {
            lead = if args.output == Format::Yaml { "---\n" } else { "\n" };
        }
    }
    Ok(())
}
