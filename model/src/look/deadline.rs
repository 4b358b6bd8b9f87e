//! A job whose operator counts a deadline whenever it is not suspended. It does all its waiting parked.

use jiff::Timestamp;
use serde_json::Value;

use super::{Decision, Observed};
use crate::{
    facts::{Facts, Known},
    gang::{
        Slot,
        lifecycle::{Admission, Comeback},
        pods,
    },
    kind::{parking, suspension},
    object,
    queue::Admitted,
};

/// The job of a gang that waits, if it has such a deadline and can be parked.
pub(super) fn observe(seen: &Observed, facts: &Facts) -> Known<Option<Value>> {
    match &seen.measured {
        Some(measured) if seen.gang.can_move() => {
            Ok(parking::job_with_deadline(facts, &seen.gang.key.namespace, &measured.job)?.cloned())
        }
        _ => Ok(None),
    }
}

impl Observed<'_> {
    /// Whether the gang has no pods, and must get none until they could start.
    pub(super) fn is_parked_with_deadline(&self) -> bool {
        self.job_with_deadline.is_some() && self.evicted.parked_job().is_some()
    }

    /// Such a job keeps its place when it is resumed, although its pods are new.
    pub(super) fn age_order_with_deadline(&self) -> Option<(Timestamp, u64)> {
        Some((object::created(self.job_with_deadline.as_ref()?)?, 0))
    }
}

pub(super) fn decide(seen: &Observed, decision: &mut Decision) {
    let Some(job) = &seen.job_with_deadline else { return };
    let waits_in_its_queue = matches!(
        seen.gang.admission(),
        Admission::Waiting(_)
            | Admission::Evicted { waiting: Some(_), .. }
            | Admission::Delegated { is_admitted: false, .. }
    );
    let Some(leader) = pods::leader(&seen.gang.pods) else {
        if waits_in_its_queue && seen.evicted.comeback == Some(Comeback::WhenResumed) {
            tell_why_it_waits(seen, decision);
        }
        return;
    };
    // Real pods may need other places than their manifest shows, every time. So this parks a gang only once.
    let waits_for_room = parking::is_first_of_its_gang(leader)
        && decision.notices.iter().any(|(_, notice)| notice.reason.is_a_turn());
    // It is a retry, or its user has resumed it, or its pods have turned out larger than its manifest.
    if (waits_in_its_queue || waits_for_room) && !parking::is_parked(job) && !suspension::is_suspended(job) {
        decision.write(parking::park_for_deadline(job, &seen.gang.key.gang));
    }
}

/// A backend that holds pods itself gives its reason only when it is asked to follow them up.
fn tell_why_it_waits(seen: &Observed, decision: &mut Decision) {
    let (Some(backend), Some(reservation), Some((pods, related))) =
        (seen.backend, seen.gang.first(), seen.related.get(&Slot::First))
    else {
        return;
    };
    let due = (backend.follow_up)(&Admitted { reservation, pods, related }, seen.size().gang(), seen.now);
    if let Some(notice) = due.notice {
        decision.tell(notice);
    }
    if let Some(delay) = due.recheck {
        decision.look_again(delay);
    }
}
