//! The namespaces of the jobs. Each has a queue of its own name, and one thing that makes its jobs wait.

use batchgate_model::names;
use batchgate_tests::{Cluster, kinds, team::Team};
use serde_json::json;

use crate::release::Release;

/// The running and the grown jobs fill a full queue exactly: 15 pods, and a RayJob's submitter.
pub const FULL_QUEUE_MILLICORES: u64 = 15_500;
/// A job takes two of these. So a second one would fit if the first were counted without its executor.
const CPU_FOR_ONE_JOB: u32 = 3;
/// The time limit of every namespace that 0.2.0 brought. No test lasts that long.
pub const TIME_LIMIT_SECONDS: u64 = 12 * 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// Its queue is full.
    FullQueue,
    /// Its ResourceQuota has room for one job.
    ResourceQuota,
    /// Its queue has room for one job, and its ResourceQuota for two. So a plain driver can wait there.
    QueueUnderResourceQuota,
    /// It holds room on a node of its own, which fits one job.
    Node,
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub struct Namespace {
    pub name: &'static str,
    pub backend: &'static str,
    pub limit: Limit,
}

const ALL: [(&str, &str, Limit); 11] = [
    ("builtin", "builtin", Limit::FullQueue),
    ("kueue", "kueue", Limit::FullQueue),
    ("volcano", "volcano", Limit::FullQueue),
    ("builtin-quota", "builtin", Limit::ResourceQuota),
    ("kueue-quota", "kueue", Limit::ResourceQuota),
    ("volcano-quota", "volcano", Limit::ResourceQuota),
    ("builtin-held", "builtin", Limit::QueueUnderResourceQuota),
    ("builtin-room", "builtin", Limit::Node),
    ("kueue-room", "kueue", Limit::Node),
    ("builtin-ample", "builtin", Limit::Nothing),
    ("kueue-ample", "kueue", Limit::Nothing),
];

/// Those that have jobs under this release.
pub fn of(release: Release) -> impl Iterator<Item = Namespace> {
    let all = ALL.into_iter().map(|(name, backend, limit)| Namespace { name, backend, limit });
    all.filter(move |namespace| namespace.limit == Limit::FullQueue || release >= Release::V0_2)
}

pub fn named(name: &str) -> Option<Namespace> {
    of(Release::LATEST).find(|namespace| namespace.name == name)
}

pub fn has_a_full_queue(name: &str) -> bool {
    named(name).is_some_and(|namespace| namespace.limit == Limit::FullQueue)
}

pub fn create(cluster: &Cluster, release: Release) -> Vec<Team<'_>> {
    cluster.install_crds(&["kueue", "volcano", "spark-operator", "kuberay"]);
    of(release).map(|namespace| namespace.create(cluster)).collect()
}

impl Namespace {
    /// A built-in queue has its capacity in the release's config file.
    pub fn queue_millicores(self) -> u64 {
        match self.limit {
            Limit::FullQueue => FULL_QUEUE_MILLICORES,
            Limit::QueueUnderResourceQuota => 1000 * u64::from(CPU_FOR_ONE_JOB),
            Limit::ResourceQuota | Limit::Node | Limit::Nothing => 100_000,
        }
    }

    fn create(self, cluster: &Cluster) -> Team<'_> {
        let team = Team::on(cluster, self.name, self.backend);
        if self.backend == "volcano" {
            team.create(&json!({
                "apiVersion": kinds::VOLCANO_QUEUE.api_version,
                "kind": "Queue",
                "metadata": {"name": self.name},
                "spec": {"capability": {"cpu": format!("{}m", self.queue_millicores())}},
            }));
        }
        match self.limit {
            Limit::FullQueue => return team,
            Limit::ResourceQuota => {
                team.limit_cpu(CPU_FOR_ONE_JOB);
            }
            Limit::QueueUnderResourceQuota => {
                team.limit_cpu(CPU_FOR_ONE_JOB + 2);
            }
            Limit::Node => {
                team.label(names::ROOM, "hold");
                team.add_node(self.name, 0, CPU_FOR_ONE_JOB);
            }
            Limit::Nothing => team.label(names::DYNAMIC_ALLOCATION, "allow"),
        }
        team.label(names::TIME_LIMIT, &format!("{TIME_LIMIT_SECONDS}s"));
        team
    }
}
