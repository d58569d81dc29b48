//! The model's states. Every amount is a number of pods.

use super::steps::Worker;

/// An index into [`Cluster::accounts`].
pub type AccountIndex = usize;

pub const POOL: AccountIndex = 0;
/// Two tenants in the pool. The first is the lender.
pub const LEFT: AccountIndex = 1;
pub const RIGHT: AccountIndex = 2;
/// The tenant of both environments. It starts as a child of [`LEFT`].
pub const SHOP: AccountIndex = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Child {
    /// With its index into [`Cluster::environments`].
    Environment(usize),
    /// From [`LEFT`] to the first environment.
    Loan,
    Tenant(AccountIndex),
}

impl Child {
    pub const ALL: [Self; 6] = [
        Self::Environment(0),
        Self::Environment(1),
        Self::Loan,
        Self::Tenant(LEFT),
        Self::Tenant(RIGHT),
        Self::Tenant(SHOP),
    ];

    /// Its index into [`Self::ALL`].
    pub fn to_index(self) -> usize {
        match self {
            Self::Environment(index) => index,
            Self::Loan => 2,
            Self::Tenant(index) => 2 + index,
        }
    }

    /// The child that stands for the object whose stamp fences this one.
    pub fn to_fence(self) -> Self {
        match self {
            Self::Loan => Self::Environment(0),
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimState {
    pub amount: u8,
    pub extra: u8,
    /// Its amount, and its age in multiples of `HOLD_TIME`.
    pub hold: Option<(u8, u8)>,
}

/// A claim or none for each of [`Child::ALL`].
pub type Claims = [Option<ClaimState>; Child::ALL.len()];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountState {
    /// The supplier that its spec names, and the one that funds it. The pool's are unused.
    pub supplier: AccountIndex,
    pub funder: AccountIndex,
    /// `None` while its ledger is lost.
    pub claims: Option<Claims>,
}

impl AccountState {
    pub fn get_claim(&self, child: Child) -> Option<ClaimState> {
        self.claims?[child.to_index()]
    }

    pub fn sum_claims(&self, get_amount: fn(&ClaimState) -> u8) -> u8 {
        self.claims.iter().flatten().flatten().map(get_amount).sum()
    }
}

/// Who pays for which part of a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Allocations {
    pub own: u8,
    pub lent: u8,
    pub overdue: u8,
}

/// A namespace's grant and its quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EnvironmentState {
    pub grant: u8,
    pub spec: Allocations,
    /// `status.hard`
    pub enforced: u8,
    /// `status.used`
    pub used: u8,
    /// The amount of the Loan to it, until that ends.
    pub loan: Option<u8>,
}

/// The stored objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub accounts: [AccountState; 4],
    pub environments: [EnvironmentState; 2],
    /// The pods of the first environment. The second has none.
    pub pod_count: u8,
}

impl Cluster {
    pub fn get_pod_count(&self, environment: usize) -> u8 {
        if environment == 0 { self.pod_count } else { 0 }
    }

    /// What a child can consume at an account's expense. It uses none of the ledger's arithmetic.
    pub fn get_exposure(&self, account: AccountIndex, child: Child, budgets: [u8; 4]) -> u8 {
        match child {
            Child::Environment(index) if account == SHOP => {
                let EnvironmentState { spec, enforced, .. } = self.environments[index];
                let total = enforced.max(self.get_pod_count(index));
                spec.own.max(total.saturating_sub(spec.lent + spec.overdue))
            }
            Child::Loan if account == LEFT => {
                self.environments[0].spec.lent + self.environments[0].spec.overdue
            }
            Child::Tenant(index) if self.accounts[index].funder == account => {
                budgets[index].max(self.accounts[index].sum_claims(|claim| claim.amount))
            }
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub cluster: Cluster,
    /// The steps that are in progress, sorted.
    pub workers: Vec<Worker>,
    /// How many events of each script have happened.
    pub script_positions: [usize; 3],
    /// For each environment, the grant that was admitted and is not stored, while its hold lasts.
    pub admitted: [u8; 2],
    /// What quota writes have added whose claims were in a ledger that has been lost since.
    pub allowance: u8,
}
