//! The webhook's certificates: kept in one Secret that all replicas share, and published as the
//! `caBundle` of our webhook configurations.

mod bundle;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_api::{Api, kinds};
use batchgate_model::object::{list, text};
use bundle::Bundle;
use serde_json::{Value, json};

const SECRET: &str = "batchgate-webhook-tls";
const CONFIGURATION: &str = "batchgate";

/// Brings the Secret and the configurations up to date, and returns what to serve with.
///
/// Every write is conditional, so of two replicas that race, one fails and then reads the other's.
pub async fn refresh(api: &Api, namespace: &str) -> Result<Arc<rustls::ServerConfig>> {
    let mut configurations = Vec::new();
    for kind in [kinds::MUTATING_WEBHOOKS, kinds::VALIDATING_WEBHOOKS] {
        configurations
            .extend(api.get(kind, "", CONFIGURATION).await?.map(|configuration| (kind, configuration)));
    }
    let webhooks = configurations.iter().flat_map(|(_, configuration)| list(&configuration["webhooks"]));
    let mut hosts: Vec<_> = webhooks.filter_map(|webhook| host(&webhook["clientConfig"])).collect();
    hosts.sort();
    hosts.dedup();
    ensure!(
        !hosts.is_empty(),
        "no webhook configuration is named {CONFIGURATION}: apply manifests/webhooks.yaml"
    );

    let bundle = stored_bundle(api, namespace, &hosts)
        .await
        .with_context(|| format!("Secret {namespace}/{SECRET}"))?;
    let ca = Value::from(BASE64_STANDARD.encode(&bundle.ca));
    for (kind, mut configuration) in configurations {
        if list(&configuration["webhooks"]).iter().any(|webhook| webhook["clientConfig"]["caBundle"] != ca) {
            for webhook in configuration["webhooks"].as_array_mut().into_iter().flatten() {
                webhook["clientConfig"]["caBundle"] = ca.clone();
            }
            api.store(kind, &configuration).await.context("publishing the CA")?;
            tracing::info!(kind = kind.plural, "published the CA");
        }
    }
    bundle.server_config()
}

async fn stored_bundle(api: &Api, namespace: &str, hosts: &[String]) -> Result<Bundle> {
    let mut secret = api.get(kinds::SECRET, namespace, SECRET).await?.unwrap_or_else(
        || json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "namespace": namespace}}),
    );
    let read = |key: &str| {
        let bytes = BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    };
    let stored = Bundle {
        ca: read("ca.crt"),
        ca_key: read("ca.key"),
        leaf: read("tls.crt"),
        leaf_key: read("tls.key"),
    };
    let bundle = stored.renewed(hosts, time::OffsetDateTime::now_utc())?;
    if bundle != stored {
        let Bundle { ca, ca_key, leaf, leaf_key } = &bundle;
        secret["stringData"] = json!({"ca.crt": ca, "ca.key": ca_key, "tls.crt": leaf, "tls.key": leaf_key});
        api.store(kinds::SECRET, &secret).await?;
        tracing::info!(?hosts, "issued certificates");
    }
    Ok(bundle)
}

/// The name under which the API server will call, so a renamed Service gets a new certificate.
fn host(client_config: &Value) -> Option<String> {
    let service = &client_config["service"];
    if let Some(name) = service["name"].as_str() {
        return Some(format!("{name}.{}.svc", text(&service["namespace"])));
    }
    let url: http::Uri = client_config["url"].as_str()?.parse().ok()?;
    Some(url.host()?.trim_matches(['[', ']']).to_owned())
}
