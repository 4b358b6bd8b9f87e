//! The life of a gang on any backend: its next step, from its pods and its reservation.

use crate::{
    gang::{Share, charge},
    member::{Member, Outcome, Part, Phase},
    notice::{Notice, Reason},
    resources::Resources,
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
    /// The backend wants its quota back. The shares are those that it still holds for the gang.
    Evicted(Notice, Vec<Share>),
    /// It exists, but will never hold quota again.
    Spent,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// Size the gang and join the queue.
    Reserve,
    Wait(Notice),
    /// Open these gates. The notice is about whatever stays held.
    Release(Vec<&'a Member>, Option<Notice>),
    /// Hand back the quota of an evicted gang that has not started, and queue again.
    Requeue,
    /// Delete these pods, which wait for a driver that has ended.
    Discard(Vec<&'a Member>),
    /// The gang has ended: give the quota back.
    Finish(Outcome),
    /// Delete the reservation.
    Withdraw,
    /// Nothing to do until a pod or the reservation changes.
    Rest,
}

pub fn next_step<'a>(pods: &'a [Member], standing: &Standing) -> Step<'a> {
    if !pods.iter().any(Member::leads) {
        return wind_down(pods, standing);
    }
    match standing {
        Standing::Absent => Step::Reserve,
        Standing::Spent => Step::Withdraw,
        Standing::Waiting(notice) => notice.clone().map_or(Step::Rest, Step::Wait),
        Standing::Delegated => Step::Release(held(pods), None),
        Standing::Admitted(shares) => {
            let (fitting, excess) = fit(pods, shares);
            Step::Release(fitting, excess.first().map(|pod| exceeds(pod, shares)))
        }
        Standing::Evicted(..) if !has_started(pods) => Step::Requeue,
        // Without its executors a started job would sit on the quota for ever.
        Standing::Evicted(notice, shares) => Step::Release(fit(pods, shares).0, Some(notice.clone())),
    }
}

pub fn has_started(pods: &[Member]) -> bool {
    pods.iter().any(Member::occupies)
}

/// Whether all the pods that must start together are running.
pub fn is_ready(pods: &[Member], must_start: u32) -> bool {
    let running = pods.iter().filter(|pod| pod.leads() && pod.phase == Phase::Running);
    running.count() >= must_start as usize
}

fn wind_down<'a>(pods: &'a [Member], standing: &Standing) -> Step<'a> {
    let core = || pods.iter().filter(|pod| pod.part == Part::Core);
    // A running executor exits by itself once its driver is gone, and so keeps its log.
    let stranded: Vec<_> = pods
        .iter()
        .filter(|pod| pod.part == Part::Dependent && !pod.terminating)
        .filter(|pod| matches!(pod.phase, Phase::Held | Phase::Starting))
        .collect();
    if !stranded.is_empty() && !core().any(Member::occupies) {
        return Step::Discard(stranded);
    }
    let outcome = core().find_map(|pod| match pod.phase {
        Phase::Ended(outcome) => Some(outcome),
        _ => None,
    });
    match (standing, outcome) {
        _ if has_started(pods) => Step::Rest,
        (Standing::Absent, _) | (Standing::Spent, Some(_)) => Step::Rest,
        (_, Some(outcome)) => Step::Finish(outcome),
        (_, None) => Step::Withdraw,
    }
}

fn held(pods: &[Member]) -> Vec<&Member> {
    let mut held: Vec<_> = pods.iter().filter(|pod| pod.phase == Phase::Held && !pod.terminating).collect();
    held.sort_by_cached_key(|pod| pod.age_order());
    held
}

/// Splits the held pods, oldest first, into those that the shares have room for and the rest.
fn fit<'a>(pods: &'a [Member], shares: &[Share]) -> (Vec<&'a Member>, Vec<&'a Member>) {
    let use_of = |share: &Share| -> Resources {
        let users = pods.iter().filter(|pod| pod.occupies() && share.roles.contains(&pod.role));
        users.map(|pod| charge(&pod.shape)).sum()
    };
    let mut room: Vec<_> = shares.iter().map(|share| (share, use_of(share))).collect();
    held(pods).into_iter().partition(|pod| {
        let Some((share, used)) = room.iter_mut().find(|(share, _)| share.roles.contains(&pod.role)) else {
            return false;
        };
        let with_pod = charge(&pod.shape).plus(used);
        let fits = with_pod.within(&share.total);
        if fits {
            *used = with_pod;
        }
        fits
    })
}

/// Names no pod and no count, so that it stays the same Event while pods come and go.
fn exceeds(pod: &Member, shares: &[Share]) -> Notice {
    let share = shares.iter().find(|share| share.roles.contains(&pod.role));
    let reserved = share.map(|share| share.total.clone()).unwrap_or_default();
    Notice::new(
        Reason::ExceedsReservation,
        format!(
            "A pod of role {} asks for {}, and stays held while the role's reservation ({reserved}) has no \
             room for it. Declare the full size when the job is submitted, not in application code.",
            pod.role,
            pod.shape.requests(),
        ),
    )
}
