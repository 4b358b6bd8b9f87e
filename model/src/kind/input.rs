//! What `explain` makes of the objects that it is given.

use serde_json::Value;

use super::{Context, ENGINES, JobKind, Reading, parent};
use crate::{
    fault::Faults,
    object::{self, Reference},
};

/// One object of `explain`'s input, among all the others. None if it is neither a job nor a pod.
pub fn read_input(object: &Value, input: &[Value], context: Context, faults: &Faults) -> Option<Reading> {
    let is_in_input = |parent: Reference| input.iter().any(|other| object::uid(other) == parent.uid);
    if parent(object).is_some_and(is_in_input) {
        return Some(Reading::Skipped("this cluster is counted with the resource that made it"));
    }
    let of_job = JobKind::of(object).map(|kind| (kind.read)(object, context, faults));
    let of_other = || ENGINES.iter().find_map(|engine| (engine.read_other)(object, input, context, faults));
    let is_pod = Reference::to(object).is_pod();
    let unseen = Reading::Skipped("it is not a Spark or Ray pod, so batchgate never sees it");
    of_job.or_else(of_other).or(is_pod.then_some(unseen))
}
