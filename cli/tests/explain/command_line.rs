//! `explain -- spark-submit …`.

use crate::{assert_rejected, assert_says, submit, total};

#[test]
fn an_option_beats_the_conf_which_beats_the_properties_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "spark.executor.memory 9g\nspark.executor.cores 9\nspark.driver.cores = 2\n")
        .unwrap();
    let words = format!(
        "--properties-file {} --executor-memory=2g -c spark.executor.memory=8g --conf spark.executor.cores=3 \
         --num-executors 1 --conf spark.kubernetes.driver.label.batchgate.io/queue=night job.jar --num-executors 7",
        file.path().display(),
    );
    let entry = submit(&[], &words.split(' ').collect::<Vec<_>>()).entry();
    assert_eq!((&entry["total"], entry["queue"].as_str()), (&total(2, "5", "3840Mi"), Some("night")));
}

#[test]
fn a_pod_template_file_counts() {
    let conf = "--conf=spark.kubernetes.executor.podTemplateFile=tests/jobs/executor-template.yaml";
    assert_eq!(submit(&[], &[conf, "job.jar"]).entry()["total"], total(3, "3500m", "4352Mi"));
}

#[test]
fn a_refusal_names_the_option_as_it_was_written() {
    assert_rejected(
        &submit(&[], &["--executor-memory", "1.5g", "job.jar"]).entry(),
        "--executor-memory is \"1.5g\"",
    );
}

#[test]
fn a_command_that_cannot_be_read_exits_2_with_the_cause() {
    for (words, cause) in [
        (&["--executors", "2", "job.jar"][..], "no option --executors"),
        (&["--conf", "novalue", "job.jar"], "has no '='"),
        (&["--driver-memory"], "--driver-memory needs a value"),
        (&["--verbose"], "names no application"),
        (&["--properties-file", "gone.conf", "job.jar"], "gone.conf: No such file"),
        (&["--num-executors\u{a0}9", "job.jar"], "no-break space"),
        (&["\u{a0}", "--num-executors", "9", "job.jar"], "no-break space"),
        (&["\u{2013}num-executors", "9", "job.jar"], "typographic dash"),
        (&[" ", "--num-executors", "9", "job.jar"], "a space after a backslash"),
    ] {
        let run = submit(&[], words);
        assert!(run.code == 2 && run.err.contains(cause), "{words:?}: {}", run.err);
    }
}

/// Each was compared with the pod builders of real Spark.
#[test]
fn the_odd_corners_of_sparks_conf_are_read_as_spark_reads_them() {
    for (version, conf, executor_memory) in [
        ("4.0", "spark.yarn.executor.memoryOverhead=2048", Some("3Gi")),
        ("4.0", "spark.executor.memoryOverhead=${spark.executor.memory}", Some("2Gi")),
        ("4.0", "spark.driver.extraJavaOptions=-Dspark.kubernetes.memoryOverheadFactor=1", Some("1408Mi")),
        ("4.3", "spark.task.cpus=0.5", Some("1408Mi")),
        ("4.0", "spark.task.cpus=0.5", None),
        ("3.5", "spark.executor.defaultJavaOptions=-Xmx1g", Some("1408Mi")),
        ("4.0", "spark.executor.defaultJavaOptions=-Xmx1g", None),
        ("4.0", "spark.memory.offHeap.size=1.5g", None),
        ("4.0", "spark.task.resource.gpu.other=2", None),
        ("4.0", "spark.cores.max=0", None),
    ] {
        let entry = submit(&["--spark-version", version], &["--conf", conf, "job.jar"]).entry();
        assert_eq!(entry["roles"][1]["requests"]["memory"].as_str(), executor_memory, "{conf} on {version}");
    }
}

#[test]
fn a_master_that_is_not_kubernetes_makes_no_pods_whatever_else_the_job_asks_for() {
    for (option, why) in [
        ("--master=yarn", "YARN"),
        ("--master=yarn-cluster", "YARN"),
        ("--conf=spark.master=yarn", "YARN"),
        ("--master=local", "is local"),
        ("--master=local[*]", "is local"),
        ("--master=spark://a:7077,b:7077", "standalone"),
        ("--master=mesos://a:5050", "Mesos"),
        ("--remote=sc://a", "Spark Connect"),
    ] {
        let entry = submit(&[], &[option, "--conf=spark.dynamicAllocation.enabled=true", "a.py"]).entry();
        assert_says(&entry, "skipped", why);
    }
    let both = submit(&[], &["--master=k8s://a", "--conf=spark.master=yarn", "a.jar"]).entry();
    assert_eq!(both["total"], total(3, "3", "4224Mi"));
}

#[test]
fn a_pod_template_that_is_not_at_hand_gives_a_size_and_a_note() {
    for path in ["gone.yaml", "s3a://bucket/pod.yaml", "local:///opt/gone.yaml"] {
        let entry =
            submit(&[], &[&format!("--conf=spark.kubernetes.executor.podTemplateFile={path}"), "a.jar"])
                .entry();
        assert_says(&entry, "queued", "the executor's pod template is not counted");
        assert_says(&entry, "queued", path);
        assert_eq!(entry["total"], total(3, "3", "4224Mi"));
    }
}
