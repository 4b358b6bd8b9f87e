//! The routes, and the limits on what is sent to them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use batchgate_model::{names, object};
use tokio::sync::Semaphore;

use crate::{
    Webhook, conf_map, hpc, jobs,
    metrics::{self, Outcome},
    quota, ray, report,
    review::{Allowed, Denied, Request, Verdict, patch, respond},
    skim, spark, volcano,
};

/// An UPDATE review holds two objects of up to 3 MiB each.
const MAX_MEBIBYTES: usize = 7;
const TIME_TO_SEND: Duration = Duration::from_secs(10);
/// Parsed, a review can take many times its size, so the large ones take turns.
const LARGE: usize = 256 << 10;
static LARGE_REVIEW: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy)]
enum Subject {
    SparkPod,
    ConfMap,
    PodGroup,
    RayPod,
    SubmitterJob,
    Hpc,
    JobToPark,
    Job,
}

/// Nearly every review is of an executor that only needs its driver's marks, and none of these parts.
const UNREAD_OF_AN_EXECUTOR: [&str; 13] = [
    "managedFields",
    "containers",
    "initContainers",
    "volumes",
    "tolerations",
    "affinity",
    "securityContext",
    "kind",
    "resource",
    "requestKind",
    "requestResource",
    "userInfo",
    "options",
];

impl Subject {
    /// The lists and mappings that the parser skips, in each reading of a review. A review is read again if
    /// its handler needs more, or if its patch comes near a part that was skipped.
    fn readings(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::SparkPod => &[&UNREAD_OF_AN_EXECUTOR, &["managedFields"], &[]],
            _ => &[&["managedFields"], &[]],
        }
    }
}

const ROUTES: [(&str, Subject); 8] = [
    ("/mutate/spark-pod", Subject::SparkPod),
    ("/mutate/spark-conf-map", Subject::ConfMap),
    ("/mutate/spark-pod-group", Subject::PodGroup),
    ("/mutate/ray-pod", Subject::RayPod),
    ("/mutate/ray-submitter-job", Subject::SubmitterJob),
    ("/mutate/hpc", Subject::Hpc),
    ("/mutate/job", Subject::JobToPark),
    ("/validate/job", Subject::Job),
];

async fn decide(subject: Subject, webhook: &Webhook, request: &Request) -> Verdict {
    match subject {
        // The controller's question is what the other webhooks add.
        _ if request.dry_run && object::annotation(&request.object, names::PROBE).is_some() => {
            Ok(Allowed::default())
        }
        Subject::SparkPod => spark::pod(webhook, request).await,
        Subject::ConfMap => conf_map::admit(webhook, request).await,
        Subject::PodGroup => volcano::operators_pod_group(webhook, request).await,
        Subject::RayPod => ray::pod(webhook, request).await,
        Subject::SubmitterJob => ray::submitter_job(webhook, request).await,
        Subject::Hpc => hpc::admit(webhook, request).await,
        Subject::JobToPark => quota::park(webhook, request).await,
        Subject::Job => jobs::validate(webhook, request).await,
    }
}

/// Each route twice: under `/report` it only says what it would do.
pub fn all() -> Router<Arc<Webhook>> {
    let mut router = Router::new();
    for (path, subject) in ROUTES {
        for (path, only_reports) in [(path.to_owned(), false), (format!("/report{path}"), true)] {
            let meter = Arc::new(metrics::Route::new(&path));
            let handle = async move |State(webhook): State<Arc<Webhook>>, body: Body| {
                let start = Instant::now();
                let answer = answer(subject, only_reports, &webhook, body).await;
                let (outcome, response) =
                    answer.unwrap_or_else(|why| (Outcome::Unreadable, why.into_response()));
                meter.record(outcome, start.elapsed());
                response
            };
            router = router.route(&path, post(handle));
        }
    }
    router
}

async fn answer(
    subject: Subject,
    only_reports: bool,
    webhook: &Webhook,
    body: Body,
) -> Result<(Outcome, Response), (StatusCode, String)> {
    let body = tokio::time::timeout(TIME_TO_SEND, axum::body::to_bytes(body, MAX_MEBIBYTES << 20)).await;
    let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, format!("a review must arrive within {TIME_TO_SEND:?}"));
    let too_large = |_| {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("a review must be whole, and at most {MAX_MEBIBYTES} MiB"))
    };
    let body = body.map_err(too_slow)?.map_err(too_large)?;
    let _turn = if body.len() > LARGE { LARGE_REVIEW.acquire().await.ok() } else { None };

    let mut readings = subject.readings().iter();
    loop {
        let unread = readings.next().copied().unwrap_or_default();
        let (mut request, is_whole) =
            Request::parse(&body, unread).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        request.only_reports = only_reports;
        let verdict = if is_whole { decide(subject, webhook, &request).await } else { Err(Denied::TooDeep) };
        if matches!(verdict, Err(Denied::Skimmed)) {
            continue;
        }
        let verdict =
            if only_reports { Ok(report::instead_of(verdict, webhook, &request).await) } else { verdict };
        let patch = patch(&request, &verdict);
        if unread.is_empty() || !skim::could_harm(&patch, &request.object) {
            let (outcome, review) = respond(&request, verdict, &patch);
            return Ok((outcome, review.into_response()));
        }
    }
}
