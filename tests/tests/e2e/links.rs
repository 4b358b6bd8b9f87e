//! Every relative link in the repository's Markdown leads to a file, and every anchor to a heading.

use std::{collections::BTreeSet, fs, path::Path};

use batchgate_tests::repository;

/// The lines outside fenced blocks.
fn prose(source: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    source.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        is_fenced ^= is_fence;
        !is_fence && !is_fenced
    })
}

/// Those of `[text](target)` and of `[name]: target`, outside code.
fn targets(source: &str) -> Vec<String> {
    let text = prose(source).collect::<Vec<_>>().join("\n");
    let text: String =
        text.split("\n\n").flat_map(|paragraph| paragraph.split('`').step_by(2).chain(["\n"])).collect();
    let inline = text.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
    let defined = text.lines().filter(|line| line.starts_with('[')).filter_map(|line| line.split_once("]: "));
    inline.chain(defined.filter_map(|(_, rest)| rest.split(' ').next())).map(str::to_owned).collect()
}

/// As GitHub makes them. A heading that is repeated gets a number.
fn anchors(source: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for heading in
        prose(source).filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '))
    {
        let without_targets: String = heading
            .split("](")
            .enumerate()
            .map(
                |(at, part)| if at == 0 { part } else { part.split_once(')').map_or(part, |(_, rest)| rest) },
            )
            .collect();
        let words = without_targets.trim().to_lowercase().replace(' ', "-");
        let plain = words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "");
        let mut names = [plain.clone()].into_iter().chain((1..).map(|number| format!("{plain}-{number}")));
        anchors.insert(names.find(|name| !anchors.contains(name)).unwrap());
    }
    anchors
}

fn resolves(page: &Path, target: &str) -> bool {
    let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = || fs::read_to_string(&file).is_ok_and(|source| anchors(&source).contains(anchor));
    file.exists() && (anchor.is_empty() || has_anchor())
}

#[test]
fn links_and_anchors_are_read_as_github_reads_them() {
    let page = "# 1. Use `kubectl`, [once](a.md)\n```\n# no\n[no](b.md)\n```\n## Limits\n## Limits\n\
                See `[no](c.md)`, [`it`](d.md#e) and ![a\npicture](f.png).\n\n[name]: g.md\n";
    assert_eq!(targets(page), ["a.md", "d.md#e", "f.png", "g.md"]);
    assert_eq!(Vec::from_iter(anchors(page)), ["1-use-kubectl-once", "limits", "limits-1"]);
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut links, mut broken) = (0, Vec::new());
    for page in crate::samples::pages(repository()) {
        for target in
            targets(&fs::read_to_string(&page).unwrap()).iter().filter(|target| !target.contains(':'))
        {
            links += 1;
            if !resolves(&page, target) {
                broken.push(format!("{}: {target}", page.strip_prefix(repository()).unwrap().display()));
            }
        }
    }
    assert!(links > 100 && broken.is_empty(), "of {links} links, these lead nowhere:\n{}", broken.join("\n"));
}
