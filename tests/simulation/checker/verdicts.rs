//! The second promise: the verdict that a request must get when nothing races with it.
//!
//! It goes by what users have written, so a change that the controller has yet to act on counts.
//! Where either verdict is valid, there is no expectation. It knows neither trees nor loans.

use allotment::{
    ledger::AccountId,
    snapshot::{Id, Kind},
};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    InvariantChecker,
    accounts::{AccountRecord, AccountSpec},
    amounts::{Amounts, CPU, from_cpus, is_within, is_within_bounds, max, or_zero, sum, to_cost},
    namespaces::{Ask, NamespaceRecord, QuotaRecord},
};

#[derive(Clone, Copy, Debug)]
pub enum Expectation {
    Admitted,
    Refused,
}

impl InvariantChecker {
    /// For a request that would store this document.
    pub fn predict_verdict(&self, id: &Id, document: &Value) -> Option<Expectation> {
        match id.kind {
            Kind::Namespace => self.predict_namespace_verdict(&id.name, &Ask::parse(document)),
            Kind::Tenant => {
                let id = AccountId::Tenant(id.name.clone());
                self.predict_tenant_verdict(&id, &AccountSpec::parse(&id, document))
            }
            _ => Some(Expectation::Admitted),
        }
    }

    fn predict_namespace_verdict(&self, name: &SmolStr, ask: &Ask) -> Option<Expectation> {
        let Some(id) = &ask.tenant else {
            return Some(Expectation::Admitted);
        };
        let old = self.namespaces.get(name).cloned();
        let old = old.unwrap_or_else(|| NamespaceRecord {
            name: name.clone(),
            ..NamespaceRecord::default()
        });
        if old.is_deleting && old.is_running() && !old.is_in(id) {
            return Some(Expectation::Refused);
        }
        let tenant = self.get_account(id)?;
        let pool = self.get_account(tenant.spec.supplier.as_ref()?);
        if tenant.funding.is_restricted != pool.is_some_and(|pool| pool.spec.restricts) {
            return None;
        }
        let desired = to_cost(tenant.resolve_grant(ask));
        let siblings = self.namespaces.values().filter(|it| it.name != *name);

        let max_costs = siblings.clone().map(|it| get_max_cost(it, id, tenant));
        let max_total = sum(max_costs.chain([desired]));
        let is_funded = tenant.is_funded() || self.has_room_in_pool(id, &tenant.spec);
        let lowers_own_quota = old.is_in(id) && old.is_running() && !old.would_break(tenant);
        if is_funded
            && (tenant.spec.warns || is_within_bounds(max_total, tenant.get_limit()))
            && (lowers_own_quota || get_used_cpus(&old) <= desired[CPU])
        {
            return Some(Expectation::Admitted);
        }
        let min_total: i64 = siblings.map(|it| get_min_cpus(it, id, tenant)).sum();
        let old_cpus = (i64::from(old.is_in(id)) * old.get_granted_cpus())
            .max(tenant.claims.get(&old.as_child()).amounts[CPU])
            .max(to_cost(tenant.resolve_grant(&old.ask))[CPU]);
        let is_new_ask = !old.is_in(id) || old.ask.quota != ask.quota;
        let is_short = min_total + desired[CPU] > tenant.spec.budget[CPU]?;
        let refuses = !tenant.spec.waits && !tenant.spec.warns;
        (is_new_ask && desired[CPU] > old_cpus && is_short && refuses)
            .then_some(Expectation::Refused)
    }

    fn predict_tenant_verdict(&self, id: &AccountId, spec: &AccountSpec) -> Option<Expectation> {
        if spec.ceiling.is_some() && spec.budget[CPU] == Some(0) && spec.max.is_none() {
            return Some(Expectation::Refused);
        }
        if let Some(tenant) = self.get_account(id) {
            let namespaces = self.namespaces.values();
            let min_cpus = namespaces.clone().map(|it| get_min_cpus(it, id, tenant));
            if spec.budget[CPU] < tenant.spec.budget[CPU] && spec.budget[CPU] < Some(min_cpus.sum())
            {
                return (!spec.is_overridden && !spec.waits).then_some(Expectation::Refused);
            }
            if spec.max != tenant.spec.max && tenant.get_borrowed() > 0 {
                return None;
            }
            let has_same_keys =
                spec.budget.map(|it| it.is_some()) == tenant.spec.budget.map(|it| it.is_some());
            let max_total = sum(namespaces.map(|it| get_max_cost(it, id, tenant)));
            if !has_same_keys
                || !is_within_bounds(max_total, tenant.get_limit())
                || !is_within_bounds(max_total, spec.budget)
            {
                return None;
            }
        }
        self.has_room_in_pool(id, spec)
            .then_some(Expectation::Admitted)
    }

    /// Whether the pool has room for this budget even if every other tenant gets all that it may.
    fn has_room_in_pool(&self, id: &AccountId, spec: &AccountSpec) -> bool {
        let pool_id = spec.supplier.as_ref().unwrap();
        let others = self
            .list_accounts()
            .filter(|(other, tenant)| *other != id && tenant.draws_on(pool_id));
        let max_claims = others.map(|(_, tenant)| {
            let (budget, funded) = (or_zero(tenant.spec.budget), or_zero(tenant.funding.budget));
            let only_shrinks =
                tenant.funding.supplier == tenant.spec.supplier && is_within(budget, funded);
            let budget = if only_shrinks {
                budget
            } else {
                max(budget, funded)
            };
            max(budget, tenant.claims.total)
        });
        let allocated = self.accounts.get(id).map(|tenant| tenant.claims.total);
        let desired = max(or_zero(spec.budget), allocated.unwrap_or_default());
        let max_total = sum(max_claims.chain([desired]));
        // The pool `default` may be about to appear, but it only warns.
        self.get_account(pool_id).is_none_or(|pool| {
            pool.spec.warns || is_within_bounds(max_total, self.survey_pool(pool).0)
        })
    }

    /// For one more pod in an elastic environment, when nothing else is in progress. It goes by
    /// grants and pods alone, so idle extra counts as free.
    pub fn predict_pod_verdict(&self, name: &SmolStr) -> Option<Expectation> {
        let namespace = self.namespaces.get(name)?;
        let (id, ceiling) = (namespace.ask.tenant.as_ref()?, namespace.ceiling?);
        let tenant = self.get_account(id)?;
        if !self.is_settled() || !namespace.is_running() {
            return None;
        }
        let pod_count = namespace.pod_count + 1;
        if pod_count <= or_zero(namespace.grant?)[CPU] {
            return Some(Expectation::Admitted);
        }
        let (needed, budget) = (self.sum_needed_cpus(id) + 1, tenant.spec.budget[CPU]?);
        let pool_id = tenant.spec.supplier.as_ref()?;
        let pool = self.get_account(pool_id);
        let capacity = pool.and_then(|pool| self.survey_pool(pool).0[CPU]);
        let others = self
            .list_accounts()
            .filter(|(other, it)| *other != id && it.names_supplier(pool_id));
        let needed_by_others: i64 = others
            .map(|(other, it)| {
                self.sum_needed_cpus(other)
                    .max(or_zero(it.spec.budget)[CPU])
            })
            .sum();
        let can_borrow = Some(needed) <= tenant.spec.max
            && capacity.is_none_or(|capacity| needed_by_others + needed <= capacity);
        if (needed <= budget || can_borrow) && pod_count <= ceiling {
            return Some(Expectation::Admitted);
        }
        // The exception for a pool that shrinks: what it had lent stays until it has been idle.
        let is_overdrawn = pool.map(|pool| pool.claims.total[CPU]) > capacity;
        let was_lent = is_overdrawn && needed <= budget + tenant.get_borrowed();
        (!was_lent || pod_count > ceiling).then_some(Expectation::Refused)
    }

    /// Whether nothing waits, is being deleted, or is held for a write.
    fn is_settled(&self) -> bool {
        let is_configured = |namespace: &NamespaceRecord| {
            let (Some(id), Some(quota)) = (&namespace.ask.tenant, &namespace.quota) else {
                return namespace.ask.tenant.is_none();
            };
            let has_grant = quota.hard[CPU] >= namespace.grant.and_then(|grant| grant[CPU]);
            let is_current = self.get_account(id).is_some_and(|tenant| {
                let grant = tenant.resolve_grant(&namespace.ask);
                // A grant that waits may look in force, while the quota has as much extra.
                let funded = tenant.claims.get(&namespace.as_child()).get_base_cpus();
                namespace.grant == Some(grant)
                    && namespace.ceiling == tenant.spec.ceiling
                    && Some(funded) >= grant[CPU]
            });
            namespace.is_running() && has_grant && is_current && quota.payer.as_ref() == Some(id)
        };
        let is_account_settled = |(id, account): (&AccountId, &AccountRecord)| {
            account.claims.hold_count == 0
                && (matches!(id, AccountId::Pool(_))
                    || (account.is_funded() && account.get_left()[CPU] >= Some(0)))
        };
        let mut namespaces = self.namespaces.values();
        namespaces.all(|it| !it.is_deleting && is_configured(it))
            && self.list_accounts().all(is_account_settled)
    }

    /// The CPUs of a tenant's grants, and of the pods above them.
    fn sum_needed_cpus(&self, id: &AccountId) -> i64 {
        let members = self.namespaces.values().filter(|it| it.is_in(id));
        members
            .map(|it| it.pod_count.max(it.get_granted_cpus()))
            .sum()
    }
}

fn get_used_cpus(namespace: &NamespaceRecord) -> i64 {
    let stated = namespace.quota.as_ref().and_then(|quota| quota.used[CPU]);
    namespace.pod_count.max(stated.unwrap_or(0))
}

/// The most that a namespace can cost the tenant once the controller has caught up.
fn get_max_cost(namespace: &NamespaceRecord, id: &AccountId, tenant: &AccountRecord) -> Amounts {
    let (is_member, is_payer) = (
        namespace.is_in(id),
        namespace.get_quota_paid_by(id).is_some(),
    );
    if !(is_member || (is_payer && (namespace.ask.tenant.is_some() || namespace.is_deleting))) {
        return [0; 3];
    }
    let (mut desired, mut granted) = ([0; 3], [0; 3]);
    if is_member {
        desired = to_cost(tenant.resolve_grant(&namespace.ask));
        granted = namespace.grant.map(to_cost).unwrap_or_default();
    }
    let consumable = namespace.quota.as_ref().map(QuotaRecord::get_consumable);
    let (consumable, used) = (
        consumable.unwrap_or_default(),
        from_cpus(get_used_cpus(namespace)),
    );
    let is_in_force = is_member && is_payer && namespace.is_running() && !namespace.is_deleting;
    // Idle extra is reclaimed for any request.
    if is_in_force
        && !namespace.would_break(tenant)
        && (is_within(desired, consumable) || namespace.ceiling.is_some())
    {
        return max(desired, used);
    }
    // A namespace that is being deleted keeps its claim until it is gone.
    let claim = (namespace.is_deleting).then(|| tenant.claims.get(&namespace.as_child()).amounts);
    [granted, consumable, claim.unwrap_or_default(), used]
        .into_iter()
        .fold(desired, max)
}

/// The CPUs that a namespace has from the tenant, and is sure to keep.
fn get_min_cpus(namespace: &NamespaceRecord, id: &AccountId, tenant: &AccountRecord) -> i64 {
    let stays = namespace.is_in(id) && namespace.is_running() && !namespace.is_deleting;
    let quota = namespace.get_quota_paid_by(id).filter(|_| stays);
    // A grant that waits may have extra alone, which borrowing can pay for.
    let funded = tenant.claims.get(&namespace.as_child()).get_base_cpus();
    (quota.and_then(|quota| quota.hard[CPU]))
        .min(tenant.resolve_grant(&namespace.ask)[CPU])
        .min(namespace.grant.and_then(|grant| grant[CPU]))
        .min(Some(funded))
        .unwrap_or(0)
}
