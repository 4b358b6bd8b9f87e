//! The built-in queue. Its line is rebuilt from held pods at each start. Its admissions are kept in one
//! ConfigMap, the ledger, and no gate opens before that has been written.

mod in_line;
mod ledger;
mod order;
mod state;

pub use in_line::InLine;
use jiff::Timestamp;
pub use ledger::Stored;
use ledger::{Claim, Spare};
use order::Ticket;
pub use state::{Edit, Queues, Round};

use super::{
    Action, Adapter, Backend, Catalog, Change, FollowUp, Queue, QueueState, Request, Reservation, Store,
};
use crate::{
    config::{self, Config},
    gang::{
        elastic::Need,
        member::{Member, Placement},
        pods,
    },
};

pub const BACKEND: Backend = Backend::Builtin;

pub(super) static ADAPTER: Adapter = Adapter {
    name: "builtin",
    store: Store::Ledger,
    // The ledger is in the controller's own namespace.
    rights: &[],
    default_queue: "default",
    queue_of_job: |_| None,
    queue_of_pods: |_| None,
    queue_of_namespace: |_| None,
    priority_classes: &[],
    leads_to: None,
    catalog: |_, config, _| Ok(config.map(catalog).unwrap_or_default()),
    describing: |_, _, _| Ok(Ok(Vec::new())),
    in_plain_words: |_| None,
    scheduler: None,
    foreign: |_, _| Ok(None),
    foreign_offline: |_| None,
    evicted: None,
    counts_claim: |_| false,
    // A gang joins the line of a missing queue too, and so keeps its place.
    obstacle: |_, _| Ok(None),
    obstacle_offline: |request, known| order::obstacle(known.config?, &claim(request)),
    spares: None,
    related: |_, _, _| Ok(Vec::new()),
    change,
    placements: super::anywhere,
    nodes_of_role: |_, _| Ok(Placement::default()),
    follow_up: |_, _, _| FollowUp::default(),
    let_go: |_, _| None,
};

fn catalog(config: &Config) -> Catalog {
    let queue = |(name, config::Queue { capacity, paused }): (&String, &config::Queue)| Queue {
        name: name.clone(),
        quota: capacity.clone(),
        state: if *paused { QueueState::Paused } else { QueueState::Open },
        reason: if *paused { "It is paused in the config." } else { "" }.to_owned(),
        is_strict: true,
    };
    Catalog { queues: config.queues.iter().map(queue).collect(), is_whole: true, ..Catalog::default() }
}

fn claim(Request { marks, gang, origin, .. }: &Request) -> Claim {
    let (driver, floors) = (origin.driver.clone(), origin.floors.clone());
    Claim { queue: marks.queue.clone(), shares: gang.shares(), driver, floors, spare: None, recalled: false }
}

pub(super) fn join(request: &Request, gang_pods: &[Member]) -> Edit {
    let own_pod = request.slot.extra_for().and_then(|uid| gang_pods.iter().find(|pod| pod.uid == uid));
    let runs = pods::has_started(gang_pods);
    let priority = request.priority.value;
    let of_pod = own_pod.or_else(|| pods::leader(gang_pods)).map(Member::age_order);
    let age_order = request.waits_since.map(|since| (since, 0)).or(of_pod).unwrap_or_default();
    let spare = matches!(request.need, Need::Spare { .. }).then_some(Spare { priority, age_order });
    let ticket = Ticket {
        claim: Claim { spare, ..claim(request) },
        priority,
        class: request.marks.priority_class.clone(),
        time_limit: request.marks.time_limit,
        age_order,
        started: own_pod.map_or(runs, Member::occupies),
        extra: own_pod.filter(|_| runs).map(|_| request.need),
    };
    Edit::Join(request.id(), ticket)
}

fn change(reservation: &Reservation, change: Change, _: Timestamp) -> Option<Action> {
    let id = reservation.id.clone();
    Some(Action::Ledger(match change {
        Change::Resize(_) if reservation.holds_quota() => return None,
        Change::Resize(request) => Edit::Resize(id, request.gang.clone()),
        Change::Shrink(kept) => Edit::Shrink(id, kept.to_vec()),
        Change::Move(marks, priority) => Edit::Move(id, marks.clone(), priority.value),
        Change::Requeue | Change::Finish(..) | Change::Withdraw => Edit::Leave(id),
    }))
}
