//! The releases that today's batchgate must be able to take over from.

use std::{fs, path::PathBuf};

use batchgate_tests::repository;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V0_1,
    V0_2,
}

impl Release {
    pub const ALL: [Self; 2] = [Self::V0_1, Self::V0_2];
    pub const LATEST: Self = Self::V0_2;

    pub fn version(self) -> &'static str {
        match self {
            Self::V0_1 => "0.1.0",
            Self::V0_2 => "0.2.0",
        }
    }

    /// As in the Makefile's `RELEASES`.
    fn commit(self) -> &'static str {
        match self {
            Self::V0_1 => "07880c12327775252a2fa0d0418e72b13e87de6a",
            Self::V0_2 => "4f9bdf6cc6d3b450260146554ffacf8edb4aa4ca",
        }
    }

    /// The folder with its binary and its manifests.
    pub fn build(self) -> PathBuf {
        let folder = repository().join("target/released").join(self.commit());
        assert!(folder.exists(), "{} is missing: run `make test-upgrade`", folder.display());
        folder
    }

    /// The file with the objects that it stored.
    pub fn recording(self) -> PathBuf {
        self.cases().join("objects.jsonl")
    }

    /// A config file that was written for it.
    pub fn config(self) -> String {
        fs::read_to_string(self.cases().join("config.yaml")).expect("the config can be read")
    }

    fn cases(self) -> PathBuf {
        repository().join("tests/cases/released").join(self.version())
    }
}
