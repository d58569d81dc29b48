//! Settle: what is enforced, then the claim.
//!
//! The claim, what is enforced and what is desired are read afresh, in this order. What is enforced
//! is stamped, so that no funding which read it earlier can land. What the child uses is counted,
//! since Kubernetes' own figure loses pods that it has just charged. Then the claim is lowered, if
//! it is still as it was read.

use std::sync::Arc;

use super::{
    AccountTransaction, QuotaChange, account_writer::AccountWriter, api_client::ApiClient,
    claimant_reader::ClaimantReader, quota_writer::QuotaWriter, usage_count::UsageCounter,
};
use crate::{
    cluster::Error,
    environment::{Claimant, cost},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, Child, ChildId, Claim},
    quota::ManagedQuota,
};

/// Lowers claims to what their children can consume.
pub struct Settler {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) claimants: Arc<ClaimantReader>,
    pub(super) usage: Arc<UsageCounter>,
    pub(super) quotas: Arc<QuotaWriter>,
}

impl Settler {
    /// Brings a claim into line with its child, and says whether it was not.
    pub async fn settle_claim(&self, account: &AccountId, id: &ChildId) -> Result<bool, Error> {
        // A hold has expired only if it had before the reads: its write might land between them and
        // a later time.
        let now = self.api.clock.now();
        let Some(read) = self.accounts.refresh_account(account).await? else {
            return Ok(false);
        };
        let Some(ledger) = read.ledger() else {
            return Ok(false);
        };
        let claim = ledger.claim(id);
        let claimant = self.claimants.fetch_claimant(id).await?;
        let mut child = claimant.as_child_of(account);

        if let Some(claim) = claim
            && read.get_uncharged_amounts(id, &child).is_none()
            && claim
                .settled(&child, now)
                .is_none_or(|settled| settled.amounts != claim.amounts)
        {
            child = self.fence_and_count(&read, id, claimant).await?;
        }

        let next = if let Some(has) = read.get_uncharged_amounts(id, &child) {
            // It is past its claim, and is charged as it is.
            let mut charged = ledger.clone();
            charged.charge(
                id,
                &read.get_base_of_observed(id, &child, &has),
                &has,
                read.stored.stamp,
            );
            charged.claim(id).cloned()
        } else {
            claim.and_then(|claim| claim.settled(&child, now))
        };
        if next.as_ref() == claim {
            return Ok(false);
        }
        self.replace_claim(Arc::clone(&read), id.clone(), next)
            .await?;
        Ok(true)
    }

    /// Fences the child, and returns it corrected by a count of what it really uses.
    async fn fence_and_count(
        &self,
        account: &Account,
        id: &ChildId,
        mut claimant: Claimant,
    ) -> Result<Child, Error> {
        self.fence_claimant(&mut claimant).await?;
        let child = claimant.as_child_of(&account.id);
        let is_leaving = child.leaving && child.desired.is_some();
        let needs_count = match (&child.enforced, id) {
            // A loan's allocation is lowered only after a count of its own.
            (Some(enforced), ChildId::Loan(_)) => enforced.proven && is_leaving,
            (Some(enforced), _) => enforced.proven,
            (None, _) => is_leaving,
        };
        let (Some(namespace), true) = (id.namespace(), needs_count) else {
            return Ok(child);
        };
        let stamped = claimant.quota().cloned();
        let counted = self
            .usage
            .count_stored_usage(namespace, stamped.as_ref())
            .await?;
        claimant.apply_count(&counted);
        let mut child = claimant.as_child_of(&account.id);
        if is_leaving {
            child.retain_usage(&cost(&counted), ResourceList::default());
        }
        // Another payer of the quota may have raised it during the count. That leaves this claim's
        // stamp alone, and the pods that it let in are not this child's to pay for.
        if let Some(stamped) = stamped
            && account.get_uncharged_amounts(id, &child).is_some()
        {
            let latest = self.api.fetch_managed::<ManagedQuota>(namespace).await?;
            if !latest.is_some_and(|it| {
                it.stamp == stamped.stamp && it.render_spec() == stamped.render_spec()
            }) {
                return Err(Error::CONFLICT);
            }
        }
        Ok(child)
    }

    /// Writes the child's claim, if that is still as it is in `read`.
    async fn replace_claim(
        &self,
        read: Arc<Account>,
        child: ChildId,
        next: Option<Claim>,
    ) -> Result<(), Error> {
        let account = read.id.clone();
        let change = move |transaction: &mut AccountTransaction| {
            let current = transaction.account();
            let is_unchanged = match read.claim(&child) {
                Some(claim) => current.claim(&child) == Some(claim),
                // A claim that is absent has no stamp, and may have come and gone: then the
                // account's stamp must do.
                None => current.ledger().is_some() && current.stored.stamp == read.stored.stamp,
            };
            if !is_unchanged || !current.has_terms_of(&read) {
                return Err(Error::CONFLICT);
            }
            transaction.edit_ledger(|ledger, stamp| {
                ledger.set(&child, next.clone().map(|next| Claim { stamp, ..next }));
            });
            Ok(())
        };
        self.accounts
            .update_account_if(&account, "settle", change)
            .await
    }

    /// Stamps what is enforced for `claimant` if it is as it was read, so that no funding that read
    /// it before can land. `claimant` gets the quota's status at that moment.
    async fn fence_claimant(&self, claimant: &mut Claimant) -> Result<(), Error> {
        if let Claimant::Tenant(tenant) = claimant {
            let funds = tenant.funds().cloned().unwrap_or_default();
            return self.accounts.set_funds(tenant, "settle", funds).await;
        }
        // A quota is funded only once it has a payer, and one without is somebody else's to write to.
        if let Some(quota) = claimant.quota().filter(|it| it.meta.payer.is_some()) {
            let stamped = self.quotas.apply(quota, QuotaChange::Fence).await?;
            claimant.set_quota(stamped);
        }
        Ok(())
    }
}
