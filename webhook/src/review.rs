//! The AdmissionReview envelope.

use axum::Json;
use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::{fault::Refusal, object, policy::Plan};
use json_patch::Patch;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{metrics::Outcome, skim};

#[derive(Deserialize)]
struct Review {
    request: Envelope,
}

#[derive(Deserialize)]
struct Envelope {
    uid: String,
}

#[derive(Default)]
pub struct Request {
    uid: String,
    pub namespace: String,
    pub object: Value,
    pub old_object: Value,
    pub dry_run: bool,
    /// Whether the namespace is in report mode.
    pub only_reports: bool,
}

impl Request {
    /// With false if its objects are nested too deeply, in which case it has none.
    pub fn parse(body: &[u8], unread: &[&str]) -> Result<(Self, bool), String> {
        let error = match skim::parse(body, unread) {
            Ok(mut review) if review["request"]["uid"].is_string() => {
                return Ok((Self::read(&mut review["request"]), true));
            }
            Ok(_) => return Err("this is not an AdmissionReview: it has no request.uid".to_owned()),
            Err(error) => error,
        };
        match serde_json::from_slice(body) {
            Ok(Review { request: Envelope { uid } }) if error.to_string().starts_with("recursion limit") => {
                Ok((Self { uid, ..Self::default() }, false))
            }
            _ => Err(format!("this is not an AdmissionReview: {error}")),
        }
    }

    fn read(request: &mut Value) -> Self {
        let mut take = |key| request.get_mut(key).map(Value::take).unwrap_or_default();
        Self {
            uid: object::text(&take("uid")).to_owned(),
            namespace: object::text(&take("namespace")).to_owned(),
            object: take("object"),
            old_object: take("oldObject"),
            dry_run: take("dryRun") == true,
            only_reports: false,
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

/// Both sides are the raw JSON, so the patch has only the paths that were edited.
pub fn patch(request: &Request, verdict: &Verdict) -> Patch {
    let edited = verdict.as_ref().ok().and_then(|allowed| allowed.edited.as_ref());
    edited.map(|edited| json_patch::diff(&request.object, edited)).unwrap_or_default()
}

pub fn respond(request: &Request, verdict: Verdict, patch: &Patch) -> (Outcome, Json<Value>) {
    let mut response = json!({"uid": request.uid, "allowed": verdict.is_ok()});
    let mut outcome = Outcome::Allowed;
    match verdict {
        Ok(Allowed { warnings, .. }) => {
            if !patch.is_empty() {
                outcome = Outcome::Patched;
                response["patchType"] = "JSONPatch".into();
                response["patch"] =
                    BASE64_STANDARD.encode(serde_json::to_vec(patch).expect("a patch is JSON")).into();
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
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["response"] = response;
    (outcome, Json(review))
}
