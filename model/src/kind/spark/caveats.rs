//! Notes on a Spark job that is not refused.

use super::{application::Application, pod::Kind, size};
use crate::{fault::Faults, object};

impl Application<'_> {
    /// What may make the real job differ from this manifest.
    pub fn caveats(&self) -> Vec<String> {
        let conf = self.conf();
        let mut caveats = Vec::new();
        let is_fixed = matches!(size::executors(&conf, &Faults::default()), (1.., None));
        let is_stored = !object::uid(self.object.value()).is_empty();
        if is_fixed && !is_stored && conf.setting("spark.executor.instances").is_none() {
            caveats.push(format!(
                "{}.executor.instances is not set: this counts Spark's default of 2, but spark-operator's \
                 own webhook, where it is on, fills in 1",
                self.spec.path(),
            ));
        }
        for template in Kind::ALL.iter().filter_map(|kind| conf.setting(&kind.template_key())) {
            caveats.push(format!(
                "{} is not counted here: spark-operator 2.4 and later ignore it",
                template.field
            ));
        }
        caveats
    }
}
