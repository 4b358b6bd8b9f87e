//! A ResourceQuota counts held pods, so jobs that wait can starve one that has been admitted.

use serde_json::Value;

use super::{
    notice::{Notice, Reason},
    quantity::Quantity,
    resources::{PODS, Resources},
};
use crate::object::{self, Object};

crate::typed! {
    struct Spec { hard: Value, scopes: Vec<String>, scope_selector: Value }
    struct Status { used: Value }
}

/// One limit of a ResourceQuota that every pod counts against.
#[derive(Debug, PartialEq, Eq)]
pub struct Limit {
    /// As the quota spells it.
    pub key: String,
    /// As a pod's requests spell it. A pod's limit is at least its request.
    pub resource: String,
    hard: Quantity,
    used: Quantity,
}

/// Empty for a quota with scopes, which may not apply to a job's pods at all.
pub fn limits(quota: &Value) -> Vec<Limit> {
    let Object { spec, status, .. } = Object::<Spec, Status>::read(quota);
    if !spec.scopes.is_empty() || !spec.scope_selector.is_null() {
        return Vec::new();
    }
    let used = Resources::stored(&status.used);
    let limit = |(key, hard): (&str, _)| {
        let resource = match key {
            "count/pods" => PODS,
            "pods" | "cpu" | "memory" | "ephemeral-storage" => key,
            "requests.storage" => return None,
            _ => key.strip_prefix("requests.").or(key.strip_prefix("limits."))?,
        };
        Some(Limit {
            key: key.to_owned(),
            resource: resource.to_owned(),
            hard,
            used: used.get(key).unwrap_or_default(),
        })
    };
    Resources::stored(&spec.hard).iter().filter_map(limit).collect()
}

/// Says so if the quota has no room for the pods that are `reserved` for and are not `present` yet.
pub fn starves(quota: &Value, reserved: &Resources, present: &Resources) -> Option<Notice> {
    let is_short = |Limit { resource, hard, used, .. }: &Limit| {
        let [reserved, present] = [reserved, present].map(|all| all.get(resource).unwrap_or_default());
        reserved > present && used.plus(reserved) > hard.plus(present)
    };
    let short: Vec<_> = limits(quota).into_iter().filter(is_short).map(|limit| limit.key).collect();
    (!short.is_empty()).then(|| {
        let note = format!(
            "ResourceQuota {} has too little {} left for the rest of this job's pods, so they cannot be created. It \
             counts the held pods of waiting jobs too: raise it, or delete some of those jobs.",
            object::name(quota),
            short.join(" and "),
        );
        Notice::new(Reason::QuotaExhausted, note)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_starved_only_if_its_missing_pods_do_not_fit() {
        let [reserved, present] = [3, 1].map(|n| Resources::stored(&json!({"cpu": n, "pods": n})));
        for (key, used, scopes, starved) in [
            ("requests.cpu", 2, json!([]), false),
            ("requests.cpu", 3, json!([]), true),
            ("limits.cpu", 3, json!([]), true),
            ("count/pods", 4, json!([]), true),
            ("requests.cpu", 4, json!(["BestEffort"]), false),
            ("requests.nvidia.com/gpu", 5, json!([]), false),
            ("configmaps", 4, json!([]), false),
        ] {
            let quota =
                json!({"spec": {"hard": {key: 4}, "scopes": scopes}, "status": {"used": {key: used}}});
            let notice = starves(&quota, &reserved, &present);
            assert_eq!(notice.is_some_and(|notice| notice.note.contains(key)), starved, "{quota}");
        }
    }
}
