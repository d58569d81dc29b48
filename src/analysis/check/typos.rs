//! Typos that would hide something from the check, and so let a wrong file pass.

use serde_json::Value;

use super::finding::FindingLog;
use crate::{input::quoted, kubernetes::nearest, manifest::Object};

/// The fields of Kubernetes' ObjectMeta, the usual ones first.
const METADATA: [&str; 15] = [
    "name",
    "labels",
    "annotations",
    "namespace",
    "generateName",
    "creationTimestamp",
    "resourceVersion",
    "uid",
    "generation",
    "managedFields",
    "ownerReferences",
    "finalizers",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

/// Where the kinds that are judged keep a pod's spec.
const POD_SPECS: [&str; 3] = [
    "/spec",
    "/spec/template/spec",
    "/spec/jobTemplate/spec/template/spec",
];

/// Reports labels and annotations that would be read as absent, and so hide a tenant or an ask.
pub(super) fn check_metadata(object: &Object, log: &mut FindingLog) {
    let metadata = &object.value["metadata"];
    let no_map = |field: &str, value: &Value| {
        (!value.is_object() && !value.is_null()).then(|| {
            format!("{field}: must be a map: write `key: value` lines, with no `-` before them")
        })
    };
    log.add_errors(object, no_map("metadata", metadata));
    let typos = metadata
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| match key.as_str() {
            "labels" => no_map("metadata.labels", value),
            "annotations" => no_map("metadata.annotations", value),
            key if METADATA.contains(&key) => None,
            key => Some(unknown_field("metadata", key, nearest(key, METADATA))),
        });
    log.add_errors(object, typos);
    let misplaced = keys(&object.value).filter(|key| is_metadata(key));
    log.add_errors(
        object,
        misplaced.map(|key| format!("{key}: belongs under metadata: indent it")),
    );
}

/// Whether a key at the top of an object is one that people mean to put in its metadata.
pub(super) fn is_metadata(key: &str) -> bool {
    matches!(key, "labels" | "annotations" | "namespace")
}

/// Reports near misses of the fields that a workload's cost follows from. Other fields vary with
/// Kubernetes' release.
pub(super) fn check_workload(object: &Object, log: &mut FindingLog) {
    let mut near_misses = |path: &str, value: &Value, known: &[&str]| {
        let typos = keys(value).filter(|key| !known.contains(key));
        let typos = typos.filter_map(|key| Some((key, nearest(key, known.iter().copied())?)));
        log.add_errors(
            object,
            typos.map(|(key, meant)| unknown_field(path, key, Some(meant))),
        );
    };
    let at = |pointer: &str| {
        Some((
            pointer[1..].replace('/', "."),
            object.value.pointer(pointer)?,
        ))
    };
    for (path, spec) in ["/spec", "/spec/jobTemplate/spec"]
        .into_iter()
        .filter_map(at)
    {
        near_misses(&path, spec, &["replicas", "parallelism"]);
    }
    for (path, pod) in POD_SPECS.into_iter().filter_map(at) {
        let containers = ["containers", "initContainers"]
            .into_iter()
            .flat_map(|list| {
                let (path, all) = (&path, pod[list].as_array().into_iter().flatten());
                all.enumerate()
                    .map(move |(index, container)| (format!("{path}.{list}[{index}]"), container))
            });
        for (path, holder) in containers.chain([(path.clone(), pod)]) {
            near_misses(&path, holder, &["resources"]);
            near_misses(
                &format!("{path}.resources"),
                &holder["resources"],
                &["limits", "requests"],
            );
        }
    }
}

fn keys(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys().map(String::as_str))
}

fn unknown_field(path: &str, key: &str, meant: Option<&str>) -> String {
    let fix = meant.map_or_else(
        || "remove it, or check its indentation".to_owned(),
        |it| format!("did you mean {it}?"),
    );
    format!("{path}: unknown field {}: {fix}", quoted(key))
}

/// Other kinds are skipped, and one that is meant to be judged must not pass for one of them.
pub(super) fn check_kind(object: &Object) -> Option<String> {
    const JUDGED: [(&str, &str); 15] = [
        ("allot.dev/v1", "Tenant"),
        ("allot.dev/v1", "CapacityPool"),
        ("v1", "Namespace"),
        ("v1", "Node"),
        ("v1", "ResourceQuota"),
        ("v1", "LimitRange"),
        ("v1", "PersistentVolumeClaim"),
        ("v1", "Pod"),
        ("v1", "ReplicationController"),
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
        ("batch/v1", "CronJob"),
    ];
    let (version, kind) = match object.kind() {
        "PersistentVolume" => return None,
        _ if object.value["items"].is_array() => ("v1", "List"),
        written => {
            let meant = nearest(written, JUDGED.map(|(_, kind)| kind))?;
            JUDGED.into_iter().find(|(_, kind)| *kind == meant)?
        }
    };
    let (written_version, written) = (quoted(object.api_version()), quoted(object.kind()));
    Some(format!(
        "apiVersion {written_version} has no kind {written}: did you mean {kind} in {version}?"
    ))
}
