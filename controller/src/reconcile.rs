//! One look at one gang: observe, ask the model for the next step, take it.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{
    backend::Backend,
    gang::Key,
    lifecycle::{Step, next_step},
    member::Member,
    notice::{Notice, Reason},
};

use crate::{Controller, backend::Reservation, events, gates, sizing, work::Work};

/// How often to look again at a job that waits for something which no watch would show.
const RECHECK: Duration = Duration::from_secs(10);

/// What is remembered of a gang between looks. Losing it repeats an Event and nothing worse.
#[derive(Default)]
pub struct Memo {
    said: events::Said,
}

impl Memo {
    pub fn is_empty(&self) -> bool {
        self.said.is_empty()
    }
}

/// A gang as it is at this look.
pub struct Look<'a> {
    pub controller: &'a Controller,
    pub key: &'a Key,
    pub pods: &'a [Member],
}

impl Look<'_> {
    /// The pod that speaks for the gang: the oldest that keeps it alive.
    pub fn leader(&self) -> Option<&Member> {
        self.pods.iter().filter(|pod| pod.leads()).min_by_key(|pod| pod.age_order())
    }

    pub fn again_after(&self, delay: Duration) {
        self.controller.waker.wake_after(delay, Work::Gang(self.key.clone()));
    }
}

/// A step that cannot be taken yet fails with a [`Notice`], which goes to the user.
pub async fn gang(controller: &Controller, key: &Key, memo: &mut Memo) -> Result<()> {
    let pods = controller.cache.pods(key);
    let look = Look { controller, key, pods: &pods };
    let Some(first) = look.leader().or(pods.first()) else {
        *memo = Memo::default();
        // With no pod left to name the backend, any of them may hold an orphan.
        for backend in Backend::ALL {
            Reservation::find(&look, backend).withdraw().await?;
        }
        return Ok(());
    };
    let notices = match advance(&look, &Reservation::find(&look, first.marks.route.backend)).await {
        Ok(notices) => notices,
        Err(error) => {
            look.again_after(RECHECK);
            vec![error.downcast::<Notice>()?]
        }
    };
    match look.leader() {
        Some(leader) => memo.said.tell(&look, &leader.job, notices).await?,
        None => *memo = Memo::default(),
    }
    Ok(())
}

async fn advance(look: &Look<'_>, reservation: &Reservation<'_>) -> Result<Vec<Notice>> {
    let Look { controller, key, pods } = look;
    let Some(standing) = reservation.standing() else {
        return Ok(Vec::new());
    };
    match next_step(pods, &standing) {
        Step::Reserve => {
            reservation.require_installed()?;
            if let Some(request) = sizing::request(look).await? {
                reservation.create(&request).await?;
            }
        }
        Step::Wait(notice) => return Ok(vec![notice]),
        Step::Release(released, held_back) => {
            gates::open(look, reservation, &released).await?;
            let mut notices = Vec::from_iter(reservation.follow_up().await?);
            if notices.is_empty() && released.iter().any(|pod| pod.leads()) {
                notices.push(admitted(look));
            }
            return Ok(notices.into_iter().chain(held_back).collect());
        }
        Step::Requeue => reservation.requeue().await?,
        Step::Discard(stranded) => {
            for pod in stranded {
                controller.api.delete(kinds::POD, &key.namespace, &pod.name, &pod.uid).await?;
            }
        }
        Step::Finish(outcome) => reservation.finish(outcome).await?,
        Step::Withdraw => reservation.withdraw().await?,
        Step::Rest => {}
    }
    Ok(Vec::new())
}

pub fn admitted(look: &Look) -> Notice {
    let queue = look.leader().map(|leader| leader.marks.route.queue.as_str()).unwrap_or_default();
    Notice::new(Reason::Admitted, format!("Admitted by queue {queue} as gang {}.", look.key.gang))
}
