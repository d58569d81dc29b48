//! The figures of one resource in one pool, tenant or environment, and how people like to read
//! them.

use serde::Serialize;

use crate::{
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

#[derive(Clone, Copy, Serialize)]
pub struct ResourceFigures {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Quantity>,
    /// What a tenant holds above its budget.
    #[serde(skip_serializing_if = "is_zero")]
    pub borrowed: Quantity,
    /// The part of that which others have lent to its environments.
    #[serde(skip_serializing_if = "is_zero")]
    pub received: Quantity,
    pub granted: Quantity,
    /// The part of that which environments hold above their grants.
    #[serde(skip_serializing_if = "is_zero")]
    pub extra: Quantity,
    /// The part of that which its loans claim.
    #[serde(skip_serializing_if = "is_zero")]
    pub lent: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Quantity>,
    /// Granted and not used. Extra does not count, since it goes back by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<Quantity>,
}

fn is_zero(amount: &Quantity) -> bool {
    amount.is_zero()
}

impl ResourceFigures {
    /// The start of a sum.
    pub(super) const NOTHING: Self = {
        let zero = Some(Quantity::ZERO);
        Self {
            capacity: None,
            budget: zero,
            borrowed: Quantity::ZERO,
            received: Quantity::ZERO,
            lent: Quantity::ZERO,
            granted: Quantity::ZERO,
            extra: Quantity::ZERO,
            used: zero,
            idle: zero,
        }
    };

    fn new(granted: Quantity, extra: Quantity, used: Option<Quantity>) -> Self {
        let base = granted.saturating_sub(extra);
        let idle = used.map(|used| base.saturating_sub(used.min(base)));
        Self {
            budget: None,
            granted,
            extra,
            used,
            idle,
            ..Self::NOTHING
        }
    }

    /// A sum with an unknown part is unknown, unless nothing was granted there.
    pub(super) fn add(&mut self, other: &Self) {
        let sum = |ours: Option<Quantity>, theirs: Option<Quantity>| {
            Some(
                ours?.saturating_add(theirs.or(other.granted.is_zero().then_some(Quantity::ZERO))?),
            )
        };
        self.budget = sum(self.budget, other.budget);
        // What is received is among its lender's figures already.
        let add = |ours: Quantity, theirs: Quantity| {
            ours.saturating_add(theirs).saturating_sub(other.received)
        };
        self.granted = add(self.granted, other.granted);
        self.extra = add(self.extra, other.extra);
        self.borrowed = add(self.borrowed, other.borrowed);
        self.used = sum(self.used, other.used);
        self.idle = sum(self.idle, other.idle);
    }

    /// Adds what a pool has lent, which is above all of its tenants' budgets.
    pub(super) fn add_lent(&mut self, lent: Quantity) {
        for figure in [
            &mut self.granted,
            &mut self.extra,
            &mut self.borrowed,
            &mut self.lent,
        ] {
            *figure = figure.saturating_add(lent);
        }
    }

    /// What there is to give out or to use.
    pub fn limit(&self) -> Quantity {
        self.capacity.or(self.budget).unwrap_or(self.granted)
    }

    /// The largest figure, which a bar's full length stands for.
    pub fn whole(&self) -> Quantity {
        [self.capacity, self.budget, self.used]
            .into_iter()
            .flatten()
            .fold(self.granted, Quantity::max)
    }

    /// Whether more is given out than there is.
    pub fn is_overdrawn(&self) -> bool {
        let Some(budget) = self.budget else {
            return false;
        };
        let has = budget.saturating_add(self.borrowed);
        self.granted > has || self.capacity.is_some_and(|capacity| has > capacity)
    }

    /// How much of a bar `amount` fills, from 0 to 1.
    pub fn share(&self, amount: Quantity) -> f64 {
        if self.whole().is_zero() {
            0.0
        } else {
            amount.to_f64() / self.whole().to_f64()
        }
    }
}

/// Kubernetes counts an extended resource only under `requests.`, though a container's limit is
/// always the same.
fn usage(used: &ResourceList, key: &ResourceName) -> Quantity {
    if key.is_extended() {
        used.amount(&key.requests_key())
    } else {
        used.amount(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_limit_is_as_used_as_its_request() {
        let used = ResourceList::from_iter(
            [("requests.nvidia.com/gpu", 2), ("requests.cpu", 1)]
                .map(|(key, amount)| (ResourceName::verbatim(key), amount.into())),
        );
        assert_eq!(
            usage(&used, &ResourceName::verbatim("limits.nvidia.com/gpu")),
            2.into()
        );
        assert_eq!(usage(&used, &ResourceName::LIMITS_CPU), Quantity::ZERO);
    }
}

/// What an environment or a tenant holds.
#[derive(Default)]
pub struct HeldAmounts {
    /// In all.
    pub granted: ResourceList,
    pub extra: ResourceList,
    pub borrowed: ResourceList,
    pub received: ResourceList,
    pub lent: ResourceList,
}

impl HeldAmounts {
    pub(super) fn figures(
        &self,
        key: &ResourceName,
        used: Option<&ResourceList>,
    ) -> ResourceFigures {
        let used = used.map(|used| usage(used, key));
        ResourceFigures {
            borrowed: self.borrowed.amount(key),
            received: self.received.amount(key),
            lent: self.lent.amount(key),
            ..ResourceFigures::new(self.granted.amount(key), self.extra.amount(key), used)
        }
    }
}
