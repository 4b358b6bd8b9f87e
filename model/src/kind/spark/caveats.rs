//! Notes on a Spark job that is not refused.

use super::{application::Application, pod::Kind, size};
use crate::{fault::Faults, object};

const SIZE_FIELDS: [&str; 8] =
    ["cores", "coreRequest", "coreLimit", "memory", "memoryOverhead", "instances", "gpu", "sidecars"];

impl Application<'_> {
    /// What may make the real job differ from this manifest.
    pub fn caveats(&self) -> Vec<String> {
        let conf = self.conf();
        let mut caveats = Vec::new();
        let is_fixed = size::executors(&conf, &Faults::default()).1.is_none();
        let is_stored = !object::uid(self.object.value()).is_empty();
        if is_fixed && !is_stored && conf.setting("spark.executor.instances").is_none() {
            caveats.push(format!(
                "{}.executor.instances is not set: this counts Spark's default of 2, but spark-operator's \
                 own webhook, where it is on, fills in 1",
                self.spec.path(),
            ));
        }
        for (name, field) in Kind::ALL.iter().flat_map(|kind| self.spec.get(kind.name()).entries()) {
            let spelt =
                |name: &str| name.to_lowercase().replace(['_', '-'], "").trim_end_matches('s').to_owned();
            if let Some(meant) =
                SIZE_FIELDS.iter().find(|meant| **meant != name && spelt(meant) == spelt(name))
            {
                caveats.push(format!("{} is not a field, so it is not counted; write {meant}", field.path()));
            }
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
