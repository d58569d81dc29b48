//! The units of work that the controller schedules.

use smol_str::SmolStr;

use crate::{
    cluster::Error,
    ledger::{AccountId, ChildId},
};

/// The result of a task: whether it changed anything.
pub(super) type Outcome = Result<bool, Error>;

/// One unit of work. The order of the variants is the order in which pending tasks are scheduled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// Create the pool `default`.
    DefaultPool,
    /// Bring an account's supply up to date, count its children, and raise the claims of those that
    /// wait.
    Account(AccountId),
    /// Reconcile a namespace's grant, quota and LimitRange.
    Environment(SmolStr),
    /// Remove a namespace's pending label.
    Ungate(SmolStr),
    /// Bring a namespace's published status up to date.
    Publish(SmolStr),
    /// Try a grant that is held back again.
    Retry(SmolStr),
    /// Lower an elastic quota by the extra that has been idle for long enough.
    Shrink(SmolStr),
    /// Reconcile the allocations that loans have of a namespace's quota.
    Lend(SmolStr),
    /// Bring a Loan's status and label up to date.
    Loan(SmolStr),
    /// Suspend or resume a namespace's quota.
    Suspend(SmolStr),
    /// Find out whether pods are being refused in a namespace.
    Blocked(SmolStr),
    /// Reconcile the roles and bindings for the owners of a tenant or an environment, after
    /// setting the environment's Pod Security label.
    Owners(ChildId),
    /// Settle an account's claim for a child.
    Settle(AccountId, ChildId),
    /// Bring an account's status up to date, but for `used`.
    Report(AccountId),
    /// Bring `used` up to date too.
    Usage(AccountId),
}

impl Task {
    /// The value of the metric label `task`.
    pub(super) fn as_str(&self) -> &'static str {
        match self {
            Self::DefaultPool => "DefaultPool",
            Self::Account(..) => "Account",
            Self::Environment(..) => "Environment",
            Self::Ungate(..) => "Ungate",
            Self::Publish(..) => "Publish",
            Self::Retry(..) => "Retry",
            Self::Shrink(..) => "Shrink",
            Self::Lend(..) => "Lend",
            Self::Loan(..) => "Loan",
            Self::Suspend(..) => "Suspend",
            Self::Blocked(..) => "Blocked",
            Self::Owners(..) => "Owners",
            Self::Settle(..) => "Settle",
            Self::Report(..) => "Report",
            Self::Usage(..) => "Usage",
        }
    }

    /// Whether a second run for the same cause is a conflict with another writer or with a replica
    /// whose cache differs. Such a task backs off even if it writes, until the scheduler sees a new
    /// cause.
    pub(super) fn always_backs_off(&self) -> bool {
        match self {
            Self::Environment(_)
            | Self::Ungate(_)
            | Self::Publish(_)
            | Self::Suspend(_)
            | Self::Blocked(_)
            | Self::Owners(_)
            | Self::Report(_)
            | Self::Usage(_)
            | Self::Account(AccountId::Pool(_)) => true,
            Self::DefaultPool
            | Self::Account(AccountId::Tenant(_))
            | Self::Retry(_)
            | Self::Shrink(_)
            | Self::Lend(_)
            | Self::Loan(_)
            | Self::Settle(..) => false,
        }
    }
}
