//! Makes a CPU Spark job a RAPIDS job. The user's values win, and lists are merged.

use std::collections::BTreeMap;

use super::{
    Job, Version,
    conf::Conf,
    java_options,
    pod::Kind,
    size,
    values::{self, MIB},
};
use crate::{
    fault::{Faults, Problem, Setting},
    gang::{quantity::Quantity, resources::Resources},
    rapids::{Choice, Injection, Profile},
};

const PLUGIN: &str = "com.nvidia.spark.SQLPlugin";
const REGISTRATOR: &str = "com.nvidia.spark.rapids.GpuKryoRegistrator";
const KRYO: &str = "org.apache.spark.serializer.KryoSerializer";
const JAVA_SERIALIZER: &str = "org.apache.spark.serializer.JavaSerializer";

const PLUGINS: &str = "spark.plugins";
const SERIALIZER: &str = "spark.serializer";
const REGISTRATORS: &str = "spark.kryo.registrator";
const AMOUNT: &str = "spark.executor.resource.gpu.amount";
const VENDOR: &str = "spark.executor.resource.gpu.vendor";
const DISCOVERY_SCRIPT: &str = "spark.executor.resource.gpu.discoveryScript";
const DISCOVERY_PLUGIN: &str = "spark.resources.discoveryPlugin";
const OVERHEAD: &str = "spark.executor.memoryOverhead";
const PINNED: &str = "spark.rapids.memory.pinnedPool.size";
const SPILL: &str = "spark.rapids.memory.host.spillStorageSize";

/// Checks a profile's size as it is loaded.
pub(crate) fn pinned_mebibytes(profile: &Profile) -> Result<u64, Problem> {
    Ok(values::bytes(&profile.pinned_pool, 1, Version::new(4, 2))? / MIB)
}

impl Job {
    /// Changes this job as the injection will change the real one, so that it is sized afterwards.
    pub fn inject(&mut self, choice: &Choice, faults: &Faults) -> Injection {
        let Choice { label, profile, by_job } = choice;
        if self.alone.is_some() {
            let note =
                format!("RAPIDS profile {} is not applied: this driver has no executors.", label.value);
            return Injection { passed_over: Some(note), ..Injection::default() };
        }
        let images = Kind::ALL.map(|kind| self.image(kind).unwrap_or_default());
        if let Some(image) = images.iter().find(|image| !by_job && !profile.covers(image)) {
            let note = format!(
                "RAPIDS profile {} is not applied: image {image:?} matches none of {}. If the image has the \
                 RAPIDS jar, label the job batchgate.io/rapids={0}.",
                label.value,
                profile.images.join(", "),
            );
            return Injection { passed_over: Some(note), ..Injection::default() };
        }
        if self.version < Version::new(3, 0) {
            let why = format!("RAPIDS needs Spark 3.0 or later, and this is {}", self.version);
            label.refuse(Problem::new(why, "label the job batchgate.io/rapids=off"), faults);
        }

        let mut injector = Injector { conf: self.conf_in_driver(), added: BTreeMap::new(), choice, faults };
        let mut pods = profile.gpu_pods();
        if !lists(&injector.conf, PLUGINS, ',', PLUGIN) {
            profile.spark_conf.iter().for_each(|(key, value)| injector.fill(key, value));
            injector.plugin();
            let declared =
                pods.gpus(&size::pod(self, &injector.conf, Kind::Executor, &Faults::default()).requests());
            pods.adds_gpu = injector.gpu(&declared);
            injector.pools(self);
        }
        for key in injector.added.keys() {
            self.conf.set(key, injector.conf.setting(key).cloned().unwrap_or_else(|| label.clone()));
        }
        self.gpu_pods = Some(pods.clone());
        let gpus = pods.gpus(&size::pod(self, &injector.conf, Kind::Executor, &Faults::default()).requests());
        check(&injector.conf, self.version, &gpus, faults);
        Injection { conf: injector.added, pods: Some(pods), passed_over: None }
    }
}

fn lists(conf: &Conf, key: &str, separator: char, item: &str) -> bool {
    conf.expanded(key).is_some_and(|list| list.split(separator).any(|listed| listed.trim() == item))
}

struct Injector<'a> {
    conf: Conf,
    added: BTreeMap<String, String>,
    choice: &'a Choice<'a>,
    faults: &'a Faults,
}

impl Injector<'_> {
    fn set(&mut self, key: &str, value: &str) {
        self.conf
            .set(key, Setting::new(format!("{key} from RAPIDS profile {}", self.choice.label.value), value));
        self.added.insert(key.to_owned(), value.to_owned());
    }

    fn fill(&mut self, key: &str, value: &str) {
        if self.conf.setting(key).is_none() {
            self.set(key, value);
        }
    }

    fn merge(&mut self, key: &str, separator: char, item: &str) {
        if !item.is_empty() && !lists(&self.conf, key, separator, item) {
            let own =
                self.conf.value(key).map(|own| own.trim_end_matches(separator)).filter(|own| !own.is_empty());
            self.set(key, &own.map_or(item.to_owned(), |own| format!("{own}{separator}{item}")));
        }
    }

    fn plugin(&mut self) {
        self.merge(PLUGINS, ',', PLUGIN);
        for kind in Kind::ALL {
            self.merge(&format!("spark.{kind}.extraClassPath"), ':', &self.choice.profile.class_path);
        }
        if self.conf.expanded(SERIALIZER).as_deref() == Some(KRYO) {
            self.merge(REGISTRATORS, ',', REGISTRATOR);
        }
    }

    /// Asks for one GPU, unless the executors have one already. Returns whether the pods must get it
    /// from us, because Spark cannot name it.
    fn gpu(&mut self, declared: &Resources) -> bool {
        let profile = self.choice.profile;
        let (vendor, name) = profile.resource.split_once('/').unwrap_or_default();
        let has_other = declared.iter().any(|(name, _)| name != profile.resource);
        if self.conf.setting(AMOUNT).is_none() && (name != "gpu" || has_other) {
            return declared.is_empty();
        }
        // A count from the pod template is kept, so that too many are refused rather than lost.
        self.fill(AMOUNT, &declared.get(&profile.resource).unwrap_or(Quantity::units(1)).as_count());
        if self.conf.value(AMOUNT) != Some("0") {
            self.fill(VENDOR, vendor);
            if self.conf.setting(DISCOVERY_PLUGIN).is_none() {
                self.fill(DISCOVERY_SCRIPT, &profile.discovery_script);
            }
            // So small that the cores alone decide how many tasks run at once.
            self.fill("spark.task.resource.gpu.amount", "0.001");
        }
        false
    }

    /// The pinned pool and the spill store add nothing to the pod, so the overhead must hold them.
    /// As in NVIDIA's tuning tool, the spill store is taken to be as large as the pool.
    fn pools(&mut self, job: &Job) {
        let mebibytes = |text: &str| Ok(values::bytes(text, 1, job.version)? / MIB);
        let pinned = self.conf.read(PINNED, mebibytes, self.faults);
        let spill = self
            .conf
            .read(SPILL, |text| if text == "-1" { Ok(None) } else { mebibytes(text).map(Some) }, self.faults)
            .flatten();
        let usual_pool = pinned_mebibytes(self.choice.profile).unwrap_or_default();
        let (heap, usual_overhead) = size::executor_heap_and_usual_overhead(job, &self.conf);

        let Some(overhead) = self.conf.read(
            &size::overhead_key(&self.conf, Kind::Executor),
            |text| values::mebibytes(text, job.version),
            self.faults,
        ) else {
            let pinned = pinned.unwrap_or(usual_pool);
            self.fill(PINNED, &size_text(pinned));
            self.fill(OVERHEAD, &size_text(usual_overhead.max(heap / 10) + pinned + spill.unwrap_or(pinned)));
            return;
        };
        let room = overhead.saturating_sub(heap / 10);
        self.fill(
            PINNED,
            &size_text(usual_pool.min(spill.map_or(room / 2, |spill| room.saturating_sub(spill)))),
        );
        if pinned.unwrap_or(0) + spill.unwrap_or(0) > overhead {
            let why = format!(
                "the pinned pool and the spill store must fit in the executor's overhead of {overhead} MiB"
            );
            let problem = Problem::new(why, format!("lower it, or raise or remove {OVERHEAD}"));
            self.conf.refuse(if spill > pinned { SPILL } else { PINNED }, problem, self.faults);
        }
    }
}

fn size_text(mebibytes: u64) -> String {
    if mebibytes > 0 && mebibytes.is_multiple_of(1024) {
        format!("{}g", mebibytes / 1024)
    } else {
        format!("{mebibytes}m")
    }
}

/// What RAPIDS 26.06 throws on as it starts: see `Plugin.scala`, `GpuDeviceManager.scala` and
/// `GpuShuffleEnv.scala`.
fn check(conf: &Conf, version: Version, gpus: &Resources, faults: &Faults) {
    let refuse = |key: &str, why: &str, fix: &str| conf.refuse(key, Problem::new(why, fix), faults);
    if gpus.iter().fold(Quantity::default(), |sum, (_, amount)| sum.plus(amount)) > Quantity::units(1) {
        let problem =
            Problem::new("RAPIDS uses one GPU in each executor", "ask for 1, and run more executors");
        faults.add("each executor's GPU request", Some(&gpus.to_string()), problem);
    }
    let only_explains =
        conf.value("spark.rapids.sql.mode").is_some_and(|mode| mode.eq_ignore_ascii_case("explainOnly"));
    match conf.value(AMOUNT) {
        Some("0") if gpus.is_empty() && !only_explains => {
            refuse(
                AMOUNT,
                "RAPIDS dies on an executor with no GPU",
                "remove it, or label the job batchgate.io/rapids=off",
            );
        }
        None | Some("0") => {}
        _ if conf.setting(DISCOVERY_SCRIPT).or(conf.setting(DISCOVERY_PLUGIN)).is_none() => {
            refuse(
                DISCOVERY_SCRIPT,
                "an executor dies if it cannot find its GPU",
                "set it to a script in the image",
            );
        }
        _ => {}
    }
    match conf.expanded(SERIALIZER).as_deref() {
        Some(KRYO) if conf.setting(REGISTRATORS).is_none() => {
            refuse(REGISTRATORS, "RAPIDS needs it under Kryo", &format!("set it to {REGISTRATOR}"));
        }
        None | Some(KRYO | JAVA_SERIALIZER) => {}
        Some(_) => {
            refuse(SERIALIZER, "RAPIDS works only with Spark's Java and Kryo serializers", "use one of those")
        }
    }
    let shuffle = "spark.shuffle.manager";
    if let Some((shim, digits)) = conf.value(shuffle).and_then(shuffle_shim).zip(version.digits())
        && shim != digits
    {
        let fix = format!("use com.nvidia.spark.rapids.spark{digits}.RapidsShuffleManager");
        refuse(shuffle, "that class is for another version of Spark", &fix);
    }
    if let [Some(driver), Some(executor)] = Kind::ALL.map(|kind| time_zone(conf, kind))
        && driver != executor
        && ![&driver, &executor].iter().all(|zone| zone.ends_with("UTC") || zone.ends_with("GMT"))
    {
        let problem =
            Problem::new(format!("RAPIDS needs the driver's time zone, {driver}"), "make the two the same");
        faults.add("-Duser.timezone in spark.executor.extraJavaOptions", Some(&executor), problem);
    }
}

/// The Spark version in a RAPIDS shuffle manager's name. Vendors' builds, which add letters, are let be.
fn shuffle_shim(class: &str) -> Option<&str> {
    let shim = class.strip_prefix("com.nvidia.spark.rapids.spark")?.strip_suffix(".RapidsShuffleManager")?;
    shim.bytes().all(|byte| byte.is_ascii_digit()).then_some(shim)
}

fn time_zone(conf: &Conf, kind: Kind) -> Option<String> {
    let words = java_options::words(conf.value(&format!("spark.{kind}.extraJavaOptions"))?);
    words.iter().rev().find_map(|word| word.strip_prefix("-Duser.timezone=")).map(str::to_owned)
}
