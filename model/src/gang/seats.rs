//! Counts pods into the shares of a reservation, and finds the parts that no pod can use.

use super::{Gang, Share, member::Member, resources::Resources};

pub struct Seating<'a>(Vec<Seats<'a>>);

struct Seats<'a> {
    share: &'a Share,
    pods: u32,
    requests: Resources,
    /// Pods of the share's roles that did not get a seat, and whether any was too large for one.
    elsewhere: u32,
    has_misfit: bool,
}

impl<'a> Seating<'a> {
    pub fn new(shares: &'a [Share]) -> Self {
        let empty =
            |share| Seats { share, pods: 0, requests: Resources::default(), elsewhere: 0, has_misfit: false };
        Self(shares.iter().map(empty).collect())
    }

    /// Takes a seat for the pod if there is one. `from` is the nodes that it is already bound for.
    pub fn seat(&mut self, pod: &Member, from: Option<&str>) -> bool {
        let Some(seats) = self.0.iter_mut().find(|seats| seats.share.roles.contains(&pod.role)) else {
            return false;
        };
        let (share, requests) = (seats.share, pod.shape.requests());
        let is_misfit = share.only_role().is_some() && !requests.times(share.pods).within(&share.requests);
        let with_pod = requests.plus(&seats.requests);
        let has_room = seats.pods < share.pods && with_pod.within(&share.requests);
        if is_misfit || !has_room || from.is_some_and(|nodes| nodes != share.nodes) {
            seats.elsewhere += 1;
            seats.has_misfit |= is_misfit;
            return false;
        }
        seats.pods += 1;
        seats.requests = with_pod;
        true
    }

    /// The roles with seats that will never be taken, each with the number to keep. A seat is not given
    /// back just for being empty, because Spark replaces a lost executor a moment later.
    pub fn surplus(&self, declared: Option<&Gang>) -> Vec<(String, u32)> {
        let surplus = |seats: &Seats| {
            let role = seats.share.only_role()?;
            let wanted = match declared {
                _ if seats.has_misfit && seats.pods == 0 => 0,
                Some(gang) => {
                    gang.roles.iter().find(|declared| declared.name == role).map_or(0, |role| role.count)
                }
                None => return None,
            };
            let keep = wanted.saturating_sub(seats.elsewhere).max(seats.pods);
            (keep < seats.share.pods).then(|| (role.to_owned(), keep))
        };
        self.0.iter().filter_map(surplus).collect()
    }
}
