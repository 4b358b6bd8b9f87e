//! Compares what a command has printed with what a page shows.
//!
//! Only these may differ: times, ages, expected starts, uids, the hash in a gang's name, and the width of
//! columns. In the page, a line `...` stands for any number of lines, and ` ...` for the rest of its line.

use k8s_openapi::jiff::Timestamp;

/// The headings of the columns whose durations depend on when the command is run.
const AGES: [&str; 4] = ["AGE", "WAITED", "OLDEST", "STARTS"];
const HASH_LENGTH: usize = 10;

pub fn matches(shown: &str, printed: &str) -> bool {
    fn fit(shown: &[String], printed: &[String]) -> bool {
        match shown.split_first() {
            None => printed.is_empty(),
            Some((gap, rest)) if gap == "..." => (0..=printed.len()).any(|skip| fit(rest, &printed[skip..])),
            Some((line, rest)) => {
                let is_it = |printed: &String| {
                    line.strip_suffix(" ...")
                        .map_or(printed == line, |start| printed.starts_with(&format!("{start} ")))
                };
                printed.first().is_some_and(is_it) && fit(rest, &printed[1..])
            }
        }
    }
    fit(&steady(shown), &steady(printed))
}

/// The lines, with a mark in place of everything that varies.
fn steady(text: &str) -> Vec<String> {
    let mut has_ages = false;
    let line = |line: &str| {
        let cells: Vec<_> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        has_ages = (has_ages && !cells.is_empty()) || cells.iter().any(|cell| AGES.contains(cell));
        let cell = |cell: &&str| if has_ages && is_age(cell) { "AGE".to_owned() } else { steady_words(cell) };
        cells.iter().map(cell).collect::<Vec<_>>().join("  ")
    };
    text.trim_end().lines().map(line).collect()
}

fn steady_words(cell: &str) -> String {
    for lead in ["waited ", "expected start: "] {
        if let Some((before, _)) = cell.split_once(lead).filter(|(_, rest)| is_age(rest)) {
            return format!("{}{lead}AGE", steady_words(before));
        }
    }
    let word = |word: &str| {
        let bare = word.trim_end_matches([',', '.']);
        match bare.rsplit_once('-') {
            _ if bare.parse::<Timestamp>().is_ok() => word.replace(bare, "TIME"),
            Some(_) if bare.split('-').map(str::len).eq([8, 4, 4, 4, 12]) => word.replace(bare, "UID"),
            Some((_, hash)) if hash.len() == HASH_LENGTH && hash.chars().all(|c| c.is_ascii_hexdigit()) => {
                word.replace(hash, "HASH")
            }
            _ => word.to_owned(),
        }
    };
    cell.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Such as `12s`, `1h5m` or `in 36s to 96s`.
fn is_age(text: &str) -> bool {
    let is_duration = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_digit())
            && text.ends_with(['d', 'h', 'm', 's'])
            && text.chars().all(|c| c.is_ascii_digit() || "dhms".contains(c))
    };
    text.strip_prefix("in ").unwrap_or(text).split(" to ").all(is_duration)
}

#[test]
fn ages_times_and_hashes_may_differ_and_nothing_else() {
    for (shown, printed, is_same) in [
        ("JOB  WAITED  STARTS\na    5s      in 1s to 9s", "JOB  WAITED  STARTS\na  2m  in 3m\n", true),
        ("JOB  STARTS\na    in 1s to 9s", "JOB  STARTS\na    unknown", false),
        ("SIZE      WAITED\ncpu 100m  5s", "SIZE      WAITED\ncpu 200m  5s", false),
        ("AGE\n5s\n\nCPU\n100m", "AGE\n5s\n\nCPU\n200m", false),
        ("gang a-0123456789, cpu 3, waited 1s", "gang a-abcdef0123, cpu 3, waited 12s", true),
        ("gang a-0123456789, cpu 3, waited 1s", "gang a-0123456789, cpu 4, waited 1s", false),
        ("time limit 12h", "time limit 2h", false),
        ("2030-01-01T00:00:00Z  Queued", "2031-02-03T04:05:06Z  Queued", true),
        ("2030-01-01T00:00:00Z  Queued", "2030-01-01T00:00:00Z  Paused", false),
        ("a\n...\nd", "a\nb\nc\nd", true),
        ("a\n...\nd", "a\nb\nc", false),
        ("2 of 4 ...", "2 of 4 pods", true),
        ("2 of 4 ...", "2 of 40 pods", false),
        ("UID: f9e4c05b-d9fe-4d53-ba48-e0f1b2e09525,", "UID: 9af025dd-cfb0-4596-9710-722a1708811a,", true),
        ("a", "a\nb", false),
        ("", "a warning", false),
    ] {
        assert_eq!(matches(shown, printed), is_same, "{shown:?} and {printed:?}");
    }
}
