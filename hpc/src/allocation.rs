//! What the scheduler is asked for: tasks of one size, which either scheduler starts together.
//!
//! Mixed sizes would waste less. But HTCondor does not start them, and Slurm starts the parts of a
//! heterogeneous job only on different nodes, so that on one node it would wait for ever.

use std::fmt;

use batchgate_model::gang::{
    quantity::Quantity,
    resources::{CPU, MEMORY, Resources},
};

/// For the master beside the driver and the worker beside each executor, which have heaps of 256 MiB.
const DAEMON_MIB: u64 = 384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub(crate) cores: u32,
    pub(crate) mebibytes: u64,
    pub(crate) gpus: u32,
}

impl Size {
    pub fn requests(self) -> Resources {
        let amounts = [
            (CPU, Quantity::units(self.cores.into())),
            (MEMORY, Quantity::mebibytes(self.mebibytes)),
            ("gpu", Quantity::units(self.gpus.into())),
        ];
        amounts.into_iter().filter(|(_, amount)| !amount.is_zero()).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allocation {
    pub(crate) tasks: u32,
    pub(crate) each: Size,
}

impl Allocation {
    pub(crate) fn new(driver: Size, executor: Size, executors: u32) -> Self {
        let (tasks, cores, mebibytes) = if executors == 0 {
            (1, driver.cores, driver.mebibytes)
        } else if driver.gpus == 0 && executor.gpus > 0 {
            // A task of its own would give the driver a GPU that it has no use for, so it joins the first executor.
            (executors, driver.cores + executor.cores, driver.mebibytes + executor.mebibytes + 2 * DAEMON_MIB)
        } else {
            (
                executors + 1,
                driver.cores.max(executor.cores),
                driver.mebibytes.max(executor.mebibytes) + DAEMON_MIB,
            )
        };
        let mebibytes = mebibytes.next_multiple_of(cores.into());
        Self { tasks, each: Size { cores, mebibytes, gpus: driver.gpus.max(executor.gpus) } }
    }

    pub fn requests(self) -> Resources {
        self.each.requests().times(self.tasks)
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the allocation is {} task(s), each of {}", self.tasks, self.each.requests())
    }
}
