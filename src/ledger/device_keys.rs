//! The keys of a cluster's accelerators and DeviceClasses, which are 0 for every tenant that does
//! not budget them.

use std::collections::{BTreeMap, BTreeSet};

use super::DeviceClass;
use crate::kubernetes::{DevicePairs, ResourceName};

/// A set that only grows, so that a node which comes and goes changes no quota.
#[derive(Clone, Debug, Default)]
pub struct DeviceKeys {
    keys: BTreeSet<ResourceName>,
    /// By class key, the key of the `extendedResourceName` that the class was last seen with.
    extended_resources: BTreeMap<ResourceName, Option<ResourceName>>,
    revision: usize,
}

impl DeviceKeys {
    /// The most keys. Each is in every grant, and a grant must fit in an annotation.
    pub const MAX_KEYS: usize = 256;

    /// Adds a key, and says whether there was room for it.
    pub fn add(&mut self, key: &ResourceName) -> bool {
        if self.keys.len() < Self::MAX_KEYS && self.keys.insert(key.clone()) {
            self.revision += 1;
        }
        self.keys.contains(key)
    }

    /// Records the extended resource of `class`, if there is room for the key of the class.
    pub fn add_class(&mut self, class: &DeviceClass) {
        let Some(key) = class.key.as_ref().filter(|key| self.add(key)) else {
            return;
        };
        let resource = class.get_resource_key();
        let previous = self
            .extended_resources
            .insert(key.clone(), resource.clone());
        self.revision += usize::from(previous != Some(resource));
    }

    /// `stored`, with the pair of each class that is known here in place of its own.
    pub fn update_pairs(&self, stored: &DevicePairs) -> DevicePairs {
        let known = &self.extended_resources;
        let kept = stored
            .iter()
            .filter(|(class, _)| !known.contains_key(class));
        let current = known
            .iter()
            .filter_map(|(class, resource)| Some((class, resource.as_ref()?)));
        let pairs = current.chain(kept).take(Self::MAX_KEYS);
        pairs
            .map(|(class, resource)| (class.clone(), resource.clone()))
            .collect()
    }

    /// A number that changes with each new key or pair.
    pub fn get_revision(&self) -> usize {
        self.revision
    }

    /// The keys, sorted.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &ResourceName> {
        self.keys.iter()
    }
}

impl<'a> FromIterator<&'a ResourceName> for DeviceKeys {
    fn from_iter<I: IntoIterator<Item = &'a ResourceName>>(keys: I) -> Self {
        let mut all = Self::default();
        for key in keys {
            all.add(key);
        }
        all
    }
}
