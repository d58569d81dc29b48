//! A pool's capacity: the allocatable of its nodes, times `overcommit`, less `reserved`, or a fixed
//! figure.
//!
//! Every node belongs to one pool at most, so that no cpu is promised twice.

mod device_selector;
mod devices;
mod node;
mod selector;

use std::collections::HashSet;

use serde_json::Value;

use self::selector::Selector;
pub use self::{
    devices::{DeviceClass, Devices, ResourceSlice},
    node::Node,
};
use crate::{
    api::{DEFAULT_POOL, NodeCounts, PoolShortagePolicy},
    input::{MAX_KEYS, Problems, Reader, Scalar, UnknownFields},
    kubernetes::{DevicePairs, ResourceList, ResourceName},
    quantity::Quantity,
};

const FIELDS: [&str; 6] = [
    "nodeSelector",
    "reserved",
    "overcommit",
    "capacity",
    "restricted",
    "shortagePolicy",
];

/// What every kubelet reports, so that a pool with no nodes shows these as 0.
const ALWAYS_REPORTED: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

/// A checked CapacityPool spec.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolTerms {
    /// What a budget that does not fit gets.
    pub shortage_policy: PoolShortagePolicy,
    /// The keys that are 0 for a tenant that does not budget them: canonical and sorted.
    pub restricted: Vec<ResourceName>,
    selector: Selector,
    reserved: ResourceList,
    overcommit: ResourceList,
    fixed: ResourceList,
}

impl PoolTerms {
    /// Checks a spec, which may be null.
    pub fn read(spec: &Value, unknown: UnknownFields) -> Result<Self, Problems> {
        let mut reader = Reader::new(unknown);
        reader.object("spec", spec, &FIELDS);
        let policies = [
            ("Refuse", PoolShortagePolicy::Refuse),
            ("Warn", PoolShortagePolicy::Warn),
        ];
        let terms = Self {
            selector: Selector::read(&mut reader, "spec.nodeSelector", &spec["nodeSelector"]),
            reserved: on_both_sides(&reader.quota("spec.reserved", &spec["reserved"])),
            overcommit: on_both_sides(&read_factors(
                &mut reader,
                "spec.overcommit",
                &spec["overcommit"],
            )),
            fixed: on_both_sides(&reader.quota("spec.capacity", &spec["capacity"])),
            restricted: read_keys(&mut reader, "spec.restricted", &spec["restricted"]),
            shortage_policy: reader.policy(
                "spec.shortagePolicy",
                &spec["shortagePolicy"],
                &policies,
            ),
        };
        reader.problems.or(terms)
    }

    /// What is valid but has no effect.
    pub fn warnings(&self) -> Vec<String> {
        let unlimited = self
            .reserved
            .names()
            .filter(|name| !is_surveyed(name) && !self.fixed.contains(name));
        let replaced = self
            .overcommit
            .names()
            .filter(|name| self.fixed.contains(name));
        unlimited
            .map(|name| {
                format!(
                    "spec.reserved: {name} has no effect: nodes do not report it, so give \
                         it a spec.capacity"
                )
            })
            .chain(replaced.map(|name| {
                format!("spec.overcommit: {name} has no effect: spec.capacity fixes it")
            }))
            .collect()
    }

    /// The capacity by quota key, given the `allocatable` of a [`Survey`]. It is never negative.
    ///
    /// A key that is absent is 0 if it has a [`ResourceName::node_resource`], and is otherwise not
    /// limited.
    pub fn capacity(&self, allocatable: &ResourceList) -> ResourceList {
        let reported = ALWAYS_REPORTED
            .into_iter()
            .chain(allocatable.names().map(ResourceName::as_str));
        let keys = reported.filter_map(|resource| ResourceName::quota_key(resource).ok());
        let mut capacity = self.fixed.clone();
        for key in keys
            .flat_map(|key| [key.partner(), Some(key)])
            .flatten()
            .filter(|key| !self.fixed.contains(key))
        {
            if let Some(resource) = key.node_resource() {
                let amount =
                    self.overcommitted(&key, allocatable.amount(&ResourceName::verbatim(resource)));
                capacity.insert(key, amount);
            } else if key.is_device_class() {
                let amount = self.overcommitted(&key, allocatable.amount(&key));
                capacity.insert(key, amount);
            }
        }
        let less_reserved = |(key, amount): (&ResourceName, Quantity)| {
            (
                key.clone(),
                amount
                    .saturating_sub(self.reserved.amount(key))
                    .max(Quantity::ZERO),
            )
        };
        capacity.iter().map(less_reserved).collect()
    }

    /// [`Self::capacity`], in which the spec's figures for one side of a pair apply to the other.
    pub fn get_paired_capacity(
        &self,
        allocatable: &ResourceList,
        pairs: &DevicePairs,
    ) -> ResourceList {
        let (exclusive, shared) = pairs.partition_by_sharing();
        let terms = Self {
            fixed: exclusive.complete(&self.fixed),
            reserved: exclusive.complete(&self.reserved),
            overcommit: exclusive.complete(&self.overcommit),
            ..self.clone()
        };
        let mut capacity = terms.capacity(allocatable);

        // A resource of several classes that has no figure in the spec rises by what the spec adds
        // to its classes, and is at most their sum.
        let added = shared.sum_by_resource(&capacity.saturating_sub(allocatable));
        let figures = [&self.fixed, &self.reserved, &self.overcommit];
        for (resource, class_sum) in shared.sum_by_resource(&capacity).iter() {
            if figures.iter().any(|list| list.contains(resource)) {
                continue;
            }
            let mut amount = capacity
                .amount(resource)
                .saturating_add(added.amount(resource));
            let mut classes = shared.iter().filter(|(_, key)| *key == resource);
            if classes.all(|(class, _)| capacity.contains(class)) {
                amount = amount.min(class_sum);
            }
            capacity.insert(resource.clone(), amount);
            capacity.insert(resource.limits_key(), amount);
        }
        capacity
    }

    /// The part of the capacity that does not depend on the nodes.
    pub fn fixed_capacity(&self) -> ResourceList {
        self.capacity(&ResourceList::default())
            .filter(|key, _| self.fixed.contains(key))
    }

    /// Rounded down, since a pool must not promise a part of a byte or of a GPU that is not there.
    fn overcommitted(&self, key: &ResourceName, amount: Quantity) -> Quantity {
        let Some(factor) = self.overcommit.get(key) else {
            return amount;
        };
        let scaled = amount
            .checked_scale(factor)
            .unwrap_or(Quantity::from(i64::MAX));
        if key.node_resource() == Some("cpu") {
            scaled.round_down_to_milli()
        } else {
            scaled.floor()
        }
    }
}

/// Whether a pool finds its amount of this key on its nodes.
fn is_surveyed(key: &ResourceName) -> bool {
    key.node_resource().is_some() || key.is_device_class()
}

fn read_factors(reader: &mut Reader, field: &str, value: &Value) -> ResourceList {
    let entries = reader.entries(field, value);
    reader.keyed(
        field,
        entries
            .into_iter()
            .map(|(key, value)| (key, Scalar::Json(value))),
        |name, factor| {
            if is_surveyed(name) {
                (factor <= Quantity::ZERO).then(|| {
                    "a factor must be above 0: to offer none, set spec.capacity to 0".to_owned()
                })
            } else {
                Some(
                    "nodes do not report it, so there is nothing to multiply: give it a \
                     spec.capacity"
                        .to_owned(),
                )
            }
        },
    )
}

fn read_keys(reader: &mut Reader, field: &str, value: &Value) -> Vec<ResourceName> {
    let mut keys = Vec::new();
    for key in reader.list(field, value, MAX_KEYS) {
        keys.extend(
            reader
                .required_text(field, key)
                .and_then(|key| reader.quota_key(field, key)),
        );
    }
    keys.sort();
    keys.dedup();
    keys
}

/// A pod's request for an extended resource equals its limit, so a figure for one side of that pair
/// is for both.
fn on_both_sides(list: &ResourceList) -> ResourceList {
    let mut both = list.clone();
    for (name, amount) in list.iter().filter(|(name, _)| name.is_extended()) {
        if let Some(partner) = name.partner().filter(|partner| !list.contains(partner)) {
            both.insert(partner, amount);
        }
    }
    both
}

/// The nodes of one pool, added up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// By the nodes' own names, such as `cpu`, and by the key of each DeviceClass that can be
    /// counted.
    pub allocatable: ResourceList,
    /// How many nodes there are.
    pub nodes: NodeCounts,
}

/// Adds up the nodes that belong to `pool`, and their devices. `pools` is every valid pool, in any
/// order.
pub fn survey<'n>(
    pool: &str,
    pools: &[(&str, &PoolTerms)],
    nodes: impl Iterator<Item = &'n Node>,
    devices: &Devices,
) -> Survey {
    let mut survey = Survey::default();
    let Some((_, own)) = pools.iter().find(|(name, _)| *name == pool) else {
        return survey;
    };
    let rank = |name| (name == DEFAULT_POOL, name);
    let earlier: Vec<_> = pools
        .iter()
        .filter(|(name, _)| rank(*name) < rank(pool))
        .collect();

    let mut names = HashSet::new();
    for node in nodes.filter(|node| !node.control_plane && own.selector.selects(node)) {
        if earlier
            .iter()
            .any(|(_, other)| other.selector.selects(node))
        {
            continue;
        }
        survey.allocatable = survey.allocatable.plus(&node.allocatable);
        survey.nodes.counted += 1;
        survey.nodes.cordoned += u32::from(node.cordoned);
        survey.nodes.not_ready += u32::from(!node.ready);
        names.insert(node.name.as_str());
    }
    // A device that several nodes reach must not be promised twice either, so only one pool has
    // those.
    let device_counts = devices.count(&names, &survey.allocatable, pool == DEFAULT_POOL);
    survey.allocatable.add(&device_counts);
    survey
}

#[cfg(test)]
mod tests;
