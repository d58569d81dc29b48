//! Fund: the claim, then what is enforced.
//!
//! What is enforced is read, the claim is written, and what is enforced is raised if it still has
//! the stamp that was read. The claim is written even if it is high enough already. Then either a Settle sees
//! its new stamp and gives up, or that Settle has stamped what is enforced and the last write here
//! fails.

use std::sync::Arc;

use super::{
    QuotaChange,
    account_writer::AccountWriter,
    api_client::ApiClient,
    api_reader::ApiReader,
    claim_writer::{ClaimOutcome, ClaimWriter},
    quota_writer::QuotaWriter,
    usage_count::UsageCounter,
};
use crate::{
    cluster::{Error, RequeueReason},
    environment::{Environment, cost},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, ChildId, Funds, Growth, Part},
    plan::{ElasticQuota, Funding},
    quota::ManagedQuota,
};

/// Raises quotas and funds, each after its claim.
pub struct Funder {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) usage: Arc<UsageCounter>,
    pub(super) quotas: Arc<QuotaWriter>,
    pub(super) claims: Arc<ClaimWriter>,
}

impl Funder {
    /// Writes the extra of an environment's claim, and then its quota, as that was read before
    /// this call.
    pub(super) async fn fund_extra(
        &self,
        tenant: &AccountId,
        elastic_quota: ElasticQuota<'_>,
        hard: ResourceList,
    ) -> Result<Arc<ManagedQuota>, Error> {
        let quota = elastic_quota.quota;
        let child = ChildId::Environment(quota.meta.namespace.clone());
        let growth = Growth::extra(&child, &cost(&hard));
        let check = {
            let (in_force, growth) = (quota.hard.clone(), growth.clone());
            move |account: &Account| {
                account.claim(&child).is_some()
                    && account.find_overdraft(&in_force, &growth).is_none()
            }
        };
        let receipt = self
            .claims
            .write_claim(tenant, growth, check)
            .await?
            .into_receipt()?;
        let increase = cost(&hard).saturating_sub(&cost(&quota.hard));
        self.claims
            .confirm_backing(receipt.account(), Part::Extra, &increase)
            .await?;
        let change = QuotaChange::Fund(elastic_quota.get_resized_meta(&hard), hard, receipt);
        self.quotas.apply(quota, change).await
    }

    /// Writes an environment's claim, and then its quota, as that was read before this call. It
    /// leaves both in `environment` as they were written.
    pub async fn fund_environment(
        &self,
        environment: &mut Environment,
        funding: Funding,
    ) -> Result<(), Error> {
        let (Some(tenant), Some(mut quota)) =
            (environment.tenant.clone(), environment.quota.clone())
        else {
            return Err(Error::CONFLICT);
        };
        let namespace = Arc::clone(&environment.namespace);
        let Funding { mut claim, hard } = funding;
        let child = namespace.as_child();

        let (mut in_force, mut whole) = (ResourceList::default(), cost(&hard));
        if namespace.is_running() && quota.meta.payer == namespace.tenant {
            in_force = quota.hard.clone();
        } else if namespace.is_running() {
            // A takeover frees the old tenant's claim, so like Settle it must not believe the
            // quota's own count.
            let verified = self.usage.verify_usage(&quota).await?;
            if !verified.has_revision_of(&quota) {
                return Err(Error::CONFLICT);
            }
            let brought = cost(&verified.consumable());
            // A manual edit whose override is removed again leaves the fencing token as it was, and
            // would raise what the new tenant takes over.
            quota = Arc::new(verified.without_fencing_token());
            match namespace.elastic() {
                Some(_) => whole = brought,
                None => claim = claim.max(&brought),
            }
        }
        let check = {
            let (assumed, growth) = (Arc::clone(&tenant), Growth::base(&child, &hard));
            let in_force = in_force.clone();
            let kept_extra = whole.filter(|key, amount| amount > claim.amount(key));
            move |account: &Account| {
                let has_its_extra = kept_extra.is_empty()
                    || account
                        .ledger()
                        .is_some_and(|it| it.covers_as(Part::Extra, &growth.child, &kept_extra));
                // Under other terms, `hard` might lack a budgeted key, and so leave it unlimited.
                account.has_terms_of(&assumed)
                    && has_its_extra
                    && account.find_overdraft(&in_force, &growth).is_none()
            }
        };
        let claimed = self
            .claims
            .write_claim(&tenant.id, Growth::base(&child, &claim), check)
            .await?;
        let receipt = claimed.into_receipt()?;
        let increase = cost(&hard).saturating_sub(&cost(&in_force));
        self.claims
            .confirm_backing(receipt.account(), Part::Base, &increase)
            .await?;
        environment.tenant = Some(Arc::clone(receipt.account()));
        let change = QuotaChange::Fund(environment.build_meta(quota.meta.version), hard, receipt);
        environment.quota = Some(self.quotas.apply(&quota, change).await?);
        Ok(())
    }

    /// Writes a tenant's claim in each supplier, and then its funds, as those were read before this
    /// call.
    ///
    /// Its line of parents is read after its own spec. So of two edits that make a cycle together,
    /// the later is never funded.
    pub async fn fund_tenant(&self, tenant: &Account) -> Result<(), Error> {
        let lineage = self.reader.fetch_lineage(tenant).await?;
        let is_paid_by = |parent: &Arc<Account>| tenant.is_paid_by(&parent.id);
        // One of those above may still be paid by this very tenant.
        let is_too_soon = !lineage.ancestors.first().is_some_and(is_paid_by)
            && lineage.ancestors.iter().any(|it| it.is_leaving_parent());
        if lineage.fault.is_some() || is_too_soon {
            return Err(RequeueReason::ParentCycle.into());
        }
        let mut suppliers = Vec::new();
        for source in tenant.desired_sources() {
            let id = ChildId::Tenant(tenant.name().clone());
            let child = tenant.as_child_of(&source.account);
            let amounts = child.desired.unwrap_or_default();
            let growth = Growth::base(&id, &amounts);
            match self
                .claims
                .write_claim(&source.account, growth, |_| true)
                .await?
            {
                ClaimOutcome::Written(receipt) => {
                    let supplier = Arc::clone(receipt.account());
                    let has = child.enforced.map(|it| it.promised).unwrap_or_default();
                    self.claims
                        .confirm_backing(&supplier, Part::Base, &amounts.saturating_sub(&has))
                        .await?;
                    suppliers.push(supplier);
                }
                ClaimOutcome::Declined(reason) => return Err(reason.into()),
                ClaimOutcome::NoPool => {}
            }
        }
        self.accounts
            .set_funds(tenant, "fund", tenant.desired_funds(&suppliers))
            .await
    }

    /// Makes the cluster's devices and its suppliers' restricted keys 0 for a tenant that does not
    /// budget them, and says whether any was new to it. That takes nothing from a supplier, so it
    /// does not wait for one.
    pub async fn restrict_keys(&self, tenant: &AccountId) -> Result<bool, Error> {
        let Some(tenant) = self.api.fetch_account(tenant).await? else {
            return Ok(false);
        };
        let Some(funds) = self.api.cache.read().restricted_funds(&tenant) else {
            return Ok(false);
        };
        self.accounts.set_funds(&tenant, "fund", funds).await?;
        Ok(true)
    }

    /// Stops a tenant from giving out more if its line of parents reaches no pool, and says whether
    /// it did.
    pub async fn cut_off(&self, id: &AccountId) -> Result<bool, Error> {
        let Some(tenant) = self.api.fetch_account(id).await? else {
            return Ok(false);
        };
        if tenant.is_cut_off() || self.reader.fetch_lineage(&tenant).await?.fault.is_none() {
            return Ok(false);
        }
        let funds = Funds {
            cut_off: true,
            ..tenant.funds().cloned().unwrap_or_default()
        };
        self.accounts.set_funds(&tenant, "fund", funds).await?;
        Ok(true)
    }
}
