//! `batchgate release`: leaves no webhook registered and nothing held, whether or not batchgate runs.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use batchgate_api::Api;
use batchgate_hpc::Release;
use batchgate_model::{
    admission::Placeholder,
    apis::{self, ApiKind},
    facts::Facts,
    gang::{Key, member::Member, notice::Reason},
    kind::{self, JobKind, Order, Turn, spark::application, suspension},
    marking, names, object,
    queue::Backend,
    reconcile::{Driver, FullSize, let_go},
    write::{Verb, Write},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::{cluster, output};

/// An API server goes on calling a webhook for a moment after its configuration has gone.
const SETTLE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);

/// The name of the Job that `helm uninstall` runs, and of its account, role and binding.
const HOOK: &str = "batchgate-release";
const JOB: ApiKind = ApiKind::new("batch/v1", "jobs");
const ACCOUNT: ApiKind = ApiKind::new("v1", "serviceaccounts");
const ROLE: ApiKind = ApiKind::new("rbac.authorization.k8s.io/v1", "clusterroles");
const BINDING: ApiKind = ApiKind::new("rbac.authorization.k8s.io/v1", "clusterrolebindings");

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: cluster::Args,
    /// Only print what would be done
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.cluster.with(async |api, _| {
        let start = Instant::now();
        // A controller that still runs may suspend or reserve in between, so this goes on until a
        // whole pass finds nothing.
        for number in 0.. {
            let mut pass = Pass { api, dry_run: args.dry_run, found: false, failure: None };
            pass.webhooks().await?;
            pass.uninstall_job().await?;
            pass.gangs().await?;
            pass.placeholders().await?;
            pass.suspensions().await?;
            pass.jobs_on_sites().await?;
            pass.reservations().await?;
            if args.dry_run {
                return Ok(ExitCode::SUCCESS);
            }
            if !pass.found && number > 0 {
                break;
            }
            match pass.failure {
                Some(failure) if start.elapsed() > PATIENCE => return Err(failure),
                None if start.elapsed() > PATIENCE && number > 2 => {
                    bail!("jobs are still being held: is something installing batchgate again?")
                }
                _ => tokio::time::sleep(SETTLE).await,
            }
        }
        output::print("Nothing is held, and no webhook is registered.\n")?;
        Ok(ExitCode::SUCCESS)
    })
}

struct Pass<'a> {
    api: &'a Api,
    dry_run: bool,
    found: bool,
    /// One object that cannot be written keeps no other held.
    failure: Option<anyhow::Error>,
}

impl Pass<'_> {
    /// These go first, or they would hold whatever comes next.
    async fn webhooks(&mut self) -> Result<()> {
        let api = self.api;
        for kind in apis::WEBHOOKS {
            if let Some(found) = api.get(kind, "", names::CONFIGURATION).await? {
                let delete = deletion(kind, &found);
                self.take(format!("delete {}/{}", kind.plural, names::CONFIGURATION), api.write(&delete))
                    .await?;
            }
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// A `helm uninstall` that is interrupted leaves its Job, which could then undo the next installation. The
    /// Job's own account may not read the binding, so the Job leaves all this to Helm.
    async fn uninstall_job(&mut self) -> Result<()> {
        let find = |facts: &Facts| {
            let Some(binding) = facts.get(BINDING, "", HOOK)? else { return Ok(Vec::new()) };
            let home = object::text(&binding["subjects"][0]["namespace"]);
            let mut found = Vec::new();
            for (kind, namespace) in [(JOB, home), (ACCOUNT, home), (ROLE, ""), (BINDING, "")] {
                found.extend(facts.get(kind, namespace, HOOK)?.map(|object| deletion(kind, object)));
            }
            Ok(found)
        };
        let api = self.api;
        for delete in api.fetch_what_is_allowed(find).await? {
            self.take(format!("delete {}/{HOOK}", delete.kind.plural), api.write(&delete)).await?;
        }
        Ok(())
    }

    async fn gangs(&mut self) -> Result<()> {
        let mut gangs: BTreeMap<Key, Vec<Member>> = BTreeMap::new();
        for pod in self.api.list(apis::POD, "", names::GANG, None).await? {
            if let Some((key, pod)) = Key::of(&pod).zip(marking::member(&pod).filter(|pod| !pod.has_ended()))
            {
                gangs.entry(key).or_default().push(pod);
            }
        }
        let mut turns = BTreeMap::new();
        let api = self.api;
        for (key, pods) in &gangs {
            if let Some(driver) = pods.iter().find(|pod| pod.shrunk.is_some() && pod.waits()) {
                let namespace = &key.namespace;
                if !turns.contains_key(namespace) {
                    let read =
                        |facts: &Facts| kind::turns_of_shrunk_drivers(namespace, Order::AllThatFit, facts);
                    turns.insert(namespace, api.fetch_what_is_allowed(read).await?);
                }
                let has_room = matches!(turns[namespace].get(&driver.uid), Some(Turn::Now));
                self.grow_or_fail(namespace, driver, has_room).await?;
                continue;
            }
            let held = pods.iter().filter(|pod| pod.waits()).count();
            let pods: Vec<_> = pods.iter().collect();
            let what = format!(
                "let go of gang {}/{}: {held} of {} pods are gated",
                key.namespace,
                key.gang,
                pods.len()
            );
            let let_go = async {
                for wave in let_go::waves(key, &pods) {
                    api.write_together(&wave, |_, _| {}).await?;
                }
                Ok(())
            };
            self.take(what, let_go).await?;
        }
        Ok(())
    }

    /// A shrunk driver that grows is let go in the next pass. One that cannot has nobody left to start it later.
    async fn grow_or_fail(&mut self, namespace: &str, driver: &Member, has_room: bool) -> Result<()> {
        let api = self.api;
        let name = format!("driver {namespace}/{}", driver.name);
        let why = if has_room {
            match api.fetch(|facts| FullSize::try_out(driver, namespace, facts)).await? {
                FullSize::Allowed(resize) => {
                    return self.take(format!("give {name} its full size"), api.write(&resize)).await;
                }
                FullSize::NotYet(why) if why.reason == Reason::Stalled => {
                    self.found = true;
                    self.failure = Some(anyhow!("{name}: {}", why.note));
                    return Ok(());
                }
                FullSize::NotYet(why) | FullSize::Refused(why) => why.note,
            }
        } else {
            "its ResourceQuota has no room for it".to_owned()
        };
        let message = format!("batchgate was removed while this job waited, and cannot start it: {why}");
        let fail = async {
            let observed = api.fetch(|facts| Driver::observe(namespace, driver, facts)).await?;
            let writes = observed.map(|driver| driver.fail("CannotResize", &message, Timestamp::now()));
            api.write_together(&writes.unwrap_or_default(), |_, _| {}).await
        };
        self.take(format!("fail {name}: {why}"), fail).await
    }

    async fn placeholders(&mut self) -> Result<()> {
        let api = self.api;
        let mut gangs: BTreeMap<Key, Vec<Write>> = BTreeMap::new();
        for pod in api.list(apis::POD, names::ROOM_NAMESPACE, names::PLACEHOLDER, None).await? {
            if let Some((key, placeholder)) = Placeholder::read(&pod) {
                gangs.entry(key).or_default().push(placeholder.deletion());
            }
        }
        for (key, deletions) in gangs {
            let (namespace, gang) = (&key.namespace, &key.gang);
            let what = format!("delete the {} placeholders of gang {namespace}/{gang}", deletions.len());
            self.take(what, api.write_together(&deletions, |_, _| {})).await?;
        }
        Ok(())
    }

    async fn suspensions(&mut self) -> Result<()> {
        let api = self.api;
        for kind in JobKind::suspendable().map(|kind| kind.api) {
            for job in api.list(kind, "", names::SUSPENDED, None).await? {
                if suspension::progress(&job).is_being_submitted && !self.dry_run {
                    self.found = true;
                    continue;
                }
                if let Some(resume) = suspension::let_go(&job) {
                    self.take(format!("resume {}", named(kind, &job)), api.write(&resume)).await?;
                }
            }
        }
        Ok(())
    }

    async fn jobs_on_sites(&mut self) -> Result<()> {
        let api = self.api;
        let kind = application::API;
        for job in api.list(kind, "", batchgate_hpc::SITE_LABEL, None).await? {
            let Some(Release { patch, warning }) = batchgate_hpc::release(&job) else { continue };
            let what = format!(
                "let go of {}{}",
                named(kind, &job),
                warning.map(|why| format!(": {why}")).unwrap_or_default()
            );
            self.take(what, api.merge(kind, object::namespace(&job), object::name(&job), &patch)).await?;
        }
        Ok(())
    }

    /// With no controller to end them they would hold their quota for ever.
    async fn reservations(&mut self) -> Result<()> {
        let Self { api, dry_run, .. } = *self;
        if self.failure.is_some() {
            return Ok(());
        }
        // A backend that holds pods keeps the reservations of gangs that have some. Those have lost our
        // label by now, unless this is a dry run.
        for backend in Backend::ALL.into_iter().filter(|backend| backend.scheduler.is_none() || !dry_run) {
            let Some((kind, found)) = api.list_newest(backend.versions(), "", names::GANG).await? else {
                continue;
            };
            for reservation in found.into_iter().filter_map(|object| backend.read(kind, object)) {
                if let Some(deletion) = reservation.deletion() {
                    self.take(format!("delete {}", named(kind, &reservation.object)), api.write(&deletion))
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn take<T>(
        &mut self,
        what: String,
        step: impl Future<Output = batchgate_api::Result<T>>,
    ) -> Result<()> {
        self.found = true;
        if self.dry_run {
            return output::print(&format!("would {what}\n")).map(drop);
        }
        match step.await.with_context(|| format!("cannot {what}")) {
            Ok(_) => {
                output::print(&format!("{what}\n"))?;
            }
            Err(error) => {
                eprintln!("batchgate: {error:#}");
                self.failure = Some(error);
            }
        }
        Ok(())
    }
}

fn deletion(kind: ApiKind, object: &Value) -> Write {
    Write::to(kind, object, Verb::DeleteUid(object::uid(object).to_owned()))
}

fn named(kind: ApiKind, object: &Value) -> String {
    format!("{} {}/{}", kind.plural, object::namespace(object), object::name(object))
}
