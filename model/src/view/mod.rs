//! Jobs and queues as people see them. `status`, `queues`, the web page and the metrics all read from here, so
//! they count the same gangs.

mod board;
mod census;
mod details;
mod endings;
mod forecast;
mod history;
mod job;
mod ledger;
mod line;
mod metrics;
mod passing;
mod published;
pub mod replay;
mod report;
mod snapshot;

pub use board::{Board, Queue, Report, Setting};
pub use census::{CENSUS_FROM, Census, Counts};
pub use details::{Details, Event};
pub use endings::{Endings, Kept, Shown};
pub use history::other_runs;
pub use job::{Job, Mode, Order, Range};
pub use metrics::{Counted, Measure, Metrics, Tally};
pub use published::Published;
pub use report::{Peak, as_member, reported, size_unqueued};
pub use snapshot::{Snapshot, State, Suspended};
