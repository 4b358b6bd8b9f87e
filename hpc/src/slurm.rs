//! Slurm's words: one job, whose script is the head and whose one step is the workers.

use anyhow::{Context, Result};

use crate::{
    allocation::Allocation,
    job::Job,
    outcome::{BatchJob, Outcome, Phase, TIMED_OUT},
    submission::Place,
};

/// What `sbatch` says of a job that it will never take.
pub const REFUSALS: [&str; 9] = [
    "Invalid partition",
    "Invalid account",
    "Invalid generic resource",
    "Invalid qos",
    "Invalid Trackable RESource",
    "Requested node configuration is not available",
    "Requested time limit is invalid",
    "Memory specification can not be satisfied",
    "More processors requested than permitted",
];

pub fn script(job: &Job, place: &Place, name: &str) -> String {
    let Allocation { tasks, each } = job.allocation;
    let mut size = vec![format!("--ntasks={tasks}"), format!("--cpus-per-task={}", each.cores)];
    size.extend((each.gpus > 0).then(|| format!("--gpus-per-task={}", each.gpus)));
    let mut options = vec![format!("--job-name={name}")];
    options.extend(job.named_queue().map(|queue| format!("--partition={queue}")));
    options.extend(place.account.iter().map(|account| format!("--account={account}")));
    options.extend(place.time_limit_minutes.map(|minutes| format!("--time={minutes}")));
    options.extend(size.clone());
    // Tasks that share a node can have their memory counted only by the core.
    options.push(format!("--mem-per-cpu={}M", each.mebibytes / u64::from(each.cores)));
    options.push("--hold --no-requeue --export=ALL --output=launch.log --open-mode=append".to_owned());
    let options: String = options.iter().map(|option| format!("#SBATCH {option}\n")).collect();
    format!(
        "#!/usr/bin/env bash\n{options}\
         (srun {} --mpi=none --wait=0 --kill-on-bad-exit=0 bash launch.sh worker; : >lost) &\n\
         exec bash launch.sh head\n",
        size.join(" "),
    )
}

pub fn jobs(listing: &str) -> Result<Vec<BatchJob>> {
    let lines = listing.lines().filter(|line| !line.trim().is_empty());
    let jobs = lines.map(|line| job(line).with_context(|| format!("squeue printed {line:?}")));
    let mut jobs = jobs.collect::<Result<Vec<_>>>()?;
    jobs.sort_by_key(|job| job.id);
    Ok(jobs)
}

fn job(line: &str) -> Option<BatchJob> {
    let [id, state, status, reason, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
        return None;
    };
    let killed = |why: &str| Phase::Killed(Outcome::failed(why));
    // `7:0`, or a raw wait status. It is 0 for a cancelled job too, so the state decides.
    let [.., code, signal] = match status.split_once(':') {
        Some((code, signal)) => [0, 0, code.parse().ok()?, signal.parse().ok()?],
        None => status.parse::<u32>().ok()?.to_be_bytes(),
    };
    let phase = match state {
        "PENDING" if reason == "JobHeldUser" => Phase::Held,
        // Slurm refuses such a job at once, unless it is submitted held.
        "PENDING" if reason == "BadConstraints" => {
            Phase::Stuck("no nodes of the partition can hold its tasks (BadConstraints)".to_owned())
        }
        "PENDING" if reason == "None" => Phase::Waiting("Slurm has not looked at it yet".to_owned()),
        "PENDING" => Phase::Waiting(reason.to_owned()),
        "RUNNING" | "SIGNALING" | "RESIZING" => Phase::Running,
        "COMPLETING" | "STAGE_OUT" => Phase::Stopping,
        "COMPLETED" => Phase::Exited(0),
        "FAILED" if code != 0 => Phase::Exited(code),
        "FAILED" => killed(&format!("Slurm could not run it to its end ({reason}, signal {signal})")),
        "TIMEOUT" => Phase::Killed(Outcome { code: TIMED_OUT, why: "it reached its time limit".to_owned() }),
        "CANCELLED" => killed("it was cancelled"),
        "BOOT_FAIL" | "DEADLINE" | "NODE_FAIL" | "OUT_OF_MEMORY" | "PREEMPTED" | "REVOKED" => {
            killed(&format!("Slurm ended it as {state}"))
        }
        other => Phase::Waiting(other.to_owned()),
    };
    Some(BatchJob { id: id.parse().ok()?, phase })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_decides_and_a_failure_with_no_code_is_no_success() {
        let killed = |why| Phase::Killed(Outcome::failed(why));
        for (line, want) in [
            ("PENDING|0:0|JobHeldUser", Phase::Held),
            ("PENDING|0:0|JobHeldAdmin", Phase::Waiting("JobHeldAdmin".into())),
            ("COMPLETING|0:0|None", Phase::Stopping),
            ("COMPLETED|0:0|None", Phase::Exited(0)),
            ("FAILED|7:0|NonZeroExitCode", Phase::Exited(7)),
            ("FAILED|1792|NonZeroExitCode", Phase::Exited(7)),
            (
                "FAILED|0:53|RaisedSignal",
                killed("Slurm could not run it to its end (RaisedSignal, signal 53)"),
            ),
            ("CANCELLED|0:0|None", killed("it was cancelled")),
            ("NODE_FAIL|0:0|None", killed("Slurm ended it as NODE_FAIL")),
        ] {
            assert_eq!(jobs(&format!("12|{line}|\n")).unwrap(), [BatchJob { id: 12, phase: want }], "{line}");
        }
    }

    #[test]
    fn a_line_that_cannot_be_read_is_not_taken_for_an_absent_job() {
        assert!(jobs("JOBID STATE").unwrap_err().to_string().contains("JOBID STATE"));
    }
}
