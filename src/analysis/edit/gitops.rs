//! Whether a GitOps tool will undo an edit.
//!
//! Such a tool puts back only the fields that it wrote itself, and `managedFields` says which those
//! are.

use serde_json::Value;

use crate::analysis::client::FIELD_MANAGER;

/// How each tool's field manager starts, and the tool's name. The first that matches counts.
const TOOLS: [(&str, &str); 9] = [
    ("kustomize-controller", "Flux"),
    ("helm-controller", "Flux"),
    ("argocd", "Argo CD"),
    ("helm", "Helm"),
    ("terraform", "Terraform"),
    ("pulumi", "Pulumi"),
    ("fleet", "Fleet"),
    ("configsync", "Config Sync"),
    ("kapp", "kapp"),
];

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A warning if a tool manages a field of `object` that the merge patch `patch` changes.
pub fn predict_revert(object: &Value, patch: &Value) -> Option<String> {
    let revert = describe_revert(&object["metadata"], &list_leaf_paths(patch))?;
    Some(format!("{revert}. Make the change in its source too"))
}

/// Says which tool will revert which of these fields.
fn describe_revert(metadata: &Value, paths: &[Vec<&str>]) -> Option<String> {
    let entries = metadata["managedFields"].as_array()?;
    let fields = |is_meant: &dyn Fn(&[&str]) -> bool| {
        let meant: Vec<_> = paths
            .iter()
            .filter(|path| is_meant(path))
            .map(|path| format_path(path))
            .collect();
        (!meant.is_empty()).then(|| meant.join(" and "))
    };
    // A tool loses a field at the first edit by hand. One that applies on the client's side still
    // has it here.
    let last_applied = metadata["annotations"][LAST_APPLIED].as_str();
    let last_applied: Value =
        serde_json::from_str(last_applied.unwrap_or("null")).unwrap_or_default();
    let was_edited = |path: &[&str]| {
        entries
            .iter()
            .any(|it| it["manager"] == FIELD_MANAGER && owns_field(it, path))
    };
    entries.iter().find_map(|entry| {
        let manager = entry["manager"].as_str()?.to_ascii_lowercase();
        let (_, tool) = TOOLS.iter().find(|(start, _)| manager.starts_with(start))?;
        let is_client_side = owns_field(entry, &["metadata", "annotations", LAST_APPLIED]);
        let applies = |path: &[&str]| {
            is_client_side && path.iter().try_fold(&last_applied, Value::get).is_some()
        };
        if let Some(fields) = fields(&|path| owns_field(entry, path) || applies(path)) {
            return Some(format!(
                "{tool} manages {fields}, and will revert this when it next applies"
            ));
        }
        if is_client_side {
            return None;
        }
        let fields = fields(&was_edited)?;
        Some(format!(
            "{tool} manages the object, and will revert this if it sets {fields}"
        ))
    })
}

/// Whether an entry of `managedFields` has this field.
fn owns_field(entry: &Value, path: &[&str]) -> bool {
    let mut fields = path.iter().map(|field| format!("f:{field}"));
    fields.try_fold(&entry["fieldsV1"], Value::get).is_some()
}

/// The path of each value that a merge patch sets or removes.
fn list_leaf_paths(patch: &Value) -> Vec<Vec<&str>> {
    let Value::Object(fields) = patch else {
        return vec![Vec::new()];
    };
    let mut paths = Vec::new();
    for (field, inner) in fields
        .iter()
        .filter(|(field, _)| *field != "resourceVersion")
    {
        paths.extend(
            list_leaf_paths(inner)
                .into_iter()
                .map(|rest| [vec![field.as_str()], rest].concat()),
        );
    }
    paths
}

fn format_path(path: &[&str]) -> String {
    match path {
        ["metadata", "annotations", key] => format!("the annotation {key}"),
        ["spec", map, key] => format!("{key} in spec.{map}"),
        _ => path.join("."),
    }
}
