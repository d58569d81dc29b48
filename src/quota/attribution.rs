//! Which payer a quota's usage is charged to.
//!
//! [`ManagedQuota::attribute_usage`] is the only attribution. Its order is the tenant's allocation (the
//! grant, then extra), the active loans, and the overdue ones. A loan therefore never takes over a
//! pod that the tenant pays for, and an ended loan is the first to be released.

use std::sync::Arc;

use super::{Allocation, ManagedQuota};
use crate::kubernetes::ResourceList;

/// The split of an amount of usage between the payers of a quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribution {
    /// The tenant's charge. It includes usage above all allocations.
    pub tenant: ResourceList,
    /// The charge of each entry of [`ManagedQuota::loans`], at the same index.
    pub loans: Vec<LoanCharge>,
}

/// The usage that is charged to one loan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoanCharge {
    /// The part of [`Allocation::lent`] that is in use.
    pub lent: ResourceList,
    /// The part of [`Allocation::overdue`] that is in use.
    pub overdue: ResourceList,
}

impl ManagedQuota {
    /// Splits `used` between the payers. The charges add up to `used`.
    pub fn attribute_usage(&self, used: &ResourceList) -> Attribution {
        if self.loans.is_empty() {
            return Attribution {
                tenant: used.clone(),
                loans: Vec::new(),
            };
        }
        let mut remainder = used.saturating_sub(&self.hard);
        let mut charge_up_to = |limit: &ResourceList| {
            let charge = remainder.min(limit);
            remainder = remainder.saturating_sub(&charge);
            charge
        };
        let mut loans = vec![LoanCharge::default(); self.loans.len()];
        for (charge, allocation) in loans.iter_mut().zip(&*self.loans) {
            charge.lent = charge_up_to(&allocation.lent.filter(|key, _| self.hard.contains(key)));
        }
        for (charge, allocation) in loans.iter_mut().zip(&*self.loans) {
            charge.overdue = charge_up_to(&allocation.overdue);
        }
        Attribution {
            tenant: used.min(&self.hard).plus(&remainder),
            loans,
        }
    }

    /// The part of `status.used` that is charged to the tenant.
    pub fn own_usage(&self) -> ResourceList {
        self.attribute_usage(&self.used).tenant
    }

    /// The most that the tenant can be charged under the present spec and status.
    pub fn consumable(&self) -> ResourceList {
        self.hard
            .max(&self.attribute_usage(&self.get_max_usage()).tenant)
    }

    /// The usage that would stay charged to `allocation` if its loan ended now.
    pub fn get_usage_after_end(&self, allocation: &Allocation) -> ResourceList {
        let Some(index) = self.loans.iter().position(|it| it == allocation) else {
            return ResourceList::default();
        };
        let mut loans = self.loans.to_vec();
        loans[index] = allocation.with_lent(ResourceList::default());
        let ended = Self {
            loans: loans.into(),
            ..self.clone()
        };
        let mut attribution = ended.attribute_usage(&self.used.with_extended_limits());
        attribution.loans.swap_remove(index).overdue
    }

    /// Its allocations, without the overdue amounts that can no longer be consumed.
    pub fn get_repaid_allocations(&self) -> Arc<[Allocation]> {
        let bounded = self
            .get_max_usage()
            .filter(|key, _| self.hard.contains(key));
        let charges = self.attribute_usage(&bounded.with_extended_limits()).loans;
        let allocations = self
            .loans
            .iter()
            .zip(charges)
            .map(|(allocation, charge)| Allocation {
                overdue: charge.overdue,
                ..allocation.clone()
            });
        allocations.filter(|it| !it.owed().is_empty()).collect()
    }

    /// The usage in `counted`, a count of the namespace's objects, that `status.used` lacks.
    pub fn get_missed_usage(&self, counted: &ResourceList) -> ResourceList {
        // Kubernetes never counts the limits of an extended resource.
        let counted = counted.filter(|key, _| !(key.is_extended() && key.is_limit()));
        counted.saturating_sub(&self.used)
    }

    /// The quota with its status corrected by `missed`. Kubernetes treats missed usage as free, so
    /// the enforced limit is higher by the same amounts. The result is never written.
    pub fn with_missed_usage(&self, missed: &ResourceList) -> Self {
        Self {
            used: self.used.plus(missed),
            enforced: self.enforced.plus(missed),
            ..self.clone()
        }
    }

    /// The highest usage that the status permits or reports.
    fn get_max_usage(&self) -> ResourceList {
        self.enforced.max(&self.used)
    }
}
