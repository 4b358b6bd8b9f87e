//! What a gang asks of its namespace's ResourceQuotas.

use super::{Decision, Observed, Surroundings, eviction};
use crate::{
    apis,
    facts::{Facts, Known},
    gang::{
        Gang, Role,
        lifecycle::{Admission, Comeback},
        member::Member,
        notice::{Notice, Reason},
        pods,
        resources::Resources,
    },
    kind::{self, Measured, Subject},
    policy::Policy,
    quota::{self, Demand, SparePod, Stage},
    view::Snapshot,
};

/// The charge of all the pods that the gang needs. A size that its reservation stands for is measured only
/// if no earlier look has done so.
pub(super) fn observe_size(seen: &Observed, around: Surroundings, facts: &Facts) -> Known<Option<Resources>> {
    let Observed { gang, now, .. } = *seen;
    let Some(standing) = around.quota else { return Ok(None) };
    let charge =
        |measured: Option<&Measured>| Some(quota::charge_of_gang(&as_admitted(measured?.size.gang()?, gang)));
    let namespace = &gang.key.namespace;
    Ok(match (charge(seen.measured.as_ref()), &standing.size) {
        // Nothing was promised for what a gang adds while it runs.
        (Some(new), Some(old)) if pods::has_started(&gang.pods) => Some(new.minus(&new.minus(old))),
        (Some(size), _) => Some(size),
        (None, Some(size)) => Some(size.clone()),
        (None, None) => match (pods::leader(&gang.pods), &seen.evicted.job) {
            (Some(speaker), _) => {
                let subject = Subject { namespace, pods: &gang.pods, speaker, is_reserved: false, now };
                charge(Some(&kind::measure(&subject, facts)?))
            }
            (None, Some(job)) => {
                let Some(namespace) = facts.get(apis::NAMESPACE, "", namespace)? else { return Ok(None) };
                charge(
                    kind::measure_manifest(job, Policy::new(namespace, around.config).context(), facts)?
                        .as_ref(),
                )
            }
            (None, None) => None,
        },
    })
}

/// Without the pods that a running gang has added to its first reservation, which no restart may turn into a promise.
fn as_admitted(size: &Gang, gang: &Snapshot) -> Gang {
    let shares = match gang.admission() {
        Admission::Admitted(shares) if pods::has_started(&gang.pods) => shares.as_slice(),
        _ => &[],
    };
    let seats = |role: &Role| Some(shares.iter().find(|share| share.only_role() == Some(&role.name))?.pods);
    let admitted =
        |role: &Role| Role { count: role.count.min(seats(role).unwrap_or(u32::MAX)), ..role.clone() };
    Gang { roles: size.roles.iter().map(admitted).collect() }
}

/// `decision` has the notices of this look.
pub(super) fn of(seen: &Observed, decision: &Decision) -> Option<Demand> {
    let Observed { gang, evicted, .. } = seen;
    let live = || gang.all_pods().filter(|pod| !pod.has_ended());
    let present: Resources = live().map(|pod| quota::charge(pod.stored_shape())).sum();
    let growth = |pod: &Member| Some(quota::charge(&pod.shape).minus(&quota::charge(pod.shrunk.as_ref()?)));
    let to_grow = live().filter_map(growth).sum::<Resources>().without_zeros();
    let leader = pods::leader(&gang.pods);
    let is_coming = leader.is_some() || evicted.comeback.is_some();
    let is_admitted = matches!(gang.admission(), Admission::Admitted(_));
    let is_resumed = evicted.comeback == Some(Comeback::ByItself) && (is_admitted || seen.is_delegated());
    let is_client = leader.is_some_and(|pod| pod.marks.client_mode);
    let stage = match () {
        () if pods::has_started(&gang.pods) || is_resumed || is_client || !is_coming => Stage::Started,
        () if (is_admitted || seen.is_delegated()) && seen.charge.is_some() => Stage::Ready,
        () => Stage::Queued,
    };
    // What the line itself has said is no reason to drop out of it.
    let is_of_others = |notice| !seen.room.says(notice);
    let is_blocked = gang.admission().granted().is_empty()
        && decision.notices.iter().any(|(_, notice)| notice.reason.blocks() && is_of_others(notice));
    let priority = gang.first().and_then(|first| first.priority.as_ref()).or(seen.priority.as_ref().ok());
    let parked = gang.parked_job().map(|(_, since)| (since, 0));
    let spare = spare_pods(seen);
    let mut held = gang.pods.iter().filter(|pod| pod.waits());
    let waits_to_grow =
        pods::has_started(&gang.pods) && held.any(|pod| spare.iter().all(|spare| spare.uid != pod.uid));
    (is_coming || !present.is_empty()).then(|| Demand {
        size: seen.charge.clone().filter(|_| is_coming && !is_client),
        present,
        to_grow,
        spare,
        waits_to_grow,
        stage,
        is_blocked,
        priority: priority.map_or(0, |priority| priority.value),
        age_order: parked.or(leader.map(Member::age_order)).unwrap_or_default(),
    })
}

fn spare_pods(Observed { gang, .. }: &Observed) -> Vec<SparePod> {
    let mut spare = Vec::new();
    for (role, floor) in gang.first().iter().flat_map(|first| &first.origin.floors) {
        let mut own: Vec<_> = gang.pods.iter().filter(|pod| pod.role == *role && !pod.has_ended()).collect();
        own.sort_by_key(|pod| (pod.terminating, pod.waits(), pod.created, &pod.name));
        spare.extend(own.into_iter().skip(*floor as usize).map(|pod| SparePod {
            uid: pod.uid.clone(),
            charge: quota::charge(&pod.shape),
            age_order: (pod.created, u64::from(pod.waits())),
        }));
    }
    spare
}

/// Stops the spare pods that take the room of another job.
pub(super) fn shed(seen: &Observed, decision: &mut Decision) {
    for pod in seen.gang.pods.iter().filter(|pod| !pod.terminating && seen.shed.contains(&pod.uid)) {
        let why = "it is above the job's floor, and another job needs its room in the ResourceQuota.";
        decision.tell(Notice::new(Reason::Evicted, why).while_stopping(&format!("pod {}", pod.name)));
        decision.write([eviction::deletion(seen.gang, pod)]);
    }
}
