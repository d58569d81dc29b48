//! The invariant checker. It observes every write as it lands, keeps its own records in plain
//! integers, and shares no arithmetic with the ledger.
//!
//! | Module | Holds |
//! | --- | --- |
//! | `accounts`, `namespaces`, `observe` | the records, and how a write changes them |
//! | `invariants` | the rules that hold after every write |
//! | `allowances` | the first promise's exceptions: their amounts and their expiry |
//! | `quiescent`, `loans`, `statuses` | the rules that hold once the replicas are idle |
//! | `verdicts` | the verdict that a request must get when nothing races with it |

mod accounts;
mod allowances;
mod amounts;
mod invariants;
mod loans;
mod namespaces;
mod observe;
mod quiescent;
mod statuses;
mod verdicts;

use std::{collections::BTreeMap, fmt};

use accounts::{AccountRecord, NodeRecord};
use allotment::ledger::{AccountId, Stamp};
pub use amounts::KEYS;
use amounts::{Bounds, CPU, or_zero};
use loans::LoanRecord;
pub use loans::{FAR_END, FAR_START};
use namespaces::NamespaceRecord;
use smol_str::SmolStr;
pub use verdicts::Expectation;

use crate::world::Counters;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// What a tenant's children can consume fits its budget and what it borrows.
    WithinBudget,
    /// The same for a pool and its capacity.
    WithinPool,
    /// No child can consume more than its claim. An overdraft starts this way, whether or not a
    /// sibling takes the room.
    WithinClaim,
    /// A claim is raised past its account's limit only for what its child was found to have.
    ChargedFairly,
    /// No elastic quota is lowered past its grant, and no grant is paid for by borrowing.
    KeepsGrant,
    /// A running environment is never without a limit.
    AlwaysLimited,
    /// With no faults, what fits is admitted and what does not is refused.
    RightVerdict,
    /// At quiescence, all that fits is funded.
    Funded,
    /// At quiescence, no hold is left, and no claim or object that nothing needs.
    NoLeak,
    /// At quiescence, statuses are true.
    TrueStatus,
    /// The replicas become idle.
    Quiescence,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation(pub Rule, pub String);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is violated: {}", self.0, self.1)
    }
}

/// Returns a [`Violation`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $rule:ident, $($message:tt)*) => {
        if !$condition {
            return Err(Violation(Rule::$rule, format!($($message)*)));
        }
    };
}
use ensure;

/// Who makes a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Allotment sets a quota's spec, or patches a namespace.
    Allotment,
    /// Any other write.
    Other,
}

#[derive(Clone, Default)]
pub struct InvariantChecker {
    /// The first one.
    pub violation: Option<Violation>,
    pub counters: Counters,
    /// Whether to skip [`Rule::WithinClaim`] until quiescence, so that a staged race runs on to an
    /// overdraft.
    pub checks_only_totals: bool,
    write_count: u64,
    accounts: BTreeMap<AccountId, AccountRecord>,
    namespaces: BTreeMap<SmolStr, NamespaceRecord>,
    loans: BTreeMap<SmolStr, LoanRecord>,
    nodes: BTreeMap<SmolStr, NodeRecord>,
    /// The last stamp of each namespace's quota, which a restore from a backup would bring back.
    last_stamps: BTreeMap<SmolStr, Stamp>,
}

impl InvariantChecker {
    pub fn report_violation(&mut self, rule: Rule, message: String) {
        self.violation.get_or_insert(Violation(rule, message));
    }

    pub fn get_last_stamp(&self, namespace: &str) -> Option<Stamp> {
        self.last_stamps.get(namespace).copied()
    }

    pub fn has_elastic_tenants(&self) -> bool {
        self.list_accounts()
            .any(|(_, account)| account.spec.ceiling.is_some())
    }

    /// Whether the payer of the namespace's quota, if it is counted, claims all of its part.
    pub fn is_charged(&self, name: &str) -> bool {
        let is_uncharged = |namespace: &NamespaceRecord| {
            let quota = namespace.quota.as_ref()?;
            let payer = self.get_account(quota.payer.as_ref()?)?;
            let claim = payer.claims.get(&namespace.as_child());
            Some(payer.is_counted() && claim.amounts[CPU] < or_zero(quota.hard)[CPU])
        };
        self.namespaces.get(name).and_then(is_uncharged) != Some(true)
    }

    fn record_event(&mut self, event: &'static str) {
        self.counters.insert(event, 1);
    }

    /// The accounts that exist.
    fn list_accounts(&self) -> impl Iterator<Item = (&AccountId, &AccountRecord)> {
        self.accounts
            .iter()
            .filter(|(_, account)| account.stored.is_some())
    }

    fn get_account(&self, id: &AccountId) -> Option<&AccountRecord> {
        self.accounts.get(id).filter(|it| it.stored.is_some())
    }

    /// `id` and the tenants above it by their specs, as far as they exist and make no cycle.
    fn list_lineage<'a>(&'a self, id: &'a AccountId) -> Vec<(&'a AccountId, &'a AccountRecord)> {
        let (mut lineage, mut next) = (Vec::new(), Some(id));
        while let Some(id @ AccountId::Tenant(_)) = next
            && let Some(tenant) = self.get_account(id)
            && lineage.iter().all(|(seen, _)| *seen != id)
        {
            lineage.push((id, tenant));
            next = tenant.spec.supplier.as_ref();
        }
        lineage
    }

    /// A pool's capacity by the nodes that exist, and the number of its nodes.
    fn survey_pool(&self, pool: &AccountRecord) -> (Bounds, usize) {
        let spec = &pool.spec;
        let is_partitioned = self
            .list_accounts()
            .any(|(_, account)| account.spec.selects_fast_nodes);
        let nodes = self
            .nodes
            .values()
            .filter(|node| !is_partitioned || node.is_fast == spec.selects_fast_nodes);
        let cpus: i64 = nodes.clone().map(|node| node.cpus).sum();
        let mut capacity = spec.fixed_capacity;
        capacity[CPU] = Some((cpus - spec.reserved_cpus).max(0));
        (capacity, nodes.count())
    }
}
