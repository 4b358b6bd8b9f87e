//! Reads the files that `explain` and `run` are pointed at.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, Result, ensure};
use batchgate_model::{
    kind::{
        JobKind,
        spark::submit::{Command, Files},
    },
    object, yaml,
};
use serde_json::Value;

const MAX_FILE_MIB: u64 = 64;

/// The objects of all the files that can be read, and an error for each that cannot.
pub fn read_all(paths: &[PathBuf]) -> (Vec<Value>, Vec<Error>) {
    let (mut objects, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        read_path(path, &mut objects, &mut errors);
    }
    (objects, errors)
}

fn read_path(path: &Path, objects: &mut Vec<Value>, errors: &mut Vec<Error>) {
    let read = if path == "-" {
        text(std::io::stdin()).and_then(|text| manifests(&text)).context("standard input")
    } else if path.is_dir() {
        let entries = folder(path).with_context(|| path.display().to_string());
        entries
            .map(|entries| entries.iter().for_each(|entry| read_path(entry, objects, errors)))
            .map(|()| Vec::new())
    } else {
        File::open(path)
            .map_err(Error::from)
            .and_then(text)
            .and_then(|text| manifests(&text))
            .with_context(|| path.display().to_string())
    };
    match read {
        Ok(read) => objects.extend(read),
        Err(error) => errors.push(error),
    }
}

/// A folder's manifests and subfolders. Links to folders are not followed, since they can loop.
fn folder(path: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_manifest = ["yaml", "yml", "json"].iter().any(|known| extension == *known) && !path.is_dir();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && (is_manifest || entry.file_type()?.is_dir()) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn manifests(text: &str) -> Result<Vec<Value>> {
    let documents = yaml::documents(text)?;
    for (document, number) in documents.iter().zip(1..) {
        ensure!(document.is_object(), "document {number} is plain text, not a Kubernetes object");
        // Other YAML may lie beside the manifests, but half a header is a mistake.
        let has = |key: &str| document[key].is_string();
        let is_manifest = document.get("spec").is_some() || document.get("metadata").is_some();
        if let Some(missing) = ["apiVersion", "kind"].into_iter().find(|key| is_manifest && !has(key)) {
            anyhow::bail!("document {number} has no {missing}");
        }
        let (group, kind) = object::group_kind(document);
        if let Some(JobKind { name, api, .. }) =
            JobKind::all().find(|known| known.name.eq_ignore_ascii_case(kind))
        {
            ensure!(
                kind == *name && group.contains('.'),
                "document {number} is no kind that a cluster knows: write kind {name} and apiVersion {}",
                api.api_version
            );
        }
    }
    Ok(documents)
}

fn text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_MIB << 20, "it is larger than {MAX_FILE_MIB} MiB");
    Ok(yaml::decode(&bytes)?)
}

/// `words` are all that follow `--`.
pub fn command(words: &[String]) -> Result<Command> {
    match words.split_first() {
        Some((program, words)) if program.ends_with("spark-submit") => {
            Ok(Command::parse(words, &ThisMachine)?)
        }
        _ => anyhow::bail!("what follows -- must start with spark-submit"),
    }
}

struct ThisMachine;

impl Files for ThisMachine {
    fn read(&self, path: &str) -> Result<String, String> {
        let path = ["file://", "file:", "local://"]
            .iter()
            .find_map(|scheme| path.strip_prefix(scheme))
            .unwrap_or(path);
        if path.contains("://") {
            return Err("explain works offline; download the file and name the copy".to_owned());
        }
        std::fs::read_to_string(path).map_err(|error| error.to_string())
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn spark_defaults(&self) -> Option<String> {
        let folder = std::env::var("SPARK_CONF_DIR")
            .or_else(|_| std::env::var("SPARK_HOME").map(|home| home + "/conf"));
        Some(format!("{}/spark-defaults.conf", folder.ok()?)).filter(|path| Path::new(path).is_file())
    }
}
