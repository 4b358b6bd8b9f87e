//! A job asks for little more than it needs, and one that states no size fills the allocation around it.

use std::{path::Path, process::Command, time::Duration};

use batchgate_model::config::Scheduler;
use batchgate_tests::{account::as_spark, binary};

use crate::{
    run::{Run, finish, python_line, words},
    site::{Site, shell},
};

on_each_scheduler!(
    a_large_driver_with_small_executors_asks_for_little_more_than_it_needs,
    with_gpus_the_driver_is_paid_for_once,
    a_job_that_is_cancelled_just_as_it_starts_leaves_nothing,
);

/// With its daemon, the driver needs 3072 + 1228 + 384 MiB, and each executor 512 + 384 + 384.
const LARGE_DRIVER: &str = "--driver-memory 3g --num-executors 6";
const NEED_MIB: u64 = 4684 + 6 * 1280;

fn start(site: Site, name: &str, flags: &str, options: &str) -> Run {
    let mut run = Run::start(site, name, &words(&python_line(flags, options)));
    run.says("out", "up at");
    run
}

/// In MiB, of all that runs.
fn granted_memory(site: Site) -> u64 {
    let lines = shell(site.pick(
        "squeue --noheader --format='%C %m' | tr -d M",
        "condor_q -allusers -af MaxHosts RequestMemory",
    ));
    lines
        .lines()
        .map(|line| line.split(' ').map(|number| number.parse::<u64>().unwrap()).product::<u64>())
        .sum()
}

fn a_large_driver_with_small_executors_asks_for_little_more_than_it_needs(site: Site) {
    let run = start(site, "lopsided", site.pick("--queue pair", ""), LARGE_DRIVER);
    assert_eq!(site.queue(), site.pick("pair 1 4684M\npair 6 1280M\n", "undefined 2 4 6860\n"));
    assert!(granted_memory(site) * 5 <= NEED_MIB * 6, "{}", site.queue());
    finish(run, 6);
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn where_slurm_cannot_or_may_not_run_unlike_tasks_several_executors_share_one() {
    let site = Site::empty(Scheduler::Slurm);
    for (flags, is_told) in [("--queue main", true), ("--queue pair --equal-tasks", false)] {
        let run = start(site, "packed", flags, LARGE_DRIVER);
        assert!(
            site.queue().lines().count() == 1 && granted_memory(site) * 5 <= NEED_MIB * 6,
            "{}",
            site.queue()
        );
        assert_eq!(run.read("err").contains("cannot hold the job in its leanest form"), is_told);
        finish(run, 6);
        site.assert_clean();
        shell("rm /home/spark/go");
    }
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_heterogeneous_job_is_cancelled_whole() {
    let site = Site::empty(Scheduler::Slurm);
    let mut run = start(site, "both", "--queue pair", "--driver-memory 4g --num-executors 2");
    assert_eq!(site.queue().lines().count(), 2);
    run.interrupt();
    run.exits(130);
    site.assert_clean();
}

/// The GPUs are made up.
fn with_gpus_the_driver_is_paid_for_once(site: Site) {
    let options = "--driver-memory 4g --num-executors 2 --conf spark.executor.resource.gpu.amount=1 \
                   --conf spark.task.resource.gpu.amount=1";
    let run = start(site, "gpus", site.pick("--queue pair", ""), options);
    assert!(granted_memory(site) <= 6118 + 2 * 1280, "{}", site.queue());
    let output = finish(run, 2);
    // Executors that share a task tell its GPUs apart by their numbers.
    let devices = site.pick(r#""gpus": [["0"], ["0"]], "devices": ["0", "1"]"#, r#""gpus": [["0"], ["1"]]"#);
    let swapped = site.pick(r#""gpus": [["0"], ["0"]], "devices": ["1", "0"]"#, r#""gpus": [["1"], ["0"]]"#);
    assert!(output.contains(devices) || output.contains(swapped), "{output}");
    site.assert_clean();
}

fn a_job_that_is_cancelled_just_as_it_starts_leaves_nothing(site: Site) {
    for delay in [0, 60, 180, 500].map(Duration::from_millis) {
        let mut run = Run::start(site, "early", &words(&python_line("", "")));
        run.says("err", "submitted");
        let running =
            site.pick("squeue --noheader --states=running", "condor_q -allusers -run -af ClusterId");
        shell(&format!("timeout 60 bash -c 'until [[ $({running}) ]]; do sleep 0.02; done'"));
        std::thread::sleep(delay);
        run.interrupt();
        run.exits(130);
        site.assert_clean();
        shell("rm -r /home/spark/.batchgate/job-py-*");
    }
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn the_tasks_of_a_removed_job_stop_although_a_slow_htcondor_node_outlasts_its_queue_entry() {
    let site = Site::empty(Scheduler::HtCondor);
    let mut run = Run::start(site, "slow-node", &words(&python_line("", "")));
    run.says("out", "up at");
    let starters = shell("pgrep condor_starter").replace('\n', " ");
    shell(&format!("kill -STOP {starters}"));
    run.interrupt();
    let is_removed = || shell("condor_q -allusers -af JobStatus").trim() == "3";
    batchgate_tests::eventually("its removal", || is_removed().then_some(()));
    // The job stays in the queue for as long as its shadow does.
    shell(&format!("kill -KILL {}", shell("pgrep condor_shadow")));
    batchgate_tests::eventually("the queue to empty", || site.queue().is_empty().then_some(()));
    let left = shell("pgrep --euid spark --full launch.sh");
    shell(&format!("kill -CONT {starters}"));
    assert_ne!(left, "", "the tasks should have outlasted the job");
    run.exits(130);
    site.assert_clean();
}

/// Runs the command line inside an allocation that has these options.
fn inside(options: &str) -> Command {
    let mut salloc = as_spark(Path::new("salloc"));
    salloc.args(options.split(' ')).args(["srun", "--nodes=1", "--ntasks=1"]).arg(binary());
    salloc
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_command_with_no_number_of_executors_fills_the_allocation_around_it_and_takes_no_other() {
    let site = Site::empty(Scheduler::Slurm);
    let allocation = inside("--partition=pair --nodes=2 --ntasks-per-node=2 --cpus-per-task=2 --mem=4000");
    let mut run = Run::start_by(allocation, site, "filling", &words(&python_line("", "")));
    run.says("out", "up at");
    assert_eq!(
        run.says("err", "so it runs in the allocation of Slurm job ").split_once(' ').unwrap().1,
        "with 4 of cpu 2, memory 896Mi"
    );
    assert_eq!(site.queue(), "pair 8 4000M\n");
    finish(run, 4);
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_job_in_the_allocation_around_it_gives_its_exit_code() {
    let site = Site::empty(Scheduler::Slurm);
    let mut line = python_line("", "");
    *line.last_mut().unwrap() = "fail".to_owned();
    let allocation = inside("--ntasks=1 --cpus-per-task=2 --mem-per-cpu=1500");
    Run::start_by(allocation, site, "inside-fails", &words(&line)).exits(7);
    site.assert_clean();
}
