//! Picks the jobs and pods out of a set of manifests.

use batchgate_hpc::{Job, refuse_pod};
use batchgate_model::{
    fault::Refusal,
    job::{self, Assessment},
    object::{self, Reference},
    ray,
    spark::{
        application,
        pod::{self, Kind},
        submitted::Submitted,
    },
};
use serde_json::Value;

use super::{Setting, entry::Entry};

pub fn explain(objects: &[Value], setting: &Setting) -> Vec<Entry> {
    let entry = |object: &Value| {
        let mut job = Reference::to(object);
        if job.name.is_empty() {
            object::text(&object["metadata"]["generateName"]).clone_into(&mut job.name);
        }
        if let Some(scheduler) = setting.scheduler() {
            let plan = match refuse_pod(scheduler, object) {
                Err(refusal) => Err(refusal),
                Ok(()) => Job::of_manifest(setting.venue(), scheduler, object).transpose()?,
            };
            let mut entry = Entry::in_allocation(namespace(object), &job, plan);
            if setting.knows_queues && setting.config.site(scheduler, namespace(object)).is_none() {
                entry.messages.push(format!(
                    "no {scheduler} site lists this namespace, so a cluster would refuse the job"
                ));
            }
            return Some(entry);
        }
        let assessment = match object::group_kind(object) {
            ("", "Pod") => assess_pod(object, objects, setting),
            ("spark.apache.org", application::KIND) => Ok(Assessment::Skipped(
                "explain cannot size this operator's manifests; in a cluster its driver pod queues like any other",
            )),
            _ if ray::parent(object)
                .is_some_and(|parent| objects.iter().any(|other| object::uid(other) == parent.uid)) =>
            {
                Ok(Assessment::Skipped("this cluster is counted with the resource that made it"))
            }
            _ => setting.venue().assess(object).transpose()?,
        };
        Some(Entry::new(namespace(object), job, assessment, setting))
    };
    objects.iter().filter_map(entry).collect()
}

fn namespace(object: &Value) -> &str {
    Some(object::namespace(object)).filter(|name| !name.is_empty()).unwrap_or("default")
}

fn assess_pod(pod: &Value, objects: &[Value], setting: &Setting) -> Result<Assessment, Refusal> {
    let find = |kind: &str, name: Option<&str>| {
        let is_it = |other: &&Value| other["kind"] == kind && Some(object::name(other)) == name;
        objects.iter().filter(is_it).find(|other| namespace(other) == namespace(pod)).cloned()
    };
    let application = find(application::KIND, pod::application_name(pod));
    let why = match (Kind::of(pod), find("ConfigMap", pod::conf_map(pod))) {
        (None, _) if ray::pod::role(pod).is_some() => "a Ray pod is counted with its RayCluster",
        (None, _) => "it is not a Spark or Ray pod, so batchgate never sees it",
        (Some(Kind::Executor), _) => "an executor is counted with its driver",
        _ if application.is_some() => "this driver is counted with its SparkApplication",
        _ if pod::conf_map(pod).is_none() => job::NO_CONF_MAP,
        (_, None) => "a driver's size is in its conf map: add the pod's ConfigMaps to the input",
        (_, Some(conf_map)) => {
            let template_map = find("ConfigMap", pod::template_map(pod));
            let job = Submitted { driver: pod.clone(), conf_map, template_map, application };
            return setting.venue().assess_submitted(&job);
        }
    };
    Ok(Assessment::Skipped(why))
}
