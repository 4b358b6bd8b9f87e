//! Rights of service accounts. The API server honours a new role or binding only after a moment.

use batchgate_model::object::text;
use serde_json::{Value, json};

use crate::{Cluster, eventually, kinds::Kind};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Cluster {
    /// Lets the namespace's account `spark` do `verb` to these kinds, and returns once it may.
    pub fn grant(&self, namespace: &str, verb: &str, kinds: &[Kind]) {
        for kind in kinds {
            let name = format!("{verb}-{}", kind.plural);
            self.create(&json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": "Role",
                "metadata": {"name": name, "namespace": namespace},
                "rules": [{"apiGroups": [kind.group()], "resources": [kind.plural], "verbs": [verb]}],
            }));
            self.bind_to_spark(namespace, "Role", &name);
            let action = json!({"verb": verb, "group": kind.group(), "resource": kind.plural});
            self.wait_until_allowed(namespace, "spark", action);
        }
    }

    pub(crate) fn bind_to_spark(&self, namespace: &str, kind: &str, role: &str) {
        self.create(&json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": {"name": format!("spark-{role}"), "namespace": namespace},
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "spark", "namespace": namespace}],
        }));
    }

    /// `action` is a SubjectAccessReview's `resourceAttributes`, in the account's own namespace.
    pub fn wait_until_allowed(&self, namespace: &str, account: &str, mut action: Value) {
        action["namespace"] = namespace.into();
        let what =
            format!("{account} to be allowed to {} {}", text(&action["verb"]), text(&action["resource"]));
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": action},
        });
        eventually(&what, || (self.create(&review)["status"]["allowed"] == true).then_some(()));
    }
}
