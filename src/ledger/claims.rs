//! The claims on one account. A [`Ledger`] keeps its total equal to their sum, and knows how large
//! it is to store.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{ChildId, Claim, Hold, Part, Stamp};
use crate::kubernetes::{ResourceList, ResourceName};

/// The most children of one account.
pub const MAX_CLAIMS: usize = 4_000;

/// The most live holds in one account. It bounds what reviews that are never stored, forged ones
/// too, can leave behind.
pub const MAX_HOLDS: usize = 1_000;

/// The most that a ledger may grow to. It is part of one object in etcd, whose default limit is 1.5
/// MiB, beside the spec, `status.environments` and what is charged as it is found.
pub const MAX_BYTES: usize = 896 * 1024;

/// A claim of more keys than this is wide. Wide claims leave a quarter of a ledger to the others,
/// so that a few of them cannot close a pool to ordinary tenants.
const WIDE: usize = 32;

/// A line's kind, stamp, spaces and end, at most.
const LINE_BYTES: usize = 24;

/// A comma, and an index with its `=`, at most.
const AMOUNT_BYTES: usize = 7;

/// A key is stored once in the ledger, and with an amount up to three times in the rest of the
/// status.
const KEY_COPIES: usize = 4;
const KEY_BYTES: usize = 16;

/// Why a ledger cannot record more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    /// It has [`MAX_CLAIMS`].
    Claims,
    /// It would pass this many bytes.
    Bytes(usize),
}

/// The claims on one account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// The resources that claims record, sorted; `None` records all of them.
    keys: Option<Vec<ResourceName>>,
    claims: BTreeMap<ChildId, Claim>,
    allocated: ResourceList,
    /// The part of that which is extra.
    extra: ResourceList,
    /// The sum of [`line_bytes`].
    bytes: usize,
}

impl Ledger {
    /// An empty ledger that records only the resources in `budget`. The default one records all.
    pub fn for_budget(budget: &ResourceList) -> Self {
        Self {
            keys: Some(budget.names().cloned().collect()),
            ..Self::default()
        }
    }

    /// Whether the claims say how much of this resource each child has.
    pub fn records(&self, key: &ResourceName) -> bool {
        self.keys
            .as_ref()
            .is_none_or(|keys| keys.binary_search(key).is_ok())
    }

    pub(super) fn records_all(&self) -> bool {
        self.keys.is_none()
    }

    /// The resources that it records or, if it records all, those that occur.
    pub(super) fn keys(&self) -> Vec<ResourceName> {
        self.keys
            .clone()
            .unwrap_or_else(|| self.allocated.names().cloned().collect())
    }

    /// The part of `amounts` that a claim would record.
    pub fn recorded(&self, amounts: &ResourceList) -> ResourceList {
        amounts.filter(|key, amount| !amount.is_zero() && self.records(key))
    }

    /// Records exactly `keys`, which are sorted, from now on. A new key starts at 0 in every claim,
    /// so the caller must count it.
    pub fn record_only(&mut self, keys: Vec<ResourceName>) {
        if self.keys.as_ref() == Some(&keys) {
            return;
        }
        let claims = std::mem::take(&mut self.claims);
        *self = Self {
            keys: Some(keys),
            ..Self::default()
        };
        for (child, mut claim) in claims {
            claim.amounts = self.recorded(&claim.amounts);
            claim.extra = self.recorded(&claim.extra);
            if let Some(hold) = &mut claim.hold {
                hold.amounts = self.recorded(&hold.amounts);
            }
            self.set(&child, Some(claim));
        }
    }

    /// The sum of all claims.
    pub fn allocated(&self) -> &ResourceList {
        &self.allocated
    }

    /// The sum of their extra.
    pub fn extra(&self) -> &ResourceList {
        &self.extra
    }

    /// One child's claim.
    pub fn claim(&self, child: &ChildId) -> Option<&Claim> {
        self.claims.get(child)
    }

    /// Every claim, by child.
    pub fn claims(&self) -> impl ExactSizeIterator<Item = (&ChildId, &Claim)> {
        self.claims.iter()
    }

    /// The claims of loans.
    pub fn loans(&self) -> impl Iterator<Item = (&ChildId, &Claim)> {
        self.claims.range(ChildId::first_loan()..)
    }

    /// Their sum.
    pub fn lent(&self) -> ResourceList {
        self.loans()
            .fold(ResourceList::default(), |sum, (_, claim)| {
                sum.plus(&claim.amounts)
            })
    }

    /// Whether the child has a claim, and `amounts` is no growth over its base.
    pub fn covers(&self, child: &ChildId, amounts: &ResourceList) -> bool {
        self.covers_as(Part::Base, child, amounts)
    }

    /// Whether the child has a claim, and raising that part to reach `amounts` would not change it.
    pub fn covers_as(&self, part: Part, child: &ChildId, amounts: &ResourceList) -> bool {
        self.claim(child).is_some_and(|claim| match part {
            Part::Base => claim.base().covers(&self.recorded(amounts)),
            Part::Extra => claim.amounts.covers(&self.recorded(amounts)),
        })
    }

    /// Why there is no room to record and hold the child's growth to `amounts`, if there is none.
    pub fn is_full_for(&self, child: &ChildId, amounts: &ResourceList) -> Option<Full> {
        let old = self.claim(child);
        if old.is_none() && self.claims.len() >= MAX_CLAIMS {
            return Some(Full::Claims);
        }
        let amounts = self
            .recorded(amounts)
            .max(&old.map(|old| old.amounts.clone()).unwrap_or_default());
        let is_new_width =
            amounts.len() > WIDE && old.is_none_or(|old| old.amounts.len() < amounts.len());
        let bound = if is_new_width {
            MAX_BYTES / 4 * 3
        } else {
            MAX_BYTES
        };

        let keys: usize = self
            .allocated
            .with_defaults(&amounts)
            .names()
            .map(|key| key.as_str().len() + KEY_BYTES)
            .sum();
        let hold = Some(Hold::new(amounts.clone(), Timestamp::UNIX_EPOCH));
        let new = Claim {
            hold,
            extra: old.map(|old| old.extra.clone()).unwrap_or_default(),
            ..Claim::new(amounts, Stamp::default())
        };
        let lines =
            self.bytes - old.map_or(0, |old| line_bytes(child, old)) + line_bytes(child, &new);
        (lines + keys * KEY_COPIES > bound).then_some(Full::Bytes(bound))
    }

    /// By how much it may be past [`MAX_BYTES`], with what was migrated or charged as it was found.
    pub(super) fn excess_bytes(&self) -> usize {
        self.bytes.saturating_sub(MAX_BYTES)
    }

    /// Whether there is no room for another hold until some end.
    pub fn has_most_holds(&self, now: Timestamp) -> bool {
        self.claims.len() >= MAX_HOLDS
            && self
                .claims
                .values()
                .filter(|claim| claim.live_hold(now).is_some())
                .count()
                >= MAX_HOLDS
    }

    /// Raises the base of the child's claim to at least `amounts`, whether or not that fits, and
    /// stamps it.
    pub fn raise(&mut self, child: &ChildId, amounts: &ResourceList, stamp: Stamp) {
        self.raise_as(Part::Base, child, amounts, stamp);
    }

    /// The same for either part.
    pub fn raise_as(&mut self, part: Part, child: &ChildId, amounts: &ResourceList, stamp: Stamp) {
        let raised = self.raised(part, child, amounts, stamp);
        self.set(child, Some(raised));
    }

    /// Raises the claim to what the child was found to have, of which `base` is no extra.
    pub fn charge(&mut self, id: &ChildId, base: &ResourceList, has: &ResourceList, stamp: Stamp) {
        self.raise(id, base, stamp);
        self.raise_as(Part::Extra, id, has, stamp);
    }

    fn raised(&self, part: Part, child: &ChildId, amounts: &ResourceList, stamp: Stamp) -> Claim {
        let none = Claim::new(ResourceList::default(), stamp);
        let claim = self.claim(child).unwrap_or(&none);
        Claim {
            stamp,
            ..claim.raised(part, &self.recorded(amounts))
        }
    }

    /// Raises the claim, and keeps it there for a write that is not stored yet. An earlier hold
    /// stays within the new one, since its write may still land.
    ///
    /// Asking again for the same does not prolong a hold, and a child whose hold has just run out
    /// gets none: its claim stays up only if the write lands at once.
    pub fn hold(&mut self, child: &ChildId, amounts: &ResourceList, stamp: Stamp, now: Timestamp) {
        self.hold_as(Part::Base, child, amounts, stamp, now);
    }

    /// The same for either part.
    pub fn hold_as(
        &mut self,
        part: Part,
        child: &ChildId,
        amounts: &ResourceList,
        stamp: Stamp,
        now: Timestamp,
    ) {
        let amounts = self.recorded(amounts);
        let mut claim = self.raised(part, child, &amounts, stamp);
        claim.hold = Some(match claim.hold {
            // A new stamp at each retry could keep Settle from ever lowering the claim.
            Some(lapsed)
                if lapsed.lapse_left(now).is_some() && self.covers_as(part, child, &amounts) =>
            {
                return;
            }
            Some(lapsed) if lapsed.lapse_left(now).is_some() => lapsed,
            Some(live) if live.time_left(now).is_some() && live.amounts.covers(&amounts) => live,
            Some(live) if live.time_left(now).is_some() => {
                Hold::new(live.amounts.max(&amounts), now)
            }
            _ => Hold::new(amounts, now),
        });
        self.set(child, Some(claim));
    }

    /// [`Self::hold`] for a request that shows `stored` to be stored until now.
    pub fn hold_above(
        &mut self,
        child: &ChildId,
        stored: &ResourceList,
        amounts: &ResourceList,
        stamp: Stamp,
        now: Timestamp,
    ) {
        let hold = self.claim(child).and_then(|claim| claim.hold.as_ref());
        // Anything reaches the record of a hold that ran out unused, and a retry must not end that.
        let is_lapsed =
            hold.is_some_and(|hold| hold.amounts.is_empty() && hold.lapse_left(now).is_some());
        if !is_lapsed {
            self.land(child, stored, stamp);
        }
        self.hold(child, amounts, stamp, now);
    }

    /// Ends the child's hold if `stored`, which was seen stored, reaches it.
    pub fn land(&mut self, child: &ChildId, stored: &ResourceList, stamp: Stamp) {
        if let Some(claim) = self.claim(child)
            && claim.is_landed_by(stored)
        {
            self.set(
                child,
                Some(Claim {
                    hold: None,
                    stamp,
                    ..claim.clone()
                }),
            );
        }
    }

    /// Replaces or removes the child's claim.
    pub fn set(&mut self, child: &ChildId, claim: Option<Claim>) {
        let old = match claim {
            Some(claim) => {
                self.allocated.add(&claim.amounts);
                if !claim.extra.is_empty() {
                    self.extra.add(&claim.extra);
                }
                self.bytes += line_bytes(child, &claim);
                self.claims.insert(child.clone(), claim)
            }
            None => self.claims.remove(child),
        };
        if let Some(old) = old {
            self.allocated = self.allocated.minus(&old.amounts).without_zeros();
            if !old.extra.is_empty() {
                self.extra = self.extra.saturating_sub(&old.extra);
            }
            self.bytes -= line_bytes(child, &old);
        }
    }

    /// The children whose claims differ between two versions of a ledger.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a ChildId> {
        let changed = self
            .claims()
            .filter(|(child, claim)| other.claim(child) != Some(claim));
        let added = other
            .claims()
            .filter(|(child, _)| self.claim(child).is_none());
        changed.chain(added).map(|(child, _)| child)
    }
}

/// The most that a claim takes to store.
fn line_bytes(child: &ChildId, claim: &Claim) -> usize {
    let list = |amounts: &ResourceList| {
        amounts
            .iter()
            .map(|(_, amount)| AMOUNT_BYTES + amount.printed_len())
            .sum::<usize>()
    };
    let hold = claim
        .hold
        .as_ref()
        .map_or(0, |hold| LINE_BYTES + list(&hold.amounts));
    let name = match child {
        ChildId::Loan(loan) => loan.namespace.len() + loan.name.len() + LINE_BYTES,
        _ => child.name().len(),
    };
    name + LINE_BYTES + list(&claim.amounts) + list(&claim.extra) + hold
}
