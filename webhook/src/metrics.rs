//! The webhook's metrics. Every label comes from a closed set.

use std::{sync::LazyLock, time::Duration};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize> = [(&'static str, String); N];

pub static CERTIFICATE_EXPIRY: LazyLock<Gauge> = LazyLock::new(Gauge::default);
static REVIEWS: LazyLock<Family<Labels<2>, Counter>> = LazyLock::new(Family::default);
static DURATIONS: LazyLock<Family<Labels<1>, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 4.0, 9))));

pub fn register_metrics(registry: &mut Registry) {
    registry.register("reviews", "Admission reviews", REVIEWS.clone());
    registry.register("review_duration_seconds", "Time to answer a review", DURATIONS.clone());
    registry.register(
        "certificate_expiry_timestamp_seconds",
        "When the certificate that is being served ends",
        CERTIFICATE_EXPIRY.clone(),
    );
}

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    Allowed,
    Patched,
    Refused,
    /// Refused for want of an answer from the API server.
    Failed,
    Unreadable,
}

/// One route's series. They exist from the start, so that a rate sees the first of each.
pub struct Route {
    outcomes: [Counter; 5],
    duration: Histogram,
}

impl Route {
    pub fn new(path: &str) -> Self {
        use Outcome::{Allowed, Failed, Patched, Refused, Unreadable};
        let route = ("route", path.to_owned());
        let counter = |outcome| {
            REVIEWS.get_or_create_owned(&[route.clone(), ("outcome", format!("{outcome:?}").to_lowercase())])
        };
        Self {
            outcomes: [Allowed, Patched, Refused, Failed, Unreadable].map(counter),
            duration: DURATIONS.get_or_create_owned(&[route]),
        }
    }

    pub fn record(&self, outcome: Outcome, took: Duration) {
        self.outcomes[outcome as usize].inc();
        self.duration.observe(took.as_secs_f64());
    }
}
