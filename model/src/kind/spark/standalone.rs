//! A job as plain processes, for a backend that has no pods.

use super::{Job, pod::Kind, size};
use crate::fault::{Faults, Setting};

/// A driver or an executor, with the memory that its pod would have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub cores: u32,
    pub mebibytes: u64,
}

impl Job {
    /// Any fault in the sizes is reported by [`Job::gang`].
    pub fn process(&self, kind: Kind) -> Process {
        let conf = if kind == Kind::Driver { self.conf.clone() } else { self.conf_in_driver() };
        Process {
            cores: size::cores(&conf, kind, &Faults::default()).unwrap_or(1),
            mebibytes: size::memory(self, &conf, kind),
        }
    }

    /// In MiB.
    pub fn executor_heap(&self) -> u64 {
        size::executor_heap_and_usual_overhead(self, &self.conf_in_driver()).0
    }

    /// The whole conf, as the running driver sees it.
    pub fn settings(&self) -> Vec<(String, Setting)> {
        self.conf_in_driver()
            .with_prefix("")
            .map(|(key, setting)| (key.to_owned(), setting.clone()))
            .collect()
    }

    pub fn set(&mut self, key: &str, setting: Setting) {
        self.conf.set(key, setting);
    }
}
