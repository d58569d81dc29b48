//! What it takes to make an environment's quota equal to its grant, and paid for.

use super::{Funding, Plan, Spec, Step};
use crate::{
    admission::EnvironmentState,
    environment::{Environment, ManagementState, cost},
    grant::Grant,
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, Fit, Growth, Part},
    quantity::Quantity,
    quota::ManagedQuota,
};

impl Environment {
    /// `None` if the quota is right.
    pub(super) fn plan_quota(&self, tenant: &Account, grant: &Grant) -> Option<Plan> {
        let desired = self.as_child_of(&tenant.id).desired?;
        // What an elastic environment brings from another tenant may be extra.
        let base = match &self.namespace.grant {
            Some(stored) if stored.elastic.is_some() => cost(&stored.quota),
            _ => desired.clone(),
        };
        let child = self.namespace.as_child();
        let is_covered = tenant.covers(&child, &base)
            && tenant.ledger()?.covers_as(Part::Extra, &child, &desired);
        let waiting_for = |amounts: &ResourceList, step| Plan {
            step,
            wants: Some(amounts.clone()),
            ..Plan::idle(self.get_unfunded_state(tenant, amounts))
        };
        let waiting = |step| waiting_for(&desired, step);

        if !is_covered && self.namespace.is_joining() {
            return Some(waiting(self.cap_joining(tenant)));
        }
        let Some(quota) = &self.quota else {
            return Some(if is_covered || self.namespace.is_running() {
                Plan::with_step(Step::Open)
            } else {
                waiting(None)
            });
        };
        let state = self.management_state()?;
        let is_foreign = self.namespace.is_running()
            && matches!(
                state,
                ManagementState::ForeignPayer | ManagementState::Unowned
            );
        let first = match state {
            ManagementState::Invalid => return Some(Plan::with_step(Step::DeleteQuota)),
            ManagementState::Deleting | ManagementState::Overridden => return None,
            _ if is_foreign => self.prepare_takeover(tenant, quota, grant, is_covered),
            ManagementState::Managed if !is_covered => {
                Some(waiting(self.add_missing_keys(tenant, quota, grant)))
            }
            ManagementState::Managed => tenant
                .find_overdraft(
                    &quota.hard,
                    &Growth::base(&self.namespace.as_child(), &grant.quota),
                )
                .map(|shortage| Plan {
                    step: self.add_missing_keys(tenant, quota, grant),
                    ..Plan::idle(EnvironmentState::BudgetShort(shortage))
                }),
            _ => self.clamp_unverified_quota(tenant, quota, is_covered),
        };
        if first.is_some() {
            return first;
        }
        // With a claim for its grant, a quota that moves can shrink to that first.
        if is_foreign && !tenant.covers(&child, &cost(&grant.quota)) {
            return Some(waiting_for(&cost(&grant.quota), None));
        }
        if !is_covered {
            return Some(waiting(None));
        }
        if quota.meta.payer == self.namespace.tenant
            && grant.quota.is_stored_as(&quota.hard, &quota.meta)
            && quota.meta.overridden.is_none()
        {
            return None;
        }
        Some(Plan::with_step(Step::Fund(Funding {
            claim: base,
            hard: grant.quota.clone(),
        })))
    }

    /// Takes from a pending namespace's quota whatever is not paid for.
    fn clamp_unverified_quota(
        &self,
        tenant: &Account,
        quota: &ManagedQuota,
        is_covered: bool,
    ) -> Option<Plan> {
        let is_ours = quota.meta.payer == self.namespace.tenant;
        if quota.meta.payer.is_none() || !(is_covered || is_ours) {
            return Some(Plan::with_step(Step::Open));
        }
        // Lowered and not emptied: if a rebuild took its claim, the removal of the pending label
        // may yet land.
        let paid_for = self.limit_to_claim(tenant, &quota.hard);
        if !is_covered && (paid_for != quota.hard || quota.meta.overridden.is_some()) {
            return Some(Plan::with_step(Step::Lower(paid_for)));
        }
        None
    }

    /// Shrinking first lets an environment move to a tenant that has room for its new grant, but
    /// not its old.
    fn prepare_takeover(
        &self,
        tenant: &Account,
        quota: &ManagedQuota,
        grant: &Grant,
        is_covered: bool,
    ) -> Option<Plan> {
        let may_shrink = tenant.covers(&self.namespace.as_child(), &cost(&grant.quota));
        let lower = |(key, hard): (&ResourceName, Quantity)| {
            (
                key.clone(),
                grant.quota.get(key).map_or(hard, |it| it.min(hard)),
            )
        };
        let hard = if may_shrink {
            quota.hard.iter().map(lower).collect()
        } else {
            quota.hard.clone()
        };
        if quota.meta.payer.is_none() || hard != quota.hard {
            return Some(Plan::with_step(Step::Lower(hard)));
        }
        if may_shrink && !is_covered && !quota.is_enforced() {
            return Some(Plan::idle(EnvironmentState::Configuring));
        }
        None
    }

    /// An environment that waits keeps its quota, but a budgeted key that this lacks would be
    /// unlimited. It gets each such key as granted if that fits, and else as far as its claim goes.
    fn add_missing_keys(
        &self,
        tenant: &Account,
        quota: &ManagedQuota,
        grant: &Grant,
    ) -> Option<Step> {
        let (child, budget) = (self.namespace.as_child(), tenant.budget()?);
        let has_gaps = grant
            .quota
            .names()
            .any(|key| budget.contains(key) && !quota.hard.contains(key));
        if !has_gaps || tenant.claim(&child).is_none() {
            return None;
        }
        let choices = [
            quota.hard.with_defaults(&grant.quota),
            quota
                .hard
                .with_defaults(&self.limit_to_claim(tenant, &grant.quota)),
        ];
        let extra = tenant.claim(&child)?.extra.clone();
        let funding = |hard: ResourceList| Funding {
            claim: cost(&hard).saturating_sub(&extra),
            hard,
        };
        choices
            .into_iter()
            .map(funding)
            .find(|funding| tenant.allows_claim(&child, &funding.claim))
            .map(Step::Fund)
    }

    /// The amounts, with each budgeted key cut to the environment's claim.
    pub(super) fn limit_to_claim(&self, tenant: &Account, amounts: &ResourceList) -> ResourceList {
        let claimed = tenant
            .claim(&self.namespace.as_child())
            .map(|claim| claim.amounts.clone())
            .unwrap_or_default();
        let cut = |(key, amount): (&ResourceName, Quantity)| {
            let is_budgeted = tenant.budget().is_some_and(|budget| budget.contains(key));
            (
                key.clone(),
                if is_budgeted {
                    amount.min(claimed.amount(key))
                } else {
                    amount
                },
            )
        };
        amounts.iter().map(cut).collect()
    }

    fn get_unfunded_state(&self, tenant: &Account, desired: &ResourceList) -> EnvironmentState {
        match tenant.check_fit(&self.namespace.as_child(), desired) {
            Fit::Fits | Fit::Tolerated(_) => EnvironmentState::Configuring,
            Fit::Closed if tenant.is_catching_up() => EnvironmentState::Configuring,
            Fit::Short(shortage) => EnvironmentState::BudgetShort(shortage),
            Fit::Full(full) => EnvironmentState::TenantFull(full),
            Fit::Closed => EnvironmentState::Unfunded(tenant.get_closure_cause()),
        }
    }
}
