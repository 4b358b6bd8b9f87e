//! The real Kueue, Volcano and operators, from the folder that `$BATCHGATE_PEERS` names.
//!
//! Each runs with the configuration and webhooks that its release ships, changed only as far as
//! running on loopback needs.

use std::{fs, net::TcpStream, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use batchgate_model::{
    object::{self, text},
    queue::{Backend, volcano},
    yaml,
};
use serde_json::{Value, json};

use crate::{
    Cluster, Process, eventually, free_port,
    kinds::{self, Kind},
    repository, spark, tool,
};

const KUEUE: [&str; 2] = ["bin/kueue", "src/kueue/config/components"];
const VOLCANO: [&str; 4] =
    ["bin/vc-scheduler", "bin/vc-controller-manager", "bin/vc-webhook-manager", "src/volcano/installer"];
const SPARK_OPERATOR: [&str; 2] = ["bin/spark-operator", "src/spark-operator/config"];
const KUBERAY: [&str; 2] = ["bin/kuberay-operator", "src/kuberay/ray-operator/config"];
const APACHE: [&str; 2] =
    ["lib/apache-spark-operator", "src/apache/build-tools/helm/spark-kubernetes-operator/crds"];

/// Fails with the names of all that are missing.
pub(crate) fn find<const N: usize>(paths: [&str; N]) -> [PathBuf; N] {
    let root = std::env::var_os("BATCHGATE_PEERS").map(|root| repository().join(root));
    let missing: Vec<_> =
        paths.iter().filter(|path| root.as_ref().is_none_or(|root| !root.join(path).exists())).collect();
    assert!(
        missing.is_empty(),
        "$BATCHGATE_PEERS must name a folder that has {missing:?}: see CONTRIBUTING.md"
    );
    paths.map(|path| root.clone().unwrap_or_default().join(path))
}

fn has(paths: &[&str]) -> bool {
    std::env::var_os("BATCHGATE_PEERS")
        .is_some_and(|root| paths.iter().all(|path| repository().join(&root).join(path).exists()))
}

pub fn has_kueue() -> bool {
    has(&KUEUE)
}

pub fn has_kuberay() -> bool {
    has(&KUBERAY)
}

/// The `BACKEND` of `make demo` and `make cluster`.
pub fn chosen_backend() -> Backend {
    let name = std::env::var("BACKEND").unwrap_or_else(|_| "builtin".to_owned());
    name.parse().unwrap_or_else(|_| panic!("BACKEND is {name:?}: use kueue, volcano or builtin"))
}

pub(crate) fn require_only_loopback(program: &str) {
    let interfaces = fs::read_to_string("/proc/self/net/route").unwrap_or_default().lines().skip(1).count();
    assert_eq!(interfaces, 0, "{program} listens on every address: run this through `make interop`");
}

fn read(file: &PathBuf) -> Vec<Value> {
    yaml::documents(&fs::read_to_string(file).expect("the release has this file")).expect("valid YAML")
}

impl Cluster {
    pub fn run_backend(&self, backend: Backend) {
        match backend {
            Backend::Kueue => _ = self.run_kueue(|_| {}),
            Backend::Volcano => self.run_volcano(),
            Backend::Builtin => {}
        }
    }

    /// Start the operators first: Kueue looks for their kinds as it starts.
    /// Returns its process id and its webhook's port.
    pub fn run_kueue(&self, configure: impl FnOnce(&mut Value)) -> (u32, u16) {
        let [program, shipped] = find(KUEUE);
        self.create_crds(&shipped.join("crd/bases"));
        let port = free_port();
        let mut config = read(&shipped.join("manager/controller_manager_config.yaml")).remove(0);
        config["webhook"] = json!({"host": "127.0.0.1", "port": port, "certDir": self.folder()});
        config["health"]["healthProbeBindAddress"] = "0".into();
        config["metrics"]["bindAddress"] = "0".into();
        config["leaderElection"]["leaderElect"] = false.into();
        config["internalCertManagement"]["enable"] = false.into();
        config["featureGates"]["VisibilityOnDemand"] = false.into();
        configure(&mut config);
        fs::write(self.folder().join("kueue.yaml"), config.to_string()).expect("the config can be written");

        // Kueue insists on a certificate at a fixed path, so it gets an /etc of its own.
        let script = "mount -t tmpfs tmpfs /etc && mkdir -p /etc/kueue/metrics/certs && \
                      cp tls.crt tls.key /etc/kueue/metrics/certs && exec \"$0\" --config=kueue.yaml";
        let mut command = self.peer("unshare".into());
        let pid = self.keep(
            "kueue",
            command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(program),
            Some(port),
        );
        self.register(read(&shipped.join("webhook/manifests.yaml")), port, "tls.crt", |name| {
            format!("kueue-{name}")
        });
        (pid, port)
    }

    pub fn run_volcano(&self) {
        let [scheduler, controllers, webhooks, shipped] = find(VOLCANO);
        self.create_crds(&shipped.join("helm/chart/volcano/crd/bases"));
        self.create_crds(&shipped.join("helm/chart/volcano/charts/jobflow/crd/bases"));
        let port = free_port();
        let chart = read(&shipped.join("helm/chart/volcano/values.yaml")).remove(0);
        self.register(read(&shipped.join("volcano-development.yaml")), port, "tls.crt", str::to_owned);
        let flags = format!(
            "--kubeconfig=kubeconfig --listen-address=127.0.0.1 --port={port} --webhook-url=https://127.0.0.1:{port} \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --ca-cert-file=tls.crt --enabled-admission={}",
            text(&chart["custom"]["enabled_admissions"]),
        );
        self.keep("volcano-webhooks", self.peer(webhooks).args(flags.split_whitespace()), Some(port));

        let common = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--listen-address=127.0.0.1:0"];
        self.keep("volcano-controllers", self.peer(controllers).args(common), None);
        let conf = shipped.join("helm/chart/volcano/config/volcano-scheduler.conf");
        self.keep(
            "volcano-scheduler",
            self.peer(scheduler).args(common).args(["--cache-dumper=false", "--scheduler-conf"]).arg(conf),
            None,
        );
        eventually("Volcano's default queue", || self.get(kinds::VOLCANO_QUEUE, "", "default"));
    }

    pub fn run_spark_operator(&self, flags: &[&str]) {
        let [program, shipped] = find(SPARK_OPERATOR);
        require_only_loopback("spark-operator's webhook");
        self.create_crds(&shipped.join("crd/bases"));
        let port = free_port();
        let mut configurations = read(&shipped.join("webhook/manifests.yaml"));
        // The chart adds this selector. The operator's default of one namespace is widened to all.
        configurations[0]["webhooks"][0]["objectSelector"] =
            json!({"matchLabels": {"sparkoperator.k8s.io/launched-by-spark-operator": "true"}});
        // It serves with the certificate in its Secret, and reads only an RSA key in PKCS #1.
        for arguments in [
            "genrsa -traditional -out rsa.key 2048",
            "req -x509 -key rsa.key -out rsa.crt -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1",
        ] {
            assert!(
                self.peer(tool("env/bin/openssl"))
                    .args(arguments.split(' '))
                    .output()
                    .expect("openssl runs")
                    .status
                    .success()
            );
        }
        self.register(configurations, port, "rsa.crt", |_| "spark-operator-webhook".to_owned());
        let [certificate, key] = ["rsa.crt", "rsa.key"]
            .map(|name| fs::read_to_string(self.folder().join(name)).expect("a PEM file"));
        self.create(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "spark-operator-webhook-certs", "namespace": "default"},
            "stringData": {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key},
        }));
        let webhook = format!(
            "webhook start --enable-cert-manager --webhook-port={port} --webhook-secret-namespace=default \
             --webhook-cert-dir=spark-operator-certs --health-probe-bind-address=0"
        );
        self.keep(
            "spark-operator-webhook",
            self.peer(program.clone()).args(webhook.split_whitespace()),
            Some(port),
        );

        let mut controller = spark::command(&self.access, &program, &self.kubeconfig());
        let api_port = self.access.server.rsplit(':').next().expect("a port");
        controller.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", api_port);
        self.keep(
            "spark-operator",
            controller.args(["controller", "start", "--health-probe-bind-address=0"]).args(flags),
            None,
        );
    }

    pub fn run_apache_operator(&self, namespaces: &[&str]) {
        let [jars, crds] = find(APACHE);
        require_only_loopback("Apache's Spark operator");
        self.create_crds(&crds);
        let port = free_port();
        let mut java = spark::command(&self.access, &tool("env/bin/java"), &self.kubeconfig());
        java.arg(format!("-Dspark.kubernetes.operator.watchedNamespaces={}", namespaces.join(",")));
        java.arg(format!("-Dspark.kubernetes.operator.health.probePort={port}"));
        java.arg("-cp").arg(jars.join("*")).arg("org.apache.spark.k8s.operator.SparkOperator");
        self.keep("apache-operator", &mut java, Some(port));
    }

    pub fn run_kuberay(&self, flags: &[&str]) {
        let [program, shipped] = find(KUBERAY);
        self.create_crds(&shipped.join("crd/bases"));
        let quiet =
            ["--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=127.0.0.1:0"];
        self.keep("kuberay", self.peer(program).args(quiet).args(flags), None);
    }

    /// A kind of Kueue's, in the newest version that is served.
    pub fn kueue_kind(&self, plural: &'static str) -> Kind {
        let served =
            kinds::WORKLOADS.into_iter().find(|kind| self.send("GET", &kind.path(""), &Value::Null).is_ok());
        Kind::new(served.expect("Kueue is installed").api_version, plural)
    }

    /// A queue of this capacity for a namespace. On Kueue its ClusterQueue has the namespace's name.
    pub fn create_queue(&self, backend: Backend, namespace: &str, name: &str, capacity: &Value) {
        self.create_queue_in(backend, namespace, name, namespace, capacity);
    }

    /// The same, with `shared` as the name of the ClusterQueue and of its flavor.
    pub fn create_queue_in(
        &self,
        backend: Backend,
        namespace: &str,
        name: &str,
        shared: &str,
        capacity: &Value,
    ) {
        let object = |api_version: &str, kind: &str, metadata: Value, spec: Value| {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
            eventually(&format!("{kind} to be accepted"), || match self.try_create(&object, "") {
                Err(error) if error.is_conflict() => self.try_merge(&object, "", &object).ok(),
                created => created.ok(),
            });
        };
        match backend {
            Backend::Builtin => self.set_capacity(name, capacity),
            Backend::Volcano => {
                object(volcano::API_VERSION, "Queue", json!({"name": name}), json!({"capability": capacity}))
            }
            Backend::Kueue => {
                let version = self.kueue_kind("workloads").api_version;
                let amounts = || capacity.as_object().expect("a mapping").iter();
                let quotas: Value =
                    amounts().map(|(name, amount)| json!({"name": name, "nominalQuota": amount})).collect();
                let covered: Vec<_> = amounts().map(|(name, _)| name).collect();
                let spec = json!({
                    "namespaceSelector": {},
                    "preemption": {"withinClusterQueue": "LowerPriority"},
                    "resourceGroups": [{"coveredResources": covered, "flavors": [{"name": shared, "resources": quotas}]}],
                });
                object(
                    version,
                    "ResourceFlavor",
                    json!({"name": shared}),
                    json!({"nodeLabels": {"pool": "local"}}),
                );
                object(version, "ClusterQueue", json!({"name": shared}), spec);
                object(
                    version,
                    "LocalQueue",
                    json!({"name": name, "namespace": namespace}),
                    json!({"clusterQueue": shared}),
                );
            }
        }
    }

    pub(crate) fn peer(&self, program: PathBuf) -> Command {
        self.access.command(&program, &self.kubeconfig())
    }

    pub(crate) fn keep(&self, name: &str, command: &mut Command, port: Option<u16>) -> u32 {
        let mut process = Process::spawn(command, &self.access.log(name));
        process.wait_until(name, |_| port.is_none_or(|port| TcpStream::connect(("127.0.0.1", port)).is_ok()));
        let pid = process.id();
        crate::lock(&self.peers).push(process);
        pid
    }

    pub(crate) fn create_crds(&self, folder: &std::path::Path) {
        self.kubectl(&["create", "-f", &folder.to_string_lossy()]);
        let is_served = |crd: &Value| {
            object::list(&crd["status"]["conditions"])
                .iter()
                .any(|c| c["type"] == "Established" && c["status"] == "True")
        };
        let crds = Kind::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
        eventually("the CRDs to be served", || self.list(crds, "").iter().all(is_served).then_some(()));
    }

    /// Creates the webhook configurations among `objects`, pointed at loopback.
    fn register(&self, objects: Vec<Value>, port: u16, ca: &str, installed_name: impl Fn(&str) -> String) {
        let ca = BASE64_STANDARD.encode(fs::read(self.folder().join(ca)).expect("the certificate"));
        for mut configuration in
            objects.into_iter().filter(|object| text(&object["kind"]).ends_with("WebhookConfiguration"))
        {
            configuration["metadata"] = json!({"name": installed_name(object::name(&configuration))});
            crate::installation::point_at_loopback(&mut configuration, port, Some(&ca));
            self.create(&configuration);
        }
    }
}
