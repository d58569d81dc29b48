//! Rebuild: an account with no ledger, or with a newly budgeted key, counts its children before it
//! admits any growth. And the like for children that wait: they get claims as room frees.

use std::sync::Arc;

use super::{
    AccountTransaction, ClaimantEntry,
    account_writer::AccountWriter,
    api_client::ApiClient,
    api_reader::ApiReader,
    claim_writer::{ClaimOutcome, ClaimWriter},
    claimant_reader::ClaimantReader,
};
use crate::{
    cluster::{Error, RequeueReason},
    environment::cost,
    kubernetes::ResourceList,
    ledger::{Account, AccountId, ChildId, Growth, LineageFault},
};

/// Restores lost ledgers, and raises the claims of children that wait.
pub struct Rebuilder {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) claimants: Arc<ClaimantReader>,
    pub(super) claims: Arc<ClaimWriter>,
}

impl Rebuilder {
    /// Counts the account's children if it has to, and says whether it had.
    pub async fn rebuild_ledger(&self, id: &AccountId) -> Result<bool, Error> {
        let Some(read) = self.accounts.refresh_account(id).await? else {
            return Ok(false);
        };
        if read.ledger().is_some() {
            return Ok(false);
        }
        let tenants = self.reader.list_child_tenants(&read).await?;
        if self.awaits_children(&read, &tenants).await? {
            return Err(RequeueReason::LedgerRebuilding.into());
        }
        let mut census = self.claimants.list_claimants_with(&read, &tenants).await?;
        for member in census
            .iter_mut()
            .filter(|member| member.child.leaving && member.was_funded)
        {
            // A namespace that is being deleted may have lost its quota, and still have pods and
            // volumes.
            if let (Some(desired), Some(namespace)) =
                (member.child.desired.clone(), member.id.namespace())
            {
                let counted = self.api.cluster.usage(namespace).await?;
                member.child.retain_usage(&cost(&counted), desired);
            }
        }
        let change = move |transaction: &mut AccountTransaction| {
            if transaction.account().meta != read.meta {
                return Err(Error::CONFLICT);
            }
            charge_claimants(transaction, &census);
            Ok(())
        };
        self.accounts
            .update_account_if(id, "rebuild", change)
            .await?;
        Ok(true)
    }

    /// Whether a tenant that has lost its ledger has children that have yet to count theirs. A tree
    /// is counted from the leaves up, or the room of what runs there could go to another.
    async fn awaits_children(
        &self,
        account: &Account,
        children: &[Arc<Account>],
    ) -> Result<bool, Error> {
        if account.funds().is_none() || account.stored.ledger.is_some() {
            return Ok(false);
        }

        if children
            .iter()
            .all(|child| child.stored.ledger.is_some() || child.spec.is_err())
        {
            return Ok(false);
        }
        // In a cycle, each would wait for the other.
        let fault = self.reader.fetch_lineage(account).await?.fault;
        Ok(matches!(fault, None | Some(LineageFault::Missing(_))))
    }

    /// Raises each claim that fits, in the order given; one that does not fit blocks nobody. Says
    /// whether any did.
    pub async fn admit_waiting(
        &self,
        id: &AccountId,
        waiting: Vec<(ChildId, ResourceList)>,
    ) -> Result<bool, Error> {
        let all = waiting.clone();
        let change = move |transaction: &mut AccountTransaction| {
            let mut any = false;
            for (child, desired) in &all {
                if can_raise(transaction.account(), child, desired) {
                    transaction.edit_ledger(|ledger, stamp| ledger.raise(child, desired, stamp));
                    any = true;
                }
            }
            any
        };
        let Some(updated) = self.accounts.update_account(id, "fund", change).await? else {
            return Ok(false);
        };
        // Then the oldest for which room can be made.
        let growths = waiting
            .iter()
            .map(|(child, desired)| Growth::base(child, desired));
        let next = self
            .api
            .with_tree(|tree| tree.find_satisfiable_growth(&updated.account, growths));
        let Some(growth) = next else {
            return Ok(updated.result);
        };
        let claimed = self.claims.write_claim(id, growth, |_| true).await?;
        Ok(updated.result || matches!(claimed, ClaimOutcome::Written(..)))
    }
}

/// First what is in force, whether or not it fits; then what is desired and fits.
fn charge_claimants(transaction: &mut AccountTransaction, census: &[ClaimantEntry]) {
    let keys = transaction
        .account()
        .budget()
        .map(|budget| budget.names().cloned().collect());
    let (stamp, now) = (transaction.stamp, transaction.now);
    let ledger = transaction.edit().stored.ledger.get_or_insert_default();
    if let Some(keys) = keys {
        ledger.record_only(keys);
    }
    for member in census {
        if let Some(enforced) = &member.child.enforced
            && enforced.proven
        {
            let has = &enforced.consumable;
            let base = transaction
                .account()
                .get_base_of_observed(&member.id, &member.child, has);
            let ledger = transaction.edit().stored.ledger.get_or_insert_default();
            ledger.charge(&member.id, &base, has, stamp);
        }
    }
    for member in census.iter().filter(|member| member.eligible) {
        let Some(desired) = &member.child.desired else {
            continue;
        };
        if !can_raise(transaction.account(), &member.id, desired) {
            continue;
        }
        if member.unstored {
            // Without a hold, Settle would undo this.
            transaction.edit_ledger(|ledger, stamp| ledger.hold(&member.id, desired, stamp, now));
        } else {
            transaction.edit_ledger(|ledger, stamp| ledger.raise(&member.id, desired, stamp));
        }
    }
}

/// Whether the claim is too low, and raising it fits.
fn can_raise(account: &Account, child: &ChildId, desired: &ResourceList) -> bool {
    !account.covers(child, desired) && account.allows_claim(child, desired)
}
