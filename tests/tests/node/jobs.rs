//! Real Spark in real pods, and pods that only take up room.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    sync::LazyLock,
};

use batchgate_model::{
    gang::resources::Resources,
    object::{self, label},
};
use batchgate_tests::{
    Process, kinds, repository, spark,
    team::{SLOW, Team, requests},
    within,
};
use serde_json::{Value, json};

pub const IMAGE: &str = "localhost/engines:1";

/// The image has only an entry point. Its programs are mounted from this machine, as is this folder, which has
/// the jobs and the files that tell them to end.
pub static JOBS: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = [
        "PATH=/opt/ray/bin:/opt/env/bin:/usr/bin",
        "HOME=/home",
        "JAVA_HOME=/opt/env/lib/jvm",
        "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "SPARK_HOME=/opt/env/lib/python3.12/site-packages/pyspark",
        "PYTHONPATH=/opt/ray",
    ];
    let config =
        json!({"User": "185", "WorkingDir": "/tmp", "Entrypoint": ["/entry.sh"], "Env": environment});
    crate::load_image(IMAGE, &config, |root| {
        for name in ["bin", "lib", "lib64"] {
            symlink(format!("usr/{name}"), root.join(name)).unwrap();
        }
        for name in ["etc", "home", "tmp"] {
            fs::create_dir(root.join(name)).unwrap();
            fs::set_permissions(root.join(name), fs::Permissions::from_mode(0o1777)).unwrap();
        }
        fs::write(root.join("etc/passwd"), "job:x:185:0::/home:/bin/bash\n").unwrap();
        // Without this file, Ray's head asks the clouds' metadata addresses which cloud it is on.
        fs::write(root.join("home/ray_bootstrap_config.yaml"), "{}\n").unwrap();
        fs::copy(repository().join("tests/scripts/node/spark-entry.sh"), root.join("entry.sh")).unwrap();
    });
    let jobs = crate::folder().join("jobs");
    fs::create_dir(&jobs).unwrap();
    spark::compile("SumWhenTold.java", &jobs.join("sum.jar"));
    jobs
});

/// Each volume's name, its path on the node, and its path in a pod.
pub fn mounts() -> [(&'static str, PathBuf, &'static str); 3] {
    let tools = crate::folder().join("tools/env");
    [("usr", "/usr".into(), "/usr"), ("env", tools, "/opt/env"), ("jobs", JOBS.clone(), "/opt/jobs")]
}

/// A driver and one executor of 100m each, which run until they are told to end.
pub struct Sum<'a> {
    team: &'a Team<'a>,
    submit: Process,
    pub driver: Value,
}

impl<'a> Sum<'a> {
    pub fn submit(team: &'a Team, name: &str, conf: &[&str]) -> Self {
        let mut settings = vec![
            format!("spark.kubernetes.container.image={IMAGE}"),
            format!("spark.kubernetes.driver.pod.name={name}"),
            "spark.executor.instances=1".to_owned(),
        ];
        for role in ["driver", "executor"] {
            settings.push(format!("spark.{role}.memory=512m"));
            settings.push(format!("spark.kubernetes.{role}.request.cores=100m"));
            for (name, on_node, in_pod) in mounts() {
                let volume = format!("spark.kubernetes.{role}.volumes.hostPath.{name}");
                settings.push(format!("{volume}.options.path={}", on_node.display()));
                settings.extend([
                    format!("{volume}.mount.path={in_pod}"),
                    format!("{volume}.mount.readOnly=true"),
                ]);
            }
        }
        let settings = settings.iter().map(String::as_str).chain(conf.iter().copied());
        let signal = format!("/opt/jobs/{}.{name}", team.name);
        let job = ["--class=SumWhenTold", "local:///opt/jobs/sum.jar", &signal];
        let arguments: Vec<_> = settings.flat_map(|setting| ["--conf", setting]).chain(job).collect();
        let mut submit = team.spark_submit(team.name, name, &arguments);
        let driver = within(SLOW, "the driver", || {
            assert_eq!(submit.exit_code(), None, "{}", submit.log());
            team.get(kinds::POD, team.name, name)
        });
        Self { team, submit, driver }
    }

    pub fn log(&self) -> String {
        self.team.kubectl(&["logs", "-n", self.team.name, object::name(&self.driver)])
    }

    /// Waits until its executor has registered, and returns the uids of its pods.
    #[track_caller]
    pub fn runs(&self) -> Vec<String> {
        within(SLOW, "the driver to start", || {
            self.team.reread(&self.driver).filter(|driver| driver["status"]["phase"] != "Pending")
        });
        within(SLOW, "an executor to register", || {
            let (phase, log) = (self.team.reread(&self.driver)?["status"]["phase"].take(), self.log());
            assert_eq!(phase, "Running", "{log}");
            log.contains("Registered executor").then_some(())
        });
        let is_own =
            |pod: &&Value| label(pod, "spark-app-selector") == label(&self.driver, "spark-app-selector");
        let pods = self.team.pods();
        let live = pods.iter().filter(is_own).filter(|pod| !object::is_terminating(pod));
        live.map(|pod| object::uid(pod).to_owned()).collect()
    }

    /// Waits until `spark-submit` has ended.
    #[track_caller]
    pub fn output_of_submit(&mut self) -> String {
        within(SLOW, "spark-submit to end", || self.submit.exit_code());
        self.submit.log()
    }

    #[track_caller]
    pub fn finishes(mut self) {
        fs::write(JOBS.join(format!("{}.{}", self.team.name, object::name(&self.driver))), "").unwrap();
        self.output_of_submit();
        assert!(self.log().contains("The sum is 780"), "{}", self.log());
        assert_eq!(self.team.reread(&self.driver).unwrap()["status"]["phase"], "Succeeded");
    }
}

/// One job runs, one waits behind it in a queue of two pods, and another pod takes the rest of the node.
pub struct FullNode<'a> {
    pub running: Sum<'a>,
    /// The uids of the running job's pods.
    pub pods: Vec<String>,
    pub waiting: Sum<'a>,
    pub filler: Value,
}

impl<'a> FullNode<'a> {
    pub fn new(team: &'a Team) -> Self {
        let running = Sum::submit(team, "running", &[]);
        let pods = running.runs();
        let waiting = Sum::submit(team, "waiting", &[]);
        team.told(&waiting.driver, "Queued");
        Self { running, pods, waiting, filler: fill_the_node(team, "0") }
    }
}

/// Starts a pod that asks for all the cpu that the node has left, but for `spare`.
pub fn fill_the_node(team: &Team, spare: &str) -> Value {
    let node = team.get(kinds::Kind::new("v1", "nodes"), "", "node").unwrap();
    let mut pods = team.list(kinds::POD, "");
    pods.retain(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] != "Succeeded");
    let cpu = |amount: &Value| Resources::stored(&json!({"cpu": amount}));
    let all = cpu(&node["status"]["allocatable"]["cpu"]);
    let free = all.minus(&requests(&pods)).minus(&cpu(&spare.into()));
    team.running(&team.create(&sleeper(team, "filler", &json!({"requests": free}))))
}

pub fn sleeper(team: &Team, name: &str, resources: &Value) -> Value {
    let container = json!({"name": "sleep", "image": "localhost/busybox:1", "resources": resources});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": team.name},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0},
    })
}
