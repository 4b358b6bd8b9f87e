//! The admission webhook: an AdmissionReview in, a patch or a refusal out. It writes nothing to
//! the cluster while it answers, so a dry run has no effect.

mod edit;
mod jobs;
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
use batchgate_api::Api;
use review::{Review, respond};

/// An UPDATE review holds two objects of up to 3 MiB each.
const MAX_REVIEW: usize = 7 << 20;
const CERTIFICATE_CHECK: Duration = Duration::from_secs(10);
const DRAIN: Duration = Duration::from_secs(10);

struct Webhook {
    api: Api,
    drivers: spark::Drivers,
}

/// Serves until `stop`, then finishes the reviews under way. `namespace` is batchgate's own.
pub async fn run(
    api: Api,
    namespace: &str,
    listen: SocketAddr,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let tls = tokio::select! {
        config = certificates(&api, namespace) => RustlsConfig::from_config(config),
        () = &mut stop => return Ok(()),
    };
    let handle = Handle::new();
    let webhook = Arc::new(Webhook { api: api.clone(), drivers: spark::Drivers::default() });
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
    type Shared = State<Arc<Webhook>>;
    let spark_pod = async |State(webhook): Shared, Json(Review { request })| {
        respond(&request, spark::pod(&webhook, &request).await)
    };
    let conf_map = async |State(webhook): Shared, Json(Review { request })| {
        respond(&request, spark::conf_map(&webhook, &request).await)
    };
    let job = async |State(webhook): Shared, Json(Review { request })| {
        respond(&request, jobs::validate(&webhook, &request).await)
    };
    Router::new()
        .route("/mutate/spark-pod", post(spark_pod))
        .route("/mutate/spark-conf-map", post(conf_map))
        .route("/validate/job", post(job))
        .route("/healthz", get("ok"))
        .layer(DefaultBodyLimit::max(MAX_REVIEW))
}

impl Webhook {
    /// Read afresh for each job, so a label counts from the moment it is set.
    async fn namespace(&self, request: &review::Request) -> batchgate_api::Result<serde_json::Value> {
        Ok(self.api.get(batchgate_api::kinds::NAMESPACE, "", &request.namespace).await?.unwrap_or_default())
    }
}
