//! One more namespace, on an ordinary site: it has a ResourceQuota, a mesh, dynamic allocation and nodes that die.

use std::sync::atomic::{AtomicBool, Ordering};

use batchgate_model::{gang::quantity::Quantity, names};
use batchgate_tests::{
    Cluster,
    burst::{Burst, Launcher},
    team::{Team, is_gated, requests},
};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "mixed";
const CPU: u32 = 7;

pub fn team(cluster: &Cluster) -> Team<'_> {
    cluster.set_capacity(NAMESPACE, &json!({"cpu": CPU}));
    let team = Team::on(cluster, NAMESPACE, "builtin");
    team.label(names::DYNAMIC_ALLOCATION, "allow");
    team.limit_cpu(CPU + 3);
    cluster.add_mesh(NAMESPACE);
    team
}

/// Sends bursts of every kind of job, and sees each finish. Returns how many have.
pub fn submit_until(team: &Team, mut random: fastrand::Rng, stop: &AtomicBool) -> usize {
    use Launcher::{Application, Elastic, Plain, RayCluster, RayJob};
    let mut burst = Burst::new(team);
    burst.loses_pods = true;
    burst.loses_webhooks = true;
    while !stop.load(Ordering::Relaxed) {
        let mut launchers = [Plain, Elastic, Elastic, Application, RayJob, RayCluster];
        random.shuffle(&mut launchers);
        launchers
            .into_iter()
            .for_each(|launcher| burst.submit(launcher, &format!("job-{:x}", random.u64(..))));
        burst.finish(|pods| {
            let released: Vec<Value> = pods.iter().filter(|pod| !is_gated(pod)).cloned().collect();
            assert!(
                requests(&released).get("cpu") <= Some(Quantity::units(CPU.into())),
                "{}",
                requests(&released)
            );
        });
    }
    burst.finished.len()
}
