//! A ResourceQuota, and who pays for which part of it.
//!
//! An environment's `spec.hard` is what its tenant pays for, plus an [`Allocation`] for each loan, with
//! a few keys at 0 while it is suspended. Annotations say which is which, so one write changes the
//! amounts and their payers together.

mod attribution;
mod meta;
#[cfg(test)]
mod tests;
mod write;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

pub use self::{
    attribution::{Attribution, LoanCharge},
    meta::ManagedObjectMeta,
    write::{FencingToken, QuotaUpdate, QuotaWrite},
};
use crate::{
    api::Blocked,
    kubernetes::{ResourceList, ResourceName},
    ledger::{AccountId, Stamp},
    quantity::Quantity,
};

/// A suspension also sets this key to 0, so that CronJobs accumulate no Jobs.
const JOBS: ResourceName = ResourceName::new_static("count/jobs.batch");

/// The keys that are 0 in every suspended quota.
const STOPPED: [ResourceName; 3] = [
    ResourceName::PODS,
    ResourceName::new_static("count/persistentvolumeclaims"),
    ResourceName::new_static("count/resourceclaims.resource.k8s.io"),
];

/// A ResourceQuota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedQuota {
    /// Which object it is.
    pub meta: ManagedObjectMeta,
    /// `metadata.uid`
    pub uid: Uuid,
    /// The stamp of its last write by Allotment.
    pub stamp: Option<Stamp>,
    /// `spec.hard` as it would be with no loan and no suspension: what its payer pays for.
    pub hard: ResourceList,
    /// What loans pay for besides.
    pub loans: Arc<[Allocation]>,
    /// The tenant whose `spec.suspend` stops it.
    pub suspended_by: Option<SmolStr>,
    /// Whether it is stored as suspended with `count/jobs.batch` left out of the suspension. A
    /// [`Self::to_replacement`] includes that key.
    pub suspension_omits_jobs: bool,
    /// What it, or a LimitRange beside it, is refusing.
    pub blocked: Option<Arc<Blocked>>,
    /// `status.hard`, which is what Kubernetes enforces.
    pub enforced: ResourceList,
    /// `status.used`, without zeros.
    pub used: ResourceList,
    /// Whether scopes or a scope selector exempt some pods from it.
    pub scoped: bool,
}

/// The part of a quota that one loan pays for. A list of them is the annotation `allot.dev/loans`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// The name of the Loan.
    pub loan: SmolStr,
    /// The account that is charged.
    pub lender: AccountId,
    /// What it adds to `spec.hard`.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub lent: ResourceList,
    /// What it no longer adds, and pods may still hold.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub overdue: ResourceList,
}

/// The annotation `allot.dev/suspended`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuspensionAnnotation {
    /// The tenant that has `spec.suspend`.
    pub by: SmolStr,
    /// What the keys that are 0 would be otherwise. One that is not here would be unlimited.
    pub hard: ResourceList,
    /// Whether `count/jobs.batch` is one of those keys. If false, a 0 there is the quota's own amount.
    #[serde(default)]
    pub jobs: bool,
}

impl Allocation {
    /// One of nothing.
    pub fn new(loan: &SmolStr, lender: &AccountId) -> Self {
        Self {
            loan: loan.clone(),
            lender: lender.clone(),
            lent: ResourceList::default(),
            overdue: ResourceList::default(),
        }
    }

    /// All that the loan pays for.
    pub fn owed(&self) -> ResourceList {
        self.lent.plus(&self.overdue)
    }

    /// The same allocation, with this much lent. What it lends no more becomes overdue.
    pub fn with_lent(&self, lent: ResourceList) -> Self {
        Self {
            overdue: self.owed().saturating_sub(&lent),
            lent,
            ..self.clone()
        }
    }
}

impl ManagedQuota {
    /// Tells a stored `spec.hard`, which `self.hard` still is, into its parts. What was edited by hand
    /// counts for more than an annotation.
    pub fn with_annotations(
        mut self,
        loans: &[Allocation],
        suspended: Option<SuspensionAnnotation>,
    ) -> Self {
        if let Some(SuspensionAnnotation { by, hard, jobs }) = suspended {
            let is_stopped = |key: &ResourceName| STOPPED.contains(key) || (jobs && *key == JOBS);
            if is_stopping(&self.hard) {
                self.suspended_by = Some(by);
                self.suspension_omits_jobs = !jobs || self.hard.get(&JOBS) != Some(Quantity::ZERO);
            }
            let kept = self
                .hard
                .filter(|key, amount| !(is_stopped(key) && amount.is_zero()));
            self.hard = kept.with_defaults(&hard.filter(|key, _| is_stopped(key)));
        }
        let positive = |amounts: &ResourceList| amounts.saturating_sub(&ResourceList::default());
        let mut allocations = Vec::new();
        for allocation in loans {
            let written = Allocation {
                lent: positive(&allocation.lent),
                overdue: positive(&allocation.overdue),
                ..allocation.clone()
            };
            let found = written.with_lent(written.lent.min(&self.hard));
            self.hard = self.hard.minus(&found.lent);
            allocations.push(found);
        }
        if !allocations.is_empty() {
            self.loans = allocations.into();
        }
        self
    }

    /// A quota to write over this one, with the same loans, suspension and blocked workloads.
    pub fn to_replacement(
        &self,
        meta: ManagedObjectMeta,
        hard: ResourceList,
        stamp: Stamp,
    ) -> Self {
        Self {
            meta,
            stamp: Some(stamp),
            hard,
            loans: Arc::clone(&self.loans),
            suspended_by: self.suspended_by.clone(),
            blocked: self.blocked.clone(),
            ..Self::default()
        }
    }

    /// What loans add to it.
    pub fn lent(&self) -> ResourceList {
        ResourceList::sum(self.loans.iter().map(|it| &it.lent))
            .filter(|key, _| self.hard.contains(key))
    }

    /// All that loans pay for, ended ones included.
    pub fn owed(&self) -> ResourceList {
        let overdue = ResourceList::sum(self.loans.iter().map(|it| &it.overdue));
        self.lent().plus(&overdue)
    }

    /// What it allows with its loans, unless it is suspended.
    pub fn total(&self) -> ResourceList {
        if self.loans.is_empty() {
            return self.hard.clone();
        }
        self.hard.plus(&self.lent())
    }

    /// `spec.hard`
    pub fn render_spec(&self) -> ResourceList {
        if self.suspended_by.is_none() {
            return self.total();
        }
        self.get_suspension_zeros().with_defaults(&self.total())
    }

    /// The entries that a suspension writes over `spec.hard`.
    fn get_suspension_zeros(&self) -> ResourceList {
        let jobs = (!self.suspension_omits_jobs).then_some(JOBS);
        let keys = STOPPED.into_iter().chain(jobs);
        keys.map(|key| (key, Quantity::ZERO)).collect()
    }

    /// The annotation that a suspended one has.
    pub fn render_suspension(&self) -> Option<SuspensionAnnotation> {
        let by = self.suspended_by.clone()?;
        let zeros = self.get_suspension_zeros();
        Some(SuspensionAnnotation {
            by,
            hard: self.total().filter(|key, _| zeros.contains(key)),
            jobs: !self.suspension_omits_jobs,
        })
    }

    /// Whether Kubernetes enforces its spec.
    pub fn is_enforced(&self) -> bool {
        self.enforced == self.render_spec()
    }

    /// Whether Kubernetes has yet to enforce its suspension, or the end of that.
    pub fn awaits_suspension(&self) -> bool {
        is_stopping(&self.enforced) != self.suspended_by.is_some() && !self.is_enforced()
    }

    /// Whether `other` has the same amounts, from the same payers, and the same override.
    pub fn has_allocations_of(&self, other: &Self) -> bool {
        self.uid == other.uid
            && self.render_spec() == other.render_spec()
            && self.loans == other.loans
            && self.meta.payer == other.meta.payer
            && self.meta.overridden == other.meta.overridden
    }

    /// The allocation of one loan.
    pub fn find_allocation(&self, loan: &SmolStr, lender: &AccountId) -> Option<&Allocation> {
        self.loans
            .iter()
            .find(|it| it.loan == *loan && it.lender == *lender)
    }

    /// What one loan adds to `spec.hard`.
    pub fn get_lent_by(&self, loan: &SmolStr, lender: &AccountId) -> ResourceList {
        let allocation = self.find_allocation(loan, lender);
        allocation.map(|it| it.lent.clone()).unwrap_or_default()
    }
}

/// Whether these amounts let no pod or claim be created.
fn is_stopping(hard: &ResourceList) -> bool {
    STOPPED
        .iter()
        .all(|key| hard.get(key) == Some(Quantity::ZERO))
}
