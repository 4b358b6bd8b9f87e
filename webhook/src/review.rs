//! The AdmissionReview envelope.

use axum::Json;
use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::{fault::Refusal, object};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Review {
    pub request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default)]
pub struct Allowed {
    /// The object as it should be stored, if that differs.
    pub edited: Option<Value>,
    pub warnings: Vec<String>,
}

impl Allowed {
    pub fn edited(object: Value) -> Self {
        Self { edited: Some(object), ..Self::default() }
    }

    pub fn with_warning(warning: &str) -> Self {
        Self { warnings: vec![warning.to_owned()], ..Self::default() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error(transparent)]
    Job(#[from] Refusal),
    /// Letting the job in would let it skip its queue.
    #[error("batchgate could not look the job up ({0}); try again")]
    Lookup(#[from] batchgate_api::Error),
}

pub type Verdict = Result<Allowed, Denied>;

pub fn respond(request: &Request, verdict: Verdict) -> Json<Value> {
    let mut response = json!({"uid": request.uid, "allowed": verdict.is_ok()});
    match verdict {
        Ok(Allowed { edited, warnings }) => {
            // Both sides are the raw JSON, so the patch has only the paths that were edited.
            let patch = edited.map(|edited| json_patch::diff(&request.object, &edited));
            if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
            }
            if !warnings.is_empty() {
                response["warnings"] =
                    warnings.iter().map(|warning| format!("batchgate: {warning}")).collect();
            }
        }
        Err(denied) => {
            let (code, reason) = match denied {
                Denied::Job(_) => (403, "Forbidden"),
                Denied::Lookup(_) => (500, "InternalError"),
            };
            tracing::info!(
                namespace = request.namespace,
                name = object::name(&request.object),
                "denied: {denied}"
            );
            response["status"] = json!({"code": code, "reason": reason, "message": denied.to_string()});
        }
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
