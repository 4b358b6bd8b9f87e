//! Load on the webhook: admissions that never pause, and floods of large reviews.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::Cluster;

impl Cluster {
    /// Runs `change` while admissions never pause. Returns those that failed.
    pub fn failures_during(&self, change: impl FnOnce() + Send) -> Vec<String> {
        let done = AtomicBool::new(false);
        let admit = || {
            let outcomes: Vec<_> =
                std::iter::from_fn(|| (!done.load(Ordering::Relaxed)).then(|| self.probe())).collect();
            assert!(outcomes.len() > 20);
            outcomes.into_iter().filter_map(Result::err)
        };
        std::thread::scope(|scope| {
            let load = [(); 3].map(|()| scope.spawn(admit));
            let changed = scope.spawn(change).join();
            done.store(true, Ordering::Relaxed);
            changed.expect("the change is made");
            load.into_iter().flat_map(|thread| thread.join().expect("admissions are made")).collect()
        })
    }
}

/// The review of a driver that has `bytes` of this JSON, again and again, in a list that the webhook parses.
pub fn padded_review(item: &str, bytes: usize) -> String {
    let mut driver = crate::spark::driver_pod("probe", "large");
    driver["spec"]["padding"] = "PADDING".into();
    let review = json!({"request": {"uid": "1", "namespace": "probe", "dryRun": true, "object": driver}});
    let padding = vec![item; bytes / (item.len() + 1)].join(",");
    review.to_string().replace(r#""PADDING""#, &format!("[{padding}]"))
}
