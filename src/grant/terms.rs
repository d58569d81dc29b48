//! A Tenant's spec once it is checked: its budget, its policies, and the grants that its layers
//! come to.
//!
//! Terms exist only for a spec whose defaults and profiles each give a valid grant by themselves.
//! Nothing here trusts the CRD's schema, which a file on disk has never met.

mod device_pairs;
mod layers;

use std::{iter, sync::Arc};

use serde_json::Value;
use smol_str::SmolStr;

use self::layers::Layers;
use super::{
    Ask, Grant, Layer, OverMax, Reading, Rejected, Resolved, Stack, Suppliers, built_in,
    warnings::idle_keys,
};
use crate::{
    api::{Owner, ShortagePolicy, WorkloadPolicy, annotation, label},
    input::{Problem, Problems, Reader, UnknownFields, quoted, suggestion},
    kubernetes::{DevicePairs, ResourceList, ResourceName},
    quantity::Quantity,
};

/// A tenant's name is the value of its environments' label.
const MAX_NAME: usize = 63;

const FIELDS: [&str; 11] = [
    "budget",
    "max",
    "shortagePolicy",
    "workloadPolicy",
    "poolName",
    "pools",
    "parentName",
    "owners",
    "defaults",
    "suspend",
    "profiles",
];

const SHORTAGE_POLICIES: [(&str, ShortagePolicy); 3] = [
    ("Refuse", ShortagePolicy::Refuse),
    ("Wait", ShortagePolicy::Wait),
    ("Warn", ShortagePolicy::Warn),
];

const WORKLOAD_POLICIES: [(&str, WorkloadPolicy); 3] = [
    ("Warn", WorkloadPolicy::Warn),
    ("Refuse", WorkloadPolicy::Refuse),
    ("Ignore", WorkloadPolicy::Ignore),
];

/// A checked Tenant spec. Clones share everything.
#[derive(Clone, Debug, PartialEq)]
pub struct TenantTerms {
    /// Canonical, with the built-in zeros. A key that is not here is not budgeted.
    pub budget: ResourceList,
    /// The most that it may hold with borrowing, for the keys of the budget that it may borrow.
    pub max: ResourceList,
    /// What growth that does not fit gets.
    pub shortage_policy: ShortagePolicy,
    /// What a workload that does not fit gets.
    pub workload_policy: WorkloadPolicy,
    /// What the budget is drawn from.
    pub suppliers: Suppliers,
    /// Its own owners, without those of the tenants above it.
    pub owners: Arc<[Owner]>,
    /// Its own `spec.suspend`.
    pub suspend: bool,
    /// The budget without the built-in zeros.
    named_budget: ResourceList,
    /// The spec as written, if these terms are [paired](Self::with_device_pairs).
    unpaired: Option<Arc<Self>>,
    defaults: Arc<Stack>,
    /// In the order of the spec.
    profiles: Arc<[(SmolStr, Arc<Stack>)]>,
}

impl TenantTerms {
    /// Checks the spec of the Tenant called `name`. A null spec is an empty one.
    pub fn read(name: &str, spec: &Value, unknown: UnknownFields) -> Result<Self, Problems> {
        let mut reader = Reader::new(unknown);
        if name.len() > MAX_NAME {
            let message = format!(
                "has {} characters, and the limit is {MAX_NAME}: it is a label's value",
                name.len()
            );
            reader.report("metadata.name", message);
        }
        reader.object("spec", spec, &FIELDS);
        let named_budget = reader.quota("spec.budget", &spec["budget"]);
        let mut budget = built_in::with_budget_zeros(&named_budget);
        let suppliers = reader.suppliers(spec, &budget);
        if let Suppliers::Parent(_) = suppliers {
            // The parent may count a device by its limits alone.
            budget = budget.with_extended_limits();
        }
        let owners = reader.owners(&spec["owners"]);
        let suspend = reader.flag("spec.suspend", &spec["suspend"]) == Some(true);
        let max = reader.borrowing_max(&spec["max"], &budget);
        let can_grow =
            |(key, amount): (&ResourceName, Quantity)| key.follows_workloads() && !amount.is_zero();
        // What could not be read might have given it room.
        let has_room_to_grow = !reader.problems.is_empty() || budget.max(&max).iter().any(can_grow);
        let shortage_policy = reader.policy(
            "spec.shortagePolicy",
            &spec["shortagePolicy"],
            &SHORTAGE_POLICIES,
        );
        let workload_policy = reader.policy(
            "spec.workloadPolicy",
            &spec["workloadPolicy"],
            &WORKLOAD_POLICIES,
        );

        let mut layers = Layers::new(reader, has_room_to_grow);
        layers.reader.object(
            "spec.defaults",
            &spec["defaults"],
            &["elastic", "quota", "limitRange", "max"],
        );
        let defaults = layers.read(
            "spec.defaults",
            &spec["defaults"],
            Layer::Defaults,
            &Stack::new(&budget, &DevicePairs::default()),
        );
        let profiles = layers.read_profiles(&spec["profiles"], &defaults).into();
        layers.reader.problems.or(Self {
            budget,
            max,
            shortage_policy,
            workload_policy,
            suppliers,
            owners,
            suspend,
            named_budget,
            unpaired: None,
            defaults,
            profiles,
        })
    }

    /// The same terms, once `share` has swapped the parts of each layer's grant for equal ones.
    #[must_use]
    pub fn sharing(&self, mut share: impl FnMut(&mut Grant)) -> Self {
        let built_in = self.defaults.below.as_ref();
        let built_in = built_in.map(|stack| stack.shared(None, &mut share));
        let defaults = self.defaults.shared(built_in, &mut share);
        let profiles = self.profiles.iter().map(|(name, stack)| {
            (
                name.clone(),
                stack.shared(Some(Arc::clone(&defaults)), &mut share),
            )
        });
        Self {
            profiles: profiles.collect(),
            defaults,
            ..self.clone()
        }
    }

    /// The most that it may hold of each budgeted key, with borrowing.
    pub fn most(&self) -> ResourceList {
        self.max.with_defaults(&self.budget)
    }

    /// The names of its profiles.
    pub fn profile_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.profiles.iter().map(|(name, _)| name)
    }

    /// Whether the budget bounds this key. Either side of an extended resource bounds the other.
    pub fn budgets(&self, key: &ResourceName) -> bool {
        self.budget.contains(key)
            || (key.is_extended() && key.partner().is_some_and(|it| self.budget.contains(&it)))
    }

    /// The Tenant that it draws on, if it has one.
    pub fn parent(&self) -> Option<&SmolStr> {
        self.suppliers.parent()
    }

    /// Whether its supplier is charged for all that it may use of this key. Limits pay for as many
    /// requests.
    pub fn draws(&self, key: &ResourceName) -> bool {
        let limits = key.partner().filter(ResourceName::is_limit);
        self.budgets(key) || limits.is_some_and(|limits| self.budget.contains(&limits))
    }

    /// These terms under a supplier that restricts `keys`: the budget has 0 for each that it lacks.
    pub fn with_restricted(&self, keys: &[ResourceName]) -> Self {
        let zeros: ResourceList = keys
            .iter()
            .filter(|key| !self.draws(key))
            .map(|it| (it.clone(), Quantity::ZERO))
            .collect();
        if zeros.is_empty() {
            return self.clone();
        }
        self.with_budget(self.budget.with_defaults(&zeros), self.get_device_pairs())
    }

    /// These terms with another `budget`, and their layers stacked on that again.
    fn with_budget(&self, budget: ResourceList, pairs: &DevicePairs) -> Self {
        let defaults = Stack::new(&budget, pairs).with(self.defaults.top.clone());
        let profiles = self
            .profiles
            .iter()
            .map(|(name, it)| (name.clone(), defaults.with(it.top.clone())))
            .collect();
        Self {
            budget,
            defaults,
            profiles,
            ..self.clone()
        }
    }

    /// What is valid, but probably not meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = idle_keys(&self.budget)
            .map(|warning| format!("spec.budget: {warning}"))
            .collect();
        let profiles = self
            .profiles
            .iter()
            .enumerate()
            .map(|(at, (_, stack))| (format!("spec.profiles[{at}]"), stack));
        let mut said = Vec::new();
        for (field, stack) in
            iter::once(("spec.defaults".to_owned(), &self.defaults)).chain(profiles)
        {
            let over_max = stack.over_max(&Resolved::new(Arc::clone(stack)));
            let refusals = over_max
                .iter()
                .map(ToString::to_string)
                .chain(self.over_budget(stack));
            let refusals =
                refusals.map(|why| format!("an environment with no ask would not fit: {why}"));
            for warning in stack.typos().into_iter().chain(refusals) {
                if !said.contains(&warning) {
                    warnings.push(format!("{field}: {warning}"));
                    said.push(warning);
                }
            }
        }
        warnings
    }

    fn over_budget(&self, stack: &Stack) -> impl Iterator<Item = String> {
        self.budget.iter().filter_map(|(key, budget)| {
            let amount = stack
                .grant
                .quota
                .get(key)
                .filter(|amount| *amount > budget)?;
            let [amount, budget] = key.readable_all([amount, budget]);
            Some(format!(
                "{key}={amount} ({}) is above the whole budget of {budget}",
                stack.origin(key)
            ))
        })
    }

    /// The grant of an environment with this ask. It may still be above a `max`, or more than the
    /// tenant has left.
    pub fn resolve(&self, ask: &Ask) -> Result<Resolved, Rejected> {
        let (below, mut problems) = match self.stack(ask) {
            Ok(stack) => (stack, Problems::default()),
            Err(problem) => (&self.defaults, problem.into()),
        };
        let (stack, of_quota, of_limits) = if ask.quota.is_none() && ask.limit_range.is_none() {
            (Arc::clone(below), Problems::default(), Problems::default())
        } else {
            let (written, of_quota, of_limits) = ask.read();
            (below.with(written), of_quota, of_limits)
        };
        let quota_reading = Reading::whole_if(problems.is_empty() && of_quota.is_empty());
        let limit_reading = Reading::whole_if(problems.is_empty() && of_limits.is_empty());

        problems.extend(of_quota);
        problems.extend(
            stack
                .quota_faults(quota_reading)
                .into_iter()
                .map(|it| Problem::new(annotation::QUOTA, it)),
        );
        let quota_is_valid = problems.is_empty();
        problems.extend(of_limits);
        problems.extend(
            stack
                .limit_faults(limit_reading)
                .into_iter()
                .map(|it| Problem::new(annotation::LIMIT_RANGE, it)),
        );
        if problems.is_empty() {
            Ok(Resolved::new(stack))
        } else {
            Err(Rejected {
                problems,
                quota: quota_is_valid.then(|| stack.grant.quota.clone()),
            })
        }
    }

    /// The keys of the ask's grant that are above the `max` of its profile, or of the defaults.
    pub fn over_max(&self, ask: &Ask, resolved: &Resolved) -> Vec<OverMax> {
        self.stack(ask)
            .map(|stack| stack.over_max(resolved))
            .unwrap_or_default()
    }

    /// The `max` of the ask's profile, or of the defaults.
    pub fn max_for(&self, ask: &Ask) -> ResourceList {
        self.stack(ask)
            .map(|stack| stack.max.clone())
            .unwrap_or_default()
    }

    /// The tenant's layers for the profile that `ask` picks.
    fn stack(&self, ask: &Ask) -> Result<&Arc<Stack>, Problem> {
        let Some(wanted) = ask.profile() else {
            return Ok(&self.defaults);
        };
        self.profiles
            .iter()
            .find(|(name, _)| name == wanted)
            .map(|(_, stack)| stack)
            .ok_or_else(|| {
                let names: Vec<_> = self
                    .profiles
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .collect();
                let fix = if names.is_empty() {
                    "it has none, so remove the label".into()
                } else {
                    suggestion(wanted, &names)
                };
                Problem::new(
                    label::PROFILE,
                    format!("the tenant has no profile {}: {fix}", quoted(wanted)),
                )
            })
    }
}

#[cfg(test)]
mod tests;
