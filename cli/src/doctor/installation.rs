//! Checks batchgate's own parts.

use anyhow::{Context, Result};
use batchgate_api::{
    Api,
    kinds::{self, Kind},
};
use batchgate_certs::{SECRET, pem};
use batchgate_model::{
    config::Config,
    names,
    object::{list, text},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{Checked, Finding, Installation};
use crate::config_file::IN_FOLDER;

const OLDEST_KUBERNETES: (u32, u32) = (1, 30);
const CERT_MANAGER_SECRET: &str = "batchgate-webhook-issued";
const CONFIG_MAP: &str = "batchgate-config";
const POLICY_KINDS: [Kind; 2] = [
    Kind::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicies"),
    Kind::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings"),
];
const REINSTALL: &str = "install the chart, or apply install.yaml, again";
const DAY: i64 = 24 * 3600;

pub async fn kubernetes(api: &Api) -> Result<Finding> {
    let version = api
        .send(Ok(http::Request::get("/version").body(Vec::new())?))
        .await
        .context("reaching the cluster")?;
    let version = text(&version["gitVersion"]);
    Ok(match super::backends::version(version) {
        Some(found) if found < OLDEST_KUBERNETES => {
            Finding::error(format!("{version} is too old"), "upgrade to 1.30 or later")
        }
        _ => Finding::ok(version),
    })
}

pub async fn registration(found: &mut Installation<'_>) -> Checked {
    let mut findings = Vec::new();
    for kind in kinds::WEBHOOKS {
        match found.api.get(kind, "", names::CONFIGURATION).await? {
            Some(configuration) => found.webhooks.extend_from_slice(list(&configuration["webhooks"])),
            None => findings.push(Finding::error(
                format!("{}/{} is missing, so jobs skip their queues", kind.plural, names::CONFIGURATION),
                REINSTALL,
            )),
        }
    }
    if let Some(home) =
        found.webhooks.iter().find_map(|webhook| webhook["clientConfig"]["service"]["namespace"].as_str())
    {
        found.home = home.to_owned();
    }
    let fails_open =
        |webhook: &&Value| webhook["failurePolicy"] != "Fail" && !text(&webhook["name"]).contains(".report.");
    if let Some(webhook) = found.webhooks.iter().find(fails_open) {
        let message =
            format!("{} fails open, so jobs skip their queues during an outage", text(&webhook["name"]));
        findings.push(Finding::warning(message, REINSTALL));
    }
    Ok(or_ok(findings, format!("both webhook configurations exist, for namespace {}", found.home)))
}

pub async fn certificate(found: &Installation<'_>) -> Checked {
    let logs = format!(
        "read the log of Deployment {}/batchgate-webhook, or cert-manager's if that issues it",
        found.home
    );
    let now = Timestamp::now().as_second();
    let mut verdict = Err(anyhow::anyhow!("there is no Secret {}/{SECRET}", found.home));
    // After a change of issuer both Secrets exist, and either may be the one in use.
    for name in [CERT_MANAGER_SECRET, SECRET] {
        let Some(secret) =
            found.api.get(kinds::SECRET, &found.home, name).await?.filter(|_| verdict.is_err())
        else {
            continue;
        };
        let verify = |webhook: &Value| {
            let (client, chain) = (&webhook["clientConfig"], pem(&secret["data"]["tls.crt"]));
            anyhow::ensure!(
                !pem(&client["caBundle"]).is_empty(),
                "{} has no caBundle",
                text(&webhook["name"])
            );
            let host = batchgate_certs::host(client).unwrap_or_default();
            batchgate_certs::verify(&pem(&client["caBundle"]), &chain, &host, now)
                .with_context(|| format!("the API server will not accept the certificate in Secret {name}"))
        };
        verdict = found.webhooks.iter().map(verify).collect::<Result<Vec<_>>>();
    }
    Ok(Vec::from_iter(match verdict.map(|ends| ends.first().map(|end| (end - now) / DAY)) {
        _ if found.webhooks.is_empty() => None,
        Ok(days) => days.map(|days| match days {
            ..7 => Finding::warning(format!("it ends in {days} days"), logs),
            _ => Finding::ok(format!("trusted, and good for {days} more days")),
        }),
        Err(error) => Some(Finding::error(format!("{error:#}"), logs)),
    }))
}

pub async fn controller(found: &Installation<'_>) -> Checked {
    let lease = found.api.get(kinds::LEASE, &found.home, names::LEASE).await?.unwrap_or_default();
    let (holder, renewed) = (text(&lease["spec"]["holderIdentity"]), text(&lease["spec"]["renewTime"]));
    let silent_for = Timestamp::now().duration_since(renewed.parse().unwrap_or_default()).as_secs();
    if !holder.is_empty() && silent_for < 30 {
        return Ok(vec![Finding::ok(format!("{holder} leads"))]);
    }
    let fix = format!("see that Deployment {}/batchgate-controller has pods, and read their log", found.home);
    Ok(vec![Finding::error("none leads, so no job is being released", fix)])
}

pub async fn config(found: &mut Installation<'_>) -> Checked {
    let name = format!("ConfigMap {}/{CONFIG_MAP}", found.home);
    let Some(map) = found.api.get(kinds::CONFIG_MAP, &found.home, CONFIG_MAP).await? else {
        return Ok(vec![Finding::error(format!("{name} is missing"), REINSTALL)]);
    };
    let config = match map["data"][IN_FOLDER].as_str() {
        Some(file) => Config::parse(file).map_err(|error| error.to_string()),
        None if map["data"].is_null() => Ok(Config::default()),
        None => Err(format!("it has no key {IN_FOLDER}")),
    };
    Ok(vec![match config {
        Ok(config) => {
            found.config = Some(config);
            Finding::ok(format!("{name} is valid"))
        }
        Err(error) => Finding::error(
            format!("{name}: {error}"),
            "mend it; until then the last good config is in force, and no new pod of batchgate's starts",
        ),
    }])
}

pub async fn policy(found: &Installation<'_>) -> Checked {
    for kind in POLICY_KINDS {
        if found.api.get(kind, "", names::CONFIGURATION).await?.is_none() {
            let message = format!(
                "{}/{} is missing, so users can lift the gate themselves",
                kind.plural,
                names::CONFIGURATION
            );
            return Ok(vec![Finding::warning(message, REINSTALL)]);
        }
    }
    Ok(vec![Finding::ok("only batchgate may lift its gate")])
}

pub fn or_ok(findings: Vec<Finding>, all_is_well: String) -> Vec<Finding> {
    if findings.is_empty() { vec![Finding::ok(all_is_well)] } else { findings }
}
