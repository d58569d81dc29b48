//! What can be wrong with a LimitRange.
//!
//! There are two kinds of rule: those that Kubernetes checks when it stores a LimitRange, and those
//! that it does not, although it then rejects every pod that relies on the defaults.

use std::fmt;

use super::{
    LimitField::{self, Default, DefaultRequest, Max, MaxLimitRequestRatio, Min},
    LimitItem, LimitRange, LimitType, LimitValue, ResourceName, is_qualified,
    name::COMPUTE,
    nearest,
};
use crate::quantity::Quantity;

/// A broken rule, with the values that break it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    rule: Rule,
    values: Vec<LimitValue>,
}

/// Each comment lists the values of a violation of that rule, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Rule {
    UnknownType(LimitType),
    RepeatedType(LimitType),
    NoStorageBound,
    /// The value.
    UnknownResource,
    /// The value.
    PodDefault,
    /// The value that should be the lower, then the other.
    Above,
    /// The ratio.
    RatioBelowOne,
    /// The ratio, the max, the min.
    RatioAboveSpan,
    /// The defaultRequest, the default.
    Overcommitted,

    // Kubernetes stores a LimitRange that breaks the rules from here on.
    /// The value.
    Negative,
    /// The default.
    Indivisible,
    /// The default.
    ZeroLimit,
    /// The default.
    OnlyHugePages,
    /// The Container default, the Pod max.
    AbovePod,
    /// The default, the defaultRequest, the ratio.
    DefaultsBreakRatio,
    /// The value that needs this field of the Container item.
    Unsupplied(LimitField),
}

impl LimitRange {
    /// Every rule that this LimitRange, which must be [defaulted](Self::defaulted), breaks.
    pub fn violations(&self) -> Vec<Violation> {
        let mut found = Found(Vec::new());
        let no_defaults = LimitItem::new(LimitType::Container);
        let container = self.item(&LimitType::Container).unwrap_or(&no_defaults);
        for (at, item) in self.items().iter().enumerate() {
            if self.items()[..at]
                .iter()
                .any(|earlier| earlier.kind == item.kind)
            {
                found.push(Rule::RepeatedType(item.kind.clone()), []);
            }
            found.check_names(item);
            found.check_order(item);
            if item.kind == LimitType::Container {
                found.check_defaults(item);
            }
            if matches!(item.kind, LimitType::Container | LimitType::Pod) {
                found.check_defaults_against(container, item);
            }
        }
        found.0
    }
}

struct Found(Vec<Violation>);

impl Found {
    fn push<const N: usize>(&mut self, rule: Rule, values: [LimitValue; N]) {
        self.0.push(Violation {
            rule,
            values: values.into(),
        });
    }

    /// The type, and each value by itself.
    fn check_names(&mut self, item: &LimitItem) {
        match &item.kind {
            LimitType::Other(name) if !(name.contains('/') && is_qualified(name)) => {
                self.push(Rule::UnknownType(item.kind.clone()), []);
            }
            LimitType::PersistentVolumeClaim
                if !item.min.contains(&ResourceName::STORAGE)
                    && !item.max.contains(&ResourceName::STORAGE) =>
            {
                self.push(Rule::NoStorageBound, []);
            }
            _ => {}
        }
        for value in LimitField::ALL
            .into_iter()
            .flat_map(|field| item.values(field))
        {
            let name = &value.resource;
            let known = match item.kind {
                LimitType::Container | LimitType::Pod => name.suits_container(),
                _ if name.as_str().contains('/') => is_qualified(name.as_str()),
                _ => {
                    *name == ResourceName::STORAGE || ResourceName::quota_key(name.as_str()).is_ok()
                }
            };
            if item.kind == LimitType::Pod && matches!(value.field, Default | DefaultRequest) {
                self.push(Rule::PodDefault, [value]);
            } else if !known {
                // Defaulting copies a name into other fields, and it need be corrected only once.
                if !self.0.iter().any(|seen| seen.is_about_name_of(&value)) {
                    self.push(Rule::UnknownResource, [value]);
                }
            } else if value.field == MaxLimitRequestRatio && value.amount < Quantity::from(1) {
                self.push(Rule::RatioBelowOne, [value]);
            } else if value.amount.is_negative() {
                self.push(Rule::Negative, [value]);
            }
        }
    }

    /// min ≤ defaultRequest ≤ default ≤ max, and a ratio that min and max leave room for.
    fn check_order(&mut self, item: &LimitItem) {
        const ORDER: [(LimitField, LimitField); 6] = [
            (DefaultRequest, Default),
            (DefaultRequest, Max),
            (Default, Max),
            (Min, DefaultRequest),
            (Min, Default),
            (Min, Max),
        ];
        for (lower, upper) in ORDER {
            for low in item.values(lower) {
                match item.value(upper, &low.resource) {
                    Some(high) if low.amount > high.amount => self.push(Rule::Above, [low, high]),
                    Some(high)
                        if (lower, upper) == ORDER[0]
                            && low.amount != high.amount
                            && !low.resource.can_overcommit() =>
                    {
                        self.push(Rule::Overcommitted, [low, high]);
                    }
                    _ => {}
                }
            }
        }
        for ratio in item.values(MaxLimitRequestRatio) {
            if let (Some(max), Some(min)) = (
                item.value(Max, &ratio.resource),
                item.value(Min, &ratio.resource),
            ) && float_millis(ratio.amount) / 1000.0
                > float_millis(max.amount) / float_millis(min.amount)
            {
                self.push(Rule::RatioAboveSpan, [ratio, max, min]);
            }
        }
    }

    /// A container with nothing but these defaults must be valid.
    fn check_defaults(&mut self, container: &LimitItem) {
        for default in container
            .values(Default)
            .filter(|default| default.resource.suits_container())
        {
            if !is_whole(&default.resource, default.amount) {
                self.push(Rule::Indivisible, [default]);
            } else if default.amount.is_zero() && default.resource.is_cpu_or_memory() {
                self.push(Rule::ZeroLimit, [default]);
            } else if default.resource.is_huge_pages()
                && !container
                    .default_request
                    .names()
                    .any(ResourceName::is_cpu_or_memory)
            {
                self.push(Rule::OnlyHugePages, [default]);
            }
        }
        for request in container.values(DefaultRequest) {
            if !request.resource.can_overcommit() && !container.default.contains(&request.resource)
            {
                self.push(Rule::Unsupplied(Default), [request]);
            }
        }
    }

    /// A pod of containers with nothing but these defaults must be able to keep the bounds of
    /// `item`.
    fn check_defaults_against(&mut self, container: &LimitItem, item: &LimitItem) {
        let bounds = |field| {
            item.values(field)
                .filter(|bound| bound.resource.suits_container())
        };
        if item.kind == LimitType::Pod {
            // Enough containers reach any Pod min, provided that each has a request.
            for min in bounds(Min).filter(|min| !container.default_request.contains(&min.resource))
            {
                self.push(Rule::Unsupplied(DefaultRequest), [min]);
            }
            for max in bounds(Max) {
                match container.value(Default, &max.resource) {
                    Some(default) if default.amount > max.amount => {
                        self.push(Rule::AbovePod, [default, max]);
                    }
                    Some(_) => {}
                    None => self.push(Rule::Unsupplied(Default), [max]),
                }
            }
        }
        for ratio in bounds(MaxLimitRequestRatio).filter(|ratio| ratio.amount >= Quantity::from(1))
        {
            match (
                container.value(Default, &ratio.resource),
                container.value(DefaultRequest, &ratio.resource),
            ) {
                (Some(limit), Some(request))
                    if !keeps_ratio(limit.amount, request.amount, ratio.amount) =>
                {
                    self.push(Rule::DefaultsBreakRatio, [limit, request, ratio]);
                }
                (Some(_), _) => {}
                (None, _) => self.push(Rule::Unsupplied(Default), [ratio]),
            }
        }
    }
}

/// Whether Kubernetes finds a limit and a request within a `maxLimitRequestRatio`.
///
/// It divides in floating point, so a ratio that is met exactly can still fail. This does the same,
/// in order to agree.
pub fn keeps_ratio(limit: Quantity, request: Quantity, ratio: Quantity) -> bool {
    !limit.is_zero()
        && !request.is_zero()
        && float_millis(limit) / float_millis(request) * 1000.0 <= float_millis(ratio)
}

#[expect(
    clippy::cast_precision_loss,
    reason = "Kubernetes loses the same precision"
)]
fn float_millis(amount: Quantity) -> f64 {
    amount.millis() as f64
}

/// Whether a container can have this amount: devices and huge pages come only in whole ones.
pub(super) fn is_whole(resource: &ResourceName, amount: Quantity) -> bool {
    if resource.is_huge_pages() {
        resource
            .page_size()
            .is_some_and(|size| amount.ceil().millis() % size.millis() == 0)
    } else {
        amount.is_integer() || !resource.takes_integers_only()
    }
}

impl Violation {
    /// The values that break the rule together.
    pub fn values(&self) -> &[LimitValue] {
        &self.values
    }

    /// Whether Kubernetes itself refuses to store the LimitRange.
    pub fn is_rejected_by_kubernetes(&self) -> bool {
        use Rule::{AbovePod, DefaultsBreakRatio, Indivisible, Negative, ZeroLimit};
        !self.is_missing_default()
            && !matches!(
                self.rule,
                Negative | Indivisible | ZeroLimit | AbovePod | DefaultsBreakRatio
            )
    }

    /// Whether all that is wrong is a missing default, which another LimitRange could supply.
    pub fn is_missing_default(&self) -> bool {
        matches!(self.rule, Rule::Unsupplied(_) | Rule::OnlyHugePages)
    }

    /// The violation in words, with each value as `show` words it: for example, followed by who
    /// wrote it.
    pub fn describe(&self, show: impl Fn(&LimitValue) -> String) -> String {
        let [a, b, c] = [0, 1, 2].map(|at| self.values.get(at).map(&show).unwrap_or_default());
        let resource = self
            .values
            .first()
            .map_or("", |value| value.resource.as_str());
        match &self.rule {
            Rule::UnknownType(kind) => {
                let known = LimitType::ALL;
                let fix = nearest(kind.as_str(), known.iter().map(LimitType::as_str));
                format!(
                    "\"{kind}\" is not a type: write {}",
                    fix.unwrap_or("Container, Pod or PersistentVolumeClaim")
                )
            }
            Rule::RepeatedType(kind) => format!("there are two items of type {kind}: merge them"),
            Rule::NoStorageBound => {
                "a PersistentVolumeClaim item needs a min or a max for storage".to_owned()
            }
            Rule::UnknownResource => {
                let fix = match self.values.first() {
                    Some(value) if value.kind == LimitType::PersistentVolumeClaim => {
                        Some("storage")
                    }
                    value => value.and_then(|value| nearest(value.resource.resource(), COMPUTE)),
                };
                let any = "cpu, memory, ephemeral-storage, hugepages-SIZE or an extended resource \
                         such as nvidia.com/gpu";
                format!(
                    "{a} names no resource that this type can bound: write {}",
                    fix.unwrap_or(any)
                )
            }
            Rule::PodDefault => format!("{a} is not allowed: move it to the Container item"),
            Rule::Above | Rule::AbovePod => {
                format!("{a} is above {b}: lower the first or raise the second")
            }
            Rule::RatioBelowOne => format!("{a} is below 1: write 1 or more"),
            Rule::RatioAboveSpan => format!("{a} is more than {b} divided by {c}: lower the ratio"),
            Rule::Overcommitted => {
                format!(
                    "{a} differs from {b}: make them equal, as {resource} cannot be overcommitted"
                )
            }
            Rule::Negative => format!("{a} is negative: write 0 or more"),
            Rule::Indivisible => {
                format!("{a} would make containers invalid: write whole devices or pages")
            }
            Rule::ZeroLimit => {
                format!("{a} would leave containers with no limit: write more than 0")
            }
            Rule::OnlyHugePages => {
                format!(
                    "{a} would make containers invalid by itself: add a default for cpu or memory"
                )
            }
            Rule::DefaultsBreakRatio => {
                format!(
                    "{a} divided by {b} breaks {c}, so defaulted containers would be rejected: \
                     raise the request"
                )
            }
            Rule::Unsupplied(field) => {
                format!(
                    "{a} would reject every pod that does not state {resource}: add a Container \
                     {field} for it"
                )
            }
        }
    }

    fn is_about_name_of(&self, other: &LimitValue) -> bool {
        self.rule == Rule::UnknownResource
            && self
                .values
                .iter()
                .any(|value| value.kind == other.kind && value.resource == other.resource)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(LimitValue::to_string))
    }
}
