//! One look at one gang: observe, ask the model for the next steps, take them.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{
    backend::Backend,
    gang::Key,
    lifecycle::{self, Observed, Standing, Step, has_started, next_steps},
    member::Member,
    notice::{Notice, Reason},
    object::Reference,
};

use crate::{
    Controller,
    backend::Reservations,
    events, eviction, gates, let_go,
    metrics::{self, Counted, State},
    quota::Shortage,
    sizing,
    work::Work,
};

/// How often to look again at a job that waits for something which no watch would show.
pub const RECHECK: Duration = Duration::from_secs(10);
/// Fewer failures in a row than this are not worth the user's attention.
const FAILURES_TO_TELL: u32 = 5;

/// What is remembered of a gang between looks. Losing it repeats an Event and nothing worse.
#[derive(Default)]
pub struct Memo {
    said: events::Said,
    failures: u32,
    shortage: Shortage,
    /// None once the gang has no job left to speak of.
    counted: Option<(State, Counted)>,
}

impl Memo {
    pub fn is_empty(&self) -> bool {
        self.counted.is_none()
    }

    fn count(&mut self, look: &Look, backend: Backend, notices: &[Notice]) {
        let state = match () {
            () if lifecycle::is_running(look.pods) => State::Running,
            () if notices.iter().any(|notice| notice.reason.is_warning()) => State::Blocked,
            () => State::Waiting,
        };
        let before = self.counted.as_ref().map(|(state, _)| *state);
        if before == Some(state) {
            return;
        }
        if let Some(leader) = look.leader().filter(|_| state == State::Running && before.is_some()) {
            metrics::waited(backend, crate::age(leader));
        }
        self.counted = Some((state, metrics::gang(backend, state)));
    }
}

/// A gang as it is at this look.
pub struct Look<'a> {
    pub controller: &'a Controller,
    pub key: &'a Key,
    pub pods: &'a [Member],
}

impl Look<'_> {
    pub fn leader(&self) -> Option<&Member> {
        lifecycle::leader(self.pods)
    }

    pub fn again_after(&self, delay: Duration) {
        self.controller.waker.wake_after(delay, Work::Gang(self.key.clone()));
    }
}

/// What a look has for the user.
struct Report {
    job: Option<Reference>,
    backend: Option<Backend>,
    notices: Vec<Notice>,
}

/// A step that cannot be taken yet fails with a [`Notice`], which goes to the user.
pub async fn gang(controller: &Controller, key: &Key, memo: &mut Memo) -> Result<()> {
    let pods = controller.cache.pods(key);
    let look = Look { controller, key, pods: &pods };
    let (job, backend) = look.leader().map(|leader| (leader.job.clone(), leader.marks.route.backend)).unzip();
    let mut report = Report { job, backend, notices: Vec::new() };
    let mut result = advance(&look, &mut report, &mut memo.shortage).await;
    if let Some(notice) = result.as_ref().err().and_then(|error| error.downcast_ref::<Notice>()) {
        look.again_after(RECHECK);
        report.notices.push(notice.clone());
        result = Ok(());
    }
    memo.failures = if result.is_ok() { 0 } else { memo.failures + 1 };
    if let Some(error) = result.as_ref().err().filter(|_| memo.failures >= FAILURES_TO_TELL) {
        report.notices.push(Notice::stalled(&format!("{error:#}")));
    }
    match report.job.zip(report.backend) {
        Some((job, backend)) => {
            memo.count(&look, backend, &report.notices);
            memo.said.tell(&look, &job, report.notices);
        }
        None => *memo = Memo::default(),
    }
    result
}

async fn advance(look: &Look<'_>, report: &mut Report, shortage: &mut Shortage) -> Result<()> {
    let Some(mut reservations) = own_reservations(look).await? else { return Ok(()) };
    report.backend = Some(reservations.backend);
    if let Some(notice) = let_go::if_opted_out(look, &reservations).await? {
        report.notices.push(notice);
        return Ok(());
    }
    let ray = sizing::ray_cluster(look).await?;
    let absence = eviction::absence(look, &reservations).await?;
    report.job =
        ray.as_ref().map(|ray| ray.job.clone()).or(report.job.take()).or(absence.and(reservations.owner()));
    let declared = ray.as_ref().and_then(|ray| ray.request.as_ref().ok());
    if let Some(request) = declared {
        reservations.resize(request).await?;
    }

    let (first, extras) = reservations.standings();
    let is_running = matches!(first, Standing::Admitted(_) | Standing::Delegated) && look.leader().is_some();
    let seen =
        Observed { pods: look.pods, first, extras, declared: declared.map(|request| &request.gang), absence };
    let (mut released, mut grown) = (Vec::new(), Vec::new());
    for step in next_steps(&seen) {
        match step {
            Step::Reserve => {
                reservations.require_installed()?;
                let Some(request) = sizing::first(look, ray.as_ref()).await? else { continue };
                reservations.create(&request).await?;
            }
            Step::ReserveExtra(pod) => grown.push(pod),
            Step::Release(pod, slot) => released.push((pod, slot)),
            Step::Tell(notice) => {
                report.notices.push(if ray.is_some() { notice.about_ray() } else { notice })
            }
            Step::Shrink(role, pods) => reservations.shrink(&role, pods).await?,
            Step::Stop(why) => eviction::stop(look, &reservations, &why).await?,
            Step::Resume => eviction::resume(look, &reservations).await?,
            Step::Delete(pod) => {
                look.controller.api.delete(kinds::POD, &look.key.namespace, &pod.name, &pod.uid).await?
            }
            Step::Requeue(slot) => reservations.requeue(&slot).await?,
            Step::Finish(outcome) => reservations.finish(outcome).await?,
            Step::Withdraw(slot) => reservations.withdraw(&slot).await?,
        }
    }
    if !is_running {
        return Ok(());
    }
    let starts = !has_started(look.pods) && !released.is_empty();
    gates::open(look, &reservations, &released).await?;
    for request in sizing::extras(look, &grown, reservations.priority()).await? {
        reservations.create(&request).await?;
    }
    let progress = reservations.follow_up(seen.declared).await?;

    let still_queues = progress.as_ref().is_some_and(|notice| notice.reason != Reason::Admitted);
    report.notices.splice(..0, progress.or_else(|| starts.then(|| admitted(look))));
    report.notices.extend(lifecycle::unplaced(look.pods).filter(|_| !still_queues));
    report.notices.extend(shortage.check(look, &reservations.admitted()).await?);
    eviction::note_return(look, &reservations).await
}

/// The gang's reservations on the backend that its pods name. Any on another backend are orphans.
/// None if there is nothing to do, or the backend's objects have not been listed yet.
async fn own_reservations<'a>(look: &'a Look<'a>) -> Result<Option<Reservations<'a>>> {
    let named = look.leader().or(look.pods.first()).map(|pod| pod.marks.route.backend);
    let mut own = None;
    for reservations in Backend::ALL.into_iter().filter_map(|backend| Reservations::find(look, backend)) {
        let is_first_with_any = || own.is_none() && !reservations.slots().is_empty();
        if named.map_or_else(is_first_with_any, |named| named == reservations.backend) {
            own = Some(reservations);
            continue;
        }
        for slot in reservations.slots() {
            reservations.withdraw(&slot).await?;
        }
    }
    Ok(own)
}

pub fn admitted(look: &Look) -> Notice {
    let queue = look.leader().map(|leader| leader.marks.route.queue.as_str()).unwrap_or_default();
    Notice::new(Reason::Admitted, format!("Admitted by queue {queue} as gang {}.", look.key.gang))
}
