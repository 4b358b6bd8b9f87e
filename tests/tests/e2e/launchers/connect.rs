//! spark-operator's SparkConnect.

use std::process::Command;

use batchgate_model::{
    names,
    object::{self, Reference, annotation, label, text},
};
use batchgate_tests::{
    connect, eventually, kinds,
    team::{gang, is_gated},
};
use serde_json::json;

use crate::{eviction, kueue};

#[test]
fn a_server_and_its_executors_are_one_gang_with_only_the_templates_requests_for_the_server() {
    let team = crate::team("connect", "kueue");
    let mut resource = connect::resource(team.name, "sql", 2);
    resource["metadata"]["labels"] = json!({names::QUEUE: "analysts"});
    let resource = team.create(&resource);
    let server =
        team.create(&connect::server(&resource, "--conf spark.driver.cores=2 --conf spark.driver.memory=8g"));
    team.stays_held(&server);
    let workload = kueue::admit(&team, &server);
    assert_eq!(kueue::reserved(&workload), "cpu 2500m, memory 3840Mi, pods 3");
    assert_eq!(workload["spec"]["queueName"], "analysts");
    assert_eq!(object::controller(&workload), Some(Reference::to(&resource)));
    team.told(&resource, "Admitted");

    for number in 1..=2 {
        let executor = team.running(&team.create(&connect::executor(&team.running(&server), number)));
        assert_eq!((gang(&executor), annotation(&executor, names::CLIENT_MODE)), (gang(&server), None));
    }
    assert_eq!(team.list(kinds::WORKLOAD, team.name).len(), 1);
    team.delete(&resource);
    team.gone(&workload);
}

#[test]
fn the_usual_refusals_hold_for_the_manifest_and_for_the_server() {
    let team = crate::team("connect-refused", "kueue");
    let mut resource = connect::resource(team.name, "sql", 2);
    let stored = team.create(&resource);
    resource["metadata"]["name"] = "elastic".into();
    resource["spec"]["dynamicAllocation"] = json!({"enabled": true});
    resource["spec"]["executor"]["memory"] = "1.5g".into();
    let refusal = team.refusal(&resource);
    assert!(
        refusal.contains("spec.dynamicAllocation.enabled") && refusal.contains("spec.executor.memory"),
        "{refusal}"
    );
    let elastic = connect::server(&stored, "--conf spark.dynamicAllocation.enabled=true");
    assert!(team.refusal(&elastic).contains("a gang needs a fixed size"));
    assert!(team.told(&stored, "CannotSize").contains("a gang needs a fixed size"));
}

#[test]
fn a_profile_reaches_the_servers_command_as_text_and_only_once() {
    let team = crate::team("connect-rapids", "kueue");
    let odd = "it's $(echo run) `echo run` \"so\"; a\\b";
    team.configure("rapidsProfiles", team.name, json!({"sparkConf": {"spark.note": odd}}));
    let mut resource = connect::resource(team.name, "sql", 1);
    resource["metadata"]["labels"] = json!({names::RAPIDS: team.name});
    let resource = eventually("the profile to be loaded", || team.try_create(&resource, "").ok());
    let server = team.create(&connect::server(&resource, "--conf spark.two.lines=\"a \\\n b\""));

    let command = text(&server["spec"]["containers"][0]["args"][0]);
    let printed =
        Command::new("bash").args(["-c", &command.replace(connect::START, "printf '%s\\n'")]).output();
    let words = String::from_utf8(printed.unwrap().stdout).unwrap();
    for word in
        [&format!("spark.note={odd}"), "spark.plugins=com.nvidia.spark.SQLPlugin", "spark.two.lines=a  b"]
    {
        assert_eq!(words.lines().filter(|line| *line == word).count(), 1, "{words}");
    }
    assert!(kueue::reserved(&kueue::admit(&team, &server)).contains("nvidia.com/gpu 1"));

    let mut again = connect::server(&resource, "");
    (again["metadata"]["name"], again["spec"]) = ("again".into(), server["spec"].clone());
    assert_eq!(team.try_create(&again, "&dryRun=All").unwrap()["spec"], server["spec"]);
}

#[test]
fn a_held_server_is_sized_by_its_own_command_until_it_is_replaced() {
    let team = crate::team("connect-edited", "builtin");
    team.set_capacity(team.name, &json!({"cpu": 3}));
    let resource = team.create(&connect::resource(team.name, "sql", 5));
    let server = team.create(&connect::server(&resource, ""));
    assert!(team.told(&resource, "NeverFits").contains("delete its held server pod"));

    let resource = team.merge(&resource, &json!({"spec": {"executor": {"instances": 2}}}));
    team.stays_held(&server);
    team.delete(&server);
    team.gone(&server);
    team.running(&team.create(&connect::server(&resource, "")));
}

#[test]
fn an_evicted_server_is_deleted_and_the_next_returns_to_its_workload() {
    let team = crate::team("connect-evicted", "kueue");
    let resource = team.create(&connect::resource(team.name, "sql", 1));
    let first = team.create(&connect::server(&resource, ""));
    let workload = kueue::admit(&team, &first);
    let executor = team.running(&team.create(&connect::executor(&team.running(&first), 1)));

    eviction::evict(&team, &workload);
    [&first, &executor].into_iter().for_each(|pod| team.gone(pod));
    eviction::requeued(&team, &workload);
    let second = team.create(&connect::server(&resource, ""));
    team.stays_held(&second);
    eviction::readmit(&team, &workload);
    team.running(&second);
    assert_eq!(team.list(kinds::WORKLOAD, team.name).len(), 1);

    // The operator does not replace a server that has ended.
    team.end(&second, "Failed");
    team.until(&workload, "finished", |workload| object::holds(workload, "Finished"));
}

#[test]
fn a_new_server_waits_for_the_executors_of_the_last_and_then_queues_at_its_own_size() {
    let team = crate::team("connect-replaced", "kueue");
    let resource = team.create(&connect::resource(team.name, "sql", 1));
    let first = team.create(&connect::server(&resource, ""));
    let workload = kueue::admit(&team, &first);
    let mut executor = connect::executor(&team.running(&first), 1);
    executor["metadata"]["finalizers"] = json!(["example.org/slow"]);
    let executor = team.running(&team.create(&executor));
    team.delete(&first);
    team.gone(&first);

    let second = team.create(&connect::server(&resource, "--conf spark.executor.instances=4"));
    team.told_that(&resource, "Queued", "the last server");
    team.merge(&executor, &json!({"metadata": {"finalizers": null}}));
    team.until(&workload, "replaced", |now| object::uid(now) != object::uid(&workload));
    assert_eq!(kueue::reserved(&kueue::admit(&team, &second)), "cpu 4500m, memory 6656Mi, pods 5");
    team.running(&second);
}

#[test]
fn an_edit_to_the_executors_template_counts_while_the_server_is_held() {
    let (team, first) = super::full_queue("connect-template");
    let resource = team.create(&connect::resource(team.name, "sql", 1));
    let server = team.create(&connect::server(&resource, ""));
    team.told(&resource, "Queued");
    let sidecar = json!({"name": "logs", "resources": {"limits": {"cpu": "2"}}});
    let template = json!({"spec": {"containers": [{"name": "spark-kubernetes-executor"}, sidecar]}});
    team.merge(&resource, &json!({"spec": {"executor": {"template": template}}}));
    team.end(&first, "Succeeded");
    assert!(team.told(&resource, "NeverFits").contains("3500m"));
    team.stays_held(&server);
}

#[test]
fn the_executors_of_a_server_from_before_the_label_queue_one_by_one() {
    let team = crate::team("connect-earlier", "kueue");
    let resource = team.create(&connect::resource(team.name, "sql", 1));
    let mut server = connect::server(&resource, "");
    // The webhook is not called without this label, as it is not for a namespace that has none.
    server["metadata"]["labels"].as_object_mut().unwrap().remove("sparkoperator.k8s.io/connect-name");
    let server = team.running(&team.create(&server));
    assert_eq!(label(&server, names::GANG), None);
    let executor = team.create(&connect::executor(&server, 1));
    assert!(is_gated(&executor) && annotation(&executor, names::CLIENT_MODE).is_some());
}
