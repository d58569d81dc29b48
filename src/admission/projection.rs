//! What an account will come to once the controller has caught up. A refusal rests on this, so that
//! a sibling that was shrunk or deleted one line earlier counts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Refusal, ReservationRequest, RetryReason};
use crate::ledger::{Account, Child, ChildId, Fit, Supply};

/// Two views of an account to come.
pub struct Projection {
    /// With no holds. What does not fit even so is refused.
    pub firm: Account,
    /// With the holds whose writes may yet land. A refusal gives these numbers.
    pub held: Account,
    /// The children that are being deleted.
    pub leaving: BTreeSet<ChildId>,
    /// The children that have such holds.
    pub holding: Vec<ChildId>,
}

impl Projection {
    /// `supply` is the one that the account is about to have. `now` must be from before `children`
    /// were read.
    pub fn new(
        account: &Account,
        supply: Supply,
        children: &BTreeMap<ChildId, Child>,
        now: Timestamp,
    ) -> Self {
        let mut firm = account.clone();
        firm.set_supply(supply);
        let leaving = children
            .iter()
            .filter(|(_, child)| child.leaving)
            .map(|(id, _)| id.clone())
            .collect();
        let mut projection = Self {
            held: firm.clone(),
            firm,
            leaving,
            holding: Vec::new(),
        };

        let (Some(ledger), Some(firm), Some(held)) = (
            account.ledger(),
            &mut projection.firm.stored.ledger,
            &mut projection.held.stored.ledger,
        ) else {
            return projection;
        };
        let gone = Child::default();
        for (id, claim) in ledger.claims() {
            let child = children.get(id).unwrap_or(&gone);
            let is_covered = child
                .desired
                .as_ref()
                .is_some_and(|desired| ledger.covers(id, desired));
            let remains = claim.to_projected(child, is_covered);
            firm.set(id, remains.clone());
            held.set(id, remains);
            if let Some(hold) = claim.open_hold(child, now) {
                held.raise(id, &hold.amounts, claim.stamp);
                projection.holding.push(id.clone());
            }
        }
        projection
    }

    /// Why growth that does not fit now is refused: for good, or only until all has settled.
    pub fn explain_refusal(&self, reserve: &ReservationRequest) -> Refusal {
        let account = self.firm.id.clone();
        let fit = |account: &Account| account.check_fit_with_credit(&reserve.to_growth(), None);
        match (fit(&self.firm), fit(&self.held)) {
            (Fit::Short(_), Fit::Short(mut shortage))
            | (Fit::Short(mut shortage), Fit::Full(_)) => {
                shortage.holders.mark_leaving(&self.leaving);
                Refusal::Short(shortage)
            }
            (Fit::Full(full), _) => Refusal::Full { account, full },
            (Fit::Closed, _) if !self.firm.is_catching_up() => Refusal::Unfunded {
                tenant: account.name().clone(),
                cause: self.firm.get_closure_cause(),
            },
            _ => {
                let others = self
                    .holding
                    .iter()
                    .filter(|holder| **holder != reserve.child);
                Refusal::Undecided(RetryReason::Settling {
                    account,
                    held_for: others.map(|it| it.name().clone()).collect(),
                })
            }
        }
    }
}
