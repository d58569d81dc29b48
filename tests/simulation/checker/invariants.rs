//! The rules that hold after every write, for every kind of account and of child.
//!
//! A child's *exposure* is what it can consume at an account's expense. What it is *chargeable* for
//! is the most that Allotment could find it to have, which includes what exceptions have brought.

use allotment::ledger::{AccountId, ChildId};

use super::{
    InvariantChecker, Rule, Violation,
    accounts::{AccountRecord, Claims},
    amounts::{
        Amounts, Bounds, CPU, KEY_INDEXES, KEYS, add, from_cpus, is_within, max, min, or_zero,
        saturating_sub, sum, to_cost,
    },
    ensure,
    namespaces::{NamespaceRecord, QuotaRecord},
};

impl InvariantChecker {
    pub(super) fn check_invariants(&self) -> Result<(), Violation> {
        for namespace in self.namespaces.values().filter(|it| it.is_running()) {
            self.check_namespace(namespace)?;
        }
        // The rules below recurse from an account to the tenants that it funds.
        for (id, account) in self.list_accounts() {
            self.check_funding_chain(id, account)?;
        }
        for (id, account) in self.list_accounts() {
            let exposures = self.list_exposures(id, account);
            check_limit(id, account, &exposures)?;
            if !self.checks_only_totals {
                self.check_claims(id, account, &exposures)?;
            }
        }
        Ok(())
    }

    fn check_namespace(&self, namespace: &NamespaceRecord) -> Result<(), Violation> {
        let (name, quota) = (&namespace.name, namespace.quota.as_ref());
        if !namespace.is_deleting {
            ensure!(
                quota.is_some_and(|it| it.hard[CPU].and(it.enforced[CPU]).is_some()),
                AlwaysLimited,
                "environment {name} is not pending, and has no limit on CPUs"
            );
        } else if quota.is_none() {
            let pod_count = namespace.pod_count - namespace.excused_pod_count;
            let claims = self.list_accounts().flat_map(|(_, it)| &it.claims.by_child);
            let claims = claims.filter(|(child, _)| child.namespace() == Some(name));
            let claimed: i64 = claims.map(|(_, claim)| claim.amounts[CPU]).sum();
            ensure!(
                pod_count <= claimed,
                WithinClaim,
                "{name} is being deleted with {pod_count} pods, and its claims total {claimed}"
            );
        }
        Ok(())
    }

    fn check_funding_chain(
        &self,
        id: &AccountId,
        account: &AccountRecord,
    ) -> Result<(), Violation> {
        let mut next = Some(account);
        for _ in 0..self.accounts.len() {
            match next.map(|tenant| &tenant.funding.supplier) {
                Some(Some(parent @ AccountId::Tenant(_))) => next = self.get_account(parent),
                Some(_) => return Ok(()),
                None => break,
            }
        }
        let message = format!("{id} is funded by a cycle, or by a tenant that does not exist");
        Err(Violation(Rule::WithinPool, message))
    }

    /// The exposure of each child of an account.
    fn list_exposures(&self, id: &AccountId, account: &AccountRecord) -> Vec<(ChildId, Amounts)> {
        let mut exposures = Vec::new();
        for namespace in self.namespaces.values() {
            if namespace.get_quota_paid_by(id).is_some() {
                exposures.push((namespace.as_child(), namespace.get_exposure(id, account)));
            }
            for allocation in namespace.get_portions() {
                if allocation.lender == *id {
                    exposures.push((
                        allocation.child.clone(),
                        from_cpus(allocation.get_owed_cpus()),
                    ));
                }
            }
        }
        for (tenant_id, tenant) in &self.accounts {
            if tenant.stored.is_some() && tenant.is_funded_by(id) {
                let below = self.list_exposures(tenant_id, tenant);
                let cpus = tenant.allowances.sum_unexcused(&below)[CPU];
                let exposure = max(or_zero(tenant.funding.budget), from_cpus(cpus));
                exposures.push((ChildId::Tenant(tenant_id.name().clone()), exposure));
            }
        }
        exposures
    }

    pub(super) fn sum_exposures(&self, id: &AccountId, account: &AccountRecord) -> Amounts {
        sum(self.list_exposures(id, account).into_iter().map(|it| it.1))
    }

    fn check_claims(
        &self,
        id: &AccountId,
        account: &AccountRecord,
        exposures: &[(ChildId, Amounts)],
    ) -> Result<(), Violation> {
        for (child, exposure) in exposures {
            let allowance = account.allowances.get(child);
            let mut required = *exposure;
            if let ChildId::Tenant(name) = child {
                let allocated = self.accounts[&AccountId::Tenant(name.clone())].claims.total;
                let cpus = allocated[CPU] - allowance.charged_cpus;
                required = max(required, from_cpus(cpus));
            }
            let claim = account.claims.get(child).amounts;
            let covered = add(claim, allowance.unclaimed);
            for key in KEY_INDEXES {
                ensure!(
                    !account.claims.counted[key] || required[key] <= covered[key],
                    WithinClaim,
                    "{child} has {} {}, and claims {} in {id}",
                    required[key],
                    KEYS[key],
                    claim[key]
                );
            }
        }
        Ok(())
    }

    /// What Allotment could find a child to have now, and so charge to the account `id`.
    pub(super) fn get_chargeable(&self, id: &AccountId, child: &ChildId) -> Amounts {
        let Some(name) = child.namespace() else {
            let tenant = self.get_account(&AccountId::Tenant(child.name().clone()));
            return tenant.filter(|it| it.draws_on(id)).map_or([0; 3], |it| {
                // Until it is counted, it may have borrowed up to `spec.max`.
                let debt = it.spec.max.filter(|_| !it.is_counted()).unwrap_or(0);
                max(it.get_required_claim(), from_cpus(debt))
            });
        };
        let Some(namespace) = self.namespaces.get(name).filter(|it| it.is_running()) else {
            return [0; 3];
        };
        let pods = from_cpus(namespace.pod_count);
        if let ChildId::Loan(_) = child {
            let mut allocations = namespace.get_portions().iter();
            let allocation = allocations.find(|it| it.child == *child && it.lender == *id);
            return allocation.zip(namespace.quota.as_ref()).map_or(
                [0; 3],
                |(allocation, quota)| {
                    let used = namespace.pod_count.max(or_zero(quota.used)[CPU]);
                    let unpaid = used - or_zero(quota.hard)[CPU] - quota.sum_owed_cpus();
                    from_cpus(allocation.get_owed_cpus() + unpaid.max(0))
                },
            );
        }
        let mut chargeable = namespace.get_quota_paid_by(id).map_or([0; 3], |quota| {
            max(quota.get_consumable(), quota.subtract_loans(pods))
        });
        if namespace.is_deleting && namespace.is_in(id) {
            // Its quota may be deleted first, so a rebuild charges its grant and its pods.
            let grant = to_cost(namespace.grant.unwrap_or_default());
            let consumable = namespace.quota.as_ref().map(QuotaRecord::get_consumable);
            chargeable = [grant, pods, consumable.unwrap_or_default()]
                .into_iter()
                .fold(chargeable, max);
        }
        chargeable
    }
}

fn check_limit(
    id: &AccountId,
    account: &AccountRecord,
    exposures: &[(ChildId, Amounts)],
) -> Result<(), Violation> {
    let (total, limit) = (
        account.allowances.sum_unexcused(exposures),
        account.get_limit(),
    );
    let borrowed = from_cpus(account.get_borrowed());
    for key in KEY_INDEXES {
        let Some(limit) = limit[key].filter(|limit| total[key] > limit + borrowed[key]) else {
            continue;
        };
        let (name, total, resource) = (id.name(), total[key], &KEYS[key]);
        return Err(match id {
            AccountId::Tenant(_) => Violation(
                Rule::WithinBudget,
                format!("tenant {name} has quotas of {total} {resource}, and a budget of {limit}"),
            ),
            AccountId::Pool(_) => Violation(
                Rule::WithinPool,
                format!("pool {name} backs {total} {resource}, and has a capacity of {limit}"),
            ),
        });
    }
    Ok(())
}

/// The raises in one write of an account, by whether they have to fit its limit.
#[derive(Default)]
pub(super) struct Raises {
    /// What children were found to have, and grants and budgets under `Warn`.
    pub exempt: Amounts,
    /// The CPUs of `exempt` that are in the claims' bases.
    exempt_base_cpus: i64,
    /// All other raises.
    limited: Amounts,
    limited_base_cpus: i64,
    is_rebuild: bool,
}

impl Raises {
    /// Compares the account's claims with `old`. `peak_chargeable` must be from before the write.
    ///
    /// A charge replaces a claim only if that is as it was read, so it is for what the child has
    /// had since the claim's previous write.
    pub fn classify(account: &AccountRecord, old: &Claims) -> Self {
        let counted = account.claims.counted;
        let mut raises = Self {
            is_rebuild: (KEY_INDEXES.iter()).any(|&key| counted[key] && !old.counted[key]),
            ..Self::default()
        };
        for (child, new) in &account.claims.by_child {
            let (old, peak) = (old.get(child), account.peak_chargeable.get(child));
            let found = min(new.amounts, peak.copied().unwrap_or_default());
            let (raise, base_raise) = (
                saturating_sub(new.amounts, old.amounts),
                (new.get_base_cpus() - old.get_base_cpus()).max(0),
            );
            let (mut exempt, mut exempt_base) = (saturating_sub(found, old.amounts), 0);
            if raises.is_rebuild || !is_within(found, old.amounts) {
                exempt_base = (found[CPU] - old.get_base_cpus()).clamp(0, base_raise);
            }
            if account.spec.warns && !matches!(child, ChildId::Loan(_)) {
                let cpus = exempt[CPU].max(base_raise.min(raise[CPU]));
                (exempt, exempt_base) = (raise, base_raise);
                exempt[CPU] = cpus;
            }
            raises.exempt = add(raises.exempt, exempt);
            raises.limited = add(raises.limited, saturating_sub(raise, exempt));
            raises.exempt_base_cpus += exempt_base;
            raises.limited_base_cpus += base_raise - exempt_base;
        }
        raises
    }

    /// One write may batch several changes in any order, so exempt raises may follow the others.
    /// A rebuild makes them first. A fall from `old_limit` may follow them too.
    pub fn check(
        &self,
        id: &AccountId,
        account: &AccountRecord,
        old_limit: Bounds,
    ) -> Result<(), Violation> {
        let (limit, claims) = (account.get_limit(), &account.claims);
        let limit = KEY_INDEXES.map(|key| Some(limit[key]?.max(old_limit[key].unwrap_or(0))));
        let (mut total, mut bases) = (claims.total, claims.sum_base_cpus());
        if !self.is_rebuild || account.spec.warns {
            total = saturating_sub(total, self.exempt);
            bases -= self.exempt_base_cpus;
        }
        let borrowable = from_cpus(account.get_borrowing_limit());
        for key in KEY_INDEXES {
            let limit = limit[key].map_or(i64::MAX, |limit| limit + borrowable[key]);
            ensure!(
                self.limited[key] == 0 || total[key] <= limit,
                ChargedFairly,
                "{id} raises its claims to {} {} with a limit of {limit}, and no child has had {} of that",
                claims.total[key],
                KEYS[key],
                self.limited[key]
            );
        }
        ensure!(
            self.limited_base_cpus == 0 || limit[CPU].is_none_or(|limit| bases <= limit),
            KeepsGrant,
            "{id} funds grants, budgets and loans of {bases} CPUs, with a limit of {:?}",
            limit[CPU]
        );
        Ok(())
    }
}
