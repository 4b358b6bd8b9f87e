//! Confs that cannot run as a gang, or that Spark itself would refuse or die of.
//!
//! Faults in a single value are found where it is read, in `size`.

use super::{conf::Conf, java_options, size, values};
use crate::fault::{Faults, Problem};

const DYNAMIC_ALLOCATION: [&str; 2] =
    ["spark.dynamicAllocation.enabled", "spark.streaming.dynamicAllocation.enabled"];

pub fn check(conf: &Conf, faults: &Faults) {
    fixed_size(conf, faults);
    jvm_options(conf, faults);
    task_cores(conf, faults);
    task_resources(conf, faults);
}

fn fixed_size(conf: &Conf, faults: &Faults) {
    for key in DYNAMIC_ALLOCATION {
        if conf.read(key, values::boolean, faults) == Some(true) {
            let problem = Problem::new(
                "dynamic allocation lets a job outgrow its reservation, and a gang needs a fixed size",
                "set it to false and set the number of executors (spark.executor.instances, or \
                 spec.executor.instances in a SparkApplication)",
            );
            conf.refuse(key, problem, faults);
        }
    }
}

/// Follows `SparkConf.validateSettings` and the launcher's `checkJavaOptions` in Spark 4.0.
fn jvm_options(conf: &Conf, faults: &Faults) {
    for (role, forbidden, fix) in [
        ("driver", "-Xmx", "set spark.driver.memory instead"),
        ("executor", "-Xmx", "set spark.executor.memory instead"),
        ("executor", "-Dspark", "set the key in the conf instead"),
    ] {
        for key in ["default", "extra"].map(|kind| format!("spark.{role}.{kind}JavaOptions")) {
            let Some(options) = conf.setting(&key) else { continue };
            // Only the option's name is shown: the rest may hold secrets.
            if let Some(word) =
                java_options::words(&options.value).iter().find(|word| word.contains(forbidden))
            {
                let name =
                    word.split('=').next().filter(|name| name.contains(forbidden)).unwrap_or(forbidden);
                let problem = Problem::new(format!("Spark refuses {forbidden} there"), fix);
                faults.add(&format!("an option in {}", options.field), Some(name), problem);
            }
        }
    }
}

fn task_cores(conf: &Conf, faults: &Faults) {
    let key = "spark.task.cpus";
    let task = conf.read(key, |text| values::whole(text, 1), faults);
    if let Some((task, executor)) = task.zip(size::cores(conf, super::pod::Kind::Executor, faults))
        && task > executor
    {
        let why = format!("an executor has only {executor} core(s), so no task could run");
        conf.refuse(key, Problem::new(why, "lower it, or raise spark.executor.cores"), faults);
    }
}

fn task_resources(conf: &Conf, faults: &Faults) {
    for name in size::resource_names(conf, "task") {
        let key = format!("spark.task.resource.{name}.amount");
        let Some(amount) = conf.read(&key, values::decimal, faults) else { continue };
        let executor_key = format!("spark.executor.resource.{name}.amount");
        let executor = match conf.setting(&executor_key) {
            Some(_) => conf.read(&executor_key, |text| values::whole(text, 0), faults),
            None => Some(0),
        };
        let problem = if amount > 0.5 && amount.fract() != 0.0 {
            Problem::new("Spark allows a fraction only up to 0.5", "write 0.5 or less, or a whole number")
        } else if let Some(executor) = executor.filter(|executor| amount > f64::from(*executor)) {
            let why = format!("an executor has {executor} {name}, so no task could run");
            Problem::new(why, format!("lower it, or set {executor_key} and its vendor"))
        } else {
            continue;
        };
        conf.refuse(&key, problem, faults);
    }
}
