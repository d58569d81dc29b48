//! Sorts manifests by kind and name, and finds what the API server would refuse before any webhook
//! is asked.

use std::collections::HashMap;

use serde_json::Value;
use smol_str::SmolStr;

use super::{finding::FindingLog, other_kinds, typos};
use crate::{
    admission::{MetadataKeyKind, resembles_group, workload::Kind},
    api::{GROUP, label},
    grant::Ask,
    input::quoted,
    kubernetes::is_object_name,
    manifest::Object,
};

const DEVICE_GROUP: &str = "resource.k8s.io";

/// The objects that Allotment has a view on, each once, in an order that does not depend on the
/// files.
#[derive(Default)]
pub(super) struct ManifestIndex<'a> {
    pub(super) pools: Vec<NamedObject<'a>>,
    pub(super) tenants: Vec<NamedObject<'a>>,
    pub(super) loans: Vec<NamedObject<'a>>,
    pub(super) nodes: Vec<NamedObject<'a>>,
    /// How many more Nodes say nothing of capacity, like a manifest that only sets labels.
    pub(super) bare_nodes: usize,
    pub(super) device_classes: Vec<NamedObject<'a>>,
    pub(super) resource_slices: Vec<NamedObject<'a>>,
    /// The namespaces that have a tenant.
    pub(super) members: Vec<NamespaceManifest<'a>>,
    /// By namespace, and not yet sorted.
    pub(super) contents: HashMap<&'a str, Vec<(ContentKind, NamedObject<'a>)>>,
}

/// An object and its name.
#[derive(Clone, Copy)]
pub(super) struct NamedObject<'a> {
    /// Empty for an object in a namespace whose name is yet to be generated.
    pub(super) name: &'a str,
    pub(super) object: &'a Object,
}

impl<'a> NamedObject<'a> {
    /// Sorts the oldest first, and what was never stored last: in a dump of a cluster, a newcomer
    /// is the one to blame.
    pub(super) fn get_age_order(&self) -> (bool, Option<&'a str>, &'a str) {
        let created = self.object.value["metadata"]["creationTimestamp"].as_str();
        (created.is_none(), created, self.name)
    }
}

/// A namespace, with what its labels and annotations say.
pub(super) struct NamespaceManifest<'a> {
    pub(super) named: NamedObject<'a>,
    pub(super) tenant: Option<&'a str>,
    pub(super) ask: Ask,
}

/// The kinds that are judged inside an environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ContentKind {
    Quota,
    LimitRange,
    Claim,
    DeviceClaim,
    DeviceClaimTemplate,
    Pod,
    Workload(Kind),
    Autoscaler,
    /// A custom resource that looks as if it made pods, whose cost is not known.
    Uncounted,
    /// Any other custom resource.
    Other,
}

impl<'a> ManifestIndex<'a> {
    pub(super) fn from_objects(objects: &'a [Object], log: &mut FindingLog) -> Self {
        let mut all = Self::default();
        for object in objects {
            all.add(object, log);
        }
        let same_spec =
            |a: &NamedObject, b: &NamedObject| a.object.value["spec"] == b.object.value["spec"];
        deduplicate_objects(&mut all.pools, |it| *it, same_spec, log);
        deduplicate_objects(&mut all.tenants, |it| *it, same_spec, log);
        deduplicate_objects(&mut all.loans, |it| *it, same_spec, log);
        deduplicate_objects(&mut all.nodes, |it| *it, |_, _| true, log);
        deduplicate_objects(&mut all.device_classes, |it| *it, same_spec, log);
        deduplicate_objects(&mut all.resource_slices, |it| *it, same_spec, log);
        let same_ask = |a: &NamespaceManifest, b: &NamespaceManifest| {
            a.tenant == b.tenant && (a.tenant.is_none() || a.ask == b.ask)
        };
        deduplicate_objects(&mut all.members, |it| it.named, same_ask, log);
        all.members.retain(|member| member.tenant.is_some());
        all
    }

    fn add(&mut self, object: &'a Object, log: &mut FindingLog) {
        let (group, version) = object
            .api_version()
            .split_once('/')
            .unwrap_or(("", object.api_version()));
        let content = match (group, object.kind()) {
            ("", "Namespace") => return self.members.extend(parse_namespace(object, log)),
            ("", "Node") if object.value["status"]["allocatable"].is_null() => {
                return self.bare_nodes += 1;
            }
            ("", "Node") => return self.nodes.extend(require_name(object, log)),
            (DEVICE_GROUP, "DeviceClass") => {
                return self.device_classes.extend(require_name(object, log));
            }
            (DEVICE_GROUP, "ResourceSlice") => {
                return self.resource_slices.extend(require_name(object, log));
            }
            (GROUP, "Tenant") => {
                return self.tenants.extend(validate_own_kind(object, version, log));
            }
            (GROUP, "CapacityPool") => {
                return self.pools.extend(validate_own_kind(object, version, log));
            }
            (GROUP, "Loan") => return self.loans.extend(validate_own_kind(object, version, log)),
            (GROUP, kind) => {
                return log.add_errors(
                    object,
                    [format!(
                        "{GROUP} has no kind {}: use Tenant, CapacityPool or Loan",
                        quoted(kind)
                    )],
                );
            }
            ("", "ResourceQuota") => ContentKind::Quota,
            ("", "LimitRange") => ContentKind::LimitRange,
            ("", "PersistentVolumeClaim") => ContentKind::Claim,
            (DEVICE_GROUP, "ResourceClaim") => ContentKind::DeviceClaim,
            (DEVICE_GROUP, "ResourceClaimTemplate") => ContentKind::DeviceClaimTemplate,
            ("", "Pod") => ContentKind::Pod,
            ("autoscaling", "HorizontalPodAutoscaler") => ContentKind::Autoscaler,
            (group, kind) => match Kind::from_group_and_name(group, kind) {
                Some(kind) => ContentKind::Workload(kind),
                // The group of a custom resource has a dot, so one without is Kubernetes' own or a
                // typo.
                None if !group.contains('.') || resembles_group(group) => {
                    return log.add_errors(object, typos::check_kind(object));
                }
                None if group.ends_with(".k8s.io") => return,
                None => other_kinds::classify(group, object),
            },
        };
        if !matches!(content, ContentKind::Other | ContentKind::Uncounted) {
            typos::check_metadata(object, log);
        }
        if matches!(content, ContentKind::Pod | ContentKind::Workload(_)) {
            typos::check_workload(object, log);
        }
        let namespace = object.value["metadata"]["namespace"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or("default");
        let named = NamedObject {
            name: object.name().unwrap_or_default(),
            object,
        };
        self.contents
            .entry(namespace)
            .or_default()
            .push((content, named));
    }
}

/// Sorts `items` by kind and name. Of several that are one object, it keeps the first by file and
/// line.
pub(super) fn deduplicate_objects<'a, T>(
    items: &mut Vec<T>,
    named: impl Fn(&T) -> NamedObject<'a>,
    agree: impl Fn(&T, &T) -> bool,
    log: &mut FindingLog,
) {
    let sort_key = |it: NamedObject<'a>| (it.object.kind(), &it.object.source);
    items.sort_unstable_by(|a, b| {
        named(a)
            .name
            .cmp(named(b).name)
            .then_with(|| sort_key(named(a)).cmp(&sort_key(named(b))))
    });
    items.dedup_by(|later, first| {
        let (again, kept) = (named(later), named(first));
        let repeated = again.name == kept.name
            && !kept.name.is_empty()
            && again.object.kind() == kept.object.kind();
        if repeated && !agree(first, later) {
            let other = &kept.object.source;
            log.add_errors(
                again.object,
                [format!(
                    "it differs from its other definition at {other}: keep one of them"
                )],
            );
        }
        repeated
    });
}

fn require_name<'a>(object: &'a Object, log: &mut FindingLog) -> Option<NamedObject<'a>> {
    let name = object.name().filter(|name| !name.is_empty());
    if name.is_none() {
        log.add_errors(object, ["metadata.name: is required, as a string"]);
    }
    Some(NamedObject {
        name: name?,
        object,
    })
}

/// An object of one of Allotment's kinds.
fn validate_own_kind<'a>(
    object: &'a Object,
    version: &str,
    log: &mut FindingLog,
) -> Option<NamedObject<'a>> {
    typos::check_metadata(object, log);
    if version != "v1" {
        log.add_errors(
            object,
            [format!(
                "apiVersion: there is no version {}: use {GROUP}/v1",
                quoted(version)
            )],
        );
    }
    let fields = object
        .value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    let unknown =
        fields.filter(|field| !known.contains(&field.as_str()) && !typos::is_metadata(field));
    log.add_errors(
        object,
        unknown.map(|field| {
            format!(
                "unknown field {}: settings belong under spec",
                quoted(field)
            )
        }),
    );
    let named = require_name(object, log)?;
    if !is_object_name(named.name) {
        log.add_errors(
            object,
            [
                "metadata.name: use lowercase letters, digits, '-' and '.', with a letter \
                     or digit at each end",
            ],
        );
    }
    Some(named)
}

fn parse_namespace<'a>(object: &'a Object, log: &mut FindingLog) -> Option<NamespaceManifest<'a>> {
    typos::check_metadata(object, log);
    let metadata = &object.value["metadata"];
    let [tenant, profile, ..] =
        read_known_keys(object, &metadata["labels"], MetadataKeyKind::Label, log);
    let [quota, limit_range, ..] = read_known_keys(
        object,
        &metadata["annotations"],
        MetadataKeyKind::Annotation,
        log,
    );
    let ask = Ask {
        profile: profile.map(SmolStr::from),
        quota: quota.map(SmolStr::from),
        limit_range: limit_range.map(SmolStr::from),
    };
    let Some(tenant) = tenant else {
        if ask != Ask::default() {
            log.add_warnings(
                object,
                [format!(
                    "its profile and ask have no effect without the label {}",
                    label::TENANT
                )],
            );
        }
        return Some(NamespaceManifest {
            named: NamedObject {
                name: object.name()?,
                object,
            },
            tenant: None,
            ask,
        });
    };
    let named = require_name(object, log)?;
    let plain = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
    if named.name.len() > 63
        || !named.name.bytes().all(plain)
        || named.name.trim_matches('-') != named.name
    {
        let rule =
            "use at most 63 lowercase letters, digits and '-', with a letter or digit at each end";
        log.add_errors(object, [format!("metadata.name: {rule}")]);
        return None;
    }
    Some(NamespaceManifest {
        named,
        tenant: Some(tenant),
        ask,
    })
}

/// The values of the labels or annotations that Allotment reads.
fn read_known_keys<'a>(
    object: &Object,
    all: &'a Value,
    mark: MetadataKeyKind,
    log: &mut FindingLog,
) -> [Option<&'a str>; 5] {
    let mut values = [None; 5];
    for (key, value) in all.as_object().into_iter().flatten() {
        match (mark.get_known_keys().iter().position(|it| it == key), value) {
            (Some(at), Value::String(text)) => values[at] = Some(text.as_str()),
            (Some(at), Value::Null) => values[at] = Some(""),
            (Some(_), _) => log.add_errors(
                object,
                [format!(
                    "{key}: must be a string: put it in quotes, or after a `|`"
                )],
            ),
            (None, _) => log.add_warnings(object, mark.warn_of_unknown_key(key)),
        }
    }
    values
}
