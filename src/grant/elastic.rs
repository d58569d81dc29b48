//! Which keys of an elastic environment's quota follow its pods, and how far.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Grant, Stack};
use crate::{
    input::Reader,
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// The part of a grant that lets the quota grow above it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Elastic {
    /// The keys that grow. All others stay at the grant.
    pub keys: Vec<ResourceName>,
    /// The ceilings of those that have one.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub max: ResourceList,
}

impl Elastic {
    /// The amounts for the keys that grow.
    pub fn part_of(&self, amounts: &ResourceList) -> ResourceList {
        amounts.filter(|key, _| self.keys.contains(key))
    }
}

impl Grant {
    /// The most that its quota could grow to, in a tenant that has the room.
    pub fn reach(&self) -> ResourceList {
        let Some(elastic) = &self.elastic else {
            return self.quota.clone();
        };
        let unbounded = Quantity::from(i64::MAX);
        let keys = elastic.keys.iter();
        let ceilings = keys.map(|key| (key.clone(), elastic.max.get(key).unwrap_or(unbounded)));
        self.quota.max(&ceilings.collect())
    }

    /// What a quota of these amounts has above the grant, in the keys that grow.
    pub fn extra_in(&self, hard: &ResourceList) -> ResourceList {
        let extra = self
            .elastic
            .as_ref()
            .map(|elastic| elastic.part_of(&hard.saturating_sub(&self.quota)));
        extra.unwrap_or_default()
    }

    /// The same grant with what loans add to its quota.
    pub fn with_lent(&self, lent: &ResourceList) -> Self {
        Self {
            quota: self
                .quota
                .plus(&lent.filter(|key, _| self.quota.contains(key))),
            ..self.clone()
        }
    }
}

impl Stack {
    /// `None` unless the topmost layer that says anything says `elastic: true`.
    pub(super) fn complete_elastic(&self) -> Option<Arc<Elastic>> {
        if self.layers().find_map(|written| written.elastic) != Some(true) {
            return None;
        }
        let is_budgeted = |key: &ResourceName| {
            self.budget.contains(key) || key.partner().is_some_and(|it| self.budget.contains(&it))
        };
        let keys = self.grant.quota.names();
        let keys: Vec<_> = keys
            .filter(|key| key.follows_workloads() && is_budgeted(key))
            .cloned()
            .collect();
        let max = keys
            .iter()
            .filter_map(|key| Some((key.clone(), on_either_side(&self.max, key)?)))
            .collect();
        Some(Arc::new(Elastic { keys, max }))
    }
}

/// The amount for a key. The two sides of an extended resource are one, and the lower counts.
fn on_either_side(amounts: &ResourceList, key: &ResourceName) -> Option<Quantity> {
    let mut sides = vec![key.clone()];
    if key.is_extended() {
        sides.extend(key.partner());
    }
    sides.iter().filter_map(|side| amounts.get(side)).min()
}

impl Reader {
    /// A tenant's `spec.max`, by the keys of its budget.
    pub(super) fn borrowing_max(&mut self, value: &Value, budget: &ResourceList) -> ResourceList {
        const FIELD: &str = "spec.max";
        let written = self.quota(FIELD, value);
        for (key, max) in written.iter() {
            let fault = match on_either_side(budget, key) {
                _ if !key.follows_workloads() => format!(
                    "{key} cannot be borrowed, since no pod, volume claim or device claim is \
                     charged to it: remove it"
                ),
                None => format!("{key} is not in spec.budget: add it there; 0 will do"),
                Some(budgeted) if max < budgeted => {
                    let [max, budgeted] = key.readable_all([max, budgeted]);
                    format!(
                        "{key}={max} is below the budget of {budgeted}: it is the most that the \
                         tenant may hold in all, so raise it or remove it"
                    )
                }
                Some(_) => continue,
            };
            self.report(FIELD, fault);
        }
        let max = |(key, budgeted): (&ResourceName, Quantity)| {
            Some((key.clone(), on_either_side(&written, key)?.max(budgeted)))
        };
        budget.iter().filter_map(max).collect()
    }
}
