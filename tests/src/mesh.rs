//! Another project's webhook, which adds a sidecar to pods as a service mesh does.

use std::fs;

use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::object::list;
use serde_json::{Value, json};

use crate::{Cluster, client::RUNTIME, eventually, free_port, spark};

/// A pod that has this label, with the value `false`, gets none.
pub const INJECT_LABEL: &str = "mesh.example.com/inject";

fn has_sidecar(pod: &Value) -> bool {
    list(&pod["spec"]["containers"]).iter().any(|container| container["name"] == "mesh")
}

async fn inject(Json(review): Json<Value>) -> Json<Value> {
    let sidecar = json!({"name": "mesh", "image": "simulated", "resources": {"requests": {"cpu": "100m"}}});
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]);
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    if !has_sidecar(&review["request"]["object"]) {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

impl Cluster {
    /// From now on each pod of this namespace gets a sidecar of 100m.
    pub fn add_mesh(&self, namespace: &str) {
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|name| fs::read(self.folder().join(name)).expect("a PEM file"));
        let (port, ca) = (free_port(), BASE64_STANDARD.encode(&certificate));
        let tls =
            RUNTIME.block_on(RustlsConfig::from_pem(certificate, key)).expect("a certificate and its key");
        let server = axum_server::bind_rustls(std::net::SocketAddr::from(([127, 0, 0, 1], port)), tls);
        RUNTIME.spawn(server.serve(Router::new().fallback(inject).into_make_service()));
        self.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": format!("mesh-{namespace}")},
            "webhooks": [{
                "name": "inject.mesh.example.com",
                "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": ca},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "objectSelector": {"matchExpressions": [{"key": INJECT_LABEL, "operator": "NotIn", "values": ["false"]}]},
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        }));
        eventually("the mesh's webhook to be called", || {
            self.try_create(&spark::driver_pod(namespace, "probe"), "&dryRun=All").ok().filter(has_sidecar)
        });
    }
}
