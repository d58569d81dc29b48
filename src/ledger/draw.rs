//! What a tenant draws from each of its suppliers: the account as their child.

use super::{Account, AccountId, Child, Enforced, FundingFailure, Source};
use crate::kubernetes::ResourceList;

impl Account {
    /// What its allocation draws from a supplier.
    pub fn get_allocation_draw(&self) -> ResourceList {
        self.get_draw(&self.allocated())
    }

    /// What this part of its allocation draws from a supplier.
    pub fn get_draw(&self, amounts: &ResourceList) -> ResourceList {
        // A budgeted key of which nothing is allocated is 0, and must not be taken from the other
        // side of its pair.
        let zeros = self
            .budget()
            .map(|budget| budget.times(0))
            .unwrap_or_default();
        add_implied_requests(&amounts.with_defaults(&zeros)).without_zeros()
    }

    /// The account as that supplier sees it. It claims the larger of its budget and its allocation.
    pub fn as_child_of(&self, supplier: &AccountId) -> Child {
        let allocated = self.get_allocation_draw();
        let funded = get_share(self.sources(), supplier, &allocated);
        // A supplier is charged an allocation above the budget in any case, where it pays for that
        // key already. For a key that is new to it, it must have room.
        let is_new = |key: &_| funded.as_ref().is_none_or(|it| !it.allocated.contains(key));
        let desired = get_share(&self.desired_sources(), supplier, &allocated)
            .map(|it| it.budget.max(&it.allocated.filter(|key, _| is_new(key))));

        let borne = funded.or_else(|| get_unfunded_share(self, supplier, allocated));
        // Until its funds come down it could take up its old budget again, so none of that is extra.
        let awaits_cut = borne.as_ref().is_some_and(|borne| {
            desired
                .as_ref()
                .is_none_or(|desired| !desired.covers(&borne.budget))
        });
        // They come down only as they are written anew, which takes room in every supplier.
        let is_stuck = awaits_cut && self.get_funding_failure().is_some();
        let mut enforced = borne.map(|Share { budget, allocated }| {
            let promised = budget.max(&allocated);
            Enforced {
                consumable: promised.clone(),
                promised,
                used: allocated,
                proven: true,
                frozen: self.spec.is_err() || is_stuck,
            }
        });
        let max = self
            .tenant_spec()
            .map(|spec| add_implied_requests(&spec.max))
            .unwrap_or_default();
        if self.has_unknown_debt() && desired.is_some() {
            // Until it is counted, it may have borrowed all that it is allowed to.
            let enforced = enforced.get_or_insert_default();
            enforced.consumable = enforced.consumable.max(&max);
            enforced.frozen = true;
        }
        Child {
            desired,
            enforced,
            elastic: !max.is_empty() && !awaits_cut,
            ..Child::default()
        }
    }
}

/// A child that has lost its status has no funds, and its parent bears what runs in it all the
/// same. In a cycle, each would be charged the other's charge without end.
fn get_unfunded_share(
    tenant: &Account,
    supplier: &AccountId,
    allocated: ResourceList,
) -> Option<Share> {
    let is_parent = tenant.parent().cloned().map(AccountId::Tenant).as_ref() == Some(supplier);
    if !is_parent || tenant.has_sources() || allocated.is_empty() {
        return None;
    }
    let is_in_cycle = tenant.get_closure_cause() == FundingFailure::ParentInvalid;
    (!is_in_cycle).then(|| Share {
        budget: ResourceList::default(),
        allocated,
    })
}

/// What one of several suppliers bears.
struct Share {
    budget: ResourceList,
    allocated: ResourceList,
}

/// A supplier bears the allocation of every key that no other pays for.
fn get_share(sources: &[Source], supplier: &AccountId, allocated: &ResourceList) -> Option<Share> {
    let own = sources.iter().find(|source| source.account == *supplier)?;
    let others: Vec<_> = sources
        .iter()
        .filter(|it| it.account != *supplier)
        .map(|it| add_implied_requests(&it.amounts))
        .collect();
    let allocated = allocated.filter(|key, _| !others.iter().any(|other| other.contains(key)));
    Some(Share {
        budget: add_implied_requests(&own.amounts),
        allocated,
    })
}

/// What a budget draws from a supplier.
///
/// A tenant that budgets only the limits of a resource can request as much. Without this, two
/// tenants that name different sides could each be promised the same CPUs or devices.
pub fn add_implied_requests(amounts: &ResourceList) -> ResourceList {
    let limits = amounts.iter().filter(|(key, _)| key.is_limit());
    amounts.with_defaults(
        &limits
            .filter_map(|(key, amount)| Some((key.partner()?, amount)))
            .collect(),
    )
}
