//! What a tenant holds above its budget.
//!
//! It is not stored. A tenant claims the larger of its budget and its allocation in its supplier,
//! so what is borrowed follows from the ledger, and goes back with the extra that it paid for. To
//! borrow more, a write needs a [`Credit`].

use smol_str::SmolStr;

use super::{Account, AccountId, Child, ChildId, Claim, Growth, Ledger, Limit, Part, Stamp};
use crate::{
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// Which spec and which funds a tenant had when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FundsVersion {
    uid: SmolStr,
    generation: i64,
    stamp: Option<Stamp>,
}

/// Proof that a tenant's suppliers have claims for this allocation. It holds until the
/// tenant's funds are stamped, which Settle does before it lowers such a claim.
#[derive(Clone, Debug)]
pub struct Credit {
    version: FundsVersion,
    allocation: ResourceList,
}

impl Account {
    /// What a write compares to know that nobody has funded or settled the tenant since a read.
    pub fn funds_version(&self) -> FundsVersion {
        FundsVersion {
            uid: self.meta.uid.clone(),
            generation: self.generation,
            stamp: self.funds().map(|funds| funds.stamp),
        }
    }

    /// What it holds above its budget to pay for extra.
    pub fn borrowed(&self) -> ResourceList {
        self.budget()
            .map(|budget| self.borrowed_above(budget))
            .unwrap_or_default()
    }

    fn borrowed_above(&self, own: &ResourceList) -> ResourceList {
        match (self.tenant_terms(), &self.stored.ledger) {
            (Some(terms), Some(ledger)) if !terms.max.is_empty() => {
                let within_max = ledger.allocated().min(&terms.max);
                within_max.saturating_sub(own).min(ledger.extra())
            }
            _ => ResourceList::default(),
        }
    }

    /// How much of what a child was found to have counts as its grant or budget. The rest is extra,
    /// which it cannot grow into without room.
    pub fn get_base_of_observed(
        &self,
        id: &ChildId,
        child: &Child,
        has: &ResourceList,
    ) -> ResourceList {
        let Some(ledger) = &self.stored.ledger else {
            return has.clone();
        };
        let claim = ledger.claim(id);
        let base = match &child.desired {
            Some(desired) if child.elastic || matches!(id, ChildId::Tenant(_)) => has.min(desired),
            // It may have ceased to be elastic, while its pods are still there.
            _ => has.filter(|key, _| claim.is_none_or(|claim| !claim.extra.contains(key))),
        };
        match self.tenant_terms() {
            Some(terms) if child.elastic || claim.is_none() => {
                // What was borrowed must not become the base of a grant that waits.
                let desired = child.desired.clone().unwrap_or_default();
                let max_amount = terms
                    .budget
                    .saturating_sub(&sum_other_bases(ledger, claim))
                    .min(&desired);
                let bounds = terms
                    .max
                    .names()
                    .map(|key| (key.clone(), max_amount.amount(key)));
                base.bounded_by(&bounds.collect())
            }
            _ => base,
        }
    }

    /// Whether it may have borrowed, and has not been counted to tell how much.
    pub fn has_unknown_debt(&self) -> bool {
        let may_borrow = self.tenant_spec().is_some_and(|spec| !spec.max.is_empty());
        may_borrow && self.stored.ledger.is_none()
    }

    /// The most that it may hold of each key that it can borrow at present.
    pub fn borrowing_max(&self) -> ResourceList {
        match self.tenant_terms() {
            Some(terms) if self.is_funded() => terms.max.clone(),
            _ => ResourceList::default(),
        }
    }
}

/// An account in its role of borrowing from its suppliers.
#[derive(Clone, Copy, Debug)]
pub struct Borrower<'a>(pub &'a Account);

impl Borrower<'_> {
    /// Its own limit, with what it has borrowed and what a credit adds.
    pub fn extend_limit(self, own: &Limit, credit: Option<&Credit>) -> Limit {
        let Limit::Budget(own) = own else {
            return own.clone();
        };
        let mut limit = own.plus(&self.0.borrowed_above(own));
        if let Some(credit) = credit
            && credit.version == self.0.funds_version()
        {
            limit = limit.max(&credit.allocation);
        }
        Limit::Budget(limit)
    }

    /// The part of what it has borrowed by which this supplier is overdrawn: that has shrunk, or was
    /// charged usage as it was found.
    pub fn get_unbacked_amounts(self, supplier: &Account) -> ResourceList {
        let borrowed = self.0.get_amounts_paid_by(&supplier.id, &self.0.borrowed());
        let Some(limit) = supplier.limit() else {
            return ResourceList::default();
        };
        let left = Borrower(supplier)
            .extend_limit(&limit, None)
            .left(&supplier.allocated());
        let over = ResourceList::default().saturating_sub(&left);
        let unbacked = |(key, amount): (&ResourceName, Quantity)| {
            let drawn = self
                .0
                .get_draw(&ResourceList::from_iter([(key.clone(), amount)]));
            let max_amount = drawn.names().filter_map(|drawn| over.get(drawn)).max()?;
            Some((key.clone(), amount.min(max_amount)))
        };
        borrowed.iter().filter_map(unbacked).collect()
    }

    /// Whether a quota may grow in `keys` on what this supplier lends. That takes a claim for all
    /// that is allocated and, for extra, room for it.
    pub fn is_backed_by(self, supplier: &Account, part: Part, keys: &ResourceList) -> bool {
        let (Some(child), Some(enforced)) = (
            self.0.id.as_child(),
            self.0.as_child_of(&supplier.id).enforced,
        ) else {
            return false;
        };
        let is_claimed = supplier
            .ledger()
            .is_some_and(|ledger| ledger.covers_as(Part::Extra, &child, &enforced.used));
        let unbacked = self.get_unbacked_amounts(supplier);
        is_claimed && (part == Part::Base || !unbacked.names().any(|key| keys.contains(key)))
    }

    /// What each supplier must set aside for this growth, and the credit that follows once they all
    /// have.
    pub fn plan_borrowing(self, growth: &Growth) -> Option<(Vec<(AccountId, Growth)>, Credit)> {
        let child = self.0.id.as_child()?;
        let mut grown = self.0.clone();
        let ledger = grown.stored.ledger.as_mut()?;
        ledger.raise_as(
            growth.part,
            &growth.child,
            &growth.amounts,
            Stamp::default(),
        );
        let credit = Credit {
            version: self.0.funds_version(),
            allocation: ledger.allocated().min(&self.0.borrowing_max()),
        };
        let mut claims = Vec::new();
        for source in self.0.desired_sources() {
            let needs = grown.as_child_of(&source.account).enforced?.consumable;
            claims.push((source.account, Growth::extra(&child, &needs)));
        }
        Some((claims, credit))
    }
}

/// The sum of the bases of all claims but this one.
fn sum_other_bases(ledger: &Ledger, claim: Option<&Claim>) -> ResourceList {
    let own = claim.map(Claim::base).unwrap_or_default();
    ledger.allocated().minus(ledger.extra()).minus(&own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        grant::fixtures::list,
        ledger::{
            Capacity, Enforced, Fit, Supply,
            fixtures::{requested, tenant},
        },
    };

    const SPEC: &str = "{budget: {limits.cpu: 3}, max: {limits.cpu: 9}}";

    fn environment(name: &str) -> ChildId {
        ChildId::Environment(name.into())
    }

    fn cpus(count: u32) -> ResourceList {
        list(&format!("limits.cpu={count}"))
    }

    fn ledger(account: &mut Account) -> &mut Ledger {
        account.stored.ledger.as_mut().unwrap()
    }

    #[test]
    fn a_credit_pays_for_no_grant() {
        let mut shop = tenant(SPEC, &[]);
        ledger(&mut shop).raise_as(Part::Extra, &environment("a"), &cpus(2), Stamp::default());
        let growth = Growth::base(&environment("b"), &cpus(3));
        let (_, credit) = Borrower(&shop).plan_borrowing(&growth).unwrap();
        assert_eq!(
            shop.check_fit_with_credit(&growth, Some(&credit)),
            Fit::Fits
        );

        ledger(&mut shop).raise(&environment("a"), &cpus(2), Stamp::default());
        assert!(matches!(
            shop.check_fit_with_credit(&growth, Some(&credit)),
            Fit::Short(_)
        ));
    }

    #[test]
    fn what_is_found_past_the_budget_is_extra_whatever_is_granted() {
        let shop = tenant(SPEC, &[("a", "limits.cpu=2")]);
        for elastic in [true, false] {
            let child = Child {
                desired: Some(cpus(3)),
                elastic,
                ..Child::default()
            };
            assert_eq!(
                shop.get_base_of_observed(&environment("b"), &child, &cpus(4)),
                cpus(1)
            );
        }
    }

    #[test]
    fn a_tenant_that_is_not_counted_keeps_what_it_may_have_borrowed() {
        let shop = requested(AccountId::Tenant("shop".into()), SPEC);
        let child = shop.as_child_of(&AccountId::Pool("default".into()));
        let claim = Claim::new(cpus(3), Stamp::default()).raised(Part::Extra, &cpus(5));
        assert_eq!(
            claim.settled(&child, jiff::Timestamp::UNIX_EPOCH),
            Some(claim)
        );
    }

    #[test]
    fn a_budget_that_is_still_funded_does_not_become_extra() {
        let cut = requested(AccountId::Tenant("shop".into()), "{max: {limits.cpu: 9}}").spec;
        let child = tenant(SPEC, &[])
            .with_spec(cut)
            .as_child_of(&AccountId::Pool("default".into()));
        let claim = Claim::new(cpus(3), Stamp::default());
        assert_eq!(
            claim.settled(&child, jiff::Timestamp::UNIX_EPOCH),
            Some(claim)
        );
    }

    #[test]
    fn the_extra_of_a_pending_namespace_whose_grant_waits_is_not_about_to_be_free() {
        let claim = Claim::new(cpus(2), Stamp::default()).raised(Part::Extra, &cpus(4));
        for (proven, remains) in [(true, 2), (false, 4)] {
            let enforced = Enforced {
                consumable: cpus(4),
                proven,
                ..Enforced::default()
            };
            let child = Child {
                desired: Some(cpus(2)),
                enforced: Some(enforced),
                elastic: true,
                ..Child::default()
            };
            assert_eq!(
                claim.to_projected(&child, false).unwrap().amounts,
                cpus(remains)
            );
        }
    }

    #[test]
    fn what_overdraws_the_pool_is_not_lent() {
        let mut shop = tenant(SPEC, &[("a", "limits.cpu=3")]);
        ledger(&mut shop).raise_as(Part::Extra, &environment("a"), &cpus(8), Stamp::default());
        for (capacity, unbacked) in [(8, ""), (6, "limits.cpu=2"), (1, "limits.cpu=5")] {
            let mut pool = requested(AccountId::Pool("default".into()), "{}");
            let amounts = list(&format!("limits.cpu=99,requests.cpu={capacity}"));
            pool.initialize_ledger(Supply::Nodes(Capacity {
                device_pairs: <_>::default(),
                generation: 1,
                amounts,
            }));
            for part in [Part::Base, Part::Extra] {
                assert!(!Borrower(&shop).is_backed_by(&pool, part, &cpus(1)));
            }
            let child = shop.id.as_child().unwrap();
            ledger(&mut pool).raise(&child, &shop.get_allocation_draw(), Stamp::default());
            assert_eq!(
                Borrower(&shop).get_unbacked_amounts(&pool).to_string(),
                unbacked
            );
            assert!(Borrower(&shop).is_backed_by(&pool, Part::Base, &cpus(1)));
            assert_eq!(
                Borrower(&shop).is_backed_by(&pool, Part::Extra, &cpus(1)),
                unbacked.is_empty()
            );
        }
    }
}
