//! Certificates and restarts, with two replicas behind the Service.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_certs::{SECRET, pem_in};
use batchgate_model::names;
use batchgate_tests::{Cluster, Component, eventually, https::Connection, kinds, stays};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

#[test]
fn a_ca_rotation_and_a_rolling_restart_fail_no_admission_and_a_blanked_bundle_is_repaired() {
    let cluster = Cluster::start("e2e-rotation");
    cluster.run_pod(Component::Webhook, "webhook-b");
    let secret = || cluster.get(kinds::SECRET, names::HOME, SECRET);
    let old_ca = cluster.ca_bundle();
    let rotate_and_roll = || {
        cluster.delete(&secret().unwrap());
        let both = eventually("a new CA", || Some(pem_in(&secret()?, "ca.crt")));
        let new_ca = both.strip_suffix(&old_ca).expect("the old CA is still trusted");
        for replica in cluster.replicas(Component::Webhook) {
            eventually("a certificate of the new CA", || Connection::open(replica.port, new_ca).ok());
        }
        for old in cluster.replicas(Component::Webhook) {
            cluster.run_pod(Component::Webhook, &format!("{}-new", old.name));
            let mut old = cluster.take(&old);
            old.terminate();
            assert_eq!(eventually("the old pod to end", || old.exit_code()), 0);
        }
        eventually("the old CA to go", || (cluster.ca_bundle() == new_ca).then_some(()));
        stays("it has gone", || cluster.ca_bundle() == new_ca);
    };
    assert_eq!(cluster.failures_during(rotate_and_roll), [] as [String; 0]);
    assert!(
        cluster
            .replicas(Component::Webhook)
            .iter()
            .all(|replica| replica.metric("batchgate_reviews_total") > 0.0)
    );

    cluster.point_at_the_service(None);
    eventually("the repair", || (cluster.ca_bundle() == pem_in(&secret()?, "ca.crt")).then_some(()));
    cluster.wait_until_the_webhook_is_called();
}

/// This test plays cert-manager, with an intermediate CA as a company's issuer would have.
#[test]
fn a_mounted_certificate_is_served_and_reloaded_and_a_broken_one_is_passed_over() {
    let cluster = Cluster::bare("e2e-mounted");
    let chart = crate::install::manifest("chart");
    let rendered = cluster.helm(&[
        "template",
        &chart,
        "--namespace",
        names::HOME,
        "--no-hooks",
        "--set",
        "certManager.enabled=true",
    ]);
    let ours: Vec<_> =
        rendered.split("\n---\n").filter(|object| !object.contains("apiVersion: cert-manager.io")).collect();
    fs::write(cluster.folder().join("install.yaml"), ours.join("\n---\n")).unwrap();
    cluster.kubectl(&["create", "namespace", names::HOME]);
    cluster.kubectl(&["apply", "-f", "install.yaml"]);

    let folder = cluster.folder().join("certificates");
    fs::create_dir(&folder).unwrap();
    let issue = || {
        let ca = |name: &str| {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let root = CertifiedIssuer::self_signed(ca("root"), KeyPair::generate().unwrap()).unwrap();
        let middle = CertifiedIssuer::signed_by(ca("middle"), KeyPair::generate().unwrap(), &root).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &middle).unwrap();
        fs::write(folder.join("tls.crt"), leaf.pem() + &middle.pem()).unwrap();
        fs::write(folder.join("tls.key"), key.serialize_pem()).unwrap();
        root.pem()
    };
    cluster.point_at_the_service(Some(&BASE64_STANDARD.encode(issue())));
    let replica = cluster.run(Component::Webhook);
    let renewed = issue();
    eventually("the new certificate", || Connection::open(replica.port, &renewed).ok());
    fs::write(folder.join("tls.key"), "junk").unwrap();
    eventually("the complaint", || cluster.log_of(&replica.name).contains("no private key").then_some(()));
    stays("the last good one is served", || Connection::open(replica.port, &renewed).is_ok());
    assert_eq!(cluster.list(kinds::SECRET, names::HOME).len(), 0);
}
