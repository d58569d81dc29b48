//! An environment's loans, as their lenders see them.

use smol_str::SmolStr;

use super::Environment;
use crate::{
    kubernetes::{ResourceList, ResourceName},
    ledger::{AccountId, Child, Enforced, LoanExpiry, LoanTerms},
    quota::{Allocation, ManagedQuota},
};

impl Environment {
    /// The loan of this name to the environment, as that lender sees it. `open` are the terms of
    /// the Loan of this name, if there is one that has not ended.
    pub fn loan_as_child_of(
        &self,
        lender: &AccountId,
        name: &SmolStr,
        open: Option<&LoanTerms>,
    ) -> Child {
        let namespace = &self.namespace;
        if namespace.tenant.is_none() {
            return Child::default();
        }
        let open = open.filter(|terms| {
            terms.namespace == *namespace.name() && terms.lender.as_ref() == Some(lender)
        });
        let enforced = self.enforced_for_loan(lender, name);
        if open.is_none() && enforced.is_none() && !namespace.deleting {
            return Child::default();
        }
        Child {
            desired: Some(open.map(|terms| terms.amounts.clone()).unwrap_or_default()),
            enforced,
            leaving: namespace.deleting,
            elastic: false,
            until: Some(open.map_or(LoanExpiry::Overdue, |terms| LoanExpiry::End(terms.end))),
        }
    }

    fn enforced_for_loan(&self, lender: &AccountId, name: &SmolStr) -> Option<Enforced> {
        let quota = self.quota.as_ref()?;
        let allocation = quota.find_allocation(name, lender)?;
        Some(Enforced {
            promised: with_limits(&allocation.lent),
            consumable: with_limits(&allocation.owed()),
            used: with_limits(&quota.get_usage_after_end(allocation)),
            proven: self.namespace.is_running(),
            frozen: !self.can_borrow(),
        })
    }

    /// The environment as another tenant would get it. What its present tenant has lent it of keys
    /// that it does not budget stays behind.
    pub fn handed_over(&self) -> Self {
        let (Some(tenant), Some(quota)) = (&self.tenant, &self.quota) else {
            return self.clone();
        };
        let kept = |allocation: &Allocation| {
            let goes_along = |key: &ResourceName, _| {
                allocation.lender != tenant.id || tenant.may_lend(key, None)
            };
            Allocation {
                lent: allocation.lent.filter(goes_along),
                overdue: allocation.overdue.filter(goes_along),
                ..allocation.clone()
            }
        };
        let quota = ManagedQuota {
            loans: quota.loans.iter().map(kept).collect(),
            ..ManagedQuota::clone(quota)
        };
        Self {
            quota: Some(quota.into()),
            ..self.clone()
        }
    }
}

/// The amounts, with each limit at least at its request. A lender may count by the limits alone,
/// and a quota may bound only the requests.
fn with_limits(amounts: &ResourceList) -> ResourceList {
    let requests = amounts.iter().filter(|(key, _)| !key.is_limit());
    amounts.max(
        &requests
            .filter_map(|(key, amount)| Some((key.partner()?, amount)))
            .collect(),
    )
}
