//! Reads an object so that it cannot fail the list or the watch that it came in.

use std::{borrow::Cow, collections::BTreeMap};

use batchgate_model::apis::ApiKind;
use kube::{Resource, api::ObjectMeta, core::DynamicResourceScope};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

/// Any object, without its `managedFields`. A field that is nested too deeply to parse reads as null.
#[derive(Debug, Clone)]
pub struct Raw {
    pub object: Value,
    /// Only the resourceVersion, from which a watch resumes.
    meta: ObjectMeta,
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |field: &RawValue| serde_json::from_str(field.get()).unwrap_or_default();
        let metadata = |field: &RawValue| {
            let mut fields: Fields = serde_json::from_str(field.get()).unwrap_or_default();
            fields.remove("managedFields");
            fields.into_iter().map(|(key, field)| (key, parse(field))).collect::<Value>()
        };
        let read = |(key, field): (String, &RawValue)| {
            let value = if key == "metadata" { metadata(field) } else { parse(field) };
            (key, value)
        };
        let object: Value = Fields::deserialize(deserializer)?.into_iter().map(read).collect();
        let resource_version = batchgate_model::object::version(&object).map(str::to_owned);
        Ok(Self { object, meta: ObjectMeta { resource_version, ..ObjectMeta::default() } })
    }
}

impl Resource for Raw {
    type DynamicType = ApiKind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ApiKind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn group(kind: &ApiKind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &ApiKind) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &ApiKind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_is_too_deep_costs_only_itself() {
        let deep = "[".repeat(5000) + &"]".repeat(5000);
        let list = format!(
            r#"[{{"metadata": {{"name": "a", "managedFields": {deep}}}, "spec": {deep}}}, {{"spec": 1}}]"#
        );
        let objects: Vec<Raw> = serde_json::from_str(&list).unwrap();
        assert_eq!(objects[0].object, json!({"metadata": {"name": "a"}, "spec": null}));
        assert_eq!(objects[1].object, json!({"spec": 1}));
    }
}
