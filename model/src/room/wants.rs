//! The places that a gang needs, or why no placeholder could stand for its pods.

use serde_json::{Value, json};

use crate::{
    apis::ApiKind,
    facts::{Facts, Known},
    gang::{Gang, Role, member::Placement, needs::NODE_BOUND_VOLUME, shape::PodShape},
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
    /// An elastic job gets places for its floor. `placements` has one entry for each role.
    pub fn new(gang: Gang, placements: Vec<Placement>) -> Self {
        let want = |(Role { name, count, mut shape, .. }, placement): (Role, Placement)| {
            let added = std::mem::take(&mut shape.needs.added_tolerations);
            shape.tolerate(&[added, placement.tolerations].concat());
            shape.node_selector.extend(placement.node_selector);
            let digest = digest(&super::placeholder::spec(&shape));
            Want { role: name, count, shape, digest }
        };
        let roles: Vec<_> = gang.at_its_floor().roles.into_iter().zip(placements).map(want).collect();
        let digest = digest(&roles.iter().map(|want| json!([want.role, want.count, want.digest])).collect());
        Self { gang, roles, digest }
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
