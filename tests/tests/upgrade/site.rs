//! A cluster with one release's namespaces and config file, and everything around batchgate played in rounds.

use std::{cell::Cell, ops::Deref};

use batchgate_tests::{Cluster, eventually, team::Team};
use serde_json::Value;

use crate::{
    backends,
    jobs::{self, Job, State},
    namespaces::{self, Namespace},
    operators,
    release::Release,
};

pub struct Site<'a> {
    pub release: Release,
    teams: &'a [Team<'a>],
    /// Whether Kueue admits again what it has evicted.
    pub readmits: Cell<bool>,
    /// Whether the drivers of the jobs that were starting have got as far as asking for their executors.
    pub slow_drivers_are_up: Cell<bool>,
}

impl Deref for Site<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.teams[0]
    }
}

impl<'a> Site<'a> {
    pub fn new(teams: &'a [Team<'a>], release: Release) -> Self {
        let site = Self { release, teams, readmits: false.into(), slow_drivers_are_up: false.into() };
        site.write_config(&release.config());
        site
    }

    pub fn namespaces(&self) -> impl Iterator<Item = Namespace> {
        namespaces::of(self.release)
    }

    pub fn team(&self, namespace: &str) -> &Team<'a> {
        self.teams.iter().find(|team| team.name == namespace).expect("a team in each namespace")
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        jobs::of(self.release)
    }

    pub fn jobs_that_are(&self, state: State) -> impl Iterator<Item = Job> {
        self.jobs().filter(move |job| job.state == state)
    }

    /// Plays one round. Returns the pods as they were at its start.
    pub fn play(&self) -> Vec<Value> {
        let pods: Vec<_> = self.namespaces().map(|namespace| self.team(namespace.name).pods()).collect();
        for (namespace, pods) in self.namespaces().zip(&pods) {
            let (team, capacity) = (self.team(namespace.name), namespace.queue_millicores());
            operators::play(team, pods, self.slow_drivers_are_up.get());
            match namespace.backend {
                "kueue" => backends::kueue(team, capacity, self.readmits.get()),
                "volcano" => backends::volcano(team, capacity, pods),
                _ => {}
            }
        }
        pods.into_iter().flatten().collect()
    }

    /// Plays until the pods pass `test`, and returns them.
    #[track_caller]
    pub fn play_until(&self, what: &str, mut test: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        eventually(what, || Some(self.play()).filter(|pods| test(pods)))
    }
}

/// Whether a list of things that are wrong is empty. If not, a test that fails shows them.
pub fn is_empty(what: &str, list: &[impl std::fmt::Debug]) -> bool {
    if !list.is_empty() {
        println!("{what}: {list:?}");
    }
    list.is_empty()
}
