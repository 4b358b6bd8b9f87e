//! A certificate as the webhook serves it, and as the API server checks it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rustls::{
    RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};

#[derive(Clone)]
pub struct Serving {
    pub config: Arc<ServerConfig>,
    /// In seconds since 1970.
    pub expires: i64,
}

impl Serving {
    /// Both in PEM. `chain` starts with the leaf.
    pub(crate) fn new(chain: &str, key: &str) -> Result<Self> {
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).context("no private key")?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates(chain)?, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { config: config.into(), expires: expiry(chain)? })
    }
}

/// Checks `chain` as a client that trusts `ca` and calls `host` would. Returns when it expires.
pub fn verify(ca: &str, chain: &str, host: &str, now: i64) -> Result<i64> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca)?);
    let certificates = certificates(chain)?;
    let (leaf, intermediates) = certificates.split_first().context("no certificate")?;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build()?;
    verifier.verify_server_cert(leaf, intermediates, &ServerName::try_from(host)?, &[], now)?;
    expiry(chain)
}

/// Looks at the first certificate.
pub(crate) fn inspect<T>(
    pem: &str,
    look: impl FnOnce(&x509_parser::certificate::X509Certificate) -> T,
) -> Option<T> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    x509_parser::parse_x509_certificate(&der).ok().map(|(_, certificate)| look(&certificate))
}

pub(crate) fn expiry(pem: &str) -> Result<i64> {
    inspect(pem, |certificate| certificate.validity().not_after.timestamp()).context("no certificate")
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?)
}

#[allow(deprecated, reason = "kube uses ring too, and post-quantum support would need a second provider")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
