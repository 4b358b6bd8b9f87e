//! Follows a walk-through of the manual on a local cluster, as its reader would.
//!
//! The page is the test: its files are saved, its commands are run, and each must print what the page
//! shows. With `RECORD=1`, an output that differs is written into the page instead.
//!
//! `status` orders jobs of the same second by name, so a page submits its jobs in alphabetical order.

mod cues;
mod output;
mod page;
mod players;
mod site;

use std::{
    fs,
    time::{Duration, Instant},
};

use page::{Command, Step};
pub use site::Site;

use crate::{PATIENCE, repository};

/// It starts from a cluster with no batchgate.
pub const FIRST_JOB: &str = "docs/getting-started/first-job.md";
/// It needs the real Kueue.
pub const ON_KUEUE: &str = "docs/tasks/share-a-cluster.md";
/// They need only batchgate and spark-operator, and can take turns on one cluster.
pub const TASKS: [&str; 7] = [
    "docs/tasks/choose-queue-sizes.md",
    "docs/tasks/why-is-my-job-waiting.md",
    "docs/tasks/daily-tasks.md",
    "docs/tasks/dynamic-allocation.md",
    "docs/tasks/quotas-and-mesh.md",
    "docs/tasks/gpus-with-rapids.md",
    "docs/tasks/airflow-and-argo-cd.md",
];

/// A recording takes an output that has not changed for this long, which lets a JVM start.
const SETTLED: Duration = Duration::from_secs(20);

/// `page` is relative to the repository.
pub fn is_walk_through(page: &str) -> bool {
    [FIRST_JOB, ON_KUEUE].contains(&page) || TASKS.contains(&page)
}

/// A file that the reader of a page saves.
pub fn file_in(page: &str, wanted: &str) -> String {
    let source = fs::read_to_string(repository().join(page)).expect("the page can be read");
    let is_it = |step| match step {
        Step::File { name, text } if name == wanted => Some(text),
        _ => None,
    };
    page::steps(&source).into_iter().find_map(is_it).expect("the page has that file")
}

impl Site {
    pub fn follow(&mut self, page: &str) {
        let (path, start) = (repository().join(page), Instant::now());
        let source = fs::read_to_string(&path).expect("the page can be read");
        let records = std::env::var_os("RECORD").is_some();
        let mut recorded: Vec<_> = source.lines().map(str::to_owned).collect();
        self.clear();
        for step in page::steps(&source) {
            match step {
                Step::File { name, text } => self.save(name, &text),
                Step::Cue(cue) => self.act_on(cue),
                Step::Command(command) => {
                    let (code, printed) = self.carry_out(&command, records);
                    println!("{:5.1?} $ {}", start.elapsed(), command.text);
                    let is_shown = output::matches(&command.shown, &printed);
                    assert!(
                        code == command.exit_code && (is_shown || records),
                        "{page}:{}\n$ {}\nThe page has exit code {} and:\n{}\nIt gave exit code {code} and:\n{printed}",
                        command.lines.start,
                        command.text,
                        command.exit_code,
                        command.shown,
                    );
                    if !is_shown {
                        // Earlier recordings have moved these lines.
                        let moved = |line: usize| line + recorded.len() - source.lines().count();
                        let lines = moved(command.lines.start)..moved(command.lines.end);
                        recorded.splice(lines, printed.lines().map(str::to_owned));
                        fs::write(&path, recorded.join("\n") + "\n").expect("the page can be written");
                    }
                }
            }
        }
    }

    /// A command that changes something runs once. One that only looks is repeated until it shows the
    /// state that the page describes, since the cluster takes a moment to get there.
    fn carry_out(&mut self, command: &Command, records: bool) -> (i32, String) {
        let mut last = self.shell(&command.text);
        if !command.only_looks() {
            self.catch_up();
            return last;
        }
        let (start, mut changed) = (Instant::now(), Instant::now());
        while (last.0 != command.exit_code || !output::matches(&command.shown, &last.1))
            && start.elapsed() < PATIENCE
            && !(records && changed.elapsed() > SETTLED)
        {
            self.play();
            std::thread::sleep(Duration::from_millis(150));
            let next = self.shell(&command.text);
            if !output::matches(&last.1, &next.1) {
                changed = Instant::now();
            }
            last = next;
        }
        last
    }
}
