//! The keys that batchgate reads and writes, and the names it derives.

use sha2::{Digest, Sha256};

pub const BACKEND: &str = "batchgate.io/backend";
pub const QUEUE: &str = "batchgate.io/queue";
pub const GANG: &str = "batchgate.io/gang";
pub const PRIORITY_CLASS: &str = "batchgate.io/priority-class";
pub const GATE: &str = "batchgate.io/admission";

const LABEL_LENGTH: usize = 63;
const HASH_BYTES: usize = 5;

/// A DNS label that starts like `readable` and is unique to `identity`.
///
/// Running jobs carry these names, so the derivation cannot change between releases.
pub fn derive(readable: &str, identity: &str) -> String {
    let hash: String =
        Sha256::digest(identity).iter().take(HASH_BYTES).map(|byte| format!("{byte:02x}")).collect();
    let stem: String = readable
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .take(LABEL_LENGTH - hash.len() - 1)
        .collect();
    match stem.trim_matches('-') {
        "" => hash,
        stem => format!("{stem}-{hash}"),
    }
}

pub fn is_dns_label(name: &str) -> bool {
    (1..=LABEL_LENGTH).contains(&name.len())
        && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// A queue's name is both an object's name and a label's value.
pub fn is_queue_name(name: &str) -> bool {
    name.len() <= LABEL_LENGTH && is_object_name(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_derived_name_is_stable() {
        assert_eq!(derive("Nightly ETL", "abc"), "nightly-etl-ba7816bf8f");
    }

    proptest! {
        #[test]
        fn any_text_derives_a_label_that_tells_identities_apart(readable in ".{0,100}") {
            prop_assert!(is_dns_label(&derive(&readable, "one")));
            prop_assert_ne!(derive(&readable, "one"), derive(&readable, "two"));
        }
    }
}
