//! The checker's records of Tenants, CapacityPools and nodes.

use std::{array, collections::BTreeMap, sync::Arc};

use allotment::{
    api::{DEFAULT_POOL, annotation},
    ledger::{Account, AccountId, ChildId, Stamp},
};
use serde_json::Value;

use super::{
    allowances::Allowances,
    amounts::{
        Amounts, BALANCERS, Bounds, CPU, KEY_INDEXES, KEYS, UNBOUNDED, add, from_cpus, max, min,
        or_zero, parse_bounds, read_bounds, read_cpus, saturating_sub,
    },
    namespaces::Ask,
};

/// A tenant or a pool. The record outlives the object, as writes that are in flight do.
#[derive(Clone, Default)]
pub struct AccountRecord {
    /// `None` once it is deleted.
    pub stored: Option<Arc<Account>>,
    pub spec: AccountSpec,
    /// A pool's capacity at its last counted write, unless it only warns.
    pub capacity: Bounds,
    /// `status.budget`, as it should be. Under `Wait` it follows the claims down to a lowered budget.
    pub budget_in_force: Amounts,
    pub funding: Funding,
    pub claims: Claims,
    pub allowances: Allowances,
    /// The most that each child was chargeable for since its claim was last written.
    pub peak_chargeable: BTreeMap<ChildId, Amounts>,
    /// The stamp of each of its writes.
    pub stamps: Vec<Stamp>,
    /// For each key, how many of `stamps` precede its last rebuild.
    pub stamp_count_at_rebuild: [usize; 3],
    /// The index of the last write after which it had no ledger.
    pub uncounted_at: u64,
    /// The claims of the ledgers that it has lost.
    pub lost_claims: BTreeMap<ChildId, Amounts>,
    /// The index of the last write that changed `funding`.
    pub fenced_at: u64,
}

impl AccountRecord {
    pub fn is_counted(&self) -> bool {
        self.stored.is_some() && self.claims.counted[CPU]
    }

    /// Whether the claim with this stamp was written before the last rebuild of `key`.
    pub fn predates_rebuild(&self, stamp: Option<Stamp>, key: usize) -> bool {
        stamp.is_some_and(|stamp| self.stamps[..self.stamp_count_at_rebuild[key]].contains(&stamp))
    }

    /// A pool's capacity, or a tenant's budget with the 0 that its supplier's restriction adds.
    pub fn get_limit(&self) -> Bounds {
        if self.spec.supplier.is_none() {
            return self.capacity;
        }
        let mut budget = self.spec.budget;
        budget[BALANCERS] = budget[BALANCERS].or(self.funding.is_restricted.then_some(0));
        budget
    }

    /// The part of a tenant's budget that its supplier has funded.
    pub fn get_funded_budget(&self) -> Amounts {
        min(or_zero(self.spec.budget), or_zero(self.funding.budget))
    }

    /// The CPUs that `spec.max` permits above the budget.
    pub fn get_borrowing_limit(&self) -> i64 {
        let budget = or_zero(self.spec.budget)[CPU];
        self.spec.max.map_or(0, |max| max - budget)
    }

    /// The CPUs that it may have above its budget, which only extra justifies. Until it is counted,
    /// the extra is unknown.
    pub fn get_borrowed(&self) -> i64 {
        let limit = self.get_borrowing_limit();
        if limit == 0 || !self.claims.counted[CPU] {
            return limit;
        }
        let above_budget = self.claims.total[CPU] - or_zero(self.spec.budget)[CPU];
        above_budget.clamp(0, limit.min(self.claims.total_extra))
    }

    /// The amounts by which its claims exceed a pool's capacity or a tenant's funded budget.
    pub fn get_excess_claims(&self) -> Amounts {
        let limit = match self.spec.supplier {
            None => self.capacity.map(|it| it.unwrap_or(UNBOUNDED)),
            Some(_) => self.get_funded_budget(),
        };
        saturating_sub(self.claims.total, limit)
    }

    /// The claim that a tenant needs in the supplier that funds it.
    pub fn get_required_claim(&self) -> Amounts {
        max(or_zero(self.funding.budget), self.claims.total)
    }

    /// By how much a budget cut under `Wait` has yet to take effect.
    pub fn get_pending_cut(&self) -> Amounts {
        let claimed = saturating_sub(self.claims.total, from_cpus(self.get_borrowed()));
        let limit = self
            .get_limit()
            .map(|it| it.filter(|_| self.spec.waits).unwrap_or(UNBOUNDED));
        saturating_sub(min(claimed, self.budget_in_force), limit)
    }

    /// What its budget and its borrowing leave unallocated.
    pub fn get_left(&self) -> Bounds {
        let mut left = self.claims.subtract_from(self.get_limit());
        left[CPU] = left[CPU].map(|left| left + self.get_borrowed());
        left
    }

    /// The grant of an environment with this ask.
    pub fn resolve_grant(&self, ask: &Ask) -> Bounds {
        let resolve_key = |key: usize| {
            ask.quota[key]
                .or(self.spec.defaults[key])
                .or(self.get_limit()[key].map(|_| 0))
        };
        [resolve_key(CPU), resolve_key(BALANCERS), None]
    }

    /// The CPUs that a child's claim could have with no borrowing.
    pub fn get_affordable_cpus(&self, child: &ChildId) -> i64 {
        let left = self.get_funded_budget()[CPU] - self.claims.total[CPU];
        self.claims.get(child).amounts[CPU] + left.max(0)
    }

    /// Whether the supplier that its spec names has funded the present budget.
    pub fn is_funded(&self) -> bool {
        self.funding.supplier == self.spec.supplier
            && self.funding.budget == self.spec.budget
            && !self.funding.is_cut_off
    }

    pub fn is_funded_by(&self, supplier: &AccountId) -> bool {
        self.funding.supplier.as_ref() == Some(supplier)
    }

    pub fn names_supplier(&self, supplier: &AccountId) -> bool {
        self.spec.supplier.as_ref() == Some(supplier)
    }

    pub fn draws_on(&self, supplier: &AccountId) -> bool {
        self.names_supplier(supplier) || self.is_funded_by(supplier)
    }

    /// The suppliers for which [`Self::draws_on`] holds.
    pub fn list_suppliers(&self) -> Vec<AccountId> {
        let suppliers = self.spec.supplier.iter().chain(&self.funding.supplier);
        let mut suppliers: Vec<_> = suppliers.cloned().collect();
        suppliers.dedup();
        suppliers
    }
}

/// One child's claim. An absent claim equals the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClaimRecord {
    pub amounts: Amounts,
    pub extra_cpus: i64,
    pub stamp: Stamp,
}

impl ClaimRecord {
    pub fn get_base_cpus(&self) -> i64 {
        self.amounts[CPU] - self.extra_cpus
    }
}

/// The claims on a tenant or a pool.
#[derive(Clone, Default)]
pub struct Claims {
    /// The keys in which the children have been counted.
    pub counted: [bool; 3],
    pub by_child: BTreeMap<ChildId, ClaimRecord>,
    pub total: Amounts,
    pub total_extra: i64,
    pub hold_count: usize,
}

impl Claims {
    pub fn read(account: &Account) -> Self {
        let mut claims = Self::default();
        let Some(ledger) = &account.stored.ledger else {
            return claims;
        };
        claims.counted = array::from_fn(|key| ledger.records(&KEYS[key]));
        for (child, claim) in ledger.claims() {
            let record = ClaimRecord {
                amounts: or_zero(read_bounds(&claim.amounts)),
                extra_cpus: read_cpus(&claim.extra),
                stamp: claim.stamp,
            };
            claims.total = add(claims.total, record.amounts);
            claims.total_extra += record.extra_cpus;
            claims.hold_count += usize::from(claim.hold.is_some());
            claims.by_child.insert(child.clone(), record);
        }
        claims
    }

    pub fn get(&self, child: &ChildId) -> ClaimRecord {
        self.by_child.get(child).copied().unwrap_or_default()
    }

    pub fn sum_base_cpus(&self) -> i64 {
        self.total[CPU] - self.total_extra
    }

    pub fn sum_lent_cpus(&self) -> i64 {
        let loans = self.by_child.iter();
        let loans = loans.filter(|(child, _)| matches!(child, ChildId::Loan(_)));
        loans.map(|(_, claim)| claim.amounts[CPU]).sum()
    }

    pub fn subtract_from(&self, limit: Bounds) -> Bounds {
        KEY_INDEXES.map(|key| limit[key].map(|limit| limit - self.total[key]))
    }

    /// Whether the base of the child's claim could be raised to `desired` with no borrowing.
    pub fn has_room(&self, child: &ChildId, desired: Amounts, limit: Bounds) -> bool {
        let claim = self.get(child);
        let fits = |desired: i64, own: i64, total: i64, limit: Option<i64>| {
            desired <= own || limit.is_none_or(|limit| total - own + desired <= limit)
        };
        let (base, bases) = (claim.get_base_cpus(), self.sum_base_cpus());
        fits(desired[CPU], base, bases, limit[CPU])
            && KEY_INDEXES.into_iter().all(|key| {
                fits(
                    desired[key],
                    claim.amounts[key],
                    self.total[key],
                    limit[key],
                )
            })
    }
}

/// The spec of a Tenant or a CapacityPool. The other kind's fields have their defaults.
#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent fields")]
pub struct AccountSpec {
    /// A tenant's parent or pool. A pool has none.
    pub supplier: Option<AccountId>,
    pub budget: Bounds,
    pub defaults: Bounds,
    /// If its environments are elastic, their ceiling of CPUs.
    pub ceiling: Option<i64>,
    /// The most CPUs that it may hold with borrowing.
    pub max: Option<i64>,
    pub waits: bool,
    pub warns: bool,
    pub suspends: bool,
    pub is_overridden: bool,
    pub selects_fast_nodes: bool,
    /// Whether a pool restricts load balancers.
    pub restricts: bool,
    pub reserved_cpus: i64,
    pub fixed_capacity: Bounds,
}

impl AccountSpec {
    pub fn parse(id: &AccountId, document: &Value) -> Self {
        let spec = &document["spec"];
        let warns = spec["shortagePolicy"] == "Warn";
        if let AccountId::Pool(_) = id {
            return Self {
                warns,
                selects_fast_nodes: !spec["nodeSelector"].is_null(),
                restricts: !spec["restricted"].is_null(),
                reserved_cpus: or_zero(parse_bounds(&spec["reserved"]))[CPU],
                fixed_capacity: parse_bounds(&spec["capacity"]),
                ..Self::default()
            };
        }
        let supplier = match spec["parentName"].as_str() {
            Some(parent) => AccountId::Tenant(parent.into()),
            None => AccountId::Pool(spec["poolName"].as_str().unwrap_or(DEFAULT_POOL).into()),
        };
        Self {
            supplier: Some(supplier),
            budget: parse_bounds(&spec["budget"]),
            defaults: parse_bounds(&spec["defaults"]["quota"]),
            ceiling: (spec["defaults"]["elastic"] == true)
                .then(|| parse_bounds(&spec["defaults"]["max"])[CPU].unwrap_or(UNBOUNDED)),
            max: parse_bounds(&spec["max"])[CPU],
            waits: spec["shortagePolicy"] == "Wait",
            warns,
            suspends: spec["suspend"] == true,
            is_overridden: !document["metadata"]["annotations"][annotation::OVERRIDE].is_null(),
            ..Self::default()
        }
    }
}

/// What a tenant's supplier has funded.
#[derive(Clone, Default, PartialEq)]
pub struct Funding {
    pub supplier: Option<AccountId>,
    pub budget: Bounds,
    /// Whether load balancers are 0 unless they are budgeted.
    pub is_restricted: bool,
    pub is_cut_off: bool,
    pub stamp: Stamp,
}

impl Funding {
    pub fn read(account: &Account) -> Self {
        let Some(funds) = account.funds() else {
            return Self::default();
        };
        let source = funds.sources.first();
        Self {
            supplier: source.map(|source| source.account.clone()),
            budget: source
                .map(|source| read_bounds(&source.amounts))
                .unwrap_or_default(),
            is_restricted: funds.restricted.contains(&KEYS[BALANCERS]),
            is_cut_off: funds.cut_off,
            stamp: funds.stamp,
        }
    }
}

#[derive(Clone)]
pub struct NodeRecord {
    pub cpus: i64,
    pub is_fast: bool,
}

impl NodeRecord {
    pub fn parse(node: &Value) -> Self {
        Self {
            cpus: node["status"]["allocatable"]["cpu"].as_i64().unwrap(),
            is_fast: node["metadata"]["labels"]["fast"] == "yes",
        }
    }
}
