//! Reads the pods, reservations and Events that `status` is made from.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use batchgate_api::{Api, Error, Result};
use batchgate_hpc::SITE_LABEL;
use batchgate_model::{
    apis,
    config::Config,
    gang::{Key, lifecycle::Size, member::Part, pods},
    kind::{self, JobKind, Measured, Subject, spark::application},
    look::parked,
    marking, names,
    object::{self, Reference},
    queue::{Backend, Listing},
    view::{Details, Event, Job, Snapshot, State, Suspended},
};
use futures::{StreamExt, TryStreamExt, future::join_all};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;

use super::sites;

const PARALLEL_JOBS: usize = 16;

pub struct Gatherer<'a> {
    api: &'a Api,
    namespace: &'a str,
    /// The one job to show in full.
    wanted: Option<&'a str>,
    /// The sizes that cannot change, so that `--watch` reads each once. By the uid of the gang's first pod.
    sized: HashMap<String, Measured>,
}

impl<'a> Gatherer<'a> {
    pub fn new(api: &'a Api, namespace: &'a str, wanted: Option<&'a str>) -> Self {
        // The table prints a job as KIND/NAME.
        let wanted = wanted.and_then(|wanted| wanted.rsplit('/').next());
        Self { api, namespace, wanted, sized: HashMap::new() }
    }

    /// Those that run come first, then the longest wait.
    pub async fn jobs(&mut self) -> Result<Vec<Job>> {
        let (mut gangs, events) = tokio::try_join!(self.gangs(), self.events())?;
        let now = Timestamp::now();
        gangs.iter_mut().for_each(|gang| _ = gang.drop_lost_pods(now));
        gangs.retain(|gang| self.wanted.is_some() || gang.is_live());
        let sized = futures::stream::iter(&gangs)
            .map(async |gang| Ok::<_, Error>((gang, self.measure(gang, now).await?)));
        let sized: Vec<_> = sized.buffered(PARALLEL_JOBS).try_collect().await?;

        let mut jobs = Vec::new();
        self.sized.clear();
        for (gang, measured) in sized {
            let Some(job) = gang.job(measured.as_ref()) else { continue };
            if self.wanted.is_none_or(|wanted| job.name == wanted || is_named(gang, wanted)) {
                let events = events.get(&job.uid).map_or(&[][..], Vec::as_slice);
                let details = self.wanted.map(|_| Details::new(gang, measured.as_ref(), events));
                jobs.push(Job { details, ..Job::new(gang, job, measured.as_ref(), events, now) });
            }
            let fixed = measured.filter(|measured| matches!(measured.size, Size::Fixed(_)));
            self.sized.extend(pods::speaker(&gang.pods).map(|pod| pod.uid.clone()).zip(fixed));
        }
        jobs.extend(self.on_sites(&events, now).await?);
        jobs.sort_by_key(|job| (job.namespace.clone(), job.state, std::cmp::Reverse(job.waited_seconds)));
        Ok(jobs)
    }

    async fn on_sites(&self, events: &HashMap<String, Vec<Event>>, now: Timestamp) -> Result<Vec<Job>> {
        let (mut jobs, mut namespace) = (Vec::new(), Value::Null);
        for application in
            if_allowed(self.api.list(application::API, self.namespace, SITE_LABEL, None)).await?
        {
            let home = object::namespace(&application);
            if object::name(&namespace) != home {
                namespace = if_allowed(self.api.get(apis::NAMESPACE, "", home)).await?.unwrap_or_default();
            }
            let events = events.get(object::uid(&application)).cloned().unwrap_or_default();
            let job = sites::job(&application, &namespace, &events, now);
            let job = job
                .filter(|job| self.wanted.map_or(job.state < State::Succeeded, |wanted| wanted == job.name));
            jobs.extend(job.map(|job| Job {
                details: self.wanted.map(|_| Details { events, ..Details::default() }),
                ..job
            }));
        }
        Ok(jobs)
    }

    async fn gangs(&self) -> Result<Vec<Snapshot>> {
        let (api, namespace) = (self.api, self.namespace);
        // A backend that cannot be read hides no job, since each has pods or is marked as suspended.
        let of_backend = async |backend: Backend| {
            let listed = if_allowed(api.list_newest(backend.versions(), namespace, names::GANG)).await;
            listed
                .inspect_err(|error| eprintln!("batchgate: cannot read the {backend} backend: {error}"))
                .ok()?
        };
        let pods = api.list(apis::POD, namespace, names::GANG, None).await?;
        let reservations = join_all(Backend::ALL.map(of_backend)).await;
        let mut gangs = BTreeMap::new();
        for (key, pod) in pods.iter().filter_map(|pod| Key::of(pod).zip(marking::member(pod))) {
            let gang = gangs.entry(key).or_insert_with_key(|key| Snapshot::new(key.clone()));
            if pod.unreadable.is_some() { &mut gang.unreadable } else { Arc::make_mut(&mut gang.pods) }
                .push(pod);
        }
        for kind in JobKind::suspendable() {
            for job in if_allowed(api.list(kind.api, namespace, names::SUSPENDED, None)).await? {
                let Some((key, job)) = Suspended::read(&job) else { continue };
                gangs.entry(key).or_insert_with_key(|key| Snapshot::new(key.clone())).suspended.push(job);
            }
        }
        for (backend, listed) in Backend::ALL.into_iter().zip(reservations) {
            let Some((kind, objects)) = listed else { continue };
            let mut by_gang = BTreeMap::<Key, BTreeMap<_, _>>::new();
            for reservation in objects.into_iter().filter_map(|object| backend.read(kind, object)) {
                let (key, slot) = reservation.id.clone();
                by_gang.entry(key).or_default().insert(slot, reservation);
            }
            for (key, by_slot) in by_gang {
                let gang = gangs.entry(key).or_insert_with_key(|key| Snapshot::new(key.clone()));
                gang.listings.push((backend, Listing::Listed(kind, by_slot)));
            }
        }
        Ok(gangs.into_values().collect())
    }

    /// Ours, by the uid of their job, oldest first.
    async fn events(&self) -> Result<HashMap<String, Vec<Event>>> {
        batchgate_model::typed! {
            struct Stored { event_time: String, reason: String, message: String, involved_object: Reference }
        }
        let ours = ListParams::default().fields(&format!("reportingComponent={}", names::REPORTER));
        let events =
            if_allowed(self.api.select(apis::CORE_EVENT, self.namespace, ours)).await?.unwrap_or_default();
        let mut events: Vec<Stored> = events.iter().map(object::read).collect();
        events.sort_by(|a, b| a.event_time.cmp(&b.event_time));
        let mut by_job: HashMap<_, Vec<_>> = HashMap::new();
        for Stored { event_time: time, reason, message, involved_object: job } in events {
            by_job.entry(job.uid).or_default().push(Event { time, reason, message });
        }
        Ok(by_job)
    }

    /// Sizes a job as the controller does, where its reservation does not say enough.
    async fn measure(&self, gang: &Snapshot, now: Timestamp) -> Result<Option<Measured>> {
        if let Some((job, _)) = gang.parked_job().filter(|_| pods::leader(&gang.pods).is_none()) {
            let measure = |facts: &_| {
                let job = kind::follow(facts, &gang.key.namespace, job)?;
                job.map_or(Ok(None), |job| parked::measure(&gang.key, job, &Config::default(), facts))
            };
            return self.api.fetch_what_is_allowed(measure).await;
        }
        let Some(speaker) = pods::speaker(&gang.pods) else { return Ok(None) };
        if let Some(known) = self.sized.get(&speaker.uid) {
            return Ok(Some(known.clone()));
        }
        let is_needed = match self.wanted {
            // A driver names its job. Any other pod's may have a parent, which only measuring finds.
            Some(wanted) => {
                is_named(gang, wanted) || (gang.first().is_none() && speaker.part != Part::Driver)
            }
            None => gang.first().is_none(),
        };
        if !is_needed {
            return Ok(None);
        }
        let subject =
            Subject { namespace: &gang.key.namespace, pods: &gang.pods, speaker, is_reserved: false, now };
        self.api.fetch_what_is_allowed(|facts| kind::measure(&subject, facts)).await.map(Some)
    }
}

fn is_named(gang: &Snapshot, wanted: &str) -> bool {
    gang.key.gang == wanted
        || gang.job(None).is_some_and(|job| job.name == wanted)
        || gang.all_pods().any(|pod| pod.name == wanted || pod.job.name == wanted)
}

/// What the user may not read is left out.
async fn if_allowed<T: Default>(read: impl Future<Output = Result<T>>) -> Result<T> {
    read.await.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}
