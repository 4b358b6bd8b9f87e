//! A gang's place among all the others. Every check, `status` and the forecast go by it.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The lower rank goes first: the higher priority, and among equals the job that began to wait first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    priority: Reverse<i64>,
    pub since: Timestamp,
    /// Kubernetes keeps whole seconds. This is the resourceVersion at which the job was first seen.
    tiebreak: u64,
}

impl Rank {
    pub fn new(priority: i64, (since, tiebreak): (Timestamp, u64)) -> Self {
        Self { priority: Reverse(priority), since, tiebreak }
    }

    pub fn priority(self) -> i64 {
        self.priority.0
    }

    pub fn tiebreak(self) -> u64 {
        self.tiebreak
    }

    pub fn waiting_since(self, since: Timestamp) -> Self {
        Self { since, ..self }
    }

    pub fn with_priority(self, priority: i64) -> Self {
        Self { priority: Reverse(priority), ..self }
    }
}
