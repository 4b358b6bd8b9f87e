//! `batchgate run`, as a user on the login node runs it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command},
};

use batchgate_model::{
    config::Scheduler,
    object::{list, text},
};
use batchgate_tests::{
    account::{HOME, as_spark},
    binary,
    team::SLOW,
    tool, within,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    jobs::{self, AWKWARD},
    site::{Site, shell},
};

on_each_scheduler!(
    a_jvm_command_line_gives_its_answer,
    two_python_jobs_share_the_host_and_each_gives_its_answer,
    a_failing_job_gives_its_exit_code,
    ctrl_c_cancels_a_running_job,
    ctrl_c_cancels_a_waiting_job,
    a_job_ends_at_its_time_limit,
    a_label_shortens_the_time_limit,
    a_rapids_job_gets_a_gpu_for_each_executor,
    a_node_without_spark_fails_the_job_and_says_so,
    a_job_that_loses_every_worker_fails_and_does_not_hang,
    a_standalone_command_line_is_sized_by_its_total_cores_and_keeps_scratch_where_it_is_told,
    a_local_master_runs_in_one_task_with_scratch_in_the_first_local_dir_that_works,
    a_scratch_folder_that_a_node_cannot_use_fails_the_job_and_says_so,
);

pub struct Run {
    child: Child,
    files: String,
}

impl Run {
    pub fn start(site: Site, name: &str, arguments: &[&str]) -> Self {
        Self::start_by(as_spark(&binary()), site, name, arguments)
    }

    /// `command` ends in the binary.
    pub fn start_by(mut command: Command, site: Site, name: &str, arguments: &[&str]) -> Self {
        let files = format!("/home/{}-{name}", site.0);
        command.args(["run", "--backend", site.0.name()]).args(arguments).env("SPARK_HOME", tool("spark"));
        let file = |stream| File::create(format!("{files}.{stream}")).unwrap();
        Self { child: command.stdout(file("out")).stderr(file("err")).spawn().unwrap(), files }
    }

    fn manifest(site: Site, manifest: &Value, flags: &[&str]) -> Self {
        let name = batchgate_model::object::name(manifest);
        let path = format!("/home/{name}.json");
        fs::write(&path, manifest.to_string()).unwrap();
        Self::start(site, name, &[&["-f", &path], flags].concat())
    }

    pub fn read(&self, stream: &str) -> String {
        fs::read_to_string(format!("{}.{stream}", self.files)).unwrap()
    }

    /// Waits for a line with this text, and returns the rest of it.
    #[track_caller]
    pub fn says(&mut self, stream: &str, text: &str) -> String {
        within(SLOW, text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let said =
                self.read(stream).lines().rev().find_map(|line| Some(line.split_once(text)?.1.to_owned()));
            assert!(said.is_some() || !has_ended, "it never said {text:?}:\n{}", self.read("err"));
            said
        })
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        let status = within(SLOW, "the run to end", || {
            assert!(!self.read("err").contains("cannot be seen"), "{}", self.read("err"));
            self.child.try_wait().unwrap()
        });
        assert_eq!(status.code(), Some(code), "{}{}", self.read("out"), self.read("err"));
        self.read("out")
    }

    pub fn interrupt(&self) {
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGINT).unwrap();
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn a_jvm_command_line_gives_its_answer(site: Site) {
    let command = format!(
        "--queue physics -- spark-submit --master k8s://https://cluster --deploy-mode cluster --class Sum \
         --num-executors 2 --executor-cores 2 --executor-memory 600m --driver-memory 512m ../..{}/sum.jar",
        *jobs::FOLDER
    );
    let mut run = Run::start(site, "jvm", &command.split(' ').chain(AWKWARD).collect::<Vec<_>>());
    run.says("err", "submitted");
    assert_eq!(site.queue(), site.pick("physics 6 684M\n", "physics 3 2 1368\n"));
    jobs::assert_java_answer(&run.exits(0));
    assert!(run.read("err").contains("with 2 core(s), 600.0 MiB RAM"), "{}", run.read("err"));
    assert_eq!(shell("ls /home/spark/.batchgate | grep ^sum-"), "");
    site.assert_clean();
}

fn two_python_jobs_share_the_host_and_each_gives_its_answer(site: Site) {
    let go = format!("{HOME}/go");
    let mut runs = ["left", "right"].map(|name| Run::manifest(site, &jobs::python(name, &go), &[]));
    for run in &mut runs {
        let port = run.says("out", "up at ").rsplit(':').next().unwrap().to_owned();
        let shown = within(SLOW, "the driver's UI", || {
            Some(run.says("err", "its UI is at http://")).filter(|shown| shown.ends_with(&format!(":{port}")))
        });
        let (mut ui, mut page) = (TcpStream::connect(shown).unwrap(), String::new());
        ui.write_all(b"GET /api/v1/applications HTTP/1.0\r\n\r\n").unwrap();
        ui.read_to_string(&mut page).unwrap();
        assert!(
            page.contains(&format!("\"name\" : \"{}\"", run.files.rsplit('-').next().unwrap())),
            "{page}"
        );
    }

    let folders = "/home/spark/.batchgate/{left,right}-*";
    let secrets = shell(&format!("sed -n 's/^spark.authenticate.secret=//p' {folders}/spark.properties"));
    let secrets: BTreeSet<_> = secrets.lines().collect();
    let shown = shell(&format!("ps -ww -eo args; cat {folders}/{{*.log,stdout,stderr}}"));
    assert!(secrets.len() == 2 && secrets.iter().all(|secret| !shown.contains(secret)), "{secrets:?}");
    assert_eq!(shown.matches("SecurityManager: authentication disabled").count(), 0);
    assert!(shown.contains("SecurityManager: authentication enabled"));
    assert_eq!(shell(&format!("stat -c %a {folders}")), "700\n700\n");
    let ports = shell("ss -Hltnp | grep java | awk '{sub(/.*:/, \"\", $4); print $4}'");
    assert!(
        ports.lines().count() > 10 && ports.lines().all(|port| port.parse::<u16>().unwrap() > 32_000),
        "{ports}"
    );

    fs::write(go, "").unwrap();
    for mut run in runs {
        jobs::assert_python_answer(&run.exits(0));
    }
    site.assert_clean();
}

fn a_failing_job_gives_its_exit_code(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("failing", "fail"), &[]);
    assert!(run.exits(7).contains("giving up"));
    let folder = run.says("err", "the driver exited with code 7; its logs are in ");
    assert!(fs::read_to_string(format!("{folder}/worker.1.log")).unwrap().contains("Finished task"));
    site.assert_clean();
}

fn ctrl_c_cancels_a_running_job(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("cancelled", "/never"), &[]);
    run.says("out", "up at");
    run.interrupt();
    run.exits(130);
    site.assert_clean();
}

fn ctrl_c_cancels_a_waiting_job(site: Site) {
    let mut job = jobs::python("waiting", "sum");
    job["spec"]["executor"]["instances"] = site.pick(2, 40).into();
    let mut run = Run::manifest(site, &job, &["--queue", "closed"]);
    run.says("err", site.pick("waits: PartitionDown", "waits: idle"));
    run.interrupt();
    run.exits(130);
    assert_eq!(jobs::runs("waiting"), 0);
    site.assert_clean();
}

fn a_job_ends_at_its_time_limit(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("endless", "/never"), &["--time-limit", "1"]);
    run.exits(124);
    run.says("err", "failed: it reached its time limit");
    site.assert_clean();
}

fn a_label_shortens_the_time_limit(site: Site) {
    let mut job = jobs::python("labelled", "/never");
    job["metadata"]["labels"] = json!({"batchgate.io/time-limit": "20s"});
    let mut run = Run::manifest(site, &job, &["--time-limit", "600"]);
    run.exits(124);
    site.assert_clean();
}

/// The GPUs are made up, and the plugin is a stand-in that says where it was loaded.
fn a_rapids_job_gets_a_gpu_for_each_executor(site: Site) {
    let profile = json!({"classPath": format!("{}/sum.jar", *jobs::FOLDER), "pinnedPool": "64m"});
    fs::write("/home/config.json", json!({"version": 1, "rapidsProfiles": {"gpu": profile}}).to_string())
        .unwrap();
    let mut job = jobs::python("rapids", "sum");
    // A barrier stage takes only whole GPUs.
    job["spec"]["sparkConf"]["spark.task.resource.gpu.amount"] = "1".into();
    let output = Run::manifest(site, &job, &["--config", "/home/config.json", "--rapids", "gpu"]).exits(0);
    let answer = jobs::assert_python_answer(&output);
    assert!(output.contains("stand-in plugin loaded in the driver"), "{output}");
    // An executor's one address counts among the devices that its task can see.
    let device_of = |executor: usize| {
        let [address] = list(&answer["gpus"][executor]) else { panic!("not one GPU each: {answer}") };
        let mut visible = text(&answer["devices"][executor]).split(',');
        visible.nth(text(address).parse().unwrap()).filter(|device| !device.is_empty()).expect(&output)
    };
    assert_ne!(device_of(0), device_of(1));
    site.assert_clean();
}

fn a_node_without_spark_fails_the_job_and_says_so(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("homeless", "sum"), &["--spark-home", "/nowhere"]);
    run.exits(125);
    run.says("err", "failed: node node has no Spark in /nowhere");
    site.assert_clean();
}

fn a_job_that_loses_every_worker_fails_and_does_not_hang(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("bereft", "/never"), &[]);
    run.says("out", "up at");
    for worker in shell("pgrep --euid spark --full 'java .*deploy.worker.Worker'").lines() {
        kill(Pid::from_raw(worker.parse().unwrap()), Signal::SIGKILL).unwrap();
    }
    run.exits(125);
    run.says("err", "failed: every worker was lost");
    site.assert_clean();
}

/// The pool gives each job a `/var/tmp` of its own.
#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_job_that_htcondor_cannot_start_is_removed_and_says_why() {
    let site = Site::empty(Scheduler::HtCondor);
    let mut run = Run::manifest(site, &jobs::python("unshared", "sum"), &["--work-dir", "/var/tmp/jobs"]);
    run.exits(125);
    run.says("err", "check that the nodes share the job's folder");
    site.assert_clean();
}

/// The Python job as a command line, which waits for the file `go`.
pub fn python_line(flags: &str, options: &str) -> Vec<String> {
    let sizes = "--driver-memory 512m --executor-memory 512m";
    let line = format!("{flags} -- spark-submit {sizes} {options} {}/job.py {HOME}/go", *jobs::FOLDER);
    line.split_whitespace().map(str::to_owned).collect()
}

/// Lets that job end, and checks its sum and how many executors it had.
#[track_caller]
pub fn finish(mut run: Run, executors: u32) -> String {
    fs::write(format!("{HOME}/go"), "").unwrap();
    let output = run.exits(0);
    assert!(output.contains(&format!(r#"answer {{"sum": 338350, "executors": {executors},"#)), "{output}");
    output
}

pub fn words(line: &[String]) -> Vec<&str> {
    line.iter().map(String::as_str).collect()
}

fn a_standalone_command_line_is_sized_by_its_total_cores_and_keeps_scratch_where_it_is_told(site: Site) {
    let disk = format!("{HOME}/disk");
    let options = "--master spark://node01:7077 --total-executor-cores 5 --executor-cores 2";
    let mut run = Run::start(site, "total", &words(&python_line(&format!("--scratch-dir {disk}"), options)));
    run.says("out", "up at");
    run.says("err", "--master is replaced");
    assert_eq!(site.queue(), site.pick("main 6 640M\n", "undefined 3 2 1280\n"));
    assert_eq!(site.block_folders(&disk), 3);
    finish(run, 2);
    site.assert_clean();
    assert_eq!(shell(&format!("ls -A {disk}")), "");
}

fn a_local_master_runs_in_one_task_with_scratch_in_the_first_local_dir_that_works(site: Site) {
    let disk = format!("{HOME}/local");
    let options = format!("--master local[2] --conf spark.local.dir=/nowhere,{disk}");
    let mut run = Run::start(site, "local", &words(&python_line("", &options)));
    run.says("out", "up at");
    run.says("err", "cannot keep scratch files in /nowhere");
    run.says("err", "its UI is at http://node:");
    assert_eq!(site.queue(), site.pick("main 2 448M\n", "undefined 1 2 896\n"));
    assert_eq!(site.block_folders(&disk), 1);
    finish(run, 0);
    site.assert_clean();
    assert_eq!(shell(&format!("ls -A {disk}")), "");
}

fn a_scratch_folder_that_a_node_cannot_use_fails_the_job_and_says_so(site: Site) {
    let mut run = Run::manifest(site, &jobs::python("cramped", "sum"), &["--scratch-dir", "/nowhere"]);
    run.exits(125);
    run.says("err", "failed: node node has no room for scratch files in /nowhere");
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn above_a_partitions_max_mem_per_cpu_the_workers_still_get_all_of_the_memory() {
    let site = Site::empty(Scheduler::Slurm);
    let mut run = Run::start(site, "capped", &words(&python_line("--queue capped", "")));
    run.says("out", "up at");
    // Each of the three tasks asks for one core with 1280 MiB, and gets three with 427 MiB each.
    let step = shell(&format!("scontrol show step {}.0", run.says("err", "submitted slurm job ")));
    assert!(step.contains("TRES=cpu=9,mem=3843M,"), "{step}");
    finish(run, 2);
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_job_that_states_its_executors_takes_nothing_over_from_the_allocation_around_it() {
    let site = Site::empty(Scheduler::Slurm);
    let mut salloc = as_spark(Path::new("salloc"));
    salloc.args(["--mem=500", "--gpus=1", "--ntasks-per-node=1", "--cpus-per-task=2", "srun"]).arg(binary());
    let mut run = Run::start_by(salloc, site, "inside", &words(&python_line("", "--num-executors 2")));
    run.says("out", "up at");
    assert_eq!(site.queue(), "main 2 500M\nmain 3 1280M\n");
    fs::write(format!("{HOME}/go"), "").unwrap();
    let output = run.exits(0);
    assert!(
        output.contains(r#""executors": 2,"#) && output.contains(r#""devices": [null, null]"#),
        "{output}"
    );
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn a_job_too_large_for_the_pool_is_told_so_and_one_that_fits_waits_its_turn() {
    let site = Site::empty(Scheduler::HtCondor);
    let start = |name, options| Run::start(site, name, &words(&python_line("", options)));
    let mut first = start("first", "--master local[14]");
    first.says("err", "is running");
    for (options, said) in [
        (
            "--num-executors 16",
            "it needs 17 task(s), each of cpu 1, memory 1280Mi, and the dedicated slots that are up hold 16",
        ),
        ("--executor-memory 900g", "has 16 core(s), 32768 MiB and 4 GPU(s)"),
        ("--num-executors 5 --conf spark.executor.resource.gpu.amount=1", "that are up hold 4 "),
        ("--num-executors 15", "until enough dedicated slots are free"),
    ] {
        let mut run = start("large", options);
        let why = run.says("err", "waits: idle, ");
        assert!(why.contains(said), "{options}: {why}");
        run.interrupt();
        run.exits(130);
    }
    finish(first, 0);
    site.assert_clean();
}

#[test]
#[ignore = "needs Slurm, HTCondor and sshd: run `make test-hpc`"]
fn spark_env_can_name_a_scratch_folder_that_only_the_node_knows() {
    let site = Site::empty(Scheduler::Slurm);
    fs::create_dir_all("/home/conf").unwrap();
    fs::write("/home/conf/spark-env.sh", format!("SPARK_LOCAL_DIRS={HOME}/of-$SLURM_JOB_ID\n")).unwrap();
    let mut command = as_spark(&binary());
    command.env("SPARK_CONF_DIR", "/home/conf");
    let mut run = Run::start_by(command, site, "env", &words(&python_line("", "")));
    run.says("out", "up at");
    assert_eq!(site.block_folders(&format!("{HOME}/of-{}", run.says("err", "submitted slurm job "))), 3);
    finish(run, 2);
    site.assert_clean();
}
