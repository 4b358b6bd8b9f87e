//! Picks the jobs and pods out of a set of manifests.

use std::collections::HashMap;

use batchgate_hpc::{Job, refuse_pod};
use batchgate_model::{
    kind,
    object::{self, Reference},
};
use serde_json::Value;

use super::{Setting, entry::Entry};

pub fn explain(objects: &[Value], setting: &Setting) -> Vec<Entry> {
    let namespaces = objects.iter().filter(|object| object::group_kind(object) == ("", "Namespace"));
    let settings: HashMap<_, _> = namespaces.map(|own| (object::name(own), setting.within(own))).collect();
    let entry = |object: &Value| {
        let setting = settings.get(namespace(object)).unwrap_or(setting);
        let mut job = Reference::to(object);
        if job.name.is_empty() {
            object::name_prefix(object).clone_into(&mut job.name);
        }
        if let Some(scheduler) = setting.scheduler() {
            let plan = match refuse_pod(scheduler, object) {
                Err(refusal) => Err(refusal),
                Ok(()) => Job::of_manifest(setting.policy(), scheduler, object).transpose()?,
            };
            let mut entry = Entry::in_allocation(namespace(object), &job, plan);
            if setting.knows_queues && setting.config.site(scheduler, namespace(object)).is_none() {
                entry.messages.push(format!(
                    "no {scheduler} site lists this namespace, so a cluster would refuse the job"
                ));
            }
            return Some(entry);
        }
        let assessment = setting
            .policy()
            .assess_any(|context, faults| kind::input::read_input(object, objects, context, faults))
            .transpose()?;
        Some(Entry::new(namespace(object), job, assessment, setting))
    };
    objects.iter().filter_map(entry).collect()
}

fn namespace(object: &Value) -> &str {
    Some(object::namespace(object)).filter(|name| !name.is_empty()).unwrap_or("default")
}
