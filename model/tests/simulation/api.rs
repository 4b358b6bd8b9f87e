//! The simulated API server, with its ResourceQuota, a mesh's webhook and the nodes.

use std::collections::BTreeMap;

use batchgate_model::{
    apis::{self, ApiKind},
    facts::{Facts, Known, Lookup, Query},
    gang::{quantity::Quantity, shape::PodShape},
    names,
    object::{self, list},
    write::{Verb, Write},
};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Mechanism, Site};

pub const NAMESPACE: &str = "team";
const GRACE_SECONDS: i64 = 6;

pub struct Api {
    pub site: Site,
    pub now: Timestamp,
    /// By plural and name.
    objects: BTreeMap<(&'static str, String), Value>,
    version: u64,
}

fn millicores(pod: &Value) -> u64 {
    let cpu = PodShape::stored(pod).requests().get("cpu").unwrap_or_default();
    (cpu.part_of(Quantity::milli(1))).round() as u64
}

pub fn is_gated(pod: &Value) -> bool {
    !list(&pod["spec"]["schedulingGates"]).is_empty()
}

impl Api {
    pub fn new(site: Site) -> Self {
        let mut api = Self { site, now: Timestamp::default(), objects: BTreeMap::new(), version: 0 };
        let labels = json!({names::BACKEND: "builtin", names::DYNAMIC_ALLOCATION: "allow"});
        api.create(apis::NAMESPACE, json!({"metadata": {"name": NAMESPACE, "labels": labels}}));
        api
    }

    pub fn set_time(&mut self, seconds: i64) {
        self.now = Timestamp::from_second(1_000_000 + seconds).unwrap();
    }

    pub fn get(&self, kind: ApiKind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.plural, name.to_owned()))
    }

    pub fn all(&self, kind: ApiKind) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |((plural, _), _)| *plural == kind.plural).map(|(_, object)| object)
    }

    pub fn create(&mut self, kind: ApiKind, mut object: Value) -> Value {
        self.version += 1;
        let (uid, version) = (format!("uid-{}", self.version), self.version.to_string());
        let metadata = json!({"namespace": NAMESPACE, "uid": uid, "resourceVersion": version, "creationTimestamp": self.now});
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        self.objects.insert((kind.plural, object::name(&object).to_owned()), object.clone());
        object
    }

    pub fn patch(&mut self, kind: ApiKind, name: &str, patch: &Value) {
        if let Some(object) = self.objects.get_mut(&(kind.plural, name.to_owned())) {
            json_patch::merge(object, patch);
        }
    }

    pub fn remove(&mut self, kind: ApiKind, name: &str) {
        self.objects.remove(&(kind.plural, name.to_owned()));
    }

    /// A pod that runs takes a while to stop.
    pub fn delete_pod(&mut self, name: &str) {
        match self.get(apis::POD, name) {
            Some(pod) if object::is_terminating(pod) => {}
            Some(pod) if pod["status"]["phase"] == "Running" => {
                let gone = Timestamp::from_second(self.now.as_second() + GRACE_SECONDS).unwrap();
                let metadata =
                    json!({"deletionTimestamp": gone, "deletionGracePeriodSeconds": GRACE_SECONDS});
                self.patch(apis::POD, name, &json!({"metadata": metadata}));
            }
            _ => self.remove(apis::POD, name),
        }
    }

    /// Those that a ResourceQuota counts.
    fn live_pods(&self) -> impl Iterator<Item = &Value> {
        self.all(apis::POD).filter(|pod| {
            !matches!(object::text(&pod["status"]["phase"]), "Succeeded" | "Failed")
                && object::deletion_time(pod).is_none_or(|gone| gone > self.now)
        })
    }

    pub fn released_millicores(&self) -> u64 {
        self.live_pods().filter(|pod| !is_gated(pod)).map(millicores).sum()
    }

    pub fn inject(&self, pod: &mut Value) {
        let sidecar =
            json!({"name": "mesh", "resources": {"requests": {"cpu": format!("{}m", self.site.sidecar)}}});
        pod["spec"]["containers"].as_array_mut().unwrap().extend((self.site.sidecar > 0).then_some(sidecar));
    }

    pub fn quota_admits(&self, pod: &Value) -> bool {
        self.site.quota.is_none_or(|hard| self.live_pods().chain([pod]).map(millicores).sum::<u64>() <= hard)
    }

    /// Starts released pods, and ends deleted ones. Now and then a node dies, and an executor stays for ever.
    pub fn play_the_nodes(&mut self, random: &mut Rng) {
        for pod in self.all(apis::POD).cloned().collect::<Vec<_>>() {
            let (name, is_running) = (object::name(&pod), pod["status"]["phase"] == "Running");
            if object::deletion_time(&pod).is_some_and(|gone| gone <= self.now)
                && pod["spec"]["nodeName"] != "dead"
            {
                self.remove(apis::POD, name);
            } else if pod["status"]["phase"].is_null() && !is_gated(&pod) {
                assert_eq!(millicores(&pod), 1000 + self.site.sidecar, "{name} starts at another size");
                self.patch(
                    apis::POD,
                    name,
                    &json!({"spec": {"nodeName": "a"}, "status": {"phase": "Running"}}),
                );
            } else if self.site.loses_nodes && is_running && name.contains("-exec-") && random.u8(..30) == 0 {
                self.patch(apis::POD, name, &json!({"spec": {"nodeName": "dead"}}));
                self.delete_pod(name);
            }
        }
    }

    pub fn fetch<T>(&self, read: impl Fn(&Facts) -> Known<T>) -> T {
        let mut facts = Facts::default();
        loop {
            match read(&facts) {
                Ok(known) => return known,
                Err(query) => {
                    let answer = self.answer(&query);
                    facts.answer(*query, answer);
                }
            }
        }
    }

    fn answer(&self, Query { kind, what, .. }: &Query) -> Option<Value> {
        match what {
            Lookup::Named(name) | Lookup::Shared(name) => self.get(*kind, name).cloned(),
            Lookup::Labelled(_) | Lookup::SharedList if *kind == apis::RESOURCE_QUOTA => {
                let [hard, used] = [self.site.quota?, self.live_pods().map(millicores).sum()]
                    .map(|cpu| json!({"cpu": format!("{cpu}m")}));
                Some(
                    json!([{"metadata": {"name": "team"}, "spec": {"hard": hard}, "status": {"used": used}}]),
                )
            }
            Lookup::Labelled(_) | Lookup::SharedList | Lookup::Fields(..) => None,
            Lookup::Subresource(_) => self.site.can_resize.then(|| json!({})),
            Lookup::DryRun(name, patch) => {
                let mut object = self.get(*kind, name)?.clone();
                json_patch::merge(&mut object, patch);
                Some(object)
            }
            Lookup::DryResize(_, patch) if self.quota_admits(patch) => Some(patch.clone()),
            Lookup::DryResize(..) => Some("exceeded quota".into()),
            Lookup::Trial(pod) if !self.site.has(Mechanism::DryRun) => Some(pod.clone()),
            Lookup::Trial(pod) => {
                let mut pod = pod.clone();
                self.inject(&mut pod);
                Some(if self.quota_admits(&pod) { pod } else { "exceeded quota".into() })
            }
        }
    }

    pub fn write(&mut self, Write { kind, name, verb, .. }: &Write) {
        match verb {
            Verb::PatchOrCreate { object, .. } if self.get(*kind, name).is_none() => {
                drop(self.create(*kind, object.clone()))
            }
            Verb::Patch(patch) | Verb::PatchStatus(patch) | Verb::PatchOrCreate { patch, .. } => {
                self.patch(*kind, name, patch)
            }
            // The patch names every container, so it may replace their list.
            Verb::Resize(patch) => self.patch(apis::POD, name, patch),
            Verb::DeleteUid(_) => self.delete_pod(name),
            Verb::Create(_) | Verb::DeleteVersion(_) => unreachable!("the built-in queue keeps no objects"),
        }
    }
}
