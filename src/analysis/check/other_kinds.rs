//! Custom resources in an environment: which of them can be counted, and which seem to make pods
//! that cannot.

use serde_json::Value;

use super::index::ContentKind;
use crate::{admission::workload::Kind, manifest::Object};

/// Kinds whose `replicas` and `template` mean what they do in one of Kubernetes' own.
const EQUIVALENT_KINDS: [(&str, &str, Kind); 5] = [
    ("argoproj.io", "Rollout", Kind::ReplicaSet),
    (
        "apps.openshift.io",
        "DeploymentConfig",
        Kind::ReplicationController,
    ),
    ("apps.kruise.io", "CloneSet", Kind::ReplicaSet),
    ("apps.kruise.io", "StatefulSet", Kind::StatefulSet),
    ("apps.kruise.io", "DaemonSet", Kind::DaemonSet),
];

/// Fields by which operators' kinds say how many pods to make, or of what.
const POD_FIELD_NAMES: [&str; 7] = [
    "containers",
    "container",
    "replicas",
    "instances",
    "workloadRef",
    "scaleTargetRef",
    "podTemplate",
];

pub(super) fn classify(group: &str, object: &Object) -> ContentKind {
    let spec = &object.value["spec"];
    let alike = EQUIVALENT_KINDS
        .into_iter()
        .find(|(its_group, kind, _)| (*its_group, *kind) == (group, object.kind()));
    match alike {
        Some((.., kind)) if spec["template"]["spec"].is_object() => ContentKind::Workload(kind),
        _ if seems_to_make_pods(spec) => ContentKind::Uncounted,
        _ => ContentKind::Other,
    }
}

fn seems_to_make_pods(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let resources = &value["resources"];
            resources["limits"].is_object()
                || resources["requests"].is_object()
                || POD_FIELD_NAMES
                    .iter()
                    .any(|sign| fields.contains_key(*sign))
                || fields.values().any(seems_to_make_pods)
        }
        Value::Array(items) => items.iter().any(seems_to_make_pods),
        _ => false,
    }
}
