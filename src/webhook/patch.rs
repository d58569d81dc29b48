//! The JSON Patch that sets or removes Allotment's labels and annotations, and fills in
//! defaults.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

/// One label or annotation: as the request has it, and as it should be.
pub(super) struct MetadataEntry<'a> {
    pub key: &'static str,
    pub sent: Option<&'a str>,
    pub expected: Option<&'a str>,
}

/// Adds the operations that set each entry of `metadata.{map}` to its `expected` value.
pub(super) fn patch_metadata(
    operations: &mut Patch,
    map: &'static str,
    mut exists: bool,
    entries: &[MetadataEntry<'_>],
) {
    for entry in entries.iter().filter(|entry| entry.sent != entry.expected) {
        let path = PointerBuf::from_tokens(["metadata", map, entry.key]);
        let Some(text) = entry.expected else {
            operations
                .0
                .push(PatchOperation::Remove(RemoveOperation { path }));
            continue;
        };
        // A patch cannot add to a map that is not there.
        if !exists {
            let path = PointerBuf::from_tokens(["metadata", map]);
            operations.0.push(PatchOperation::Add(AddOperation {
                path,
                value: Value::Object(Map::new()),
            }));
            exists = true;
        }
        operations.0.push(PatchOperation::Add(AddOperation {
            path,
            value: text.into(),
        }));
    }
}

/// Adds the operation that sets a field of the spec.
pub(super) fn set_in_spec(operations: &mut Patch, field: &'static str, value: Value) {
    let path = PointerBuf::from_tokens(["spec", field]);
    operations
        .0
        .push(PatchOperation::Add(AddOperation { path, value }));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn corrected(metadata: &Value, entries: &[MetadataEntry<'_>]) -> Value {
        let (mut object, mut patch) = (json!({"metadata": metadata}), Patch::default());
        patch_metadata(
            &mut patch,
            "labels",
            metadata.get("labels").is_some(),
            entries,
        );
        json_patch::patch(&mut object, &patch).unwrap();
        object["metadata"].take()
    }

    #[test]
    fn a_missing_map_is_made_and_one_that_exists_keeps_its_other_entries() {
        let set = |key| MetadataEntry {
            key,
            sent: None,
            expected: Some("\"1\""),
        };
        assert_eq!(
            corrected(&json!({}), &[set("a/b"), set("a/c")]),
            json!({"labels": {"a/b": "\"1\"", "a/c": "\"1\""}})
        );

        let remove = MetadataEntry {
            key: "a/b",
            sent: Some("old"),
            expected: None,
        };
        assert_eq!(
            corrected(&json!({"labels": {"a/b": "old", "x": "y"}}), &[remove]),
            json!({"labels": {"x": "y"}})
        );
    }
}
