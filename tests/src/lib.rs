//! The local cluster: a real control plane and the real batchgate on loopback, with no root.
//!
//! The one stand-in is the node. This is test code, so a failure is a panic that says what failed.

pub mod account;
pub mod airflow;
pub mod apache;
pub mod argo_cd;
pub mod autoscalers;
pub mod burst;
pub mod cert_manager;
mod client;
mod cluster;
pub mod connect;
mod control_plane;
mod crds;
pub mod https;
mod installation;
pub mod job;
pub mod kinds;
pub mod load;
pub mod mesh;
mod node;
pub mod peers;
pub mod playing;
mod ports;
mod process;
pub mod prometheus_operator;
pub mod ray;
mod replica;
mod rights;
mod route;
mod service;
pub mod spark;
mod spark_pod;
pub mod team;
pub mod unreliable;
pub mod walk;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

pub use client::Client;
pub use cluster::{CONFIG_LOADED, Cluster, binary, succeeded};
pub use ports::free_port;
pub use process::{Process, interrupted, mebibytes_in};
pub use replica::{Component, Replica};
pub use route::Route;

const PATIENCE: Duration = Duration::from_secs(60);

/// One test's panic does not fail the others that share its cluster.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the workspace")
}

/// A path under the folder that `make tools` fills. `$BATCHGATE_SPARK` can name another Spark.
pub fn tool(path: &str) -> PathBuf {
    let other_spark = || {
        Some(
            PathBuf::from(std::env::var_os("BATCHGATE_SPARK")?)
                .join(Path::new(path).strip_prefix("spark").ok()?),
        )
    };
    let path = other_spark().unwrap_or_else(|| repository().join(".tools").join(path));
    assert!(path.exists(), "{} is missing: run `make tools`", path.display());
    path
}

/// The folder with the upstream projects' CRDs and samples, if there is one.
pub fn upstream() -> Option<PathBuf> {
    std::env::var_os("BATCHGATE_UPSTREAM").map(|path| repository().join(path))
}

#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe)
}

#[track_caller]
pub fn within<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < patience, "gave up after {patience:?} waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500)),
        );
    }
}

/// Gives the controller ample time to do the wrong thing.
#[track_caller]
pub fn stays(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..10 {
        assert!(holds(), "it should stay true that {what}");
        std::thread::sleep(Duration::from_millis(150));
    }
}
