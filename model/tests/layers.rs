//! The shape of the code, as ARCHITECTURE.md describes it.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Each file at or under `path`, as its path in the repository and its code without tests and comments.
fn sources(path: PathBuf) -> Vec<(String, String)> {
    if let Ok(folder) = fs::read_dir(&path) {
        return folder.flat_map(|entry| sources(entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(&path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let name = path.strip_prefix(root()).unwrap().to_string_lossy().into_owned();
    Vec::from_iter((!name.ends_with("/tests.rs")).then_some((name, code)))
}

/// The first word of each path that starts with `crate::`, those in a `crate::{…}` included.
fn imports(code: &str) -> Vec<&str> {
    let word = |text| str::split(text, |c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let mut found = Vec::new();
    for rest in code.split("crate::").skip(1) {
        found.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => found.push(word(rest[at + 1..].trim_start())),
                _ => {}
            }
        }
    }
    found
}

#[test]
fn a_module_of_the_model_imports_only_those_listed_before_it() {
    assert_eq!(imports("use crate::{a::{b, c},\n d}; crate::e::f()"), ["", "a", "d", "e"]);
    let lib = fs::read_to_string(root().join("model/src/lib.rs")).unwrap();
    let order: Vec<_> =
        lib.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    for (file, code) in
        sources(root().join("model/src")).iter().filter(|(file, _)| file != "model/src/lib.rs")
    {
        let module = file.split(['/', '.']).nth(2).unwrap();
        let later = &order[order.iter().position(|name| *name == module).expect(module) + 1..];
        let wrong: Vec<_> = imports(code).into_iter().filter(|import| later.contains(import)).collect();
        assert!(wrong.is_empty(), "{file} imports {wrong:?}");
    }
}

#[test]
fn only_their_own_modules_and_the_registries_name_a_backend_or_a_kind() {
    let backends = (
        &["Backend::Kueue", "Backend::Volcano", "Backend::Builtin"][..],
        &[
            "model/src/queue/",
            "cli/src/doctor/backends/",
            "webhook/src/volcano.rs",
            "controller/src/ledger.rs",
        ][..],
    );
    let kinds = (
        &[
            "ray::",
            "Kind::Driver",
            "Kind::Executor",
            "application::KIND",
            "APPLICATION",
            "\"Ray",
            "\"SparkApp",
        ][..],
        // Slurm and HTCondor run only Spark, and the webhook has a handler for each thing that it is sent.
        &["model/src/kind/", "hpc/", "webhook/"][..],
    );
    for (file, code) in ["api", "cli", "controller", "hpc", "model", "webhook"]
        .iter()
        .flat_map(|name| sources(root().join(name).join("src")))
    {
        for (names, homes) in [backends, kinds] {
            let named: Vec<_> = names.iter().filter(|name| code.contains(**name)).collect();
            assert!(
                named.is_empty() || homes.iter().any(|home| file.starts_with(home)),
                "{file} names {named:?}"
            );
        }
    }
}
