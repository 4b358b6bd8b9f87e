//! Which priority classes a job may name, and what the controller does with a job that the webhook has let through.

use batchgate_model::{
    apis,
    config::Config,
    facts::{Facts, Known, Lookup, Query},
    fault::Setting,
    gang::{
        Gang, Key,
        notice::{Notice, Reason},
    },
    look::{Checks, Decision, Surroundings, decide, observe},
    marking, names, object,
    queue::{
        Action, Backend, Request,
        builtin::{Edit, Queues},
        classes::{self, NamedClass},
    },
    room::{Post, Stage},
    view::Snapshot,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// A namespace. The cluster has the PriorityClasses `high`, `low` and `usual`, which is the default, and Kueue's `rush`.
#[derive(Default)]
struct Site {
    allowed: Option<&'static str>,
    quotas: Vec<Value>,
    /// An admission policy refuses pods of this class.
    banned: Option<&'static str>,
    /// The RayCluster and its pods.
    objects: Vec<Value>,
}

impl Site {
    fn with_quota(spec: &Value) -> Self {
        Self { quotas: vec![json!({"metadata": {"name": "classes"}, "spec": spec})], ..Self::default() }
    }

    fn namespace(&self) -> Value {
        let (labels, annotations) =
            (json!({names::BACKEND: "builtin"}), json!({names::ALLOWED_PRIORITY_CLASSES: self.allowed}));
        json!({"metadata": {"name": "team", "labels": labels, "annotations": annotations}})
    }

    fn answer(&self, query: &Query) -> Option<Value> {
        match (query.kind.plural, &query.what) {
            ("namespaces", _) => Some(self.namespace()),
            ("resourcequotas", _) => Some(self.quotas.clone().into()),
            ("priorityclasses", Lookup::Named(name) | Lookup::Shared(name)) => ["high", "low", "usual"]
                .contains(&&**name)
                .then(|| json!({"value": 9, "globalDefault": name == "usual"})),
            ("workloadpriorityclasses", Lookup::Shared(name)) => {
                (name == "rush").then(|| json!({"value": 9}))
            }
            (_, Lookup::Trial(pod)) => {
                let is_banned = self.banned.is_some_and(|class| pod["spec"]["priorityClassName"] == class);
                Some(if is_banned { json!("pods \"a\" is forbidden: by policy") } else { pod.clone() })
            }
            (_, Lookup::Named(name)) => {
                self.objects.iter().find(|found| object::name(found) == name).cloned()
            }
            _ => None,
        }
    }

    fn fetch<T>(&self, read: impl Fn(&Facts) -> Known<T>) -> T {
        let mut facts = Facts::default();
        loop {
            match read(&facts) {
                Ok(known) => return known,
                Err(query) => facts.answer(*query.clone(), self.answer(&query)),
            }
        }
    }

    /// Empty if the class is allowed.
    fn refusal(&self, class: &NamedClass, backend: Backend) -> String {
        let named = std::slice::from_ref(class);
        let refusal = self.fetch(|facts| classes::refusal(named, &self.namespace(), backend, facts));
        refusal.map(|refusal| refusal.to_string()).unwrap_or_default()
    }
}

fn of_job(class: &str) -> NamedClass {
    NamedClass::OfJob(Setting::new("label", class))
}

fn of_pods(class: &str) -> NamedClass {
    NamedClass::OfPods(Setting::new("field", class))
}

fn scoped(operator: &str, class: &str, hard: &Value) -> Value {
    let scope = json!({"scopeName": "PriorityClass", "operator": operator, "values": [class]});
    json!({"hard": hard, "scopeSelector": {"matchExpressions": [scope]}})
}

#[test]
fn no_list_can_allow_a_system_class_or_one_of_ours() {
    let charts_classes = include_str!("../../manifests/install.yaml");
    for (class, whose) in [
        ("system-node-critical", "the cluster's"),
        ("system-cluster-critical", "the cluster's"),
        (names::COMPONENT_CLASS, "batchgate's"),
        (names::REQUEST_CLASS, "batchgate's"),
    ] {
        let site = Site { allowed: Some(class), ..Site::default() };
        let want =
            format!("is {class:?}: that class is for {whose} own pods; choose another class, or remove it");
        assert_eq!(site.refusal(&of_job(class), Backend::Kueue), format!("label {want}"));
        assert_eq!(site.refusal(&of_pods(class), Backend::Builtin), format!("field {want}"));
        assert_eq!(charts_classes.contains(&format!("{{name: {class}}}")), whose == "batchgate's");
    }
}

#[test]
fn the_list_covers_both_kinds_of_class_but_not_the_default_that_kubernetes_gives_a_pod() {
    let site = Site { allowed: Some("low, other"), ..Site::default() };
    for (class, is_allowed) in [
        (of_job("low"), true),
        (of_pods("low"), true),
        (of_pods("usual"), true),
        (of_job("usual"), false),
        (of_job("high"), false),
        (of_job("rush"), false),
        (of_pods("high"), false),
    ] {
        let refusal = site.refusal(&class, Backend::Kueue);
        assert_eq!(refusal.is_empty(), is_allowed, "{class:?}");
        assert!(
            is_allowed || refusal.ends_with("does not list it; choose from low, other, or remove it"),
            "{refusal}"
        );
    }
}

#[test]
fn a_quota_forbids_a_class_if_it_counts_every_such_pod_and_has_room_for_none() {
    let no_pods = json!({"pods": 0});
    let with_scope = |scope: &str| {
        let mut spec = scoped("In", "high", &no_pods);
        spec["scopes"] = json!([scope]);
        spec
    };
    for (spec, class, is_forbidden) in [
        (scoped("In", "high", &no_pods), "high", true),
        (scoped("In", "high", &no_pods), "low", false),
        (scoped("In", "high", &json!({"count/pods": "0"})), "high", true),
        (scoped("In", "high", &json!({"cpu": 0})), "high", true),
        (scoped("In", "high", &json!({"limits.memory": "0Gi"})), "high", true),
        (scoped("In", "high", &json!({"pods": 1, "requests.nvidia.com/gpu": 0})), "high", false),
        (scoped("NotIn", "low", &no_pods), "high", true),
        (scoped("NotIn", "low", &no_pods), "low", false),
        (scoped("NotIn", "low", &no_pods), "rush", false),
        (scoped("DoesNotExist", "", &no_pods), "high", false),
        (json!({"hard": no_pods, "scopes": ["PriorityClass"]}), "high", true),
        (json!({"hard": no_pods}), "high", false),
        (with_scope("NotTerminating"), "high", true),
        (with_scope("BestEffort"), "high", false),
    ] {
        let refusal = Site::with_quota(&spec).refusal(&of_job(class), Backend::Kueue);
        assert_eq!(refusal.contains("ResourceQuota classes allows no pod"), is_forbidden, "{class}, {spec}");
    }
}

/// A RayCluster with two workers, of which only the head has been created. It holds room on the nodes.
#[derive(Default)]
struct Ray {
    class_of_job: Option<&'static str>,
    class_of_workers: Option<&'static str>,
    asks_for: Option<&'static str>,
    has_started: bool,
}

impl Ray {
    fn objects(&self) -> [Value; 2] {
        let containers = json!([{"name": "ray", "resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}]);
        let workers = json!({"containers": containers, "priorityClassName": self.class_of_workers});
        let spec = json!({
            "headGroupSpec": {"template": {"spec": {"containers": containers}}},
            "workerGroupSpecs": [{"groupName": "w", "replicas": 2, "template": {"spec": workers}}],
        });
        let (api_version, kind) = ("ray.io/v1", "RayCluster");
        let cluster = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "fit", "uid": "c"}, "spec": spec});
        let asks_to_move = self.asks_for.map(|class| json!({"priorityClass": class}).to_string());
        let metadata = json!({
            "name": "head",
            "uid": "h",
            "namespace": "team",
            "labels": {names::GANG: "g", names::QUEUE: "default", names::BACKEND: "builtin", "ray.io/node-type": "head"},
            "annotations": {names::PRIORITY_CLASS: self.class_of_job, names::MOVE: asks_to_move},
            "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": "fit", "uid": "c", "controller": true}],
        });
        let gates = if self.has_started { json!([]) } else { json!([{"name": names::GATE}]) };
        [cluster, json!({"metadata": metadata, "spec": {"containers": containers, "schedulingGates": gates}})]
    }

    fn look(&self, site: Site, is_admitted: bool) -> Decision {
        let (key, config) = (Key::new("team", "g"), Config::default());
        let site = Site { objects: self.objects().into(), ..site };
        let head = marking::member(&site.objects[1]).unwrap();
        let mut queues = Queues::default();
        if is_admitted {
            let mut size = Gang::alone(&head);
            let mut workers = size.roles[0].clone();
            (workers.name, workers.count) = ("w".to_owned(), 2);
            size.roles.push(workers);
            let request = Request::new("team", head.marks.clone(), None, size);
            let Action::Ledger(join) = Backend::Builtin.reserve(&request, apis::CONFIG_MAP, &[]) else {
                unreachable!()
            };
            queues.edit(join);
            queues.commit(queues.plan(&config, Default::default()).unwrap());
        }
        let listings = vec![(Backend::Builtin, queues.listing(&key, &config))];
        let gang = Snapshot { pods: vec![head].into(), listings, ..Snapshot::new(key) };
        let around = Surroundings {
            recalled: None,
            config: &config,
            now: Timestamp::from_second(1000).unwrap(),
            is_enforced: true,
            holds_room: true,
            room: &Default::default(),
            checks: &Checks::default(),
            quota: None,
        };
        site.fetch(|facts| Ok(decide(&observe(&gang, around, facts)?)))
    }
}

fn wants_placeholders(decision: &Decision) -> bool {
    matches!(&decision.room, Post::Wish(wish) if matches!(wish.stage, Stage::Admitted(_)))
}

#[track_caller]
fn assert_told(decision: &Decision, reason: Reason, words: &str) {
    let is_it = |(_, notice): &(_, Notice)| notice.reason == reason && notice.note.contains(words);
    assert!(decision.notices.iter().any(is_it), "{reason:?}, {words}: {:?}", decision.notices);
}

/// Each way to rule `high` out, with the words for it.
fn sites_without_high() -> [(Site, &'static str); 3] {
    [
        (Site { allowed: Some("low"), ..Site::default() }, "does not list it"),
        (Site::with_quota(&scoped("In", "high", &json!({"pods": 0}))), "ResourceQuota classes allows no pod"),
        (Site { banned: Some("high"), ..Site::default() }, "is forbidden: by policy"),
    ]
}

fn jobs_that_name_high() -> [(Ray, &'static str); 2] {
    [
        (Ray { class_of_job: Some("high"), ..Ray::default() }, "the priority class is \"high\""),
        (
            Ray { class_of_workers: Some("high"), ..Ray::default() },
            "the priorityClassName of role w is \"high\"",
        ),
    ]
}

#[test]
fn a_job_whose_classes_are_allowed_joins_its_queue_and_then_gets_placeholders() {
    for (job, _) in jobs_that_name_high() {
        let actions = job.look(Site::default(), false).actions;
        assert!(matches!(actions[..], [Action::Ledger(Edit::Join(..))]), "{actions:?}");
        assert!(wants_placeholders(&job.look(Site::default(), true)));
    }
}

#[test]
fn a_job_with_a_forbidden_class_gets_neither_quota_nor_placeholders_and_is_told_why() {
    for is_admitted in [false, true] {
        for (job, field) in jobs_that_name_high() {
            for (site, why) in sites_without_high() {
                let decision = job.look(site, is_admitted);
                assert_told(&decision, Reason::PriorityClassForbidden, field);
                assert_told(&decision, Reason::PriorityClassForbidden, why);
                let leave = Action::Ledger(Edit::Leave((Key::new("team", "g"), None.into())));
                assert_eq!(decision.actions, Vec::from_iter(is_admitted.then_some(leave)));
                assert!(!wants_placeholders(&decision) && decision.recheck.is_some());
            }
        }
    }
}

#[test]
fn a_job_that_has_started_with_a_forbidden_class_is_left_alone() {
    for (job, _) in jobs_that_name_high() {
        let job = Ray { has_started: true, ..job };
        for (site, _) in sites_without_high() {
            let decision = job.look(site, true);
            assert_eq!((decision.actions, decision.notices), (Vec::new(), Vec::new()));
        }
    }
}

#[test]
fn a_move_to_a_forbidden_class_is_refused_and_a_move_away_from_one_is_made() {
    for (site, why) in sites_without_high() {
        assert_told(
            &Ray { asks_for: Some("high"), ..Ray::default() }.look(site, false),
            Reason::NotMoved,
            why,
        );
    }
    for (site, _) in sites_without_high() {
        let job = Ray { class_of_job: Some("high"), asks_for: Some("low"), ..Ray::default() };
        assert_told(&job.look(site, false), Reason::Moved, "with priority class low");
    }
}

#[test]
fn workers_that_their_classes_quota_cannot_take_get_no_placeholders() {
    let job = Ray { class_of_workers: Some("high"), ..Ray::default() };
    let look = |hard: u32, used: u32| {
        let mut site = Site::with_quota(&scoped("In", "high", &json!({"pods": hard})));
        site.quotas[0]["status"] = json!({"used": {"pods": used}});
        job.look(site, true)
    };
    let (too_small, too_full) = (look(1, 0), look(3, 2));
    assert_told(
        &too_small,
        Reason::NeverFits,
        "ResourceQuota classes: it needs pods 2, and the whole quota has 1",
    );
    assert_told(&too_full, Reason::RoomNotAssured, "ResourceQuota classes");
    assert_eq!([too_small, too_full, look(3, 1)].each_ref().map(wants_placeholders), [false, false, true]);
}
