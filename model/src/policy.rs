//! Where a job goes: its backend, queue and priority class, from its namespace and its own words.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    backend::{Backend, kueue, volcano},
    fault::{Faults, Problem},
    field::Field,
    names,
    object::{annotation, label},
};

const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// Schedulers with queues of their own, in which a job would wait a second time.
const QUEUEING_SCHEDULERS: [&str; 3] = [volcano::SCHEDULER, "yunikorn", "kai-scheduler"];

/// A value, with the field that it came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    pub field: String,
    pub value: String,
}

impl Setting {
    pub fn new(field: impl Into<String>, value: impl Into<String>) -> Self {
        Self { field: field.into(), value: value.into() }
    }

    pub fn read(field: &Field) -> Option<Self> {
        field.nonempty_text().map(|value| Self::new(field.path(), value))
    }

    pub fn refuse(&self, problem: Problem, faults: &Faults) {
        faults.add(&self.field, Some(&self.value), problem);
    }
}

/// What a job says about where it wants to go.
#[derive(Debug, Clone, Default)]
pub struct Wishes {
    pub labels: BTreeMap<String, String>,
    /// A queue or priority class given in a field of the job's own kind.
    pub queue: Option<Setting>,
    pub priority_class: Option<Setting>,
    pub schedulers: Vec<Setting>,
}

impl Wishes {
    pub fn of_pod(pod: &Field) -> Self {
        Self {
            labels: pod.get("metadata").get("labels").text_map(),
            schedulers: Setting::read(&pod.get("spec").get("schedulerName")).into_iter().collect(),
            ..Self::default()
        }
    }

    /// Takes from `parent` what is not said here.
    pub fn or(mut self, mut parent: Self) -> Self {
        parent.labels.append(&mut self.labels);
        parent.schedulers.append(&mut self.schedulers);
        Self {
            queue: self.queue.or(parent.queue),
            priority_class: self.priority_class.or(parent.priority_class),
            ..parent
        }
    }

    pub fn label(&self, key: &str) -> Option<Setting> {
        let value = self.labels.get(key).filter(|value| !value.is_empty())?;
        Some(Setting::new(format!("label {key}"), value))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub backend: Backend,
    pub queue: String,
    pub priority_class: Option<String>,
}

impl Route {
    /// The route of a job in `namespace`. There is none if the namespace has not opted in.
    pub fn choose(namespace: &Value, wishes: &Wishes, faults: &Faults) -> Option<Self> {
        let backend = label(namespace, names::BACKEND)?;
        let backend = backend
            .parse()
            .map_err(|problem| {
                faults.add(&format!("namespace label {}", names::BACKEND), Some(backend), problem)
            })
            .ok()?;
        check_mode(namespace, faults);
        check_schedulers(backend, wishes, faults);
        Some(Self {
            backend,
            queue: queue(backend, namespace, wishes, faults),
            priority_class: priority_class(namespace, wishes, faults),
        })
    }
}

/// Whether batchgate holds a namespace's jobs, rather than ignoring them or only reporting on them.
pub fn is_enforced(namespace: &Value) -> bool {
    label(namespace, names::BACKEND).is_some() && label(namespace, names::MODE) != Some("report")
}

pub fn check_mode(namespace: &Value, faults: &Faults) {
    if let Some(mode) = namespace_label(namespace, names::MODE)
        && !matches!(mode.value.as_str(), "enforce" | "report")
    {
        mode.refuse(Problem::new("there is no such mode", "use enforce or report"), faults);
    }
}

/// The queues that a namespace's jobs may choose besides its own. None if they may choose any.
pub fn allowed_queues(namespace: &Value) -> Option<Vec<&str>> {
    let listed = annotation(namespace, names::ALLOWED_QUEUES)?;
    Some(listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect())
}

/// For a queue that a job chose itself.
pub fn check_allowed_queue(namespace: &Value, queue: &Setting, faults: &Faults) {
    let Some(allowed) = allowed_queues(namespace) else { return };
    if !allowed.contains(&queue.value.as_str()) && label(namespace, names::QUEUE) != Some(&queue.value) {
        let fix = match allowed.as_slice() {
            [] => "remove it to use the namespace's queue".to_owned(),
            _ => format!("choose from {}, or remove it to use the namespace's queue", allowed.join(", ")),
        };
        queue.refuse(
            Problem::new(format!("the namespace's {} does not list it", names::ALLOWED_QUEUES), fix),
            faults,
        );
    }
}

pub fn namespace_label(namespace: &Value, key: &str) -> Option<Setting> {
    let value = label(namespace, key).filter(|value| !value.is_empty())?;
    Some(Setting::new(format!("namespace label {key}"), value))
}

/// The queue, and who named it. Each backend has its own rules for the name.
pub fn chosen_queue(backend: Backend, namespace: &Value, wishes: &Wishes, faults: &Faults) -> Setting {
    let on_volcano = backend == Backend::Volcano;
    let kueue_spelling = wishes.label(kueue::QUEUE_LABEL);
    let volcano_spelling = wishes.label(volcano::QUEUE_LABEL).or(wishes.queue.clone());
    let spelled =
        if on_volcano { volcano_spelling.or(kueue_spelling) } else { kueue_spelling.or(volcano_spelling) };
    let volcano_default = annotation(namespace, volcano::NAMESPACE_QUEUE)
        .filter(|queue| on_volcano && !queue.is_empty())
        .map(|queue| Setting::new(format!("namespace annotation {}", volcano::NAMESPACE_QUEUE), queue));

    let own = namespace_label(namespace, names::QUEUE).or(volcano_default);
    let own = own.unwrap_or_else(|| Setting::new("the default queue", backend.default_queue()));
    let chosen = wishes.label(names::QUEUE).or(spelled).filter(|chosen| chosen.value != own.value);
    chosen.inspect(|chosen| check_allowed_queue(namespace, chosen, faults)).unwrap_or(own)
}

fn queue(backend: Backend, namespace: &Value, wishes: &Wishes, faults: &Faults) -> String {
    let queue = chosen_queue(backend, namespace, wishes, faults);
    if !names::is_queue_name(&queue.value) {
        let fix = "use at most 63 lower-case letters, digits, '-' and '.'";
        queue.refuse(Problem::new("no queue can have that name", fix), faults);
    }
    queue.value
}

fn priority_class(namespace: &Value, wishes: &Wishes, faults: &Faults) -> Option<String> {
    let class = [names::PRIORITY_CLASS, kueue::PRIORITY_LABEL]
        .into_iter()
        .find_map(|key| wishes.label(key))
        .or(wishes.priority_class.clone())
        .or(namespace_label(namespace, names::PRIORITY_CLASS))?;
    if !names::is_object_name(&class.value) {
        let fix = "use lower-case letters, digits, '-' and '.'";
        class.refuse(Problem::new("no priority class can have that name", fix), faults);
    }
    Some(class.value)
}

fn check_schedulers(backend: Backend, wishes: &Wishes, faults: &Faults) {
    for scheduler in &wishes.schedulers {
        let name = scheduler.value.as_str();
        let conflicts = match backend {
            Backend::Volcano => name != volcano::SCHEDULER && name != DEFAULT_SCHEDULER,
            Backend::Kueue | Backend::Builtin => QUEUEING_SCHEDULERS.contains(&name),
        };
        if conflicts {
            let why = format!("this namespace queues its jobs on the {backend} backend");
            scheduler
                .refuse(Problem::new(why, "remove the setting, or run the job in another namespace"), faults);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn route(namespace: &Value, wishes: &Wishes) -> Result<Option<Route>, String> {
        Faults::collect(|faults| Route::choose(namespace, wishes, faults))
            .map_err(|refusal| refusal.to_string())
    }

    fn namespace(backend: &str) -> Value {
        json!({"metadata": {"labels": {names::BACKEND: backend}}})
    }

    #[test]
    fn each_source_of_the_queue_beats_the_ones_before_it() {
        let mut team = namespace("volcano");
        let mut wishes = Wishes::default();
        let queue = |team: &Value, wishes: &Wishes| route(team, wishes).unwrap().unwrap().queue;
        assert_eq!(queue(&namespace("kueue"), &wishes), "batchgate");
        assert_eq!(queue(&team, &wishes), "default");
        team["metadata"]["annotations"] = json!({volcano::NAMESPACE_QUEUE: "annotated"});
        assert_eq!(queue(&team, &wishes), "annotated");
        team["metadata"]["labels"][names::QUEUE] = json!("labelled");
        assert_eq!(queue(&team, &wishes), "labelled");
        wishes.labels.insert(kueue::QUEUE_LABEL.into(), "kueue-spelling".into());
        assert_eq!(queue(&team, &wishes), "kueue-spelling");
        wishes.queue = Some(Setting::new("spec.batchSchedulerOptions.queue", "option"));
        assert_eq!(queue(&team, &wishes), "option");
        assert_eq!(queue(&namespace("kueue"), &wishes), "kueue-spelling");
        wishes.labels.insert(names::QUEUE.into(), "ours".into());
        assert_eq!(queue(&team, &wishes), "ours");
    }

    #[test]
    fn a_job_may_choose_a_listed_queue_or_the_namespaces_own_in_any_spelling() {
        for (listed, key, chosen, allowed) in [
            ("a, b", names::QUEUE, "b", true),
            ("a, b", names::QUEUE, "batchgate", true),
            ("a, b", names::QUEUE, "c", false),
            ("a, b", kueue::QUEUE_LABEL, "c", false),
            ("a, b", volcano::QUEUE_LABEL, "a, b", false),
            ("", names::QUEUE, "a", false),
        ] {
            let mut team = namespace("kueue");
            team["metadata"]["annotations"] = json!({names::ALLOWED_QUEUES: listed});
            let wishes = Wishes { labels: [(key.into(), chosen.into())].into(), ..Wishes::default() };
            match route(&team, &wishes) {
                Ok(route) => assert!(allowed && route.unwrap().queue == chosen, "{chosen}"),
                Err(refusal) => assert!(!allowed && refusal.contains("does not list it"), "{refusal}"),
            }
        }
    }

    #[test]
    fn a_misspelt_mode_is_refused_and_not_taken_for_either() {
        let mut team = namespace("kueue");
        team["metadata"]["labels"][names::MODE] = "Report".into();
        assert!(route(&team, &Wishes::default()).unwrap_err().contains("use enforce or report"));
    }

    #[test]
    fn only_a_known_backend_opts_in() {
        assert_eq!(route(&json!({}), &Wishes::default()), Ok(None));
        let refusal = route(&namespace("keue"), &Wishes::default()).unwrap_err();
        assert!(refusal.starts_with("namespace label batchgate.io/backend is \"keue\""), "{refusal}");
    }

    #[test]
    fn a_scheduler_that_would_fight_the_backend_is_refused() {
        for (backend, scheduler, refused) in [
            ("kueue", "volcano", true),
            ("builtin", "yunikorn", true),
            ("builtin", "bin-packing", false),
            ("volcano", "bin-packing", true),
            ("volcano", "volcano", false),
            ("volcano", "default-scheduler", false),
        ] {
            let wishes = Wishes { schedulers: vec![Setting::new("f", scheduler)], ..Wishes::default() };
            let refusal = route(&namespace(backend), &wishes).err();
            assert_eq!(
                refusal.is_some_and(|r| r.contains("remove the setting")),
                refused,
                "{backend}, {scheduler}"
            );
        }
    }
}
