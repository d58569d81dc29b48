//! How large an elastic quota should be: when pods wait for room, when room is idle, and otherwise.

use std::sync::Arc;

use super::Spec;
use crate::{
    environment::{Environment, ManagementState},
    grant::{Elastic, Grant},
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, AccountId, ChildId},
    quantity::Quantity,
    quota::{ManagedObjectMeta, ManagedQuota},
};

/// An elastic quota that is in force, and Allotment's to move.
#[derive(Clone, Copy, Debug)]
pub struct ElasticQuota<'a> {
    /// The grant.
    pub grant: &'a Grant,
    /// Its elastic part.
    pub elastic: &'a Elastic,
    /// The quota.
    pub quota: &'a Arc<ManagedQuota>,
    tenant: Option<&'a Account>,
}

impl Environment {
    /// `None` for a fixed environment, and for one whose quota is on the way or edited by hand.
    pub fn as_elastic_quota(&self) -> Option<ElasticQuota<'_>> {
        self.as_elastic_quota_under(self.namespace.grant.as_ref()?)
    }

    fn as_elastic_quota_under<'a>(&'a self, grant: &'a Grant) -> Option<ElasticQuota<'a>> {
        let elastic = grant.elastic.as_deref()?;
        if self.management_state()? != ManagementState::Managed {
            return None;
        }
        Some(ElasticQuota {
            grant,
            elastic,
            quota: self.quota.as_ref()?,
            tenant: self.tenant.as_deref(),
        })
    }

    /// The grant with the extra that the quota is to keep. That includes what is in use and paid
    /// for, so that those pods can come back while Allotment is down.
    pub(super) fn with_extra(&self, tenant: &Account, grant: &Grant) -> Grant {
        let Some(elastic_quota) = self.as_elastic_quota_under(grant) else {
            return grant.clone();
        };
        let mut kept = elastic_quota.elastic.part_of(&elastic_quota.quota.hard);
        // Past the budget, a claim may be what was charged as it was found.
        if !tenant.is_overdrawn() && tenant.borrowed().is_empty() {
            kept = kept.max(&self.limit_to_claim(tenant, &elastic_quota.get_own_usage()));
        }
        Grant {
            quota: grant
                .quota
                .max(&kept.bounded_by(&elastic_quota.get_ceiling())),
            ..grant.clone()
        }
    }
}

impl ElasticQuota<'_> {
    /// The usage of the elastic keys that is charged to the tenant. All amounts here leave loans out.
    pub fn get_own_usage(&self) -> ResourceList {
        self.to_elastic_demand(&self.quota.own_usage())
    }

    /// The most that it may grow to beside its loans.
    pub fn get_ceiling(&self) -> ResourceList {
        self.get_ceiling_beside(&self.quota.lent())
    }

    /// The most that it may grow to beside loans of `lent`. A loan displaces neither the grant nor
    /// extra that is in use.
    pub(super) fn get_ceiling_beside(&self, lent: &ResourceList) -> ResourceList {
        let max = &self.elastic.max;
        if lent.is_empty() {
            return max.clone();
        }
        max.minus(lent)
            .max(&self.get_retained_amounts())
            .filter(|key, _| max.contains(key))
    }

    /// The grant, and the extra within `max` that is in use.
    fn get_retained_amounts(&self) -> ResourceList {
        let in_use = self.get_own_usage().min(&self.quota.hard);
        self.grant.quota.max(&in_use.bounded_by(&self.elastic.max))
    }

    /// By how much loans of `lent` would take the quota above `max`, because of extra that is in
    /// use. Admission has checked the loans against `max` beside the grant.
    pub(super) fn get_loan_excess(&self, lent: &ResourceList) -> ResourceList {
        let (max, retained) = (&self.elastic.max, self.get_retained_amounts());
        let bound = max.max(&self.grant.quota.plus(lent));
        let excess = retained.plus(lent).saturating_sub(&bound);
        excess.filter(|key, _| max.contains(key))
    }

    /// The keys in which loans pay for usage that the tenant's extra should, each with the tenant's
    /// allocation that would cover it. The tenant's own active loans keep their usage, since the
    /// tenant is charged for those in full.
    pub fn get_absorption_target(&self) -> ResourceList {
        let quota = self.quota;
        if quota.loans.is_empty() {
            return ResourceList::default();
        }
        let payer = quota.meta.payer.clone().map(AccountId::Tenant);
        let own_loans = quota
            .loans
            .iter()
            .filter(|it| Some(&it.lender) == payer.as_ref());
        let usage = own_loans.fold(self.to_elastic_demand(&quota.used), |usage, it| {
            usage.saturating_sub(&it.lent)
        });
        let target = usage.min(&quota.hard.plus(&quota.owed()));
        target
            .bounded_by(&self.get_ceiling())
            .filter(|key, amount| amount > quota.hard.amount(key))
    }

    /// The part of a cost that the quota would grow for.
    pub fn to_elastic_demand(&self, cost: &ResourceList) -> ResourceList {
        let cost = self.elastic.part_of(&cost.with_extended_limits());
        cost.filter(|key, amount| !amount.is_zero() && self.quota.hard.contains(key))
    }

    /// What would be in use once this demand is, in its keys. Kubernetes checks no other.
    pub fn get_required_amounts(&self, demand: &ResourceList) -> ResourceList {
        let all = demand.plus(&self.to_elastic_demand(&self.quota.used));
        all.saturating_sub(&self.quota.lent())
            .filter(|key, _| demand.contains(key))
    }

    /// The part of a need that the quota lacks, and that is above these bounds.
    pub fn filter_above_bounds(&self, need: &ResourceList, bounds: &ResourceList) -> ResourceList {
        need.filter(|key, amount| {
            amount > self.quota.hard.amount(key)
                && bounds.get(key).is_some_and(|most| amount > most)
        })
    }

    /// `spec.hard` with room for `demand` and, so that a burst costs few writes, some to spare.
    ///
    /// `plenty` is what the environment could have in all without taking from anyone. The spare is
    /// at most half of what the demand leaves of that, so the last of a budget goes out exactly.
    pub fn size_raise(&self, demand: &ResourceList, plenty: &ResourceList) -> ResourceList {
        let need = self.get_required_amounts(demand);
        let with_spare = |(key, needed): (&ResourceName, Quantity)| {
            let times = |count| demand.amount(key).saturating_mul(count);
            let leaves_as_much = |spare: &Quantity| {
                let twice = needed.saturating_add(spare.saturating_mul(2));
                plenty.get(key).is_none_or(|plenty| twice <= plenty)
            };
            let spares = [needed, times(4).min(needed), times(2).min(needed), times(1)];
            let spare = spares.into_iter().find(leaves_as_much).unwrap_or_default();
            (key.clone(), needed.saturating_add(spare))
        };
        let sized: ResourceList = need.iter().map(with_spare).collect();
        let sized = sized.bounded_by(&self.get_ceiling());
        // Requests are of no use past their limits, nor is either side of an extended resource.
        let paired = |(key, amount): (&ResourceName, Quantity)| {
            let other_side = key.partner().and_then(|partner| sized.get(&partner));
            match other_side {
                Some(other) if key.is_extended() || !key.is_limit() => {
                    (key.clone(), amount.min(other.max(need.amount(key))))
                }
                _ => (key.clone(), amount),
            }
        };
        self.quota.hard.max(&sized.iter().map(paired).collect())
    }

    /// `spec.hard` without the extra that is neither in use nor to be kept.
    pub fn size_shrink(&self, keep: &ResourceList) -> ResourceList {
        self.shrink_to(&self.get_own_usage().max(keep))
    }

    /// The marks for a quota of `hard`. What another webhook had added to it stays accepted.
    pub fn get_resized_meta(&self, hard: &ResourceList) -> ManagedObjectMeta {
        let mut meta = self.quota.meta.clone();
        if meta.amended.is_some() {
            let ours = self.grant.quota.plus(&self.grant.extra_in(hard));
            meta.amended = Some(ours.compute_amendment(hard).into());
        }
        meta
    }

    /// The grant, as far as it is funded.
    fn get_funded_grant(&self) -> ResourceList {
        let child = ChildId::Environment(self.quota.meta.namespace.clone());
        let Some((budget, claim)) = self
            .tenant
            .and_then(|it| Some((it.budget()?, it.claim(&child)?)))
        else {
            return self.grant.quota.clone();
        };
        self.grant
            .quota
            .bounded_by(&claim.base().with_defaults(&budget.times(0)))
    }

    /// `spec.hard` with each elastic key cut to these amounts, and never below the grant.
    pub fn shrink_to(&self, amounts: &ResourceList) -> ResourceList {
        let floor = self.elastic.part_of(&self.get_funded_grant().max(amounts));
        self.quota.hard.bounded_by(&floor)
    }
}
