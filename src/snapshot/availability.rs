//! What an account could give beyond what it has left: its children's idle extra, and what it can
//! borrow.
//!
//! This goes by the cache, so it says only what is worth trying. Claims are raised and lowered by
//! Fund and Settle, as ever.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::{
    environment::Claimant,
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, AccountId, Borrower, Child, ChildId, Claim, Fit, Growth, Ledger, Part},
    quantity::Quantity,
    snapshot::ObjectStore,
};

/// The most children whose extra is taken back at once.
pub const MAX_CONCURRENT_RECLAIMS: usize = 32;

/// The tree of accounts at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The objects.
    pub objects: &'a ObjectStore,
    /// The time, which tells the holds that have ended.
    pub now: Timestamp,
}

/// How far a search for room goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchScope {
    /// What the account has left.
    Left,
    /// Also what it can borrow of what its suppliers have left.
    Borrowing,
    /// Also the idle extra of everyone else, here and in its suppliers.
    Reclaiming,
}

/// The next thing that brings growth closer to fitting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoomAction {
    /// Take this much back from each of these children.
    Reclaim(Vec<(ChildId, ResourceList)>),
    /// Borrow the rest.
    Borrow,
}

impl Snapshot<'_> {
    /// The most that the child could have in all of each of `keys` that the account limits.
    pub fn available(
        self,
        account: &Account,
        child: &ChildId,
        keys: &ResourceList,
        reach: SearchScope,
    ) -> ResourceList {
        let mut available = self.get_unclaimed(account, Some(child), keys, reach);
        if let Some(claim) = account.claim(child) {
            available.add(&claim.amounts.filter(|key, _| available.contains(key)));
        }
        available
    }

    /// The same, beyond the claim of whoever asks. It is negative where the account is overdrawn.
    fn get_unclaimed(
        self,
        account: &Account,
        asker: Option<&ChildId>,
        keys: &ResourceList,
        reach: SearchScope,
    ) -> ResourceList {
        let (Some(ledger), Some(own)) = (account.ledger(), account.limit()) else {
            return keys.times(0);
        };
        let limit = Borrower(account).extend_limit(&own, None);
        let mut gains = ResourceList::default().minus(ledger.allocated());
        if !account.borrowed().is_empty() {
            for supplier in self.objects.suppliers(account) {
                gains = gains.minus(&Borrower(account).get_unbacked_amounts(&supplier));
            }
        }
        if reach == SearchScope::Reclaiming {
            gains.add(&self.sum_idle(account, asker));
        }
        if reach != SearchScope::Left {
            // Borrowing pays off no overdraft.
            let left = limit.left(ledger.allocated());
            let allows = account.borrowing_max().saturating_sub(limit.amounts());
            let allows = allows.filter(|key, _| !left.amount(key).is_negative());
            gains.add(&self.get_borrowable(account, &allows, reach));
        }
        let most = |key: &ResourceName| {
            Some((
                key.clone(),
                limit.of(key)?.saturating_add(gains.amount(key)),
            ))
        };
        keys.names().filter_map(most).collect()
    }

    /// How much of what its max still `allows` the account's suppliers could give.
    fn get_borrowable(
        self,
        account: &Account,
        allows: &ResourceList,
        reach: SearchScope,
    ) -> ResourceList {
        let Some(child) = account.id.as_child() else {
            return ResourceList::default();
        };
        if allows.is_empty() || self.objects.lineage(account).fault.is_some() {
            return ResourceList::default();
        }
        let mut borrowable = allows.clone();
        for supplier in self.objects.suppliers(account) {
            let Some(enforced) = account.as_child_of(&supplier.id).enforced else {
                continue;
            };
            let allows = account.get_amounts_paid_by(&supplier.id, allows);
            let available = self.available(&supplier, &child, &account.get_draw(&allows), reach);
            for (key, amount) in allows.iter() {
                // Limits draw on a supplier's requests too, unless the tenant budgets those.
                let drawn = account.get_draw(&ResourceList::from_iter([(key.clone(), amount)]));
                let more = |drawn: &ResourceName| {
                    Some(
                        available
                            .get(drawn)?
                            .saturating_sub(enforced.consumable.amount(drawn)),
                    )
                };
                if let Some(least) = drawn.names().filter_map(more).min() {
                    borrowable.insert(
                        key.clone(),
                        least.clamp(Quantity::ZERO, borrowable.amount(key)),
                    );
                }
            }
        }
        borrowable
    }

    /// The highest account that a tenant could have borrowed this from, had that had it to lend.
    pub fn find_short_lender(self, tenant: &Account, lacking: &ResourceList) -> Option<AccountId> {
        let lineage = self.objects.lineage(tenant);
        let mut lender = None;
        for borrower in std::iter::once(tenant).chain(lineage.ancestors.iter().map(AsRef::as_ref)) {
            if !borrower
                .borrowing_max()
                .saturating_sub(&borrower.allocated())
                .covers(lacking)
            {
                break;
            }
            let mut sources = borrower.desired_sources().into_iter();
            let source = sources.find(|it| lacking.names().any(|key| it.amounts.contains(key)));
            lender = source.map(|source| source.account);
        }
        lender
    }

    /// What is to be done for growth that does not fit, if anything would make it fit. The
    /// account's own idle extra goes before any borrowing.
    pub fn plan_room(self, account: &Account, growth: &Growth) -> Option<RoomAction> {
        if growth.part == Part::Base && account.ledger()?.extra().is_empty() {
            return None;
        }
        let (Fit::Short(shortage) | Fit::Tolerated(shortage)) =
            account.check_fit_with_credit(growth, None)
        else {
            return None;
        };
        let lacking: ResourceList = shortage
            .shortfalls
            .iter()
            .map(|short| (short.name.clone(), short.needs.saturating_sub(short.left)))
            .collect();
        let available = self.available(account, &growth.child, &lacking, SearchScope::Reclaiming);
        let requested = growth.amounts.filter(|key, _| lacking.contains(key));
        if !available.covers(&requested) || !account.fits_without_extra(growth) {
            return None;
        }
        let holders = self.select_idle_holders(account, Some(&growth.child), &lacking);
        Some(if holders.is_empty() {
            RoomAction::Borrow
        } else {
            RoomAction::Reclaim(holders)
        })
    }

    /// Whether the base of the child's claim can be raised to `amounts`, now or after a remedy.
    pub fn has_room(self, account: &Account, child: &ChildId, amounts: &ResourceList) -> bool {
        account.allows_claim(child, amounts)
            || self
                .plan_room(account, &Growth::base(child, amounts))
                .is_some()
    }

    /// The first of many growths that does not fit, and has a remedy. It sums the idle extra once.
    pub fn find_satisfiable_growth(
        self,
        account: &Account,
        growths: impl Iterator<Item = Growth>,
    ) -> Option<Growth> {
        if account.ledger()?.extra().is_empty() {
            return None;
        }
        let mut growths = growths
            .filter(|growth| account.fits_without_extra(growth))
            .peekable();
        growths.peek()?;
        let unclaimed = self.get_unclaimed(
            account,
            None,
            account.limit()?.amounts(),
            SearchScope::Reclaiming,
        );
        growths.find(|growth| {
            let claimed = account
                .claim(&growth.child)
                .map(|claim| claim.amounts.clone());
            let needs = growth.amounts.saturating_sub(&claimed.unwrap_or_default());
            unclaimed.covers(&needs.filter(|key, _| unclaimed.contains(key)))
                && self.plan_room(account, growth).is_some()
        })
    }

    /// As few children as have `requested` idle between them, each with its share of that.
    pub fn select_idle_holders(
        self,
        account: &Account,
        except: Option<&ChildId>,
        requested: &ResourceList,
    ) -> Vec<(ChildId, ResourceList)> {
        let mut idle = self.list_idle_claims(account, except);
        idle.sort_by_cached_key(|(_, idle)| {
            Reverse(
                requested
                    .names()
                    .map(|key| idle.amount(key))
                    .collect::<Vec<_>>(),
            )
        });
        let mut lacking = requested.clone();
        let mut holders = Vec::new();
        for (child, idle) in idle {
            let share = idle.min(&lacking);
            if !share.is_empty() && holders.len() < MAX_CONCURRENT_RECLAIMS {
                lacking = lacking.saturating_sub(&share);
                holders.push((child.clone(), share));
            }
        }
        holders
    }

    fn sum_idle(self, account: &Account, except: Option<&ChildId>) -> ResourceList {
        let idle = self.list_idle_claims(account, except);
        idle.iter()
            .fold(ResourceList::default(), |sum, (_, idle)| sum.plus(idle))
    }

    fn list_idle_claims<'a>(
        self,
        account: &'a Account,
        except: Option<&ChildId>,
    ) -> Vec<(&'a ChildId, ResourceList)> {
        let claims = account.ledger().into_iter().flat_map(Ledger::claims);
        claims
            .filter(|(child, _)| except != Some(child))
            .map(|(child, claim)| (child, self.get_idle_amounts(account, child, claim)))
            .filter(|(_, idle)| !idle.is_empty())
            .collect()
    }

    /// The child with its usage corrected. A namespace may use more than its quota says. A tenant
    /// uses less than it has allocated, if some of that is idle.
    fn get_corrected_child(self, account: &AccountId, id: &ChildId, claim: &Claim) -> Child {
        let mut claimant = get_cached_claimant(self.objects, id);
        if let Some(quota) = claimant.quota()
            && let Some(counted) = self.objects.undercounts.get_counted_usage(quota, self.now)
        {
            claimant.apply_count(counted);
        }
        let mut child = claimant.as_child_of(account);
        if let (ChildId::Tenant(name), Some(enforced)) = (id, &mut child.enforced)
            && !claim.extra.is_empty()
            && let Some(borrower) = self.objects.borrower(account, name)
        {
            let idle = borrower.get_draw(&self.sum_idle(borrower, None));
            enforced.used = enforced.used.saturating_sub(&idle);
        }
        child
    }

    /// The part of a claim that its child neither needs nor is held for.
    fn get_idle_amounts(self, account: &Account, id: &ChildId, claim: &Claim) -> ResourceList {
        let child = self.get_corrected_child(&account.id, id, claim);
        let is_covered = child
            .desired
            .as_ref()
            .is_some_and(|desired| account.covers(id, desired));
        let firm = claim
            .to_projected(&child, is_covered)
            .map(|firm| firm.amounts)
            .unwrap_or_default();
        let held = claim
            .open_hold(&child, self.now)
            .map(|hold| hold.amounts.clone());
        claim
            .amounts
            .saturating_sub(&firm.max(&held.unwrap_or_default()))
    }
}

/// The objects of a child, from the cache.
pub fn get_cached_claimant(objects: &ObjectStore, child: &ChildId) -> Claimant {
    let found = match child {
        ChildId::Environment(name) => objects.environment(name).map(Claimant::Environment),
        ChildId::Tenant(name) => objects.tenant(name).cloned().map(Claimant::Tenant),
        ChildId::Loan(id) => objects
            .environment(&id.namespace)
            .map(|environment| Claimant::Loan {
                environment,
                name: id.name.clone(),
                loan: objects.named(&id.name).cloned(),
            }),
    };
    found.unwrap_or(Claimant::Absent)
}
