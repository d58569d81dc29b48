//! The quota of a grant. A key that is missing from a ResourceQuota is unlimited, so none that a
//! budget or a `max` bounds is ever missing.

use super::{Reading, Stack, built_in};
use crate::{
    grant::Layer,
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// The built-in quota, and 0 for every other budgeted key. It omits `limits.cpu` or `limits.memory` if
/// `budget` has only the requests side, since that key would force a limit on every container.
pub(super) fn floor(budget: &ResourceList) -> ResourceList {
    let missing = budget
        .names()
        .filter(|key| **key != ResourceName::NAMESPACES && !built_in::QUOTA.contains(key));
    let keys = missing
        .flat_map(|key| [Some(key.clone()), twin(key)])
        .flatten();
    let is_unbudgeted_limit = |key: &ResourceName| {
        key.is_limit()
            && !key.is_extended()
            && !budget.contains(key)
            && budget.contains(&key.requests_key())
    };
    built_in::QUOTA
        .filter(|key, _| !is_unbudgeted_limit(key))
        .with_defaults(&keys.map(|key| (key, Quantity::ZERO)).collect())
}

/// The side of a pair that always goes with `key`. Requests go with limits, and an extended
/// resource has both sides: Kubernetes enforces only its requests, and some schedulers read only
/// its limits.
fn twin(key: &ResourceName) -> Option<ResourceName> {
    if key.is_limit() || key.is_extended() {
        key.partner()
    } else {
        None
    }
}

impl Stack {
    pub(super) fn complete_quota(&self) -> ResourceList {
        let mut entries = Vec::with_capacity(2 * self.named.len());
        let mut unbounded = Vec::new();
        for (key, amount) in self.named.iter() {
            entries.push((key.clone(), amount));
            match key
                .partner()
                .filter(|partner| !self.named.contains(partner))
            {
                Some(partner) if self.follows(&partner) => entries.push((partner, amount)),
                partner => unbounded.extend(partner),
            }
        }
        let floor = self.floor.filter(|key, _| !unbounded.contains(key));
        self.bounded_by_max(ResourceList::from_iter(entries).with_defaults(&floor))
    }

    /// Whether this side of a pair equals the other where people name only the other.
    fn follows(&self, key: &ResourceName) -> bool {
        !key.is_limit() || key.is_extended() || self.budget.contains(key)
    }

    /// Gives each key that a `max` names, and that is still unlimited, that amount. Unlike a 0, it
    /// costs no budget and cuts nobody off.
    fn bounded_by_max(&self, mut quota: ResourceList) -> ResourceList {
        for (key, max) in self.max.iter() {
            if quota.contains(key) {
                continue;
            }
            // The pair stays in order. A limit that this leaves above its max is reported as such.
            let amount = match key.partner().and_then(|partner| quota.get(&partner)) {
                Some(requests) if key.is_limit() => max.max(requests),
                Some(limits) => max.min(limits),
                None => max,
            };
            quota.insert(key.clone(), amount);
            if let Some(twin) = twin(key).filter(|it| !quota.contains(it) && !self.max.contains(it))
            {
                quota.insert(twin, amount);
            }
        }
        quota
    }

    /// The layer that decided a key of the quota.
    pub(super) fn origin(&self, key: &ResourceName) -> Layer {
        let author = |key| {
            self.layers()
                .find(|written| written.quota.contains(key))
                .map(|it| it.layer.clone())
        };
        let partner = key.partner();
        match (author(key), partner.as_ref().and_then(author)) {
            (Some(layer), _) => layer,
            (None, Some(layer))
                if self.follows(key) || self.max.get(key) < self.grant.quota.get(key) =>
            {
                layer
            }
            (None, None) if self.floor.contains(key) && built_in::QUOTA.contains(key) => {
                Layer::BuiltIn
            }
            (None, None) if self.floor.contains(key) => Layer::Budget,
            (None, _) => Layer::Max,
        }
    }

    /// The requests that are above their limits, in words.
    pub(super) fn quota_faults(&self, reading: Reading) -> Vec<String> {
        let named = if reading == Reading::Whole {
            &self.named
        } else {
            &self.top.quota
        };
        let fault = |(limits, limit): (&ResourceName, Quantity)| {
            let requests = limits.partner()?;
            let request = named.get(&requests).filter(|request| *request > limit)?;
            let (first, second) = (self.origin(&requests), self.origin(limits));
            let [request, limit] = limits.readable_all([request, limit]);
            Some(format!(
                "{requests}={request} ({first}) is above {limits}={limit} ({second}): lower the \
                 first or raise the second"
            ))
        };
        named
            .iter()
            .filter(|(key, _)| key.is_limit())
            .filter_map(fault)
            .collect()
    }
}
