//! ResourceQuotas that count only the pods of some priority classes.
//!
//! Follows `podMatchesScopeFunc` in Kubernetes 1.34, `pkg/quota/v1/evaluator/core/pods.go`.

use serde_json::{Value, json};

use crate::{
    apis,
    facts::{Facts, Known},
    gang::{
        Gang, Role,
        member::Member,
        notice::Notice,
        quantity::Quantity,
        resources::{PODS, Resources},
    },
    object::{self, Object},
    quota::{self, Limit},
};

const CLASS_SCOPE: &str = "PriorityClass";
/// No job's pod can do without these.
const ALWAYS_CHARGED: [&str; 5] = [PODS, "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

crate::typed! {
    struct Spec { hard: Value, scopes: Vec<String>, scope_selector: Selector }
    struct Selector { match_expressions: Vec<Scope> }
    struct Scope { scope_name: String, operator: String, values: Vec<String> }
    struct Status { used: Value }
}

impl Scope {
    /// False also for a scope that takes in only some of the pods with this class.
    fn takes_in(&self, class: &str) -> bool {
        let is_listed = self.values.iter().any(|value| value == class);
        match (self.scope_name.as_str(), self.operator.as_str()) {
            (CLASS_SCOPE, "In") => is_listed,
            (CLASS_SCOPE, "NotIn") => !is_listed,
            (CLASS_SCOPE | "NotTerminating" | "NotBestEffort", "Exists") => true,
            _ => false,
        }
    }
}

struct ClassQuota {
    name: String,
    scopes: Vec<Scope>,
    hard: Resources,
    used: Resources,
}

impl ClassQuota {
    /// None for a quota that does not look at a pod's class.
    fn read(quota: &Value) -> Option<Self> {
        let Object { spec, status, .. } = Object::<Spec, Status>::read(quota);
        let mut scopes = spec.scope_selector.match_expressions;
        for scope_name in spec.scopes {
            scopes.push(Scope { scope_name, operator: "Exists".to_owned(), values: Vec::new() });
        }
        if !scopes.iter().any(|scope| scope.scope_name == CLASS_SCOPE) {
            return None;
        }
        let (hard, used) = (Resources::stored(&spec.hard), Resources::stored(&status.used));
        Some(Self { name: object::name(quota).to_owned(), scopes, hard, used })
    }

    /// The namespace's quotas are not read for a gang that names no class.
    fn all_for(gang: &Gang, namespace: &str, facts: &Facts) -> Known<Vec<Self>> {
        if gang.roles.iter().all(|role| role.shape.needs.priority_class.is_none()) {
            return Ok(Vec::new());
        }
        Ok(facts.list(&[apis::RESOURCE_QUOTA], namespace, "")?.iter().filter_map(Self::read).collect())
    }

    fn counts(&self, class: &str) -> bool {
        self.scopes.iter().all(|scope| scope.takes_in(class))
    }

    /// What those of the gang's pods that it counts are charged.
    fn charge(&self, gang: &Gang) -> Resources {
        let is_counted =
            |role: &&Role| role.shape.needs.priority_class.as_ref().is_some_and(|class| self.counts(class));
        let counted = gang.roles.iter().filter(is_counted);
        counted.map(|role| quota::charge(&role.shape).times(role.count)).sum()
    }

    /// Says so if `charge` is above one of `amounts`, which are spelled as the quota spells them.
    fn excess(&self, charge: &Resources, amounts: &Resources) -> Option<Notice> {
        let unscoped = json!({"metadata": {"name": self.name}, "spec": {"hard": amounts}});
        quota::never_fits(&Limit::all_of(&unscoped), Some(charge))
    }
}

/// The name of a quota that leaves no room for even the smallest pod of this class.
pub(super) fn forbidding(class: &str, quotas: &[Value]) -> Option<String> {
    let smallest_pod: Resources = ALWAYS_CHARGED.into_iter().map(|name| (name, Quantity::milli(1))).collect();
    let forbids =
        |quota: &ClassQuota| quota.counts(class) && quota.excess(&smallest_pod, &quota.hard).is_some();
    quotas.iter().filter_map(ClassQuota::read).find(forbids).map(|quota| quota.name)
}

/// Says so if the pods that a gang needs are more than the whole quota for their class.
pub fn never_fits(gang: &Gang, namespace: &str, facts: &Facts) -> Known<Option<Notice>> {
    let needed = gang.at_its_floor();
    for quota in ClassQuota::all_for(gang, namespace, facts)? {
        if let Some(mut notice) = quota.excess(&quota.charge(&needed), &quota.hard) {
            notice.note +=
                " That quota counts pods by their priorityClassName, so another class may help too.";
            return Ok(Some(notice));
        }
    }
    Ok(None)
}

/// The name of a quota that, as it is used now, would refuse some of the pods that a gang has yet to get.
pub fn lacks_room(gang: &Gang, pods: &[Member], namespace: &str, facts: &Facts) -> Known<Option<String>> {
    let mut missing = gang.at_its_floor();
    for role in &mut missing.roles {
        let present = pods.iter().filter(|pod| pod.role == role.name && pod.needs_quota()).count();
        role.count = role.count.saturating_sub(present as u32);
    }
    let is_short =
        |quota: &ClassQuota| quota.excess(&quota.charge(&missing), &quota.hard.minus(&quota.used)).is_some();
    Ok(ClassQuota::all_for(gang, namespace, facts)?.into_iter().find(is_short).map(|quota| quota.name))
}
