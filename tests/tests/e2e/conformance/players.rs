//! Kueue and Volcano, played for one namespace and its one queue. Both keep a real quota of cpu, and
//! admit whatever fits, by priority and then by age. Kueue preempts what has a negative priority.

use std::{
    sync::{
        Arc, OnceLock,
        mpsc::{self, RecvTimeoutError},
    },
    thread::JoinHandle,
    time::Duration,
};

use batchgate_api::Result;
use batchgate_model::{
    gang::resources::Resources,
    object::{self, annotation, holds, list, text},
};
use batchgate_tests::{
    Client,
    kinds::{self, Kind},
    playing,
    team::{is_gated, requests},
};
use serde_json::{Value, json};

use super::Backend;

pub const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";
const ROUND: Duration = Duration::from_millis(200);

/// Plays until it is dropped.
pub struct Player {
    /// Unset while the queue does not exist.
    pub quota: Arc<OnceLock<Resources>>,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Player {
    /// None for a backend that batchgate runs itself. The queue has the namespace's name.
    pub fn start(client: &Client, namespace: &'static str, backend: Backend) -> Option<Self> {
        let round = match backend {
            _ if crate::has_real_backends() => return None,
            Backend::Kueue => Queue::kueue,
            Backend::Volcano => Queue::volcano,
            Backend::Builtin => return None,
        };
        let quota = Arc::new(OnceLock::new());
        let mut queue =
            Queue { client: client.clone(), name: namespace, quota: quota.clone(), arrivals: Vec::new() };
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
                // A conflict ends the round, so that nobody passes the one that met it.
                if let Err(error) = round(&mut queue) {
                    println!("playing {backend} in {namespace}: {error}");
                }
            }
        });
        Some(Self { quota, stop, thread: Some(thread) })
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The name of a second queue, which admits everything.
pub fn idle_queue(namespace: &str) -> String {
    format!("{namespace}-idle")
}

/// What a Workload asks of its queue, less the pods that it has given back.
pub fn workload_size(workload: &Value) -> Resources {
    let of_set = |set: &Value| {
        let back = list(&workload["status"]["reclaimablePods"]).iter().find(|it| it["name"] == set["name"]);
        let count = |of: &Value| of["count"].as_u64().expect("a count") as u32;
        requests(std::slice::from_ref(&set["template"])).times(count(set) - back.map_or(0, count))
    };
    list(&workload["spec"]["podSets"]).iter().map(of_set).sum()
}

pub fn group_size(group: &Value) -> Resources {
    Resources::stored(&group["spec"]["minResources"])
}

/// Writes these conditions over those of the same types, and keeps the others.
pub fn write_status(client: &Client, workload: &Value, mut status: Value) -> Result<Value> {
    let new = list(&status["conditions"]);
    let kept = list(&workload["status"]["conditions"])
        .iter()
        .filter(|old| new.iter().all(|new| new["type"] != old["type"]));
    status["conditions"] = kept.chain(new).cloned().collect();
    client.try_merge(workload, "/status", &json!({"metadata": as_read(workload), "status": status}))
}

fn as_read(object: &Value) -> Value {
    json!({"resourceVersion": object["metadata"]["resourceVersion"]})
}

struct Queue {
    client: Client,
    name: &'static str,
    quota: Arc<OnceLock<Resources>>,
    /// The uids of the reservations, in the order in which they came. Their timestamps are too coarse.
    arrivals: Vec<String>,
}

impl Queue {
    fn oldest_first(&mut self, kind: Kind) -> Result<Vec<Value>> {
        let mut all = self.client.try_list(kind, self.name, "")?;
        all.sort_by_key(|found| text(&found["metadata"]["resourceVersion"]).parse::<u64>().ok());
        for uid in all.iter().map(object::uid) {
            if !self.arrivals.iter().any(|known| known == uid) {
                self.arrivals.push(uid.to_owned());
            }
        }
        all.sort_by_key(|found| self.arrivals.iter().position(|known| known == object::uid(found)));
        Ok(all)
    }

    fn fits(&self, size: &Resources) -> bool {
        self.quota.get().is_some_and(|quota| size.above(quota).is_empty())
    }

    fn kueue(&mut self) -> Result<()> {
        let live = self.oldest_first(kinds::WORKLOAD)?.into_iter().filter(|it| !holds(it, "Finished"));
        let (idle, live): (Vec<_>, Vec<_>) =
            live.partition(|it| it["spec"]["queueName"] == idle_queue(self.name));
        for workload in idle.iter().filter(|it| !holds(it, "QuotaReserved")) {
            write_status(&self.client, workload, playing::admitted(workload, &json!({"cpu": self.name})))?;
        }
        let (admitted, mut waiting): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|it| holds(it, "QuotaReserved"));
        let priority = |workload: &Value| workload["spec"]["priority"].as_i64().unwrap_or(0);
        waiting.sort_by_key(|workload| -priority(workload));
        let mut used: Resources = admitted.iter().map(workload_size).sum();
        for workload in &waiting {
            let (name, size) = (self.name, workload_size(workload));
            let (reason, message) = if self.quota.get().is_none() {
                ("Inadmissible", format!("LocalQueue {name} doesn't exist"))
            } else if !self.fits(&size) {
                (
                    "Pending",
                    format!("insufficient quota for cpu in flavor {name}, request > maximum capacity"),
                )
            } else if !self.fits(&size.clone().plus(&used)) {
                let lower = admitted.iter().rev().filter(|other| priority(other) < priority(workload).min(0));
                if self.preempt(lower, size.plus(&used))? {
                    return Ok(());
                }
                ("Pending", format!("insufficient unused quota for cpu in flavor {name}"))
            } else {
                write_status(&self.client, workload, playing::admitted(workload, &json!({"cpu": name})))?;
                used = used.plus(&size);
                continue;
            };
            if !list(&workload["status"]["conditions"]).iter().any(|said| said["message"] == message) {
                let why = playing::condition("QuotaReserved", "False", reason, &message);
                write_status(&self.client, workload, json!({"conditions": [why]}))?;
            }
        }
        Ok(())
    }

    /// Evicts as many of `candidates` as make `wanted` fit. Returns whether they do.
    fn preempt<'a>(
        &self,
        candidates: impl Iterator<Item = &'a Value>,
        mut wanted: Resources,
    ) -> Result<bool> {
        let mut victims = Vec::new();
        for candidate in candidates {
            if !self.fits(&wanted) {
                wanted = wanted.minus(&workload_size(candidate));
                victims.push(candidate);
            }
        }
        for victim in victims.into_iter().filter(|victim| self.fits(&wanted) && !holds(victim, "Evicted")) {
            let evicted =
                playing::condition("Evicted", "True", "Preempted", "Preempted for another Workload");
            write_status(&self.client, victim, json!({"conditions": [evicted]}))?;
        }
        Ok(self.fits(&wanted))
    }

    fn volcano(&mut self) -> Result<()> {
        // The pods are read first, or one could be bound for a group that was replaced before its gate opened.
        let pods = self.client.try_list(kinds::POD, self.name, "")?;
        let groups = self.oldest_first(kinds::POD_GROUP)?;
        let (admitted, mut waiting): (Vec<_>, Vec<_>) =
            groups.iter().partition(|group| group["status"]["phase"] == "Inqueue");
        waiting.sort_by_key(|group| group["spec"]["priorityClassName"].is_null());
        let is_idle = |group: &Value| group["spec"]["queue"] == idle_queue(self.name);
        let group_size =
            |group: &Value| if is_idle(group) { Resources::default() } else { group_size(group) };
        let mut used: Resources = admitted.iter().copied().map(group_size).sum();
        for group in waiting {
            let with_it = group_size(group).plus(&used);
            if group_size(group).is_empty() || self.fits(&with_it) {
                let admit = json!({"metadata": as_read(group), "status": {"phase": "Inqueue"}});
                self.client.try_merge(group, "", &admit)?;
                used = with_it;
            }
        }
        for group in admitted {
            let is_member = |pod: &&Value| annotation(pod, GROUP_ANNOTATION) == Some(object::name(group));
            let members: Vec<_> = pods.iter().filter(is_member).collect();
            if Some(members.len() as u64) < group["spec"]["minMember"].as_u64() {
                continue;
            }
            for pod in members.into_iter().filter(|pod| !is_gated(pod) && fits_the_node(pod)) {
                bind(&self.client, pod, "local")?;
            }
        }
        Ok(())
    }
}

fn fits_the_node(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_null() && pod["spec"]["nodeSelector"]["disk"] != "none"
}

/// Binds this very pod, and no later one of its name.
pub fn bind(client: &Client, pod: &Value, node: &str) -> Result<Value> {
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": object::name(pod), "uid": object::uid(pod)},
        "target": {"name": node},
    });
    client.send("POST", &format!("{}/binding", client.path(pod)), &binding)
}
