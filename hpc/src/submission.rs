//! The files of a job's folder. Only names that were checked go into the scheduler's own file;
//! whatever the user wrote is data in the others.

use std::{collections::BTreeMap, num::NonZeroU32};

use batchgate_model::{
    config::{Scheduler, Site},
    fault::may_be_secret,
    kind::spark::property,
    names,
};
use serde_json::json;

use crate::{conf, htcondor, job::Job, slurm};

/// Where Spark's own images have Spark.
const IMAGES_SPARK_HOME: &str = "/opt/spark";
const FILE_LISTS: [&str; 4] = ["spark.archives", "spark.files", "spark.jars", "spark.submit.pyFiles"];

/// What the site, or the user on its login node, adds to a job.
#[derive(Debug, Clone, Default)]
pub struct Place {
    /// Passes `is_plain_path`.
    pub work_dir: String,
    pub spark_home: String,
    /// On each node. Passes `is_plain_path`.
    pub scratch_dir: Option<String>,
    /// Passes `is_plain_name`.
    pub account: Option<String>,
    pub time_limit_minutes: Option<NonZeroU32>,
    /// The driver's working directory. By default it is its scratch.
    pub directory: Option<String>,
    pub paths: BTreeMap<String, String>,
}

impl Place {
    pub(crate) fn of(site: &Site) -> Self {
        Self {
            work_dir: site.work_dir.clone(),
            spark_home: site.spark_home.clone(),
            scratch_dir: site.scratch_dir.clone(),
            account: site.account.clone(),
            time_limit_minutes: site.time_limit_minutes,
            directory: None,
            paths: site.paths.clone(),
        }
    }

    /// Where the nodes have a file that the job expects in its image. The longest prefix wins.
    fn locate(&self, file: &str) -> Option<String> {
        let path = file.strip_prefix("local://").or(file.strip_prefix("local:"))?;
        let own = self.paths.iter().map(|(from, to)| (from.as_str(), to));
        let moved =
            [(IMAGES_SPARK_HOME, &self.spark_home)].into_iter().chain(own).filter_map(|(from, to)| {
                let rest = path.strip_prefix(from.trim_end_matches('/'))?;
                (rest.is_empty() || rest.starts_with('/')).then_some((rest, to.trim_end_matches('/')))
            });
        let nearest = moved.max_by_key(|(rest, _)| std::cmp::Reverse(rest.len()));
        Some(nearest.map_or(path.to_owned(), |(rest, to)| format!("{to}{rest}")))
    }
}

/// How a job is found again, by the scheduler and on disk.
#[derive(Debug, Clone)]
pub struct Address {
    pub scheduler: Scheduler,
    pub name: String,
    pub folder: String,
}

impl Address {
    pub fn new(scheduler: Scheduler, work_dir: &str, readable: &str, identity: &str) -> Self {
        let name = names::derive(readable, identity);
        Self { scheduler, folder: format!("{}/{name}", work_dir.trim_end_matches('/')), name }
    }
}

pub struct Submission {
    pub(crate) address: Address,
    pub(crate) files: Vec<(&'static str, String)>,
    arguments: Vec<String>,
    /// The folder for scratch, or the list of them, unless that is left to the node.
    scratch: Option<String>,
}

impl Submission {
    /// The job is named after `readable`, and `identity` tells it from every other. It is submitted
    /// held, so that it starts only once its id is known.
    pub fn new(job: &Job, place: &Place, readable: &str, identity: &str) -> Self {
        let address = Address::new(job.scheduler, &place.work_dir, readable, identity);
        let (batch, seconds) = match job.scheduler {
            Scheduler::Slurm => (slurm::script(job, place, &address.name), None),
            Scheduler::HtCondor => (htcondor::description(job, place, &address.name), job.seconds_in(place)),
        };
        let plan = [
            place.spark_home.clone(),
            place.directory.clone().unwrap_or_default(),
            job.workers.to_string(),
            (job.allocation.tasks - job.workers).to_string(),
            job.executor.cores.to_string(),
            job.executor_heap.to_string(),
            seconds.unwrap_or(0).to_string(),
            place.scratch_dir.clone().unwrap_or_default(),
            job.local_dirs.join(","),
        ];
        let main_file = &job.program.main_file.value;
        let class = job.program.class.iter().flat_map(|class| ["--class".to_owned(), class.clone()]);
        let arguments: Vec<_> = class
            .chain([place.locate(main_file).unwrap_or(main_file.clone())])
            .chain(job.program.arguments.iter().cloned())
            .collect();

        let mut driver = job.conf.clone();
        for (_, list) in driver.iter_mut().filter(|(key, _)| FILE_LISTS.contains(&key.as_str())) {
            let locate =
                |file: &str| place.locate(file).map_or(file.to_owned(), |path| format!("local://{path}"));
            *list = list.split(',').map(locate).collect::<Vec<_>>().join(",");
        }
        let daemons = conf::SECURITY.into_iter().chain([("spark.master.rest.enabled", "false")]);
        let mut cluster: BTreeMap<_, _> = daemons.map(|(key, value)| (key.into(), value.into())).collect();
        let mut files = Vec::new();
        for (conf, owner, file, count) in [
            (&mut driver, "driver", "driver.gpus", job.driver.gpus),
            (&mut cluster, "worker", "worker.gpus", job.executor.gpus),
        ] {
            if count > 0 {
                conf.insert(format!("spark.{owner}.resource.gpu.amount"), count.to_string());
                conf.insert(format!("spark.{owner}.resourcesFile"), format!("{}/{file}", address.folder));
                files.push((file, gpus(owner, count)));
            }
        }
        files.extend([
            ("batch", batch),
            ("spark.properties", properties(&driver)),
            ("cluster.properties", properties(&cluster)),
            ("plan", words(plan)),
            ("arguments", words(arguments.iter().cloned())),
            ("environment", words(job.environment.iter().map(|(name, value)| format!("{name}={value}")))),
            ("launch.sh", include_str!("launch.sh").to_owned()),
        ]);
        let scratch =
            place.scratch_dir.clone().or(Some(job.local_dirs.join(",")).filter(|list| !list.is_empty()));
        Self { address, files, arguments, scratch }
    }

    /// For a dry run: the scheduler's file, and as comments what the driver is started with.
    pub fn describe(&self) -> String {
        let file = |name| self.files.iter().find(|(own, _)| *own == name).map_or("", |(_, text)| text);
        let mut text = format!("{}\n# In {}\n", file("batch"), self.address.folder);
        text.extend(self.scratch.iter().map(|folder| format!("# Scratch in {folder}\n")));
        text += "# spark-submit";
        text.extend(self.arguments.iter().map(|argument| format!(" {argument:?}")));
        for line in file("spark.properties").lines() {
            let key = line.split('=').next().unwrap_or_default();
            let shown = if may_be_secret(line) { format!("{key}=…") } else { line.to_owned() };
            text += &format!("\n#   {shown}");
        }
        text + "\n"
    }
}

/// A task sees only its own GPUs, and CUDA numbers those from 0.
fn gpus(owner: &str, count: u32) -> String {
    let addresses: Vec<_> = (0..count).map(|index| index.to_string()).collect();
    json!([{"id": {"componentName": format!("spark.{owner}"), "resourceName": "gpu"}, "addresses": addresses}])
        .to_string()
}

fn properties(conf: &BTreeMap<String, String>) -> String {
    conf.iter().map(|(key, value)| property(key, value)).collect()
}

pub fn words(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().map(|word| word + "\0").collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt, process::Command};

    use super::*;

    #[test]
    fn the_head_says_which_folder_a_worker_could_not_use() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_str().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        for (name, text) in [
            ("launch.sh", include_str!("launch.sh")),
            ("master", "spark://head:7077"),
            ("bin/load-spark-env.sh", ""),
            ("bin/spark-class", ""),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o700)).unwrap();
        }
        // No folder can be made below a file.
        let unusable = format!("{home}/master/disk");
        for (role, scratch) in [("worker", unusable.as_str()), ("head", home)] {
            let plan = [home, "", "1", "1", "1", "512", "0", scratch, ""];
            fs::write(folder.path().join("plan"), words(plan.map(str::to_owned))).unwrap();
            let mut task = Command::new("bash");
            task.args(["launch.sh", role, "1"]).env("HOSTNAME", role).current_dir(home).status().unwrap();
        }
        assert_eq!(
            fs::read_to_string(folder.path().join("ended")).unwrap(),
            format!("125 node worker has no room for scratch files in {unusable}\n")
        );
    }

    #[test]
    fn a_file_of_the_image_is_found_by_its_longest_mapped_prefix() {
        let paths = [("/jobs/", "/share"), ("/jobs/old", "/attic/"), ("/opt/spark/work-dir", "/work")];
        let paths = paths.map(|(from, to)| (from.to_owned(), to.to_owned())).into();
        let place = Place { spark_home: "/sw/spark".into(), paths, ..Place::default() };
        for (file, want) in [
            ("local:///jobs/a.py", Some("/share/a.py")),
            ("local:/jobs/old/a.py", Some("/attic/a.py")),
            ("local:///jobs2/a.py", Some("/jobs2/a.py")),
            ("local:///opt/spark/examples/a.jar", Some("/sw/spark/examples/a.jar")),
            ("local:///opt/spark/work-dir/a.jar", Some("/work/a.jar")),
            ("s3a://jobs/a.py", None),
            ("/jobs/a.py", None),
        ] {
            assert_eq!(place.locate(file).as_deref(), want, "{file}");
        }
    }
}
