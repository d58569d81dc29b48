//! Carries a [`AdmissionDecision`] out: reserves what it says to, and tells the accounts what was seen
//! stored.

use std::{sync::Arc, time::Duration};

use super::lookup::{find_nearest_name, get_or_fetch_account};
use crate::{
    admission::{
        AdmissionDecision, ReservationMode, ReservationOutcome, ReservationRequest, StoredAmounts,
        Verdict,
    },
    cluster::{Backoff, Error, timeout},
    ledger::Account,
    protocol::{Context, Reservation},
};

/// Timeout for the best-effort `release_hold`. If it expires, the hold runs to its own expiry.
const RELEASE_HOLD_TIMEOUT: Duration = Duration::from_secs(1);

type ReserveOutcomes<'r> = Vec<(&'r ReservationRequest, ReservationOutcome)>;

/// How a commit ends.
pub(super) enum CommitResult {
    Final(Verdict),
    /// The account that the request was judged by has changed. This is the account now, if there is
    /// one.
    Outdated(Option<Arc<Account>>),
}

/// Writes the reservations of a decision to the ledger.
pub(super) struct Committer {
    pub context: Arc<Context>,
}

impl Committer {
    /// `basis` is the account, perhaps from the cache, whose terms the decision depends on. Either a
    /// reservation or a fresh read shows them to be current.
    pub(super) async fn commit(
        &self,
        judgement: AdmissionDecision,
        basis: Option<&Arc<Account>>,
        dry_run: bool,
        backoff: &mut Backoff<'_>,
    ) -> Result<CommitResult, Error> {
        let AdmissionDecision {
            mut verdict,
            reserves,
            mut landed,
        } = judgement;
        if let Some(basis) = basis
            && reserves.is_empty()
        {
            match self.context.accounts.refresh_account(&basis.id).await? {
                Some(current) if current.has_terms_of(basis) => {
                    landed.retain(|it| may_release_hold(it, &current));
                }
                current => return Ok(CommitResult::Outdated(current)),
            }
        }
        // Several are tried first, so that none holds anything for a request that another refuses.
        let passes = if reserves.len() > 1 && !dry_run {
            &[true, false][..]
        } else {
            &[dry_run]
        };
        let mut outcomes = Vec::new();
        for &is_trial in passes {
            outcomes = match self
                .reserve_all(&reserves, basis, is_trial, backoff)
                .await?
            {
                Ok(outcomes) => outcomes,
                Err(current) => return Ok(CommitResult::Outdated(current)),
            };
            if outcomes
                .iter()
                .any(|(_, outcome)| matches!(outcome, ReservationOutcome::Declined(_)))
            {
                break;
            }
        }
        for (reserve, outcome) in outcomes {
            reserve.apply_outcome(outcome, &mut verdict);
        }
        if !dry_run {
            for StoredAmounts {
                account,
                child,
                amounts,
            } in landed
            {
                timeout(
                    &*self.context.clock,
                    RELEASE_HOLD_TIMEOUT,
                    self.context.reserver.release_hold(&account, child, amounts),
                )
                .await;
            }
        }
        Ok(CommitResult::Final(verdict))
    }

    /// Commits a decision that depends on no cached account.
    pub(super) async fn commit_unconditionally(
        &self,
        judgement: AdmissionDecision,
        dry_run: bool,
    ) -> Result<Verdict, Error> {
        let mut backoff = Backoff::new(&*self.context.clock);
        match self.commit(judgement, None, dry_run, &mut backoff).await? {
            CommitResult::Final(verdict) => Ok(verdict),
            CommitResult::Outdated(_) => Err(Error::CONFLICT),
        }
    }

    /// Returns each account's outcomes up to its first decline, or the current account if `basis`
    /// is stale.
    async fn reserve_all<'r>(
        &self,
        reserves: &'r [ReservationRequest],
        basis: Option<&Arc<Account>>,
        dry_run: bool,
        backoff: &mut Backoff<'_>,
    ) -> Result<Result<ReserveOutcomes<'r>, Option<Arc<Account>>>, Error> {
        let mut answers: ReserveOutcomes<'r> = Vec::new();
        for reserve in reserves {
            let has_declined = |(earlier, outcome): &(&ReservationRequest, ReservationOutcome)| {
                earlier.account == reserve.account
                    && matches!(outcome, ReservationOutcome::Declined(_))
            };
            if answers.iter().any(has_declined) {
                continue;
            }
            let reservation = match basis {
                Some(basis) => {
                    self.context
                        .reserver
                        .reserve_claim(basis, reserve, dry_run, backoff)
                        .await
                }
                None => {
                    self.reserve_on_current_terms(reserve, dry_run, backoff)
                        .await
                }
            };
            match reservation {
                Ok(Reservation::Answered(outcome)) => answers.push((reserve, outcome)),
                Ok(Reservation::Outdated(current)) => return Ok(Err(current)),
                Err(_) if reserve.need == ReservationMode::Incidental => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Ok(answers))
    }

    /// Reserves amounts that do not depend on the account's terms.
    async fn reserve_on_current_terms(
        &self,
        reserve: &ReservationRequest,
        dry_run: bool,
        backoff: &mut Backoff<'_>,
    ) -> Result<Reservation, Error> {
        let mut found = get_or_fetch_account(&self.context, &reserve.account).await?;
        while let Some(account) = found {
            match self
                .context
                .reserver
                .reserve_claim(&account, reserve, dry_run, backoff)
                .await?
            {
                Reservation::Outdated(current) => found = current,
                answered @ Reservation::Answered(_) => return Ok(answered),
            }
        }
        Ok(Reservation::Answered(ReservationOutcome::NoAccount(
            find_nearest_name(&self.context, &reserve.account),
        )))
    }
}

/// False if `read`, a fresh account, shows that `landed` would release no hold.
fn may_release_hold(landed: &StoredAmounts, read: &Account) -> bool {
    landed.account != read.id
        || read
            .claim(&landed.child)
            .is_some_and(|claim| claim.is_landed_by(&landed.amounts))
}
