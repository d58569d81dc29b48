//! Moves an elastic environment's usage from its loans to its tenant's extra.
//!
//! A pod starts on whatever room its quota has. Raising the tenant's allocation afterwards makes
//! the loan the last to be used, so the pod keeps its room when the loan ends.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{
    account_writer::AccountWriter,
    api_client::ApiClient,
    api_reader::ApiReader,
    fund::Funder,
    in_flight::{QUIESCENCE_TIMEOUT, QuotaCondition},
    shrink::QuotaShrinker,
};
use crate::{
    cluster::Error,
    environment::Environment,
    kubernetes::ResourceList,
    snapshot::{SearchScope, Snapshot},
};

impl Snapshot<'_> {
    /// The tenant's allocation with as much of the loans' usage as the tenant has room for. `None`
    /// if that is no increase.
    pub fn size_absorption(self, environment: &Environment) -> Option<ResourceList> {
        let elastic_quota = environment.as_elastic_quota()?;
        let target = elastic_quota.get_absorption_target();
        if target.is_empty() {
            return None;
        }
        let (tenant, child) = (
            environment.tenant.as_ref()?,
            environment.namespace.as_child(),
        );
        tenant.claim(&child)?;
        let available = self.available(tenant, &child, &target, SearchScope::Reclaiming);
        let hard = elastic_quota.quota.hard.max(&target.bounded_by(&available));
        (hard != elastic_quota.quota.hard).then_some(hard)
    }
}

/// Raises elastic quotas to cover the usage on their loans.
pub struct LoanAbsorber {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) shrinker: Arc<QuotaShrinker>,
    pub(super) funder: Arc<Funder>,
}

impl LoanAbsorber {
    /// Raises the tenant's allocation to [`Snapshot::size_absorption`]. Returns whether it did.
    pub(super) async fn absorb_loan_usage(&self, name: &SmolStr) -> Result<bool, Error> {
        let is_due = self
            .api
            .with_tree(|tree| tree.size_absorption(&tree.objects.environment(name)?));
        let (Some(_), Some(admission_state)) = (is_due, self.shrinker.get_admission_state(name))
        else {
            return Ok(false);
        };
        let deadline = self.api.clock.uptime() + QUIESCENCE_TIMEOUT;
        admission_state
            .wait_for(QuotaCondition::Quiet, &*self.api.clock, deadline)
            .await;

        let Some(mut environment) = self.reader.fetch_quota_then_namespace(name).await? else {
            return Ok(false);
        };
        let tenant_id = environment.namespace.account().ok_or(Error::CONFLICT)?;
        environment.tenant = self.accounts.refresh_account(&tenant_id).await?;
        let hard = self
            .api
            .with_tree(|tree| tree.size_absorption(&environment));
        let (Some(elastic_quota), Some(hard)) = (environment.as_elastic_quota(), hard) else {
            return Ok(false);
        };
        let raised = self
            .funder
            .fund_extra(&tenant_id, elastic_quota, hard)
            .await?;
        self.api.metrics.count_resize("up");
        self.shrinker
            .await_enforcement(&admission_state, &raised)
            .await?;
        Ok(true)
    }
}
