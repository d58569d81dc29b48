//! DeviceClasses that have an `extendedResourceName`.
//!
//! Kubernetes charges one device to two quota keys: that of its class, and `requests.` of the extended
//! resource. A quota with 0 for either refuses the device, so where people name one, the other follows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ResourceList, ResourceName};
use crate::quantity::Quantity;

/// The key of each such class, with the `requests.` key of its extended resource. Several classes may
/// have the same resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DevicePairs(BTreeMap<ResourceName, ResourceName>);

impl DevicePairs {
    /// Whether no class is paired.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each class key with its resource key.
    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, &ResourceName)> {
        self.0.iter()
    }

    /// The pairs whose resource has one class, and those whose resource has several.
    pub fn partition_by_sharing(&self) -> (Self, Self) {
        let pairs = self.0.clone().into_iter();
        let (shared, exclusive) = pairs.partition(|(_, resource)| self.is_shared(resource));
        (Self(exclusive), Self(shared))
    }

    fn is_shared(&self, resource: &ResourceName) -> bool {
        self.0.values().filter(|key| *key == resource).count() > 1
    }

    /// `named`, with the other side of each pair of which it has only one. A resource of several
    /// classes does not say how much of each is meant, so they follow it only if it is 0.
    pub fn complete(&self, named: &ResourceList) -> ResourceList {
        self.complete_within(named, &ResourceList::default())
    }

    /// The same, except that a class does not follow a resource of which `budget` has more. The
    /// difference is for nodes with a device plugin, whose pods get no claim. One of several
    /// classes does follow their resource if `budget` has that class.
    pub fn complete_within(&self, named: &ResourceList, budget: &ResourceList) -> ResourceList {
        let mut completed = named.clone();
        let of_classes = self.sum_by_resource(named);
        for (class, resource) in self.iter() {
            match (get_either_side(named, resource), of_classes.get(resource)) {
                (None, Some(sum)) => {
                    completed.insert(resource.clone(), sum);
                    completed.insert(resource.limits_key(), sum);
                }
                (Some(amount), None)
                    if budget.amount(class)
                        >= get_either_side(budget, resource).unwrap_or_default()
                        && (amount.is_zero()
                            || budget.contains(class)
                            || !self.is_shared(resource)) =>
                {
                    completed.insert(class.clone(), amount);
                }
                _ => {}
            }
        }
        completed
    }

    /// `keys`, and every key that is paired with one of them.
    pub fn complete_keys(&self, keys: &[ResourceName]) -> BTreeSet<ResourceName> {
        let named = keys.iter().map(|key| (key.clone(), Quantity::ZERO));
        self.complete(&named.collect()).names().cloned().collect()
    }

    /// The class amounts in `amounts`, summed by resource key.
    pub fn sum_by_resource(&self, amounts: &ResourceList) -> ResourceList {
        let mut sums = ResourceList::default();
        for (class, resource) in self.iter() {
            if let Some(amount) = amounts.get(class) {
                sums.insert(
                    resource.clone(),
                    sums.amount(resource).saturating_add(amount),
                );
            }
        }
        sums
    }
}

impl FromIterator<(ResourceName, ResourceName)> for DevicePairs {
    fn from_iter<I: IntoIterator<Item = (ResourceName, ResourceName)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

fn get_either_side(amounts: &ResourceList, resource: &ResourceName) -> Option<Quantity> {
    amounts
        .get(resource)
        .or_else(|| amounts.get(&resource.limits_key()))
}
