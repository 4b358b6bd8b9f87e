//! A look at a gang whose namespace holds room on the nodes: what the gang wishes, and which gates may open.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use super::{Decision, Observed};
use crate::{
    facts::{Facts, Known},
    gang::{
        Gang, Role, Slot,
        lifecycle::{Admission, Room},
        member::{Member, Phase},
        notice::Notice,
        pods,
    },
    kind::{self, Subject},
    queue::{Admitted, Backend, Listing, classes},
    room::{self, Post, Stage, Standing, Wants, Wish},
    view::Snapshot,
};

/// A ResourceQuota counts a new pod a moment before our cache has it, and a pod's age is known only to the second.
const TIME_TO_SEE_PODS: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Hold {
    standing: Standing,
    stay_out: Option<Room>,
    /// For a gang that is admitted and has not started: its places, or why none can be held for it.
    wants: Option<Result<Arc<Wants>, String>>,
    /// Its pods are still arriving, so it is too early to say whether a ResourceQuota refuses some.
    awaits_pods: bool,
}

/// The pods that a look would release if no room were held.
#[derive(Default)]
pub(super) struct Held {
    has_started: bool,
    /// For each elastic role, how many more pods its job needs.
    below_floor: BTreeMap<String, usize>,
    ready: Vec<Member>,
    spare: Vec<Member>,
}

impl Held {
    pub fn new(gang: &Snapshot) -> Self {
        let occupying =
            |role: &String| gang.pods.iter().filter(|pod| pod.role == *role && pod.occupies()).count();
        let floors = gang.first().into_iter().flat_map(|first| &first.origin.floors);
        let lacking = |(role, floor): (&String, &u32)| {
            (role.clone(), (*floor as usize).saturating_sub(occupying(role)))
        };
        Self {
            has_started: pods::has_started(&gang.pods),
            below_floor: floors.map(lacking).collect(),
            ..Self::default()
        }
    }
}

impl Hold {
    pub fn new(standing: &Standing) -> Self {
        let stay_out = standing.notice.clone().filter(|_| standing.is_kept_out).map(Room::StayOut);
        Self { standing: standing.clone(), stay_out, wants: None, awaits_pods: false }
    }

    /// A gang that has been edited gets a new chance.
    fn is_edited(&self, size: Option<&Gang>) -> bool {
        self.standing.is_kept_out
            && self.standing.wants.as_ref().zip(size).is_some_and(|(old, new)| old.gang != *new)
    }

    /// Why the gang must stay out of its queue.
    pub fn kept_out(&self, size: Option<&Gang>) -> Option<&Room> {
        self.stay_out.as_ref().filter(|_| !self.is_edited(size))
    }

    /// Whether the gang is admitted, and some pod of it has no place yet.
    pub fn lacks_places(&self) -> bool {
        matches!(self.wants, Some(Ok(_))) && !self.standing.has_all_places
    }

    /// Whether the pod is about to take over a place, or needs none.
    pub fn has_place_for(&self, pod: &Member) -> bool {
        pod.nomination.is_some()
            || matches!(self.wants, Some(Err(_)))
            || self.standing.open.contains(&pod.uid)
    }

    /// For a pod whose reservation lets it start. It is noted in `held` if the rounds have a say in that.
    pub fn lets_go(&self, pod: &Member, slot: &Slot, held: &mut Held) -> bool {
        let lacking =
            held.below_floor.get_mut(&pod.role).map(|left| std::mem::replace(left, left.saturating_sub(1)));
        let is_free = match slot {
            Slot::First => {
                held.ready.push(pod.clone());
                !self.standing.holds_room
            }
            Slot::Extra(_) if lacking == Some(0) => {
                held.spare.push(pod.clone());
                false
            }
            Slot::Extra(_) => true,
        };
        matches!(self.wants, Some(Err(_)))
            || self.standing.open.contains(&pod.uid)
            || (held.has_started && is_free)
    }

    /// For a gang that its queue lets start.
    pub fn observe(&self, seen: &Observed, backend: Backend, facts: &Facts) -> Known<Self> {
        let gang = seen.gang;
        let mut hold = Self { wants: self.measure(seen, backend, facts)?, ..Self::new(&self.standing) };
        // A placeholder would preempt with its pod's class, although that pod cannot be created now.
        if let Some(Ok(wants)) = &hold.wants
            && let Some(quota) = classes::lacks_room(&wants.gang, &gang.pods, &gang.key.namespace, facts)?
        {
            hold.awaits_pods = gang.pods.iter().any(|pod| pod.age(seen.now) < TIME_TO_SEE_PODS);
            let why = format!(
                "ResourceQuota {quota}, which counts pods by their priority class, has too little left for it"
            );
            hold.wants = if hold.awaits_pods { None } else { Some(Err(why)) };
        }
        Ok(hold)
    }

    fn measure(
        &self,
        seen: &Observed,
        backend: Backend,
        facts: &Facts,
    ) -> Known<Option<Result<Arc<Wants>, String>>> {
        let Observed { gang, now, .. } = *seen;
        let (namespace, leader) = (&gang.key.namespace, pods::leader(&gang.pods));
        if leader.is_some_and(|leader| leader.marks.client_mode) {
            return Ok(Some(Err("its size is unknown in client mode".to_owned())));
        }
        let size = match (seen.size().gang().or(seen.declared()), &self.standing.wants, leader) {
            (Some(size), ..) => Some(size.clone()),
            (None, Some(known), _) => return Ok(Some(Ok(known.clone()))),
            (None, None, None) => None,
            (None, None, Some(speaker)) => {
                let subject = Subject { namespace, pods: &gang.pods, speaker, is_reserved: false, now };
                kind::measure(&subject, facts)?.size.gang().cloned()
            }
        };
        let (Some(size), Some(reservation), Some((pods, related))) =
            (size, gang.first(), seen.related.get(&Slot::First))
        else {
            return Ok(Some(Err("its size can no longer be read".to_owned())));
        };
        // Placeholders preempt with their pods' class. With no pod to show that the job may have that, a dry run must.
        if let (None, Some(job)) = (leader, &seen.evicted.job) {
            for role in size.roles.iter().filter(|role| role.shape.needs.priority_class.is_some()) {
                if !kind::ClassTrial::like_job(job).accepts(role, facts)? {
                    return Ok(Some(Err("it has no pods yet".to_owned())));
                }
            }
        }
        let admitted = Admitted { reservation, pods, related };
        let start = match &reservation.admission {
            Admission::Admitted(shares) if seen.declared().is_some() => {
                room::as_it_will_start(&room::as_reserved(&size, shares), pods, shares)
            }
            Admission::Admitted(shares) => room::as_it_will_start(&size, pods, shares),
            _ => size.clone(),
        };
        let placed = |role: &Role| Ok((role.clone(), (backend.nodes_of_role)(&admitted, &role.name)?));
        Ok(Some(match start.roles.iter().map(placed).collect::<Result<_, &str>>() {
            Err(why) => Err(why.to_owned()),
            Ok(roles) => match room::special_need(&start, namespace, facts)? {
                Some(why) => Err(why),
                None => Ok(Arc::new(Wants::new(size, roles))),
            },
        }))
    }
}

pub(super) fn decide(seen: &Observed, Held { ready, spare, .. }: Held, decision: &mut Decision) {
    let Observed { gang, .. } = *seen;
    // A nomination holds room, and a gang that has lost its admission has no right to any.
    if matches!(seen.listing(), Listing::Listed(..)) && !gang.admission().lets_pods_start() {
        let nominated = gang.pods.iter().filter(|pod| pod.nomination.is_some());
        decision.write(nominated.map(|pod| room::nomination(&gang.key, pod, None)));
    }
    let leader = pods::leader(&gang.pods);
    let age_order = seen.age_order_with_deadline().or(leader.map(Member::age_order));
    let (Some(hold), Some(age_order)) = (&seen.hold, age_order) else { return };
    // A job with a deadline gets its places before it has pods.
    let is_ready = !ready.is_empty() || (seen.is_parked_with_deadline() && seen.room == Room::Free);
    if hold.awaits_pods {
        decision.look_again(TIME_TO_SEE_PODS);
    }
    let stage = match &hold.wants {
        _ if hold.is_edited(seen.size().gang()) => return,
        _ if pods::has_started(&gang.pods) => {
            Stage::Started(gang.pods.iter().filter_map(|pod| pod.started.max(pod.placed)).max())
        }
        Some(Ok(wants)) if is_ready => Stage::Admitted(wants.clone()),
        Some(Err(why)) if !ready.is_empty() || leader.is_some_and(|leader| leader.marks.client_mode) => {
            return decision.tell(Notice::room_not_assured(why));
        }
        _ if *seen.listing() == Listing::Pending || seen.room == Room::Undecided => {
            return decision.room = Post::Unknown;
        }
        _ => Stage::Queued,
    };
    if stage != Stage::Queued {
        hold.standing.notice.iter().for_each(|notice| decision.tell(notice.clone()));
    }
    let is_unplaced = |pod: &&Member| {
        (pod.phase, pod.terminating, &pod.node) == (Phase::Starting, false, &None)
            && matches!(gang.admission(), Admission::Admitted(_))
            && seen.listing().get(&Slot::Extra(pod.uid.clone())).is_none()
    };
    let priority = seen.priority.as_ref().ok().or(leader.map(|leader| &leader.priority));
    decision.room = Post::Wish(Wish {
        turn: (Reverse(priority.map_or(0, |priority| priority.value)), age_order),
        stage,
        ready,
        spare,
        unplaced: gang.pods.iter().filter(is_unplaced).cloned().collect(),
    });
}
