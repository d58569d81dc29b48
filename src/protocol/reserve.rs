//! Reserve: before a review admits growth, the child's claim is raised and held.

use std::sync::Arc;

use super::{
    AccountTransaction,
    account_writer::AccountWriter,
    claim_writer::{ClaimWriter, SearchMode, SearchOutcome},
    projection::Projector,
};
use crate::{
    admission::{Refusal, ReservationOutcome, ReservationRequest, RetryReason},
    cluster::{Backoff, Error, RequeueReason},
    environment::{Environment, cost},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, ChildId, Fit, Growth, Part},
};

/// The answer to a [`ReservationRequest`].
pub enum Reservation {
    /// The account has answered.
    Answered(ReservationOutcome),
    /// Its terms are not those that the request was judged by. This is the account now, if there is
    /// one.
    Outdated(Option<Arc<Account>>),
}

enum ReserveOutcome {
    Judged(Fit),
    TooManyHolds,
    Outdated,
}

/// Holds claims for requests under admission.
pub struct Reserver {
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) projector: Arc<Projector>,
    pub(super) claims: Arc<ClaimWriter>,
}

impl Reserver {
    /// Reserves in `assumed`, which may be a cached copy. A dry run only says whether that would
    /// fit.
    pub async fn reserve_claim(
        &self,
        assumed: &Arc<Account>,
        reserve: &ReservationRequest,
        dry_run: bool,
        backoff: &mut Backoff<'_>,
    ) -> Result<Reservation, Error> {
        let takes = !dry_run && reserve.need.raises_claim();
        let search = if takes {
            SearchMode::Apply
        } else {
            SearchMode::DryRun
        };
        let growth = reserve.to_growth();
        loop {
            let change = {
                let (assumed, reserve) = (Arc::clone(assumed), reserve.clone());
                move |transaction: &mut AccountTransaction, fit| {
                    try_reserve(transaction, fit, &assumed, &reserve, takes)
                }
            };
            let searched =
                self.claims
                    .update_with_room((&assumed.id, "reserve"), &growth, search, change);
            let updated = match searched.await? {
                SearchOutcome::Decided(updated) => updated,
                SearchOutcome::NoAccount => return Ok(Reservation::Outdated(None)),
                SearchOutcome::TimedOut => {
                    let delay = RetryReason::Reclaiming(assumed.id.clone());
                    return Ok(Reservation::Answered(ReservationOutcome::undecided(delay)));
                }
            };
            let account = updated.account;
            let outcome = match updated.result {
                ReserveOutcome::Outdated => return Ok(Reservation::Outdated(Some(account))),
                ReserveOutcome::TooManyHolds => {
                    ReservationOutcome::undecided(RetryReason::TooManyHolds(account.id.clone()))
                }
                ReserveOutcome::Judged(fit) if fit.is_allowed() || account.is_catching_up() => {
                    ReservationOutcome::from_fit(&account, fit)
                }
                // A refusal rests on fresh reads, so that a sibling that was shrunk one line
                // earlier counts.
                ReserveOutcome::Judged(_) => ReservationOutcome::Declined(
                    self.projector
                        .project_account(&account)
                        .await?
                        .explain_refusal(reserve),
                ),
            };
            let is_undecided =
                matches!(outcome, ReservationOutcome::Declined(Refusal::Undecided(_)));
            if !(is_undecided && reserve.need.waits_for_pending_changes() && backoff.wait().await) {
                return Ok(Reservation::Answered(outcome));
            }
        }
    }

    /// Holds extra for what an environment uses already, and says whether its tenant has that.
    pub async fn hold_extra(
        &self,
        environment: &Environment,
        used: &ResourceList,
    ) -> Result<bool, Error> {
        let tenant = environment.namespace.account().ok_or(Error::CONFLICT)?;
        let growth = Growth::extra(&environment.namespace.as_child(), &cost(used));
        let Growth { child, amounts, .. } = growth.clone();
        let change = move |transaction: &mut AccountTransaction, fit: Fit| {
            let now = transaction.now;
            if fit.is_allowed() {
                transaction.edit_ledger(|ledger, stamp| {
                    ledger.hold_as(Part::Extra, &child, &amounts, stamp, now);
                });
            }
            fit.is_allowed()
        };
        match self
            .claims
            .update_with_room((&tenant, "fund"), &growth, SearchMode::Apply, change)
            .await?
        {
            SearchOutcome::Decided(updated)
                if updated.result || !updated.account.is_catching_up() =>
            {
                Ok(updated.result)
            }
            SearchOutcome::Decided(_) => Err(RequeueReason::LedgerRebuilding.into()),
            SearchOutcome::TimedOut => Err(RequeueReason::Timeout.into()),
            SearchOutcome::NoAccount => Err(Error::CONFLICT),
        }
    }

    /// Ends the child's hold if `stored` has reached it. Without this, a namespace that is shrunk
    /// before any controller saw it at its first size would strand the hold until it expires.
    pub async fn release_hold(
        &self,
        account: &AccountId,
        child: ChildId,
        stored: ResourceList,
    ) -> Result<(), Error> {
        let change = move |transaction: &mut AccountTransaction| {
            if transaction
                .account()
                .claim(&child)
                .is_some_and(|claim| claim.is_landed_by(&stored))
            {
                transaction.edit_ledger(|ledger, stamp| ledger.land(&child, &stored, stamp));
            }
        };
        self.accounts
            .update_account(account, "settle", change)
            .await
            .map(drop)
    }
}

fn try_reserve(
    transaction: &mut AccountTransaction,
    fit: Fit,
    assumed: &Account,
    reserve: &ReservationRequest,
    takes: bool,
) -> ReserveOutcome {
    let (account, now) = (transaction.account(), transaction.now);
    if !account.has_terms_of(assumed) {
        return ReserveOutcome::Outdated;
    }

    if fit.is_allowed() && takes {
        if account
            .ledger()
            .is_some_and(|ledger| ledger.has_most_holds(now))
        {
            return ReserveOutcome::TooManyHolds;
        }
        // Even if the claim is high enough already: the new stamp stops a Settle that is about to
        // lower it.
        transaction.edit_ledger(|ledger, stamp| match &reserve.stored {
            Some(stored) => ledger.hold_above(&reserve.child, stored, &reserve.amounts, stamp, now),
            None => ledger.hold_as(reserve.part, &reserve.child, &reserve.amounts, stamp, now),
        });
    }
    ReserveOutcome::Judged(fit)
}
