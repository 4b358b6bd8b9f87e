//! The jobs that the tests run, and the answers that they should give.

use std::{fs, process::Command, sync::LazyLock};

use batchgate_tests::{repository, tool};
use serde_json::{Value, json};

/// Text that would do harm if a shell or a submit file ever read it.
pub const AWKWARD: [&str; 7] = [
    "it's \"quoted\" é😀 \\",
    "$(touch /home/spark/executed)",
    "`touch /home/spark/executed`; $HOME",
    "$ENV(HOME) $(Cluster) %j",
    "one\nqueue\n#SBATCH --hold\n",
    "",
    "--help",
];

/// The first argument says what to do once both executors are up: `sum`, `fail`, or wait for a file.
const PYTHON: &str = r#"
import json, os, subprocess, sys, time
from pyspark import BarrierTaskContext, SparkContext

def detach() -> None:
    subprocess.run("setsid sleep 9999 </dev/null >/dev/null 2>&1 &", shell=True)

def square(numbers):
    task = BarrierTaskContext.get()
    task.barrier()
    detach()
    gpus = task.resources().get("gpu")
    return [(sum(n * n for n in numbers), os.getenv("NOTE"), gpus and gpus.addresses, os.getenv("CUDA_VISIBLE_DEVICES"))]

spark = SparkContext()
sums, notes, gpus, devices = zip(*spark.parallelize(range(1, 101), 2).barrier().mapPartitions(square).collect())
detach()
with open("/home/spark/runs", "a") as runs:
    print(spark.appName, file=runs)
print("up at", spark.uiWebUrl, flush=True)
if sys.argv[1] == "fail":
    print("giving up", file=sys.stderr)
    sys.exit(7)
while sys.argv[1] != "sum" and not os.path.exists(sys.argv[1]):
    time.sleep(0.2)
print("answer", json.dumps({
    "sum": sum(sums), "executors": spark._jsc.sc().getExecutorIds().size(), "arguments": sys.argv[2:],
    "notes": [os.getenv("NOTE"), spark.getConf().get("spark.note"), *notes], "gpus": gpus, "devices": devices,
}))
"#;

pub static FOLDER: LazyLock<&str> = LazyLock::new(|| {
    let folder = "/home/jobs";
    fs::create_dir_all(folder).unwrap();
    fs::write(format!("{folder}/job.py"), PYTHON).unwrap();
    let java = |program: &str, arguments: &str, sources: &[&str]| {
        let mut command = Command::new(tool(&format!("env/lib/jvm/bin/{program}")));
        command.current_dir(folder).env("CLASSPATH", tool("spark/jars").join("*")).args(arguments.split(' '));
        command.args(sources.iter().map(|source| repository().join("tests/jobs").join(source)));
        assert!(command.status().unwrap().success(), "{program} failed");
    };
    java("javac", "-proc:none -d classes", &["Sum.java", "SQLPlugin.java"]);
    java("jar", "--create --file sum.jar -C classes .", &[]);
    folder
});

/// Two small executors, and awkward text wherever a manifest can have text.
pub fn python(name: &str, action: &str) -> Value {
    let note = json!([{"name": "NOTE", "value": note()}]);
    json!({
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name},
        "spec": {
            "type": "Python",
            "sparkVersion": "4.0.1",
            "image": "unused",
            "mainApplicationFile": format!("local://{}/job.py", *FOLDER),
            "arguments": ([&[action], &AWKWARD[..]].concat()),
            "sparkConf": {"spark.note": self::note(), "spark.ui.port": "4040"},
            "driver": {"memory": "512m", "env": note},
            "executor": {"memory": "512m", "instances": 2, "env": note},
        },
    })
}

fn note() -> String {
    AWKWARD.concat()
}

#[track_caller]
pub fn assert_python_answer(output: &str) -> Value {
    let answer = output.lines().find_map(|line| line.strip_prefix("answer "));
    let answer: Value =
        serde_json::from_str(answer.unwrap_or_else(|| panic!("no answer in:\n{output}"))).unwrap();
    assert_eq!((&answer["sum"], &answer["executors"]), (&json!(338_350), &json!(2)));
    assert_eq!(answer["arguments"], json!(AWKWARD));
    assert_eq!(answer["notes"], json!(vec![note(); 4]));
    answer
}

#[track_caller]
pub fn assert_java_answer(output: &str) {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let arguments = AWKWARD.map(|argument| format!("argument {}\n", hex(argument))).concat();
    assert!(output.contains(&format!("{arguments}sum 30 from 2 executors\n")), "{output}");
}

/// How often the Python job of this name has run.
pub fn runs(name: &str) -> usize {
    fs::read_to_string("/home/spark/runs").unwrap_or_default().lines().filter(|line| *line == name).count()
}
