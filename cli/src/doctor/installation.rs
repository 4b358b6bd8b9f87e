//! Checks batchgate's own parts.

use anyhow::{Context, Result};
use batchgate_api::Api;
use batchgate_certs::{SECRET, pem, pem_in};
use batchgate_model::{
    apis::{self, ApiKind},
    config::Config,
    names,
    object::{
        self,
        webhooks::{Webhook, webhooks},
    },
};
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::version::Info, jiff::Timestamp};

use super::{Checked, Finding, Installation};
use crate::config_file::{CONFIG_MAP, IN_FOLDER};

const OLDEST_KUBERNETES: (u32, u32) = (1, 30);
const CERT_MANAGER_SECRET: &str = "batchgate-webhook-issued";
const POLICY_KINDS: [ApiKind; 2] = [
    ApiKind::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicies"),
    ApiKind::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings"),
];
const REINSTALL: &str = "install the chart, or apply install.yaml, again";
const DAY: i64 = 24 * 3600;

/// The major and minor of `v1.34.3-eks` or the like.
pub fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

pub async fn kubernetes(api: &Api) -> Result<Finding> {
    let answer = api
        .send(Ok(http::Request::get("/version").body(Vec::new())?))
        .await
        .context("reaching the cluster")?;
    let running = object::read::<Info>(&answer).git_version;
    Ok(match version(&running) {
        Some(found) if found < OLDEST_KUBERNETES => {
            Finding::error(format!("{running} is too old"), "upgrade to 1.30 or later")
        }
        _ => Finding::ok(running),
    })
}

pub async fn registration(found: &mut Installation<'_>) -> Checked {
    let mut findings = Vec::new();
    for kind in apis::WEBHOOKS {
        match found.api.get(kind, "", names::CONFIGURATION).await? {
            Some(configuration) => found.webhooks.extend(webhooks(&configuration)),
            None => findings.push(Finding::error(
                format!("{}/{} is missing, so jobs skip their queues", kind.plural, names::CONFIGURATION),
                REINSTALL,
            )),
        }
    }
    found.home = object::webhooks::namespace(&found.webhooks).unwrap_or(names::HOME.to_owned());
    let may_fail_open = |name: &str| {
        let optional = ["parked-jobs.", "placeholders.", "executor-resizes."];
        name.contains(".report.") || optional.iter().any(|entry| name.starts_with(entry))
    };
    let fails_open = |webhook: &&Webhook| webhook.failure_policy != "Fail" && !may_fail_open(&webhook.name);
    if let Some(webhook) = found.webhooks.iter().find(fails_open) {
        let message = format!("{} fails open, so jobs skip their queues during an outage", webhook.name);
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
        let Some(secret) = found.api.get(apis::SECRET, &found.home, name).await? else { continue };
        let verify = |webhook: &Webhook| {
            let client = &webhook.client_config;
            let chain = pem_in(&secret, "tls.crt");
            anyhow::ensure!(!pem(&client.ca_bundle).is_empty(), "{} has no caBundle", webhook.name);
            let host = batchgate_certs::host(client).unwrap_or_default();
            batchgate_certs::verify(&pem(&client.ca_bundle), &chain, &host, now)
                .with_context(|| format!("the API server will not accept the certificate in Secret {name}"))
        };
        verdict = found.webhooks.iter().map(verify).collect::<Result<Vec<_>>>();
        if verdict.is_ok() {
            break;
        }
    }
    if found.webhooks.is_empty() {
        return Ok(Vec::new());
    }
    Ok(Vec::from_iter(match verdict.map(|ends| ends.first().map(|end| (end - now) / DAY)) {
        Ok(days) => days.map(|days| match days {
            ..7 => Finding::warning(format!("it ends in {days} days"), logs),
            _ => Finding::ok(format!("trusted, and good for {days} more days")),
        }),
        Err(error) => Some(Finding::error(format!("{error:#}"), logs)),
    }))
}

pub async fn controller(found: &Installation<'_>) -> Checked {
    let lease = found.api.get(apis::LEASE, &found.home, names::LEASE).await?.unwrap_or_default();
    let LeaseSpec { holder_identity, renew_time, .. } = object::read(object::spec(&lease));
    let holder = holder_identity.unwrap_or_default();
    let silent_for =
        Timestamp::now().duration_since(renew_time.map(|time| time.0).unwrap_or_default()).as_secs();
    if !holder.is_empty() && silent_for < 30 {
        return Ok(vec![Finding::ok(format!("{holder} leads"))]);
    }
    let fix = format!("see that Deployment {}/batchgate-controller has pods, and read their log", found.home);
    Ok(vec![Finding::error("none leads, so no job is being released", fix)])
}

pub async fn config(found: &mut Installation<'_>) -> Checked {
    let name = format!("ConfigMap {}/{CONFIG_MAP}", found.home);
    let Some(map) = found.api.get(apis::CONFIG_MAP, &found.home, CONFIG_MAP).await? else {
        return Ok(vec![Finding::error(format!("{name} is missing"), REINSTALL)]);
    };
    let config = match object::data(&map, IN_FOLDER) {
        Some(file) => Config::parse(file).map_err(|error| error.to_string()),
        None if object::entries(&map).is_empty() => Ok(Config::default()),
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
    for (suffix, otherwise) in [
        ("", "users can lift the gate themselves"),
        ("-dry-runs", "the controller's account can create any pod"),
        ("-resize", "a running pod can grow past its reservation"),
        ("-spares", "Kueue can evict a job for a spare executor"),
    ] {
        let name = format!("{}{suffix}", names::CONFIGURATION);
        for kind in POLICY_KINDS {
            if found.api.get(kind, "", &name).await?.is_none() {
                let message = format!("{}/{name} is missing, so {otherwise}", kind.plural);
                return Ok(vec![Finding::warning(message, REINSTALL)]);
            }
        }
    }
    Ok(vec![Finding::ok("only batchgate may lift its gate")])
}

pub fn or_ok(findings: Vec<Finding>, all_is_well: String) -> Vec<Finding> {
    if findings.is_empty() { vec![Finding::ok(all_is_well)] } else { findings }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_a_tag() {
        let read = ["v1.34.3-eks-1", "1.9", "latest", "5000/scheduler"].map(version);
        assert_eq!(read, [Some((1, 34)), Some((1, 9)), None, None]);
    }
}
