//! The AdmissionReview envelope.

use axum::Json;
use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::{fault::Refusal, job::Plan, object};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::metrics::Outcome;

#[derive(Deserialize)]
struct Review<R> {
    request: R,
}

#[derive(Deserialize)]
struct Envelope {
    uid: String,
}

#[derive(Default, Deserialize)]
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
    /// Whether the namespace is in report mode.
    #[serde(skip)]
    pub only_reports: bool,
}

impl Request {
    /// With false if its objects are nested too deeply, in which case it has none.
    pub fn parse(body: &[u8]) -> Result<(Self, bool), String> {
        let error = match serde_json::from_slice(body) {
            Ok(Review { request }) => return Ok((request, true)),
            Err(error) => error,
        };
        match serde_json::from_slice(body) {
            Ok(Review { request: Envelope { uid } }) if error.to_string().starts_with("recursion limit") => {
                Ok((Self { uid, ..Self::default() }, false))
            }
            // serde's own message would repeat the value.
            _ => Err(format!(
                "this is not an AdmissionReview: see line {}, column {}",
                error.line(),
                error.column()
            )),
        }
    }
}

#[derive(Debug, Default)]
pub struct Allowed {
    /// The object as it should be stored, if that differs.
    pub edited: Option<Value>,
    pub warnings: Vec<String>,
    /// Set on the one object from which a job is sized.
    pub plan: Option<Box<Plan>>,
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
    #[error("the object is nested more than 120 levels deep, which is more than batchgate reads")]
    TooDeep,
}

pub type Verdict = Result<Allowed, Denied>;

pub fn respond(request: &Request, verdict: Verdict) -> (Outcome, Json<Value>) {
    let mut response = json!({"uid": request.uid, "allowed": verdict.is_ok()});
    let mut outcome = Outcome::Allowed;
    match verdict {
        Ok(Allowed { edited, warnings, .. }) => {
            // Both sides are the raw JSON, so the patch has only the paths that were edited.
            let patch = edited.map(|edited| json_patch::diff(&request.object, &edited));
            if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
                outcome = Outcome::Patched;
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
            }
            if !warnings.is_empty() {
                response["warnings"] =
                    warnings.iter().map(|warning| format!("batchgate: {warning}")).collect();
            }
        }
        Err(denied) => {
            let (code, reason);
            (outcome, code, reason) = match denied {
                Denied::Job(_) | Denied::TooDeep => (Outcome::Refused, 403, "Forbidden"),
                Denied::Lookup(_) => (Outcome::Failed, 500, "InternalError"),
            };
            tracing::info!(
                namespace = request.namespace,
                name = object::name(&request.object),
                "denied: {denied}"
            );
            response["status"] = json!({"code": code, "reason": reason, "message": denied.to_string()});
        }
    }
    (
        outcome,
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})),
    )
}
