//! The reader's cluster and shell: a local cluster, and a folder that stands for their clone of the repository.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use batchgate_model::{
    names,
    object::{self, label},
};
use serde_json::{Value, json};

use super::players::Players;
use crate::{
    CONFIG_LOADED, Cluster, Component, Process, binary, eventually, kinds, repository, spark, succeeded,
    team::SLOW, tool, within,
};

const NO_CONFIG: &str = "version: 1\n";

pub struct Site {
    /// What the page has left running. It stops before the cluster does.
    pub(super) background: Vec<Process>,
    pub cluster: Cluster,
    pub(super) players: Players,
    pub(super) variables: BTreeMap<String, String>,
    /// The labels with which each namespace is known to be in force.
    labels: BTreeMap<String, Value>,
    is_used: bool,
}

impl Site {
    /// With no batchgate yet. It keeps its files and logs in `target/FOLDER`.
    pub fn bare(folder: &str) -> Self {
        let cluster = Cluster::bare(folder);
        cluster.write_config(NO_CONFIG);
        let site = Self {
            background: Vec::new(),
            cluster,
            players: Players::default(),
            variables: BTreeMap::new(),
            labels: BTreeMap::new(),
            is_used: false,
        };
        site.copy("docs/examples");
        site.copy("manifests/chart");
        site.point_the_chart_at_loopback();
        site
    }

    /// With the chart installed, and the test in spark-operator's place.
    pub fn with_played_operator(folder: &str) -> Self {
        let mut site = Self::bare(folder);
        site.cluster.install_crds(&["spark-operator"]);
        site.players.plays_operator = true;
        site.helm("install --create-namespace");
        site
    }

    /// With the chart installed, beside the real spark-operator.
    pub fn with_real_operator(folder: &str) -> Self {
        let mut site = Self::bare(folder);
        site.cluster.run_spark_operator(&[]);
        site.helm("install --create-namespace");
        site
    }

    fn clone_folder(&self) -> PathBuf {
        self.cluster.folder().join("clone")
    }

    fn copy(&self, folder: &str) {
        let copy = self.clone_folder().join(folder);
        fs::create_dir_all(&copy).expect("the folder can be made");
        let mut command = self.cluster.command(Path::new("cp"));
        command.arg("-R").arg(repository().join(folder).join(".")).arg(copy);
        succeeded(command.output().expect("cp runs"));
    }

    /// The one change to the chart, as the local cluster has no Services. It outlasts `helm upgrade`.
    fn point_the_chart_at_loopback(&self) {
        let file = self.clone_folder().join("manifests/chart/templates/_helpers.tpl");
        let shipped = fs::read_to_string(&file).expect("the chart has this file");
        let (before, service) = shipped.split_once("service:\n").expect("the webhooks name a Service");
        let (_, path) = service.split_once("path: ").expect("and a path");
        let changed = format!("{before}url: https://127.0.0.1:{}{path}", self.cluster.service.port);
        fs::write(file, changed).expect("the copy can be written");
    }

    fn helm(&mut self, action: &str) {
        let (code, printed) =
            self.shell(&format!("helm {action} batchgate manifests/chart -n {}", names::HOME));
        assert_eq!(code, 0, "{printed}");
        self.catch_up();
    }

    pub(super) fn save(&self, name: &str, text: &str) {
        fs::write(self.clone_folder().join(name), text).expect("the file can be written");
    }

    pub(super) fn command(&self, line: &str) -> std::process::Command {
        let ours = binary().parent().expect("a folder").to_owned();
        let path = [ours, tool("spark/bin"), tool("env/bin"), "/usr/bin".into(), "/bin".into()];
        let mut shell = spark::command(&self.cluster.access, Path::new("bash"), &self.cluster.kubeconfig());
        shell.env("PATH", std::env::join_paths(path).expect("a valid PATH")).envs(&self.variables);
        shell.current_dir(self.clone_folder()).args(["-c", line]);
        shell
    }

    /// Returns its exit code, and both its outputs as a terminal would show them.
    pub(super) fn shell(&self, line: &str) -> (i32, String) {
        let log = self.cluster.access.log("terminal");
        let _ = fs::remove_file(&log);
        let mut shell = Process::spawn(&mut self.command(line), &log);
        (within(SLOW, line, || shell.exit_code()), shell.log())
    }

    pub(super) fn play(&mut self) {
        self.players.play(&self.cluster);
    }

    /// Lets the last command take effect, as the time between a reader's commands does.
    pub(super) fn catch_up(&mut self) {
        let Some(map) = self.cluster.get(kinds::CONFIG_MAP, names::HOME, "batchgate-config") else { return };
        self.mount(object::data(&map, "config.yaml").unwrap_or(NO_CONFIG));
        if self.cluster.live_replicas().is_empty() {
            self.cluster.run(Component::Controller);
            self.cluster.run(Component::Webhook);
            self.remove_namespaces();
        }
        for namespace in self.labelled_namespaces() {
            let (name, labels) = (object::name(&namespace), &namespace["metadata"]["labels"]);
            if self.labels.insert(name.to_owned(), labels.clone()).as_ref() != Some(labels) {
                self.wait_until_in_force(&namespace);
            }
            self.wait_until_jobs_have_queued(name);
        }
    }

    /// So that jobs join their queue in the order of the page, however long the operator takes.
    fn wait_until_jobs_have_queued(&mut self, namespace: &str) {
        within(SLOW, "every job to have queued", || {
            self.play();
            let (cluster, events) = (&self.cluster, self.cluster.events(namespace));
            let has_queued = |job: &Value| {
                let driver = || cluster.get(kinds::POD, namespace, &format!("{}-driver", object::name(job)));
                events.iter().any(|event| event["regarding"]["uid"] == object::uid(job))
                    && (job["spec"]["suspend"] == true || driver().is_some())
            };
            let jobs = cluster.try_list(kinds::SPARK_APPLICATION, namespace, "").unwrap_or_default();
            jobs.iter().all(has_queued).then_some(())
        });
    }

    /// Does what the kubelet does with the ConfigMap, and returns once every replica has read the file.
    fn mount(&self, config: &str) {
        let (cluster, draft) = (&self.cluster, self.cluster.folder().join("batchgate.draft"));
        if fs::read_to_string(cluster.config_file()).is_ok_and(|mounted| mounted == config) {
            return;
        }
        let loads = |name: &str| cluster.log_of(name).matches(CONFIG_LOADED).count();
        let before: Vec<_> =
            cluster.live_replicas().into_iter().map(|replica| (loads(&replica.name), replica)).collect();
        fs::write(&draft, config).expect("the draft can be written");
        fs::rename(draft, cluster.config_file()).expect("the config can be replaced");
        for (count, replica) in before {
            eventually("the config to be loaded", || (loads(&replica.name) > count).then_some(()));
        }
    }

    fn labelled_namespaces(&self) -> Vec<Value> {
        let mut all = self.cluster.list(kinds::NAMESPACE, "");
        all.retain(|namespace| label(namespace, names::BACKEND).is_some());
        all
    }

    /// The API server picks a webhook by its cached copy of the namespace.
    fn wait_until_in_force(&self, namespace: &Value) {
        let webhook = self.cluster.replicas(Component::Webhook).remove(0);
        let probe = spark::driver_pod(object::name(namespace), "probe");
        eventually("the namespace's labels to be in force", || {
            let reviews = webhook.metric("batchgate_reviews_total");
            let pod = self.cluster.try_create(&probe, "&dryRun=All").ok()?;
            let is_right =
                label(&pod, names::GANG).is_none() == (label(namespace, names::MODE) == Some("report"));
            (is_right && webhook.metric("batchgate_reviews_total") > reviews).then_some(())
        });
    }

    /// Each page has namespaces of its own, so nothing waits for these to finish terminating.
    fn remove_namespaces(&self) {
        let is_a_pages = |namespace: &Value| {
            let is_kept = ["default", "kube-", "batchgate-"]
                .iter()
                .any(|prefix| object::name(namespace).starts_with(prefix));
            !is_kept && !object::is_terminating(namespace)
        };
        for namespace in self.cluster.list(kinds::NAMESPACE, "").into_iter().filter(is_a_pages) {
            for kind in [kinds::SPARK_APPLICATION, kinds::POD] {
                let _ = self.cluster.send("DELETE", &kind.path(object::name(&namespace)), &Value::Null);
            }
            self.cluster.merge(&namespace, &json!({"metadata": {"labels": {names::BACKEND: null}}}));
            self.cluster.delete(&namespace);
        }
    }

    /// Removes what the last page has left, even if it failed half way.
    pub(super) fn clear(&mut self) {
        if !std::mem::replace(&mut self.is_used, true) {
            return;
        }
        self.background.clear();
        self.variables.clear();
        self.remove_namespaces();
        self.restore_nodes();
        self.cluster.kubectl(&["delete", "priorityclass", "urgent", "--ignore-not-found"]);
        self.helm("upgrade --reset-values");
        eventually("the last page's pods to go", || {
            self.play();
            self.cluster.list(kinds::POD, "").is_empty().then_some(())
        });
    }
}
