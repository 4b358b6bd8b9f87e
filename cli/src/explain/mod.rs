//! `batchgate explain`: the webhook's verdict and the controller's reservation, offline.

mod entry;
pub mod input;
mod manifests;
mod text;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use batchgate_hpc::Job;
use batchgate_model::{
    config::{Config, Scheduler},
    fault::Problem,
    kind::spark::Version,
    names,
    object::Reference,
    policy::Policy,
    queue::Backend,
};
use clap::ArgGroup;
use entry::{Entry, Verdict};
use serde_json::{Value, json};

use crate::{
    config_file,
    output::{self, Format},
};

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("input").required(true).args(["files", "command"])),
    after_help = "Exits 0; 1 if a job is rejected; 2 if the input cannot be read."
)]
pub struct Args {
    /// A manifest, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace's batchgate.io/backend label: kueue, volcano, builtin, slurm or htcondor
    #[arg(long, default_value = "kueue", value_parser = backend)]
    backend: &'static str,
    /// The namespace's batchgate.io/queue label
    #[arg(long)]
    queue: Option<String>,
    /// The job's own batchgate.io/rapids label: a profile's name, or off
    #[arg(long, value_name = "PROFILE")]
    rapids: Option<String>,
    /// batchgate's config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The version of Spark that would run the command line [default: 4.0]
    #[arg(long, value_name = "VERSION", value_parser = parse::<Version>, conflicts_with = "files")]
    spark_version: Option<Version>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// A spark-submit command line, taken to be in cluster mode
    #[arg(last = true, value_name = "spark-submit ARGS")]
    command: Vec<String>,
}

pub fn parse<T: std::str::FromStr<Err = Problem>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|Problem { why, fix }| format!("{why}; {fix}"))
}

fn backend(text: &str) -> Result<&'static str, String> {
    text.parse().map(Scheduler::name).or_else(|_| parse(text).map(Backend::name))
}

/// The cluster that the flags describe.
pub struct Setting {
    namespace: Value,
    config: Config,
    /// Without a config file the built-in queues and the sites are unknown.
    knows_queues: bool,
    rapids: Option<String>,
}

impl Setting {
    pub fn new(
        backend: &str,
        queue: Option<&str>,
        rapids: Option<&str>,
        config: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self {
            namespace: json!({"metadata": {"labels": {names::BACKEND: backend, names::QUEUE: queue}}}),
            config: config_file::load(config)?,
            knows_queues: config.is_some(),
            rapids: rapids.map(str::to_owned),
        })
    }

    fn scheduler(&self) -> Option<Scheduler> {
        Scheduler::of(&self.namespace)
    }

    pub fn policy(&self) -> Policy<'_> {
        Policy { rapids: self.rapids.as_deref(), ..Policy::new(&self.namespace, &self.config) }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let setting =
        Setting::new(args.backend, args.queue.as_deref(), args.rapids.as_deref(), args.config.as_deref())?;
    let (entries, unreadable) = if args.files.is_empty() {
        (vec![command(args, &setting)?], Vec::new())
    } else {
        let (objects, unreadable) = input::read_all(&args.files);
        (manifests::explain(&objects, &setting), unreadable)
    };
    if !entries.is_empty() || unreadable.is_empty() {
        output::print(&args.output.render(&entries, || text::render(&entries))?)?;
    }
    for error in &unreadable {
        eprintln!("batchgate: {error:#}");
    }
    let rejected = entries.iter().any(|entry| entry.verdict == Verdict::Rejected);
    Ok(ExitCode::from(if unreadable.is_empty() { u8::from(rejected) } else { 2 }))
}

fn command(args: &Args, setting: &Setting) -> Result<Entry> {
    let command = input::command(&args.command)?;
    let (policy, version) = (setting.policy(), args.spark_version.unwrap_or(Version::ASSUMED));
    let job = Reference::to(&json!({"kind": "spark-submit", "metadata": {"name": command.name}}));
    Ok(match setting.scheduler() {
        Some(scheduler) => Entry::in_allocation(
            &command.namespace,
            &job,
            Job::of_command(policy, scheduler, &command, version),
        ),
        None => {
            let assessment = policy.assess_with(|context, faults| command.read(version, context, faults));
            Entry::new(&command.namespace, job, assessment, setting)
        }
    })
}
