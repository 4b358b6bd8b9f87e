//! What a process has used, as the kernel counts it, and the sums that are made of it.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

/// In user and kernel mode, of all its threads.
pub fn cpu_seconds(pid: u32) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid as i32));
    Duration::from(clock.and_then(nix::time::clock_gettime).expect("the process runs")).as_secs_f64()
}

/// In user and kernel mode, of all the programs that this one has run to their end.
pub fn cpu_of_ended_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("the kernel counts it");
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

pub fn mebibytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process runs");
    batchgate_tests::mebibytes_in(&status, field)
}

/// In milliseconds, by nearest rank.
pub fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
}

pub fn median_seconds(mut times: Vec<Duration>) -> f64 {
    percentile(&mut times, 50) / 1000.0
}

/// Calls `work` on each number, from eight threads.
pub fn in_parallel(numbers: std::ops::Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(numbers.start);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < numbers.end);
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| std::iter::from_fn(take).for_each(&work)))
    });
}
