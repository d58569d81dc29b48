//! Raises a claim. If it does not fit, idle extra is reclaimed, or the account borrows.
//!
//! Neither is a new way to change a claim. To take extra back is to lower a quota and Settle. To
//! borrow is Fund one level up: the claim in the supplier, and then the tenant at the funds' stamp
//! that was read.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use smol_str::SmolStr;

use super::{
    AccountTransaction,
    account_writer::{AccountWriter, Updated},
    api_client::ApiClient,
    settle::Settler,
    shrink::QuotaShrinker,
};
use crate::{
    cluster::{Backoff, Error, RequeueReason},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, Borrower, ChildId, Credit, Fit, Growth, MAX_LEVELS, Part, Stamp},
    snapshot::{RoomAction, Snapshot},
};

/// The pause after a reclaim that freed nothing, mostly since another replica is at it.
const RECLAIM_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Proof that a claim was written. Only [`Self::write_claim`] makes one.
pub struct ClaimReceipt {
    account: Arc<Account>,
    child: ChildId,
    stamp: Stamp,
}

impl ClaimReceipt {
    /// The account as it was written.
    pub(super) fn account(&self) -> &Arc<Account> {
        &self.account
    }

    /// The claim's stamp.
    pub(super) fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// Whether it is for the claim of `child` in `account`.
    pub(super) fn is_for(&self, account: &AccountId, child: &ChildId) -> bool {
        self.account.id == *account && self.child == *child
    }
}

/// How the first half of a funding ends.
pub(super) enum ClaimOutcome {
    /// The claim was written.
    Written(ClaimReceipt),
    /// It does not fit, or the account is not as the funding assumed.
    Declined(RequeueReason),
    /// The account is a pool that does not exist. It limits nothing, and counts its tenants when it
    /// appears.
    NoPool,
}

impl ClaimOutcome {
    /// The receipt, for a claim in an account that must exist.
    pub(super) fn into_receipt(self) -> Result<ClaimReceipt, Error> {
        match self {
            Self::Written(receipt) => Ok(receipt),
            Self::Declined(reason) => Err(reason.into()),
            Self::NoPool => Err(Error::CONFLICT),
        }
    }
}

/// What a search for room may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SearchMode {
    /// It makes the room.
    Apply,
    /// It takes room that could be made for room that is there.
    DryRun,
}

/// How a search for room ends.
pub(super) enum SearchOutcome<R> {
    /// The growth fits, or nothing would make it.
    Decided(Updated<R>),
    /// There is no such account.
    NoAccount,
    /// Room is still on its way.
    TimedOut,
}

/// Raises claims, and makes room for those that do not fit.
pub struct ClaimWriter {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) settler: Arc<Settler>,
    pub(super) shrinker: Arc<QuotaShrinker>,
}

impl ClaimWriter {
    /// The first half of every funding. It stamps the child's claim, and raises it if that fits or
    /// can be made to, and the account passes `check`.
    pub(super) async fn write_claim(
        &self,
        account: &AccountId,
        growth: Growth,
        check: impl Fn(&Account) -> bool + Send + Sync + 'static,
    ) -> Result<ClaimOutcome, Error> {
        let Growth {
            child,
            part,
            amounts,
        } = growth.clone();
        let change = move |transaction: &mut AccountTransaction, fit: Fit| {
            match (fit.is_allowed(), check(transaction.account())) {
                (true, true) => {}
                (true, false) if !transaction.account().is_overdrawn() => {
                    return Err(RequeueReason::VersionConflict);
                }
                _ => return Err(RequeueReason::InsufficientBudget),
            }
            transaction.edit_ledger(|ledger, stamp| {
                ledger.raise_as(part, &child, &amounts, stamp);
                if part == Part::Base {
                    // These amounts were seen stored.
                    ledger.land(&child, &amounts, stamp);
                }
            });
            Ok(transaction.stamp)
        };
        let searched = self.update_with_room((account, "fund"), &growth, SearchMode::Apply, change);
        Ok(match searched.await? {
            SearchOutcome::Decided(Updated {
                result: Ok(stamp),
                account,
            }) => ClaimOutcome::Written(ClaimReceipt {
                account,
                child: growth.child,
                stamp,
            }),
            SearchOutcome::NoAccount if matches!(account, AccountId::Pool(_)) => {
                ClaimOutcome::NoPool
            }
            SearchOutcome::NoAccount => ClaimOutcome::Declined(RequeueReason::VersionConflict),
            SearchOutcome::Decided(Updated {
                result: Err(reason),
                ..
            }) => ClaimOutcome::Declined(reason),
            SearchOutcome::TimedOut => ClaimOutcome::Declined(RequeueReason::Timeout),
        })
    }

    /// Fails unless every account above the tenant stands behind what is borrowed of the keys in
    /// `growth`. A claim that was charged as it was found looks borrowed, though nobody has lent it.
    pub(super) async fn confirm_backing(
        &self,
        tenant: &Arc<Account>,
        part: Part,
        growth: &ResourceList,
    ) -> Result<(), Error> {
        let mut next = Some((Arc::clone(tenant), growth.clone()));
        for _ in 0..MAX_LEVELS {
            let Some((tenant, growth)) = next.take() else {
                break;
            };
            let on_credit = tenant.borrowed().min(&growth);
            if on_credit.is_empty() {
                break;
            }
            for supplier in tenant.list_suppliers() {
                match self.accounts.refresh_account(&supplier).await? {
                    Some(found) if !Borrower(&tenant).is_backed_by(&found, part, &on_credit) => {
                        return Err(RequeueReason::InsufficientBudget.into());
                    }
                    Some(found)
                        if tenant.parent() == Some(found.name()) && found.funds().is_some() =>
                    {
                        next = Some((found, tenant.get_draw(&on_credit)));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Like [`AccountWriter::update_account`], for a change that depends on whether `growth` fits. It runs once that
    /// does, or nothing more can be done for it.
    pub(super) async fn update_with_room<R: Send + 'static>(
        &self,
        (id, step): (&AccountId, &'static str),
        growth: &Growth,
        search: SearchMode,
        change: impl Fn(&mut AccountTransaction, Fit) -> R + Send + Sync + 'static,
    ) -> Result<SearchOutcome<R>, Error> {
        let change = Arc::new(change);
        let mut backoff = Backoff::new(&*self.api.clock);
        let mut credit = None;
        loop {
            let attempt = {
                let (cache, change) = (Arc::clone(&self.api.cache), Arc::clone(&change));
                let (growth, credit) = (growth.clone(), credit.take());
                move |transaction: &mut AccountTransaction| {
                    let fit = transaction
                        .account()
                        .check_fit_with_credit(&growth, credit.as_ref());
                    if fit == Fit::Fits {
                        return Ok(change(transaction, fit));
                    }
                    let remedy = Snapshot {
                        objects: &cache.read(),
                        now: transaction.now,
                    }
                    .plan_room(transaction.account(), &growth);
                    match (remedy, search) {
                        (None, _) => Ok(change(transaction, fit)),
                        (Some(_), SearchMode::DryRun) => Ok(change(transaction, Fit::Fits)),
                        (Some(remedy), SearchMode::Apply) => Err(remedy),
                    }
                }
            };
            let Some(Updated { result, account }) =
                self.accounts.update_account(id, step, attempt).await?
            else {
                return Ok(SearchOutcome::NoAccount);
            };
            match result {
                Ok(result) => return Ok(SearchOutcome::Decided(Updated { result, account })),
                Err(_) if backoff.is_expired() => return Ok(SearchOutcome::TimedOut),
                Err(RoomAction::Reclaim(holders)) => self.reclaim(id, holders).await?,
                Err(RoomAction::Borrow) => {
                    credit = self.borrow(&account, growth).await?;
                    if credit.is_none() {
                        backoff.wait().await;
                    }
                }
            }
        }
    }

    /// Raises the account's claims in its suppliers by what the growth lacks, if they have that.
    fn borrow<'a>(
        &'a self,
        account: &'a Account,
        growth: &'a Growth,
    ) -> BoxFuture<'a, Result<Option<Credit>, Error>> {
        let borrow = async move {
            let is_sound = self.api.cache.read().lineage(account).fault.is_none();
            let (Some((claims, credit)), true) =
                (Borrower(account).plan_borrowing(growth), is_sound)
            else {
                return Ok(None);
            };
            for (supplier, growth) in claims {
                match self.write_claim(&supplier, growth, |_| true).await? {
                    ClaimOutcome::Written(..) | ClaimOutcome::NoPool => {}
                    ClaimOutcome::Declined(_) => return Ok(None),
                }
            }
            Ok(Some(credit))
        };
        borrow.boxed()
    }

    /// Takes back up to `requested` of what is idle in an account.
    pub async fn reclaim_in(
        &self,
        account: &Account,
        requested: &ResourceList,
    ) -> Result<(), Error> {
        let holders = self
            .api
            .with_tree(|tree| tree.select_idle_holders(account, None, requested));
        if holders.is_empty() {
            return Ok(());
        }
        self.reclaim(&account.id, holders).await
    }

    fn reclaim<'a>(
        &'a self,
        account: &'a AccountId,
        holders: Vec<(ChildId, ResourceList)>,
    ) -> BoxFuture<'a, Result<(), Error>> {
        let reclaim = async move {
            let each = holders
                .iter()
                .map(|(child, share)| self.reclaim_from(account, child, share));
            let mut has_freed = false;
            for outcome in join_all(each).await {
                match outcome {
                    Ok(freed) => has_freed |= freed,
                    Err(Error::Requeue(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            if !has_freed {
                self.api
                    .clock
                    .sleep(self.api.add_jitter(RECLAIM_RETRY_DELAY))
                    .await;
            }
            Ok(())
        };
        reclaim.boxed()
    }

    /// From the leaf up. Says whether the child's claim changed.
    async fn reclaim_from(
        &self,
        account: &AccountId,
        child: &ChildId,
        share: &ResourceList,
    ) -> Result<bool, Error> {
        match child {
            ChildId::Environment(name) => self.reclaim_quota(account, name).await,
            // The controller takes an ended loan off its quota.
            ChildId::Loan(_) => self.settler.settle_claim(account, child).await,
            ChildId::Tenant(name) => {
                let borrower = self.api.cache.read().borrower(account, name).cloned();
                if let Some(borrower) = borrower {
                    // Its limits may be what draws on the supplier's requests.
                    let limits = share
                        .iter()
                        .filter_map(|(key, amount)| Some((key.partner()?, amount)));
                    self.reclaim_in(&borrower, &share.with_defaults(&limits.collect()))
                        .await?;
                }
                self.settler.settle_claim(account, child).await
            }
        }
    }

    /// All who need one environment's extra share the work.
    async fn reclaim_quota(&self, account: &AccountId, name: &SmolStr) -> Result<bool, Error> {
        let child = ChildId::Environment(name.clone());
        let Some(admission_state) = self.shrinker.get_admission_state(name) else {
            return self.settler.settle_claim(account, &child).await;
        };
        let work = || {
            let (shrinker, settler) = (Arc::clone(&self.shrinker), Arc::clone(&self.settler));
            let account = account.clone();
            async move {
                shrinker
                    .shrink_quota(child.name(), &ResourceList::default())
                    .await?;
                settler.settle_claim(&account, &child).await
            }
        };
        admission_state.reclaiming.join(work).await
    }
}
