//! Notes on a Ray manifest that is not refused.

use super::{Cluster, SERVICE, job};
use crate::object;

impl Cluster<'_> {
    /// What may make the real cluster differ from this manifest.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.spec.get("enableInTreeAutoscaling").flag() {
            caveats.push(
                "this is the size at the start; workers that the autoscaler adds queue as they come"
                    .to_owned(),
            );
        }
        if object::group_kind(self.object.value()).1 == SERVICE.name {
            caveats.push(
                "an upgrade runs a second cluster beside this one, and needs quota for both".to_owned(),
            );
        }
        caveats.extend(self.deadline_warning());
        caveats
    }

    /// For a RayJob that has a deadline and cannot be parked, since KubeRay suspends none that keeps its cluster.
    pub fn deadline_warning(&self) -> Option<String> {
        let spec = self.job.as_ref()?;
        let deadline = spec.get(job::deadline(spec.value())?);
        let shutdown = spec.get("shutdownAfterJobFinishes");
        // A workflow's parameter may stand for either value.
        if shutdown.is_set() && *shutdown.value() != false {
            return None;
        }
        // KubeRay fails a job that has both.
        let rules = spec.get("deletionStrategy").get("deletionRules");
        let in_place_of =
            if rules.is_set() { format!(" in place of {}", rules.path()) } else { String::new() };
        Some(format!(
            "{} counts while the job waits in its queue, so the job can fail without having run; set {}: \
             true{in_place_of}, and it counts from the job's start",
            deadline.path(),
            shutdown.path()
        ))
    }
}
