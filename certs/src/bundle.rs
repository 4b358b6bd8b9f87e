//! A CA and the serving certificate that it signs, and when each needs to be issued again.

use std::sync::Arc;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use time::{Duration, OffsetDateTime};

const CA_LIFE: Duration = Duration::days(3650);
const LEAF_LIFE: Duration = Duration::days(365);
const RENEW_BEFORE: Duration = Duration::days(120);
/// The API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::hours(1);

/// All in PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    /// The CA that signs, followed by the one it replaced, which clients must still trust.
    pub ca: String,
    pub ca_key: String,
    pub leaf: String,
    pub leaf_key: String,
}

impl Bundle {
    /// This bundle, with whatever is missing, broken, ageing or misnamed issued again.
    ///
    /// A new CA signs nothing until the next call, by which time it has been published.
    pub fn renewed(&self, hosts: &[String], now: OffsetDateTime) -> Result<Self> {
        let mut next = self.clone();
        let serves = self.serves(hosts, now + RENEW_BEFORE);
        if self.issuer().is_none() || !lasts(&self.ca, now + LEAF_LIFE) {
            let key = KeyPair::generate()?;
            let mut params = params(&[], &format!("batchgate CA {}", now.date()), now, CA_LIFE)?;
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            let replaced = self.ca.split_inclusive("-----END CERTIFICATE-----\n").next().filter(|_| serves);
            next.ca = params.self_signed(&key)?.pem() + replaced.unwrap_or_default();
            next.ca_key = key.serialize_pem();
        }
        if !serves || (next.ca == self.ca && !self.signed_by_ca()) {
            let key = KeyPair::generate()?;
            let mut params = params(hosts, "batchgate webhook", now, LEAF_LIFE)?;
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            next.leaf = params.signed_by(&key, &next.issuer().context("the new CA cannot be read")?)?.pem();
            next.leaf_key = key.serialize_pem();
        }
        Ok(next)
    }

    pub fn server_config(&self) -> Result<Arc<ServerConfig>> {
        let leaf = CertificateDer::from_pem_slice(self.leaf.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.leaf_key.as_bytes())?;
        #[allow(
            deprecated,
            reason = "kube uses ring too, and post-quantum support would need a second provider"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf], key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    fn issuer(&self) -> Option<Issuer<'static, KeyPair>> {
        let key = KeyPair::from_pem(&self.ca_key).ok()?;
        let matches =
            inspect(&self.ca, |ca| *ca.public_key().subject_public_key.data == *key.public_key_raw())?;
        Issuer::from_ca_cert_pem(&self.ca, key).ok().filter(|_| matches)
    }

    fn signed_by_ca(&self) -> bool {
        let signed = inspect(&self.leaf, |leaf| {
            inspect(&self.ca, |ca| leaf.verify_signature(Some(ca.public_key())).is_ok())
        });
        signed.flatten() == Some(true)
    }

    fn serves(&self, hosts: &[String], until: OffsetDateTime) -> bool {
        let names = |host: &String| {
            let leaf = CertificateDer::from_pem_slice(self.leaf.as_bytes()).ok()?;
            let leaf = rustls::server::ParsedCertificate::try_from(&leaf).ok()?;
            rustls::client::verify_server_name(&leaf, &ServerName::try_from(host.as_str()).ok()?).ok()
        };
        lasts(&self.leaf, until)
            && self.server_config().is_ok()
            && hosts.iter().all(|host| names(host).is_some())
    }
}

fn params(hosts: &[String], name: &str, now: OffsetDateTime, life: Duration) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = now - CLOCK_SKEW;
    params.not_after = now + life;
    Ok(params)
}

fn inspect<T>(pem: &str, look: impl FnOnce(&x509_parser::certificate::X509Certificate) -> T) -> Option<T> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    x509_parser::parse_x509_certificate(&der).ok().map(|(_, certificate)| look(&certificate))
}

fn lasts(pem: &str, until: OffsetDateTime) -> bool {
    inspect(pem, |certificate| certificate.validity().not_after.timestamp() > until.unix_timestamp())
        == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(day: i64) -> OffsetDateTime {
        OffsetDateTime::UNIX_EPOCH + Duration::days(20_000 + day)
    }

    fn renew(bundle: &Bundle, host: &str, on: i64) -> Bundle {
        bundle.renewed(&[host.to_owned()], day(on)).unwrap()
    }

    #[test]
    fn a_good_bundle_is_left_alone() {
        for host in ["hook.system.svc", "127.0.0.1"] {
            let first = renew(&Bundle::default(), host, 0);
            assert!(first.signed_by_ca() && renew(&first, host, 200) == first);
        }
    }

    #[test]
    fn an_ageing_misnamed_or_broken_leaf_is_issued_again_under_the_same_ca() {
        let first = renew(&Bundle::default(), "a.svc", 0);
        let broken = Bundle { leaf_key: "junk".into(), ..first.clone() };
        for (next, host) in [
            (renew(&first, "a.svc", 300), "a.svc"),
            (renew(&first, "b.svc", 1), "b.svc"),
            (renew(&broken, "a.svc", 1), "a.svc"),
        ] {
            assert!(next.ca == first.ca && next.leaf != first.leaf);
            assert!(next.serves(&[host.to_owned()], day(300)));
        }
    }

    #[test]
    fn a_new_ca_is_published_beside_the_old_before_it_signs() {
        let old = renew(&renew(&Bundle::default(), "a.svc", 0), "a.svc", 3200);
        let overlap = renew(&old, "a.svc", 3300);
        assert!(overlap.ca != old.ca && overlap.ca.ends_with(&old.ca) && overlap.leaf == old.leaf);
        let new = renew(&overlap, "a.svc", 3300);
        assert!(new.ca == overlap.ca && new.leaf != old.leaf && new.signed_by_ca());
    }
}
