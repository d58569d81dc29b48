//! What an environment holds a workload to: its quotas, with what is in use, and its LimitRanges.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::{
    api::MANAGED_NAME,
    grant::Grant,
    kubernetes::{LimitRange, ResourceList, ResourceName, ServerVersion, pod::Pod},
    quantity::Quantity,
};

/// What one claim from each ResourceClaimTemplate costs, by the template's name.
pub type ClaimTemplates = BTreeMap<SmolStr, ResourceList>;

/// One environment's unscoped quotas and its LimitRanges.
#[derive(Clone, Debug)]
pub struct NamespaceConstraints {
    namespace: SmolStr,
    pub(super) bounds: Vec<QuotaBound>,
    limit_ranges: Vec<LimitRange>,
    /// The most that it may ask for.
    pub(super) max: ResourceList,
    pub(super) claim_templates: ClaimTemplates,
    /// What loans add to the `allot` quota.
    pub(super) lent: ResourceList,
    /// What other workloads have yet to take, beyond what is in use.
    pub(super) awaited: ResourceList,
    /// How many those are.
    pub(super) waiting: usize,
    /// The release whose defaults its pods get.
    pub(super) server_version: ServerVersion,
}

/// One key of one quota.
#[derive(Clone, Debug)]
pub struct QuotaBound {
    /// The quota's name.
    pub quota: SmolStr,
    /// Canonical.
    pub key: ResourceName,
    /// As the quota spells it.
    pub written: ResourceName,
    /// The most that may be in use.
    pub hard: Quantity,
    /// What is.
    pub used: Quantity,
    /// What keeps `hard` from being higher.
    pub(super) stop: LimitingFactor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LimitingFactor {
    /// It is a fixed amount.
    Fixed,
    /// It is elastic, and this is its ceiling.
    Ceiling,
    /// It is elastic, and this is all that the tenant could give.
    Tenant,
}

impl NamespaceConstraints {
    /// An environment with the quota and LimitRange of this grant, of which `used` is in use.
    pub fn new(namespace: &str, grant: &Grant, used: &ResourceList) -> Self {
        let (bounds, limit_ranges, max, claim_templates) = Default::default();
        let mut room = Self {
            namespace: namespace.into(),
            bounds,
            limit_ranges,
            max,
            claim_templates,
            lent: ResourceList::default(),
            awaited: ResourceList::default(),
            waiting: 0,
            server_version: ServerVersion::default(),
        };
        room.add_quota(MANAGED_NAME, &grant.quota, used);
        room.add_limit_range(&grant.limit_range);
        room
    }

    /// The same, for an environment that may ask for at most `max`.
    pub fn with_max(self, max: ResourceList) -> Self {
        Self { max, ..self }
    }

    /// The same, in a cluster of this release.
    pub fn with_server_version(self, server_version: ServerVersion) -> Self {
        Self {
            server_version,
            ..self
        }
    }

    /// The same, with what loans add to its quota.
    pub fn with_lent(mut self, lent: ResourceList) -> Self {
        for bound in self
            .bounds
            .iter_mut()
            .filter(|bound| bound.quota == MANAGED_NAME)
        {
            bound.hard = bound.hard.saturating_add(lent.amount(&bound.key));
        }
        Self { lent, ..self }
    }

    /// Lets the keys that are elastic grow to their ceilings, as far as the tenant could give. It
    /// could give any amount of a key that `available` lacks.
    pub fn raise_elastic_bounds(&mut self, grant: &Grant, available: &ResourceList) {
        let Some(elastic) = &grant.elastic else {
            return;
        };
        let reach = elastic.part_of(&grant.reach());
        for bound in self
            .bounds
            .iter_mut()
            .filter(|bound| bound.quota == MANAGED_NAME)
        {
            let Some(ceiling) = reach.get(&bound.key) else {
                continue;
            };
            // Kubernetes counts an extended resource by its requests, whichever side is budgeted.
            let by_limits = if bound.key.is_extended() {
                available.get(&bound.key.limits_key())
            } else {
                None
            };
            let most = available.get(&bound.key).into_iter().chain(by_limits).min();
            let most = most.map(|most| most.saturating_add(self.lent.amount(&bound.key)));
            (bound.hard, bound.stop) = match most {
                Some(most) if most < ceiling => (most.max(bound.hard), LimitingFactor::Tenant),
                _ => (ceiling.max(bound.hard), LimitingFactor::Ceiling),
            };
        }
    }

    /// The same, with the ResourceClaimTemplates that its pods may name.
    pub fn with_claim_templates(self, claim_templates: ClaimTemplates) -> Self {
        Self {
            claim_templates,
            ..self
        }
    }

    /// Adds a quota that has no scopes. `used` has the same spelling of keys as `hard`.
    pub fn add_quota(&mut self, name: &str, hard: &ResourceList, used: &ResourceList) {
        let quota = SmolStr::from(name);
        self.bounds
            .extend(hard.iter().map(|(key, hard)| QuotaBound {
                quota: quota.clone(),
                key: key.charged_as(),
                written: key.clone(),
                hard: hard.round_up_to_milli(),
                used: used.amount(key),
                stop: LimitingFactor::Fixed,
            }));
    }

    /// Adds a LimitRange, as written or as stored.
    pub fn add_limit_range(&mut self, limit_range: &LimitRange) {
        self.limit_ranges.push(limit_range.defaulted());
    }

    /// Lowers each quota's usage to what the pods and claims that exist are charged, where it lags
    /// behind that. `count/pods` stays, since it also counts the pods that have finished.
    pub fn lower_usage(&mut self, usage: &ResourceList) {
        for bound in self
            .bounds
            .iter_mut()
            .filter(|bound| bound.key.follows_workloads() && bound.key != ResourceName::COUNT_PODS)
        {
            bound.used = bound.used.min(usage.amount(&bound.key));
        }
    }

    /// The same room, with at least this much in use.
    pub fn with_min_usage(&self, usage: &ResourceList) -> Self {
        let mut room = self.clone();
        for bound in &mut room.bounds {
            bound.used = bound.used.max(usage.amount(&bound.key));
        }
        room
    }

    /// What is in use of the grant.
    pub fn used(&self) -> ResourceList {
        self.managed()
            .map(|bound| (bound.key.clone(), bound.used))
            .collect()
    }

    /// What the ResourceClaims that are made for one pod cost. A template that does not exist yet
    /// costs nothing.
    pub(super) fn compute_device_usage(&self, pod: &Pod) -> ResourceList {
        let claims = pod
            .claim_templates()
            .filter_map(|name| self.claim_templates.get(name));
        claims.fold(pod.implied_devices(), |sum, claim| sum.plus(claim))
    }

    /// Bounds at 0 each device in `cost` that the grant lacks, as any cluster that has the device
    /// would.
    pub(super) fn restrict_devices(&mut self, cost: &ResourceList) {
        let granted = self.granted();
        let unbounded = cost.filter(|key, _| key.is_device() && !granted.contains(key));
        self.add_quota(MANAGED_NAME, &unbounded.times(0), &ResourceList::default());
    }

    pub(super) fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its LimitRanges.
    pub fn limit_ranges(&self) -> &[LimitRange] {
        &self.limit_ranges
    }

    /// A list that has each key that some quota has.
    pub(super) fn bounded(&self) -> ResourceList {
        self.bounds
            .iter()
            .map(|bound| (bound.key.clone(), bound.hard))
            .collect()
    }

    /// The same, for the `allot` quota alone.
    pub(super) fn granted(&self) -> ResourceList {
        self.managed()
            .map(|bound| (bound.key.clone(), bound.hard))
            .collect()
    }

    pub(super) fn managed(&self) -> impl Iterator<Item = &QuotaBound> {
        self.bounds
            .iter()
            .filter(|bound| bound.quota == MANAGED_NAME)
    }

    pub(super) fn charge(&mut self, usage: &ResourceList) {
        for bound in &mut self.bounds {
            bound.used = bound.used.saturating_add(usage.amount(&bound.key));
        }
    }
}

impl QuotaBound {
    pub(super) fn left(&self) -> Quantity {
        self.hard.saturating_sub(self.used).max(Quantity::ZERO)
    }
}
