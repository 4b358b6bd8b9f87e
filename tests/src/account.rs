//! The account that `with-schedulers.sh` makes for submitting to Slurm and HTCondor.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::Command,
};

pub const HOME: &str = "/home/spark";

/// A program with the environment of the account's login shell.
pub fn as_spark(program: &Path) -> Command {
    let home =
        fs::metadata(HOME).expect("the account exists only under `make test-hpc` and `make bench-slurm`");
    let mut command = Command::new("bash");
    command
        .uid(home.uid())
        .gid(home.gid())
        .env("HOME", HOME)
        .env("PRIVATE", "not-for-the-pool")
        .current_dir(HOME);
    command.args(["-l", "-c", "exec \"$@\"", "bash"]).arg(program);
    command
}
