//! What a pool needs to know of a Node, in a few hundred bytes. A heartbeat changes none of it.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
};

use serde::Deserialize;
use smol_str::SmolStr;

use crate::kubernetes::{ResourceList, ResourceName};

/// The taints that keep tenants' pods off a control-plane node; clusters set up before 1.25 may
/// still have the second.
const CONTROL_PLANE_TAINTS: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];

/// A label's key or value, reduced to 64 bits.
///
/// A selector only ever asks whether two strings are equal, and labels are most of a node's size.
/// Two different strings get the same digest once in 2^64 comparisons. Digests are never stored, so
/// the hash may change between builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Digest(u64);

impl Digest {
    pub(super) fn of(text: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(text.as_bytes());
        Self(hasher.finish())
    }
}

/// A Node as pools see it. It deserializes from the whole object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Stored")]
pub struct Node {
    /// `metadata.name`
    pub name: SmolStr,
    /// Sorted by key.
    labels: Box<[(Digest, Digest)]>,
    /// By the node's own names, such as `cpu`.
    pub(super) allocatable: ResourceList,
    /// The quota keys of the accelerators that it reports, even as 0: their driver may be about to
    /// start.
    pub accelerators: Box<[ResourceName]>,
    pub(super) cordoned: bool,
    pub(super) ready: bool,
    /// Whether it is tainted as a control-plane node.
    pub(super) control_plane: bool,
}

impl Node {
    /// Whether a tenant's pod with this `nodeSelector` may run here, as far as labels and
    /// control-plane taints tell.
    pub(crate) fn takes_pods_with<'a>(
        &self,
        mut selector: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> bool {
        !self.control_plane
            && selector.all(|(key, value)| self.label(Digest::of(key)) == Some(Digest::of(value)))
    }

    pub(super) fn label(&self, key: Digest) -> Option<Digest> {
        let index = self
            .labels
            .binary_search_by_key(&key, |&(key, _)| key)
            .ok()?;
        Some(self.labels[index].1)
    }
}

impl From<Stored> for Node {
    fn from(
        Stored {
            metadata,
            spec,
            status,
        }: Stored,
    ) -> Self {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let mut labels: Box<[_]> = metadata
            .labels
            .iter()
            .flatten()
            .map(|(key, value)| (Digest::of(key), Digest::of(value)))
            .collect();
        labels.sort_unstable();
        let keeps_tenants_off = |taint: &Taint| {
            CONTROL_PLANE_TAINTS.contains(&&*taint.key) && taint.effect != "PreferNoSchedule"
        };
        let allocatable = status.allocatable.unwrap_or_default();
        let accelerators = allocatable.names().filter(|name| name.is_device());
        Self {
            name: metadata.name,
            labels,
            accelerators: accelerators
                .filter_map(|name| ResourceName::quota_key(name.as_str()).ok())
                .collect(),
            allocatable: allocatable.without_zeros(),
            cordoned: spec.unschedulable.unwrap_or_default(),
            ready: status
                .conditions
                .iter()
                .flatten()
                .any(|it| it.r#type == "Ready" && it.status == "True"),
            control_plane: spec.taints.iter().flatten().any(keeps_tenants_off),
        }
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Metadata {
    name: SmolStr,
    labels: Option<BTreeMap<SmolStr, SmolStr>>,
}

#[derive(Default, Deserialize)]
struct Spec {
    unschedulable: Option<bool>,
    taints: Option<Vec<Taint>>,
}

#[derive(Deserialize)]
struct Taint {
    key: SmolStr,
    effect: SmolStr,
}

#[derive(Default, Deserialize)]
struct Status {
    allocatable: Option<ResourceList>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: SmolStr,
    status: SmolStr,
}
