//! An amount for each of some resources.
//!
//! A list is one sorted, shared slice with no name twice. So a clone costs a counter, and ten
//! thousand environments with the same quota can hold one copy.

use std::{fmt, iter, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::ResourceName;
use crate::{api::Amounts, quantity::Quantity};

/// Amounts by name, in the order of their names. In arithmetic, a name that is absent counts as 0.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ResourceList(Arc<[(ResourceName, Quantity)]>);

impl ResourceList {
    /// The amounts of a status. One that is no quantity is left out.
    pub fn from_amounts(amounts: &Amounts) -> Self {
        amounts
            .iter()
            .filter_map(|(key, amount)| {
                Some((ResourceName::verbatim(key), amount.quantity().ok()?))
            })
            .collect()
    }

    /// The list as a status shows it: every amount a canonical string.
    pub fn to_amounts(&self) -> Amounts {
        self.iter()
            .map(|(name, amount)| (name.to_string(), amount.into()))
            .collect()
    }

    pub fn get(&self, name: &ResourceName) -> Option<Quantity> {
        self.position(name).ok().map(|at| self.0[at].1)
    }

    /// The amount, or 0 if the name is absent.
    pub fn amount(&self, name: &ResourceName) -> Quantity {
        self.get(name).unwrap_or_default()
    }

    pub fn contains(&self, name: &ResourceName) -> bool {
        self.get(name).is_some()
    }

    /// Sets an amount. A new name copies the list, so build long ones with `collect`.
    pub fn insert(&mut self, name: ResourceName, amount: Quantity) {
        match self.position(&name) {
            Ok(at) => Arc::make_mut(&mut self.0)[at].1 = amount,
            Err(at) => {
                let (before, after) = self.0.split_at(at);
                self.0 = before
                    .iter()
                    .cloned()
                    .chain([(name, amount)])
                    .chain(after.iter().cloned())
                    .collect();
            }
        }
    }

    pub fn remove(&mut self, name: &ResourceName) {
        if let Ok(at) = self.position(name) {
            self.0 = self.0[..at]
                .iter()
                .chain(&self.0[at + 1..])
                .cloned()
                .collect();
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&ResourceName, Quantity)> + Clone {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &ResourceName> + Clone {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a clone of this list exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The sums, over the names of both.
    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, Quantity::saturating_add)
    }

    /// The sums, over the names of all `lists`.
    pub fn sum<'a>(lists: impl IntoIterator<Item = &'a Self>) -> Self {
        lists
            .into_iter()
            .fold(Self::default(), |sum, list| sum.plus(list))
    }

    /// Like [`Self::plus`], in place.
    pub fn add(&mut self, other: &Self) {
        if !self.names().eq(other.names()) {
            *self = self.plus(other);
            return;
        }
        for ((_, ours), (_, theirs)) in Arc::make_mut(&mut self.0).iter_mut().zip(other.iter()) {
            *ours = ours.saturating_add(theirs);
        }
    }

    /// The differences, over the names of both. They may be negative.
    pub fn minus(&self, other: &Self) -> Self {
        self.combine(other, Quantity::saturating_sub)
    }

    /// Each amount `count` times over, or the nearest amount in range.
    pub fn times(&self, count: u32) -> Self {
        Self(
            self.iter()
                .map(|(name, amount)| (name.clone(), amount.saturating_mul(count)))
                .collect(),
        )
    }

    /// By how much each of our amounts is above theirs, for those that are.
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.minus(other)
            .filter(|_, amount| amount > Quantity::ZERO)
    }

    /// The smaller amounts, without zeros.
    pub fn min(&self, other: &Self) -> Self {
        self.combine(other, Quantity::min).without_zeros()
    }

    /// Our amounts, each cut to its bound if it has one.
    pub fn bounded_by(&self, bounds: &Self) -> Self {
        let cut = |(name, amount): (&ResourceName, Quantity)| {
            let bound = bounds.get(name).unwrap_or(amount);
            (name.clone(), amount.min(bound))
        };
        self.iter().map(cut).collect()
    }

    /// The larger amounts, over the names of both.
    pub fn max(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| theirs.max(ours))
    }

    /// Our amounts, and those of `fallback` for the names that we lack.
    pub fn with_defaults(&self, fallback: &Self) -> Self {
        self.join(fallback, |ours, theirs| ours.or(theirs).unwrap_or_default())
    }

    /// Whether every amount of `other` is at most ours.
    pub fn covers(&self, other: &Self) -> bool {
        other
            .iter()
            .all(|(name, theirs)| theirs <= self.amount(name))
    }

    /// The entries that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&ResourceName, Quantity) -> bool) -> Self {
        let keep = |(name, amount): &&(ResourceName, Quantity)| keep(name, *amount);
        if self.0.iter().all(|entry| keep(&entry)) {
            return self.clone();
        }
        Self(self.0.iter().filter(keep).cloned().collect())
    }

    pub fn without_zeros(&self) -> Self {
        self.filter(|_, amount| !amount.is_zero())
    }

    /// The same, with the limits of each extended resource at least at its requests. Kubernetes
    /// counts only the requests, though a container's limit always equals them.
    pub fn with_extended_limits(&self) -> Self {
        let mut all = self.clone();
        for (name, amount) in self.iter() {
            if name.is_extended()
                && let Some(limits) = name.partner().filter(ResourceName::is_limit)
                && amount > self.amount(&limits)
            {
                all.insert(limits, amount);
            }
        }
        all
    }

    /// The amounts as Kubernetes stores them in a built-in object.
    pub fn round_up_to_milli(&self) -> Self {
        Self(
            self.iter()
                .map(|(name, amount)| (name.clone(), amount.round_up_to_milli()))
                .collect(),
        )
    }

    fn position(&self, name: &ResourceName) -> Result<usize, usize> {
        self.0.binary_search_by(|(ours, _)| ours.cmp(name))
    }

    /// `merge` of our amount and theirs, for each name of either list.
    fn combine(&self, other: &Self, merge: impl Fn(Quantity, Quantity) -> Quantity) -> Self {
        self.join(other, |ours, theirs| {
            merge(ours.unwrap_or_default(), theirs.unwrap_or_default())
        })
    }

    /// The same, where it matters that a name is absent. It walks the two sorted lists in step,
    /// unless one is empty and the other can be shared as it is.
    fn join(
        &self,
        other: &Self,
        merge: impl Fn(Option<Quantity>, Option<Quantity>) -> Quantity,
    ) -> Self {
        if other.is_empty() && self.iter().all(|(_, it)| merge(Some(it), None) == it) {
            return self.clone();
        }
        if self.is_empty() && other.iter().all(|(_, it)| merge(None, Some(it)) == it) {
            return other.clone();
        }
        let mut joined = Vec::with_capacity(self.len() + other.len());
        let mut rest = other.iter().peekable();
        for (name, ours) in self.iter() {
            while let Some((earlier, theirs)) = rest.next_if(|(it, _)| *it < name) {
                joined.push((earlier.clone(), merge(None, Some(theirs))));
            }
            let theirs = rest.next_if(|(it, _)| *it == name).map(|(_, it)| it);
            joined.push((name.clone(), merge(Some(ours), theirs)));
        }
        joined.extend(rest.map(|(later, theirs)| (later.clone(), merge(None, Some(theirs)))));
        Self(joined.into())
    }
}

/// Of two amounts for one name, the later stays.
impl FromIterator<(ResourceName, Quantity)> for ResourceList {
    fn from_iter<I: IntoIterator<Item = (ResourceName, Quantity)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.reverse();
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.reverse();
        Self(entries.into())
    }
}

/// As `kubectl create quota --hard` takes it: `limits.cpu=2,pods=10`.
impl fmt::Display for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self
            .iter()
            .map(|(name, amount)| format!("{name}={amount}"))
            .collect();
        f.write_str(&pairs.join(","))
    }
}

impl fmt::Debug for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

impl Serialize for ResourceList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Reads a map, keeping its names as they are. `null` is an empty list.
impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = ResourceList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of resource names to quantities")
    }

    fn visit_unit<E: de::Error>(self) -> Result<ResourceList, E> {
        Ok(ResourceList::default())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<ResourceList, A::Error> {
        iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
