//! One reconcile of one gang: observe, decide, apply.

use batchgate_api::{Error, work::Failure};
use batchgate_model::{
    admission::{Demand, Standing},
    facts::Facts,
    gang::{
        Key,
        notice::{Notice, Reason},
        pods,
    },
    queue::{Action, Backend, Listing},
    reconcile::{self, Checks, Decision, Surroundings, decide, observe},
    record::Sighting,
    view::{Measure, Snapshot, Tally},
    write::Write,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{
    Controller, FACTS_LAST, Work,
    events::Announced,
    metrics::{self, Counted},
    publishing::Unpublished,
    usage::Part,
};

/// Fewer failures in a row than this are not worth the user's attention.
const FAILURES_TO_TELL: u32 = 5;

/// What is remembered of a gang between reconciles. Losing it repeats an Event and nothing worse.
#[derive(Default)]
pub struct Memory {
    announced: Announced,
    unpublished: Unpublished,
    failures: u32,
    /// Boxed, because only a gang that is admitted has any.
    checks: Option<Box<Checks>>,
    counted: Option<(&'static str, Tally, Counted)>,
    usage: [Part; 2],
    /// At the last reconcile, none of its pods was running.
    was_waiting: bool,
    /// If it has been parked, when it began to wait. Its pods are younger than that.
    parked_since: Option<Timestamp>,
}

pub async fn gang(controller: &Controller, key: &Key, kept: &mut Option<Memory>) -> Result<(), Failure> {
    let mut memory = kept.take().unwrap_or_default();
    let (config, now) = (controller.config(), Timestamp::now());
    let mut gang = controller.gang(key);
    let next_loss = gang.drop_lost_pods(now);
    let chose_room = controller.cache.chose_room(&key.namespace);
    let (no_checks, standing) = (Checks::default(), controller.admission.line().standing(key));
    let around = Surroundings {
        config: &config,
        now,
        is_enforced: chose_room.is_some(),
        chose_room: chose_room.flatten(),
        standing: &standing,
        checks: memory.checks.as_deref().unwrap_or(&no_checks),
    };

    let (mut decision, mut writes, result) = match observe_and_decide(controller, &gang, around).await {
        Ok(mut decision) => {
            let writes = decision.actions.iter().any(|action| !matches!(action, Action::Ledger(_)));
            let result = apply(controller, &mut decision).await;
            (Some(decision), writes, result)
        }
        Err(error) => (None, false, Err(error)),
    };
    post(controller, &gang, &standing, decision.as_ref());
    let mut sighting = Sighting::of(&gang).with(decision.as_ref());
    sighting.waits_since = sighting.waits_since.or(memory.parked_since);
    controller.census.count(controller, &gang, &sighting, now);
    controller.record.follow(controller, key, sighting);

    let backend =
        decision.as_ref().and_then(|decision| decision.backend).map_or(gang.backend_name(), Backend::name);
    memory.failures = if result.is_ok() { 0 } else { memory.failures + 1 };
    if let Some(error) = result.as_ref().err()
        && memory.failures >= FAILURES_TO_TELL
    {
        let decision =
            decision.get_or_insert_with(|| Decision { job: gang.job(None), ..Decision::default() });
        decision.tell(Notice::stalled(&error.to_string()));
        writes = false;
    }
    // What an earlier controller has published stands until this one's first round.
    let awaits_a_round = |decision: &Decision| {
        standing.answer.is_none() && decision.demand.as_ref().is_some_and(Demand::is_checked)
    };
    if let Some(decision) = decision.as_ref().filter(|decision| !awaits_a_round(decision)) {
        memory.unpublished.update(controller, &gang, decision, writes).await;
    }
    // After a read that failed in passing, what the job was last told still stands.
    if let Some(Decision { notices, recheck, checks, .. }) = decision {
        let next_event = memory.announced.update(&controller.outbox, key, notices);
        recheck
            .into_iter()
            .chain(next_event)
            .chain(next_loss)
            .for_each(|delay| controller.waker.wake_after(delay, Work::Gang(key.clone())));
        memory.checks = (checks != no_checks).then(|| checks.into());
    }
    memory.count(&gang, backend, now);

    *kept = Some(memory).filter(|memory| memory.counted.is_some());
    Ok(result?)
}

/// `decision` is None after a read that failed.
fn post(controller: &Controller, gang: &Snapshot, standing: &Standing, decision: Option<&Decision>) {
    let demand = match decision {
        // The watch wakes the gang once its reservations have been listed.
        Some(Decision { backend: Some(backend), .. }) if *gang.listing(*backend) == Listing::Pending => {
            return;
        }
        Some(decision) => decision.demand.clone(),
        None => standing.demand.as_deref().cloned().or_else(|| reconcile::of_pods_alone(gang)),
    };
    controller.admission.post(controller, &gang.key, demand);
}

/// The pods of a cluster come one after another, and each wakes its gang. Those reconciles share one reading of the job.
async fn observe_and_decide(
    controller: &Controller,
    gang: &Snapshot,
    around: Surroundings<'_>,
) -> Result<Decision, Error> {
    let read = |facts: &Facts| observe(gang, around, facts);
    let of_a_moment_ago = controller.facts.recall(&gang.key).and_then(|facts| read(&facts).ok());
    if let Some(decision) = of_a_moment_ago.map(|seen| decide(&seen)).filter(|decision| decision.is_routine) {
        // The job may have changed since.
        return Ok(Decision { recheck: decision.recheck.into_iter().chain([FACTS_LAST]).min(), ..decision });
    }
    let (seen, facts) = controller.api.fetch_with_facts(read).await?;
    let decision = decide(&seen);
    controller.facts.set(gang.key.clone(), decision.is_routine.then(|| facts.into()));
    Ok(decision)
}

/// Stops at the first action that fails.
async fn apply(controller: &Controller, decision: &mut Decision) -> Result<(), Error> {
    let Controller { api, cache, ledger, .. } = controller;
    let written = |write: &Write, object: &Value| cache.note_written(write.kind, object);
    for action in std::mem::take(&mut decision.actions) {
        let result = match action {
            Action::Ledger(edit) => {
                if ledger.with(|queues| queues.edit(edit)) {
                    controller.admission.wake();
                }
                Ok(())
            }
            Action::Write(write) => api.write_together(&[write], written).await,
            Action::Together(writes) | Action::Ungate(writes) => api.write_together(&writes, written).await,
            Action::Reserve(backend, write) => match api.write(&write).await {
                // A conflict is tried again: it may be a ResourceQuota's, or the name may be a stranger's.
                Err(error @ Error::Refused { code: 400..409 | 422, .. }) => {
                    let note =
                        format!("Waiting: the {backend} backend did not take the reservation: {error}");
                    decision.wait(Notice::new(Reason::ReservationRefused, note));
                    return Ok(());
                }
                created => created.map(drop),
            },
        };
        if result.is_err() {
            decision.notices.retain(|(_, notice)| !notice.reason.tells_of_a_write());
            return result;
        }
    }
    Ok(())
}

impl Memory {
    fn count(&mut self, gang: &Snapshot, backend: &'static str, now: Timestamp) {
        let is_running = pods::running(&gang.pods) > 0;
        if let Some((_, since)) = gang.parked_job() {
            self.parked_since = Some(since);
        }
        if let Some(leader) = pods::leader(&gang.pods)
            && self.was_waiting
            && is_running
        {
            let since = self.parked_since.take().unwrap_or(leader.created);
            metrics::waited(backend, now.duration_since(since).try_into().unwrap_or_default());
        }
        self.was_waiting = !is_running;
        let (used, demand) = gang.usage(&Default::default());
        // A queue that does not exist could have any name.
        let exists = self.announced.notices().all(|notice| notice.reason != Reason::NoSuchQueue);
        let queue = gang.first().map(|first| first.queue.clone()).or(gang.marks().map(|marks| marks.queue));
        let (queue, namespace) = (queue.as_deref().unwrap_or("unknown"), &gang.key.namespace);
        self.usage = [
            Part::new(Measure::Used, [backend, queue, namespace], &used),
            Part::new(Measure::Demand, [backend, if exists { queue } else { "unknown" }, namespace], &demand),
        ];
        let tally = gang.tally(self.announced.notices());
        if self.counted.as_ref().map(|(backend, tally, _)| (*backend, *tally))
            != tally.map(|tally| (backend, tally))
        {
            self.counted = tally.map(|tally| (backend, tally, metrics::gang(backend, tally)));
        }
    }
}
