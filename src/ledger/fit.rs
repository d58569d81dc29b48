//! Whether a child's growth fits an account.
//!
//! Two sums are limited. The bases of the claims stay within the account's own limit. The claims in
//! all stay within that and what the account borrows.

use super::{
    Account, Borrower, ChildId, Credit, Full, Growth, Ledger, Limit, Part, Shortage, Shortfall,
    ValidatedSpec,
};
use crate::{
    api::{PoolShortagePolicy, ShortagePolicy},
    kubernetes::ResourceList,
};

/// Whether growth fits an account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    /// It does.
    Fits,
    /// It does not, and the account's policy is to charge it all the same.
    Tolerated(Shortage),
    /// It does not.
    Short(Shortage),
    /// The ledger has no room to record it.
    Full(Full),
    /// The account gives out nothing at present: it is not counted yet, has no supply, or is
    /// invalid.
    Closed,
}

impl Fit {
    /// Whether the claim may be raised.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Fits | Self::Tolerated(_))
    }
}

impl Account {
    /// Whether raising the base of a child's claim to `amounts` fits.
    pub fn check_fit(&self, child: &ChildId, amounts: &ResourceList) -> Fit {
        self.check_fit_with_credit(&Growth::base(child, amounts), None)
    }

    /// Whether growth fits, with what suppliers have set aside for it.
    pub fn check_fit_with_credit(&self, growth: &Growth, credit: Option<&Credit>) -> Fit {
        let Growth {
            child,
            part,
            amounts,
        } = growth;
        let Some(ledger) = self.ledger() else {
            return Fit::Closed;
        };
        if ledger.covers_as(*part, child, amounts) {
            return Fit::Fits;
        }
        let Some(limit) = self.limit() else {
            return Fit::Closed;
        };
        if let Some(full) = ledger.is_full_for(child, amounts) {
            return Fit::Full(full);
        }
        let shortfalls = list_shortfalls(self, ledger, &limit, growth, credit);
        match ledger.shortage(&self.id, child, shortfalls) {
            None => Fit::Fits,
            Some(_) if self.awaits_supply() => Fit::Closed,
            Some(shortage) if tolerates_shortage(self, growth) => Fit::Tolerated(shortage),
            Some(shortage) => Fit::Short(shortage),
        }
    }

    /// Whether extra is all that can stand in the way of this growth.
    pub fn fits_without_extra(&self, growth: &Growth) -> bool {
        let (Some(ledger), Some(limit)) = (self.ledger(), self.limit()) else {
            return false;
        };
        growth.part == Part::Extra
            || ledger
                .base_shortfalls(&limit, &growth.child, &growth.amounts)
                .is_empty()
    }

    /// Like [`Fit::allows`], for many children at a time: it spares finding the largest holders
    /// where there is no room.
    pub fn allows_claim(&self, child: &ChildId, amounts: &ResourceList) -> bool {
        let growth = Growth::base(child, amounts);
        if let (Some(ledger), Some(limit)) = (self.ledger(), self.limit())
            && !tolerates_shortage(self, &growth)
            && !list_shortfalls(self, ledger, &limit, &growth, None).is_empty()
        {
            return false;
        }
        self.check_fit_with_credit(&growth, None).is_allowed()
    }

    /// Whether more of something is allocated than its budget and its borrowing pay for.
    pub fn is_overdrawn(&self) -> bool {
        let Some(budget) = self.budget() else {
            return false;
        };
        let allocated = self.allocated().filter(|key, _| budget.contains(key));
        !budget.covers(&allocated) && !budget.plus(&self.borrowed()).covers(&allocated)
    }

    /// Why the child may not grow from what it `has`, though its claim may cover that.
    ///
    /// What is charged as it is found can take a claim past the budget. Growth within that claim
    /// would make the overdraft permanent.
    pub fn find_overdraft(&self, has: &ResourceList, growth: &Growth) -> Option<Shortage> {
        if !self.is_overdrawn() || tolerates_shortage(self, growth) {
            return None;
        }
        let limit = Limit::Budget(self.budget()?.plus(&self.borrowed()));
        let left = limit.left(&self.allocated());
        let amounts = growth.amounts.filter(|key, amount| {
            left.amount(key).is_negative() && has.get(key).is_some_and(|had| amount > had)
        });
        let supposed = self.with_claim(&growth.child, has);
        let ledger = supposed.ledger()?;
        let shortfalls = ledger.shortfalls(&limit, &growth.child, &amounts);
        ledger.shortage(&self.id, &growth.child, shortfalls)
    }
}

/// Whether `account` admits and charges this growth even if it does not fit. Nobody is warned of extra,
/// and only what is there can be lent, so those always have to fit.
fn tolerates_shortage(account: &Account, growth: &Growth) -> bool {
    let warns = match &account.terms {
        Some(ValidatedSpec::Pool(terms)) => terms.shortage_policy == PoolShortagePolicy::Warn,
        Some(ValidatedSpec::Tenant(terms)) => terms.shortage_policy == ShortagePolicy::Warn,
        None => false,
    };
    warns && growth.part == Part::Base && !matches!(growth.child, ChildId::Loan(_))
}

/// Where both sums fall short of a key, the tighter one is reported.
fn list_shortfalls(
    account: &Account,
    ledger: &Ledger,
    own: &Limit,
    growth: &Growth,
    credit: Option<&Credit>,
) -> Vec<Shortfall> {
    let Growth {
        child,
        part,
        amounts,
    } = growth;
    let mut shortfalls =
        ledger.shortfalls(&Borrower(account).extend_limit(own, credit), child, amounts);
    if *part == Part::Base && (credit.is_some() || !ledger.extra().is_empty()) {
        shortfalls.extend(ledger.base_shortfalls(own, child, amounts));
        shortfalls.sort_by(|a, b| (&a.name, a.fits).cmp(&(&b.name, b.fits)));
        shortfalls.dedup_by(|later, first| later.name == first.name);
    }
    shortfalls
}
