//! DeviceClasses and ResourceSlices as pools see them, and how many devices of each class some
//! nodes have.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    device_selector::{DeviceSelector, attribute_fact, driver_fact},
    node::Digest,
};
use crate::{
    kubernetes::{ResourceList, ResourceName, or_default},
    quantity::Quantity,
};

/// A DeviceClass. It deserializes from the whole object.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Stored<ClassSpec>")]
pub struct DeviceClass {
    /// `metadata.name`
    pub name: SmolStr,
    /// The quota key that bounds it; `None` if its name is too long for one.
    pub key: Option<ResourceName>,
    /// The extended resource by which pods may ask for it too.
    extended_resource: Option<ResourceName>,
    selector: DeviceSelector,
}

/// A ResourceSlice. It deserializes from the whole object.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Stored<SliceSpec>")]
pub struct ResourceSlice {
    /// `metadata.name`
    pub name: SmolStr,
    /// Its driver, and the name of the driver's own pool, which has nothing to do with a
    /// CapacityPool.
    source: (SmolStr, SmolStr),
    /// Of the slices with one source, only those of the highest generation are in force.
    generation: i64,
    devices: Box<[Device]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Device {
    /// `None` if several nodes can reach it.
    node: Option<SmolStr>,
    /// Its driver, and each attribute with its value.
    facts: Box<[Digest]>,
    /// Whether it can serve several claims at once.
    shareable: bool,
}

/// All of a cluster's DeviceClasses and ResourceSlices.
#[derive(Clone, Debug, Default)]
pub struct Devices {
    /// The classes.
    pub classes: Vec<Arc<DeviceClass>>,
    /// The slices.
    pub slices: Vec<Arc<ResourceSlice>>,
}

impl DeviceClass {
    /// The `requests.` key of its `extendedResourceName`.
    pub fn get_resource_key(&self) -> Option<ResourceName> {
        Some(self.extended_resource.as_ref()?.requests_key())
    }

    /// Its key and [`Self::get_resource_key`], if it has both.
    pub fn get_pair(&self) -> Option<(ResourceName, ResourceName)> {
        self.key.clone().zip(self.get_resource_key())
    }
}

impl Devices {
    /// The devices on these nodes, by their class's key and by its extended resource, which counts
    /// the union of its classes. With `unattached`, also those that belong to no one node. A class
    /// that cannot be counted has no entry, which is not 0.
    ///
    /// A class also gets the nodes' `allocatable` of its resource: a budget that names one side of
    /// a pair draws both, also for pods that a device plugin serves.
    pub(super) fn count(
        &self,
        nodes: &HashSet<&str>,
        allocatable: &ResourceList,
        unattached: bool,
    ) -> ResourceList {
        let is_here = |device: &&Device| {
            device
                .node
                .as_deref()
                .map_or(unattached, |node| nodes.contains(node))
        };
        let devices: Vec<_> = self
            .in_force()
            .flat_map(|slice| &slice.devices)
            .filter(is_here)
            .collect();

        let mut counts = ResourceList::default();
        let mut indexes_by_resource = BTreeMap::<&ResourceName, HashSet<usize>>::new();
        let to_quantity = |count: usize| Quantity::from(i64::try_from(count).unwrap_or(i64::MAX));
        for class in &self.classes {
            let selected: Vec<_> = (0..devices.len())
                .filter(|&index| class.selector.may_select(&devices[index].facts))
                .collect();
            let countable = class.selector.is_understood()
                && selected.iter().all(|&index| !devices[index].shareable);
            let resource = class.extended_resource.as_ref();
            if countable && let Some(key) = &class.key {
                let reported = resource.map_or(Quantity::ZERO, |name| allocatable.amount(name));
                let count = to_quantity(selected.len());
                counts.insert(key.clone(), count.saturating_add(reported));
            }
            // With no entry an extended resource would be 0, so it gets every device that the class
            // may select.
            if let Some(resource) = resource {
                let indexes = indexes_by_resource.entry(resource).or_default();
                indexes.extend(selected);
            }
        }
        for (resource, indexes) in indexes_by_resource {
            counts.insert(resource.clone(), to_quantity(indexes.len()));
        }
        counts
    }

    fn in_force(&self) -> impl Iterator<Item = &ResourceSlice> {
        let mut latest = HashMap::new();
        for slice in &self.slices {
            let generation = latest.entry(&slice.source).or_insert(slice.generation);
            *generation = slice.generation.max(*generation);
        }
        self.slices
            .iter()
            .map(Arc::as_ref)
            .filter(move |slice| latest.get(&slice.source) == Some(&slice.generation))
    }
}

impl From<Stored<ClassSpec>> for DeviceClass {
    fn from(Stored { metadata, spec }: Stored<ClassSpec>) -> Self {
        let expressions = spec
            .selectors
            .iter()
            .map(|selector| selector["cel"]["expression"].as_str());
        Self {
            key: ResourceName::of_device_class(&metadata.name),
            name: metadata.name,
            extended_resource: spec
                .extended_resource_name
                .filter(ResourceName::is_extended),
            selector: DeviceSelector::read(expressions),
        }
    }
}

impl From<Stored<SliceSpec>> for ResourceSlice {
    fn from(Stored { metadata, spec }: Stored<SliceSpec>) -> Self {
        let read = |stored: &StoredDevice| {
            let stored = stored.basic.as_deref().unwrap_or(stored);
            let mut facts = vec![driver_fact(&spec.driver)];
            for (name, value) in &stored.attributes {
                // An attribute with no domain is in its driver's.
                let (domain, name) = name.split_once('/').unwrap_or((&spec.driver, name));
                let value = ["string", "int", "bool"]
                    .into_iter()
                    .find_map(|kind| value.get(kind));
                facts.extend(value.map(|value| attribute_fact(domain, name, value)));
            }
            let node = stored.node_name.as_ref().or(spec.node_name.as_ref());
            Device {
                node: node.filter(|name| !name.is_empty()).cloned(),
                facts: facts.into(),
                shareable: stored.allow_multiple_allocations == Some(true),
            }
        };
        let devices = spec.devices.iter().map(read).collect();
        Self {
            name: metadata.name,
            source: (spec.driver, spec.pool.name),
            generation: spec.pool.generation,
            devices,
        }
    }
}

#[derive(Deserialize)]
#[serde(bound = "S: Deserialize<'de> + Default")]
struct Stored<S> {
    metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: S,
}

#[derive(Deserialize)]
struct Metadata {
    name: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassSpec {
    #[serde(deserialize_with = "or_default")]
    selectors: Vec<Value>,
    extended_resource_name: Option<ResourceName>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: SmolStr,
    pool: DriverPool,
    node_name: Option<SmolStr>,
    #[serde(deserialize_with = "or_default")]
    devices: Vec<StoredDevice>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DriverPool {
    name: SmolStr,
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredDevice {
    /// Where `v1beta1` has all the other fields.
    basic: Option<Box<Self>>,
    node_name: Option<SmolStr>,
    #[serde(deserialize_with = "or_default")]
    attributes: BTreeMap<SmolStr, Value>,
    allow_multiple_allocations: Option<bool>,
}
