//! Reads the pods, reservations and Events that `status` is made from.

use std::collections::{BTreeMap, HashMap};

use batchgate_api::{
    Api, Error, Result,
    kinds::{self, Kind},
};
use batchgate_hpc::SITE_LABEL;
use batchgate_model::{
    fault::Faults,
    gang::Key,
    member::Member,
    names,
    object::{self, text},
    ray,
    spark::{self, submitted},
};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;

use super::{
    job::{Declared, Details, Event, Found, Job, State},
    sites,
};

const PARALLEL_JOBS: usize = 16;
/// The standard `view` role may read Events only in this older form.
const EVENT: Kind = Kind::new("v1", "events");

pub struct Gatherer<'a> {
    api: &'a Api,
    namespace: &'a str,
    /// The one job to show in full.
    wanted: Option<&'a str>,
    /// A Spark job's size never changes, so `--watch` reads it once.
    sized: HashMap<Key, Declared>,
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
        gangs.retain(|_, found| self.wanted.is_some() || found.is_live());
        let sized = futures::stream::iter(&gangs)
            .map(async |(key, found)| Ok::<_, Error>((key, found, self.declared(key, found).await?)));
        let sized: Vec<_> = sized.buffered(PARALLEL_JOBS).try_collect().await?;

        let (mut jobs, now) = (Vec::new(), Timestamp::now());
        self.sized.clear();
        for (key, found, declared) in sized {
            let events =
                found.job(&declared).and_then(|job| events.get(&job.uid)).map_or(&[][..], Vec::as_slice);
            let Some(mut job) = Job::new(key, found, &declared, events, now) else { continue };
            if self.wanted.is_none_or(|wanted| is_named(wanted, key, found, &declared)) {
                job.details = self.wanted.map(|_| Details::new(found, &declared, events));
                jobs.push(job);
            }
            if declared.gang.is_some() && found.leader().is_some_and(|(pod, _)| pod.is_driver()) {
                self.sized.insert(key.clone(), declared);
            }
        }
        jobs.extend(self.on_sites(&events, now).await?);
        jobs.sort_by_key(|job| (job.namespace.clone(), job.state, std::cmp::Reverse(job.waited_seconds)));
        Ok(jobs)
    }

    async fn on_sites(&self, events: &HashMap<String, Vec<Event>>, now: Timestamp) -> Result<Vec<Job>> {
        let (mut jobs, mut namespace) = (Vec::new(), Value::Null);
        for application in
            if_allowed(self.api.list(kinds::SPARK_APPLICATION, self.namespace, SITE_LABEL, None)).await?
        {
            let home = object::namespace(&application);
            if object::name(&namespace) != home {
                namespace = if_allowed(self.api.get(kinds::NAMESPACE, "", home)).await?.unwrap_or_default();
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

    async fn gangs(&self) -> Result<BTreeMap<Key, Found>> {
        let (api, namespace) = (self.api, self.namespace);
        let (pods, workloads, groups) = tokio::try_join!(
            api.list(kinds::POD, namespace, names::GANG, None),
            if_allowed(api.workloads(namespace, names::GANG)),
            if_allowed(api.list(kinds::POD_GROUP, namespace, names::GANG, None)),
        )?;
        let mut gangs: BTreeMap<Key, Found> = BTreeMap::new();
        for pod in pods {
            if let Some((key, member)) = Key::of(&pod).zip(Member::read(&pod)) {
                let found = gangs.entry(key).or_default();
                found.members.push(member);
                found.pods.push(pod);
            }
        }
        for reservation in workloads.into_iter().chain(groups) {
            if let Some(key) = Key::of(&reservation).filter(|_| names::slot_of(&reservation) == Some(None)) {
                gangs.entry(key).or_default().reservation = Some(reservation);
            }
        }
        Ok(gangs)
    }

    /// Ours, by the uid of their job, oldest first.
    async fn events(&self) -> Result<HashMap<String, Vec<Event>>> {
        let ours = ListParams::default().fields(&format!("reportingComponent={}", names::REPORTER));
        let mut events = if_allowed(self.api.select(EVENT, self.namespace, ours)).await?.unwrap_or_default();
        events.sort_by(|a, b| text(&a["eventTime"]).cmp(text(&b["eventTime"])));
        let mut by_job: HashMap<_, Vec<_>> = HashMap::new();
        for event in events {
            let [time, reason, message] =
                ["eventTime", "reason", "message"].map(|key| text(&event[key]).to_owned());
            by_job.entry(text(&event["involvedObject"]["uid"]).to_owned()).or_default().push(Event {
                time,
                reason,
                message,
            });
        }
        Ok(by_job)
    }

    /// Sizes a job as the controller does, where its reservation does not say enough.
    async fn declared(&self, key: &Key, found: &Found) -> Result<Declared> {
        let is_needed = match self.wanted {
            Some(wanted) => {
                is_named(wanted, key, found, &Declared::default())
                    || (found.reservation.is_none()
                        && found.leader().is_some_and(|(pod, _)| !pod.is_driver()))
            }
            None => found.reservation.is_none(),
        };
        match self.sized.get(key) {
            Some(known) => Ok(known.clone()),
            None if is_needed => if_allowed(size(self.api, &key.namespace, found)).await,
            None => Ok(Declared::default()),
        }
    }
}

async fn size(api: &Api, namespace: &str, found: &Found) -> Result<Declared> {
    let mut declared = Declared::default();
    let Some((leader, pod)) = found.leader() else { return Ok(declared) };
    if let Some(name) = spark::pod::conf_map(pod).filter(|_| leader.is_driver())
        && let Some(conf_map) = api.get(kinds::CONFIG_MAP, namespace, name).await?
    {
        declared.spark_conf = submitted::injected(text(&conf_map["data"][submitted::PROPERTIES_KEY]));
        let submitted = api.submitted(pod.clone(), conf_map).await?;
        declared.gang = Faults::collect(|faults| submitted.gang(faults)).ok();
    } else if leader.job.kind == ray::CLUSTER
        && let Some(cluster) = api.follow(namespace, &leader.job).await?
    {
        declared.parent = ray::parent(&cluster);
        let ray_job = api.ray_job(&cluster).await?;
        declared.gang = ray::size_now(&cluster, ray_job.as_ref(), leader.gpu_pods.as_deref()).ok().flatten();
    }
    if let Some(gang) = &mut declared.gang {
        if_allowed(async { api.apply_cluster_defaults(namespace, gang).await.map(drop) }).await?;
    }
    Ok(declared)
}

fn is_named(wanted: &str, key: &Key, found: &Found, declared: &Declared) -> bool {
    let job = found.job(declared);
    let pods = found.members.iter().flat_map(|pod| [&pod.name, &pod.job.name]);

    pods.chain([&key.gang]).chain(job.as_ref().map(|job| &job.name)).any(|name| name == wanted)
}

/// What the user may not read is left out.
async fn if_allowed<T: Default>(read: impl Future<Output = Result<T>>) -> Result<T> {
    match read.await {
        Err(Error::Refused { code: 403, .. }) => Ok(T::default()),
        read => read,
    }
}
