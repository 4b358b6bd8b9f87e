//! `batchgate explain`: the webhook's verdict and the controller's reservation, offline.

mod entry;
mod input;
mod manifests;
mod text;

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use batchgate_model::{
    backend::Backend,
    config::Config,
    fault::Problem,
    job::Venue,
    names,
    object::Reference,
    spark::{Version, submit::Command},
};
use clap::{ArgGroup, ValueEnum};
use entry::{Entry, Verdict};
use serde_json::{Value, json};

use crate::config_file;

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("input").required(true).args(["files", "command"])),
    after_help = "Exits 0; 1 if a job is rejected; 2 if the input cannot be read."
)]
pub struct Args {
    /// A manifest, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace's batchgate.io/backend label: kueue, volcano or builtin
    #[arg(long, default_value = "kueue", value_parser = parse::<Backend>)]
    backend: Backend,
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

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

fn parse<T: std::str::FromStr<Err = Problem>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|Problem { why, fix }| format!("{why}; {fix}"))
}

/// The cluster that the flags describe.
struct Setting {
    namespace: Value,
    config: Config,
    /// Without a config file the built-in queues are unknown.
    knows_queues: bool,
    rapids: Option<String>,
}

impl Setting {
    fn venue(&self) -> Venue<'_> {
        Venue { rapids: self.rapids.as_deref(), ..Venue::new(&self.namespace, &self.config) }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let setting = Setting {
        namespace: json!({
            "metadata": {"labels": {names::BACKEND: args.backend.name(), names::QUEUE: args.queue}},
        }),
        config: config_file::load(args.config.as_deref())?,
        knows_queues: args.config.is_some(),
        rapids: args.rapids.clone(),
    };
    let (entries, unreadable) = if args.files.is_empty() {
        (vec![command(args, &setting)?], Vec::new())
    } else {
        let (objects, unreadable) = input::read_all(&args.files);
        (manifests::explain(&objects, &setting), unreadable)
    };
    if !entries.is_empty() || unreadable.is_empty() {
        print(&entries, args.output)?;
    }
    for error in &unreadable {
        eprintln!("batchgate: {error:#}");
    }
    let rejected = entries.iter().any(|entry| entry.verdict == Verdict::Rejected);
    Ok(ExitCode::from(if unreadable.is_empty() { u8::from(rejected) } else { 2 }))
}

fn command(args: &Args, setting: &Setting) -> Result<Entry> {
    let words = match args.command.split_first() {
        Some((program, words)) if program.ends_with("spark-submit") => words,
        _ => anyhow::bail!("what follows -- must start with spark-submit"),
    };
    let command = Command::parse(words, &input::ThisMachine)?;
    let assessment = setting.venue().assess_command(&command, args.spark_version.unwrap_or(Version::ASSUMED));
    let job = Reference::to(&json!({"kind": "spark-submit", "metadata": {"name": command.name}}));
    Ok(Entry::new(&command.namespace, job, assessment, setting))
}

fn print(entries: &[Entry], format: Format) -> Result<()> {
    let output = match format {
        Format::Text => text::render(entries),
        Format::Json => serde_json::to_string_pretty(entries)? + "\n",
        Format::Yaml => serde_saphyr::to_string(&entries)?,
    };
    match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
