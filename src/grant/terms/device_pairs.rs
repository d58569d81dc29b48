//! A tenant's terms in a cluster whose DeviceClasses are paired with extended resources.

use std::sync::Arc;

use super::{Suppliers, TenantTerms, built_in};
use crate::kubernetes::DevicePairs;

impl TenantTerms {
    /// The pairs that these terms have been completed with.
    pub fn get_device_pairs(&self) -> &DevicePairs {
        &self.defaults.device_pairs
    }

    /// The spec as written, with the other side of each pair in its budget, `max`, pools and layers.
    pub fn with_device_pairs(&self, pairs: &DevicePairs) -> Self {
        let written = self.unpaired.as_deref().unwrap_or(self);
        if pairs.is_empty() {
            return written.clone();
        }
        let named = pairs.complete(&written.named_budget);
        let mut budget = built_in::with_budget_zeros(&named);
        if written.parent().is_some() {
            budget = budget.with_extended_limits();
        }
        let max = pairs.complete_within(&written.max, &budget);
        let max = max
            .max(&budget)
            .filter(|key, _| max.contains(key) && budget.contains(key));
        Self {
            max,
            suppliers: pair_suppliers(&written.suppliers, pairs),
            unpaired: Some(Arc::new(written.clone())),
            ..written.with_budget(budget, pairs)
        }
    }
}

/// Both sides of a pair come from one pool, unless `spec.pools` lists each.
fn pair_suppliers(suppliers: &Suppliers, pairs: &DevicePairs) -> Suppliers {
    let Suppliers::Pools { main, others } = suppliers else {
        return suppliers.clone();
    };
    let is_listed = |key: &_| others.iter().any(|(_, keys)| keys.contains(key));
    let others = others.iter().map(|(pool, keys)| {
        let paired = pairs.complete_keys(keys).into_iter();
        let added = paired.filter(|key| !is_listed(key));
        (pool.clone(), keys.iter().cloned().chain(added).collect())
    });
    Suppliers::Pools {
        main: main.clone(),
        others: others.collect(),
    }
}

#[cfg(test)]
mod tests;
