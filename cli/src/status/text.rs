//! `status` for people.

use batchgate_model::view::Job;

use crate::output::{self, plain};

pub fn table(jobs: &[Job], with_namespaces: bool) -> String {
    let from = usize::from(!with_namespaces);
    let row = |job: &Job| {
        let row = [
            job.namespace.clone(),
            format!("{}/{}", job.kind.to_lowercase(), job.name),
            job.queue.clone(),
            format!("{:?}", job.state),
            job.running_pods.to_string(),
            size(job),
            duration(job.waited_seconds),
            job.reason.clone(),
        ];
        row[from..].to_vec()
    };
    let header = ["NAMESPACE", "JOB", "QUEUE", "STATE", "PODS", "SIZE", "WAITED", "REASON"];
    output::table("", &header[from..], jobs.iter().map(row))
}

pub fn details(job: &Job) -> String {
    let mut text = format!(
        "{} {}/{}: {:?} in {} on {}\n  gang {}, {}, waited {}\n",
        plain(&job.kind),
        job.namespace,
        plain(&job.name),
        job.state,
        job.queue,
        job.backend,
        job.gang,
        size(job),
        duration(job.waited_seconds),
    );
    if !job.reason.is_empty() {
        text += &format!("  {}\n", plain(&job.reason));
    }
    let Some(details) = &job.details else { return text };
    let roles = details
        .roles
        .iter()
        .map(|role| vec![role.name.clone(), role.count.to_string(), role.requests.to_string()]);
    let pods = details.pods.iter().map(|pod| {
        vec![pod.name.clone(), pod.role.clone(), pod.state.clone(), pod.node.clone().unwrap_or_default()]
    });
    let conf = details.spark_conf.iter().map(|(key, value)| vec![key.clone(), value.clone()]);
    let events = details.events.iter().map(|event| {
        let seconds = event.time.split_once('.').map_or(event.time.clone(), |(time, _)| format!("{time}Z"));
        vec![seconds, event.reason.clone(), event.message.clone()]
    });
    for (header, rows) in [
        (&["ROLE", "PODS", "EACH"][..], roles.collect::<Vec<_>>()),
        (&["POD", "ROLE", "STATE", "NODE"], pods.collect()),
        (&["INJECTED CONF", "VALUE"], conf.collect()),
        (&["TIME", "EVENT", "MESSAGE"], events.collect()),
    ] {
        if !rows.is_empty() {
            text += &format!("\n{}", output::table("  ", header, rows));
        }
    }
    text
}

fn size(job: &Job) -> String {
    if job.requests.is_empty() { "-".to_owned() } else { job.requests.to_string() }
}

fn duration(seconds: Option<i64>) -> String {
    let Some(seconds) = seconds else { return "-".to_owned() };
    match seconds {
        ..120 => format!("{seconds}s"),
        120..3600 => format!("{}m", seconds / 60),
        3600..86400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d{}h", seconds / 86400, seconds % 86400 / 3600),
    }
}
