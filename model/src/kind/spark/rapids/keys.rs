//! The conf keys of RAPIDS, each of which has two spellings: `spark.rapids.NAME` and `spark.cudf.NAME`.
//!
//! We write the first, which every release reads. NVIDIA is adding the second, which wins if both are set.

use crate::kind::spark::conf::Conf;

const RAPIDS: &str = "spark.rapids.";
const CUDF: &str = "spark.cudf.";

const MODE: &str = "spark.rapids.sql.mode";
pub const PINNED_POOL: &str = "spark.rapids.memory.pinnedPool.size";
pub const SPILL_STORE: &str = "spark.rapids.memory.host.spillStorageSize";
pub const OFF_HEAP_LIMIT_ENABLED: &str = "spark.rapids.memory.host.offHeapLimit.enabled";
pub const OFF_HEAP_LIMIT: &str = "spark.rapids.memory.host.offHeapLimit.size";

/// The keys on which an executor's size rests.
pub const OF_MEMORY: [&str; 5] = [MODE, PINNED_POOL, SPILL_STORE, OFF_HEAP_LIMIT_ENABLED, OFF_HEAP_LIMIT];

/// The spelling of `key` that counts in `conf`. A key that is not of RAPIDS has only one.
pub fn spelling(conf: &Conf, key: &str) -> String {
    let Some(name) = key.strip_prefix(RAPIDS).or(key.strip_prefix(CUDF)) else {
        return key.to_owned();
    };
    let cudf = format!("{CUDF}{name}");
    if conf.setting(&cudf).is_some() { cudf } else { format!("{RAPIDS}{name}") }
}

/// In this mode RAPIDS only says what it would run on a GPU. It opens none, and makes no pools.
pub fn only_explains(conf: &Conf) -> bool {
    conf.expanded(&spelling(conf, MODE)).is_some_and(|mode| mode.eq_ignore_ascii_case("explainOnly"))
}
