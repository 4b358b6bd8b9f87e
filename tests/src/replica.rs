//! batchgate's pods as local processes, with the arguments and accounts of the installed Deployments.

use batchgate_model::{
    names,
    object::{list, text},
};
use serde_json::json;

use crate::{
    Cluster, Process, binary,
    control_plane::Access,
    eventually, free_port, https,
    kinds::{self, Kind},
    lock,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Component {
    Webhook,
    Controller,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Controller => "controller",
        }
    }
}

/// One pod. Its log is `NAME.log` in the cluster's folder.
#[derive(Debug, Clone)]
pub struct Replica {
    pub component: Component,
    pub name: String,
    pub port: u16,
    pub metrics_port: u16,
    pub pid: u32,
}

impl Replica {
    /// The sum of the series whose name and labels start like this.
    pub fn metric(&self, series: &str) -> f64 {
        let page = https::plain_get(self.metrics_port, "/metrics").unwrap_or_default();
        page.lines()
            .filter(|line| line.starts_with(series))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }
}

impl Cluster {
    /// Starts the usual pod of a component.
    pub fn run(&self, component: Component) -> Replica {
        self.run_pod(component, component.name())
    }

    /// Returns once it is ready, and for a webhook once the API server calls it.
    pub fn run_pod(&self, component: Component, name: &str) -> Replica {
        let replica = self.start_pod(component, name);
        if component == Component::Webhook {
            self.wait_until_the_webhook_is_called();
        }
        replica
    }

    fn start_pod(&self, component: Component, name: &str) -> Replica {
        let account = format!("batchgate-{}", component.name());
        let deployment = eventually("the Deployment", || {
            self.get(Kind::new("apps/v1", "deployments"), names::HOME, &account)
        });
        let kubeconfig = self.folder().join(format!("{name}.kubeconfig"));
        let token = self.token(names::HOME, &account).expect("the shipped account exists");
        let server = lock(&self.detour).clone().unwrap_or(self.access.server.clone());
        Access { server, ..self.access.clone() }.write_kubeconfig(&kubeconfig, &token);

        let (port, metrics_port) = (free_port(), free_port());
        let on_this_machine = |argument: &str| match argument
            .split_once('=')
            .map_or(argument, |(flag, _)| flag)
        {
            "--config" => format!("--config={}", self.config_file().display()),
            "--certificates" => format!("--certificates={}", self.folder().join("certificates").display()),
            "--listen" => format!("--listen=127.0.0.1:{port}"),
            "--metrics-listen" => format!("--metrics-listen=127.0.0.1:{metrics_port}"),
            _ => argument.to_owned(),
        };
        let arguments = list(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
        let program = lock(&self.program).clone().unwrap_or_else(binary);
        let mut command = self.access.command(&program, &kubeconfig);
        command.env("POD_NAME", name).args(arguments.iter().map(text).map(on_this_machine));
        let mut process = Process::spawn(&mut command, &self.access.log(name));
        process.wait_until(name, |_| https::plain_get(metrics_port, "/readyz").is_some());
        if component == Component::Webhook {
            self.service.add(port, metrics_port);
            process.wait_until("the Service", |_| self.service.sends_to(port));
        }
        let replica = Replica { component, name: name.to_owned(), port, metrics_port, pid: process.id() };
        lock(&self.replicas).push((replica.clone(), process));
        replica
    }

    pub fn replicas(&self, component: Component) -> Vec<Replica> {
        lock(&self.replicas)
            .iter()
            .map(|(replica, _)| replica.clone())
            .filter(|replica| replica.component == component)
            .collect()
    }

    /// Those whose process has not exited.
    pub(crate) fn live_replicas(&self) -> Vec<Replica> {
        lock(&self.replicas)
            .iter_mut()
            .filter_map(|(replica, process)| process.exit_code().is_none().then(|| replica.clone()))
            .collect()
    }

    /// Hands over a pod's process, which is killed when it is dropped.
    pub fn take(&self, replica: &Replica) -> Process {
        let mut replicas = lock(&self.replicas);
        let (_, process) =
            replicas.extract_if(.., |(known, _)| known.name == replica.name).next().expect("it runs");
        process
    }

    pub fn signal(&self, replica: &Replica, signal: nix::sys::signal::Signal) {
        lock(&self.replicas)
            .iter()
            .filter(|(known, _)| known.name == replica.name)
            .for_each(|(_, process)| process.signal(signal));
    }

    /// With SIGKILL.
    pub fn kill_pod(&self, replica: &Replica) {
        drop(self.take(replica));
        self.service.remove(replica.port);
    }

    pub fn kill(&self, component: Component) {
        self.replicas(component).iter().for_each(|replica| self.kill_pod(replica));
    }

    /// The controller that the Lease names, if that one runs.
    pub fn leader(&self) -> Option<Replica> {
        let lease = self
            .send("GET", &format!("{}/{}", kinds::LEASE.path(names::HOME), names::LEASE), &json!(null))
            .ok()?;
        self.replicas(Component::Controller)
            .into_iter()
            .find(|replica| lease["spec"]["holderIdentity"] == replica.name)
    }

    /// How many writes batchgate has made, as the API server's audit log has them. Leases and questions are left out.
    pub fn writes(&self) -> usize {
        let left_out = [r#""resource":"leases""#, r#""resource":"selfsubjectreviews""#];
        self.log_of("writes").lines().filter(|line| !left_out.iter().any(|kind| line.contains(kind))).count()
    }

    /// Without a last line that is still being written.
    pub fn log_of(&self, name: &str) -> String {
        let log = std::fs::read(self.access.log(name)).unwrap_or_default();
        let whole_lines = log.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        String::from_utf8_lossy(&log[..whole_lines]).into_owned()
    }
}
