//! Plays kube-scheduler and the kubelets, and the programs that share the nodes with the jobs.

use std::cmp::Reverse;

use batchgate_model::{
    admission::NODE,
    apis, names,
    object::{list, text},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::api::{Api, Name, Pod, URGENT};

const OTHERS: &str = "others";
const HOSTNAME: &str = "kubernetes.io/hostname";

fn node_name(number: usize) -> String {
    format!("n{number}")
}

fn stranger(name: &str, millicores: u64, restart_policy: &str) -> Value {
    let container = json!({"name": "a", "resources": {"requests": {"cpu": format!("{millicores}m")}}});
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a", "controller": true});
    json!({
        "metadata": {"name": name, "namespace": OTHERS, "ownerReferences": [owner]},
        "spec": {"containers": [container], "restartPolicy": restart_policy},
    })
}

pub fn set_up(api: &mut Api) {
    for (number, node) in api.site.nodes.clone().into_iter().enumerate() {
        let name = node_name(number);
        let allocatable = json!({"cpu": format!("{}m", node.millicores), "memory": "1Ti", "pods": "1000"});
        let metadata = json!({"name": name, "labels": {HOSTNAME: name}});
        api.create(NODE, json!({"metadata": metadata, "status": {"allocatable": allocatable}}));
        if node.service > 0 {
            let mut service = stranger(&format!("service-{name}"), node.service, "Always");
            service["spec"]["nodeName"] = name.into();
            api.create(apis::POD, service);
        }
    }
}

/// Ends the pods that have been deleted. Now and then a node dies, and an executor on it stays for ever.
pub fn play_the_kubelets(api: &mut Api, random: &mut Rng) {
    for (name, pod) in api.pods.clone() {
        let is_dead = pod.node.as_deref() == Some("dead");
        let (has_stopped, runs) =
            (pod.gone_at.is_some_and(|gone| gone <= api.now), pod.phase == "Running" && !is_dead);
        if (has_stopped && !is_dead) || (runs && name.1.starts_with("rival") && random.bool()) {
            api.remove(apis::POD, &name);
        } else if runs && api.pod(&name)["spec"]["activeDeadlineSeconds"] == 1 {
            api.patch(apis::POD, &name, &json!({"status": {"phase": "Failed"}}));
        } else if runs && name.1.contains("-exec-") && api.site.loses_nodes && random.u8(..30) == 0 {
            api.patch(apis::POD, &name, &json!({"spec": {"nodeName": "dead"}}));
            api.delete_pod(&name);
        }
    }
    let rivals = api.pods.keys().filter(|(_, name)| name.starts_with("rival")).count();
    if api.site.has_rivals && rivals < 3 {
        api.create(apis::POD, stranger(&format!("rival-{}", random.u64(..)), 1000, "Never"));
    }
}

/// Places what it can, on the emptiest node. The error says which job's pod it would have to preempt.
pub fn schedule(api: &mut Api, random: &mut Rng) -> Result<(), String> {
    let is_pending = |pod: &Pod| pod.node.is_none() && !pod.is_gated && pod.phase != "Failed";
    let mut pending: Vec<_> =
        api.pods.iter().filter(|(_, pod)| is_pending(pod)).map(|(name, _)| name.clone()).collect();
    random.shuffle(&mut pending);
    pending.sort_by_key(|name| Reverse(api.pods[name].priority));
    for name in pending {
        let pod = api.pods[&name].clone();
        let nodes = Vec::from_iter((0..api.site.nodes.len()).filter(|node| may_go_to(api, &name, *node)));
        let free = |node: &usize| free_for(api, &name, *node, i64::MIN);
        let fitting = || nodes.iter().copied().filter(|node| free(node) >= pod.millicores);
        let nominated = fitting().find(|node| pod.nominated == Some(node_name(*node)));
        if let Some(node) = nominated.or(fitting().max_by_key(free)) {
            let status = json!({"phase": "Running", "nominatedNodeName": null, "conditions": null});
            api.patch(apis::POD, &name, &json!({"spec": {"nodeName": node_name(node)}, "status": status}));
            continue;
        }
        let preempts = !pod.class.starts_with("batchgate-");
        let with_victims = |node: &&usize| free_for(api, &name, **node, pod.priority) >= pod.millicores;
        if preempts && let Some(node) = nodes.iter().find(with_victims) {
            preempt(api, &name, *node)?;
        } else if !pod.is_unschedulable || pod.nominated.is_some() {
            let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Full."});
            let status = json!({"nominatedNodeName": null, "conditions": [refused]});
            api.patch(apis::POD, &name, &json!({"status": status}));
        }
    }
    Ok(())
}

/// A pod that has a class may preempt, as it would without batchgate. A placeholder may not stop a job's pod.
fn preempt(api: &mut Api, name: &Name, node: usize) -> Result<(), String> {
    let priority = api.pods[name].priority;
    let lower =
        api.pods.iter().filter(|(_, pod)| pod.node == Some(node_name(node)) && pod.priority < priority);
    let Some((victim, pod)) = lower.min_by_key(|(_, pod)| (pod.priority, pod.job.is_empty())) else {
        return Ok(());
    };
    // A job that runs and has lost an executor gets another at once, and that has the job's class.
    let is_a_replacement =
        api.site.loses_nodes && api.pods[name].class == URGENT && name.1.contains("-exec-");
    if !pod.job.is_empty() && pod.gone_at.is_none() && !is_a_replacement {
        return Err(format!("{name:?} preempts {victim:?}"));
    }
    crate::trace(|| format!("{name:?} preempts {victim:?}"));
    api.delete_pod(&victim.clone());
    Ok(())
}

/// What a node has free for a pod, if those below this priority were gone.
fn free_for(api: &Api, name: &Name, node: usize, lowest: i64) -> u64 {
    let (priority, here) = (api.pods[name].priority, Some(node_name(node)));
    let takes_room = |(other, pod): &(&Name, &Pod)| {
        let is_nominated = pod.nominated == here && pod.priority >= priority && *other != name;
        (pod.node == here && pod.phase != "Failed" && pod.priority >= lowest) || is_nominated
    };
    let taken = api.pods.iter().filter(takes_room).map(|(_, pod)| pod.millicores).sum();
    api.site.nodes[node].millicores.saturating_sub(taken)
}

/// Every rule that the jobs and the placeholders have is about a node's name.
fn may_go_to(api: &Api, name: &Name, node: usize) -> bool {
    let (spec, node) = (&api.pod(name)["spec"], node_name(node));
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let term = &required["nodeSelectorTerms"][0];
    let mut rules = list(&term["matchExpressions"]).iter().chain(list(&term["matchFields"]));
    let accepts = |rule: &Value| list(&rule["values"]).contains(&json!(node)) == (rule["operator"] == "In");
    let has_neighbour = api.pods.iter().any(|((namespace, other), pod)| {
        let is_of_its_job = namespace != names::ROOM_NAMESPACE && pod.job == api.pods[name].job;
        is_of_its_job && other.contains("-work-") && pod.node.as_ref() == Some(&node)
    });
    rules.all(accepts)
        && ["", &node].contains(&text(&spec["nodeSelector"][HOSTNAME]))
        && (spec["affinity"]["podAntiAffinity"].is_null() || !has_neighbour)
}
