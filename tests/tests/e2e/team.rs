//! A labelled namespace, and the things that tests do in it.

use std::ops::Deref;

use batchgate_api::kinds::{self, Kind};
use batchgate_model::{
    names,
    object::{self, label, list, text},
};
use batchgate_tests::{Cluster, eventually, spark, stays};
use serde_json::{Value, json};

pub struct Team<'a> {
    cluster: &'a Cluster,
    /// Of the namespace and of its queue.
    pub name: &'a str,
    pub namespace: Value,
}

impl Deref for Team<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

pub fn gang(pod: &Value) -> &str {
    label(pod, names::GANG).expect("the pod is marked")
}

pub fn is_gated(pod: &Value) -> bool {
    list(&pod["spec"]["schedulingGates"]).iter().any(|gate| gate["name"] == names::GATE)
}

impl<'a> Team<'a> {
    pub fn new(name: &'a str, backend: &str) -> Self {
        Self::on(&crate::CLUSTER, name, backend)
    }

    pub fn on(cluster: &'a Cluster, name: &'a str, backend: &str) -> Self {
        Self {
            cluster,
            name,
            namespace: cluster.namespace(name, &json!({names::BACKEND: backend, names::QUEUE: name})),
        }
    }

    /// A job of a driver and two executors, cpu 3 and 4224Mi in all. Returns its driver.
    pub fn submit(&self, app: &str) -> Value {
        self.submit_with(&spark::driver_pod(self.name, app), "")
    }

    pub fn submit_with(&self, driver: &Value, properties: &str) -> Value {
        let driver = self.create(driver);
        self.create(&spark::conf_map(&driver, properties));
        driver
    }

    pub fn application(&self, name: &str, spec: &Value) -> Value {
        let mut application = json!({
            "apiVersion": "sparkoperator.k8s.io/v1beta2",
            "kind": "SparkApplication",
            "metadata": {"name": name, "namespace": self.name},
            "spec": {"type": "Scala", "sparkVersion": "4.0.1", "mainApplicationFile": "local:///a.jar", "driver": {}, "executor": {}},
        });
        for (key, value) in spec.as_object().expect("a mapping") {
            application["spec"][key] = value.clone();
        }
        application
    }

    /// The driver that spark-operator would make for this run of `application`.
    pub fn operators_driver(&self, application: &Value, run: &str) -> Value {
        let name = object::name(application);
        let mut driver = spark::driver_pod(self.name, &format!("{name}-{run}"));
        driver["metadata"]["name"] = format!("{name}-driver").into();
        driver["metadata"]["labels"]["sparkoperator.k8s.io/app-name"] = name.into();
        driver["metadata"]["labels"]["sparkoperator.k8s.io/submission-id"] = run.into();
        driver
    }

    /// Waits until the object passes `test`.
    #[track_caller]
    pub fn until(&self, object: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} to be {what}", object::name(object)), || self.reread(object).filter(&test))
    }

    #[track_caller]
    pub fn running(&self, pod: &Value) -> Value {
        self.until(pod, "running", |pod| pod["status"]["phase"] == "Running")
    }

    #[track_caller]
    pub fn released(&self, pod: &Value) -> Value {
        self.until(pod, "released", |pod| !is_gated(pod))
    }

    #[track_caller]
    pub fn stays_held(&self, pod: &Value) {
        stays(&format!("{} is held", object::name(pod)), || {
            self.reread(pod).is_some_and(|pod| is_gated(&pod))
        });
    }

    #[track_caller]
    pub fn gone(&self, object: &Value) {
        eventually(&format!("{} to go", object::name(object)), || {
            self.reread(object).is_none().then_some(())
        });
    }

    #[track_caller]
    pub fn end(&self, pod: &Value, phase: &str) {
        self.set_status(&self.running(pod), &json!({"phase": phase}));
    }

    #[track_caller]
    pub fn reservation(&self, kind: Kind, pod: &Value) -> Value {
        eventually(&format!("the reservation of {}", gang(pod)), || self.get(kind, self.name, gang(pod)))
    }

    /// Waits for an Event on `job`, and returns its text.
    #[track_caller]
    pub fn told(&self, job: &Value, reason: &str) -> String {
        eventually(&format!("an Event {reason} on {}", object::name(job)), || {
            let mut events = self.events(self.name).into_iter().rev();
            let event = events
                .find(|event| event["reason"] == reason && event["regarding"]["uid"] == object::uid(job))?;
            Some(text(&event["note"]).to_owned())
        })
    }

    pub fn pods(&self) -> Vec<Value> {
        self.list(kinds::POD, self.name)
    }
}
