//! One child's claim, and how low it may go given what the child wants and has.

use std::{fmt, num::ParseIntError, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::ChildId;
use crate::kubernetes::ResourceList;

/// How long a claim waits for an admitted write. The API server gives a write 34 s. One that lands
/// even later is not funded unless it still fits, so this decides only how soon an abandoned claim
/// is freed.
pub const HOLD_DURATION: SignedDuration = SignedDuration::from_secs(45);

/// For this long after a hold has run out unused, its child gets no other. A request that fails and
/// is retried for ever thus keeps the room for half of the time at most, and a sibling's own
/// retries outlast that.
pub const LAPSE_TIME: SignedDuration = SignedDuration::from_secs(45);

/// A value that no write has set before. A write that changes nothing keeps the object's
/// `resourceVersion`, and so would fence nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The process that made it.
    pub author: u32,
    /// Counts that process's stamps.
    pub serial: u32,
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:016x}",
            u64::from(self.author) << 32 | u64::from(self.serial)
        )
    }
}

impl FromStr for Stamp {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [a, b, c, d, serial @ ..] = u64::from_str_radix(text, 16)?.to_be_bytes();
        Ok(Self {
            author: u32::from_be_bytes([a, b, c, d]),
            serial: u32::from_be_bytes(serial),
        })
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

/// What was admitted and has not been seen stored yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The claim stays at least this high.
    pub amounts: ResourceList,
    /// When it began or last grew, in whole seconds as it is stored.
    pub since: Timestamp,
}

impl Hold {
    pub(super) fn new(amounts: ResourceList, now: Timestamp) -> Self {
        Self {
            amounts,
            since: Timestamp::from_second(now.as_second()).unwrap_or(now),
        }
    }

    /// The time until it ends by itself. One dated far ahead, by a replica with a wrong clock, has
    /// none.
    pub fn time_left(&self, now: Timestamp) -> Option<SignedDuration> {
        let age = now.duration_since(self.since);
        (age.abs() < HOLD_DURATION).then(|| HOLD_DURATION - age)
    }

    /// If it has run out lately, the time until its child may have another.
    pub fn lapse_left(&self, now: Timestamp) -> Option<SignedDuration> {
        let overdue = now.duration_since(self.since) - HOLD_DURATION;
        (!overdue.is_negative() && overdue < LAPSE_TIME).then(|| LAPSE_TIME - overdue)
    }
}

/// The share of an account that is set aside for one child.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// How much, without zeros.
    pub amounts: ResourceList,
    /// The part of that which the child holds above its grant or budget for the time being.
    pub extra: ResourceList,
    /// Why it may not be lowered yet. One that has run out stays for a while, with no amounts.
    pub hold: Option<Hold>,
    /// When a loan gives it back. It is only for messages.
    pub until: Option<LoanExpiry>,
    /// Changes with every write of this claim.
    pub stamp: Stamp,
}

/// When a loan's claim comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoanExpiry {
    /// At this time, if no pod holds it then.
    End(Timestamp),
    /// The loan has ended, and pods still hold it.
    Overdue,
}

/// The part of a claim that growth is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A grant or a budget, which only the account's own limit pays for.
    Base,
    /// What is above that for the time being, which borrowing may pay for too.
    Extra,
}

/// A child as one account sees it: an environment in a tenant, or a tenant in its supplier.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Child {
    /// What it is to have from this account: a grant or a budget. `None` if it is gone or belongs
    /// elsewhere.
    pub desired: Option<ResourceList>,
    /// What it has from this account.
    pub enforced: Option<Enforced>,
    /// It is being deleted, and keeps its claim until it is gone.
    pub leaving: bool,
    /// Whatever it has above what it desires is extra, and goes back once it is idle.
    pub elastic: bool,
    /// When it ends, if it is a loan.
    pub until: Option<LoanExpiry>,
}

impl Child {
    /// Accounts for a namespace that is being deleted, whose quota may go before its pods and
    /// volumes do. `in_use` is their cost, and `last_promised` stands in for a deleted quota.
    pub fn retain_usage(&mut self, in_use: &ResourceList, last_promised: ResourceList) {
        let enforced = self.enforced.get_or_insert_with(|| Enforced {
            consumable: last_promised.clone(),
            promised: last_promised,
            used: ResourceList::default(),
            proven: true,
            frozen: true,
        });
        enforced.consumable = enforced.consumable.max(in_use);
    }

    /// What ends a hold that it reaches. An elastic child that joins is held at what it uses.
    fn get_stored_amounts(&self) -> Option<ResourceList> {
        let desired = self.desired.clone()?;
        Some(match &self.enforced {
            Some(enforced) if self.elastic && enforced.proven => desired.max(&enforced.used),
            _ => desired,
        })
    }
}

/// Where a claim takes effect: an environment's quota, or a tenant's funds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enforced {
    /// What it is set to allow.
    pub promised: ResourceList,
    /// The most that it can consume as it stands, which lags behind a lowered promise.
    pub consumable: ResourceList,
    /// What is in use.
    pub used: ResourceList,
    /// Whether it is known to be in force. A quota in a pending namespace may be restored or
    /// planted.
    pub proven: bool,
    /// Whether the controller leaves it as it is.
    pub frozen: bool,
}

impl Claim {
    /// One with no hold and no extra.
    pub fn new(amounts: ResourceList, stamp: Stamp) -> Self {
        Self {
            amounts,
            extra: ResourceList::default(),
            hold: None,
            until: None,
            stamp,
        }
    }

    /// The claim without its extra.
    pub fn base(&self) -> ResourceList {
        if self.extra.is_empty() {
            return self.amounts.clone();
        }
        self.amounts.saturating_sub(&self.extra)
    }

    /// The same claim, with one part raised to reach `amounts`. The base grows into the extra.
    pub(super) fn raised(&self, part: Part, amounts: &ResourceList) -> Self {
        let base = match part {
            Part::Base => self.base().max(amounts),
            Part::Extra => self.base(),
        };
        let amounts = self.amounts.max(amounts);
        Self {
            extra: amounts.saturating_sub(&base),
            amounts,
            ..self.clone()
        }
    }

    /// Whether its parts are within it, as in every claim that was ever written.
    pub(super) fn is_sound(&self) -> bool {
        self.amounts.covers(&self.extra)
            && self
                .hold
                .as_ref()
                .is_none_or(|hold| self.amounts.covers(&hold.amounts))
    }

    /// Whether it has a hold that `stored` reaches.
    pub fn is_landed_by(&self, stored: &ResourceList) -> bool {
        self.hold
            .as_ref()
            .is_some_and(|hold| stored.covers(&hold.amounts))
    }

    /// The hold, unless it has expired.
    pub fn live_hold(&self, now: Timestamp) -> Option<&Hold> {
        self.hold
            .as_ref()
            .filter(|hold| hold.time_left(now).is_some())
    }

    /// The hold, unless it has expired or what is stored for the child has reached it.
    pub fn open_hold(&self, child: &Child, now: Timestamp) -> Option<&Hold> {
        self.live_hold(now).filter(|hold| {
            !child
                .get_stored_amounts()
                .is_some_and(|arrived| arrived.covers(&hold.amounts))
        })
    }

    /// The claim as low as it may go now, which is never higher than it is; `None` if nothing needs
    /// it. `now` must be from before `child` was read.
    pub fn settled(&self, child: &Child, now: Timestamp) -> Option<Self> {
        let hold = self.open_hold(child, now);
        let lapsed = self.lapsed_hold(child, now);
        // A child that is leaving keeps its claim, but not what was added for a write that never
        // came.
        let is_kept = child.leaving && (hold.is_some() || !self.has_unused_hold(child));
        let granted = self.granted(child);
        let floors = [
            granted.as_ref(),
            child.enforced.as_ref().map(|o| &o.consumable),
            hold.map(|h| &h.amounts),
        ];
        let amounts = match self.lowered_to(is_kept, floors) {
            Some(amounts) => amounts,
            None if lapsed.is_some() => ResourceList::default(),
            None => return None,
        };
        let extra = self.extra_within(&amounts, child, hold);
        Some(Self {
            amounts,
            extra,
            hold: hold.cloned().or(lapsed),
            until: child.until,
            stamp: self.stamp,
        })
    }

    /// What the child's desire keeps of the claim. A grant that has to wait keeps no extra.
    fn granted(&self, child: &Child) -> Option<ResourceList> {
        let desired = child.desired.as_ref()?;
        let is_in_force = child
            .enforced
            .as_ref()
            .is_some_and(|enforced| enforced.proven);
        Some(if child.elastic && is_in_force {
            desired.min(&self.base())
        } else {
            desired.clone()
        })
    }

    /// How much is extra once the claim is lowered to `amounts`. Extra goes first.
    fn extra_within(
        &self,
        amounts: &ResourceList,
        child: &Child,
        hold: Option<&Hold>,
    ) -> ResourceList {
        let mut base = self.base();
        if let Some(desired) = &child.desired
            && child.elastic
        {
            let admitted = hold.map(|hold| hold.amounts.clone()).unwrap_or_default();
            base = base.min(&desired.max(&admitted));
        }
        amounts.saturating_sub(&base)
    }

    /// Whether it has a hold, live or not, that what is stored for the child has not reached.
    fn has_unused_hold(&self, child: &Child) -> bool {
        let arrived = child.get_stored_amounts().unwrap_or_default();
        self.hold
            .as_ref()
            .is_some_and(|hold| !arrived.covers(&hold.amounts))
    }

    /// The record of a hold that has run out unused, for as long as that matters.
    fn lapsed_hold(&self, child: &Child, now: Timestamp) -> Option<Hold> {
        let hold = self
            .hold
            .as_ref()
            .filter(|hold| hold.lapse_left(now).is_some())?;
        let unused = hold.amounts.is_empty() || self.has_unused_hold(child);
        unused.then(|| Hold {
            amounts: ResourceList::default(),
            since: hold.since,
        })
    }

    /// What remains of the claim once the controller has caught up with `child`, and idle extra has
    /// gone back, holds aside.
    pub fn to_projected(&self, child: &Child, is_covered: bool) -> Option<Self> {
        let enforced = child
            .enforced
            .as_ref()
            .and_then(|enforced| match child.desired {
                _ if enforced.frozen => Some(&enforced.consumable),
                None => None,
                // Extra is taken back only from a quota that is in force.
                Some(_) if is_covered || (child.elastic && enforced.proven) => Some(&enforced.used),
                Some(_) => Some(&enforced.consumable),
            });
        let is_kept = child.leaving && !self.has_unused_hold(child);
        let amounts = self.lowered_to(is_kept, [self.granted(child).as_ref(), enforced])?;
        Some(Self {
            extra: self.extra_within(&amounts, child, None),
            until: child.until,
            ..Self::new(amounts, self.stamp)
        })
    }

    /// The claim's amounts, each cut to the largest of `floors`; `None` if there is no floor at
    /// all.
    fn lowered_to<const N: usize>(
        &self,
        is_kept: bool,
        floors: [Option<&ResourceList>; N],
    ) -> Option<ResourceList> {
        let floor = floors
            .into_iter()
            .flatten()
            .cloned()
            .reduce(|a, b| a.max(&b))?;
        // The quota of a namespace that is being deleted goes before its pods and volumes do, and
        // its usage with it.
        if is_kept || floor.covers(&self.amounts) {
            return Some(self.amounts.clone());
        }
        Some(self.amounts.min(&floor))
    }
}

/// What a child is to have in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The child.
    pub child: ChildId,
    /// The part of its claim that grows.
    pub part: Part,
    /// Its new amounts in all, not the difference.
    pub amounts: ResourceList,
}

impl Growth {
    /// For a grant or a budget.
    pub fn base(child: &ChildId, amounts: &ResourceList) -> Self {
        Self {
            child: child.clone(),
            part: Part::Base,
            amounts: amounts.clone(),
        }
    }

    /// For what is above that.
    pub fn extra(child: &ChildId, amounts: &ResourceList) -> Self {
        Self {
            part: Part::Extra,
            ..Self::base(child, amounts)
        }
    }
}
