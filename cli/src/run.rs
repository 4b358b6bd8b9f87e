//! `batchgate run`: a Spark job on Slurm or HTCondor, from a login node.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this build cannot run jobs on Slurm or HTCondor")
}
