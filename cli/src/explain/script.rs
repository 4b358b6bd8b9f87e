//! Picks manifests and `spark-submit` commands out of a shell script, or of any other text.

use batchgate_model::kind::spark::submit;

use super::placeholders::Masked;

pub const SUBMIT: &str = "spark-submit";
const TOP_KEYS: [&str; 5] = ["apiVersion:", "kind:", "metadata:", "spec:", "status:"];
const ENDS: [char; 4] = [';', '&', '|', '>'];

/// Each run of lines that is laid out as a manifest, such as the body of a here-document.
pub fn manifests(text: &str) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let is_top = |line: &str, keys: &[&str]| keys.iter().any(|key| line.trim_start().starts_with(key));
    let (mut lines, mut found) = (text.lines().peekable(), Vec::new());
    while let Some(first) = lines.find(|line| is_top(line, &TOP_KEYS[..2])) {
        // A template's own lines may be at any depth.
        let belongs = |line: &&str| match line.trim_start().chars().next() {
            None | Some('#') => true,
            Some(start) if Masked::is_in(&start.to_string()) => true,
            _ => indent(line) > indent(first) || indent(line) == indent(first) && is_top(line, &TOP_KEYS),
        };
        let rest = std::iter::from_fn(|| lines.next_if(belongs));
        found.push([first].into_iter().chain(rest).collect::<Vec<_>>().join("\n"));
    }
    found
}

/// The value of a manifest's first line with this key.
pub fn header<'a>(manifest: &'a str, key: &str) -> &'a str {
    let value = manifest.lines().find_map(|line| line.trim_start().strip_prefix(key)?.strip_prefix(':'));
    value.and_then(|own| own.split_whitespace().next()).unwrap_or_default().trim_matches(['"', '\''])
}

/// The arguments of each `spark-submit`.
pub fn commands(script: &Masked) -> Vec<Vec<String>> {
    let joined = script.text.replace("\r\n", "\n").replace("\\\n", " ");
    let runs = |line: &&str| !["#", "echo "].iter().any(|start| line.trim_start().starts_with(start));
    let mut commands = Vec::new();
    for line in joined.lines().filter(runs) {
        for (at, _) in line.match_indices(SUBMIT) {
            let rest = line[at + SUBMIT.len()..].trim_start_matches(['"', '\'']);
            // After a long option it is the name of a container or a pod.
            let before = line[..at].split_whitespace().next_back().filter(|_| line[..at].ends_with(' '));
            let is_alone = rest.starts_with(char::is_whitespace)
                && !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '-')
                && !before.is_some_and(|word| word.starts_with("--") && word.len() > 2);
            let words = until_the_end(submit::words(rest));
            let is_argument = |word: &String| {
                word.starts_with('-') && word.len() > 1
                    || Masked::is_in(word)
                    || [".jar", ".py", ".R"].iter().any(|end| word.ends_with(end))
            };
            if is_alone && words.first().is_some_and(is_argument) {
                commands.push(words.iter().map(|word| script.reveal(word)).collect());
            }
        }
    }
    commands
}

fn until_the_end(words: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for word in words.iter().filter(|word| !word.is_empty()) {
        let own = word.trim_end_matches(';');
        if word.starts_with(ENDS) || word.starts_with("2>") {
            break;
        }
        kept.push(own.to_owned());
        if own != word {
            break;
        }
    }
    kept
}
