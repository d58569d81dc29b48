//! Whether growth fits a limit and, where it does not, the numbers and their wording.

use std::{cmp::Reverse, collections::BTreeSet, fmt};

use super::{AccountId, ChildId, Claim, Ledger, LoanExpiry};
use crate::{
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// Enough to know whom to ask, and short enough for one line.
const HOLDERS_SHOWN: usize = 3;

/// The most that an account may give out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A tenant's: only the keys that it names are limited.
    Budget(ResourceList),
    /// A pool's: besides, it has none of what nodes would report and none does.
    Capacity(ResourceList),
}

impl Limit {
    /// The limit on one resource, if it has one.
    pub fn of(&self, name: &ResourceName) -> Option<Quantity> {
        match self {
            Self::Budget(budget) => budget.get(name),
            Self::Capacity(capacity) => capacity
                .get(name)
                .or_else(|| name.node_resource().map(|_| Quantity::ZERO)),
        }
    }

    /// The amounts that it names.
    pub fn amounts(&self) -> &ResourceList {
        let (Self::Budget(amounts) | Self::Capacity(amounts)) = self;
        amounts
    }

    /// The part of `amounts` that it limits.
    pub fn limited(&self, amounts: &ResourceList) -> ResourceList {
        amounts.filter(|name, _| self.of(name).is_some())
    }

    /// What is left of each limited resource that is named or allocated; negative where it is
    /// overdrawn.
    pub fn left(&self, allocated: &ResourceList) -> ResourceList {
        self.amounts().minus(&self.limited(allocated))
    }

    /// The resources in which one child's growth from `claimed` to `amounts` would pass it.
    fn shortfalls(
        &self,
        allocated: &ResourceList,
        claimed: &ResourceList,
        amounts: &ResourceList,
    ) -> Vec<Shortfall> {
        let mut shortfalls = Vec::new();
        for (name, amount) in amounts.iter() {
            let Some(limit) = self.of(name) else {
                continue;
            };
            let needs = amount.saturating_sub(claimed.amount(name));
            let left = limit.saturating_sub(allocated.amount(name));
            let room = left.max(Quantity::ZERO);
            if needs > room {
                shortfalls.push(Shortfall {
                    name: name.clone(),
                    needs,
                    left,
                    limit,
                    fits: claimed.amount(name).saturating_add(room),
                });
            }
        }
        shortfalls
    }
}

/// One resource of which an account has too little.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// The resource.
    pub name: ResourceName,
    /// The growth over the child's claim.
    pub needs: Quantity,
    /// What the account has left; negative if it is overdrawn.
    pub left: Quantity,
    /// The account's limit.
    pub limit: Quantity,
    /// The most that the child could have in all.
    pub fits: Quantity,
}

/// Growth that does not fit, with the numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// The account.
    pub account: AccountId,
    /// Every resource that is short, by name.
    pub shortfalls: Vec<Shortfall>,
    /// Who holds most of the first of them.
    pub holders: Holders,
}

/// The largest claims on one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holders(Vec<Holder>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Holder {
    child: ChildId,
    key: ResourceName,
    amount: Quantity,
    extra: Quantity,
    until: Option<LoanExpiry>,
    leaving: bool,
}

impl Holders {
    /// Points out the holders that are being deleted, which a person would not expect to count.
    pub fn mark_leaving(&mut self, leaving: &BTreeSet<ChildId>) {
        for holder in &mut self.0 {
            holder.leaving = leaving.contains(&holder.child);
        }
    }
}

impl Ledger {
    /// The resources in which raising the child's claim to `amounts` would pass the limit. Only
    /// growth counts, so an overdrawn account still lets a child keep or lower what it has.
    pub fn shortfalls(
        &self,
        limit: &Limit,
        child: &ChildId,
        amounts: &ResourceList,
    ) -> Vec<Shortfall> {
        let claimed = self.claim(child).map(|claim| claim.amounts.clone());
        limit.shortfalls(self.allocated(), &claimed.unwrap_or_default(), amounts)
    }

    /// The same, as if nobody had any extra.
    pub(super) fn base_shortfalls(
        &self,
        limit: &Limit,
        child: &ChildId,
        amounts: &ResourceList,
    ) -> Vec<Shortfall> {
        let claimed = self.claim(child).map(Claim::base).unwrap_or_default();
        limit.shortfalls(&self.allocated().minus(self.extra()), &claimed, amounts)
    }

    /// The child's shortfalls, with who holds the first of them. `None` if there are none.
    pub fn shortage(
        &self,
        account: &AccountId,
        child: &ChildId,
        shortfalls: Vec<Shortfall>,
    ) -> Option<Shortage> {
        let first = &shortfalls.first()?.name;
        // Every environment holds exactly one namespace, so naming some would tell nothing.
        let holders = if *first == ResourceName::NAMESPACES {
            Holders::default()
        } else {
            self.holders(first, Some(child))
        };
        Some(Shortage {
            account: account.clone(),
            shortfalls,
            holders,
        })
    }

    /// The largest claims on a resource, but for the child that is asking. If loans hold some, the
    /// largest of those is among them, since it comes back by itself.
    pub fn holders(&self, name: &ResourceName, except: Option<&ChildId>) -> Holders {
        let others = self.claims().filter(|(child, _)| except != Some(child));
        let mut held: Vec<_> = others
            .filter(|(_, claim)| claim.amounts.contains(name))
            .collect();
        held.sort_unstable_by_key(|(child, claim)| (Reverse(claim.amounts.amount(name)), *child));
        let largest_loan = held
            .iter()
            .position(|(child, _)| matches!(child, ChildId::Loan(_)));
        let shown = held
            .into_iter()
            .enumerate()
            .filter(|(rank, _)| *rank < HOLDERS_SHOWN || Some(*rank) == largest_loan);
        let holder = |(_, (child, claim)): (_, (&ChildId, &Claim))| Holder {
            child: child.clone(),
            key: name.clone(),
            amount: claim.amounts.amount(name),
            extra: claim.extra.amount(name),
            until: claim.until,
            leaving: false,
        };
        Holders(shown.map(holder).collect())
    }
}

/// With a leading space, and nothing if there are none.
impl fmt::Display for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, holder) in self.0.iter().enumerate() {
            let lead = if index == 0 {
                " (largest holders: "
            } else {
                ", "
            };
            let kind = if let ChildId::Loan(_) = holder.child {
                "loan "
            } else {
                ""
            };
            let [amount, extra] = holder.key.readable_all([holder.amount, holder.extra]);
            write!(f, "{lead}{kind}{} {amount}", holder.child.name())?;
            if !holder.extra.is_zero() {
                write!(f, " including {extra} extra")?;
            }
            match (holder.leaving, holder.until) {
                (true, Some(_)) => f.write_str(" until its namespace is gone")?,
                (true, None) => f.write_str(" until its deletion ends")?,
                (false, Some(LoanExpiry::End(end))) => write!(f, " until {end}")?,
                (false, Some(LoanExpiry::Overdue)) => f.write_str(" overdue until its pods go")?,
                (false, None) => {}
            }
        }
        if self.0.is_empty() {
            Ok(())
        } else {
            f.write_str(")")
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has too little left: ", self.account)?;
        for (
            index,
            Shortfall {
                name,
                needs,
                left,
                limit,
                ..
            },
        ) in self.shortfalls.iter().enumerate()
        {
            let separator = if index == 0 { "" } else { "; " };
            let [needs, room, limit] =
                name.readable_all([*needs, *left.max(&Quantity::ZERO), *limit]);
            write!(
                f,
                "{separator}{name} needs {needs} more, {room} left of {limit}"
            )?;
            if left.is_negative() {
                let over = name.readable(Quantity::ZERO.saturating_sub(*left));
                write!(f, ", overdrawn by {over}")?;
            }
            if index == 0 {
                self.holders.fmt(f)?;
            }
        }
        // Without room for the namespace itself, no smaller ask would help.
        if matches!(self.account, AccountId::Tenant(_))
            && self
                .shortfalls
                .iter()
                .any(|short| short.name == ResourceName::NAMESPACES)
        {
            return f.write_str(". Delete an environment, or raise the budget.");
        }
        let fits: ResourceList = self
            .shortfalls
            .iter()
            .map(|short| (short.name.clone(), short.fits))
            .collect();
        write!(f, ". At most {} would fit.", fits.in_mebibytes(f64::floor))
    }
}
