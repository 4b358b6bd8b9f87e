//! Parses JSON without the parts that nothing will read. They are most of a review's bytes.
//!
//! A patch is the difference between two such objects. It is sent only if it stays clear of those parts.

use std::{cell::Cell, fmt};

use json_patch::Patch;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::memory::{MAPPING, MAX_PARSED, VALUE};

/// How the error starts if the result would take more memory than a review may have.
pub const TOO_LARGE: &str = "too many fields";

/// Each list or mapping, at any depth, whose key is one of `unread` reads as null.
pub fn parse(json: &[u8], unread: &[&str]) -> serde_json::Result<Value> {
    // One check of the whole text is quicker than one for each string.
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(json).map_err(Error::custom)?);
    let value = Skim { unread, is_unread: false, room: &Cell::new(MAX_PARSED) }.deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

/// Whether a patch for a skimmed object could erase a part that was skipped, or leave it in the wrong place.
///
/// That is so if it changes a skipped part or what holds one, or anything in a list that holds one: a
/// patch moves a list's items by changing their fields, and it knows nothing of the skipped fields.
pub fn could_harm(patch: &Patch, skimmed: &Value) -> bool {
    patch.iter().any(|operation| {
        let mut reached = Some(skimmed);
        for token in operation.path().tokens() {
            let Some(Value::Object(fields)) = reached else { break };
            reached = fields.get(&*token.decoded());
        }
        reached.is_some_and(has_null)
    })
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        scalar => scalar.is_null(),
    }
}

#[derive(Clone, Copy)]
struct Skim<'a> {
    unread: &'a [&'a str],
    /// Whether this value's own key is one of them.
    is_unread: bool,
    /// How many more bytes the result may take.
    room: &'a Cell<usize>,
}

impl Skim<'_> {
    fn take<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.room.set(self.room.get().checked_sub(bytes).ok_or_else(|| E::custom(TOO_LARGE))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Skim<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.take(VALUE)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $scalar:ty),*) => {
        $(fn $visit<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for Skim<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        if self.is_unread {
            return IgnoredAny.visit_seq(items).map(|_| Value::Null);
        }
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        if self.is_unread {
            return IgnoredAny.visit_map(fields).map(|_| Value::Null);
        }
        self.take(MAPPING)?;
        let mut map = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            let value =
                fields.next_value_seed(Self { is_unread: self.unread.contains(&key.as_str()), ..self })?;
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use batchgate_model::edit;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_is_safe_exactly_when_it_does_to_the_whole_pod_what_was_meant() {
        let container = |name| json!({"name": name, "env": [{"name": "OWN", "value": name}]});
        let pod = json!({"metadata": {}, "spec": {"containers": [container("a"), container("b")], "tolerations": []}});
        let containers = |pod: &mut Value| std::mem::take(pod["spec"]["containers"].as_array_mut().unwrap());
        type Edit<'a> = &'a dyn Fn(&mut Value);
        let edits: [(Edit, bool); 5] = [
            (&|pod| edit::set(pod, &["metadata", "labels", "env"], "prod".into()), false),
            (&|pod| edit::add(pod, &["spec", "tolerations"], json!({"key": "gpu"})), false),
            (&|pod| edit::add(&mut pod["spec"]["containers"][0], &["env"], json!({"name": "NEW"})), true),
            (&|pod| pod["spec"]["containers"] = containers(pod)[1..].into(), true),
            (
                &|pod| {
                    pod["spec"]["containers"] =
                        [vec![json!({"name": "new"})], containers(pod)].concat().into()
                },
                true,
            ),
        ];
        for (edit, harms) in edits {
            let skimmed = parse(pod.to_string().as_bytes(), &["env"]).unwrap();
            let [mut edited, mut meant, mut patched] = [skimmed.clone(), pod.clone(), pod.clone()];
            edit(&mut edited);
            edit(&mut meant);
            let patch = json_patch::diff(&skimmed, &edited);
            json_patch::patch(&mut patched, &patch).unwrap();
            assert_eq!((could_harm(&patch, &skimmed), patched != meant), (harms, harms), "{patch}");
        }
    }

    #[test]
    fn a_label_with_an_unread_key_is_kept() {
        let mut pod = json!({"labels": {"env": "prod"}, "containers": [{"env": [{"a": 1}], "args": [-1, 2, 0.5, true, null]}]});
        let skimmed = parse(pod.to_string().as_bytes(), &["env"]).unwrap();
        pod["containers"][0]["env"].take();
        assert_eq!(skimmed, pod);
    }
}
