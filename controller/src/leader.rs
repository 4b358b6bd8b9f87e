//! Elects one controller through a Lease, every write to which is conditional.
//!
//! No clocks are compared: a Lease has run out once a candidate has seen it unchanged for long enough.

use std::{future::poll_fn, task::Poll, time::Duration};

use anyhow::Result;
use batchgate_api::{Api, kinds};
use batchgate_model::{names, object::text};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::metrics;

/// For how long others respect a renewal, and for how long the leader acts on one.
const RESPECTED: Duration = Duration::from_secs(12);
const TRUSTED: Duration = Duration::from_secs(9);
const RENEW: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_secs(1);
const ATTEMPT: Duration = Duration::from_secs(3);

/// Runs `work` whenever this process leads, and drops it the moment that is in doubt. At `stop` it
/// hands the Lease back. A process with its predecessor's `identity` takes over from it at once.
/// `campaigns` is called whenever the Lease could be reached.
pub async fn lead(
    api: &Api,
    namespace: &str,
    identity: &str,
    campaigns: impl Fn(),
    work: impl AsyncFn() -> Result<()>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut candidate = Candidate { api, namespace, identity, seen: None };
    let (renewed, term) = watch::channel(None);
    let result = tokio::select! {
        never = candidate.campaign(renewed, campaigns) => never,
        result = serve_terms(term, work) => result,
        () = stop => Ok(()),
    };
    let _ = timeout(ATTEMPT, candidate.resign()).await;
    result
}

/// `term` is the moment until which this process may act.
async fn serve_terms(
    mut term: watch::Receiver<Option<Instant>>,
    work: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let holds = |term: &Option<Instant>| term.is_some_and(|end| Instant::now() < end);
    loop {
        term.wait_for(holds).await?;
        tracing::info!("leading");
        let leading = metrics::Counted::new(metrics::LEADER.clone());
        let mut working = Box::pin(work());
        // Checked before each step, so that a process that was paused takes none when it wakes. The
        // campaign runs in this same task, and wakes it.
        let outcome = poll_fn(|context| match holds(&term.borrow()) {
            true => working.as_mut().poll(context).map(Some),
            false => Poll::Ready(None),
        });
        let outcome = outcome.await;
        drop((working, leading));
        match outcome {
            None => tracing::warn!("no longer leading"),
            Some(Err(error)) if error.downcast_ref().is_some_and(batchgate_api::Error::is_passing) => {
                tracing::warn!("starting again: {error:#}");
                sleep(POLL).await;
            }
            Some(result) => return result,
        }
    }
}

struct Candidate<'a> {
    api: &'a Api,
    namespace: &'a str,
    identity: &'a str,
    /// The Lease's last version, and when that was first seen.
    seen: Option<(Value, Instant)>,
}

impl Candidate<'_> {
    async fn campaign(&mut self, term: watch::Sender<Option<Instant>>, campaigns: impl Fn()) -> Result<()> {
        loop {
            let start = Instant::now();
            let leads = match timeout(ATTEMPT, self.claim()).await {
                Ok(Ok(leads)) => {
                    campaigns();
                    term.send_replace(leads.then(|| start + TRUSTED));
                    leads
                }
                Ok(Err(error)) if error.is_conflict() => false,
                failed => {
                    let why = failed
                        .ok()
                        .and_then(Result::err)
                        .map_or("no answer".to_owned(), |error| error.to_string());
                    tracing::warn!("Lease {}/{}: {why}", self.namespace, names::LEASE);
                    false
                }
            };
            sleep(if leads { RENEW } else { POLL }).await;
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn claim(&mut self) -> batchgate_api::Result<bool> {
        let lease = self.api.get(kinds::LEASE, self.namespace, names::LEASE).await?;
        // One that is deleted stays with its holder, who may not have noticed.
        let last = lease.clone().or(self.seen.as_ref().map(|(last, _)| last.clone())).unwrap_or_default();
        let seen = self.seen.take().filter(|(seen, _)| *seen == last).unwrap_or((last, Instant::now()));
        let (last, since) = self.seen.insert(seen);
        if !may_take(&last["spec"], self.identity, since.elapsed()) {
            return Ok(false);
        }
        let metadata = json!({"name": names::LEASE, "namespace": self.namespace});
        let mut next = lease.unwrap_or_else(
            || json!({"apiVersion": kinds::LEASE.api_version, "kind": "Lease", "metadata": metadata}),
        );
        next["spec"] = held_by(&last["spec"], self.identity, &json!(MicroTime(Timestamp::now())));
        self.api.store(kinds::LEASE, &next).await?;
        Ok(true)
    }

    async fn resign(&self) -> batchgate_api::Result<()> {
        let lease = self.api.get(kinds::LEASE, self.namespace, names::LEASE).await?;
        if let Some(mut lease) = lease.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
            lease["spec"]["holderIdentity"].take();
            self.api.store(kinds::LEASE, &lease).await?;
        }
        Ok(())
    }
}

fn may_take(spec: &Value, identity: &str, unchanged_for: Duration) -> bool {
    let respected = spec["leaseDurationSeconds"].as_u64().map_or(RESPECTED, Duration::from_secs);
    [identity, ""].contains(&text(&spec["holderIdentity"])) || unchanged_for >= respected
}

fn held_by(spec: &Value, identity: &str, now: &Value) -> Value {
    let is_renewal = spec["holderIdentity"] == identity;
    json!({
        "holderIdentity": identity,
        "leaseDurationSeconds": RESPECTED.as_secs(),
        "acquireTime": if is_renewal { &spec["acquireTime"] } else { now },
        "renewTime": now,
        "leaseTransitions": spec["leaseTransitions"].as_i64().map_or(0, |count| count + i64::from(!is_renewal)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_after_its_holder_has_stopped_acting_on_it() {
        let held = held_by(&Value::Null, "a", &Value::Null);
        for (spec, identity, unchanged_for, taken) in [
            (&Value::Null, "b", Duration::ZERO, true),
            (&held, "a", Duration::ZERO, true),
            (&held, "b", TRUSTED, false),
            (&held, "b", RESPECTED, true),
        ] {
            assert_eq!(may_take(spec, identity, unchanged_for), taken, "{identity} after {unchanged_for:?}");
        }
    }
}
