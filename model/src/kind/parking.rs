//! Under a ResourceQuota a job is parked: it is created suspended, and so waits with no pods.
//!
//! It keeps its marks until its first pod has joined its gang, because nothing else shows that it is coming.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{JobKind, suspension};
use crate::{
    edit,
    gang::lifecycle::Comeback,
    names,
    object::{self, Reference, annotation},
    write::{Verb, Write},
};

/// The value of the annotation until the job is resumed.
const WAITING: &str = "true";
/// If a resumed job has no pod of ours by then, its operator is down or has queued the pods elsewhere.
const TIME_FOR_PODS: Duration = Duration::from_secs(300);

pub fn is_parked(job: &Value) -> bool {
    annotation(job, names::PARKED).is_some()
}

/// A job that was parked as it was created had no uid then, and so its gang has no name on it yet.
pub fn gang(job: &Value) -> Option<String> {
    let by_uid = || super::gang_name(job);
    is_parked(job).then(|| suspension::returning_gang(job).map_or_else(by_uid, str::to_owned))
}

/// None if the job has ended, if its user has taken over `spec.suspend`, or if its pods have not come.
pub fn comeback(job: &Value, now: Timestamp) -> Option<Comeback> {
    let resumed = annotation(job, names::PARKED)?.parse::<Timestamp>().ok();
    match (suspension::is_suspended(job), resumed) {
        _ if suspension::progress(job).has_ended => None,
        (true, None) => Some(Comeback::WhenResumed),
        (false, Some(at)) if now.duration_since(at).unsigned_abs() < TIME_FOR_PODS => {
            Some(Comeback::ByItself)
        }
        _ => None,
    }
}

/// Whether a job that is being created could wait like this. The cluster of a job that cannot waits in its
/// place, unless that job would write over our marks, or has had its turn already.
pub fn can_park(job: &Value) -> bool {
    let is_left_alone =
        |parent: Reference| JobKind::named(parent.group_kind()).is_some_and(|kind| kind.progress.is_some());
    let may_stand_in = |parent| is_left_alone(parent) && suspension::returning_gang(job).is_none();
    suspension::progress(job).can_be_parked
        && !suspension::is_suspended(job)
        && super::parent(job).is_none_or(may_stand_in)
}

/// Edits a cluster that is being created with the marks of the job that made it.
pub fn drop_inherited_marks(job: &mut Value) {
    if super::parent(job).is_some() && is_parked(job) {
        edit::unlabel(job, names::SUSPENDED);
        edit::annotate(job, names::PARKED, None);
    }
}

/// Edits a job that is being created. It may be a copy, with another's marks.
pub fn park_new(job: &mut Value) {
    [names::SUSPENDED, names::RESUMED].into_iter().for_each(|key| edit::annotate(job, key, None));
    mark(job);
}

/// Whether an update would start a job that we have not resumed, as applying its manifest again can.
pub fn is_undone(job: &Value, old: &Value) -> bool {
    let waited =
        is_parked(old) && annotation(old, names::PARKED) == Some(WAITING) && suspension::is_suspended(old);
    waited && !suspension::is_suspended(job) && annotation(job, names::RESUMED).is_none()
}

/// Edits such an update so that the job goes on waiting.
pub fn keep_parked(job: &mut Value, old: &Value) {
    edit::annotate(job, names::SUSPENDED, annotation(old, names::SUSPENDED));
    mark(job);
}

fn mark(job: &mut Value) {
    edit::set(job, &["spec", "suspend"], true.into());
    edit::set(job, &["metadata", "labels", names::SUSPENDED], WAITING.into());
    edit::annotate(job, names::PARKED, Some(WAITING));
}

/// For a job whose held pods have to give way.
pub fn park(job: &Value, gang: &str) -> Option<Write> {
    write(job, &json!({names::PARKED: WAITING, names::SUSPENDED: gang, names::RESUMED: null}), true)
}

pub fn resume(job: &Value, gang: &str, now: Timestamp) -> Option<Write> {
    write(
        job,
        &json!({names::PARKED: format!("{now:.0}"), names::SUSPENDED: null, names::RESUMED: gang}),
        false,
    )
}

fn write(job: &Value, annotations: &Value, suspend: bool) -> Option<Write> {
    let labels = json!({names::SUSPENDED: WAITING});
    let metadata =
        json!({"resourceVersion": object::version(job), "annotations": annotations, "labels": labels});
    Some(Write::to(
        JobKind::of(job)?.api,
        job,
        Verb::Patch(json!({"metadata": metadata, "spec": {"suspend": suspend}})),
    ))
}
