//! What a wrapper gives to the jobs inside it: its namespace, and the values of its parameters.

use std::collections::{BTreeMap, BTreeSet};

use batchgate_model::{
    field::Field,
    object::{self, list, text},
};
use serde_json::Value;

use super::placeholders;

/// Where a mapping may list names with values, and what a placeholder puts before such a name. They are Argo's,
/// OpenShift's, Tekton's and a container's.
const DECLARATIONS: [(&str, &str); 4] = [
    ("/arguments/parameters", "workflow.parameters."),
    ("/parameters", ""),
    ("/params", "params."),
    ("/env", ""),
];
/// How many of Argo's templates may pass a value down.
const CALL_DEPTH: usize = 4;
/// A value that has grown past this, by naming others, is left out.
const LONGEST: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub namespace: String,
    pub values: BTreeMap<String, String>,
}

impl Scope {
    /// For what lies inside this mapping.
    pub fn enter(&self, mapping: &Value) -> Self {
        let mut inner = self.clone();
        if !object::namespace(mapping).is_empty() {
            inner.namespace = self.fill(object::namespace(mapping));
            inner.values.insert("workflow.namespace".to_owned(), inner.namespace.clone());
        }
        for (pointer, prefix) in DECLARATIONS {
            for entry in mapping.pointer(pointer).map_or(&[][..], list) {
                let known = inner.value_of(entry).map(|(name, value)| (format!("{prefix}{name}"), value));
                // A Tekton run's value beats the default of the task inside it.
                let is_weaker =
                    |(name, _): &(String, _)| entry["value"].is_null() && inner.values.contains_key(name);
                let known = known.filter(|known| !is_weaker(known));
                inner.values.extend(known);
            }
        }
        inner
    }

    fn value_of<'a>(&self, entry: &'a Value) -> Option<(&'a str, String)> {
        let value =
            ["value", "default"].iter().find_map(|key| Field::stored(&entry[*key], |own| own.text()))?;
        Some((entry["name"].as_str()?, self.fill(&value))).filter(|(_, value)| value.len() <= LONGEST)
    }

    /// One scope for each set of inputs with which an Argo workflow runs this template of its `spec`.
    pub fn calls(&self, spec: &Value, template: &Value) -> BTreeSet<Self> {
        self.calls_within(spec, template, CALL_DEPTH)
    }

    fn calls_within(&self, spec: &Value, template: &Value, depth: usize) -> BTreeSet<Self> {
        let inputs = list(&template["inputs"]["parameters"]);
        let called = |caller: &Self, arguments: &Value| {
            let defaults = inputs.iter().filter_map(|entry| self.value_of(entry));
            let given = list(&arguments["parameters"]).iter().filter_map(|entry| caller.value_of(entry));
            let mut scope = self.clone();
            scope.values.extend(
                defaults.chain(given).map(|(name, value)| (format!("inputs.parameters.{name}"), value)),
            );
            scope
        };
        let mut calls = BTreeSet::new();
        for parent in list(&spec["templates"]).iter().filter(|_| depth > 0 && !inputs.is_empty()) {
            let steps = list(&parent["steps"]).iter().flat_map(list).chain(list(&parent["dag"]["tasks"]));
            let steps: Vec<_> =
                steps.filter(|step| text(&step["template"]) == text(&template["name"])).collect();
            if steps.is_empty() || parent == template {
                continue;
            }
            for caller in self.calls_within(spec, parent, depth - 1) {
                for step in &steps {
                    calls.extend(
                        caller.for_items(step).iter().map(|caller| called(caller, &step["arguments"])),
                    );
                }
            }
        }
        if calls.is_empty() {
            let is_first = spec["entrypoint"] == template["name"];
            calls.insert(called(self, if is_first { &spec["arguments"] } else { &Value::Null }));
        }
        calls
    }

    /// One scope for each turn of a step that loops.
    fn for_items(&self, step: &Value) -> Vec<Self> {
        let with = |item: &Value| {
            let fields =
                item.as_object().into_iter().flatten().map(|(key, value)| (format!("item.{key}"), value));
            let values = fields.chain([("item".to_owned(), item)]);
            let mut scope = self.clone();
            scope
                .values
                .extend(values.filter_map(|(name, own)| Some((name, Field::stored(own, |own| own.text())?))));
            scope
        };
        match list(&step["withItems"]) {
            [] => vec![self.clone()],
            items => items.iter().map(with).collect(),
        }
    }

    pub fn fill(&self, text: &str) -> String {
        placeholders::replace(text, |_, name| {
            let (name, default) = name.split_once(":-").map_or((name, None), |(name, own)| (name, Some(own)));
            self.values.get(name).map(String::as_str).or(default).map(str::to_owned)
        })
    }
}
