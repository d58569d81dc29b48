//! The exceptions to the first promise. Each excuses only the amount that it brings, and expires.
//!
//! | Allowance | Is granted for | Expires |
//! | --- | --- | --- |
//! | a namespace's excused pods | pods that precede its quota, that Kubernetes admits past it or stores late, or that a rebuild misses | as the pods end, or `status.hard` covers them |
//! | a child's `unclaimed` | a manual edit, or a funding that was in flight across a rebuild | at the next write of its claim that covers it |
//! | a tenant's `charged_cpus` | what it was charged as found or under `Warn`, until its supplier is charged too | likewise |
//! | an account's `overdraft` | `Warn`, a capacity that falls, a budget cut by override or under `Wait`, or an `unclaimed` amount that is now charged | as its claims fall to its limit |

use std::collections::BTreeMap;

use allotment::ledger::{AccountId, ChildId};
use smol_str::SmolStr;

use super::{
    InvariantChecker,
    accounts::{AccountRecord, Claims},
    amounts::{
        Amounts, BALANCERS, CPU, KEY_INDEXES, UNBOUNDED, add, from_cpus, max, min, saturating_sub,
        sum,
    },
    namespaces::{NamespaceRecord, PortionRecord},
};

/// The allowances of one account.
#[derive(Clone, Default)]
pub struct Allowances {
    /// By how much its children's exposures may exceed its limit.
    overdraft: Amounts,
    by_child: BTreeMap<ChildId, ChildAllowance>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ChildAllowance {
    /// By how much the child's exposure may exceed its claim.
    pub unclaimed: Amounts,
    /// By how much a tenant's own claims may exceed its claim, besides.
    pub charged_cpus: i64,
}

impl Allowances {
    pub fn get(&self, child: &ChildId) -> ChildAllowance {
        self.by_child.get(child).copied().unwrap_or_default()
    }

    /// The sum of the account's exposures, without what exceptions have brought.
    pub fn sum_unexcused(&self, exposures: &[(ChildId, Amounts)]) -> Amounts {
        let exposures = exposures
            .iter()
            .map(|(child, exposure)| saturating_sub(*exposure, self.get(child).unclaimed));
        saturating_sub(sum(exposures), self.overdraft)
    }

    fn add_unclaimed(&mut self, child: &ChildId, amounts: Amounts) {
        let allowance = self.by_child.entry(child.clone()).or_default();
        allowance.unclaimed = add(allowance.unclaimed, amounts);
    }
}

impl InvariantChecker {
    /// Must be called before the edit is stored.
    pub fn allow_manual_edit(&mut self, name: &SmolStr, added_cpus: i64) {
        let namespace = &self.namespaces[name];
        let payer = namespace.quota.as_ref().and_then(|it| it.payer.as_ref());
        if let Some(payer) = payer.and_then(|payer| self.accounts.get_mut(payer)) {
            (payer.allowances).add_unclaimed(&namespace.as_child(), from_cpus(added_cpus));
        }
        self.record_event("excused: a quota is raised by hand");
    }

    /// Excuses a pod that was admitted past `status.hard`, or is stored after Settle's wait.
    pub(super) fn allow_pod(&mut self, name: &SmolStr, event: &'static str) {
        self.namespaces.get_mut(name).unwrap().excused_pod_count += 1;
        self.record_event(event);
    }

    /// Excuses pods that precede their quota or that a rebuild misses, and none that have ended.
    pub(super) fn update_excused_pods(&mut self) {
        for namespace in self.namespaces.values_mut() {
            let pod_count = namespace.pod_count;
            let excused = match &namespace.quota {
                _ if pod_count == 0 || !namespace.is_running() => pod_count,
                Some(quota) => {
                    let payer = quota.payer.as_ref().and_then(|id| self.accounts.get(id));
                    let mut excused = namespace.excused_pod_count;
                    if !payer.is_some_and(AccountRecord::is_counted) {
                        // A rebuild reads `status.used`, and does not count the pods.
                        let visible = quota.get_consumable()[CPU] + quota.sum_owed_cpus();
                        excused = excused.max(pod_count - visible);
                    }
                    excused
                }
                // The quota of a namespace that is being deleted is gone, with the names of its payers.
                None => {
                    let name = Some(&namespace.name);
                    let is_claim_lost = self.accounts.values().any(|account| {
                        !account.is_counted()
                            && account.lost_claims.keys().any(|it| it.namespace() == name)
                    });
                    namespace.excused_pod_count + i64::from(is_claim_lost) * pod_count
                }
            };
            namespace.excused_pod_count = excused.clamp(0, pod_count);
        }
    }

    /// Excuses what one of Allotment's writes adds to a namespace's exposures, if the claim for
    /// that was in a ledger that has been lost since.
    pub(super) fn allow_stale_quota_funding(
        &mut self,
        old: &NamespaceRecord,
        new: &NamespaceRecord,
    ) {
        let payer = new.quota.as_ref().and_then(|quota| quota.payer.as_ref());
        if let Some((id, tenant)) = payer.and_then(|id| Some((id, self.accounts.get_mut(id)?))) {
            let raise = saturating_sub(new.get_exposure(id, tenant), old.get_exposure(id, tenant));
            let is_stale = |key: usize| {
                tenant.get_limit()[key].is_some() && tenant.predates_rebuild(new.funding_stamp, key)
            };
            let excused = KEY_INDEXES.map(|key| i64::from(is_stale(key)) * raise[key]);
            if excused != [0; 3] {
                tenant.allowances.add_unclaimed(&new.as_child(), excused);
                self.record_event("excused: a quota write across a rebuild");
            }
        }
        for allocation in new.get_portions() {
            let mut old_portions = old.get_portions().iter();
            let old_cpus = old_portions
                .find(|it| it.child == allocation.child && it.lender == allocation.lender)
                .map_or(0, PortionRecord::get_owed_cpus);
            let exposures = [old_cpus, allocation.get_owed_cpus()].map(from_cpus);
            self.allow_stale_funding(
                &allocation.lender,
                &allocation.child,
                old.fenced_at,
                exposures,
            );
        }
    }

    /// The same for a loan or a tenant, up to the claim that was lost. A funding reads its fence
    /// before it writes the claim, so it is that old only if the fence, last changed by the write
    /// `fenced_at`, is too.
    pub(super) fn allow_stale_funding(
        &mut self,
        id: &AccountId,
        child: &ChildId,
        fenced_at: u64,
        [old, new]: [Amounts; 2],
    ) {
        let account = self.accounts.get_mut(id);
        let Some(account) = account.filter(|it| fenced_at <= it.uncounted_at) else {
            return;
        };
        let lost = account.lost_claims.get(child).copied().unwrap_or_default();
        let excused = saturating_sub(min(new, lost), max(old, account.claims.get(child).amounts));
        if excused != [0; 3] {
            account.allowances.add_unclaimed(child, excused);
            self.record_event("excused: a loan or a budget is funded across a rebuild");
        }
    }

    /// Records the claims of a ledger that is lost. A pool that did not exist limited nothing.
    pub(super) fn record_lost_claims(&mut self, id: &AccountId, old: &AccountRecord) {
        let claims = old.claims.by_child.iter();
        let mut lost: Vec<_> = claims.map(|(id, it)| (id.clone(), it.amounts)).collect();
        if old.stored.is_none() && matches!(id, AccountId::Pool(_)) {
            let tenants = self.list_accounts().filter(|(_, it)| it.draws_on(id));
            let tenants = tenants.map(|(id, _)| ChildId::Tenant(id.name().clone()));
            lost.extend(tenants.map(|child| (child, [UNBOUNDED; 3])));
        }
        let account = self.accounts.get_mut(id).unwrap();
        for (child, amounts) in lost {
            let recorded = account.lost_claims.entry(child).or_default();
            *recorded = max(*recorded, amounts);
        }
    }

    /// A tenant's suppliers learn later of `cpus` that it was charged whether or not they fit.
    pub(super) fn allow_charge(&mut self, id: &AccountId, cpus: i64) {
        let tenant = &self.accounts[id];
        let cpus = cpus.min(tenant.get_excess_claims()[CPU]);
        for supplier in tenant.list_suppliers().iter().filter(|_| cpus > 0) {
            if let Some(supplier) = self.accounts.get_mut(supplier) {
                let child = ChildId::Tenant(id.name().clone());
                let allowance = supplier.allowances.by_child.entry(child).or_default();
                allowance.charged_cpus += cpus;
            }
        }
    }

    /// A grant or a budget that fits the account `id` is funded even if an account above that is
    /// overdrawn by what it was charged. `cpus` is by how much it raises the exposure.
    pub(super) fn allow_base_growth(&mut self, id: &AccountId, cpus: i64) {
        let mut next = self
            .accounts
            .get(id)
            .and_then(|it| it.funding.supplier.clone());
        for _ in 0..self.accounts.len() {
            let Some(account) = next.and_then(|id| self.accounts.get_mut(&id)) else {
                return;
            };
            let limit = account.get_excess_claims()[CPU] - account.get_borrowed();
            let overdraft = &mut account.allowances.overdraft[CPU];
            *overdraft += cpus.min(limit - *overdraft).max(0);
            next = account.funding.supplier.clone();
        }
    }

    /// Grants the `overdraft` that a write of an account brings about.
    pub(super) fn allow_overdraft(&mut self, id: &AccountId, old: &AccountRecord) {
        let account = &self.accounts[id];
        let (limit, old_limit) = (account.get_limit(), old.get_limit());
        let is_pool = matches!(id, AccountId::Pool(_));
        let (mut overdraft, mut event) = (account.allowances.overdraft, None);
        for key in KEY_INDEXES {
            let Some(limit) = limit[key] else { continue };
            let claimed = account.claims.total[key] - limit;
            let get_exposed = || self.sum_exposures(id, account)[key] - limit;
            let is_newly_restricted = key == BALANCERS
                && account.spec.budget[key].is_none()
                && !old.funding.is_restricted;
            let (amount, cause) = match old_limit[key] {
                _ if !is_pool && old.stored.is_none() => (
                    get_exposed(),
                    "excused: a Tenant is created below its quotas",
                ),
                Some(old_limit) if old_limit > limit && (is_pool || account.spec.is_overridden) => {
                    (
                        overdraft[key] + old_limit - limit,
                        if is_pool {
                            "excused: a pool shrinks"
                        } else {
                            "excused: a budget is cut by override"
                        },
                    )
                }
                Some(old_limit) if old_limit > limit && account.spec.waits => (
                    overdraft[key] + old_limit - limit,
                    "excused: a budget cut waits",
                ),
                None if is_pool => (claimed, "excused: a pool starts to limit a key"),
                _ if !is_pool && is_newly_restricted => (
                    claimed.max(get_exposed()),
                    "excused: a pool restricts a key",
                ),
                _ if account.spec.warns => (claimed, "excused: Warn charges past the budget"),
                _ => continue,
            };
            if amount > overdraft[key] {
                (overdraft[key], event) = (amount, Some(cause));
            }
        }
        self.accounts.get_mut(id).unwrap().allowances.overdraft = overdraft;
        self.counters.extend(event.map(|event| (event, 1)));
    }

    /// Expires an account's allowances after a write that replaced the claims `old`.
    ///
    /// A child's allowance lasts until its claim is written, since a Settle that read the child
    /// before the exception may still lower the claim.
    pub(super) fn expire_allowances(&mut self, id: &AccountId, old: &Claims) {
        let account = &self.accounts[id];
        let mut allowances = account.allowances.clone();
        for (child, allowance) in &mut allowances.by_child {
            let claim = account.claims.get(child);
            if claim == old.get(child) && account.claims.counted == old.counted {
                continue;
            }
            let mut required = self.get_chargeable(id, child);
            if let Some(namespace) = self.namespaces.get(child.name())
                && matches!(child, ChildId::Environment(_))
            {
                required = namespace.get_exposure(id, account);
            }
            let gap = saturating_sub(required, claim.amounts);
            let unclaimed = min(allowance.unclaimed, gap);
            let charged = saturating_sub(allowance.unclaimed, unclaimed);
            allowances.overdraft = add(allowances.overdraft, charged);
            *allowance = ChildAllowance {
                unclaimed,
                charged_cpus: allowance.charged_cpus.min(gap[CPU]),
            };
        }
        allowances
            .by_child
            .retain(|_, allowance| *allowance != ChildAllowance::default());
        let excess = account.get_excess_claims();
        for key in KEY_INDEXES {
            if account.claims.counted[key] {
                allowances.overdraft[key] = allowances.overdraft[key].min(excess[key]);
            }
        }
        let has_expired = allowances.overdraft == [0; 3] && account.allowances.overdraft != [0; 3];
        if has_expired && old.total != account.claims.total {
            self.record_event("an allowance expires");
        }
        self.accounts.get_mut(id).unwrap().allowances = allowances;
    }
}

/// Expires the allowance for the pods that a quota covers, once it comes into force or rises.
pub fn expire_excused_pods(old: &NamespaceRecord, new: &mut NamespaceRecord) {
    let get_limit = |it: &NamespaceRecord| {
        let quota = it.quota.as_ref().filter(|_| it.is_running());
        quota.and_then(|quota| quota.enforced[CPU])
    };
    if let Some(limit) = get_limit(new).filter(|limit| Some(*limit) > get_limit(old)) {
        let uncovered = (new.pod_count - limit).max(new.late_pod_count);
        new.excused_pod_count = new.excused_pod_count.min(uncovered);
    }
}
