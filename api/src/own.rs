//! What batchgate stores in its own namespace belongs to the service account that stores it. Kubernetes
//! therefore deletes it with that account, however batchgate is uninstalled.

use batchgate_model::{
    apis::ApiKind,
    object::{self, Reference},
};
use serde_json::{Value, json};

use crate::{Api, Result};

const WHO_AM_I: ApiKind = ApiKind::new("authentication.k8s.io/v1", "selfsubjectreviews");

batchgate_model::typed! {
    struct Status { user_info: User }
    struct User { username: String, uid: String }
}

impl Api {
    /// As [`Api::store`], and in batchgate's own namespace an object that has no owner gets one.
    pub async fn store_own(&self, kind: ApiKind, mut object: Value) -> Result<Value> {
        if object::owners(&object).is_empty() {
            // Asked each time: the uid of an account that has been replaced would get the object deleted.
            let question = json!({"apiVersion": WHO_AM_I.api_version, "kind": "SelfSubjectReview"});
            let answer = self.create(WHO_AM_I, &question).await?;
            let account =
                account(object::read::<Status>(&answer["status"]).user_info, object::namespace(&object));
            object["metadata"]["ownerReferences"] = json!(account.as_slice());
        }
        self.store(kind, &object).await
    }

    /// Gives an owner to an object that an earlier release stored with none.
    pub async fn adopt(&self, kind: ApiKind, namespace: &str, name: &str) -> Result<()> {
        match self.get(kind, namespace, name).await?.filter(|found| object::owners(found).is_empty()) {
            Some(found) => self.store_own(kind, found).await.map(drop),
            None => Ok(()),
        }
    }
}

/// None for a user who is no account of that namespace, and so cannot own anything in it.
fn account(User { username, uid }: User, namespace: &str) -> Option<Reference> {
    let name = username.strip_prefix(&format!("system:serviceaccount:{namespace}:"))?;
    let reference =
        Reference { api_version: "v1".into(), kind: "ServiceAccount".into(), name: name.into(), uid };
    Some(reference).filter(|reference| !reference.uid.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_account_of_the_same_namespace_is_an_owner() {
        for (username, owner) in [
            ("system:serviceaccount:home:controller", Some("controller")),
            ("system:serviceaccount:home-2:controller", None),
            ("admin", None),
        ] {
            let found = account(User { username: username.into(), uid: "1".into() }, "home");
            assert_eq!(found.map(|found| found.name).as_deref(), owner);
        }
    }
}
