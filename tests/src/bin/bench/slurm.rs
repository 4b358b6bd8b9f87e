//! A Spark job on the real Slurm through `batchgate run`, beside the same job on Spark's own cluster of local processes.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use batchgate_tests::{
    account::{HOME, as_spark},
    binary, tool,
};

use crate::{Figures, measure};

const TURNS: usize = 3;
const SCRIPT: &str = "/home/start.py";
/// Its one stage needs all the executors at once.
const JOB: &str = r#"
import sys, time
from pyspark import SparkContext

spark, executors = SparkContext(), int(sys.argv[1])
while spark._jsc.sc().getExecutorIds().size() < executors:
    time.sleep(0.05)
print("ran on", spark.parallelize(range(executors), executors).barrier().mapPartitions(list).count())
"#;

pub fn run(figures: &mut Figures) {
    fs::write(SCRIPT, JOB).expect("`make bench-slurm` gives this part a /home of its own");
    // Spark's local workers write into its own folder, so the account gets a copy made of links.
    let mut copy = as_spark(Path::new("cp"));
    copy.args(["--recursive", "--symbolic-link"]).arg(tool("spark/.")).arg(spark_home());
    assert!(copy.status().expect("bash starts").success());
    let batchgate = fs::canonicalize(binary()).expect("the binary has been built");
    for executors in [1, 10] {
        let job = format!("--driver-memory 512m --conf spark.executor.memory=512m {SCRIPT} {executors}");
        let ways = [
            format!(
                "{} run --backend slurm -- spark-submit --num-executors {executors} {job}",
                batchgate.display()
            ),
            format!(
                "{} --master local-cluster[{executors},1,512] {job}",
                tool("spark/bin/spark-submit").display()
            ),
        ];
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..TURNS {
            for (way, times) in ways.iter().zip(&mut times) {
                times.push(time(way, executors));
            }
        }
        let [on_slurm, local] = times.map(measure::median_seconds);
        figures.add(&format!("slurm_job_s_{executors}"), on_slurm);
        figures.add(&format!("local_job_s_{executors}"), local);
        figures.add(&format!("slurm_overhead_{executors}"), on_slurm / local);
    }
}

fn spark_home() -> String {
    format!("{HOME}/spark-home")
}

fn time(command_line: &str, executors: u32) -> Duration {
    let (program, arguments) = command_line.split_once(' ').expect("it has arguments");
    let mut command = as_spark(Path::new(program));
    command.args(arguments.split(' '));
    command.env("SPARK_HOME", spark_home());
    let start = Instant::now();
    let output = command.output().expect("bash starts");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains(&format!("ran on {executors}\n")),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    start.elapsed()
}
