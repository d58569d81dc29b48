//! The LimitRange of a grant: the layers merged by type, field and resource, then defaulted as
//! Kubernetes would.
//!
//! Only the built-in default and defaultRequest ever move, and only to fit bounds. What a person
//! wrote stands, and is refused if it conflicts.

use std::fmt;

use super::{Reading, Stack, built_in};
use crate::{
    grant::Layer,
    kubernetes::{
        LimitField::{self, DefaultRequest, Max, MaxLimitRequestRatio, Min},
        LimitItem, LimitRange, LimitType, LimitValue, ResourceList, ResourceName, Violation,
        keeps_ratio,
    },
    quantity::Quantity,
};

/// The resources that have built-in defaults.
const DEFAULTED: [ResourceName; 3] = [
    ResourceName::CPU,
    ResourceName::MEMORY,
    ResourceName::EPHEMERAL_STORAGE,
];

/// How a value came to be in a LimitRange.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A layer says so.
    Stated(Layer),
    /// It is a built-in default that yielded.
    Moved,
    /// Kubernetes' defaulting copies it from this field, which the layer states.
    Copied(LimitField, Layer),
}

impl Source {
    pub(super) fn layer(self) -> Layer {
        match self {
            Self::Stated(layer) | Self::Copied(_, layer) => layer,
            Self::Moved => Layer::BuiltIn,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stated(layer) => layer.fmt(f),
            Self::Moved => f.write_str("built-in, moved to fit the bounds"),
            Self::Copied(field, layer) => write!(f, "copied from the {field} in {layer}"),
        }
    }
}

impl Stack {
    /// For each resource with built-in defaults, whether the quota bounds its requests and its
    /// limits.
    pub(super) fn bounded(&self) -> [[bool; 2]; 3] {
        DEFAULTED.map(|name| {
            [name.requests_key(), name.limits_key()].map(|key| self.grant.quota.contains(&key))
        })
    }

    /// Whether this built-in value is left out, because it would force on pods a value that the
    /// quota does not need.
    fn leaves_out(&self, field: LimitField, resource: &ResourceName) -> bool {
        let key = match field {
            LimitField::Default | Max => resource.limits_key(),
            DefaultRequest => resource.requests_key(),
            Min | MaxLimitRequestRatio => return false,
        };
        DEFAULTED.contains(resource) && !self.grant.quota.contains(&key)
    }

    /// What people wrote in one field, merged.
    fn stated(&self, kind: &LimitType, field: LimitField) -> ResourceList {
        let items = self
            .layers()
            .filter_map(|written| written.limits.item(kind));
        items.fold(ResourceList::default(), |above, item| {
            above.with_defaults(item.get(field))
        })
    }

    pub(super) fn complete_limit_range(&self) -> LimitRange {
        let [mut container, pod, claim] = LimitType::ALL.map(|kind| {
            let built_in = built_in::LIMIT_RANGE.item(&kind);
            let mut item = LimitItem::new(kind);
            for field in LimitField::ALL {
                let below = built_in.map(|it| {
                    it.get(field)
                        .filter(|resource, _| !self.leaves_out(field, resource))
                });
                *item.get_mut(field) = self
                    .stated(&item.kind, field)
                    .with_defaults(&below.unwrap_or_default());
            }
            item
        });
        for resource in DEFAULTED
            .iter()
            .filter(|resource| !self.leaves_out(DefaultRequest, resource))
        {
            self.fit_built_in_defaults(&mut container, &pod, resource);
        }
        LimitRange::from_iter([container, pod, claim]).defaulted()
    }

    fn fit_built_in_defaults(
        &self,
        container: &mut LimitItem,
        pod: &LimitItem,
        resource: &ResourceName,
    ) {
        let bounds = |field| {
            [
                container.get(field).get(resource),
                pod.get(field).get(resource),
            ]
            .into_iter()
            .flatten()
        };
        let (min, max) = (bounds(Min).max().unwrap_or_default(), bounds(Max).min());
        let ratio = bounds(MaxLimitRequestRatio)
            .min()
            .filter(|ratio| *ratio >= Quantity::from(1));
        let within_bounds =
            |amount: Quantity| max.map_or(amount.max(min), |max| amount.max(min).min(max));
        let steps = Steps::of(resource);

        let stated_request = self.stated(&container.kind, DefaultRequest).get(resource);
        if !self
            .stated(&container.kind, LimitField::Default)
            .contains(resource)
            && let Some(built_in) = container.default.get(resource)
        {
            let highest = match (stated_request, ratio) {
                (Some(request), Some(ratio)) => steps.highest_limit(request, ratio),
                _ => None,
            };
            container.default.insert(
                resource.clone(),
                within_bounds(built_in.min(highest.unwrap_or(built_in))),
            );
        }
        if stated_request.is_none() {
            // Where there is no default, Kubernetes will make the max the default.
            let limit = container
                .default
                .get(resource)
                .or(container.max.get(resource));
            let lowest = match (limit, ratio) {
                (Some(limit), Some(ratio)) => steps.lowest_request(limit, ratio),
                _ => None,
            };
            let request = within_bounds(
                container
                    .default_request
                    .amount(resource)
                    .max(lowest.unwrap_or_default()),
            );
            container
                .default_request
                .insert(resource.clone(), request.min(limit.unwrap_or(request)));
        }
    }

    /// How a value of this stack's LimitRange came to be.
    pub(super) fn limit_source(&self, value: &LimitValue) -> Source {
        let author = |field| {
            let states = |item: &LimitItem| item.get(field).contains(&value.resource);
            let written = self
                .layers()
                .find(|written| written.limits.item(&value.kind).is_some_and(states))?;
            Some(written.layer.clone())
        };
        if let Some(layer) = author(value.field) {
            return Source::Stated(layer);
        }
        let built_in = built_in::LIMIT_RANGE
            .item(&value.kind)
            .and_then(|it| it.get(value.field).get(&value.resource));
        let built_in = if self.leaves_out(value.field, &value.resource) {
            None
        } else {
            built_in
        };
        match built_in {
            Some(amount) if amount == value.amount => Source::Stated(Layer::BuiltIn),
            Some(_) => Source::Moved,
            None => [LimitField::Default, Max, Min]
                .into_iter()
                .find_map(|field| Some(Source::Copied(field, author(field)?)))
                .unwrap_or(Source::Stated(Layer::BuiltIn)),
        }
    }

    /// The rules that the LimitRange breaks, in words that name the layer of each value.
    pub(super) fn limit_faults(&self, reading: Reading) -> Vec<String> {
        let all_from = |violation: &Violation, is: &dyn Fn(Source) -> bool| {
            violation
                .values()
                .iter()
                .all(|value| is(self.limit_source(value)))
        };
        let is_cause = |violation: &Violation| {
            all_from(violation, &|source| matches!(source, Source::Stated(_)))
        };
        // With a min above the max, every default in between is wrong too. Saying so would only
        // hide the cause.
        let is_echo = |violation: &Violation| {
            !is_cause(violation)
                && self
                    .violations
                    .iter()
                    .any(|it| resource(it) == resource(violation) && is_cause(it))
        };
        let is_certain = |violation: &Violation| {
            reading == Reading::Whole
                || (!violation.is_missing_default()
                    && all_from(violation, &|it| it.layer() == self.top.layer))
        };
        let shown = self
            .violations
            .iter()
            .filter(|violation| is_certain(violation) && !is_echo(violation));
        shown
            .map(|violation| {
                violation.describe(|value| format!("{value} ({})", self.limit_source(value)))
            })
            .collect()
    }
}

fn resource(violation: &Violation) -> Option<&ResourceName> {
    violation.values().first().map(|value| &value.resource)
}

/// The finest amounts that a container can really get.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Steps {
    Millicores,
    Bytes,
}

impl Steps {
    fn of(resource: &ResourceName) -> Self {
        if *resource == ResourceName::CPU {
            Self::Millicores
        } else {
            Self::Bytes
        }
    }

    fn one(self) -> Option<Quantity> {
        Quantity::from(1).checked_div(Quantity::from(if self == Self::Millicores {
            1000
        } else {
            1
        }))
    }

    /// Kubernetes checks a ratio in floating point, so the exact answer can fail where the next
    /// step passes.
    fn highest_limit(self, request: Quantity, ratio: Quantity) -> Option<Quantity> {
        let exact = request.checked_scale(ratio)?;
        let limit = if self == Self::Millicores {
            exact.round_down_to_milli()
        } else {
            exact.floor()
        }
        .max(request);
        [limit, limit.checked_sub(self.one()?)?]
            .into_iter()
            .find(|limit| keeps_ratio(*limit, request, ratio))
    }

    fn lowest_request(self, limit: Quantity, ratio: Quantity) -> Option<Quantity> {
        let exact = limit.checked_div(ratio)?;
        let request = if self == Self::Millicores {
            exact.round_up_to_milli()
        } else {
            exact.ceil()
        };
        [request, request.checked_add(self.one()?)?]
            .into_iter()
            .find(|request| keeps_ratio(limit, *request, ratio))
    }
}
