//! The rules that hold once the faults have stopped and the replicas have nothing left to do.

use allotment::{
    api::DEFAULT_POOL,
    ledger::{AccountId, ChildId},
};

use super::{
    InvariantChecker, Rule, Violation,
    accounts::AccountRecord,
    amounts::{Amounts, BALANCERS, CPU, KEY_INDEXES, is_within, max, or_zero, to_cost},
    ensure,
    namespaces::{NamespaceRecord, QuotaRecord},
};

const MAX_LEVELS: usize = 5;

impl InvariantChecker {
    pub fn check_quiescent(&mut self) -> Result<(), Violation> {
        let default_pool = self.get_account(&AccountId::Pool(DEFAULT_POOL.into()));
        ensure!(default_pool.is_some(), Funded, "there is no default pool");
        for (name, namespace) in &self.namespaces {
            let quota = namespace.get_managed_quota();
            let has_objects = quota.is_some_and(|quota| quota.payer.is_some())
                || namespace.limit_range_payer.is_some();
            ensure!(
                namespace.ask.tenant.is_some() || !has_objects,
                NoLeak,
                "namespace {name} is no environment, and still has Allotment's objects"
            );
        }
        let mut events = self.check_loans()?;
        for (id, account) in self.list_accounts() {
            self.check_ledger(id, account)?;
            if let AccountId::Pool(_) = id {
                self.check_pool_status(id, account)?;
                continue;
            }
            let ready_reason = self.check_funding(id, account)?;
            let waiting = self.check_environments(id, account)?;
            self.check_tenant_status(id, account, ready_reason, &waiting)?;

            let level = self.list_lineage(id).len();
            let is_held_back = |it: &NamespaceRecord| it.is_in(id) && it.is_held_back;
            events.extend(match ready_reason {
                "ParentMissing" => Some("a child waits for its parent"),
                "ParentInvalid" => Some("a cycle or a sixth level funds nothing"),
                "Ready" if level == MAX_LEVELS => Some("a fifth level is funded"),
                _ => None,
            });
            if self.namespaces.values().any(is_held_back) {
                events.push("a grant is held back");
            }
            if !waiting.is_empty() {
                events.push("an environment is left waiting, with cause");
            }
        }
        self.counters.extend(events.into_iter().map(|it| (it, 1)));
        Ok(())
    }

    /// Each claim covers what its child has, and is no higher than that or what the child desires.
    fn check_ledger(&self, id: &AccountId, account: &AccountRecord) -> Result<(), Violation> {
        let claims = &account.claims;
        let is_counted = match id {
            AccountId::Pool(_) => account.is_counted(),
            AccountId::Tenant(_) => claims.counted == account.get_limit().map(|it| it.is_some()),
        };
        ensure!(is_counted, Funded, "{id} is not counted");
        ensure!(claims.hold_count == 0, NoLeak, "{id} still has a hold");

        // Each child, with the least and the most that its claim may be.
        let mut ranges = self.list_loan_claim_ranges(id);
        for (tenant_id, tenant) in self.list_accounts().filter(|(_, it)| it.draws_on(id)) {
            let required = tenant.is_funded_by(id).then(|| tenant.get_required_claim());
            let desired = tenant.names_supplier(id).then(|| get_desired_claim(tenant));
            let (required, desired) = (required.unwrap_or_default(), desired.unwrap_or_default());
            let child = ChildId::Tenant(tenant_id.name().clone());
            ranges.push((child, required, max(required, desired)));
        }
        for namespace in self.namespaces.values() {
            let quota = namespace.get_quota_paid_by(id);
            let mut needed = quota.map(QuotaRecord::get_consumable);
            if namespace.is_in(id) {
                let desired = get_desired_cost(namespace, id, account);
                needed = Some(max(desired, needed.unwrap_or_default()));
            }
            let mut required = [0; 3];
            if namespace.is_running() && quota.is_some() {
                required = namespace.get_exposure(id, account);
                required[CPU] = required[CPU].max(namespace.count_own_pods());
            }
            ranges.extend(needed.map(|needed| (namespace.as_child(), required, needed)));
        }

        for child in claims.by_child.keys() {
            let is_needed = ranges.iter().any(|(needed, ..)| needed == child);
            ensure!(is_needed, NoLeak, "{id} still has a claim for {child}");
        }
        for (child, required, needed) in ranges {
            let claim = claims.get(&child).amounts;
            let required = KEY_INDEXES.map(|key| i64::from(claims.counted[key]) * required[key]);
            ensure!(
                is_within(claim, needed),
                NoLeak,
                "{child} claims {claim:?} in {id}, and needs {needed:?}"
            );
            ensure!(
                is_within(required, claim),
                WithinClaim,
                "{child} claims {claim:?} in {id}, and has {required:?}"
            );
        }
        Ok(())
    }

    /// A budget that fits is funded. Returns the reason that the condition Ready must have.
    fn check_funding(
        &self,
        id: &AccountId,
        tenant: &AccountRecord,
    ) -> Result<&'static str, Violation> {
        let lineage = self.list_lineage(id);
        let lineage_fault = match &lineage[lineage.len() - 1].1.spec.supplier {
            Some(AccountId::Pool(_)) if lineage.len() <= MAX_LEVELS => None,
            Some(parent) if lineage.len() < MAX_LEVELS && self.get_account(parent).is_none() => {
                Some("ParentMissing")
            }
            _ => Some("ParentInvalid"),
        };
        if let Some(reason) = lineage_fault {
            ensure!(
                tenant.funding.is_cut_off,
                TrueStatus,
                "{id} has no root, and is not cut off"
            );
            return Ok(reason);
        }

        let supplier_id = tenant.spec.supplier.as_ref().unwrap();
        let supplier = self.get_account(supplier_id);
        let is_funded_above = lineage[1..].iter().all(|(_, it)| it.is_funded());
        if tenant.is_funded() {
            let restricts = |it: &AccountRecord| it.spec.restricts;
            ensure!(
                lineage.len() > 1
                    || tenant.funding.is_restricted == supplier.is_some_and(restricts),
                Funded,
                "{id} lacks the restriction of {supplier_id}"
            );
            let root = lineage[1..].last().map(|(root, _)| root.name());
            ensure!(
                !is_funded_above || tenant.stored.as_ref().unwrap().root() == root,
                TrueStatus,
                "{id} does not name {root:?} as its root"
            );
            return Ok("Ready");
        }
        let is_short = |supplier: &AccountRecord| {
            let limit = match supplier_id {
                AccountId::Pool(_) => self.survey_pool(supplier).0,
                AccountId::Tenant(_) => supplier.get_limit(),
            };
            let child = ChildId::Tenant(id.name().clone());
            !supplier.spec.warns
                && !(supplier.claims).has_room(&child, get_desired_claim(tenant), limit)
        };
        ensure!(
            !is_funded_above || supplier.is_some_and(is_short),
            Funded,
            "{id} is not funded, though {supplier_id} has room"
        );
        Ok(match supplier_id {
            AccountId::Pool(_) => "PoolShort",
            AccountId::Tenant(_) => "ParentShort",
        })
    }

    /// Returns the names of the tenant's environments that wait, each for a valid reason.
    fn check_environments(
        &self,
        id: &AccountId,
        tenant: &AccountRecord,
    ) -> Result<Vec<&str>, Violation> {
        let is_suspended = self.is_suspended(id);
        let mut waiting = Vec::new();
        for (name, namespace) in self.namespaces.iter().filter(|(_, it)| it.is_in(id)) {
            let is_configured = check_grant(namespace, id, tenant)?;
            check_limited(namespace, id, tenant)?;
            if let Some(quota) = namespace.quota.as_ref().filter(|_| namespace.is_running()) {
                ensure!(
                    quota.is_suspended == is_suspended,
                    TrueStatus,
                    "the quota of {name} should have suspended={is_suspended}"
                );
                let root = tenant.stored.as_ref().unwrap().root();
                ensure!(
                    !is_configured || !tenant.is_funded() || quota.root.as_ref() == root,
                    TrueStatus,
                    "the quota of {name} does not name {root:?} as its root"
                );
            }
            if !is_configured || is_suspended {
                waiting.push(name.as_str());
            }
        }
        Ok(waiting)
    }

    /// Whether this tenant, or one above it, has `spec.suspend`.
    pub(super) fn is_suspended(&self, id: &AccountId) -> bool {
        self.list_lineage(id).iter().any(|(_, it)| it.spec.suspends)
    }
}

/// What a tenant needs of the supplier that its spec names. A new supplier must have room for its
/// allocation too.
fn get_desired_claim(tenant: &AccountRecord) -> Amounts {
    let budget = or_zero(tenant.spec.budget);
    if tenant.funding.supplier == tenant.spec.supplier {
        return budget;
    }
    max(budget, tenant.claims.total)
}

/// What an environment needs of its tenant. One that brings a quota from another tenant needs room
/// for all of that.
fn get_desired_cost(
    namespace: &NamespaceRecord,
    id: &AccountId,
    tenant: &AccountRecord,
) -> Amounts {
    let brought = namespace
        .quota
        .as_ref()
        .filter(|_| namespace.is_running() && namespace.get_quota_paid_by(id).is_none());
    let grant = if namespace.would_break(tenant) {
        namespace.grant.unwrap_or_default()
    } else {
        tenant.resolve_grant(&namespace.ask)
    };
    let brought = brought.map(QuotaRecord::get_consumable);
    max(to_cost(grant), brought.unwrap_or_default())
}

/// Returns whether the environment's grant is in force. It must be, if it fits.
fn check_grant(
    namespace: &NamespaceRecord,
    id: &AccountId,
    tenant: &AccountRecord,
) -> Result<bool, Violation> {
    let (name, child) = (&namespace.name, namespace.as_child());
    let (grant, funding) = (tenant.resolve_grant(&namespace.ask), &tenant.funding);
    // A child that has lost its funds does not know its parent's keys, and changes no quota.
    let has_parent = matches!(tenant.spec.supplier, Some(AccountId::Tenant(_)));
    let is_frozen = has_parent && funding.supplier.is_none() && namespace.is_running();
    if is_frozen || namespace.would_break(tenant) {
        return Ok(false);
    }
    ensure!(
        (namespace.grant, namespace.ceiling) == (Some(grant), tenant.spec.ceiling),
        Funded,
        "{name} has the grant {:?} and the ceiling {:?}, and should be granted {grant:?}",
        namespace.grant,
        namespace.ceiling
    );

    let (claims, claim) = (&tenant.claims, tenant.claims.get(&child));
    let is_open = funding.supplier.is_some() && !funding.is_cut_off;
    let funded_budget = tenant.get_funded_budget().map(|it| i64::from(is_open) * it);
    let limit = KEY_INDEXES.map(|key| tenant.get_limit()[key].map(|_| funded_budget[key]));
    let has_room = claims.has_room(&child, get_desired_cost(namespace, id, tenant), limit)
        && (is_open || claims.by_child.contains_key(&child));
    // Pods past a quota are charged, and the quota may not grow into that claim.
    let quota = namespace.get_quota_paid_by(id);
    let hard = quota.filter(|_| namespace.is_running()).map(|it| it.hard);
    let overdraws = |key: usize| {
        hard.is_some_and(|hard| hard[key].is_some() && grant[key] > hard[key])
            && tenant.get_left()[key]
                .is_some_and(|left| left + claim.amounts[key] < or_zero(grant)[key])
    };
    let fits =
        (has_room && !KEY_INDEXES.into_iter().any(overdraws)) || (tenant.spec.warns && is_open);

    // An elastic quota has no extra but what is in use.
    let granted_cpus = or_zero(grant)[CPU];
    let used_cpus = namespace.pod_count.min(namespace.ceiling.unwrap_or(0));
    let is_enforced = quota.is_some_and(|quota| {
        let cpus = Some(granted_cpus)..=Some(granted_cpus.max(used_cpus));
        cpus.contains(&quota.hard[CPU])
            && quota.hard[BALANCERS..] == grant[BALANCERS..]
            && quota.enforced == quota.get_spec()
    });
    // A quota may be as large as the grant on extra alone.
    let is_configured = is_enforced
        && claim.get_base_cpus() >= granted_cpus
        && !namespace.is_pending
        && namespace.limit_range_payer.as_ref() == Some(id);
    ensure!(
        is_configured || !fits,
        Funded,
        "{name} fits in {id}, and its grant is not in force"
    );
    Ok(is_configured)
}

/// Whatever an environment waits for, each budgeted key limits it if pods can run there.
fn check_limited(
    namespace: &NamespaceRecord,
    id: &AccountId,
    tenant: &AccountRecord,
) -> Result<(), Violation> {
    let name = &namespace.name;
    if let Some(quota) = namespace.get_quota_paid_by(id)
        && namespace.is_running()
    {
        ensure!(
            tenant.get_limit()[BALANCERS].is_none() || quota.enforced[BALANCERS].is_some(),
            AlwaysLimited,
            "{name} has no limit on load balancers, which {id} budgets"
        );
    }
    ensure!(
        !namespace.is_joining || namespace.quota.iter().any(|it| it.enforced[CPU].is_some()),
        AlwaysLimited,
        "{name} waits to join {id}, and has no limit on CPUs"
    );
    Ok(())
}
