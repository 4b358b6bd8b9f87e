//! A look at a gang whose namespace holds room on the nodes: what the gang wishes, and which gates may open.

use std::{cmp::Reverse, sync::Arc};

use super::{Decision, Observed};
use crate::{
    facts::{Facts, Known},
    gang::{
        Gang, Slot,
        lifecycle::{Admission, Room},
        member::{Member, Phase},
        notice::Notice,
        pods,
    },
    kind::{self, Subject},
    queue::{Admitted, Backend, Listing},
    room::{self, Post, Stage, Standing, Wants, Wish},
};

#[derive(Debug, Default)]
pub(super) struct Hold {
    standing: Standing,
    stay_out: Option<Room>,
    /// For a gang that is admitted and has not started: its places, or why none can be held for it.
    wants: Option<Result<Arc<Wants>, String>>,
}

impl Hold {
    pub fn new(standing: &Standing) -> Self {
        let stay_out = standing.notice.clone().filter(|_| standing.is_kept_out).map(Room::StayOut);
        Self { standing: standing.clone(), stay_out, wants: None }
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

    pub fn lets_go(&self, pod: &Member, slot: &Slot, has_started: bool) -> bool {
        let has_no_place = *slot != Slot::First || !self.standing.holds_room;
        matches!(self.wants, Some(Err(_)))
            || self.standing.open.contains(&pod.uid)
            || (has_started && has_no_place)
    }

    /// For a gang that its queue lets start.
    pub fn observe(&self, seen: &Observed, backend: Backend, facts: &Facts) -> Known<Self> {
        Ok(Self { wants: self.measure(seen, backend, facts)?, ..Self::new(&self.standing) })
    }

    fn measure(
        &self,
        seen: &Observed,
        backend: Backend,
        facts: &Facts,
    ) -> Known<Option<Result<Arc<Wants>, String>>> {
        let Observed { gang, now, .. } = *seen;
        let (namespace, Some(speaker)) = (&gang.key.namespace, pods::leader(&gang.pods)) else {
            return Ok(None);
        };
        if speaker.marks.client_mode {
            return Ok(Some(Err("its size is unknown in client mode".to_owned())));
        }
        let size = match (seen.size().gang(), &self.standing.wants) {
            (Some(size), _) => Some(size.clone()),
            (None, Some(known)) => return Ok(Some(Ok(known.clone()))),
            (None, None) => {
                let subject = Subject { namespace, pods: &gang.pods, speaker, is_reserved: false, now };
                kind::measure(&subject, facts)?.size.gang().cloned()
            }
        };
        let (Some(size), Some(reservation), Some((pods, related))) =
            (size, gang.first(), seen.related.get(&Slot::First))
        else {
            return Ok(Some(Err("its size can no longer be read".to_owned())));
        };
        let admitted = Admitted { reservation, pods, related };
        let placements =
            size.roles.iter().map(|role| (backend.nodes_of_role)(&admitted, &role.name)).collect();
        Ok(Some(match placements {
            Err(why) => Err(why.to_owned()),
            Ok(placements) => match room::special_need(&size, namespace, facts)? {
                Some(why) => Err(why),
                None => Ok(Arc::new(Wants::new(size, placements))),
            },
        }))
    }
}

/// `ready` are the held pods that the first reservation lets start.
pub(super) fn decide(seen: &Observed, ready: Vec<Member>, decision: &mut Decision) {
    let Observed { gang, .. } = *seen;
    // A nomination holds room, and a gang that has lost its admission has no right to any.
    if matches!(seen.listing(), Listing::Listed(..)) && !gang.admission().lets_pods_start() {
        let nominated = gang.pods.iter().filter(|pod| pod.nomination.is_some());
        decision.write(nominated.map(|pod| room::nomination(&gang.key, pod, None)));
    }
    let (Some(hold), Some(leader)) = (&seen.hold, pods::leader(&gang.pods)) else { return };
    let stage = match &hold.wants {
        _ if hold.is_edited(seen.size().gang()) => return,
        _ if pods::has_started(&gang.pods) => {
            Stage::Started(gang.pods.iter().filter_map(|pod| pod.started.max(pod.placed)).max())
        }
        Some(Ok(wants)) if !ready.is_empty() => Stage::Admitted(wants.clone()),
        Some(Err(why)) if !ready.is_empty() => return decision.tell(Notice::room_not_assured(why)),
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
    let priority = seen.priority.as_ref().unwrap_or(&leader.priority);
    decision.room = Post::Wish(Wish {
        turn: (Reverse(priority.value), leader.age_order()),
        stage,
        ready,
        unplaced: gang.pods.iter().filter(is_unplaced).cloned().collect(),
    });
}
