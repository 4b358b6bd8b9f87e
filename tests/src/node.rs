//! The stand-in for a kubelet. It runs a pod of the Spark image or of batchgate's as a local process.
//! Any other pod it only marks as running, and it is for a test to end it.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread::JoinHandle,
    time::Duration,
};

use batchgate_api::Result;
use batchgate_model::object::{self, list, text};
use futures::StreamExt;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{Client, Process, client::RUNTIME, control_plane::Access, spark_pod};

/// It also tends the pods of any node whose name starts like this.
pub const NAME: &str = "local";
/// How the names of Karpenter's nodes start.
const OF_KARPENTER: &str = "kwok-";

pub struct Node {
    watch: tokio::task::JoinHandle<()>,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Node {
    pub fn start(client: &Client, access: &Access) -> Self {
        let room = json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "4Ti", "pods": "2000", "nvidia.com/gpu": "64"});
        register(client, NAME, &json!({}), &room);
        let (store, writer) = reflector::store::<Pod>();
        let ours = watcher::Config::default().fields("spec.nodeName!=");
        let events = watcher(kube::Api::all(client.0.client()), ours).default_backoff().reflect(writer);
        let watch = RUNTIME.spawn(events.for_each(|_| async {}));

        let (stop, stopped) = mpsc::channel();
        let mut kubelet =
            Kubelet { client: client.clone(), access: access.clone(), processes: HashMap::new() };
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                let pods = store.state();
                kubelet
                    .processes
                    .retain(|uid, _| pods.iter().any(|pod| pod.metadata.uid.as_ref() == Some(uid)));
                for pod in pods.iter().filter(|pod| kubelet.has_work(pod)).collect::<Vec<_>>() {
                    // A conflict or a missing volume is tried again in the next round.
                    let _ = kubelet.tend(&json!(**pod));
                }
            }
        });
        Self { watch, stop, thread: Some(thread) }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.watch.abort();
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub fn register(client: &Client, name: &str, labels: &Value, room: &Value) -> Value {
    let mut labels = labels.clone();
    (labels["kubernetes.io/hostname"], labels["pool"]) = (name.into(), NAME.into());
    let node = client.create(&json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    client.merge(&node, &json!({"spec": {"taints": null}}))
}

pub fn pod_log(access: &Access, namespace: &str, pod: &str) -> PathBuf {
    access.log(&format!("pod.{namespace}.{pod}"))
}

/// A kubelet stops such a pod, once a change to its annotations has made it look.
fn was_failed_while_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    pod.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(batchgate_model::names::STOPPED_AT))
        && containers.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}

struct Kubelet {
    client: Client,
    access: Access,
    /// By pod uid.
    processes: HashMap<String, Process>,
}

impl Kubelet {
    fn has_work(&self, pod: &Pod) -> bool {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let is_real = pod.metadata.uid.as_ref().is_some_and(|uid| self.processes.contains_key(uid));
        let spec = pod.spec.as_ref();
        let is_overdue = spec.is_some_and(|spec| spec.active_deadline_seconds == Some(1));
        let is_ours = |node: &String| node.starts_with(NAME) || node.starts_with(OF_KARPENTER);
        spec.and_then(|spec| spec.node_name.as_ref()).is_some_and(is_ours)
            && (pod.metadata.deletion_timestamp.is_some()
                || phase == Some("Pending")
                || (phase == Some("Failed") && was_failed_while_running(pod))
                || (phase == Some("Running") && (is_real || is_overdue)))
    }

    fn tend(&mut self, pod: &Value) -> Result<()> {
        let uid = object::uid(pod);
        let is_pending = pod["status"]["phase"] == "Pending";
        if object::is_terminating(pod) {
            if let Some(process) = self.processes.get_mut(uid)
                && pod["status"]["phase"] == "Running"
            {
                if spark_pod::is_being_decommissioned(pod) {
                    process.signal_once(Signal::SIGPWR);
                } else {
                    process.terminate();
                }
                return process.exit_code().map_or(Ok(()), |code| self.report(pod, Some(code)));
            }
            let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            return self.client.send("DELETE", &crate::client::path(pod), &at_once).map(drop);
        }
        // The one deadline that tests meet is a second long, and so has passed.
        if pod["spec"]["activeDeadlineSeconds"] == 1 || pod["status"]["phase"] == "Failed" {
            let has_stopped = self.processes.get_mut(uid).is_none_or(|process| {
                process.terminate();
                process.exit_code().is_some()
            });
            return if has_stopped { self.report(pod, Some(143)) } else { Ok(()) };
        }
        let is_batchgate = text(&pod["spec"]["containers"][0]["image"]).starts_with("batchgate:")
            && object::label(pod, batchgate_model::names::PLACEHOLDER).is_none();
        if is_pending && (is_batchgate || spark_pod::is_real(pod)) && !self.processes.contains_key(uid) {
            let command = if is_batchgate {
                Some(self.batchgate(pod)?)
            } else {
                spark_pod::command(&self.client, &self.access, pod)?
            };
            let Some(mut command) = command else {
                return Ok(());
            };
            let log = pod_log(&self.access, object::namespace(pod), object::name(pod));
            self.processes.insert(uid.to_owned(), Process::spawn(&mut command, &log));
        }
        match self.processes.get_mut(uid).and_then(Process::exit_code) {
            None if !is_pending => Ok(()),
            code => self.report(pod, code),
        }
    }

    fn batchgate(&self, pod: &Value) -> Result<std::process::Command> {
        let kubeconfig = self.access.folder.join(format!("{}.kubeconfig", object::uid(pod)));
        let token = self.client.token(object::namespace(pod), text(&pod["spec"]["serviceAccountName"]))?;
        self.access.write_kubeconfig(&kubeconfig, &token);
        let mut command = self.access.command(&crate::binary(), &kubeconfig);
        command.args(list(&pod["spec"]["containers"][0]["args"]).iter().map(text));
        Ok(command)
    }

    /// Running, or ended with this exit code.
    fn report(&self, pod: &Value, code: Option<i32>) -> Result<()> {
        let now = format!("{:.0}", Timestamp::now());
        let (phase, state) = match code {
            None => ("Running", json!({"running": {"startedAt": now}})),
            Some(0) => (
                "Succeeded",
                json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": now}}),
            ),
            Some(code) => {
                ("Failed", json!({"terminated": {"exitCode": code, "reason": "Error", "finishedAt": now}}))
            }
        };
        let container = |container: &Value| {
            json!({
                "name": container["name"],
                "image": container["image"],
                // By this the API server knows that the pod's kubelet can resize it.
                "resources": container["resources"],
                "ready": code.is_none(),
                "state": state,
            })
        };
        let mut conditions = list(&pod["status"]["conditions"]).to_vec();
        conditions.retain(|condition| condition["type"] != "Ready");
        conditions.push(json!({"type": "Ready", "status": if code.is_none() { "True" } else { "False" }}));
        let status = json!({
            "phase": phase,
            "podIP": spark_pod::address(pod),
            "conditions": conditions,
            "containerStatuses": list(&pod["spec"]["containers"]).iter().map(container).collect::<Value>(),
        });
        let patch =
            json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status});
        self.client.try_merge(pod, "/status", &patch).map(drop)
    }
}
