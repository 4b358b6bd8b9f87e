//! What happens between a reader's commands on a real cluster, and has to be made to happen here.

use batchgate_model::{
    names,
    object::{self, text},
};
use serde_json::{Value, json};

use super::{Site, players};
use crate::{
    Process, eventually,
    kinds::{self, Kind},
    node,
    team::SLOW,
    within,
};

const NODE: Kind = Kind::new("v1", "nodes");

impl Site {
    /// `cue` is the text of a page's `<!-- test: … -->`.
    pub(super) fn act_on(&mut self, cue: &str) {
        match cue.split(' ').collect::<Vec<_>>()[..] {
            ["export", assignment] => {
                let (name, value) = assignment.split_once('=').expect("NAME=VALUE");
                self.variables.insert(name.to_owned(), value.to_owned());
            }
            ["finish", namespace, job] => {
                let driver = self.running_pod(namespace, &format!("{job}-driver"));
                self.cluster.set_status(&driver, &json!({"phase": "Succeeded"}));
            }
            ["scale", namespace, job, "to", executors] => {
                let driver = self.running_pod(namespace, &format!("{job}-driver"));
                self.players.scale(&driver, executors.parse().expect("a number of executors"));
            }
            ["peak", "reaches", cpu, "cpu"] => eventually("the controller to store the peak", || {
                let stored = self.cluster.get(kinds::CONFIG_MAP, names::HOME, "batchgate-queues")?;
                object::entries(&stored)
                    .values()
                    .any(|entry| entry.contains(&format!(r#""cpu":"{cpu}""#)))
                    .then_some(())
            }),
            ["mesh", namespace] => self.cluster.add_mesh(namespace),
            ["notebook", namespace, pod, "runs", file] => self.run_notebook(namespace, pod, file),
            ["nodes", "have", cpu, "cpu"] => self.cluster.set_node_cpu(cpu.parse().expect("a number of cpu")),
            ["pulls", "fail"] => {
                let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
                node::register(&self.cluster, players::NODE_THAT_CANNOT_PULL, &json!({}), &room);
                self.cluster.kubectl(&["cordon", node::NAME]);
            }
            ["pulls", "work"] => self.restore_nodes(),
            _ => panic!("there is no cue {cue:?}"),
        }
        self.play();
    }

    pub(super) fn restore_nodes(&self) {
        let cluster = &self.cluster;
        cluster.get(NODE, "", players::NODE_THAT_CANNOT_PULL).inspect(|other| cluster.delete(other));
        let node = cluster.get(NODE, "", node::NAME).expect("the node");
        cluster.merge(&node, &json!({"spec": {"unschedulable": null}}));
        cluster.set_status(&node, &json!({"allocatable": node["status"]["capacity"]}));
    }

    fn running_pod(&mut self, namespace: &str, name: &str) -> Value {
        eventually(&format!("{name} to run"), || {
            self.play();
            self.cluster.get(kinds::POD, namespace, name).filter(|pod| pod["status"]["phase"] == "Running")
        })
    }

    /// Runs real PySpark with the variables that it would have in that pod. Its session stays open.
    fn run_notebook(&mut self, namespace: &str, name: &str, file: &str) {
        let pod = self.running_pod(namespace, name);
        let cell = format!(
            "exec python3 -c \"$(cat {file})
import time; time.sleep(600)\""
        );
        let mut python =
            self.command(&format!("PYTHONPATH=$(echo \"$SPARK_HOME\"/python/lib/py4j-*.zip) {cell}"));
        let port = self.cluster.access.server.rsplit(':').next().expect("a port");
        python.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
        python.env("POD_NAME", name).env("POD_IP", text(&pod["status"]["podIP"]));
        self.background.push(Process::spawn(&mut python, &self.cluster.access.log("notebook")));
        // On a busy machine Spark takes longer to start than a command may take to show what is expected.
        within(SLOW, "the notebook's first executor", || {
            let is_its_own =
                |other: &Value| object::owners(other).iter().any(|owner| owner["uid"] == object::uid(&pod));
            self.cluster.list(kinds::POD, namespace).iter().any(is_its_own).then_some(())
        });
    }
}
