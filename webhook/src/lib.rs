//! The admission webhook: an AdmissionReview in, a patch or a refusal out. All that it writes
//! while it answers is an Event, and none for a dry run.

mod conf_map;
mod edit;
mod hpc;
mod jobs;
mod others;
mod ray;
mod review;
mod spark;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::{get, post},
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::kueue,
    config::Config,
    marks::Marks,
    names,
    notice::Notice,
    object::{self, Reference},
};
use review::{Request, Review, respond};
use serde_json::Value;
use tokio::sync::watch;

/// An UPDATE review holds two objects of up to 3 MiB each.
const MAX_REVIEW: usize = 7 << 20;
const CERTIFICATE_CHECK: Duration = Duration::from_secs(10);
const DRAIN: Duration = Duration::from_secs(10);

struct Webhook {
    api: Api,
    config: watch::Receiver<Arc<Config>>,
    drivers: spark::Drivers,
}

/// Serves until `stop`, then finishes the reviews under way. `namespace` is batchgate's own.
pub async fn run(
    api: Api,
    namespace: &str,
    listen: SocketAddr,
    config: watch::Receiver<Arc<Config>>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let tls = tokio::select! {
        config = certificates(&api, namespace) => RustlsConfig::from_config(config),
        () = &mut stop => return Ok(()),
    };
    let handle = Handle::new();
    let webhook = Arc::new(Webhook { api: api.clone(), config, drivers: spark::Drivers::default() });
    let server = axum_server::bind(listen)
        .acceptor(RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor::new()))
        .first_request_timeout(Duration::from_secs(10))
        .handle(handle.clone())
        .serve(routes().with_state(webhook).into_make_service());
    let renew = async {
        loop {
            tokio::time::sleep(CERTIFICATE_CHECK).await;
            tls.reload_from_config(certificates(&api, namespace).await);
        }
    };
    let drain = async {
        stop.await;
        handle.graceful_shutdown(Some(DRAIN));
        std::future::pending().await
    };
    tracing::info!(%listen, "serving");
    tokio::select! {
        served = server => served.with_context(|| format!("listening on {listen}")),
        never = renew => never,
        never = drain => never,
    }
}

async fn certificates(api: &Api, namespace: &str) -> Arc<rustls::ServerConfig> {
    loop {
        match batchgate_certs::refresh(api, namespace).await {
            Ok(config) => return config,
            Err(error) => tracing::warn!("cannot refresh the certificates: {error:#}"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn routes() -> Router<Arc<Webhook>> {
    macro_rules! review {
        ($decide:path) => {
            post(async |State(webhook): State<Arc<Webhook>>, Json(Review { request })| {
                respond(&request, $decide(&webhook, &request).await)
            })
        };
    }
    Router::new()
        .route("/mutate/spark-pod", review!(spark::pod))
        .route("/mutate/spark-conf-map", review!(conf_map::admit))
        .route("/mutate/spark-pod-group", review!(others::operators_pod_group))
        .route("/mutate/ray-pod", review!(ray::pod))
        .route("/mutate/ray-submitter-job", review!(ray::submitter_job))
        .route("/mutate/hpc", review!(hpc::admit))
        .route("/validate/job", review!(jobs::validate))
        .route("/healthz", get("ok"))
        .layer(DefaultBodyLimit::max(MAX_REVIEW))
}

impl Webhook {
    /// Read afresh for each job, so a label counts from the moment it is set.
    async fn namespace(&self, request: &Request) -> batchgate_api::Result<Value> {
        Ok(self.api.get(kinds::NAMESPACE, "", &request.namespace).await?.unwrap_or_default())
    }

    fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    async fn owning_pod(&self, request: &Request) -> batchgate_api::Result<Option<Value>> {
        match object::controller(&request.object).filter(|owner| owner["kind"] == "Pod") {
            Some(owner) => self.api.follow(&request.namespace, &Reference::from_owner(owner)).await,
            None => Ok(None),
        }
    }

    /// Pods that return to an evicted gang go where its Workload is, whatever the labels say by now.
    async fn returning(&self, request: &Request, mut marks: Marks) -> batchgate_api::Result<Marks> {
        let workloads =
            self.api.workloads(&request.namespace, &format!("{}={}", names::GANG, marks.gang)).await?;
        let waiting = workloads
            .iter()
            .find(|workload| kueue::was_evicted(workload) && !kueue::holds(workload, "Finished"));
        if let Some(Marks { route, .. }) = waiting.and_then(Marks::read) {
            (marks.route.backend, marks.route.queue) = (route.backend, route.queue);
        }
        Ok(marks)
    }

    /// A job is not refused for want of an Event.
    async fn tell(&self, request: &Request, job: &Reference, notice: &Notice) {
        if !request.dry_run
            && let Err(error) = self.api.tell(&request.namespace, job, notice, &notice.note).await
        {
            tracing::warn!("cannot write an Event: {error}");
        }
    }
}
