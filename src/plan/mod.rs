//! An environment's state, and the one thing that the controller should do for it next.
//!
//! Both come from the same look at the same objects, so what is reported never disagrees with what
//! is done.

mod amendment;
mod cap;
mod constraints;
mod extra;
mod lending;
mod loan_status;
mod quota;
mod status;
#[cfg(test)]
mod tests;
mod trial;

pub use amendment::Spec;
pub use constraints::Constraints;
pub use extra::ElasticQuota;
pub use lending::{LoanPlanner, LoanStep, OpenLoan};
pub use loan_status::LoanFacts;

use crate::{
    admission::{EnvironmentState, recompute_grant},
    environment::{Environment, cost},
    grant::Grant,
    input::quoted,
    kubernetes::{LimitRange, ResourceList},
    ledger::Account,
    quota::ManagedObjectMeta,
};

/// One write for an environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Store the grant that the tenant's terms now give.
    Regrant(Grant),
    /// Create the quota, or take over the one that is there, with no keys.
    Open,
    /// Set the quota of a joining namespace to its cap. That quota is not in force.
    Cap(ResourceList),
    /// Set the LimitRange of a joining namespace to this, which has the defaults that its cap needs.
    WriteCapLimits(LimitRange),
    /// Lower the quota to this, under its present payer. That needs no funds.
    Lower(ResourceList),
    /// Raise the claim if need be, then set the quota.
    Fund(Funding),
    /// Set the LimitRange to the grant.
    WriteLimits,
    /// Bring the namespace's UID and the tenant's root up to date on the `allot` objects.
    Mark,
    /// Remove the pending label, after [`Environment::proof`] if that is due.
    Ungate,
    /// Delete the quota.
    DeleteQuota,
    /// Delete the LimitRange.
    DeleteLimits,
}

/// The amounts of a [`Step::Fund`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Funding {
    /// What the base of the claim must cover. Any more in `hard` is extra that it has already.
    pub claim: ResourceList,
    /// The quota's new `spec.hard`.
    pub hard: ResourceList,
}

impl Funding {
    fn of(hard: ResourceList) -> Self {
        Self {
            claim: cost(&hard),
            hard,
        }
    }
}

/// What [`Environment::plan`] finds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Its state; `None` if it is no environment, or is being deleted.
    pub state: Option<EnvironmentState>,
    /// What to do next.
    pub step: Option<Step>,
    /// The claim that it needs and lacks. Its tenant raises such claims, oldest first.
    pub wants: Option<ResourceList>,
    /// The grant that is held back, and is to be tried again.
    pub held_back: Option<Grant>,
}

impl Plan {
    fn idle(state: EnvironmentState) -> Self {
        Self {
            state: Some(state),
            ..Self::default()
        }
    }

    fn with_step(step: Step) -> Self {
        Self {
            step: Some(step),
            ..Self::idle(EnvironmentState::Configuring)
        }
    }
}

impl Environment {
    /// Looks at the environment.
    pub fn plan(&self) -> Plan {
        if self.namespace.tenant.is_none() {
            return Plan {
                step: self.plan_release(),
                ..Plan::default()
            };
        }
        if self.namespace.deleting {
            return Plan::default();
        }
        let mut plan = self.plan_in_tenant();
        let is_unmarked = self
            .iter_meta()
            .any(|meta| self.get_corrected_meta(meta).is_some());
        if plan.step.is_none() && self.namespace.is_running() && is_unmarked {
            plan.step = Some(Step::Mark);
        }
        plan
    }

    /// Its state, for those who do not write its objects: a refused write is known from what was
    /// published.
    pub fn state(&self) -> Option<EnvironmentState> {
        self.state_by(&self.plan())
    }

    /// [`Self::state`], for one who has the plan already.
    pub fn state_by(&self, plan: &Plan) -> Option<EnvironmentState> {
        if let (Some(_), Some(status)) = (&plan.step, &self.namespace.status) {
            let refused = EnvironmentState::WriteRefused(status.message.clone());
            if status.reason == refused.reason() {
                return Some(refused);
            }
        }
        plan.state.clone()
    }

    /// The funding that must come before [`Step::Ungate`], unless the stamps show that the quota
    /// was funded from this very claim. A quota that merely looks right may be restored, with a
    /// Settle or a delete of it still in flight.
    ///
    /// Whoever has just funded it needs no stamps. Slow replicas that each waited for them to match
    /// could overwrite one another's for ever.
    pub fn get_verifying_step(&self) -> Option<Step> {
        let quota = self.quota.as_ref()?;
        match self.tenant.as_ref()?.claim(&self.namespace.as_child()) {
            Some(claim) if quota.stamp == Some(claim.stamp) => None,
            _ => Some(Step::Fund(Funding::of(quota.hard.clone()))),
        }
    }

    /// What is left to remove from a namespace that is no environment.
    fn plan_release(&self) -> Option<Step> {
        if self
            .quota
            .as_ref()
            .is_some_and(|quota| quota.meta.is_written_for(&self.namespace))
        {
            Some(Step::DeleteQuota)
        } else if self
            .limits
            .as_ref()
            .is_some_and(|limits| limits.meta.is_written_for(&self.namespace))
        {
            Some(Step::DeleteLimits)
        } else {
            None
        }
    }

    fn plan_in_tenant(&self) -> Plan {
        let Some(tenant) = &self.tenant else {
            return Plan::idle(EnvironmentState::TenantMissing);
        };
        let Some(terms) = tenant.tenant_terms() else {
            return Plan::idle(EnvironmentState::TenantInvalid);
        };
        if tenant.ledger().is_none() {
            return Plan::idle(EnvironmentState::Configuring);
        }
        // A child that has lost its status learns its parent's keys again as it is funded. A grant
        // without them would lift them from the quota.
        if tenant.parent().is_some() && !tenant.has_sources() && self.namespace.is_running() {
            return Plan::idle(match tenant.get_funding_failure() {
                Some(cause) => EnvironmentState::Unfunded(cause),
                None => EnvironmentState::Configuring,
            });
        }

        let stored = self.namespace.grant.as_ref();
        let regrant = recompute_grant(terms, &self.namespace);
        let is_joining = self.namespace.is_joining();
        if let Some((desired, message)) = regrant.get_deferred_grant(&self.namespace)
            && (!is_joining || stored == Some(desired))
        {
            // The stored grant is kept up, unless that is the one which is held back.
            let kept = if stored == Some(desired) {
                None
            } else {
                stored
            };
            return Plan {
                step: self.plan_kept_grant(tenant, kept),
                wants: Some(cost(&desired.quota))
                    .filter(|it| is_joining && !tenant.covers(&self.namespace.as_child(), it)),
                held_back: Some(desired.clone()),
                ..Plan::idle(EnvironmentState::WouldBreak(message.to_owned()))
            };
        }
        match (regrant.grant, regrant.fault, stored) {
            (Some(grant), _, _) => Plan::with_step(Step::Regrant(grant)),
            // The label was changed behind the webhook's back.
            (None, None, Some(grant))
                if grant.elastic.is_some() != self.namespace.has_elastic_label =>
            {
                Plan::with_step(Step::Regrant(grant.clone()))
            }
            (None, None, Some(grant)) => self.plan_enforcement(tenant, grant),
            (None, state, _) => Plan {
                state,
                step: self.plan_kept_grant(tenant, stored),
                ..Plan::default()
            },
        }
    }

    /// A grant that the terms no longer give is kept up as far as it is paid for, and gets nothing
    /// more. Budgeted keys that it lacks are held to the namespace's cap.
    fn plan_kept_grant(&self, tenant: &Account, kept: Option<&Grant>) -> Option<Step> {
        if self.namespace.is_joining() {
            return self.cap_joining(tenant);
        }
        if let Some(quota) = &self.quota
            && self.namespace.is_running()
            && quota.meta.overridden.is_none()
        {
            let capped = self.apply_cap(tenant, &quota.hard);
            if capped != quota.hard {
                return Some(Step::Lower(capped));
            }
        }
        let kept = kept?;
        self.plan_enforcement(
            tenant,
            &Grant {
                quota: self.apply_cap(tenant, &kept.quota),
                ..kept.clone()
            },
        )
        .step
    }

    /// What it takes to put the grant in force: the quota, then the LimitRange, then the gate.
    fn plan_enforcement(&self, tenant: &Account, grant: &Grant) -> Plan {
        let quota_override = self
            .quota
            .as_ref()
            .and_then(|quota| self.get_override_reason(&quota.meta));
        let limits_override = self
            .limits
            .as_ref()
            .and_then(|limits| self.get_override_reason(&limits.meta));

        // A quota on cpu or memory rejects pods that state none. Where those may run, they get
        // their defaults first.
        if self.namespace.is_joining()
            && !grant.limit_range.is_empty()
            && !self.has_limit_range_of(grant)
            && tenant.covers(&self.namespace.as_child(), &cost(&grant.quota))
        {
            return Plan::with_step(Step::WriteLimits);
        }
        if quota_override.is_none()
            && let Some(plan) = self.plan_quota(tenant, &self.with_extra(tenant, grant))
        {
            return plan;
        }
        if limits_override.is_none() && !self.has_limit_range_of(grant) {
            return Plan::with_step(if grant.limit_range.is_empty() {
                Step::DeleteLimits
            } else {
                Step::WriteLimits
            });
        }
        if let Some(reason) = quota_override.or(limits_override) {
            return Plan::idle(EnvironmentState::Overridden(quoted(reason)));
        }
        match &self.quota {
            Some(quota) if !quota.is_enforced() => Plan::idle(EnvironmentState::Configuring),
            // Allocations in a pending namespace prove nothing either, and end first.
            Some(quota) if self.namespace.pending.is_some() && !quota.loans.is_empty() => {
                Plan::idle(EnvironmentState::Configuring)
            }
            _ if self.namespace.pending.is_some() => Plan::with_step(Step::Ungate),
            Some(quota) if let Some(by) = &quota.suspended_by => {
                Plan::idle(EnvironmentState::Suspended(by.clone()))
            }
            _ => Plan::idle(EnvironmentState::Configured),
        }
    }

    /// The reason for a hand edit. In a pending namespace the guard has not vouched for one.
    fn get_override_reason<'a>(&self, meta: &'a ManagedObjectMeta) -> Option<&'a str> {
        if self.namespace.is_running() {
            meta.overridden.as_deref()
        } else {
            None
        }
    }

    fn has_limit_range_of(&self, grant: &Grant) -> bool {
        let Some(limits) = &self.limits else {
            return grant.limit_range.is_empty();
        };
        let Some(items) = &limits.items else {
            return false;
        };
        !grant.limit_range.is_empty()
            && grant.limit_range.is_stored_as(items, &limits.meta)
            && limits.meta.payer == self.namespace.tenant
            && limits.meta.overridden.is_none()
    }
}
