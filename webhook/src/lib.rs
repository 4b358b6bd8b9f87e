//! The admission webhook: an AdmissionReview in, a patch or a refusal out. All that it writes
//! while it answers is an Event, and none for a dry run.

mod conf_map;
mod edit;
mod hpc;
mod jobs;
mod metrics;
mod others;
mod ray;
mod report;
mod review;
mod routes;
mod server;
mod spark;

use std::sync::Arc;

use batchgate_api::{Api, kinds};
use batchgate_model::{
    backend::kueue,
    config::Config,
    marks::Marks,
    names,
    notice::Notice,
    object::{self, Reference},
};
pub use metrics::register_metrics;
use review::Request;
use serde_json::Value;
pub use server::{Options, run};
use tokio::sync::watch;

struct Webhook {
    api: Api,
    config: watch::Receiver<Arc<Config>>,
    drivers: spark::Drivers,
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
            && request.only_reports == notice.reason.is_report()
            && let Err(error) = self.api.tell(&request.namespace, job, notice, &notice.note).await
        {
            tracing::warn!("cannot write an Event: {error}");
        }
    }
}
