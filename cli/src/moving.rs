//! `batchgate move`: gives a waiting job another queue or priority class, with the caller's own rights.
//!
//! The controller does the moving. A job with pods asks for it by an annotation on one, and a job that waits
//! suspended by its labels. Every job that is a resource gets the labels, so that its next pods agree.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use batchgate_api::Api;
use batchgate_model::{
    apis,
    gang::{Gang, marks::Marks, notice::Reason, pods},
    kind::{self, JobKind, suspension},
    names,
    object::Reference,
    queue::{Backend, Move},
    view::{Board, Job, Mode, Snapshot, State},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    cluster,
    output::{self, plain},
    survey::{self, Home, Survey},
};

const POLL: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("to").required(true).multiple(true),
    after_help = "Exits 0; 1 if the job cannot be moved so; 2 if it cannot be found, or the cluster does not answer."
)]
pub struct Args {
    /// A job, gang or pod, as `status` names it
    job: String,
    /// The queue in which it is to wait
    #[arg(long, group = "to")]
    queue: Option<String>,
    /// The priority class with which it is to wait
    #[arg(long, value_name = "CLASS", group = "to")]
    priority_class: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.cluster.with(async |api, current_namespace| {
        let mut survey = Survey::new(api, args.namespace.as_deref().unwrap_or(current_namespace));
        let job = find(&mut survey, &args.job).await?;
        let request = Move { queue: args.queue.clone(), priority_class: args.priority_class.clone() };
        let name = format!("{}/{}", job.kind.to_lowercase(), plain(&job.name));
        match move_it(api, &mut survey, &job, &request).await? {
            Ok(now) => output::print(&format!("{name} moved. {}\n", plain(&now))).map(|_| ExitCode::SUCCESS),
            Err(why) => {
                eprintln!("batchgate: {name} was not moved: {}", plain(&why));
                Ok(ExitCode::FAILURE)
            }
        }
    })
}

/// Between two checks of whether the controller has acted.
async fn pause(since: Instant) -> Result<()> {
    ensure!(
        since.elapsed() < PATIENCE,
        "the move has been asked for, but no controller has made it yet; run batchgate doctor"
    );
    sleep(POLL).await;
    Ok(())
}

async fn find(survey: &mut Survey<'_>, name: &str) -> Result<Job> {
    let board = survey.jobs_without_places().await?;
    let mut jobs: Vec<_> =
        board.jobs.into_iter().chain(board.ended).filter(|job| job.is_called(name)).collect();
    if jobs.iter().any(Job::waits) {
        jobs.retain(Job::waits);
    }
    match jobs.as_slice() {
        [] => bail!("batchgate knows no job, gang or pod named {name:?} in this namespace"),
        [first, _, ..] if first.waits() => {
            let gangs: Vec<_> = jobs.iter().map(|job| job.gang.as_str()).collect();
            bail!("several waiting jobs are named {name:?}: name one by its gang, {}", gangs.join(" or "))
        }
        _ => Ok(jobs.remove(0)),
    }
}

/// How the job stands afterwards, or why it cannot be moved.
async fn move_it(
    api: &Api,
    survey: &mut Survey<'_>,
    job: &Job,
    request: &Move,
) -> Result<Result<String, String>> {
    let (backend, gang) = match (job.backend.parse::<Backend>(), survey::gang(api, job).await?) {
        _ if job.mode == Mode::Report => {
            return Ok(Err("its namespace is in report mode, so it is in no queue".into()));
        }
        (Err(_), _) => return Ok(Err(format!("batchgate cannot move a job on {}", job.backend))),
        (Ok(backend), Some(gang)) if gang.can_move() => (backend, gang),
        _ => return Ok(Err(format!("it is {:?}, and only a job that waits can be moved", job.state))),
    };
    if let Some(why) = refusal(api, job, backend, request).await? {
        return Ok(Err(why));
    }
    let has_pods = pods::leader(&gang.pods).is_some();
    let stored =
        api.fetch_what_is_allowed(|facts| Ok(kind::follow(facts, &job.namespace, &job.basis.job)?.cloned()));
    if stored.await?.is_some_and(|stored| request.is_overridden_by(&stored)) {
        return Ok(Err("the labels of its driver choose its queue or priority class, so edit those".into()));
    }
    if has_pods && let Some(why) = ask(api, job, &gang, request).await? {
        return Ok(Err(why));
    }
    match label(api, job, &gang, request).await {
        Err(error) if has_pods => {
            eprintln!("batchgate: a later run will not be moved, since the job cannot be labelled: {error}")
        }
        Err(error) if error.is_forbidden() => return Ok(Err(error.to_string())),
        labelled => labelled?,
    }
    let asked = Instant::now();
    loop {
        // Only its place in the new line takes a whole survey.
        if outcome(survey.alone(job).await?, job, request).is_some()
            && let Some(outcome) = outcome(survey.jobs().await?, job, request)
        {
            return Ok(outcome);
        }
        pause(asked).await?;
    }
}

/// None until the board shows what has come of the request. `job` is as it was before.
fn outcome(board: Board, job: &Job, request: &Move) -> Option<Result<String, String>> {
    let Some(now) = board.jobs.into_iter().find(|row| row.gang == job.gang) else {
        return Some(Ok("It has ended.".into()));
    };
    // The ledger records no class. So once it has admitted a job with no pods, only the job's new label has that.
    let is_admitted_with_no_pods =
        now.state == State::Waiting && now.held_pods == 0 && !now.basis.used.is_empty();
    if is_admitted_with_no_pods && request.queue.as_ref().is_none_or(|queue| *queue == now.queue) {
        return Some(Ok(format!("Queue {} has granted its quota.", now.queue)));
    }
    let marks =
        Marks { queue: now.queue.clone(), priority_class: now.priority_class.clone(), ..Marks::default() };
    let has_moved = request.applied_to(&marks) == marks;
    if !now.waits() {
        return Some(if has_moved {
            Ok(format!("It has been admitted by queue {}.", now.queue))
        } else {
            Err("it was admitted first".into())
        });
    }
    // For a moment after the move, its reason may still name the old queue.
    let has_new_reason = now.position.is_some() || now.reason != job.reason || now.queue == job.queue;
    (has_moved && has_new_reason).then_some(Ok(now.reason))
}

/// What can be told beforehand. Whatever the caller may not read is left to the controller.
async fn refusal(api: &Api, job: &Job, backend: Backend, request: &Move) -> Result<Option<String>> {
    let config = Home::read(api).await?.config;
    let of_rules = api.fetch(|facts| {
        let namespace = facts.get(apis::NAMESPACE, "", &job.namespace)?;
        namespace.map_or(Ok(None), |namespace| request.refusal(namespace, backend, facts))
    });
    let of_queue = api.fetch(|facts| {
        let Some(queue) = request.queue.clone() else { return Ok(None) };
        let (marks, nothing) = (Marks { queue, ..Marks::default() }, Gang { roles: Vec::new() });
        let outlook = backend.outlook(&job.namespace, marks, nothing, config.as_ref(), facts)?;
        Ok(outlook
            .filter(|why| why.reason == Reason::NoSuchQueue)
            .map(|why| why.cause().unwrap_or(&why.note).to_owned()))
    });
    Ok(survey::if_allowed(of_rules).await?.or(survey::if_allowed(of_queue).await?))
}

/// Returns once the controller has answered, with its reason if it has refused.
async fn ask(api: &Api, job: &Job, gang: &Snapshot, request: &Move) -> Result<Option<String>> {
    let Some(pod) = pods::leader(&gang.pods) else { return Ok(None) };
    let refusals = async || {
        let events = survey::events(api, job).await?.into_iter();
        Ok::<Vec<_>, anyhow::Error>(
            events.filter(|event| event.reason == "NotMoved").map(|event| event.message).collect(),
        )
    };
    let earlier = refusals().await?.len();
    let metadata = json!({"uid": pod.uid, "annotations": {names::MOVE: json!(request).to_string()}});
    match api.merge(apis::POD, &job.namespace, &pod.name, &json!({"metadata": metadata})).await {
        Err(error) if error.is_forbidden() => return Ok(Some(error.to_string())),
        patched => patched?,
    };
    let asked = Instant::now();
    let marks = loop {
        pause(asked).await?;
        let Some(gang) = survey::gang(api, job).await? else { return Ok(Some("it has gone".into())) };
        if gang.pods.iter().all(|pod| pod.asks_to_move.is_none()) {
            break gang.marks().unwrap_or_default();
        }
    };
    if request.applied_to(&marks) == marks {
        return Ok(None);
    }
    // The Event comes a moment after the answer.
    sleep(4 * POLL).await;
    let said = refusals().await?.into_iter().skip(earlier).next_back();
    Ok(Some(
        said.map_or("its NotMoved Event says why".into(), |said| said.replace("The job was not moved: ", "")),
    ))
}

/// The job itself goes first, because the webhook checks its labels and not those of a cluster that it has made.
async fn label(api: &Api, job: &Job, gang: &Snapshot, request: &Move) -> batchgate_api::Result<()> {
    let of_gang = gang
        .suspended
        .iter()
        .map(|suspended| &suspended.job)
        .chain(pods::leader(&gang.pods).map(|pod| &pod.job));
    let mut resources: Vec<&Reference> = [&job.basis.job].into_iter().chain(of_gang).collect();
    resources.dedup();
    let labels: BTreeMap<_, _> = request.labels().collect();
    for (resource, kind) in
        resources.into_iter().filter_map(|resource| Some((resource, JobKind::named(resource.group_kind())?)))
    {
        let start = Instant::now();
        while let Some(stored) = api.follow(&job.namespace, resource).await?
            && suspension::is_being_submitted(&stored, &gang.pods, Timestamp::now())
            && start.elapsed() < PATIENCE
        {
            sleep(POLL).await;
        }
        let patch = json!({"metadata": {"uid": resource.uid, "labels": labels}});
        api.merge(kind.api, &job.namespace, &resource.name, &patch).await?;
    }
    Ok(())
}
