//! A copy of a running driver, made from its stored YAML, is a job of its own.

use batchgate_model::{
    names,
    object::{self, annotation},
};
use batchgate_tests::team::gang;
use serde_json::{Value, json};

use super::{
    Backend,
    job::{Job, Kind},
    on_every_backend,
    players::GROUP_ANNOTATION,
    tenant::{Tenant, row},
};

on_every_backend!(
    a_copy_with_new_names_is_its_own_gang_from_its_creation,
    copies_with_generated_names_and_one_conf_map_become_gangs_of_their_own,
);

on_every_backend!(for Spark and Ray: a_copy_that_nothing_could_size_is_kept_out_of_the_originals_gang);

/// With our labels and annotations and Spark's application id, and with no name yet.
fn copy(driver: &Value) -> Value {
    let mut copy = json!({"apiVersion": "v1", "kind": "Pod", "spec": driver["spec"]});
    copy["spec"]["nodeName"].take();
    for key in ["namespace", "labels", "annotations"] {
        copy["metadata"][key] = driver["metadata"][key].clone();
    }
    copy
}

/// In a queue that fits two, the first copy runs whole beside the original, and the second waits its turn.
#[track_caller]
fn take_turns(tenant: &Tenant, original: &Job, running: &Job, waiting: Job) {
    let waiting = waiting.waits();
    let shown = row(tenant, waiting.gang(), "waiting", |row| row["state"] == "Waiting");
    assert_eq!([&shown["name"], &shown["requests"]["cpu"]], [object::name(&waiting.object), "3"]);
    original.end("Succeeded");
    for job in [running, &waiting.starts()] {
        assert_eq!(tenant.reserved(job.gang()), "cpu 3, memory 4224Mi");
        let group = (tenant.backend == Backend::Volcano).then_some(job.gang());
        for pod in &job.pods {
            assert_eq!((gang(pod), annotation(pod, GROUP_ANNOTATION)), (job.gang(), group));
        }
    }
}

fn a_copy_with_new_names_is_its_own_gang_from_its_creation(backend: Backend) {
    let tenant = Tenant::new(backend, 6);
    let original = Job::submit(&tenant, Kind::Spark, "etl", 3).starts();
    let submit = |name: &str| {
        let mut driver = copy(&original.pods[0]);
        driver["metadata"]["name"] = format!("{name}-driver").into();
        driver["spec"]["volumes"][0]["configMap"]["name"] = format!("spark-drv-{name}-conf-map").into();
        let job = Job::spark(&tenant, &driver, 3);
        assert_ne!(job.gang(), original.gang());
        let group = (backend == Backend::Volcano).then_some(job.gang());
        assert_eq!(annotation(&job.object, GROUP_ANNOTATION), group);
        job
    };
    let (one, two) = (submit("one").starts(), submit("two"));
    assert_ne!(one.gang(), two.gang());
    take_turns(&tenant, &original, &one, two);
}

fn copies_with_generated_names_and_one_conf_map_become_gangs_of_their_own(backend: Backend) {
    let tenant = Tenant::new(backend, 6);
    let original = Job::submit(&tenant, Kind::Spark, "etl", 3).starts();
    let submit = |taken: &[&str]| {
        let mut driver = copy(&original.pods[0]);
        driver["metadata"]["generateName"] = "copy-".into();
        let moved =
            tenant.until(&tenant.create(&driver), "in a gang of its own", |pod| !taken.contains(&gang(pod)));
        Job::of_driver(&tenant, moved, 3)
    };
    let one = submit(&[original.gang()]).starts();
    let two = submit(&[original.gang(), one.gang()]);
    take_turns(&tenant, &original, &one, two);
}

fn a_copy_that_nothing_could_size_is_kept_out_of_the_originals_gang(backend: Backend, kind: Kind) {
    let tenant = Tenant::new(backend, 3);
    let original = Job::submit(&tenant, kind, "etl", 2).starts();
    // A Ray pod with no RayCluster, or a driver with no conf map.
    let mut pod = copy(&original.pods[0]);
    pod["metadata"]["name"] = "copy".into();
    pod["spec"]["volumes"].as_array_mut().expect("a list").retain(|volume| volume["configMap"].is_null());
    assert_eq!(object::label(&tenant.create(&pod), names::GANG), None);
}
