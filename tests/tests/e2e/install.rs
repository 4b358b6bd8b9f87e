//! The chart, the examples, and leaving nothing behind.

use batchgate_model::{
    names,
    object::{self, label, text},
    yaml,
};
use batchgate_tests::{
    Cluster, Component, Process, eventually, kinds, repository, spark, succeeded,
    team::{Team, is_gated},
    tool,
};
use serde_json::{Value, json};

use crate::{modes::suspended_application, volcano};

pub fn manifest(path: &str) -> String {
    repository().join("manifests").join(path).to_string_lossy().into_owned()
}

/// Installs the chart, with these arguments, on a cluster that has none.
pub fn helm_install(cluster: &Cluster, arguments: &[&str]) {
    let usual =
        ["install", "batchgate", &manifest("chart"), "--namespace", names::HOME, "--create-namespace"];
    cluster.helm(&[&usual, arguments].concat());
}

fn render(arguments: &[&str]) -> Result<String, String> {
    let usual = ["template", "batchgate", &manifest("chart"), "--namespace", names::HOME];
    let output = crate::CLUSTER.call(&tool("env/bin/helm"), &[&usual, arguments].concat());
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn every_pod_of_the_chart_passes_the_restricted_profile_and_no_key_is_rendered() {
    let all = "certManager.enabled=true,monitoring.prometheusOperator=true,monitoring.grafanaDashboard=true";
    for arguments in [&[][..], &["--set", all]] {
        let rendered = render(arguments).unwrap();
        assert!(
            !rendered.contains("caBundle:")
                && !rendered.contains("kind: Secret")
                && !rendered.contains("BEGIN")
        );
        assert_eq!(rendered, render(arguments).unwrap(), "a sync would show a diff");
        let objects = yaml::documents(&rendered).unwrap();
        let templates: Vec<_> = objects
            .iter()
            .map(|object| &object["spec"]["template"])
            .filter(|template| template.is_object())
            .collect();
        assert_eq!(templates.len(), 3);
        for template in templates {
            let metadata = json!({"name": "probe", "namespace": names::HOME});
            let mut pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
            pod["spec"]["serviceAccountName"] = "batchgate-webhook".into();
            crate::CLUSTER.try_create(&pod, "&dryRun=All").unwrap();
            assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
            pod["spec"]["securityContext"].take();
            assert!(crate::CLUSTER.refusal(&pod).contains("restricted"));
        }
    }
}

#[test]
fn a_misspelt_value_is_refused() {
    for (value, named) in
        [("webhook.replica=3", "replica"), ("log.format=xml", "format"), ("config.queue.a=1", "queue")]
    {
        let error = render(&["--set", value]).unwrap_err();
        assert!(error.contains("schema") && error.contains(named), "{error}");
    }
}

/// One job that waits on each backend, and one that we have suspended.
fn held_jobs(cluster: &Cluster) -> (Vec<Value>, Value) {
    let teams = ["builtin", "kueue", "volcano"].map(|backend| Team::on(cluster, backend, backend));
    cluster.set_capacity("builtin", &json!({"cpu": 3}));
    teams[0].running(&teams[0].submit("running"));
    volcano::create_queue(&teams[2], &json!({"cpu": "3"}));
    let waiting = |team: &Team| {
        let driver = team.submit("waiting");
        team.told(&driver, "Queued");
        driver
    };
    let mut pods: Vec<_> = teams.iter().map(waiting).collect();
    pods.push(cluster.create(&spark::executor_pod(&pods[0], 1)));
    (pods, suspended_application(&teams[1]))
}

fn assert_nothing_is_held(cluster: &Cluster, (pods, application): &(Vec<Value>, Value)) {
    for kind in kinds::WEBHOOKS {
        assert_eq!(cluster.get(kind, "", names::CONFIGURATION), None);
    }
    for pod in pods {
        assert!(!is_gated(&cluster.reread(pod).expect("no pod is lost")), "{}", object::name(pod));
    }
    assert_eq!(cluster.reread(application).unwrap()["spec"]["suspend"], false);
    assert_eq!(cluster.list(kinds::WORKLOAD, ""), [] as [Value; 0]);
    let groups = cluster.list(kinds::POD_GROUP, "");
    assert!(groups.len() == 1 && groups[0]["spec"]["minResources"].is_null(), "{groups:?}");
    // The API server calls a deleted webhook for a moment longer.
    let later = spark::driver_pod("builtin", "later");
    cluster.wait_until_left_alone(&later);
    assert_eq!(label(&cluster.create(&later), names::GANG), None);
}

/// Two jobs of 3 cpu wait for a queue that does not exist, under a ResourceQuota of 5.
fn shrunk_drivers(cluster: &Cluster) -> [Value; 2] {
    let team = Team::on(cluster, "limited", "builtin");
    team.limit_cpu(5);
    ["a", "b"].map(|name| team.submit(name))
}

/// The first has started at its full size. There is no room for the second, which says so.
fn assert_none_runs_shrunk(cluster: &Cluster, drivers: &[Value; 2]) {
    let cpu = |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone();
    let [first, second] = drivers.each_ref().map(|driver| cluster.reread(driver).unwrap());
    assert_eq!((cpu(&drivers[0]), cpu(&first), is_gated(&first)), (json!("0"), json!("1"), false));
    assert!(is_gated(&second) && second["status"]["phase"] == "Failed", "{second}");
    assert!(text(&second["status"]["message"]).contains("its ResourceQuota has no room for it"));
    cluster.delete(&second);
}

#[test]
fn helm_installs_the_examples_work_and_helm_uninstall_leaves_nothing_held() {
    let cluster = Cluster::bare("e2e-helm");
    cluster.install_crds(&["kueue", "volcano", "spark-operator"]);
    helm_install(&cluster, &["--values", &manifest("examples/builtin-values.yaml")]);
    cluster.point_at_the_service(None);
    cluster.write_config(text(
        &cluster.get(kinds::CONFIG_MAP, names::HOME, "batchgate-config").unwrap()["data"]["config.yaml"],
    ));
    cluster.run(Component::Controller);
    cluster.run(Component::Webhook);
    for backend in ["builtin", "kueue", "volcano"] {
        cluster.kubectl(&[
            "apply",
            "--warnings-as-errors",
            "-f",
            &manifest(&format!("examples/{backend}.yaml")),
        ]);
    }
    let report = cluster.batchgate(&["doctor"]);
    for line in ["queue in batch on builtin", "queue in batchgate on kueue", "queue in batch on volcano"] {
        assert!(report.contains(line), "{report}");
    }

    let (held, shrunk) = (held_jobs(&cluster), shrunk_drivers(&cluster));
    cluster.helm(&["uninstall", "batchgate", "--namespace", names::HOME]);
    assert_none_runs_shrunk(&cluster, &shrunk);
    assert_nothing_is_held(&cluster, &held);
    cluster.wait_until_nothing_of_ours_stays();
}

#[test]
fn release_removes_the_job_that_an_interrupted_uninstall_has_left() {
    let cluster = Cluster::bare("e2e-interrupted");
    helm_install(&cluster, &["--set", "nodeSelector.pool=none"]);
    let mut helm = cluster.command(&tool("env/bin/helm"));
    helm.args(["uninstall", "batchgate", "--namespace", names::HOME]);
    let helm = Process::spawn(&mut helm, &cluster.folder().join("helm.log"));
    eventually("the Job's pod", || cluster.list(kinds::POD, names::HOME).pop());
    drop(helm);
    assert!(cluster.batchgate(&["release"]).contains("delete jobs/batchgate-release"));
    cluster.helm(&["uninstall", "batchgate", "--namespace", names::HOME, "--no-hooks"]);
    cluster.wait_until_nothing_of_ours_stays();
}

#[test]
fn our_pods_preempt_no_job_and_a_rollout_keeps_a_replica() {
    for (replicas, unavailable) in [(1, 0), (2, 1)] {
        let values =
            format!("webhook.hostNetwork=true,webhook.replicas={replicas},controller.replicas={replicas}");
        let objects = yaml::documents(&render(&["--set", &values]).unwrap()).unwrap();
        let class = objects.iter().find(|object| object["kind"] == "PriorityClass").unwrap();
        assert_eq!(class["preemptionPolicy"], "Never");
        for object in objects.iter().filter(|object| object["spec"]["template"].is_object()) {
            assert_eq!(object["spec"]["template"]["spec"]["priorityClassName"], object::name(class));
            let rollout = &object["spec"]["strategy"]["rollingUpdate"];
            assert!(object["kind"] == "Job" || rollout["maxUnavailable"] == unavailable, "{rollout}");
        }
    }
}

#[test]
fn the_files_of_a_release_name_its_image_and_match_their_checksums() {
    let (cluster, version) = (&crate::CLUSTER, env!("CARGO_PKG_VERSION"));
    let shell = |script: &str| succeeded(cluster.call("sh".as_ref(), &["-ec", script, &manifest("dist.sh")]));
    shell(
        r#"echo a >a; echo b >b; IMAGE=example.com/bg DOWNLOADS=https://example.com/v "$0" dist amd64=a arm64=b"#,
    );
    assert_eq!(shell("cd dist; sha256sum --check SHA256SUMS").lines().count(), 7);
    let image = format!(r#"image: "example.com/bg:{version}""#);
    let chart = cluster.helm(&["template", &format!("dist/batchgate-{version}.tgz")]);
    assert_eq!([chart, shell("cat dist/install.yaml")].map(|text| text.matches(&image).count()), [3, 2]);

    let (krew, sums) =
        (yaml::documents(&shell("cat dist/krew.yaml")).unwrap().remove(0), shell("cat dist/SHA256SUMS"));
    for (place, (architecture, binary)) in [("amd64", "a\n"), ("arm64", "b\n")].into_iter().enumerate() {
        let platform = &krew["spec"]["platforms"][place];
        let archive = text(&platform["uri"]).strip_prefix("https://example.com/v/").unwrap();
        assert!(sums.contains(&format!("{}  {archive}", text(&platform["sha256"]))), "{platform}");
        assert_eq!(shell(&format!("tar -xOf dist/{archive} batchgate")), binary);
        let image = shell(&format!("tar -xOf dist/batchgate-{version}-image-{architecture}.tar"));
        assert!(image.contains(&format!(r#""architecture": "{architecture}""#)));
        assert_eq!(image.matches(&format!(r#""docker.io/library/batchgate:{version}""#)).count(), 2);
    }
}

#[test]
fn release_frees_everything_while_batchgate_is_down() {
    let cluster = Cluster::start("e2e-release");
    cluster.install_crds(&["kueue", "volcano", "spark-operator"]);
    let (held, shrunk) = (held_jobs(&cluster), shrunk_drivers(&cluster));
    cluster.kill(Component::Controller);
    cluster.kill(Component::Webhook);
    let plan = cluster.batchgate(&["release", "--dry-run"]);
    assert!(
        plan.contains("would resume sparkapplications kueue/evicted")
            && plan.contains("would fail driver limited/b-driver: its ResourceQuota has no room")
            && plan.contains("2 of 2 pods are gated"),
        "{plan}"
    );
    assert!(is_gated(&cluster.reread(&held.0[0]).unwrap()) && !cluster.ca_bundle().is_empty());
    cluster.batchgate(&["release"]);
    assert_none_runs_shrunk(&cluster, &shrunk);
    assert_nothing_is_held(&cluster, &held);
    assert_eq!(cluster.batchgate(&["release"]), "Nothing is held, and no webhook is registered.\n");
}

#[test]
fn installing_again_keeps_the_config_and_leaves_a_job_that_was_let_go_alone() {
    let cluster = Cluster::start("e2e-reinstall");
    cluster.set_capacity("team", &json!({"cpu": 3}));
    let team = Team::on(&cluster, "team", "builtin");
    let driver = team.running(&team.submit("etl"));
    team.running(&team.create(&spark::executor_pod(&driver, 1)));
    cluster.batchgate(&["release"]);
    cluster.install();
    cluster.wait_until_the_webhook_is_called();
    assert!(cluster.batchgate(&["doctor", "-n", "team"]).contains("outside any queue: pod/etl-driver"));
    // The webhook remembers a driver's marks for two seconds.
    let executor = spark::executor_pod(&driver, 2);
    cluster.wait_until_left_alone(&executor);
    assert_eq!(label(&team.running(&team.create(&executor)), names::GANG), None);
    assert!(
        cluster
            .kubectl(&["get", "configmap", "batchgate-config", "-n", names::HOME, "-o", "yaml"])
            .contains("team")
    );
}
