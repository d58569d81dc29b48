//! From layers to a grant: built-in < the tenant's defaults < its profile < the ask, key by key.
//!
//! A [`Stack`] is a layer on top of those below it, with the grant that they come to. A tenant's
//! stacks are built once. An ask adds one more, which shares whatever it does not change. Which
//! layer a value came from is worked out only when someone asks.

pub mod ask;
mod built_in;
mod digest;
mod elastic;
#[cfg(test)]
pub(crate) mod fixtures;
mod layer;
mod limits;
mod owners;
mod quota;
mod suppliers;
mod terms;
mod warnings;

use std::sync::Arc;
use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use self::layer::Written;
pub use self::{
    ask::Ask,
    digest::digest,
    elastic::Elastic,
    layer::Layer,
    suppliers::{Suppliers, tenant_name_fault},
    terms::TenantTerms,
};
use crate::{
    input::Problems,
    kubernetes::{DevicePairs, LimitRange, LimitValue, ResourceList, ResourceName, Violation},
    quantity::Quantity,
};

/// All that an environment is to get, complete and canonical. Its JSON is the annotation
/// `allot.dev/grant`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The ResourceQuota's `spec.hard`.
    pub quota: ResourceList,
    /// The LimitRange's `spec.limits`, as Kubernetes would store it. With no items, there is no
    /// LimitRange.
    pub limit_range: LimitRange,
    /// Whether the policy `allot-limits` demands an ephemeral-storage limit, which Kubernetes never
    /// does. It is part of the grant so that it reaches an environment as any other change does:
    /// only once what runs there can take it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requires_ephemeral_limit: bool,
    /// How the quota grows above the grant, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elastic: Option<Arc<Elastic>>,
}

impl Grant {
    /// Whether something that fits `before` might not fit this grant.
    pub fn may_narrow(&self, before: &Self) -> bool {
        let had = before.reach();
        self.limit_range != before.limit_range
            || self.requires_ephemeral_limit != before.requires_ephemeral_limit
            || self
                .reach()
                .iter()
                .any(|(key, amount)| had.get(key).is_none_or(|had| amount < had))
    }

    /// The part of the quota for whose `limits.` keys the policy `allot-limits` demands a real
    /// limit.
    pub fn policed(&self) -> ResourceList {
        let ephemeral = ResourceName::EPHEMERAL_STORAGE.limits_key();
        self.quota
            .filter(|key, _| self.requires_ephemeral_limit || *key != ephemeral)
    }
}

/// A valid grant, which can tell where each of its values came from.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The grant.
    pub grant: Grant,
    stack: Arc<Stack>,
}

impl Resolved {
    fn new(stack: Arc<Stack>) -> Self {
        Self {
            grant: stack.grant.clone(),
            stack,
        }
    }

    /// What is valid, but probably not meant. What the tenant's own layers are warned of is not
    /// repeated.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.stack.no_room_for_a_container());
        if self.stack.top.layer == Layer::Ask {
            warnings.extend(self.stack.typos());
        }
        warnings
    }

    /// The layer that decided a key of the quota. The side of a pair that nobody named has the
    /// layer of the other.
    pub fn origin(&self, key: &ResourceName) -> Option<Layer> {
        self.grant
            .quota
            .contains(key)
            .then(|| self.stack.origin(key))
    }

    /// The layer that decided a value of the LimitRange. One that Kubernetes copies has the layer
    /// of its source.
    pub fn limit_origin(&self, value: &LimitValue) -> Layer {
        self.stack.limit_source(value).layer()
    }
}

/// Why an ask gives no grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    /// Every problem.
    pub problems: Problems,
    /// The quota, if only the LimitRange was wrong, so that a shortage can be reported along with
    /// it.
    pub quota: Option<ResourceList>,
}

/// A key of a grant that is above its `max`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OverMax {
    /// The key.
    pub name: ResourceName,
    amount: Quantity,
    origin: Layer,
    max: Quantity,
    max_origin: Layer,
}

impl OverMax {
    /// The layer that decided the amount.
    fn origin(&self) -> &Layer {
        &self.origin
    }
}

impl fmt::Display for OverMax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            amount,
            origin,
            max,
            max_origin,
        } = self;
        let [amount, most] = name.readable_all([*amount, *max]);
        write!(
            f,
            "{name}={amount} ({origin}) is above the max of {most} ({max_origin}): set {name} to \
             {max} or less"
        )
    }
}

/// A layer and all those below it.
#[derive(Clone, Debug, PartialEq)]
struct Stack {
    top: Written,
    below: Option<Arc<Stack>>,
    budget: ResourceList,
    device_pairs: DevicePairs,
    /// The quota if nobody named anything.
    floor: ResourceList,
    /// People's quotas, merged.
    named: ResourceList,
    /// People's `max`, merged.
    max: ResourceList,
    /// What the layers come to. It is valid only if they have no problems.
    grant: Grant,
    violations: Vec<Violation>,
}

impl Stack {
    /// The built-in layer of a tenant with this budget.
    fn new(budget: &ResourceList, device_pairs: &DevicePairs) -> Arc<Self> {
        let floor = quota::floor(budget);
        let mut stack = Self {
            top: Written::empty(Layer::BuiltIn),
            below: None,
            budget: budget.clone(),
            device_pairs: device_pairs.clone(),
            grant: Grant::default(),
            floor,
            named: ResourceList::default(),
            max: ResourceList::default(),
            violations: Vec::new(),
        };
        stack.set_quota(stack.floor.clone());
        stack.grant.limit_range = stack.complete_limit_range();
        Arc::new(stack)
    }

    fn set_quota(&mut self, quota: ResourceList) {
        self.grant.requires_ephemeral_limit =
            quota.contains(&ResourceName::EPHEMERAL_STORAGE.limits_key());
        self.grant.quota = quota;
    }

    /// This stack with one more layer.
    fn with(self: &Arc<Self>, mut top: Written) -> Arc<Self> {
        top.quota = self.device_pairs.complete_within(&top.quota, &self.budget);
        top.max = self.device_pairs.complete_within(&top.max, &self.budget);
        let mut stack = Self {
            below: Some(Arc::clone(self)),
            budget: self.budget.clone(),
            device_pairs: self.device_pairs.clone(),
            floor: self.floor.clone(),
            named: top.quota.with_defaults(&self.named),
            max: top.max.with_defaults(&self.max),
            grant: self.grant.clone(),
            violations: self.violations.clone(),
            top,
        };
        if !(stack.top.quota.is_empty() && stack.top.max.is_empty()) {
            stack.set_quota(stack.complete_quota());
        }
        stack.grant.elastic = stack.complete_elastic();
        if stack.top.no_limit_range {
            (stack.grant.limit_range, stack.violations) = Default::default();
        } else if !stack.top.limits.is_empty() || stack.bounded() != self.bounded() {
            stack.grant.limit_range = stack.complete_limit_range();
            stack.violations = stack.grant.limit_range.violations();
        }
        Arc::new(stack)
    }

    /// A copy on top of `below`, whose grant has been through `share`.
    fn shared(&self, below: Option<Arc<Self>>, share: &mut impl FnMut(&mut Grant)) -> Arc<Self> {
        let mut stack = Self {
            below,
            ..self.clone()
        };
        share(&mut stack.grant);
        Arc::new(stack)
    }

    /// The layers, from the one that wins to the built-in one.
    fn layers(&self) -> impl Iterator<Item = &Written> {
        iter::successors(Some(self), |stack| stack.below.as_deref()).map(|stack| &stack.top)
    }

    /// The keys of `resolved` that are above this stack's `max`.
    fn over_max(&self, resolved: &Resolved) -> Vec<OverMax> {
        let over = |(name, max): (&ResourceName, Quantity)| {
            let amount = resolved
                .grant
                .quota
                .get(name)
                .filter(|amount| *amount > max)?;
            let max_origin = self
                .layers()
                .find(|written| written.max.contains(name))?
                .layer
                .clone();
            Some(OverMax {
                name: name.clone(),
                amount,
                origin: resolved.stack.origin(name),
                max,
                max_origin,
            })
        };
        self.max.iter().filter_map(over).collect()
    }
}

/// How far the layers of a stack are what their authors meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    /// Every value could be read.
    Whole,
    /// Some values were left out. They might have mended a conflict between layers, so only those
    /// within the top layer are certain.
    Partial,
}

impl Reading {
    fn whole_if(whole: bool) -> Self {
        if whole { Self::Whole } else { Self::Partial }
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
