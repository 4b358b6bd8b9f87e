//! Unedited jobs run, and what is reserved for them is what they take.

use batchgate_model::{object, queue::Backend};
use batchgate_tests::{
    eventually, ray, spark, stays,
    team::{Team, requests},
};
use serde_json::{Value, json};

use crate::{apply, expect_reserved, reserved, running_pods, start, start_all, state, team};

/// Runs the job, and returns its pods and the most that was reserved meanwhile.
fn follow(team: &Team, backend: Backend, mut done: impl FnMut() -> bool) -> (Vec<Value>, String) {
    let mut most = reserved(team, backend);
    let pods = team.follow(
        |_| {},
        || {
            most = reserved(team, backend).at_least(&most);
            done()
        },
    );
    (pods, most.to_string())
}

fn spark_runs_to_completion(backend: Backend) {
    let cluster = start_all("spark", backend);
    let operated = team(&cluster, "operated", backend, "8", "16Gi");
    let mut application = operated.pi("pi");
    let sidecar =
        json!({"name": "logs", "image": "logs", "resources": {"limits": {"cpu": "100m", "memory": "32Mi"}}});
    application["spec"]["executor"]["sidecars"] = json!([sidecar]);
    let application = apply(&operated, &application);
    let (pods, most) = follow(&operated, backend, || {
        ["COMPLETED", "FAILED"].contains(&state(&operated, &application).as_str())
    });
    assert_eq!(state(&operated, &application), "COMPLETED");
    assert!(operated.pod_log(operated.name, "pi-driver").contains("Pi is roughly 3."));
    assert_eq!((requests(&pods).to_string(), most.as_str()), (most.clone(), "cpu 2100m, memory 1824Mi"));
    expect_reserved(&operated, backend, "nothing");

    let plain = team(&cluster, "plain", backend, "8", "16Gi");
    let mut submit = plain.spark_submit(plain.name, "pi", &[spark::PI]);
    let (pods, most) = follow(&plain, backend, || submit.exit_code().is_some());
    assert!(pods.iter().any(|pod| plain.pod_log(plain.name, object::name(pod)).contains("Pi is roughly 3.")));
    assert_eq!((pods.len(), requests(&pods).to_string()), (3, most));
    expect_reserved(&plain, backend, "nothing");
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn spark_runs_to_completion_and_its_quota_returns() {
    [Backend::Kueue, Backend::Volcano].into_iter().for_each(spark_runs_to_completion);
}

/// The shape of a RayJob in Volcano's guide: requests of 200m, and no memory.
fn small_job(namespace: &str) -> Value {
    let mut job = ray::resource("RayJob", namespace, "ray", &[ray::group("workers", 1)]);
    for group in ["/headGroupSpec", "/workerGroupSpecs/0"] {
        let resources = job
            .pointer_mut(&format!("/spec/rayClusterSpec{group}/template/spec/containers/0/resources"))
            .unwrap();
        *resources = json!({"requests": {"cpu": "200m"}, "limits": {"cpu": "1"}});
    }
    job
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn ray_pods_are_placed_and_equal_their_reservation() {
    for backend in [Backend::Kueue, Backend::Volcano] {
        let cluster = start_all("ray", backend);
        let mut hosts = ray::group("hosts", 1);
        hosts["numOfHosts"] = 2.into();
        let mut autoscaling = ray::resource("RayService", "service", "ray", &[hosts]);
        autoscaling["spec"]["rayClusterConfig"]["enableInTreeAutoscaling"] = true.into();
        let mut sidecar = small_job("sidecar");
        sidecar["spec"]["submissionMode"] = "SidecarMode".into();
        let many: Vec<_> = (0..20).map(|n| ray::group(&format!("group-{n}"), 1)).collect();
        for (resource, pods, want) in [
            (
                ray::resource("RayCluster", "cluster", "ray", &[ray::group("workers", 2)]),
                3,
                "cpu 3, memory 3Gi",
            ),
            (ray::resource("RayCluster", "many", "ray", &many), 21, "cpu 21, memory 21Gi"),
            (small_job("job"), 3, "cpu 900m, memory 456Mi"),
            (sidecar, 2, "cpu 900m, memory 456Mi"),
            (autoscaling, 3, "cpu 3500m, memory 3584Mi"),
        ] {
            let team = team(&cluster, object::namespace(&resource), backend, "30", "30Gi");
            let stored = apply(&team, &resource);
            assert_eq!(requests(&running_pods(&team, pods)).to_string(), want);
            expect_reserved(&team, backend, want);
            team.delete(&stored);
            expect_reserved(&team, backend, "nothing");
        }
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn the_sizes_in_public_guides_are_what_the_backends_reserve() {
    let on_volcano = json!({
        "driver": {"memory": "8g"},
        "executor": {"instances": 1, "memory": "4g", "memoryOverhead": "2g"},
    });
    let gpu = json!({
        "mainApplicationFile": "local:///a.py",
        "sparkConf": {
            "spark.executor.memoryOverhead": "3g",
            "spark.executor.resource.gpu.amount": "1",
            "spark.executor.resource.gpu.vendor": "nvidia.com",
        },
        "executor": {"instances": 1, "memory": "5000m", "gpu": {"name": "nvidia.com/gpu", "quantity": 1}},
    });
    let no_factor = json!({"memoryOverheadFactor": "0", "executor": {"instances": 2}});
    let simulated = |team: &Team, spec: &Value, scheduler: Option<&str>| {
        let mut application = team.application("etl", spec);
        application["spec"]["image"] = "simulated".into();
        application["spec"]["mainClass"] = "a.Main".into();
        application["spec"]["batchScheduler"] = scheduler.into();
        apply(team, &application)
    };
    for (backend, operators_own) in
        [(Backend::Kueue, false), (Backend::Volcano, false), (Backend::Volcano, true)]
    {
        let cluster = start(&format!("guides-{backend}-{operators_own}"));
        cluster.run_backend(backend);
        cluster.run_spark_operator(if operators_own { &["--enable-batch-scheduler"] } else { &[] });
        let scheduler = (backend == Backend::Volcano).then_some("volcano");
        for (name, spec, want) in [
            ("large", &on_volcano, "cpu 2, memory 15155Mi"),
            ("gpu", &gpu, "cpu 2, memory 9505Mi, nvidia.com/gpu 1"),
            ("floor", &no_factor, "cpu 3, memory 4224Mi"),
        ] {
            let team = Team::on(&cluster, name, backend.name());
            cluster.create_queue(
                backend,
                name,
                name,
                &json!({"cpu": "9", "memory": "20Gi", "nvidia.com/gpu": "1"}),
            );
            simulated(&team, spec, scheduler);
            let driver = &running_pods(&team, 1)[0];
            expect_reserved(&team, backend, want);
            assert_eq!(
                object::annotation(driver, "scheduling.k8s.io/group-name") == Some("spark-etl-pg"),
                operators_own
            );
        }
        let small = team(&cluster, "small", backend, "9", "4Gi");
        assert!(small.told(&simulated(&small, &no_factor, scheduler), "NeverFits").contains("4224Mi"));

        if backend == Backend::Kueue || !operators_own {
            cluster.run_kuberay(&[]);
            let team = team(&cluster, "ray", backend, "9", "9Gi");
            let mut resource = ray::resource("RayCluster", team.name, "ray", &[ray::group("workers", 2)]);
            resource["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] =
                "2Gi".into();
            apply(&team, &resource);
            expect_reserved(&team, backend, "cpu 3, memory 4Gi");
        }
    }
}

#[test]
#[ignore = "needs the real programs: run `make interop`"]
fn applying_a_manifest_again_restarts_nothing_and_shows_no_diff() {
    let cluster = start_all("apply", Backend::Kueue);
    for (name, how) in [("client-side", "--server-side=false"), ("server-side", "--server-side=true")] {
        let team = team(&cluster, name, Backend::Kueue, "20", "20Gi");
        let mut application = team.pi("pi");
        application["spec"]["image"] = "simulated".into();
        let ray = ["RayCluster", "RayJob", "RayService"]
            .map(|kind| ray::resource(kind, name, &kind.to_lowercase(), &[ray::group("workers", 1)]));
        let file = cluster.folder().join(format!("{name}.json"));
        let items: Vec<_> = ray.into_iter().chain([application]).collect();
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
            .unwrap();
        let kubectl = |verb: &str| cluster.kubectl(&[verb, how, "-f", &file.to_string_lossy()]);
        let identities = || -> Vec<_> {
            team.pods().iter().chain(&crate::workloads(&team)).map(|o| object::uid(o).to_owned()).collect()
        };

        eventually("the operator's webhook", || team.try_create(&items[3], "&dryRun=All").ok());
        kubectl("apply");
        running_pods(&team, 8);
        let before = identities();
        kubectl("apply");
        assert_eq!(kubectl("diff"), "");
        (0..3).for_each(|_| stays("every pod and Workload is the same one", || identities() == before));
    }
}
