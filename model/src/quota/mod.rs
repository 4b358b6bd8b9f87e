//! ResourceQuotas. They count held pods, so jobs that wait could leave no room for one that has been admitted.
//!
//! A namespace's [`Line`] lets a gang start only when all its pods fit, and then promises it that room.
//! The webhook reads the [`Promises`], and refuses the pods that would take it. Where it can, it has a driver
//! wait at a size that counts for nothing: see [`shrink`].

mod limit_range;
mod line;
mod promises;
mod shrinking;
mod walk;

pub use line::{Demand, Line, Round, SparePod, Stage, Standing};
pub use promises::{Ask, Promises};
use serde_json::Value;
pub use shrinking::shrink;

use crate::{
    apis,
    facts::{Facts, Known},
    gang::{
        Gang,
        full_size::RESIZABLE,
        notice::{Notice, Reason},
        quantity::Quantity,
        resources::{PODS, Resources},
        shape::PodShape,
    },
    object::{self, Object},
};

/// The scopes that take in every pod of a job.
const WIDE_SCOPES: [&str; 2] = ["NotTerminating", "NotBestEffort"];

crate::typed! {
    struct Spec { hard: Value, scopes: Vec<String>, scope_selector: Value }
    struct Status { used: Value }
}

/// One limit of a ResourceQuota that every pod counts against.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limit {
    quota: String,
    /// As the quota spells it.
    pub key: String,
    /// As a [`charge`] spells it.
    charged_as: String,
    hard: Quantity,
    used: Quantity,
}

impl Limit {
    /// Empty for a quota whose scopes may not take in a job's pods at all.
    pub fn all_of(quota: &Value) -> Vec<Self> {
        if has_narrow_scope(quota) { Vec::new() } else { Self::whatever_the_scope(quota) }
    }

    /// Whether a quota limits pods, but perhaps not those of jobs.
    pub fn are_in_doubt(quota: &Value) -> bool {
        has_narrow_scope(quota) && !Self::whatever_the_scope(quota).is_empty()
    }

    fn whatever_the_scope(quota: &Value) -> Vec<Self> {
        let Object { spec, status, .. } = Object::<Spec, Status>::read(quota);
        let used = Resources::stored(&status.used);
        let limit = |(key, hard): (&str, _)| {
            let charged_as = match key {
                "pods" | "count/pods" => PODS.to_owned(),
                "requests.storage" => return None,
                "cpu" | "memory" | "ephemeral-storage" => format!("requests.{key}"),
                _ if key.starts_with("hugepages-") => format!("requests.{key}"),
                _ => (key.starts_with("requests.") || key.starts_with("limits.")).then(|| key.to_owned())?,
            };
            let used = used.get(key).unwrap_or_default();
            Some(Self { quota: object::name(quota).to_owned(), key: key.to_owned(), charged_as, hard, used })
        };
        Resources::stored(&spec.hard).iter().filter_map(limit).collect()
    }

    pub fn fetch(namespace: &str, facts: &Facts) -> Known<Vec<Self>> {
        Ok(facts.list(&[apis::RESOURCE_QUOTA], namespace, "")?.iter().flat_map(Self::all_of).collect())
    }

    /// Whether a pod that has this charge takes some of the limit, and no resize can change that.
    pub fn is_taken_for_good_by(&self, charge: &Resources) -> bool {
        !self.of(&fixed_part(charge)).is_zero()
    }

    fn of(&self, charge: &Resources) -> Quantity {
        charge.get(&self.charged_as).unwrap_or_default()
    }

    /// Such as `ResourceQuota team has too little requests.cpu`.
    fn is_short(&self) -> String {
        format!("ResourceQuota {} has too little {}", self.quota, self.key)
    }

    fn spell(&self, amount: Quantity) -> String {
        let amounts =
            Resources::from_iter([(self.charged_as.rsplit_once('.').map_or(PODS, |(_, name)| name), amount)]);
        amounts.spelled().map(|(_, amount)| amount).collect()
    }
}

fn has_narrow_scope(quota: &Value) -> bool {
    let Spec { scopes, scope_selector, .. } = object::read(object::spec(quota));
    !scopes.iter().all(|scope| WIDE_SCOPES.contains(&&**scope)) || !scope_selector.is_null()
}

/// The first limit that has no room for `need`, if `promised` is used as well and `freed` no longer is.
fn first_short<'a>(
    limits: &'a [Limit],
    need: &Resources,
    promised: &Resources,
    freed: &Resources,
) -> Option<&'a Limit> {
    limits.iter().find(|limit| {
        let [need, promised, freed] = [need, promised, freed].map(|charge| limit.of(charge));
        !need.is_zero() && limit.used.minus(freed).plus(promised).plus(need) > limit.hard
    })
}

/// Whether `need` fits now, beside what is `promised` to others.
pub fn has_room(limits: &[Limit], need: &Resources, promised: &Resources) -> bool {
    first_short(limits, need, promised, &Resources::default()).is_none()
}

/// `size` is the charge of a whole job, if that is known.
pub fn never_fits(limits: &[Limit], size: Option<&Resources>) -> Option<Notice> {
    let size = size?;
    let limit = limits.iter().find(|limit| limit.of(size) > limit.hard)?;
    let note = format!(
        "This job can never fit ResourceQuota {}: it needs {} {}, and the whole quota has {}. Make the job smaller or \
         the quota larger.",
        limit.quota,
        limit.key,
        limit.spell(limit.of(size)),
        limit.spell(limit.hard),
    );
    Some(Notice::new(Reason::NeverFits, note))
}

/// What one pod counts for: `pods`, and each resource as `requests.NAME` and `limits.NAME`.
pub fn charge(pod: &PodShape) -> Resources {
    let mut charge = Resources::from_iter([(PODS, Quantity::units(1))]);
    for (prefix, amounts) in [("requests", pod.requests()), ("limits", pod.limits())] {
        amounts.iter().for_each(|(name, amount)| charge.set(&format!("{prefix}.{name}"), amount));
    }
    charge
}

/// The part of a charge that no resize changes.
fn fixed_part(charge: &Resources) -> Resources {
    let is_resizable = |key: &str| key.split_once('.').is_some_and(|(_, name)| RESIZABLE.contains(&name));
    charge.iter().filter(|(key, _)| !is_resizable(key)).collect()
}

/// Says why, if a job of this `size` would not fit even an empty quota beside what held drivers count for.
pub fn no_room_beside_held(limits: &[Limit], size: &Resources, held: &Resources) -> Option<String> {
    let limit = limits.iter().find(|limit| limit.of(size).plus(limit.of(held)) > limit.hard)?;
    let [size, held, hard] = [limit.of(size), limit.of(held), limit.hard].map(|amount| limit.spell(amount));
    Some(format!(
        "{} left: this job needs {size}, and of {hard}, the drivers that wait take {held}",
        limit.is_short()
    ))
}

/// What the pods that a gang cannot finish without count for.
pub fn charge_of_gang(gang: &Gang) -> Resources {
    gang.at_its_floor().roles.iter().map(|role| charge(&role.shape).times(role.count)).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_spelling_of_a_limit_is_charged_and_a_narrow_scope_is_not() {
        let resources = json!({"requests": {"cpu": 1}, "limits": {"cpu": 2}});
        let pod = charge(&PodShape::stored(&json!({"spec": {"containers": [{"resources": resources}]}})));
        for (key, used, scopes, is_short) in [
            ("requests.cpu", 3, json!([]), false),
            ("requests.cpu", 4, json!([]), true),
            ("cpu", 4, json!(["NotTerminating"]), true),
            ("limits.cpu", 2, json!([]), false),
            ("limits.cpu", 3, json!([]), true),
            ("count/pods", 4, json!([]), true),
            ("requests.cpu", 4, json!(["BestEffort"]), false),
            ("requests.nvidia.com/gpu", 5, json!([]), false),
            ("configmaps", 4, json!([]), false),
        ] {
            let quota =
                json!({"spec": {"hard": {key: 4}, "scopes": scopes}, "status": {"used": {key: used}}});
            let (limits, none) = (Limit::all_of(&quota), Resources::default());
            assert_eq!(first_short(&limits, &pod, &none, &none).is_some(), is_short, "{quota}");
        }
    }
}
