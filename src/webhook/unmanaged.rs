//! Reviews of the ResourceQuotas and LimitRanges that users create in an environment.

use std::sync::Arc;

use super::{
    constraints::ConstraintsReader,
    fail_open::{CheckError, SubmittedObject, check_or_admit},
    review::{Review, ReviewResponse},
};
use crate::{
    admission::{
        Findings, Verb,
        unmanaged::{PayingTenant, UnmanagedLimitRange, UnmanagedQuota},
    },
    api::MANAGED_NAME,
    cluster::Deadline,
    ledger::Account,
    plan::Constraints,
    protocol::Context,
};

/// Handles the ResourceQuotas and LimitRanges that Allotment does not manage. Fails open.
pub(super) struct UnmanagedHandler {
    pub context: Arc<Context>,
    pub constraints: Arc<ConstraintsReader>,
}

impl UnmanagedHandler {
    pub(super) async fn validate_quota(
        &self,
        review: &Review<'_>,
        deadline: Deadline,
    ) -> ReviewResponse {
        let check = |change| self.check_quota(review, change);
        check_or_admit(&*self.context.clock, review, deadline, check).await
    }

    pub(super) async fn validate_limit_range(
        &self,
        review: &Review<'_>,
        deadline: Deadline,
    ) -> ReviewResponse {
        let check = |change| self.check_limit_range(change);
        check_or_admit(&*self.context.clock, review, deadline, check).await
    }

    async fn check_quota(
        &self,
        review: &Review<'_>,
        change: SubmittedObject,
    ) -> Result<Findings, CheckError> {
        let (new, old) = (
            UnmanagedQuota::parse(&change.new)?,
            change.old.and_then(|old| UnmanagedQuota::parse(&old).ok()),
        );
        let judge = |constraints: &Constraints, tenant: &Account, may_see_budget: bool| {
            let (terms, grant) = (constraints.terms()?, constraints.grant()?);
            let left = terms
                .budget
                .minus(&tenant.allocated())
                .filter(|key, _| may_see_budget && terms.budget.contains(key));
            let payer = PayingTenant {
                tenant: tenant.name(),
                left: &left,
                shortage_policy: terms.shortage_policy,
            };
            // Beside an elastic quota, one's own is a ceiling of one's own.
            Some(new.evaluate(
                old.as_ref(),
                &grant.with_lent(&constraints.lent()).reach(),
                payer,
            ))
        };

        let cached = self.constraints.get_cached_constraints(&change.namespace);
        let cached = cached.and_then(|constraints| {
            judge(
                &constraints,
                constraints.environment.tenant.as_deref()?,
                true,
            )
        });
        if new.name == MANAGED_NAME || cached.is_some_and(|findings| findings.is_empty()) {
            return Ok(Findings::default());
        }
        let Some(constraints) = self
            .constraints
            .fetch_constraints(&change.namespace)
            .await?
        else {
            return Ok(Findings::default());
        };
        let Some(tenant) = &constraints.environment.tenant else {
            return Ok(Findings::default());
        };
        // Even a bare refusal would let dry runs find what the tenant has left. Such a quota only
        // tightens, so it can pass.
        if !self
            .context
            .cluster
            .allows(&review.user_info, Verb::Use, &tenant.id)
            .await?
        {
            return Ok(judge(&constraints, tenant, false).unwrap_or_default());
        }
        // A sibling that was shrunk one line earlier has yet to give its claim back, and counts as
        // if it had.
        let projection = self.context.projector.project_account(tenant).await?;
        Ok(judge(&constraints, &projection.firm, true).unwrap_or_default())
    }

    async fn check_limit_range(&self, change: SubmittedObject) -> Result<Findings, CheckError> {
        let new = UnmanagedLimitRange::parse(&change.new)?;
        let old = change
            .old
            .and_then(|old| UnmanagedLimitRange::parse(&old).ok());
        if new.name == MANAGED_NAME {
            return Ok(Findings::default());
        }
        let constraints = self
            .constraints
            .fetch_constraints(&change.namespace)
            .await?;
        let Some(grant) = constraints.and_then(|constraints| constraints.grant()) else {
            return Ok(Findings::default());
        };
        let contents = self
            .context
            .api
            .fetch_contents(&change.namespace, None)
            .await?;
        Ok(new.evaluate(old.as_ref(), &grant, &contents))
    }
}
