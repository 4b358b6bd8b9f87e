//! The `batchgate` binary.

mod config_file;
mod explain;
mod run;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Queues unedited Spark and Ray jobs on Kubernetes as gangs of their true size.
#[derive(Parser)]
#[command(name = "batchgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what would happen to manifests or to a spark-submit command, with no cluster
    Explain(explain::Args),
    /// Run a Spark job on Slurm or HTCondor, from a login node
    Run(run::Args),
    /// Run the admission webhook, which marks and holds pods
    Webhook(serve::WebhookArgs),
    /// Run the controller, which reserves quota and releases pods
    Controller(serve::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Explain(args) => explain::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Webhook(args) => serve::webhook(args).map(|()| ExitCode::SUCCESS),
        Command::Controller(args) => serve::controller(args).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprintln!("batchgate: {error:#}");
        ExitCode::from(2)
    })
}
