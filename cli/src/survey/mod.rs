//! Reads the cluster into a [`Board`], with the user's own rights, for `status`, `queues`, `move` and `ui`.

mod counted;
mod endings;
mod lists;
mod record;
mod reported;
mod setting;
mod sites;

use std::collections::HashMap;

use batchgate_api::{Api, Error, Result};
use batchgate_model::{
    config::Config,
    gang::{Key, lifecycle::Size, member::Part, pods},
    kind::{self, Measured, Subject},
    names,
    reconcile::parked,
    record::{Stored, merge},
    view::{Board, Details, Event, Job, Setting, Shown, Snapshot},
};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
pub use lists::if_allowed;
use lists::{Listed, Namespaces};
pub use record::{Recorded, recorded};
pub use setting::Home;

const PARALLEL_JOBS: usize = 16;
const ONLY_ONE_NAMESPACE: &str =
    "you may not list pods in every namespace, so places and use count only this namespace's jobs";

pub struct Survey<'a> {
    api: &'a Api,
    /// Empty for all of them.
    namespace: &'a str,
    /// The namespace to which a board turns if the user may not read all of them.
    fallback: Option<&'a str>,
    shown: Shown,
    /// What need not be measured again at the next refresh, by the uid of the gang's first pod.
    sized: HashMap<String, Measured>,
    /// The same from the refresh before this one.
    sized_before: HashMap<String, Measured>,
    /// As it was last read.
    record: Stored,
}

/// How much a survey of one namespace reads.
#[derive(Clone, Copy)]
enum Reach<'a> {
    Cluster,
    /// As little as the queues' rows need.
    Queues,
    /// The other namespaces only as far as the places of the jobs here need them.
    Lines,
    Namespace,
    Only(&'a Job),
}

/// What has been read of one namespace or of all.
struct Rows {
    jobs: Vec<Job>,
    /// Those on Slurm or HTCondor, whose state is our own.
    on_sites: Vec<Job>,
    namespaces: Namespaces,
    /// What could not be read.
    notes: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn new(api: &'a Api, namespace: &'a str) -> Self {
        Self {
            api,
            namespace,
            fallback: None,
            shown: Shown::EndedJobsToo,
            sized: HashMap::new(),
            sized_before: HashMap::new(),
            record: Stored::default(),
        }
    }

    /// Leaves unread what is needed only to show more than this.
    pub fn showing(self, shown: Shown) -> Self {
        Self { shown, ..self }
    }

    /// If none is `chosen`, of all namespaces or, for a user who may not read those, of their `current`.
    pub fn as_wide_as_allowed(api: &'a Api, chosen: Option<&'a str>, current: &'a str) -> Self {
        Self { fallback: chosen.is_none().then_some(current), ..Self::new(api, chosen.unwrap_or("")) }
    }

    pub fn namespace(&self) -> &str {
        self.namespace
    }

    pub async fn board(&mut self) -> Result<Board> {
        self.read_or_fall_back(Reach::Cluster).await
    }

    /// For a caller that wants only the queues.
    pub async fn queues(&mut self) -> Result<Board> {
        self.read_or_fall_back(Reach::Queues).await
    }

    async fn read_or_fall_back(&mut self, reach: Reach<'_>) -> Result<Board> {
        let board = self.read(reach).await;
        if board.as_ref().is_err_and(Error::is_forbidden)
            && let Some(fallback) = self.fallback.take()
        {
            self.namespace = fallback;
            return self.read(reach).await;
        }
        board
    }

    /// For a caller that wants only the jobs.
    pub async fn jobs(&mut self) -> Result<Board> {
        self.read(Reach::Lines).await
    }

    /// For a caller that wants no place in any line either.
    pub async fn jobs_without_places(&mut self) -> Result<Board> {
        self.read(Reach::Namespace).await
    }

    /// One job's gang as if nothing else were in its queue, which is cheap enough to poll.
    pub async fn alone(&mut self, job: &Job) -> Result<Board> {
        self.read(Reach::Only(job)).await
    }

    async fn read(&mut self, reach: Reach<'_>) -> Result<Board> {
        let home = Home::read(self.api).await?;
        self.sized_before = std::mem::take(&mut self.sized);
        let (chosen, setting) = (self.namespace, home.setting(self.api, self.namespace).await?);
        let (mut rows, sees_all) = self.rows_within(reach, &home, &setting).await?;
        let is_alone = matches!(reach, Reach::Only(_));
        if !is_alone {
            endings::correct(self.api, &mut rows, chosen, self.shown, home.config.as_ref()).await;
        }
        rows.jobs.append(&mut rows.on_sites);
        let expects_starts =
            self.shown == Shown::LiveJobs && rows.jobs.iter().any(|job| job.basis.rank.is_some());
        if !is_alone && (self.shown == Shown::EndedJobsToo || expects_starts) {
            match if_allowed(self.api.read_record(&home.name, &mut self.record)).await {
                Ok(()) => merge(&mut rows.jobs, self.record.runs().into_iter()),
                Err(error) => rows.notes.push(format!("cannot read the record of runs: {error}")),
            }
        }
        let mut board =
            Board { notes: rows.notes, ..Board::new(rows.jobs, &setting, sees_all, Timestamp::now()) };
        board.recorded_since = self.record.forgotten_until();
        board.notes.extend(
            self.record
                .damaged
                .iter()
                .map(|name| format!("ConfigMap {name} is damaged, so some runs are missing")),
        );
        if !chosen.is_empty() {
            board.narrow_to(chosen);
            if board.jobs.is_empty() && !is_alone {
                board.why_empty = lists::why_no_job_queues(self.api, chosen).await;
            }
        }
        Ok(board)
    }

    /// With whether the rows count the jobs of every namespace.
    async fn rows_within(
        &mut self,
        reach: Reach<'_>,
        home: &Home,
        setting: &Setting,
    ) -> Result<(Rows, bool)> {
        let (chosen, mut near) = (self.namespace, None);
        match (reach, &home.census) {
            (Reach::Only(job), _) => return Ok((self.rows(chosen, Some(job), home, setting).await?, false)),
            (Reach::Namespace, _) => return Ok((self.rows(chosen, None, home, setting).await?, false)),
            (Reach::Queues, Some(census)) => return Ok((counted::all(self.api, census, home).await?, true)),
            (Reach::Lines, census) if !chosen.is_empty() => {
                let mut rows = self.rows(chosen, None, home, setting).await?;
                if rows.jobs.iter().all(|job| job.basis.rank.is_none()) {
                    return Ok((rows, false));
                }
                if let Some(census) = census
                    && counted::add_others(self.api, &mut rows, chosen, census, setting).await
                {
                    return Ok((rows, true));
                }
                near = Some(rows);
            }
            (Reach::Cluster | Reach::Queues | Reach::Lines, _) => {}
        }
        match self.rows("", None, home, setting).await {
            Err(error) if error.is_forbidden() && !chosen.is_empty() => {
                let mut rows = match near {
                    Some(near) => near,
                    None => self.rows(chosen, None, home, setting).await?,
                };
                rows.notes.push(ONLY_ONE_NAMESPACE.to_owned());
                Ok((rows, false))
            }
            all => Ok((all?, true)),
        }
    }

    /// The jobs of one namespace or of all, or `only` one.
    async fn rows(
        &mut self,
        scope: &str,
        only: Option<&Job>,
        home: &Home,
        setting: &Setting,
    ) -> Result<Rows> {
        let (api, config) = (self.api, home.config.as_ref());
        let (Listed { gangs, strangers: mut jobs, notes }, namespaces) =
            tokio::try_join!(Listed::read(api, scope, only.map(|job| &*job.gang)), async {
                if only.is_some() { Ok(Namespaces::new()) } else { lists::namespaces(api, scope).await }
            },)?;
        let sized = futures::stream::iter(gangs.into_values()).map(async |mut gang| {
            if let Some(admissions) = home.admissions.get(&gang.key) {
                gang.add_to_ledger(admissions.clone());
            }
            if gang.may_be_in_line()
                && let Some(entry) = gang.entry_as_published()
            {
                gang.add_to_ledger(vec![entry]);
            }
            Ok::<_, Error>((self.measure_if_needed(&gang, config).await?, gang))
        });
        let sized: Vec<_> = sized.buffered(PARALLEL_JOBS).try_collect().await?;

        let now = Timestamp::now();
        for (measured, mut gang) in sized {
            let told =
                if measured.is_none() { gang.published().map(|published| published.job) } else { None };
            let Some(job) = told.or_else(|| gang.job(measured.as_ref())) else { continue };

            let fixed =
                |measured: &Measured| matches!(measured.size, Size::Fixed(_)) || gang.first().is_some();
            self.sized.extend(
                pods::speaker(&gang.pods).map(|pod| pod.uid.clone()).zip(measured.clone().filter(fixed)),
            );
            // Its reservation has the size that counts, and what was measured may be old.
            let measured = if gang.first().is_none() { measured } else { None };
            if let Some(measured) = &measured
                && gang.may_be_in_line()
                && let Some(entry) = gang.entry_as_measured(measured, &setting.classes, config)
            {
                gang.add_to_ledger(vec![entry]);
            }
            jobs.push(Job::new(&gang, job, measured.as_ref(), now));
        }
        let mut on_sites = Vec::new();
        if only.is_none() {
            jobs.extend(reported::jobs(api, &namespaces, config).await?);
            on_sites = sites::jobs(api, scope, config, now).await?;
        }
        Ok(Rows { jobs, on_sites, namespaces, notes })
    }

    /// None where its reservation or its verdict say enough.
    async fn measure_if_needed(&self, gang: &Snapshot, config: Option<&Config>) -> Result<Option<Measured>> {
        let speaker = pods::speaker(&gang.pods);
        // A driver names its job. Any other pod's may have a parent, which only measuring finds.
        let is_named = gang.first().is_some_and(|first| first.owner().is_some())
            || gang.verdict().is_some()
            || speaker.is_some_and(|pod| pod.part == Part::Driver);
        if !gang.is_live() || (gang.first().is_some() && is_named) {
            return Ok(None);
        }
        match speaker.and_then(|pod| self.sized.get(&pod.uid).or(self.sized_before.get(&pod.uid))) {
            Some(known) => Ok(Some(known.clone())),
            None => measure(self.api, gang, config).await,
        }
    }
}

/// Sizes a job as the controller does.
async fn measure(api: &Api, gang: &Snapshot, config: Option<&Config>) -> Result<Option<Measured>> {
    let (namespace, no_config) = (&gang.key.namespace, Config::default());
    let measure = |facts: &_| match (gang.parked_job(), pods::speaker(&gang.pods)) {
        (Some((job, _)), _) if pods::leader(&gang.pods).is_none() => kind::follow(facts, namespace, job)?
            .map_or(Ok(None), |job| parked::measure(&gang.key, job, config.unwrap_or(&no_config), facts)),
        (_, Some(speaker)) => {
            let subject =
                Subject { namespace, pods: &gang.pods, speaker, is_reserved: false, now: Timestamp::now() };
            kind::measure(&subject, facts).map(Some)
        }
        (_, None) => Ok(None),
    };
    api.fetch_what_is_allowed(measure).await
}

/// What a job has in the cluster now. None for one that has no gang, as on a site or in report mode.
pub async fn gang(api: &Api, job: &Job) -> Result<Option<Snapshot>> {
    if !names::is_dns_label(&job.gang) {
        return Ok(None);
    }
    Ok(Listed::read(api, &job.namespace, Some(&job.gang))
        .await?
        .gangs
        .remove(&Key::new(&job.namespace, &job.gang)))
}

pub async fn events(api: &Api, job: &Job) -> Result<Vec<Event>> {
    let stored = if_allowed(api.events_of(&job.namespace, &job.basis.job.uid)).await?;
    let mut events = Vec::from_iter(stored.iter().map(Event::read));
    if job.basis.is_gone {
        events.retain(|event| event.is_of(job));
    }
    events.sort_by(|a, b| a.time.cmp(&b.time));
    Ok(events)
}

pub async fn details(api: &Api, job: &Job) -> Result<Details> {
    // Its gang may have the pods of a later run.
    let gang = async { if job.basis.is_gone { Ok(None) } else { gang(api, job).await } };
    let (gang, events) = tokio::try_join!(gang, events(api, job))?;
    Ok(match gang {
        Some(gang) => Details::new(&gang, measure(api, &gang, None).await?.as_ref(), &events),
        None => Details { roles: job.basis.roles.clone(), events, ..Details::default() },
    })
}
