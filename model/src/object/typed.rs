//! Reads the fields that we use into structs, so that a misspelt field fails to compile.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// Declares structs for [`read`]. Fields are public, and are in camel case in the JSON. A field that is
/// missing, null or of another type reads as its default, and costs no other field.
#[macro_export]
macro_rules! typed {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident { $($(#[$of_field:meta])* $field:ident: $type:ty),* $(,)? }
    )*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, ::serde::Deserialize)]
        $(#[$attribute])*
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name {
            $($(#[$of_field])* #[serde(deserialize_with = "batchgate_model::object::lenient")] pub $field: $type),*
        }
    )*};
}

pub fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// Only for [`read`]: a parser of text could not carry on after an error, as a parsed value can.
#[doc(hidden)]
pub fn lenient<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(T::deserialize(field).unwrap_or_default())
}

/// An object whose spec and status have been read.
#[derive(Debug, Clone)]
pub struct Object<'a, Spec, Status> {
    pub raw: &'a Value,
    pub spec: Spec,
    pub status: Status,
}

impl<'a, Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default> Object<'a, Spec, Status> {
    pub fn read(raw: &'a Value) -> Self {
        Self { raw, spec: read(super::spec(raw)), status: read(&raw["status"]) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    crate::typed! {
        struct Sample { node_name: Option<String>, count: u32, names: Vec<String> }
    }

    #[test]
    fn a_field_of_the_wrong_type_costs_only_itself() {
        let read: Sample = super::read(&json!({"nodeName": "a", "count": "many", "names": null, "new": 1}));
        assert_eq!(read, Sample { node_name: Some("a".into()), count: 0, names: Vec::new() });
    }
}
