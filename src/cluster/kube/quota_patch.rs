//! Encodes a [`QuotaWrite`] as a JSON patch whose first operations are its precondition.
//!
//! The API server applies a patch again by itself after a storage conflict. So unlike a PUT, it
//! lands however often pods change the quota's status.

use json_patch::Patch;
use serde_json::{Value, json};

use super::requests::{get_corrected_annotations, render_meta};
use crate::{
    api::{annotation, label},
    quota::{ManagedQuota, QuotaUpdate, QuotaWrite},
};

pub(super) fn build_patch(write: &QuotaWrite) -> Result<Patch, serde_json::Error> {
    let mut operations = build_precondition(&write.observed);
    let annotations = match &write.update {
        QuotaUpdate::Replace(quota) => {
            let mut object = render_quota(quota)?;
            operations.extend([
                add("/spec", object["spec"].take()),
                add("/metadata/labels", object["metadata"]["labels"].take()),
                add(
                    "/metadata/annotations",
                    object["metadata"]["annotations"].take(),
                ),
                // A planted quota may have either.
                add("/metadata/finalizers", json!([])),
                add("/metadata/ownerReferences", json!([])),
            ]);
            Vec::new()
        }
        QuotaUpdate::Stamp(stamp) => vec![(annotation::STAMP, json!(stamp))],
        QuotaUpdate::Blocked(stamp, blocked) => {
            let blocked = blocked.as_deref().map(serde_json::to_string).transpose()?;
            vec![
                (annotation::STAMP, json!(stamp)),
                (annotation::BLOCKED, json!(blocked)),
            ]
        }
        QuotaUpdate::Meta(meta) => {
            Vec::from(get_corrected_annotations(meta).map(|(key, value)| (key, json!(value))))
        }
    };
    for (key, value) in annotations {
        let path = get_annotation_path(key);
        let is_removal = value.is_null();
        // `remove` fails on an absent key, so it follows an `add`.
        operations.push(add(&path, value));
        if is_removal {
            operations.push(json!({"op": "remove", "path": path}));
        }
    }
    serde_json::from_value(operations.into())
}

fn build_precondition(observed: &ManagedQuota) -> Vec<Value> {
    let Some(token) = observed.fencing_token() else {
        return vec![add(
            "/metadata/resourceVersion",
            observed.meta.version.to_string().into(),
        )];
    };
    let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
    vec![
        test("/metadata/uid", token.uid.to_string().into()),
        test(&get_annotation_path(annotation::STAMP), json!(token.stamp)),
        // The API server's `test` of null passes for an absent key.
        test(
            &get_annotation_path(annotation::OVERRIDE),
            json!(token.override_reason),
        ),
    ]
}

fn add(path: &str, value: Value) -> Value {
    let mut operation = json!({"op": "add", "path": path});
    operation["value"] = value;
    operation
}

fn get_annotation_path(key: &str) -> String {
    json_patch::jsonptr::PointerBuf::from_tokens(["metadata", "annotations", key]).to_string()
}

pub(super) fn render_quota(quota: &ManagedQuota) -> Result<Value, serde_json::Error> {
    let mut metadata = render_meta(&quota.meta);
    let annotations = &mut metadata["annotations"];
    annotations[annotation::STAMP] = json!(quota.stamp.unwrap_or_default());
    if let Some(amended) = &quota.meta.amended {
        annotations[annotation::AMENDED] = json!(amended);
    }
    if let Some(reason) = &quota.meta.overridden {
        annotations[annotation::OVERRIDE] = json!(reason);
    }
    if let Some(suspended) = quota.render_suspension() {
        annotations[annotation::SUSPENDED] = serde_json::to_string(&suspended)?.into();
    }
    if let Some(blocked) = quota.blocked.as_deref() {
        annotations[annotation::BLOCKED] = serde_json::to_string(blocked)?.into();
    }
    if !quota.loans.is_empty() {
        annotations[annotation::LOANS] = serde_json::to_string(&quota.loans)?.into();
        metadata["labels"][label::LENT] = "true".into();
    }
    Ok(json!({"metadata": metadata, "spec": {"hard": quota.render_spec()}}))
}
