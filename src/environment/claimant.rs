//! The objects that one claim is for, and the [`Child`] that an account derives from them.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::{
    environment::Environment,
    kubernetes::ResourceList,
    ledger::{Account, AccountId, Child, Loan},
    quota::ManagedQuota,
};

/// The objects behind one claim, as they were read.
#[derive(Clone, Debug)]
pub enum Claimant {
    /// The tenant or the namespace does not exist.
    Absent,
    /// A tenant, in one of its suppliers.
    Tenant(Arc<Account>),
    /// An environment, in a tenant.
    Environment(Environment),
    /// A loan, in its lender.
    Loan {
        /// The environment that it is for.
        environment: Environment,
        /// Its name.
        name: SmolStr,
        /// The Loan, unless that is deleted or known to have ended.
        loan: Option<Arc<Loan>>,
    },
}

impl Claimant {
    /// What the claimant desires and has from `account`.
    pub fn as_child_of(&self, account: &AccountId) -> Child {
        match self {
            Self::Absent => Child::default(),
            Self::Tenant(tenant) => tenant.as_child_of(account),
            Self::Environment(environment) => environment.as_child_of(account),
            Self::Loan {
                environment,
                name,
                loan,
            } => {
                let open = loan.as_deref().and_then(Loan::open_terms);
                environment.loan_as_child_of(account, name, open)
            }
        }
    }

    /// The quota that it has an allocation in, if there is one.
    pub fn quota(&self) -> Option<&Arc<ManagedQuota>> {
        match self {
            Self::Environment(environment) | Self::Loan { environment, .. } => {
                environment.quota.as_ref()
            }
            Self::Absent | Self::Tenant(_) => None,
        }
    }

    /// Replaces that quota with a later version.
    pub fn set_quota(&mut self, quota: Arc<ManagedQuota>) {
        if let Self::Environment(environment) | Self::Loan { environment, .. } = self {
            environment.quota = Some(quota);
        }
    }

    /// Corrects the quota's status by `counted`, a count of the namespace's objects.
    pub fn apply_count(&mut self, counted: &ResourceList) {
        if let Some(quota) = self.quota() {
            let corrected = quota.with_missed_usage(&quota.get_missed_usage(counted));
            self.set_quota(Arc::new(corrected));
        }
    }
}
