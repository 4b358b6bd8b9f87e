//! A pod that does nothing, and keeps a place on a node for one pod of a gang.
//!
//! All of them are in one namespace of their own, where no team's ResourceQuota or mesh applies.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Area, books::requests_in, node::Rule};
use crate::{
    admission::RoleSize,
    apis,
    gang::{
        Key,
        node_rules::narrow,
        protection,
        resources::{CPU, MEMORY, Resources},
        shape::PodShape,
    },
    names,
    object::{self, Compact, Condition, annotation, pod::Pod},
    write::{Verb, Write},
};

/// For when no controller is left to delete it. One that runs out while its gang waits is replaced.
const LIFE_IN_SECONDS: u32 = 6 * 60 * 60;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// batchgate's own, so that no second one is needed.
#[derive(Debug, Clone, Default)]
pub struct Image {
    pub name: String,
    pub pull_secrets: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// It confirms a place on this node that the books have found.
    Confirm(&'a str),
    /// The same, for a place that pods of other programs must leave. Only this kind has its pod's priority.
    Preempt(&'a str),
    /// It keeps pods of other programs out of a place that is not free yet. It stays gated, and is nominated for the
    /// node. Once its gate is open, it confirms the place.
    Gather(&'a str),
    /// It asks an autoscaler for a node that also meets this rule, and gives way to any other pod.
    Request(Area, Option<Rule>),
}

/// Which pod of its gang a placeholder stands for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Seat {
    pub role: String,
    pub index: u32,
    /// Of its spec.
    pub digest: String,
    pub is_request: bool,
    /// The one node that it may run on.
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Area::is_anywhere")]
    pub area: Area,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Placeholder {
    pub(crate) name: String,
    pub(super) uid: String,
    version: u64,
    pub(crate) seat: Seat,
    pub(crate) created: Timestamp,
    pub(crate) node: Option<String>,
    /// The scheduler's words, if it has found no node.
    pub(crate) trouble: Option<String>,
    pub(crate) is_gated: bool,
    /// Unless it is gated, that means that the scheduler is stopping other pods for it.
    pub(crate) is_nominated: bool,
    /// It has ended or is being deleted, so it holds nothing for us.
    pub(crate) is_lost: bool,
    pub(super) requests: Resources,
}

impl Placeholder {
    /// With its gang. None for a pod that is no placeholder.
    pub fn read(raw: &Value) -> Option<(Key, Self)> {
        let (namespace, gang) = annotation(raw, names::PLACE_FOR)?.split_once('/')?;
        let Pod { spec, status, .. } = Pod::read(raw);
        let unplaced = Condition::find(&status.conditions, "PodScheduled")
            .filter(|said| !said.is_true() && said.reason != "SchedulingGated");
        let seat = annotation(raw, names::SEAT).and_then(|seat| serde_json::from_str(seat).ok());
        let placeholder = Self {
            name: object::name(raw).to_owned(),
            uid: object::uid(raw).to_owned(),
            version: object::version(raw).and_then(|version| version.parse().ok()).unwrap_or_default(),
            seat: seat.unwrap_or_default(),
            created: object::created(raw).unwrap_or_default(),
            trouble: unplaced.map(|said| said.message.clone()),
            node: spec.node_name,
            is_gated: !object::list(&object::spec(raw)["schedulingGates"]).is_empty(),
            is_nominated: status.nominated_node_name.is_some(),
            is_lost: object::is_terminating(raw) || matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            requests: PodShape::stored(raw).requests(),
        };
        Some((Key::new(namespace, gang), placeholder))
    }

    /// It has no grace period, so its place is free at once.
    pub fn deletion(&self) -> Write {
        Write::new(apis::POD, names::ROOM_NAMESPACE, &self.name, Verb::DeleteUid(self.uid.clone()))
    }

    pub(super) fn nomination(&self) -> Write {
        let patch = json!({"metadata": {"uid": self.uid}, "status": {"nominatedNodeName": self.seat.node}});
        Write::new(apis::POD, names::ROOM_NAMESPACE, &self.name, Verb::PatchStatus(patch))
    }

    pub(super) fn ungating(&self) -> Write {
        let patch = json!({"metadata": {"uid": self.uid}, "spec": {"schedulingGates": null}});
        Write::new(apis::POD, names::ROOM_NAMESPACE, &self.name, Verb::Patch(patch))
    }

    /// The node on which it keeps a place for a pod of this role and load, or is about to.
    pub(crate) fn place_for(&self, role: &str, load: &Resources) -> Option<&str> {
        let suits = self.seat.role == role && requests_in(load).within(&self.requests);
        let node = self.node.as_deref().or(self.seat.node.as_deref())?;
        (suits && !self.is_lost && !self.seat.is_request).then_some(node)
    }
}

/// A placeholder that is yet to be given its index.
pub(super) struct Template {
    pub seat: Seat,
    spec: Value,
}

impl Template {
    /// It asks a scheduler for what a pod of the role does, and passes the restricted Pod Security profile.
    pub fn new(role: &RoleSize, purpose: &Purpose) -> Self {
        let constraints = &role.constraints;
        // The API server adds the RuntimeClass's overhead again.
        let requests = requests_in(&role.load).minus(&role.overhead);
        // Devices and huge pages cannot be asked for without a limit.
        let limits: Resources =
            requests.iter().filter(|(name, _)| ![CPU, MEMORY, "ephemeral-storage"].contains(name)).collect();
        let mut affinity = constraints.node_affinity.as_ref().map_or(Value::Null, Compact::value);
        let mut seat = Seat { role: role.role.clone(), ..Seat::default() };
        let class = match purpose {
            Purpose::Confirm(node) | Purpose::Preempt(node) | Purpose::Gather(node) => {
                let only = json!({"key": "metadata.name", "operator": "In", "values": [node]});
                affinity = json!({REQUIRED: {"nodeSelectorTerms": [{"matchFields": [only]}]}});
                seat.node = Some((*node).to_owned());
                let has_its_own_class =
                    matches!(purpose, Purpose::Preempt(_)) || constraints.is_below_the_default();
                if has_its_own_class {
                    constraints.priority_class.as_deref()
                } else {
                    Some(names::PLACEHOLDER_CLASS)
                }
            }
            Purpose::Request(area, rule) => {
                for of_volume in constraints.volume_affinities.iter().map(Compact::value) {
                    narrow(&mut affinity, object::list(&of_volume["nodeSelectorTerms"]));
                }
                if let Some(rule) = rule {
                    narrow(&mut affinity, &[json!({"matchExpressions": [rule]})]);
                }
                (seat.is_request, seat.area) = (true, area.clone());
                Some(names::REQUEST_CLASS)
            }
        };
        let spec = json!({
            "containers": [{
                "name": "hold",
                "args": ["hold"],
                "imagePullPolicy": "IfNotPresent",
                "resources": {"requests": requests, "limits": limits},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0,
            "activeDeadlineSeconds": LIFE_IN_SECONDS,
            "priorityClassName": class,
            "schedulingGates": matches!(purpose, Purpose::Gather(_)).then(|| json!([{"name": names::GATE}])),
            "runtimeClassName": constraints.runtime_class,
            "nodeSelector": constraints.node_selector,
            "tolerations": constraints.tolerations,
            "affinity": {"nodeAffinity": affinity},
        });
        seat.digest = names::derive("", &spec.to_string());
        Self { seat, spec }
    }

    /// The same seat always gets the same name, so a retry adds no placeholder.
    pub fn creation(&self, key: &Key, index: u32, image: &Image) -> Write {
        let (namespace, gang) = (&key.namespace, &key.gang);
        let (seat, mut spec) = (Seat { index, ..self.seat.clone() }, self.spec.clone());
        spec["containers"][0]["image"] = image.name.clone().into();
        spec["imagePullSecrets"] = image.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        let name = names::derive(
            &format!("{gang}-{}-{index}", seat.role),
            &json!([namespace, gang, seat]).to_string(),
        );
        let mut metadata = json!({
            "name": name,
            "namespace": names::ROOM_NAMESPACE,
            "labels": {names::PLACEHOLDER: "true", "sidecar.istio.io/inject": "false"},
            "annotations": {
                names::PLACE_FOR: format!("{namespace}/{gang}"),
                names::SEAT: json!(seat).to_string(),
                "linkerd.io/inject": "disabled",
            },
        });
        // Karpenter warns of "false", and GKE Autopilot moves a pod that has it. Cluster Autoscaler leaves a pod that
        // has no controller alone anyway.
        let wish = if seat.is_request { protection::SAFE_TO_EVICT } else { protection::DO_NOT_DISRUPT };
        metadata["annotations"][wish] = "true".into();
        Write::create(
            apis::POD,
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        )
    }
}

/// All that exist. Our own writes show here at once, and the watch confirms them.
#[derive(Debug, Default)]
pub(crate) struct Placeholders {
    /// Each gang's, by their names.
    pub by_gang: HashMap<Key, BTreeMap<String, Placeholder>>,
    /// The uids of those that we have deleted, until the watch shows that.
    deleted: HashSet<String>,
}

impl Placeholders {
    pub fn of(&self, key: &Key) -> impl Iterator<Item = &Placeholder> + use<'_> {
        self.by_gang.get(key).into_iter().flat_map(BTreeMap::values)
    }

    pub fn requests_of(&self, key: &Key) -> impl Iterator<Item = &Placeholder> + use<'_> {
        self.of(key).filter(|placeholder| placeholder.seat.is_request && !placeholder.is_lost)
    }

    pub fn get(&self, key: &Key, name: &str) -> Option<&Placeholder> {
        self.by_gang.get(key)?.get(name)
    }

    pub fn insert(&mut self, key: Key, placeholder: Placeholder) {
        let is_outdated =
            self.get(&key, &placeholder.name).is_some_and(|known| known.version > placeholder.version);
        if !is_outdated && !self.deleted.contains(&placeholder.uid) {
            self.by_gang.entry(key).or_default().insert(placeholder.name.clone(), placeholder);
        }
    }

    /// For one that the watch shows to be gone.
    pub fn forget(&mut self, key: &Key, gone: &Placeholder) {
        self.deleted.remove(&gone.uid);
        if self.get(key, &gone.name).is_some_and(|known| known.uid == gone.uid) {
            self.remove(key, &gone.name);
        }
    }

    pub fn note_deleted(&mut self, key: &Key, name: &str) {
        let removed = self.remove(key, name);
        self.deleted.extend(removed.map(|placeholder| placeholder.uid));
    }

    fn remove(&mut self, key: &Key, name: &str) -> Option<Placeholder> {
        let of_gang = self.by_gang.get_mut(key)?;
        let removed = of_gang.remove(name);
        if of_gang.is_empty() {
            self.by_gang.remove(key);
        }
        removed
    }

    pub fn replace(&mut self, all: Vec<(Key, Placeholder)>) {
        let uids: HashSet<_> = all.iter().map(|(_, placeholder)| &placeholder.uid).collect();
        self.deleted.retain(|uid| uids.contains(uid));
        self.by_gang.clear();
        for (key, placeholder) in all {
            self.insert(key, placeholder);
        }
    }
}
