//! A cluster with a namespace and a queue on each backend, and everything around batchgate played in rounds.

use std::{cell::Cell, ops::Deref};

use batchgate_tests::{Cluster, eventually, kinds, team::Team};
use serde_json::{Value, json};

use crate::{
    backends,
    jobs::{BACKENDS, Job},
    operators,
};

/// Of each queue. The running and the grown jobs fill it exactly: 15 pods, and a RayJob's submitter.
pub const MILLICORES: u64 = 15_500;

pub struct Site<'a> {
    teams: [Team<'a>; 3],
    /// Whether Kueue admits again what it has evicted.
    pub readmits: Cell<bool>,
}

impl Deref for Site<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.teams[0]
    }
}

impl<'a> Site<'a> {
    pub fn on(cluster: &'a Cluster) -> Self {
        cluster.install_crds(&["kueue", "volcano", "spark-operator", "kuberay"]);
        let capacity = json!({"cpu": format!("{MILLICORES}m")});
        cluster.set_capacity("builtin", &capacity);
        cluster.create(&json!({
            "apiVersion": kinds::VOLCANO_QUEUE.api_version,
            "kind": "Queue",
            "metadata": {"name": "volcano"},
            "spec": {"capability": capacity},
        }));
        Self { teams: BACKENDS.map(|backend| Team::on(cluster, backend, backend)), readmits: false.into() }
    }

    pub fn team(&self, job: Job) -> &Team<'a> {
        self.teams.iter().find(|team| team.name == job.backend).expect("a team on each backend")
    }

    /// Plays one round. Returns the pods as they were at its start.
    pub fn play(&self) -> Vec<Value> {
        let pods = self.teams.each_ref().map(Team::pods);
        for (team, pods) in self.teams.iter().zip(&pods) {
            operators::play(team, pods);
            match team.name {
                "kueue" => backends::kueue(team, self.readmits.get()),
                "volcano" => backends::volcano(team, pods),
                _ => {}
            }
        }
        pods.concat()
    }

    /// Plays until the pods pass `test`, and returns them.
    #[track_caller]
    pub fn play_until(&self, what: &str, mut test: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        eventually(what, || Some(self.play()).filter(|pods| test(pods)))
    }
}
