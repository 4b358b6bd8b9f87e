//! The life of a gang on any backend: its next steps, from its pods and its reservations.
//!
//! A gang has a first reservation, made for the size that its job declares. A pod that this does
//! not cover gets an extra reservation of its own, which goes when the pod does.

use std::collections::BTreeMap;

use crate::{
    gang::{Gang, Share, Slot},
    member::{Member, Outcome, Part, Phase},
    notice::{Notice, Reason},
    resources::Resources,
    room::Room,
    suspension::Absence,
};

/// A reservation's state, in the terms that all backends share.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Absent,
    /// With the reason, once there is one.
    Waiting(Option<Notice>),
    /// Pods may be released as far as these shares reach.
    Admitted(Vec<Share>),
    /// The backend's own scheduler holds the pods from here on, so no gate need stay.
    Delegated,
    /// The backend wants the pods stopped. `waiting` is set once it has its quota back.
    Evicted {
        why: Notice,
        waiting: Option<Notice>,
    },
    /// It exists, but will never hold quota again.
    Spent,
}

pub struct Observed<'a> {
    pub pods: &'a [Member],
    pub first: Standing,
    /// By the uid of their pod.
    pub extras: BTreeMap<String, Standing>,
    /// The job's size now, if that can change while it runs.
    pub declared: Option<&'a Gang>,
    /// For an evicted gang with no pods: whether they will be back.
    pub absence: Option<Absence>,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// Size the gang and join the queue.
    Reserve,
    ReserveExtra(&'a Member),
    Tell(Notice),
    /// Open this pod's gate, on the strength of this reservation.
    Release(&'a Member, Slot),
    /// Keep only this many pods of a role in the first reservation.
    Shrink(String, u32),
    /// Stop the whole job.
    Stop(Notice),
    Delete(&'a Member),
    /// Hand back the quota of an evicted reservation whose pods are stopped, and queue again.
    Requeue(Slot),
    Resume,
    /// The gang has ended: give the quota back.
    Finish(Outcome),
    /// Delete a reservation.
    Withdraw(Slot),
}

/// The steps are in an order in which any of them may be the last that is taken.
pub fn next_steps<'a>(seen: &Observed<'a>) -> Vec<Step<'a>> {
    let is_alive = seen.pods.iter().any(Member::leads);
    let may_grow = is_alive && matches!(seen.first, Standing::Admitted(_));
    let needs_extra = |uid: &str| {
        seen.pods.iter().any(|pod| pod.uid == uid && (pod.occupies() || (may_grow && pod.waits())))
    };
    let unused = seen.extras.keys().filter(|uid| !needs_extra(uid));
    let mut steps: Vec<_> = unused.map(|uid| Step::Withdraw(Some(uid.clone()))).collect();
    steps.extend(if is_alive { live(seen) } else { wind_down(seen) });
    steps
}

/// The pod that speaks for a gang: the oldest that keeps it alive.
pub fn leader(pods: &[Member]) -> Option<&Member> {
    pods.iter().filter(|pod| pod.leads()).min_by_key(|pod| pod.age_order())
}

pub fn has_started(pods: &[Member]) -> bool {
    pods.iter().any(Member::occupies)
}

pub fn is_running(pods: &[Member]) -> bool {
    pods.iter().any(|pod| pod.phase == Phase::Running)
}

/// What the pods that have not ended ask for, with their number as one more resource.
pub fn present(pods: &[Member]) -> Resources {
    let live = pods.iter().filter(|pod| !pod.has_ended());
    Share::sum(&live.map(|pod| Share::new(Vec::new(), 1, &pod.shape)).collect::<Vec<_>>())
}

/// Whether all the pods that must start together are running.
pub fn is_ready(pods: &[Member], must_start: u32) -> bool {
    let running = pods.iter().filter(|pod| pod.leads() && pod.phase == Phase::Running);
    running.count() >= must_start as usize
}

/// Names no pod and no count, so that it stays the same Event while pods come and go.
pub fn unplaced(pods: &[Member]) -> Option<Notice> {
    let stuck = pods.iter().filter(|pod| pod.phase == Phase::Starting && pod.unschedulable);
    let role = stuck.map(|pod| &pod.role).min()?;
    let note = format!(
        "Pods of role {role} are released, but their scheduler has no room for them yet. Their own Events say why."
    );
    Some(Notice::new(Reason::Unplaced, note))
}

fn live<'a>(seen: &Observed<'a>) -> Vec<Step<'a>> {
    match &seen.first {
        Standing::Absent => vec![Step::Reserve],
        Standing::Spent => vec![Step::Withdraw(None)],
        Standing::Delegated => {
            seen.pods.iter().filter(|pod| pod.waits()).map(|pod| Step::Release(pod, None)).collect()
        }
        Standing::Admitted(shares) => run(seen, shares),
        Standing::Evicted { why, .. } if has_started(seen.pods) => {
            let why = why.clone().while_stopping("the job");
            vec![Step::Tell(why.clone()), Step::Stop(why)]
        }
        standing => Vec::from_iter(wait(standing, None)),
    }
}

/// The step for a reservation that holds no running pod and is not admitted.
fn wait<'a>(standing: &Standing, slot: Slot) -> Option<Step<'a>> {
    match standing {
        Standing::Evicted { waiting: None, .. } => Some(Step::Requeue(slot)),
        Standing::Evicted { waiting: notice, .. } | Standing::Waiting(notice) => {
            notice.clone().map(Step::Tell)
        }
        _ => None,
    }
}

/// Seats each pod in the first reservation if that has room, and otherwise in an extra.
fn run<'a>(seen: &Observed<'a>, shares: &[Share]) -> Vec<Step<'a>> {
    let extra = |pod: &Member| seen.extras.get(&pod.uid).unwrap_or(&Standing::Absent);
    // Pods that run on the first reservation keep their seats, and pods that run on an extra may
    // move over, before any held pod gets one.
    let mut pods: Vec<_> = seen.pods.iter().filter(|pod| pod.occupies() || pod.waits()).collect();
    pods.sort_by_cached_key(|pod| {
        (pod.waits(), pod.occupies() && *extra(pod) != Standing::Absent, pod.age_order())
    });

    let mut room = Room::new(shares);
    let (mut steps, mut told) = (Vec::new(), false);
    for pod in pods {
        let (extra, slot) = (extra(pod), Some(pod.uid.clone()));
        let from = match extra {
            Standing::Admitted(own) if pod.occupies() => own.first().map(|share| share.nodes.as_str()),
            _ => None,
        };
        let must_stop = pod.occupies() && matches!(extra, Standing::Evicted { .. });
        if !must_stop && room.seat(pod, from) {
            steps.extend((*extra != Standing::Absent).then_some(Step::Withdraw(slot)));
            steps.extend(pod.waits().then_some(Step::Release(pod, None)));
            continue;
        }
        let step = match extra {
            _ if pod.terminating => None,
            Standing::Absent => Some(Step::ReserveExtra(pod)),
            Standing::Spent => Some(Step::Withdraw(slot)),
            Standing::Admitted(_) => pod.waits().then_some(Step::Release(pod, slot)),
            Standing::Evicted { why, .. } if must_stop => {
                steps.push(Step::Tell(why.clone().while_stopping(&format!("pod {}", pod.name))));
                Some(Step::Delete(pod))
            }
            standing => wait(standing, slot),
        };
        steps.extend(match step {
            // One Event speaks for all the pods that wait.
            Some(Step::Tell(_)) if std::mem::replace(&mut told, true) => None,
            Some(Step::Tell(notice)) => Some(Step::Tell(notice.about_extra(&pod.role))),
            step => step,
        });
    }
    // Giving back comes first: the extras may need that very quota.
    room.surplus(seen.declared)
        .into_iter()
        .map(|(role, keep)| Step::Shrink(role, keep))
        .chain(steps)
        .collect()
}

fn wind_down<'a>(seen: &Observed<'a>) -> Vec<Step<'a>> {
    let core = || seen.pods.iter().filter(|pod| pod.part == Part::Core);
    let is_evicted = matches!(seen.first, Standing::Evicted { .. });
    // A running executor exits by itself once its driver is gone, and so keeps its log.
    let is_stranded = |pod: &&Member| match (pod.part, pod.phase) {
        _ if pod.terminating || core().any(Member::occupies) => false,
        (Part::Dependent, Phase::Held | Phase::Starting) => true,
        _ => is_evicted && pod.occupies(),
    };
    let stranded: Vec<_> = seen.pods.iter().filter(is_stranded).map(Step::Delete).collect();
    if !stranded.is_empty() || has_started(seen.pods) {
        return stranded;
    }
    let outcome = core().find_map(|pod| match pod.phase {
        Phase::Ended(outcome) => Some(outcome),
        _ => None,
    });
    Vec::from_iter(match (&seen.first, seen.absence, outcome) {
        (Standing::Absent, ..) | (Standing::Spent, _, Some(_)) => None,
        (Standing::Spent, ..) | (_, None, None) => Some(Step::Withdraw(None)),
        (Standing::Admitted(_), Some(Absence::Suspended), _) => Some(Step::Resume),
        (standing, Some(_), _) => wait(standing, None),
        (_, None, Some(outcome)) => Some(Step::Finish(outcome)),
    })
}
