//! The places that a gang needs, or why no placeholder could stand for its pods.

use serde_json::{Value, json};

use crate::{
    apis::ApiKind,
    facts::{Facts, Known},
    gang::{
        Gang, Role, Share,
        member::{Member, Placement},
        needs::NODE_BOUND_VOLUME,
        shape::{Container, PodShape, Requirements},
    },
    names, object,
};

pub const CLAIM: ApiKind = ApiKind::new("v1", "persistentvolumeclaims");
pub const VOLUME: ApiKind = ApiKind::new("v1", "persistentvolumes");

#[derive(Debug, Clone, PartialEq)]
pub struct Wants {
    /// As it was measured.
    pub gang: Gang,
    pub(super) roles: Vec<Want>,
    /// Equal for gangs that need the same places.
    pub(super) digest: String,
    /// The same on any nodes, if its admission has chosen some.
    pub(super) without_flavor: Option<Box<Self>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Want {
    pub role: String,
    pub count: u32,
    /// With what the admission will add to its pods.
    pub shape: PodShape,
    /// Equal for roles whose placeholders are alike.
    pub digest: String,
}

impl Wants {
    /// Each of `roles` comes with what the admission adds to its pods.
    pub fn new(gang: Gang, roles: Vec<(Role, Placement)>) -> Self {
        let has_flavor = roles.iter().any(|(_, placement)| !placement.node_selector.is_empty());
        let anywhere = |(role, own): &(Role, Placement)| {
            (role.clone(), Placement { node_selector: Vec::new(), ..own.clone() })
        };
        let without_flavor =
            has_flavor.then(|| Self::new(gang.clone(), roles.iter().map(anywhere).collect()).into());
        let want = |(Role { name, count, mut shape, .. }, placement): (Role, Placement)| {
            let added = std::mem::take(&mut shape.needs.added_tolerations);
            shape.tolerate(&[added, placement.tolerations].concat());
            // The API server adds two such to every pod, and they say nothing about where it may be placed.
            shape.tolerations.retain(|own| {
                let own = own.value();
                own["tolerationSeconds"].is_null()
                    || !object::text(&own["key"]).starts_with("node.kubernetes.io/")
            });
            shape.node_selector.extend(placement.node_selector);
            let digest = digest(&super::placeholder::spec(&shape));
            Want { role: name, count, shape, digest }
        };
        let roles: Vec<_> = roles.into_iter().map(want).collect();
        let digest = digest(&roles.iter().map(|want| json!([want.role, want.count, want.digest])).collect());
        Self { gang, roles, digest, without_flavor }
    }

    pub(super) fn pods(&self) -> u32 {
        self.roles.iter().fold(0, |pods, want| pods.saturating_add(want.count))
    }
}

fn digest(value: &Value) -> String {
    names::derive("", &value.to_string())
}

/// Says so if something that a placeholder cannot copy decides where some of the gang's pods may run.
pub fn special_need(gang: &Gang, namespace: &str, facts: &Facts) -> Known<Option<String>> {
    for Role { name, shape, .. } in &gang.roles {
        let mut special = shape.needs.special;
        for claim in &shape.needs.volume_claims {
            if special.is_none() && !is_on_every_node(claim, namespace, facts)? {
                special = Some(NODE_BOUND_VOLUME);
            }
        }
        if let Some(what) = special {
            return Ok(Some(format!("its pods of role {name} use {what}")));
        }
    }
    Ok(None)
}

/// As a shared file system is.
fn is_on_every_node(claim: &str, namespace: &str, facts: &Facts) -> Known<bool> {
    crate::typed! {
        struct Claim { volume_name: String, access_modes: Vec<String> }
        struct Volume { node_affinity: Value }
    }
    let claim: Claim =
        facts.get(CLAIM, namespace, claim)?.map(object::spec).map(object::read).unwrap_or_default();
    if !claim.access_modes.iter().any(|mode| mode.ends_with("Many")) {
        return Ok(false);
    }
    let volume = facts.get(VOLUME, "", &claim.volume_name)?.map(object::spec).map(object::read::<Volume>);
    Ok(volume.is_some_and(|volume| volume.node_affinity.is_null()))
}

/// The `declared` roles, with what other webhooks had added to the pods for which the `shares` were reserved.
pub fn as_reserved(declared: &Gang, shares: &[Share]) -> Gang {
    let mut gang = declared.clone();
    for role in &mut gang.roles {
        let Some(share) = shares.iter().find(|share| share.only_role() == Some(&role.name)) else { continue };
        // A placeholder copies only a pod's total, so one container stands for all of them.
        let requests = share.requests.split(share.pods).at_least(&role.shape.requests());
        let resources =
            Requirements { requests: requests.minus(&role.shape.overhead), ..Requirements::default() };
        role.shape.containers = vec![Container { resources, ..Container::default() }];
        role.shape.init_containers.clear();
        role.shape.resources = Requirements::default();
    }
    gang
}

/// The roles of a gang as its pods will really start. An elastic job starts at its floor, and no role with more pods
/// than it has `shares` for. Held pods show what other webhooks have added, which the rest are taken to get too.
pub fn as_it_will_start(gang: &Gang, pods: &[Member], shares: &[Share]) -> Gang {
    let held =
        |role: &Role| pods.iter().find(|pod| pod.role == role.name && pod.waits()).map(|pod| &pod.shape);
    let model = gang.roles.iter().find_map(|role| Some((held(role)?, &role.shape)));
    let mut start = gang.at_its_floor();
    for role in &mut start.roles {
        let share = shares.iter().find(|share| share.roles.contains(&role.name));
        role.count = role.count.min(share.map_or(0, |share| share.pods));
        if let Some(real) = held(role) {
            let PodShape { node_selector, tolerations, affinity, needs, .. } = real.clone();
            role.shape = PodShape { node_selector, tolerations, affinity, needs, ..role.shape.clone() };
        } else if let Some((real, declared)) = model {
            let tolerations = real.tolerations.iter().filter(|own| !declared.tolerations.contains(own));
            role.shape.needs.added_tolerations.extend(tolerations.cloned());
            let selectors =
                real.node_selector.iter().filter(|(key, _)| !declared.node_selector.contains_key(*key));
            role.shape.node_selector.extend(selectors.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    start.roles.retain(|role| role.count > 0);
    start
}
