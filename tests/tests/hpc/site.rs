//! The test site, as its own tools show it.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use batchgate_model::config::Scheduler;
use batchgate_tests::eventually;

/// The launcher gives the driver 10 s to stop, and then the workers as long.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Site(pub Scheduler);

/// What a command of root's prints.
pub fn shell(command: &str) -> String {
    String::from_utf8_lossy(&Command::new("bash").args(["-c", command]).output().unwrap().stdout).into_owned()
}

impl Site {
    /// Clears away what a failed test has left.
    pub fn empty(scheduler: Scheduler) -> Self {
        shell("scancel --user=spark; condor_rm spark; rm -f /home/spark/{go,runs}");
        shell("scontrol update PartitionName=main Default=YES");
        eventually("empty queues", || {
            Scheduler::ALL.iter().all(|one| Self(*one).queue().is_empty()).then_some(())
        });
        shell("find /tmp -mindepth 1 -maxdepth 1 -user spark -exec rm -r {} +");
        shell(
            "find /home/spark -name '*.properties' -delete -o -name environment -delete -o -name inherited -delete",
        );
        Self(scheduler)
    }

    pub fn pick<T>(self, slurm: T, htcondor: T) -> T {
        if self.0 == Scheduler::Slurm { slurm } else { htcondor }
    }

    /// A line for each job that has not ended: its queue and size.
    pub fn queue(self) -> String {
        shell(self.pick(
            "squeue --noheader --sort=i --format='%P %C %m'",
            "condor_q -allusers -af AcctGroup MaxHosts RequestCpus RequestMemory",
        ))
    }

    /// How many jobs with such a name the scheduler has ever taken.
    pub fn submissions(self, name: &str) -> usize {
        let all = shell(self.pick(
            "squeue --noheader --states=all --format=%j",
            "condor_q -allusers -af JobBatchName; condor_history -af JobBatchName",
        ));
        all.lines().filter(|line| line.starts_with(&format!("{name}-"))).count()
    }

    /// How many JVMs keep their blocks under this folder.
    pub fn block_folders(self, folder: &str) -> usize {
        shell(&format!("find {folder} -name 'blockmgr-*'")).lines().count()
    }

    /// No job, process, scratch folder or secret, and no sign that a job's text was executed.
    #[track_caller]
    pub fn assert_clean(self) {
        eventually("the queue to empty", || self.queue().is_empty().then_some(()));
        let find = || {
            shell(
                "pgrep --list-full --euid spark --runstates R,S,D,T 'java|python|sleep|srun';
             find /tmp /var/lib/condor/execute -mindepth 1 -maxdepth 1 -user spark ! -name 'hsperfdata_*';
             find /home/spark -name '*.properties' -o -name environment -o -name inherited -o -name executed;
             condor_history -long | grep not-for-the-pool",
            )
        };
        // A removed job leaves HTCondor's queue when its shadow exits, and a slow node may stop the tasks after that.
        let (emptied, mut left) = (Instant::now(), find());
        while !left.is_empty() && emptied.elapsed() < TIME_TO_STOP {
            println!("left after {:.1?}: {left:?}", emptied.elapsed());
            std::thread::sleep(Duration::from_millis(200));
            left = find();
        }
        assert_eq!(left, "", "these are left");
    }
}
