//! What the judge hands back: a verdict so far, and what must be reserved before it is final.

use smol_str::SmolStr;

use super::{Refusal, RetryReason, Verdict, Warning};
use crate::{
    kubernetes::ResourceList,
    ledger::{
        Account, AccountId, ChildId, Fit, FundingFailure, Growth, LedgerDecodeStatus, Part,
        Shortage, Stamp,
    },
};

/// A verdict, and what it asks of the accounts.
#[derive(Debug, Default)]
pub struct AdmissionDecision {
    /// All that needs no ledger. Each [`ReservationOutcome`] is [added](ReservationRequest::conclude) to it.
    pub verdict: Verdict,
    /// The claims to raise. None is raised unless all fit.
    pub reserves: Vec<ReservationRequest>,
    /// What the request shows to be stored in accounts in which it reserves nothing, which may end
    /// a hold there.
    pub landed: Vec<StoredAmounts>,
}

/// What a request wants of one account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationRequest {
    /// The account.
    pub account: AccountId,
    /// Who it is for.
    pub child: ChildId,
    /// The part of its claim that grows.
    pub part: Part,
    /// The child's new amounts in all, not the growth: so a request that is repeated costs nothing
    /// twice.
    pub amounts: ResourceList,
    /// What is stored for the child until now, which may end an earlier hold.
    pub stored: Option<ResourceList>,
    /// What a shortage means for the request.
    pub need: ReservationMode,
}

/// What is stored for a child.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredAmounts {
    /// The account.
    pub account: AccountId,
    /// The child.
    pub child: ChildId,
    /// Its amounts.
    pub amounts: ResourceList,
}

/// How much a request depends on its reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationMode {
    /// It is refused without. But tools apply objects in any order, so it waits for a tenant that
    /// does not exist yet.
    Required,
    /// It is refused without, since it moves something that runs.
    Immediate,
    /// It is admitted without, and its grant waits. A namespace that `joins` is capped meanwhile.
    MayWait {
        /// Whether pods may run in it, though it has no grant yet.
        joins: bool,
    },
    /// It raises nothing, and passes whatever the ledger says. But its grant has been waiting, and
    /// may fit now.
    Incidental,
    /// It is refused already, and is only to be told of a shortage too.
    Informative,
}

impl ReservationMode {
    /// Whether the claim is raised if that fits.
    pub fn raises_claim(self) -> bool {
        self != Self::Informative
    }

    /// Whether it is worth waiting for changes that are under way.
    pub fn waits_for_pending_changes(self) -> bool {
        matches!(
            self,
            Self::Required | Self::Immediate | Self::MayWait { .. }
        )
    }
}

/// An account's answer to a [`ReservationRequest`].
#[derive(Debug)]
pub enum ReservationOutcome {
    /// It fits.
    Reserved,
    /// It does not fit, and is charged all the same, as the account's policy says.
    Tolerated(Shortage),
    /// It does not fit, or that is not decided yet.
    Declined(Refusal),
    /// The pool's spec is invalid, so it limits nothing.
    Unchecked,
    /// The account does not exist. This is the name that was most likely meant.
    NoAccount(Option<SmolStr>),
}

impl ReservationOutcome {
    /// What a fit comes to in an account that has nothing left to settle.
    pub fn from_fit(account: &Account, fit: Fit) -> Self {
        let id = account.id.clone();
        match fit {
            Fit::Fits if account.spec.is_err() && account.funds().is_none() => Self::Unchecked,
            Fit::Fits => Self::Reserved,
            Fit::Tolerated(shortage) => Self::Tolerated(shortage),
            _ if let LedgerDecodeStatus::Newer(version) = account.readability => {
                Self::undecided(RetryReason::NewerLedger(id, version))
            }
            _ if let Err(problems) = &account.spec
                && account.funds().is_some() =>
            {
                Self::Declined(Refusal::TenantInvalid {
                    tenant: id.name().clone(),
                    problems: problems.clone(),
                })
            }
            _ if account.is_catching_up() => Self::undecided(RetryReason::CatchingUp(id)),
            Fit::Short(shortage) => Self::Declined(Refusal::Short(shortage)),
            Fit::Full(full) => Self::Declined(Refusal::Full { account: id, full }),
            Fit::Closed => Self::Declined(Refusal::Unfunded {
                tenant: id.name().clone(),
                cause: account.get_closure_cause(),
            }),
        }
    }

    /// Nothing is decided yet.
    pub fn undecided(delay: RetryReason) -> Self {
        Self::Declined(Refusal::Undecided(delay))
    }
}

impl ReservationRequest {
    /// What it is to have in all.
    pub fn to_growth(&self) -> Growth {
        Growth {
            child: self.child.clone(),
            part: self.part,
            amounts: self.amounts.clone(),
        }
    }

    /// Reserves in an account that only the caller has, as when files are checked.
    pub fn apply(&self, account: &mut Account) -> ReservationOutcome {
        let fit = account.check_fit_with_credit(&self.to_growth(), None);
        if let Some(ledger) = &mut account.stored.ledger
            && fit.is_allowed()
            && self.need.raises_claim()
        {
            ledger.raise_as(self.part, &self.child, &self.amounts, Stamp::default());
        }
        ReservationOutcome::from_fit(account, fit)
    }

    /// Adds the account's answer to the verdict.
    pub fn apply_outcome(&self, outcome: ReservationOutcome, verdict: &mut Verdict) {
        let name = self.account.name().clone();
        match outcome {
            ReservationOutcome::Reserved => {}
            ReservationOutcome::Tolerated(shortage) => verdict.warn(&Warning::Tolerated(shortage)),
            ReservationOutcome::Unchecked => verdict.warn(&Warning::PoolInvalid { pool: name }),
            ReservationOutcome::NoAccount(nearest) => match self.account {
                _ if matches!(self.child, ChildId::Loan(_)) => verdict.warn(&Warning::NoLender {
                    lender: self.account.clone(),
                    nearest,
                }),
                AccountId::Pool(_) => verdict.warn(&Warning::NoPool {
                    pool: name,
                    nearest,
                }),
                AccountId::Tenant(_) if self.need == ReservationMode::Immediate => {
                    verdict.refusals.push(Refusal::NowhereToMove {
                        tenant: name,
                        nearest,
                    });
                }
                AccountId::Tenant(_) => verdict.warn(&Warning::NoParent {
                    parent: name,
                    nearest,
                }),
            },
            ReservationOutcome::Declined(refusal) => self.decline(refusal, verdict),
        }
    }

    fn decline(&self, refusal: Refusal, verdict: &mut Verdict) {
        let lacks_parent = matches!(
            refusal,
            Refusal::Unfunded {
                cause: FundingFailure::ParentMissing,
                ..
            }
        );
        let waits = match self.need {
            ReservationMode::Informative
                if lacks_parent || matches!(refusal, Refusal::Undecided(_)) =>
            {
                return;
            }
            ReservationMode::Informative | ReservationMode::Immediate => false,
            ReservationMode::Required => lacks_parent,
            ReservationMode::MayWait { .. } | ReservationMode::Incidental => true,
        };
        if !waits {
            return verdict.refusals.push(refusal);
        }
        verdict.warn(&Warning::Waits(self.child.clone(), refusal));
        if self.need == (ReservationMode::MayWait { joins: true }) {
            verdict.warn(&Warning::Capped);
        }
    }
}

impl From<Verdict> for AdmissionDecision {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }
}
