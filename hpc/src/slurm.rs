//! Slurm's words: one heterogeneous job, whose two parts are the head and the workers.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    job::{Job, Task},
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
    let size = |task: Task, count: u32| {
        let gpus = if task.gpus > 0 { format!(" --gpus-per-task={}", task.gpus) } else { String::new() };
        format!("--ntasks={count} --cpus-per-task={}{gpus}", task.cores)
    };
    let mut shared = format!("--job-name={name} --hold --no-requeue");
    shared.extend(job.named_queue().map(|queue| format!(" --partition={queue}")));
    shared.extend(place.account.iter().map(|account| format!(" --account={account}")));
    shared.extend(place.time_limit_minutes.map(|minutes| format!(" --time={minutes}")));
    let part = |task: Task, count: u32| {
        let memory = task.mebibytes / u64::from(task.cores);
        format!("#SBATCH {shared}\n#SBATCH {} --mem-per-cpu={memory}M", size(task, count))
    };
    format!(
        "#!/usr/bin/env bash\n\
         #SBATCH --output=launch.log --open-mode=append --export=ALL\n\
         {}\n\
         #SBATCH hetjob\n\
         {}\n\
         (srun --het-group=1 {} --mpi=none --wait=0 --kill-on-bad-exit=0 bash launch.sh worker; : >lost) &\n\
         exec bash launch.sh head\n",
        part(job.head, 1),
        part(job.worker, job.workers),
        size(job.worker, job.workers),
    )
}

/// Reads `squeue`, which has a line for each part of a job, the head first or not.
pub fn jobs(listing: &str) -> Result<Vec<BatchJob>> {
    let mut parts = BTreeMap::new();
    for line in listing.lines().filter(|line| !line.trim().is_empty()) {
        let (part, phase) = part(line).with_context(|| format!("squeue printed {line:?}"))?;
        parts.insert(part, phase);
    }
    let mut jobs: Vec<BatchJob> = Vec::new();
    for ((id, _), phase) in parts {
        let part = BatchJob { id, phase };
        match jobs.last_mut().filter(|head| head.id == id) {
            None => jobs.push(part),
            Some(head) if !head.is_live() && part.is_live() => head.phase = Phase::Stopping,
            Some(head) => match (&head.phase, &part.phase) {
                // Slurm checks the limit of each part, and cancels the other.
                (Phase::Killed(_), Phase::Killed(Outcome { code: TIMED_OUT, .. })) => *head = part,
                (Phase::Waiting(_), Phase::Held) => *head = part,
                (Phase::Waiting(_), Phase::Waiting(why)) if why != "None" => *head = part,
                _ => {}
            },
        }
    }
    Ok(jobs)
}

fn part(line: &str) -> Option<((u64, u32), Phase)> {
    let [id, state, status, reason, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
        return None;
    };
    let (id, offset) = id.split_once('+').unwrap_or((id, "0"));
    let killed = |why: &str| Phase::Killed(Outcome::failed(why));
    // `7:0`, or a raw wait status. It is 0 for a cancelled job too, so the state decides.
    let [.., code, signal] = match status.split_once(':') {
        Some((code, signal)) => [0, 0, code.parse().ok()?, signal.parse().ok()?],
        None => status.parse::<u32>().ok()?.to_be_bytes(),
    };
    let phase = match state {
        "PENDING" if reason == "JobHeldUser" => Phase::Held,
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
    Some(((id.parse().ok()?, offset.parse().ok()?), phase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_job_make_one_phase() {
        let timed_out = Phase::Killed(Outcome { code: TIMED_OUT, why: "it reached its time limit".into() });
        for (head, workers, want) in [
            ("PENDING|0|JobHeldUser", "PENDING|0|JobHeldUser", Phase::Held),
            ("PENDING|0|None", "PENDING|0|JobHeldUser", Phase::Held),
            ("PENDING|0|None", "PENDING|0|Resources", Phase::Waiting("Resources".into())),
            ("RUNNING|0|None", "RUNNING|0|None", Phase::Running),
            ("COMPLETED|0|None", "COMPLETING|0|None", Phase::Stopping),
            ("COMPLETED|0|None", "COMPLETED|0|None", Phase::Exited(0)),
            ("FAILED|7:0|NonZeroExitCode", "COMPLETED|0:0|None", Phase::Exited(7)),
            ("FAILED|1792|NonZeroExitCode", "COMPLETED|0|None", Phase::Exited(7)),
            ("CANCELLED|0|None", "COMPLETED|0|None", Phase::Killed(Outcome::failed("it was cancelled"))),
            ("CANCELLED|0|None", "TIMEOUT|0|TimeLimit", timed_out),
        ] {
            let listing = format!("12+1|{workers}|\n12+0|{head}|\n");
            assert_eq!(jobs(&listing).unwrap(), [BatchJob { id: 12, phase: want }], "{listing}");
        }
    }

    #[test]
    fn a_failure_with_no_code_is_no_success_and_a_strange_line_is_no_absence() {
        let [BatchJob { phase: Phase::Killed(outcome), .. }] =
            &jobs("3+0|FAILED|0:53|RaisedSignal|").unwrap()[..]
        else {
            panic!("it should have been killed");
        };
        assert!(outcome.code != 0 && outcome.why.contains("signal 53"), "{outcome:?}");
        assert!(jobs("JOBID STATE").unwrap_err().to_string().contains("JOBID STATE"));
    }
}
