//! The controller without its I/O. As the real one, it looks only at what a watch or a timer wakes, and its watches
//! lag.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use batchgate_model::{
    admission::{Image, Line, NODE, Node, Placeholder, Round, Stranger},
    apis,
    config::Config,
    gang::{Key, Slot, lifecycle::Admission, member::Member, pods},
    marking, names, object,
    queue::{
        Action, Backend,
        builtin::{Queues, Stored},
    },
    quota::{Limit, Promises},
    reconcile::{Checks, Decision, Publication, Surroundings, decide, observe},
    view::{Snapshot, Suspended},
    write::{Verb, Write},
};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::{Api, Change},
    jobs::Job,
    site::Mechanism,
    trace,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Gang(Key),
    Round,
}

pub struct Controller {
    config: Config,
    queues: Queues,
    line: Line,
    /// By uid, each with its resourceVersion.
    pods: BTreeMap<String, (u64, Key, Member)>,
    suspended: BTreeMap<String, (Key, Suspended)>,
    due: BTreeMap<Work, Timestamp>,
    now: Timestamp,
}

impl Controller {
    pub fn start(api: &mut Api) -> Self {
        trace(|| "a controller starts".to_owned());
        let capacity = api.site.capacity.map(|millicores| format!("cpu: {millicores}m")).unwrap_or_default();
        let order = if api.site.is_strict { "strict" } else { "fair" };
        let config = format!("version: 1\nqueues: {{default: {{order: {order}, capacity: {{{capacity}}}}}}}");
        let mut controller = Self {
            config: Config::parse(&config).unwrap(),
            queues: Queues::new(api.fetch(|facts| Stored::fetch(names::HOME, facts)).unwrap()),
            line: Line::default(),
            pods: BTreeMap::new(),
            suspended: BTreeMap::new(),
            due: BTreeMap::from([(Work::Round, api.now)]),
            now: api.now,
        };
        controller.line.books.set_nodes(api.all(NODE).map(Node::read).collect());
        controller.line.books.set_strangers(Vec::new());
        api.list_everything();
        for change in std::mem::take(&mut api.changes) {
            controller.take_in(api, change);
        }
        for (namespace, promises) in api.fetch(|facts| Promises::fetch_all(names::HOME, facts)) {
            controller.line.note_published(&namespace, promises);
        }
        let admitted = controller.queues.claims().map(|((key, _), _)| key.clone());
        let gangs: BTreeSet<_> = controller.gangs().chain(admitted).collect();
        controller.line.expect(gangs.clone());
        controller.wake(gangs);
        controller
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.config.queues.get_mut("default").unwrap().paused, is_paused)
            != is_paused
        {
            self.line.review_all();
            self.wake_after(Duration::ZERO, Work::Round);
        }
    }

    /// Does all that is due now, in any order. Returns whether there was anything.
    pub fn work(&mut self, api: &mut Api, jobs: &[Job], random: &mut Rng) -> Result<bool, String> {
        self.now = api.now;
        self.follow(api, usize::MAX);
        let mut due: Vec<_> = self.due.extract_if(.., |_, at| *at <= api.now).map(|(work, _)| work).collect();
        random.shuffle(&mut due);
        for work in &due {
            match work {
                Work::Gang(key) => self.reconcile(api, key, jobs)?,
                Work::Round => self.play_round(api),
            }
            self.follow(api, random.usize(..=api.changes.len()));
        }
        Ok(!due.is_empty())
    }

    fn gangs(&self) -> impl Iterator<Item = Key> {
        let of_pods = self.pods.values().map(|(_, key, _)| key.clone());
        of_pods.chain(self.suspended.values().map(|(key, _)| key.clone()))
    }

    fn wake(&mut self, gangs: impl IntoIterator<Item = Key>) {
        gangs.into_iter().for_each(|key| self.wake_after(Duration::ZERO, Work::Gang(key)));
    }

    fn wake_after(&mut self, delay: Duration, work: Work) {
        let at = self.due.entry(work).or_insert(Timestamp::MAX);
        *at = (self.now + delay).min(*at);
    }

    fn follow(&mut self, api: &mut Api, most: usize) {
        let changes = Vec::from_iter(api.changes.drain(..most.min(api.changes.len())));
        changes.into_iter().for_each(|change| self.take_in(api, change));
    }

    fn take_in(&mut self, api: &Api, Change { kind, object, exists }: Change) {
        let uid = object::uid(&object);
        if kind == apis::RESOURCE_QUOTA && api.site.has(Mechanism::QuotaCheck) {
            self.line.note_quota(object::namespace(&object), object::name(&object), Limit::all_of(&object));
            self.wake_after(Duration::ZERO, Work::Round);
        } else if kind != apis::POD {
            let before = self.suspended.remove(uid);
            let now = if exists { Suspended::read(&object) } else { None };
            self.wake(before.iter().chain(&now).map(|(key, _)| key.clone()));
            self.suspended.extend(now.map(|job| (uid.to_owned(), job)));
        } else if let Some(key) = Key::of(&object) {
            if exists {
                self.note_pod(&object)
            } else {
                drop(self.pods.remove(uid))
            }
            self.wake([key]);
        } else if let Some((key, placeholder)) = Placeholder::read(&object) {
            self.line.note_placeholder(key, placeholder, exists);
            self.wake_after(Duration::ZERO, Work::Round);
        } else if let (node, stranger) = Stranger::read(&object)
            && !node.is_empty()
            && self.line.books.note_stranger(uid, &node, exists.then_some(stranger))
        {
            self.wake_after(Duration::ZERO, Work::Round);
        }
    }

    /// Our own writes overtake the watch.
    fn note_pod(&mut self, pod: &Value) {
        let (uid, version) = (object::uid(pod), object::version(pod).unwrap().parse().unwrap());
        if self.pods.get(uid).is_none_or(|(known, ..)| *known < version) {
            self.pods.insert(uid.to_owned(), (version, Key::of(pod).unwrap(), marking::member(pod).unwrap()));
        }
    }

    fn snapshot(&self, key: &Key) -> Snapshot {
        let pods = self.pods.values().filter(|(_, of, _)| of == key).map(|(.., pod)| pod.clone());
        let suspended = self.suspended.values().filter(|(of, _)| of == key).map(|(_, job)| job.clone());
        Snapshot {
            pods: Vec::from_iter(pods).into(),
            suspended: suspended.collect(),
            listings: vec![(Backend::Builtin, self.queues.listing(key))],
            ..Snapshot::new(key.clone())
        }
    }

    fn reconcile(&mut self, api: &mut Api, key: &Key, jobs: &[Job]) -> Result<(), String> {
        let mut gang = self.snapshot(key);
        let next_loss = if api.site.has(Mechanism::LostPods) { gang.drop_lost_pods(api.now) } else { None };
        let mut standing = self.line.standing(key);
        if let Some(answer) = &mut standing.answer
            && !api.site.has(Mechanism::Victims)
        {
            answer.stop.clear();
        }
        let holds_room = api.site.holds_room && api.site.has(Mechanism::NodeCheck);
        let around = Surroundings {
            config: &self.config,
            now: api.now,
            is_enforced: true,
            // With no capacity, room is held unless the namespace says otherwise.
            chose_room: (holds_room != api.site.capacity.is_none()).then_some(holds_room),
            standing: &standing,
            checks: &Checks::default(),
        };
        let mut decision = decide(&api.fetch(|facts| observe(&gang, around, facts)));
        trace(|| {
            let stage = decision.demand.as_ref().map(|demand| demand.stage);
            format!(
                "{} look at {}: {stage:?} {:?}",
                api.now,
                key.gang,
                decision.notices.last().map(|told| &told.1)
            )
        });
        check_deletions(&gang, &decision, jobs)?;
        check_preemption(&gang, jobs)?;

        let ticket = self.queues.ticket(&(key.clone(), Slot::First));
        let publication =
            if decision.actions.is_empty() { Publication::of(&gang, &decision, ticket) } else { None };
        let mut actions = std::mem::take(&mut decision.actions);
        actions.extend(publication.map(|publication| Action::Write(publication.write)));
        if actions.into_iter().try_for_each(|action| self.apply(api, action)).is_err() {
            self.wake([key.clone()]);
        }
        if self.line.post(key, decision.demand) {
            self.wake_after(Duration::ZERO, Work::Round);
        }
        for delay in decision.recheck.into_iter().chain(next_loss) {
            self.wake_after(delay.max(Duration::from_millis(1)), Work::Gang(key.clone()));
        }
        Ok(())
    }

    /// The error is a conflict.
    fn apply(&mut self, api: &mut Api, action: Action) -> Result<(), ()> {
        let writes = match action {
            Action::Write(write) | Action::Reserve(_, write) => vec![write],
            Action::Together(writes) | Action::Ungate(writes) => writes,
            Action::Ledger(edit) => {
                trace(|| format!("  {edit:?}"));
                if self.queues.edit(edit) {
                    self.wake_after(Duration::ZERO, Work::Round);
                }
                return Ok(());
            }
        };
        let results = Vec::from_iter(writes.iter().map(|write| self.write(api, write)));
        results.into_iter().try_for_each(|result| result.map(drop))
    }

    fn write(&mut self, api: &mut Api, write: &Write) -> Result<Option<Value>, ()> {
        trace(|| format!("  {} {:.200}", write.name, format!("{:?}", write.verb)));
        let stored = api.write(write)?;
        if let Some(pod) = stored.as_ref().filter(|pod| self.pods.contains_key(object::uid(pod))) {
            self.note_pod(pod);
        }
        Ok(stored)
    }

    fn play_round(&mut self, api: &mut Api) {
        let Some(round) = self.line.plan(Some(&mut self.queues), &self.config, &Image::default(), api.now)
        else {
            return;
        };
        let Round { changed, ledger, deletions, writes, promises, unconfirmed, again } = round;
        trace(|| {
            let answers =
                changed.iter().map(|key| format!("\n  {}: {:?}", key.gang, self.line.standing(key).answer));
            format!("{} round{}", api.now, String::from_iter(answers))
        });
        let mut has_more = !deletions.is_empty() || !writes.is_empty();
        if let Some(mut draft) = ledger {
            for page in draft.next.changed_pages() {
                let stored = api.create(apis::CONFIG_MAP, draft.next.config_map(names::HOME, page));
                draft.next.note_written(page, &stored);
            }
            let gangs = self.queues.commit(draft);
            has_more |= !gangs.is_empty();
            self.wake(gangs);
        }
        self.wake(changed);
        for (key, write) in deletions.iter().chain(&writes) {
            if let Ok(stored) = self.write(api, write) {
                self.line.note_written(key, write, stored.as_ref());
            }
        }
        for (namespace, promises) in promises {
            api.write(&promises.write(names::HOME, &namespace)).unwrap();
            self.line.note_published(&namespace, promises);
        }
        for namespace in &unconfirmed {
            let published = api.fetch(|facts| Promises::fetch(names::HOME, namespace, facts));
            let limits = api.fetch(|facts| Limit::fetch(namespace, facts));
            has_more |= self.line.confirm(namespace, published, &limits);
        }
        for delay in again.into_iter().chain(has_more.then_some(Duration::ZERO)) {
            self.wake_after(delay, Work::Round);
        }
    }
}

/// A job that runs may lose only the pods above its floor.
fn check_deletions(gang: &Snapshot, decision: &Decision, jobs: &[Job]) -> Result<(), String> {
    let is_deleted = |pod: &&Member| {
        let deletes_it = |write: &Write| write.name == pod.name && matches!(write.verb, Verb::DeleteUid(_));
        decision.actions.iter().any(|action| matches!(action, Action::Write(write) if deletes_it(write)))
    };
    let running = || gang.pods.iter().filter(|pod| pod.occupies() && !pod.terminating);
    let (Some(victim), Some(_)) = (running().find(is_deleted), pods::leader(&gang.pods)) else {
        return Ok(());
    };
    let job = job_of(victim, jobs);
    if !is_preempted(gang) && running().filter(|pod| !is_deleted(pod)).count() < job.floor() {
        return Err(format!("{} is stopped, and {job:?} needs it", victim.name));
    }
    Ok(())
}

/// Only a job whose pods may preempt has another job stopped, and only one of a lower priority.
fn check_preemption(gang: &Snapshot, jobs: &[Job]) -> Result<(), String> {
    if !is_preempted(gang) {
        return Ok(());
    }
    let Some(pod) = gang.pods.first() else { return Ok(()) };
    let job = job_of(pod, jobs);
    if job.spec.is_urgent || !jobs.iter().any(|other| other.spec.preempts) {
        return Err(format!("{job:?} is preempted"));
    }
    Ok(())
}

fn is_preempted(gang: &Snapshot) -> bool {
    matches!(gang.admission(), Admission::Evicted { .. })
}

fn job_of<'a>(pod: &Member, jobs: &'a [Job]) -> &'a Job {
    jobs.iter().find(|job| pod.name.starts_with(&format!("{}-", job.name))).unwrap()
}
