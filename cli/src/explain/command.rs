//! The entry for a `spark-submit` command line, whether it was typed or found in a manifest.

use std::collections::BTreeMap;

use batchgate_hpc::Job;
use batchgate_model::{
    kind::{
        input::{self, Remark},
        spark::{
            Version,
            submit::{Command, Files},
        },
    },
    object::{Collection, Reference},
};

use super::{Setting, entry::Entry, placeholders};

pub const KIND: &str = "spark-submit";

pub fn explain(
    command: &Command,
    version: Version,
    setting: &Setting,
    surroundings: &dyn Collection,
) -> Entry {
    let (policy, namespace) = (setting.policy(), &command.namespace);
    let job = Reference { kind: KIND.to_owned(), name: command.name.clone(), ..Reference::default() };
    let entry = match setting.scheduler() {
        Some(scheduler) => {
            Entry::in_allocation(namespace, &job, Job::of_command(policy, scheduler, command, version))
        }
        None => {
            let assessment =
                policy.assess_with(|context, faults| input::read_command(command, version, context, faults));
            let entry = Entry::new(namespace, job, assessment, setting, surroundings);
            if command.why_no_pods().is_some() {
                return entry;
            }
            entry
        }
    };
    entry.with(input::remarks_on_command(command, setting.scheduler().is_none()))
}

/// For a command that a container runs. Nothing is taken for granted here, since its image may have defaults of
/// its own. The error says why it has no size.
pub fn in_pod(
    words: &[String],
    variables: &BTreeMap<String, String>,
    setting_of: impl Fn(&str) -> Setting,
    surroundings: &dyn Collection,
) -> Result<Entry, Remark> {
    let unknown = |why: &str| {
        Remark::note(format!(
            "explain cannot size this command: {why}. On Kubernetes in cluster mode, its driver and executors \
             queue as one gang"
        ))
    };
    if words.is_empty() {
        return Err(unknown("its arguments are in its image"));
    }
    let command = Command::parse(words, &Image(variables)).map_err(|why| unknown(&why.to_string()))?;
    if let Some(why) = command.why_no_pods() {
        return Err(Remark::note(why));
    }
    let (file, setting) = (&command.main_file, setting_of(&command.namespace));
    let is_open = |key| command.setting(key).is_some_and(|own| !placeholders::all(&own.value).is_empty());
    let may_be_options =
        placeholders::all(file) == [file] && (!command.arguments.is_empty() || words.len() == 1);
    match setting.scheduler() {
        _ if may_be_options => Err(unknown(&format!("{file} may stand for more options"))),
        _ if command.setting("spark.master").is_none() => {
            Err(unknown("it names no master, so its image decides"))
        }
        _ if is_open("spark.submit.deployMode") => Err(unknown("only a run fills in its deploy mode")),
        _ if command.setting("spark.submit.deployMode").is_none() => Err(Remark::note(
            "it names no deploy mode, so it runs in client mode unless its image says otherwise; its executors \
             then queue one by one as they come",
        )),
        Some(scheduler) => Err(Remark::blocking(format!(
            "its pods would be refused: their namespace's jobs run on {scheduler}"
        ))),
        None => {
            let note =
                format!("this counts Spark {} and no spark-defaults.conf of the image", Version::ASSUMED);
            Ok(explain(&command, Version::ASSUMED, &setting, surroundings).with([Remark::note(note)]))
        }
    }
}

/// A container with these variables. Its files are not this machine's.
struct Image<'a>(&'a BTreeMap<String, String>);

impl Files for Image<'_> {
    fn read(&self, _: &str) -> Result<String, String> {
        Err("the file is in the pod".to_owned())
    }

    fn spark_defaults(&self) -> Option<String> {
        None
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }
}
