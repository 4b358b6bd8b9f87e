//! Notes on a Spark job that is not refused: what may make the real job differ from its manifest.

use super::{Job, application::Application, pod::Kind, size};
use crate::{fault::Faults, object};

impl Application<'_> {
    /// Set if `job`, which is this manifest's, is sized with Spark's default number of executors.
    pub fn on_default_executors(&self, job: &Job) -> Option<String> {
        let is_fixed = matches!(size::executors(&job.conf, job.alone, &Faults::default()), (1.., None));
        let is_stored = !object::uid(self.object.value()).is_empty();
        (is_fixed && !is_stored && job.conf.setting("spark.executor.instances").is_none()).then(|| {
            format!(
                "{}.executor.instances is not set: this counts Spark's default of 2, but spark-operator's \
                 own webhook, where it is on, fills in 1",
                self.spec.path(),
            )
        })
    }

    pub fn on_template_files(&self) -> Vec<String> {
        let conf = self.conf();
        let files = Kind::ALL.iter().filter_map(|kind| conf.setting(&kind.template_key()));
        files
            .map(|file| format!("{} is not counted here: spark-operator 2.4 and later ignore it", file.field))
            .collect()
    }
}
