//! Completions, for a shell and for kubectl.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command};

use crate::output;

/// kubectl's last line: whether the shell may fall back to file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub fn script(shell: clap_complete::Shell, mut cli: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "batchgate", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|_| ExitCode::SUCCESS)
}

/// kubectl passes the words so far, of which the last is being typed.
pub fn for_kubectl(mut cli: Command) -> Result<ExitCode> {
    cli.build();
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let (typed, before) = words.split_last().map_or(("", &[][..]), |(typed, before)| (typed, before));
    let mut lines = candidates(&cli, before, typed);
    lines.retain(|candidate| candidate.starts_with(typed));
    lines.push(if lines.is_empty() { FILES } else { NO_FILES }.to_owned());
    output::print(&(lines.join("\n") + "\n")).map(|_| ExitCode::SUCCESS)
}

fn candidates(cli: &Command, before: &[String], typed: &str) -> Vec<String> {
    let Some(command) = before.first().and_then(|name| cli.find_subcommand(name)) else {
        return cli.get_subcommands().map(|command| command.get_name().to_owned()).collect();
    };
    let long = |flag: &Arg| flag.get_long().map(|name| format!("--{name}"));
    if typed.starts_with('-') {
        return command.get_arguments().filter_map(long).collect();
    }
    let is_last = |flag: &&Arg| {
        [long(flag), flag.get_short().map(|name| format!("-{name}"))].contains(&before.last().cloned())
    };
    let wanted = command.get_arguments().find(is_last).or(command.get_positionals().next());
    wanted.into_iter().flat_map(Arg::get_possible_values).map(|value| value.get_name().to_owned()).collect()
}
