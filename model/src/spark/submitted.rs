//! A job as `spark-submit` leaves it in the cluster: a driver pod and its ConfigMaps.

use serde_json::Value;

use super::{
    Elasticity, Job, Language, Version,
    application::Application,
    conf::Conf,
    pod::{self, Kind},
    properties,
    template::Template,
};
use crate::{
    fault::{Faults, Problem},
    field::Field,
    gang::Gang,
    object::{label, text},
    policy::Wishes,
    rapids::GpuPods,
    shape::PodShape,
};

pub const PROPERTIES_KEY: &str = "spark.properties";
/// Comes before the lines that we add.
const INJECTED: &str = "\n\n# Added by batchgate\n";
const TEMPLATE_KEY: &str = "podspec-configmap-key";
/// The last Spark that put no `spark-version` label on its pods.
const UNLABELLED: Version = Version::new(3, 2);

#[derive(Debug, Clone, Default)]
pub struct Submitted {
    pub driver: Value,
    pub conf_map: Value,
    pub template_map: Option<Value>,
    /// The source of what spark-operator's pod webhook will add to the executors.
    pub application: Option<Value>,
}

impl Submitted {
    pub fn job(&self, faults: &Faults) -> Job {
        let conf = self.conf(faults);
        let application = self.application.as_ref().and_then(|object| Application::of(object, faults));
        let template = self.template_map.as_ref().and_then(|map| map["data"][TEMPLATE_KEY].as_str());
        let mut executor = Template::parse(template, Kind::Executor, &conf, faults);
        if let Some(application) = &application {
            executor.additions = application.additions(Kind::Executor);
        }
        // The image builds the executors. Under the operator the label is not the image's version.
        let version = application.and_then(|application| application.version());
        let labelled = label(&self.driver, "spark-version").and_then(|version| version.parse().ok());
        let main =
            pod::main_container(&self.driver).map(|i| text(&self.driver["spec"]["containers"][i]["name"]));
        Job {
            version: version.or(labelled).unwrap_or(UNLABELLED),
            language: match conf.value("spark.kubernetes.resource.type") {
                Some("python") => Language::Python,
                Some("r") => Language::R,
                _ => Language::Jvm,
            },
            driver: Template::read(&Field::new("driver pod", &self.driver, faults), Kind::Driver, main),
            executor,
            conf,
            gpu_pods: GpuPods::stored_on(&self.conf_map),
        }
    }

    /// For a job whose conf map has been admitted, and so is injected and allowed to be as it is.
    pub fn gang(&self, faults: &Faults) -> Gang {
        self.with_real_driver(self.job(faults).gang(Elasticity::Allow, faults), faults)
    }

    /// The driver already exists, so it is measured, not predicted.
    pub(crate) fn with_real_driver(&self, Gang { mut roles }: Gang, faults: &Faults) -> Gang {
        for driver in roles.iter_mut().filter(|role| role.name == Kind::Driver.name()) {
            driver.shape = PodShape::read(&Field::new("driver pod.spec", &self.driver["spec"], faults));
        }
        Gang::new(roles, faults)
    }

    fn conf(&self, faults: &Faults) -> Conf {
        let mut conf = Conf::default();
        let refuse = |value, why: String| {
            faults.add(PROPERTIES_KEY, value, Problem::new(why, "submit the job with spark-submit"));
        };
        match self.conf_map["data"][PROPERTIES_KEY].as_str().map(properties::parse) {
            Some(Ok(entries)) => entries.iter().for_each(|(key, value)| conf.set_plain(key, value)),
            Some(Err(error)) => refuse(Some("…"), error.to_string()),
            None => refuse(None, "the driver's conf map has no such key".to_owned()),
        }
        conf
    }
}

/// What a driver pod asks for. The operator does not copy all of its SparkApplication's labels.
pub fn wishes(driver: &Value, application: Option<&Value>, faults: &Faults) -> Wishes {
    let own = Wishes::of_pod(&Field::new("", driver, faults));
    let application = application.and_then(|object| Application::of(object, faults));
    own.or(application.map(|application| application.wishes()).unwrap_or_default())
}

/// The text with a line added for each key. The last line of a key wins, so none is rewritten.
pub fn with_conf(text: &str, conf: &std::collections::BTreeMap<String, String>) -> String {
    let lines: String = conf.iter().map(|(key, value)| properties::line(key, value)).collect();
    if lines.is_empty() { text.to_owned() } else { format!("{text}{INJECTED}{lines}") }
}

/// The keys that we have added, with their values.
pub fn injected(text: &str) -> std::collections::BTreeMap<String, String> {
    let added = text.rsplit_once(INJECTED).map_or("", |(_, added)| added);
    properties::parse(added).into_iter().flatten().collect()
}

/// The text as Spark wrote it, if we have added to it.
pub fn before_injection(text: &str) -> Option<&str> {
    text.rsplit_once(INJECTED).map(|(own, _)| own)
}
