//! The rounds of the room, on a clock of the test's own, with a scheduler that takes the emptiest node.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use batchgate_model::{
    gang::{
        Gang, Key, Role,
        member::{Member, Phase, Placement},
        shape::PodShape,
    },
    marking, names,
    object::{self, annotation, text},
    room::{Image, Node, Placeholder, Post, Stage, Standing, State, Wants, Wish},
    write::Verb,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub struct Site {
    pub state: State,
    pub now: Timestamp,
    /// The cpu of each node that nothing but placeholders may take.
    pub free: Vec<u32>,
    pub placeholders: BTreeMap<String, Value>,
    pub wishes: BTreeMap<String, Wish>,
    pub scale_ups: HashSet<String>,
    /// What the next admissions add to their pods.
    pub flavor: Placement,
    /// Each write, in a few words.
    pub log: Vec<String>,
    nodes: Vec<Value>,
}

pub fn spec(cpu: u32) -> Value {
    json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": cpu}}}]})
}

pub fn node(number: usize, cpu: u32) -> Value {
    json!({"metadata": {"name": format!("n{number}")}, "status": {"allocatable": {"cpu": cpu, "pods": 110}}})
}

pub fn held_pod(gang: &str, name: &str, cpu: u32) -> Member {
    let labels = json!({
        "spark-role": "executor", "spark-app-selector": gang,
        names::GANG: gang, names::QUEUE: "default", names::BACKEND: "builtin",
    });
    let mut pod = json!({"metadata": {"name": name, "uid": name, "labels": labels}, "spec": spec(cpu)});
    pod["spec"]["schedulingGates"] = json!([{"name": names::GATE}]);
    marking::member(&pod).unwrap()
}

fn cpu_of(placeholder: &Value) -> u32 {
    text(&placeholder["spec"]["containers"][0]["resources"]["requests"]["cpu"]).parse().unwrap()
}

fn is_request(placeholder: &Value) -> bool {
    placeholder["spec"]["priorityClassName"] == names::REQUEST_CLASS
}

impl Site {
    pub fn new(nodes: &[u32]) -> Self {
        let mut site = Self {
            state: State::default(),
            now: Timestamp::UNIX_EPOCH,
            free: nodes.to_vec(),
            placeholders: BTreeMap::new(),
            wishes: BTreeMap::new(),
            scale_ups: HashSet::new(),
            flavor: Placement::default(),
            log: Vec::new(),
            nodes: nodes.iter().enumerate().map(|(number, cpu)| node(number, *cpu)).collect(),
        };
        site.restart();
        site
    }

    pub fn restart(&mut self) {
        self.state = State::default();
        self.state.set_daemons(Vec::new());
        self.change_nodes(|_| {});
    }

    pub fn change_nodes(&mut self, change: impl FnOnce(&mut Vec<Value>)) {
        change(&mut self.nodes);
        self.state.set_nodes(self.nodes.iter().map(Node::read).collect());
    }

    /// Each role is a name, a number of pods, and the spec of each.
    pub fn admit_roles(&mut self, gang: &str, roles: &[(&str, u32, Value)]) {
        let role = |(name, count, spec): &(&str, u32, Value)| {
            Role::new(name, *count, 0, PodShape::stored(&json!({"spec": spec})))
        };
        let wants = Wants::new(
            Gang { roles: Vec::new() },
            roles.iter().map(|own| (role(own), self.flavor.clone())).collect(),
        );
        let turn = (Reverse(0), (self.now, self.wishes.len() as u64));
        let wish = Wish {
            turn,
            stage: Stage::Admitted(Arc::new(wants)),
            ready: Vec::new(),
            spare: Vec::new(),
            unplaced: Vec::new(),
        };
        self.wishes.insert(gang.to_owned(), wish);
    }

    pub fn admit(&mut self, gang: &str, executors: u32, cpu: u32) {
        self.admit_roles(gang, &[("executor", executors, spec(cpu))]);
    }

    pub fn wish(&mut self, gang: &str) -> &mut Wish {
        self.wishes.get_mut(gang).unwrap()
    }

    pub fn standing(&self, gang: &str) -> Standing {
        self.state.standing(&Key::new("team", gang))
    }

    pub fn note(&self, gang: &str) -> String {
        self.standing(gang).notice.map(|notice| notice.note).unwrap_or_default()
    }

    pub fn of<'a>(&'a self, gang: &'a str) -> impl Iterator<Item = &'a Value> {
        self.placeholders
            .values()
            .filter(move |pod| annotation(pod, names::PLACE_FOR) == Some(&format!("team/{gang}")))
    }

    /// How many of its placeholders have a node, how many have none, and how many of all those are requests.
    pub fn count(&self, gang: &str) -> [usize; 3] {
        let placed = self.of(gang).filter(|pod| pod["spec"]["nodeName"].is_string()).count();
        [placed, self.of(gang).count() - placed, self.of(gang).filter(|pod| is_request(pod)).count()]
    }

    /// A round in each second.
    pub fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.round();
            self.now += Duration::from_secs(1);
        }
    }

    pub fn round(&mut self) {
        self.schedule();
        self.state.replace_placeholders(self.placeholders.values().filter_map(Placeholder::read).collect());
        for (gang, wish) in &self.wishes {
            self.state.post(&Key::new("team", gang), Post::Wish(wish.clone()));
        }
        for (key, write) in self.state.plan(&Image::default(), &self.scale_ups, self.now).writes {
            match write.verb {
                Verb::Create(mut pod) => {
                    pod["metadata"]["uid"] = self.log.len().to_string().into();
                    pod["metadata"]["creationTimestamp"] = self.now.to_string().into();
                    self.log.push(format!("create {}", key.gang));
                    assert!(self.placeholders.insert(write.name, pod).is_none());
                }
                Verb::PatchStatus(patch) => {
                    let node = text(&patch["status"]["nominatedNodeName"]).to_owned();
                    self.log.push(format!("nominate {} for {node}", write.name));
                    let placeholder = annotation(&patch, names::TAKES_PLACE_OF).unwrap().to_owned();
                    let pod =
                        self.wish(&key.gang).ready.iter_mut().find(|pod| pod.name == write.name).unwrap();
                    assert_eq!(pod.phase, Phase::Held);
                    pod.nomination =
                        Some(batchgate_model::gang::member::Nomination { node, placeholder }.into());
                }
                _ => {
                    self.log.push(format!("delete {}", key.gang));
                    self.placeholders.remove(&write.name);
                }
            }
        }
    }

    /// The smallest first, which is the worst order for a large gang. Requests take no room from others.
    fn schedule(&mut self) {
        let mut pending = Vec::from_iter(
            self.placeholders.values().filter(|pod| pod["spec"]["nodeName"].is_null()).cloned(),
        );
        pending.sort_by_key(|pod| (cpu_of(pod), Reverse(object::uid(pod).parse::<u32>().unwrap())));
        for mut pod in pending {
            let room = |number: &usize| {
                let counts = |other: &&Value| {
                    other["spec"]["nodeName"] == format!("n{number}")
                        && (is_request(&pod) || !is_request(other))
                };
                self.free[*number].saturating_sub(self.placeholders.values().filter(counts).map(cpu_of).sum())
            };
            let open = (0..self.free.len()).filter(|number| self.nodes[*number]["spec"].is_null());
            match open.max_by_key(room).filter(|number| room(number) >= cpu_of(&pod)) {
                Some(number) => pod["spec"]["nodeName"] = format!("n{number}").into(),
                None => {
                    pod["status"]["conditions"] =
                        json!([{"type": "PodScheduled", "status": "False", "message": "Full."}])
                }
            }
            self.placeholders.insert(object::name(&pod).to_owned(), pod);
        }
    }
}
