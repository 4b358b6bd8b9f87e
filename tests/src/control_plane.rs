//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use batchgate_model::names;
use serde_json::json;

use crate::{Client, Process, client::RUNTIME, free_port, tool};

const PROBE: Duration = Duration::from_secs(5);

/// Where the API server is, and how to write a kubeconfig for it.
#[derive(Clone)]
pub struct Access {
    pub folder: PathBuf,
    pub server: String,
}

impl Access {
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn write_kubeconfig(&self, path: &Path, token: &str) {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "clusters": [{"name": "local", "cluster": {"server": self.server, "certificate-authority": self.folder.join("tls.crt")}}],
            "users": [{"name": "local", "user": {"token": Some(token).filter(|token| !token.is_empty())}}],
        });
        fs::write(path, kubeconfig.to_string()).expect("the kubeconfig can be written");
    }

    /// A command that sees this cluster and none of the user's own settings.
    pub fn command(&self, program: &Path, kubeconfig: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.folder)
            .env("KUBECONFIG", kubeconfig);
        command.current_dir(&self.folder);
        command
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }
}

/// Stops in the order of these fields.
pub struct ControlPlane {
    _clients: [Process; 2],
    api_server: Option<Process>,
    api_flags: String,
    _etcd: Process,
}

impl ControlPlane {
    /// From the next restart of the API server.
    pub fn turn_off(&mut self, feature: &str) {
        self.api_flags += &format!(" --feature-gates={feature}=false");
    }

    /// Kills the API server, and returns once another is ready.
    pub fn restart_api_server(&mut self, access: &Access) {
        self.api_server = None;
        self.api_server = Some(api_server(access, &self.api_flags));
    }
}

fn spawn(access: &Access, name: &str, flags: &str) -> Process {
    let other = if name.starts_with("kube-") { std::env::var_os("BATCHGATE_KUBERNETES") } else { None };
    let program =
        other.map_or_else(|| tool(&format!("env/bin/{name}")), |folder| Path::new(&folder).join(name));
    let mut command = access.command(&program, &access.admin_kubeconfig());
    if let Some(percent) = std::env::var_os("GOGC") {
        command.env("GOGC", percent);
    }
    Process::spawn(command.args(flags.split_whitespace()), &access.log(name))
}

fn api_server(access: &Access, flags: &str) -> Process {
    let mut api_server = spawn(access, "kube-apiserver", flags);
    let client = Client::new(&access.admin_kubeconfig());
    // It is ready once it has made its own roles, namespaces and priority classes, and filled its caches.
    api_server.wait_until("the API server", |_| {
        let request = http::Request::get("/readyz").body(Vec::new()).expect("a valid request");
        let answer = async { tokio::time::timeout(PROBE, client.api().client().request_text(request)).await };
        matches!(RUNTIME.block_on(answer), Ok(Ok(_)))
    });
    api_server
}

/// Empties `folder`, and writes new credentials there.
fn prepare(folder: &Path, server: String) -> Access {
    let _ = fs::remove_dir_all(folder);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).expect("the folder can be made");
    let access = Access { folder: folder.to_owned(), server };
    write_credentials(&access);
    access
}

/// For the API server that `kubeconfig` names. The folder's certificate is then only for the peers' webhooks.
pub fn attach(folder: &Path, kubeconfig: &Path) -> Access {
    let mut read = kube::config::Kubeconfig::read_from(kubeconfig).expect("the kubeconfig can be read");
    let access = prepare(
        folder,
        read.clusters.remove(0).cluster.and_then(|cluster| cluster.server).expect("a server"),
    );
    fs::copy(kubeconfig, access.admin_kubeconfig()).expect("the kubeconfig can be copied");
    access
}

/// Returns once the API server is ready.
pub fn start(folder: &Path) -> (Access, ControlPlane) {
    let [etcd_port, peer_port, port] = [(); 3].map(|()| free_port());
    let access = prepare(folder, format!("https://127.0.0.1:{port}"));

    let (clients, peers) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
    let etcd = spawn(&access,
        "etcd",
        &format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients}
             --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        ),
    );
    // WatchList needs a newer etcd than conda-forge has.
    let api_flags = format!(
        "--etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1
             --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.pub
             --service-account-signing-key-file=accounts.key --feature-gates=WatchList=false
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement
             --audit-policy-file=audit.json --audit-log-path=writes.log"
    );
    let api_server = Some(api_server(&access, &api_flags));

    let common = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
    // No node controller: it would evict the pods of a node that sends no heartbeat.
    let controllers = "resourceclaim-controller,garbagecollector,namespace,serviceaccount,resourcequota,job,statefulset,replicaset,clusterrole-aggregation";
    let manager = spawn(&access, "kube-controller-manager", &format!("{common} --controllers={controllers}"));
    let scheduler = spawn(&access, "kube-scheduler", common);
    (access, ControlPlane { _clients: [scheduler, manager], api_server, api_flags, _etcd: etcd })
}

fn write_credentials(access: &Access) {
    let write = |name: &str, text: String| {
        fs::write(access.folder.join(name), text).expect("the file can be written")
    };
    let key = || rcgen::KeyPair::generate().expect("a key");
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])
        .expect("a certificate");
    write("tls.crt", serving.cert.pem());
    write("tls.key", serving.signing_key.serialize_pem());
    let accounts = key();
    write("accounts.key", accounts.serialize_pem());
    write("accounts.pub", accounts.public_key_pem());
    let accounts = ["webhook", "controller"]
        .map(|name| format!("system:serviceaccount:{}:batchgate-{name}", names::HOME));
    let writes =
        json!({"level": "Metadata", "users": accounts, "verbs": ["create", "update", "patch", "delete"]});
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [writes]});
    write("audit.json", policy.to_string());
    let token = BASE64_URL_SAFE_NO_PAD.encode(key().public_key_raw());
    write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
    access.write_kubeconfig(&access.admin_kubeconfig(), &token);
}
