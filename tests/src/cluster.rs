//! The whole local cluster, with batchgate under its shipped RBAC and webhook configurations.

use std::{
    collections::HashMap,
    fs,
    net::TcpStream,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Mutex,
};

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{names, object::text};
use serde_json::{Value, json};

use crate::{
    Client, Process,
    control_plane::{self, Access},
    eventually,
    node::{self, Node},
    process::free_port,
    repository, tool,
};

const SYSTEM: &str = "batchgate-system";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Component {
    Webhook,
    Controller,
}

/// Everything stops when this is dropped, in the order of these fields.
pub struct Cluster {
    _node: Node,
    pub(crate) peers: Mutex<Vec<Process>>,
    batchgate: Mutex<HashMap<Component, Process>>,
    _control_plane: Vec<Process>,
    client: Client,
    pub(crate) access: Access,
    webhook_port: u16,
    config: Mutex<Value>,
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Cluster {
    /// Keeps its files and logs in `target/FOLDER`.
    pub fn start(folder: &str) -> Self {
        let (access, control_plane) = control_plane::start(&repository().join("target").join(folder));
        let client = Client::new(&access.admin_kubeconfig());
        let cluster = Self {
            _node: Node::start(&client, &access),
            peers: Mutex::default(),
            batchgate: Mutex::default(),
            _control_plane: control_plane,
            client,
            access,
            webhook_port: free_port(),
            config: Mutex::new(json!({"version": 1})),
        };
        cluster.set_capacity("default", &json!({}));
        cluster.install_manifests();
        cluster.run(Component::Controller);
        cluster.run(Component::Webhook);
        cluster
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.access.admin_kubeconfig()
    }

    pub fn folder(&self) -> &Path {
        &self.access.folder
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join("batchgate.yaml")
    }

    pub fn set_capacity(&self, queue: &str, capacity: &Value) {
        self.configure("queues", queue, json!({"capacity": capacity}));
    }

    /// Adds or changes one entry of the config file, which it swaps as the kubelet would.
    pub fn configure(&self, section: &str, name: &str, entry: Value) {
        let mut config = self.config.lock().expect("no test panics here");
        config[section][name] = entry;
        let draft = self.folder().join("batchgate.draft");
        fs::write(&draft, format!("{config:#}\n")).expect("the draft can be written");
        fs::rename(draft, self.config_file()).expect("the config can be replaced");
    }

    /// A namespace with these labels, and an account `spark` that may do what a driver does.
    pub fn namespace(&self, name: &str, labels: &Value) -> Value {
        let namespace = self.create(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}),
        );
        let metadata = json!({"name": "spark", "namespace": name});
        self.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        self.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "ServiceAccount", "name": "spark", "namespace": name}],
        }));
        eventually("the default account", || self.get(Kind::new("v1", "serviceaccounts"), name, "default"));
        namespace
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let output =
            self.access.command(&tool("env/bin/kubectl"), &self.kubeconfig()).args(arguments).output();
        let output = output.expect("kubectl starts");
        assert!(
            output.status.success(),
            "kubectl {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// What a Spark pod's process has printed.
    pub fn pod_log(&self, namespace: &str, pod: &str) -> String {
        fs::read_to_string(node::pod_log(&self.access, namespace, pod)).unwrap_or_default()
    }

    /// Makes the node this small.
    pub fn set_node_cpu(&self, cpu: u32) {
        let node = self.get(Kind::new("v1", "nodes"), "", node::NAME).expect("the node");
        self.set_status(&node, &json!({"allocatable": {"cpu": cpu.to_string()}}));
    }

    /// With SIGKILL.
    pub fn kill(&self, component: Component) {
        self.batchgate.lock().expect("no test panics here").remove(&component);
    }

    pub fn run(&self, component: Component) {
        let name = format!("{component:?}").to_lowercase();
        let kubeconfig = self.folder().join(format!("{name}.kubeconfig"));
        let token = self.token(SYSTEM, &format!("batchgate-{name}")).expect("the shipped account exists");
        self.access.write_kubeconfig(&kubeconfig, &token);
        let mut command = self.access.command(&binary(), &kubeconfig);
        command.arg(&name).arg("--config").arg(self.config_file());
        if component == Component::Webhook {
            command.arg(format!("--listen=127.0.0.1:{}", self.webhook_port));
        }
        let mut process = Process::spawn(&mut command, &self.access.log(&name));
        if component == Component::Webhook {
            process
                .wait_until("the webhook", |_| TcpStream::connect(("127.0.0.1", self.webhook_port)).is_ok());
            self.wait_until_the_webhook_is_called();
        }
        self.batchgate.lock().expect("no test panics here").insert(component, process);
    }

    fn install_manifests(&self) {
        self.kubectl(&[
            "apply",
            "--warnings-as-errors",
            "-f",
            &repository().join("manifests/install.yaml").to_string_lossy(),
        ]);
        for kind in [kinds::MUTATING_WEBHOOKS, kinds::VALIDATING_WEBHOOKS] {
            let mut configuration = self.get(kind, "", "batchgate").expect("a shipped configuration");
            point_at_loopback(&mut configuration, self.webhook_port, None);
            self.merge(&configuration, &configuration);
        }
    }

    /// The API server takes a moment to pick up a configuration and its CA.
    fn wait_until_the_webhook_is_called(&self) {
        if self.get(kinds::NAMESPACE, "", "probe").is_none() {
            self.namespace("probe", &json!({names::BACKEND: "builtin"}));
        }
        let driver = crate::spark::driver_pod("probe", "probe");
        eventually("the API server to call the webhook", || {
            self.try_create(&driver, "&dryRun=All")
                .ok()
                .filter(|pod| pod["metadata"]["labels"][names::GANG].is_string())
        });
    }
}

pub(crate) fn point_at_loopback(configuration: &mut Value, port: u16, ca: Option<&str>) {
    for webhook in configuration["webhooks"].as_array_mut().expect("a list") {
        let path = text(&webhook["clientConfig"]["service"]["path"]);
        webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": ca});
    }
}

pub fn binary() -> PathBuf {
    let path = repository().join("target/debug/batchgate");
    assert!(path.exists(), "{} is missing: run `make build`", path.display());
    path
}
