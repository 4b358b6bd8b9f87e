//! Reads YAML and JSON as people save them.

mod repeats;
mod spaces;

use serde_json::Value;
pub use spaces::is_odd_space;

pub use self::repeats::Document;
use crate::{field::scalar_text, object::text};

/// Mappings whose values Kubernetes wants as strings, and people often leave unquoted.
const TEXT_MAPS: [&str; 3] = ["labels", "annotations", "nodeSelector"];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl From<serde_saphyr::Error> for Unreadable {
    fn from(error: serde_saphyr::Error) -> Self {
        Self(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
    }
}

impl Unreadable {
    /// A parser often notices a template's markup only some lines later.
    fn in_text(error: serde_saphyr::Error, source: &str) -> Self {
        let at = error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(usize::MAX);
        let has_markup = |(line, _): &(&str, usize)| {
            let start = line.trim_start();
            let is_bare =
                |open| start.split_once(open).is_some_and(|(before, _)| !before.contains(['"', '\'', '#']));
            is_bare("{{") || is_bare("{%") || ["{#", "${", "%{"].iter().any(|open| start.starts_with(open))
        };
        let is_here = |(line, number): &(&str, usize)| *number == at && line.contains("{{");
        let mut lines = source.lines().zip(1..).take(at.saturating_add(1));
        let Self(said) = error.into();
        Self(match lines.find(|line| has_markup(line) || is_here(line)) {
            Some((_, number)) => {
                format!(
                    "line {number} looks like a template for Helm, Jinja or the like, so render it first: {said}"
                )
            }
            None if source
                .lines()
                .nth(at.saturating_sub(1))
                .is_some_and(|line| line.contains(is_odd_space)) =>
            {
                format!("{said}; that line has a no-break space or a similar character")
            }
            None if source.lines().any(|line| line.starts_with("```")) => {
                format!("{said}; remove Markdown's lines of ```")
            }
            None => said,
        })
    }
}

pub(crate) fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // `batchgate.io/rapids: off` must stay the word that was written.
        strict_booleans: true,
        // As for `kubectl`, 010 is 8.
        legacy_octal_numbers: true,
        // A snippet would copy the neighbouring lines, which may hold secrets, into an Event.
        with_snippet: false,
        // The defaults are too small for the `kubectl get -o yaml` of a large cluster.
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_nodes: 10_000_000,
            max_events: 20_000_000,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Decodes a text file: UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        return Err(Unreadable(format!("line {line} is not {}; save the file as UTF-8", encoding.name())));
    }
    Ok(text.into_owned())
}

/// Every document in `source`, with lists unpacked and empty documents dropped. As for `kubectl`, the last
/// value of a key counts.
pub fn read(source: &str) -> Result<Vec<Document>, Unreadable> {
    let mut options = options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::PassThrough;
    let read = |source: &str| parse(source, options.clone());
    let documents = read(source);
    spaces::check(source, documents.as_deref().ok(), |source| read(source).ok())?;
    documents
}

pub fn documents(source: &str) -> Result<Vec<Value>, Unreadable> {
    read(source).map(values)
}

/// As Spark reads a pod template, in which `<<` is a key like any other.
pub(crate) fn documents_without_merging(source: &str) -> Result<Vec<Value>, Unreadable> {
    let mut options = options();
    // The webhook reads this one, so its aliases must not expand far.
    options.budget = serde_saphyr::budget! { max_nodes: 50_000, enforce_alias_anchor_ratio: false };
    options.merge_keys = serde_saphyr::MergeKeyPolicy::AsOrdinary;
    parse(source, options).map(values)
}

fn values(documents: Vec<Document>) -> Vec<Value> {
    documents.into_iter().map(|document| document.value).collect()
}

fn parse(source: &str, options: serde_saphyr::Options) -> Result<Vec<Document>, Unreadable> {
    // Objects that follow one another, as `jq` prints them, are not YAML.
    let json: Result<Vec<Document>, _> = serde_json::Deserializer::from_str(source).into_iter().collect();
    let parsed = match json {
        Ok(documents) => documents,
        Err(_) => serde_saphyr::from_multiple_with_options(source, options)
            .map_err(|error| Unreadable::in_text(error, source))?,
    };
    let mut documents = Vec::new();
    for document in parsed {
        unpack(document, &mut documents);
    }
    Ok(documents)
}

fn unpack(Document { mut value, repeated }: Document, into: &mut Vec<Document>) {
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, value) in items.into_iter().enumerate() {
                unpack(Document { value, repeated: repeats::below(&repeated, &format!("[{index}]")) }, into);
            }
        }
        _ if text(&value["kind"]).ends_with("List") && value.get("items").is_some() => {
            // The API server's own lists name the kind once, on the list.
            let kind = text(&value["kind"]).trim_end_matches("List").to_owned();
            let mut items = value["items"].take();
            for item in items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                item.entry("kind").or_insert_with(|| kind.as_str().into());
                item.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
            }
            unpack(Document { value: items, repeated: repeats::below(&repeated, ".items") }, into);
        }
        _ => {
            quote_scalars(&mut value);
            into.push(Document { value, repeated });
        }
    }
}

fn quote_scalars(value: &mut Value) {
    let quote = |value: &mut Value| {
        if let Some(text) = scalar_text(value) {
            *value = text.into();
        }
    };
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_scalars),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::Object(map) if TEXT_MAPS.contains(&key.as_str()) => {
                        map.values_mut().for_each(quote)
                    }
                    Value::Number(_) if matches!(key.as_str(), "name" | "namespace" | "value") => {
                        quote(field)
                    }
                    _ => quote_scalars(field),
                }
            }
        }
        _ => {}
    }
}
