//! The work queue: a bounded number of jobs at once, and never the same one twice at once.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use batchgate_model::gang::Key;
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    stream::FuturesUnordered,
};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;

use crate::{
    Controller,
    reconcile::{self, Memo},
};

const CONCURRENCY: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Work {
    Gang(Key),
    /// A round of the built-in queues.
    Admit,
}

pub struct Waker(UnboundedSender<ScheduleRequest<Work>>);

impl Waker {
    pub fn wake(&self, work: Work) {
        self.wake_after(Duration::ZERO, work);
    }

    pub fn wake_after(&self, delay: Duration, work: Work) {
        // Sending fails only while the controller shuts down.
        let _ = self.0.unbounded_send(ScheduleRequest { message: work, run_at: Instant::now() + delay });
    }
}

pub fn channel() -> (Waker, UnboundedReceiver<ScheduleRequest<Work>>) {
    let (sender, receiver) = mpsc::unbounded();
    (Waker(sender), receiver)
}

pub async fn run(controller: &Controller, wake_ups: UnboundedReceiver<ScheduleRequest<Work>>) {
    let mut due = std::pin::pin!(scheduler(wake_ups));
    let mut running = FuturesUnordered::new();
    let mut busy = HashSet::new();
    let mut memos = HashMap::new();
    let mut delays = HashMap::new();

    // Until each gang that was there at the start has been seen, the line is not in its true order.
    let mut unseen: HashSet<_> =
        controller.cache.keys().into_iter().chain(controller.queues.admitted()).map(Work::Gang).collect();
    unseen.iter().for_each(|work| controller.waker.wake(work.clone()));
    loop {
        let may_start = |work: &Work| {
            busy.len() < CONCURRENCY && !busy.contains(work) && (*work != Work::Admit || unseen.is_empty())
        };
        let mut startable = due.as_mut().hold_unless(may_start);
        tokio::select! {
            Some(work) = startable.next() => {
                busy.insert(work.clone());
                let memo = memos.remove(&work).unwrap_or_default();
                running.push(perform(controller, work, memo));
            }
            Some((work, memo, result)) = running.next() => {
                busy.remove(&work);
                unseen.remove(&work);
                let last_delay: Option<Duration> = delays.remove(&work);
                let outcome = result.as_ref().err().map(|error| if is_conflict(error) { "conflict" } else { "error" });
                crate::metrics::reconciled(outcome.unwrap_or("ok"));
                if let Err(error) = result {
                    let delay = last_delay.map_or(FIRST_RETRY, |delay| LAST_RETRY.min(delay * 2));
                    if last_delay.is_some() || !is_conflict(&error) {
                        tracing::warn!(?work, "trying again in {delay:?}: {error:#}");
                    }
                    delays.insert(work.clone(), delay);
                    controller.waker.wake_after(delay, work.clone());
                }
                if !memo.is_empty() {
                    memos.insert(work, memo);
                }
            }
            else => return,
        }
    }
}

/// That means only that the cache was a moment behind.
fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(batchgate_api::Error::is_conflict)
}

async fn perform(controller: &Controller, work: Work, mut memo: Memo) -> (Work, Memo, anyhow::Result<()>) {
    let result = match &work {
        Work::Gang(key) => reconcile::gang(controller, key, &mut memo).await,
        Work::Admit => controller.queues.admit(controller).await,
    };
    (work, memo, result)
}
