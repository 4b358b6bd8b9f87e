//! The web page as a pod, and who can reach it.

use batchgate_model::{
    names,
    object::{self, text},
};
use batchgate_tests::{eventually, kinds::Kind, tool};
use serde_json::{Value, json};

use crate::{installation::Installation, jobs::Sum};

const BUSYBOX: &str = "localhost/busybox:1";

/// What another pod gets from this address. None if it cannot connect.
fn fetch(batchgate: &Installation, visitor: &[&str], address: &str) -> Option<Value> {
    let url = format!("http://{address}/api/board");
    let wget = [&["exec"], visitor, &["--", "wget", "-q", "-O", "-", &url]].concat();
    let output = batchgate.call(&tool("env/bin/kubectl"), &wget);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || error.contains("Connection refused"), "{error}");
    serde_json::from_slice(&output.stdout).ok()
}

fn with_page(batchgate: &Installation, ui: &Value) -> String {
    batchgate.upgrade(&json!({"ui": ui}));
    let pod = eventually("one pod of the page", || <[Value; 1]>::try_from(batchgate.pods_of("ui")).ok());
    let log = batchgate.kubectl(&["logs", "-n", names::HOME, object::name(&pod[0]), "-c", "batchgate"]);
    assert!(log.starts_with("The page is at"), "{log}");
    format!("{}:8642", text(&pod[0]["status"]["podIP"]))
}

#[test]
#[ignore = "needs a real node: run `make test-node`"]
fn the_page_is_off_by_default_then_closed_and_is_reached_only_through_a_proxy_or_when_opened() {
    let batchgate = Installation::new(&json!({}));
    assert_eq!(batchgate.pods_of("ui"), [] as [Value; 0]);
    let team = batchgate.team("team", "builtin");
    team.label(names::QUEUE, "default");
    let job = Sum::submit(&team, "sum", &[]);
    let driver = job.driver.clone();
    job.finishes();
    let run = team.recorded(&driver);
    assert!(run["state"] == "Succeeded" && run["resourceSeconds"]["cpu"].as_f64() > Some(0.0), "{run}");

    let visitor = ["-n", team.name, "visitor"];
    batchgate.kubectl(&[&["run", "--image", BUSYBOX], &visitor[..]].concat());
    batchgate.kubectl(&["wait", "--for=condition=Ready", "-n", team.name, "pod/visitor"]);
    let shows_the_run = |address: &str| {
        let answer = eventually("the page", || fetch(&batchgate, &visitor, address));
        assert_eq!(json!([answer["problem"], answer["view"]["notes"]]), json!([null, []]));
        // A new record also takes in the pods of an earlier test that the API server still remembers.
        let rows = object::list(&answer["view"]["usage"]["rows"]);
        let of_team = rows.iter().find(|row| row["namespace"] == team.name).expect("the team has a row");
        assert_eq!(of_team["resourceSeconds"], run["resourceSeconds"]);
    };
    let service = format!("batchgate-ui.{}.svc.cluster.local", names::HOME);

    let pod = with_page(&batchgate, &json!({"enabled": true}));
    assert_eq!(fetch(&batchgate, &visitor, &pod), None);
    assert_eq!(batchgate.get(Kind::new("v1", "services"), names::HOME, "batchgate-ui"), None);
    let account = format!("--as=system:serviceaccount:{}:batchgate-ui", names::HOME);
    let rights = batchgate.kubectl(&["auth", "can-i", "--list", "-n", names::HOME, &account]);
    let may_write = |line: &&str| {
        !line.contains("selfsubject")
            && ["create", "update", "patch", "delete"].iter().any(|verb| line.contains(verb))
    };
    assert!(
        rights.contains("watch")
            && !rights.contains("secrets")
            && !rights.lines().any(|line| may_write(&line)),
        "{rights}"
    );

    // It passes each connection on as it is, with the Service's name as its Host.
    let proxy = json!({"image": BUSYBOX, "command": ["sh", "-c", "trap exit TERM; nc -ll -p 4180 -e nc 127.0.0.1 8642 & wait"]});
    let pod = with_page(&batchgate, &json!({"enabled": true, "proxy": {"container": proxy}}));
    assert_eq!(fetch(&batchgate, &visitor, &pod), None);
    shows_the_run(&service);

    shows_the_run(&with_page(&batchgate, &json!({"enabled": true, "openWithoutLogin": true})));
    shows_the_run(&service);
    batchgate.uninstall(&[]);
}
