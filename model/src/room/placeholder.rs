//! A pod that does nothing, and keeps a place on a node for one pod of a gang.
//!
//! All of them are in one namespace of their own, where no team's ResourceQuota or mesh applies.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::wants::Want;
use crate::{
    apis,
    facts::{Facts, Known, Lookup},
    gang::{
        Key,
        resources::{CPU, MEMORY, Resources},
        shape::PodShape,
    },
    names,
    object::{self, Compact, Condition, Reference, annotation, pod::Pod},
    write::{Verb, Write},
};

/// For when no controller is left to delete it. One that runs out while its gang waits is replaced.
const LIFE_IN_SECONDS: u32 = 6 * 60 * 60;

/// batchgate's own, so that no second one is needed.
#[derive(Debug, Clone, Default)]
pub struct Image {
    pub name: String,
    pub pull_secrets: Vec<String>,
}

/// Which pod of its gang a placeholder stands for.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Seat {
    pub role: String,
    pub index: u32,
    /// Of its [`Want`].
    pub digest: String,
    /// It only asks an autoscaler for nodes, and any other pod may preempt it.
    pub is_request: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Placeholder {
    pub name: String,
    pub(super) uid: String,
    pub(super) seat: Seat,
    pub(super) created: Timestamp,
    pub(super) node: Option<String>,
    /// The scheduler's words, if it has found no node.
    pub(super) trouble: Option<String>,
    /// It has ended or is being deleted, so it holds nothing for us.
    pub(super) is_lost: bool,
    pub(super) requests: Resources,
    pub(super) tolerations: Vec<Compact>,
}

impl Placeholder {
    /// With its gang. None for a pod that is no placeholder.
    pub fn read(raw: &Value) -> Option<(Key, Self)> {
        let (namespace, gang) = annotation(raw, names::PLACE_FOR)?.split_once('/')?;
        let (Pod { spec, status, .. }, shape) = (Pod::read(raw), PodShape::stored(raw));
        let unplaced = Condition::find(&status.conditions, "PodScheduled").filter(|said| !said.is_true());
        let placeholder = Self {
            name: object::name(raw).to_owned(),
            uid: object::uid(raw).to_owned(),
            seat: annotation(raw, names::SEAT)
                .and_then(|seat| serde_json::from_str(seat).ok())
                .unwrap_or_default(),
            created: object::created(raw).unwrap_or_default(),
            trouble: unplaced.filter(|_| spec.node_name.is_none()).map(|said| said.message.clone()),
            node: spec.node_name,
            is_lost: object::is_terminating(raw) || matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            requests: shape.requests(),
            tolerations: shape.tolerations,
        };
        Some((Key::new(namespace, gang), placeholder))
    }

    /// It has no grace period, so its place is free at once.
    pub fn deletion(&self) -> Write {
        Write::new(apis::POD, names::ROOM_NAMESPACE, &self.name, Verb::DeleteUid(self.uid.clone()))
    }
}

impl Seat {
    pub fn is_of(&self, want: &Want) -> bool {
        self.role == want.role && self.digest == want.digest
    }

    /// The same seat always gets the same name, so a retry adds no placeholder.
    pub fn name(&self, Key { namespace, gang }: &Key) -> String {
        names::derive(
            &format!("{gang}-{}-{}", self.role, self.index),
            &json!([namespace, gang, self]).to_string(),
        )
    }

    pub fn creation(&self, key: &Key, shape: &PodShape, image: &Image) -> Write {
        let mut spec = spec(shape);
        spec["containers"][0]["image"] = image.name.clone().into();
        spec["imagePullSecrets"] = image.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        if self.is_request {
            spec["priorityClassName"] = names::REQUEST_CLASS.into();
        }
        let metadata = json!({
            "name": self.name(key),
            "namespace": names::ROOM_NAMESPACE,
            "labels": {names::PLACEHOLDER: "true", "sidecar.istio.io/inject": "false"},
            "annotations": {
                names::PLACE_FOR: format!("{}/{}", key.namespace, key.gang),
                names::SEAT: json!(self).to_string(),
                "linkerd.io/inject": "disabled",
                "karpenter.sh/do-not-disrupt": (!self.is_request).to_string(),
                "cluster-autoscaler.kubernetes.io/safe-to-evict": self.is_request.to_string(),
            },
        });
        Write::create(
            apis::POD,
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        )
    }
}

/// It asks a scheduler for what a pod of this shape does, and passes the restricted Pod Security profile.
pub(super) fn spec(shape: &PodShape) -> Value {
    // The API server adds the RuntimeClass's overhead again.
    let requests = shape.requests().minus(&shape.overhead);
    // Devices and huge pages cannot be asked for without a limit.
    let limits: Resources =
        requests.iter().filter(|(name, _)| ![CPU, MEMORY, "ephemeral-storage"].contains(name)).collect();
    json!({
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
        "priorityClassName": shape.needs.priority_class,
        "runtimeClassName": shape.runtime_class_name,
        "nodeSelector": shape.node_selector,
        "tolerations": shape.tolerations,
        "affinity": {"nodeAffinity": shape.affinity["nodeAffinity"]},
    })
}

/// The uids of the placeholders for which Cluster Autoscaler or Karpenter has said that a node is coming.
pub fn scale_ups(facts: &Facts) -> Known<HashSet<String>> {
    crate::typed! {
        struct Event { involved_object: Reference }
    }
    let mut uids = HashSet::new();
    for reason in ["TriggeredScaleUp", "Nominated"] {
        let lookup = Lookup::Fields("", format!("reason={reason}"));
        let events = facts.look_up(apis::CORE_EVENT, names::ROOM_NAMESPACE, lookup)?;
        uids.extend(
            events.into_iter().flat_map(object::read::<Vec<Event>>).map(|event| event.involved_object.uid),
        );
    }
    Ok(uids)
}
