//! What an environment's loans should add to its quota, and the next step towards that.

use std::sync::Arc;

use crate::{
    environment::Environment,
    kubernetes::ResourceList,
    ledger::{Account, Loan},
    quota::{Allocation, ManagedObjectMeta, ManagedQuota},
};

/// An environment, and the loans to it that have not ended.
pub struct LoanPlanner {
    /// The environment.
    pub environment: Environment,
    /// Those of the loans whose lenders exist.
    pub loans: Vec<OpenLoan>,
}

/// A loan, and its lender.
#[derive(Clone, Debug)]
pub struct OpenLoan {
    /// The loan.
    pub loan: Arc<Loan>,
    /// The account that it names.
    pub lender: Arc<Account>,
}

/// One write for an environment's loans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoanStep {
    /// Give the quota these allocations, after funding those that grow.
    Set(Arc<[Allocation]>),
    /// Count the pods, and take off the quota what is overdue and no longer held.
    Repay,
}

impl OpenLoan {
    /// The keys of the loan that this quota bounds, and that the lender may give it.
    pub(super) fn get_lendable_amounts(
        &self,
        environment: &Environment,
        quota: &ManagedQuota,
    ) -> ResourceList {
        let borrower = environment.namespace.tenant.as_ref();
        let amounts = self.loan.terms().map(|terms| terms.amounts.clone());
        amounts.unwrap_or_default().filter(|key, _| {
            quota.hard.contains(key)
                && (self.lender.spec.is_err() || self.lender.may_lend(key, borrower))
        })
    }

    /// Whether the lender is charged for all of the loan.
    pub fn is_covered(&self) -> bool {
        match (self.loan.terms(), self.loan.edge()) {
            (Some(terms), Some((_, child))) => self.lender.covers(&child, &terms.amounts),
            _ => false,
        }
    }

    /// What it should add to the quota now. While a raise waits for room, what is lent stays.
    fn get_due_amounts(&self, environment: &Environment, quota: &ManagedQuota) -> ResourceList {
        let namespace = &environment.namespace;
        let is_open = self
            .loan
            .open_terms()
            .is_some_and(|terms| terms.namespace == *namespace.name());
        if !(is_open && self.loan.has_started() && namespace.is_running()) {
            return ResourceList::default();
        }
        let lendable = self.get_lendable_amounts(environment, quota);
        if self.is_covered() && self.lender.spec.is_ok() {
            return lendable;
        }
        quota
            .get_lent_by(self.loan.name(), &self.lender.id)
            .min(&lendable)
    }
}

impl LoanPlanner {
    /// What to do next, if anything.
    pub fn plan_step(&self) -> Option<LoanStep> {
        let quota = self.environment.quota.as_ref()?;
        if !self.environment.can_borrow() {
            return None;
        }
        let desired = self.get_desired_allocations(quota);
        if desired != quota.loans {
            return Some(LoanStep::Set(desired));
        }
        let has_idle = quota.get_repaid_allocations() != quota.loans;
        (has_idle && quota.is_enforced()).then_some(LoanStep::Repay)
    }

    /// The loan that an allocation is of, unless it has ended.
    pub fn find_loan(&self, allocation: &Allocation) -> Option<&OpenLoan> {
        self.loans
            .iter()
            .find(|it| *it.loan.name() == allocation.loan && it.lender.id == allocation.lender)
    }

    /// The marks and the tenant's allocation to write with `loans`. Idle extra is lowered so that
    /// an elastic quota stays within its `max`.
    pub fn get_allocation_beside(
        &self,
        quota: &ManagedQuota,
        loans: &[Allocation],
    ) -> (ManagedObjectMeta, ResourceList) {
        let Some(elastic_quota) = self.environment.as_elastic_quota() else {
            return (quota.meta.clone(), quota.hard.clone());
        };
        let lent = ResourceList::sum(loans.iter().map(|it| &it.lent));
        let hard = quota
            .hard
            .bounded_by(&elastic_quota.get_ceiling_beside(&lent));
        (elastic_quota.get_resized_meta(&hard), hard)
    }

    /// The allocations that the quota has, each with what is due, and then the new ones.
    fn get_desired_allocations(&self, quota: &ManagedQuota) -> Arc<[Allocation]> {
        let mut allocations = quota.loans.to_vec();
        for OpenLoan { loan, lender } in &self.loans {
            if quota.find_allocation(loan.name(), &lender.id).is_none() {
                allocations.push(Allocation::new(loan.name(), &lender.id));
            }
        }
        let get_due = |allocation| {
            Some(
                self.find_loan(allocation)?
                    .get_due_amounts(&self.environment, quota),
            )
        };
        let due: Vec<_> = allocations
            .iter()
            .map(|it| get_due(it).unwrap_or_default())
            .collect();

        // Growth that would displace extra in use waits until that usage falls.
        let elastic_quota = self.environment.as_elastic_quota();
        let mut excess = elastic_quota
            .map(|it| it.get_loan_excess(&ResourceList::sum(&due)))
            .unwrap_or_default();
        for (allocation, due) in allocations.iter_mut().zip(due).rev() {
            let deferred = due.saturating_sub(&allocation.lent).min(&excess);
            excess = excess.saturating_sub(&deferred);
            *allocation = allocation.with_lent(due.saturating_sub(&deferred));
        }
        allocations.retain(|it| !it.owed().is_empty());
        allocations.into()
    }
}
