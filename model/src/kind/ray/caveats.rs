//! Notes on a Ray manifest that is not refused.

use super::{Cluster, SERVICE};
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
        caveats
    }
}
