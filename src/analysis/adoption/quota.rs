//! The quota of an ask: what the namespace's own ResourceQuotas allow, or else room for what it
//! runs.

use super::{
    draft::{AskDraft, SourcedAmount, ValueSource},
    survey::QuotaDemand,
};
use crate::{
    analysis::{error::AnalysisError, text::format_amount},
    grant::{Ask, Layer, Resolved},
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
    quota::ManagedQuota,
};

/// An ask changes the defaults, which change what is needed. That settles after each side of a pair
/// has been named.
const MAX_ITERATIONS: usize = 3;

/// How the names of the quotas start that a provider puts in every namespace, to protect its
/// control plane.
const PROVIDERS: [&str; 1] = ["gke-resource-quotas"];

/// The lowest count of objects that may be a guard against runaways, and no wish.
const MIN_CEILING: i64 = 100;

/// Such a count is a guard if it is more than this many times what is used.
const CEILING_FACTOR: u32 = 10;

impl AskDraft<'_> {
    /// Takes each key from the quotas that apply to every pod. All are in force, so the lowest
    /// counts.
    pub fn take_over_quotas(&mut self) {
        let survey = self.survey;
        for quota in survey
            .quotas
            .iter()
            .filter(|quota| !quota.scoped && !is_provider_quota(quota))
        {
            // Kubernetes counts no pod against a bare `example.com/thing`, so unless that is a
            // device it is a vendor's own count. In an ask it would mean requests, and so it stays
            // in the quota that has it.
            for (key, amount) in quota
                .hard
                .iter()
                .filter(|(key, _)| key.is_device() || !is_bare(key))
            {
                let Ok(key) = ResourceName::quota_key(key.as_str()) else {
                    continue;
                };
                let is_lowest = match self.quota.get(&key) {
                    Some(other) => other.basis != ValueSource::Annotation && amount < other.amount,
                    None => true,
                };
                if is_lowest && self.is_an_ask(&key, amount) && !self.growing.contains(&key) {
                    self.quota.insert(
                        key,
                        SourcedAmount {
                            amount,
                            basis: ValueSource::Quota(quota.meta.name.clone()),
                        },
                    );
                }
            }
        }
    }

    fn is_an_ask(&self, key: &ResourceName, amount: Quantity) -> bool {
        let inventory = &self.survey.inventory;
        if is_count(key) {
            let is_ceiling = amount >= Quantity::from(MIN_CEILING)
                && amount > inventory.used().amount(key).saturating_mul(CEILING_FACTOR);
            return !is_ceiling && *key != ResourceName::NAMESPACES;
        }
        // Kubernetes lets a pod with no real limit pass its quota, and an environment does not.
        self.terms.budgets(key) || !inventory.has_unlimited_pod(key, &self.survey.own)
    }

    /// Names each key of which the namespace would have too little, and returns the grant.
    pub fn size_quota(&mut self) -> Result<Resolved, AnalysisError> {
        self.order_pairs()?;
        let mut resolved = self.resolve()?;
        for round in 0..MAX_ITERATIONS {
            let demand = self.survey.compute_demand(&resolved.grant);
            for key in demand.peak.names() {
                // Budgeted keys go first, since naming them may leave the other side of a pair
                // unbounded.
                let is_due = match round {
                    0 => self.is_paid_for(key, &resolved),
                    _ => self.is_too_low(key, &resolved, &demand),
                };
                if is_due && !self.growing.contains(key) {
                    self.quota
                        .insert(key.clone(), self.measure_key(key, &demand));
                }
            }
            self.order_pairs()?;
            resolved = self.resolve()?;
        }
        Ok(resolved)
    }

    /// Whether this key costs budget, and so should be no more than the namespace needs.
    fn is_paid_for(&self, key: &ResourceName, resolved: &Resolved) -> bool {
        if self.is_chosen(key)
            || key
                .partner()
                .is_some_and(|partner| self.is_chosen(&partner))
        {
            return false;
        }
        let has_default = matches!(
            resolved.origin(key),
            Some(Layer::Defaults | Layer::Profile(_))
        );
        if is_count(key) && has_default {
            return false;
        }
        self.terms.budgets(key) || is_device(key)
    }

    fn is_chosen(&self, key: &ResourceName) -> bool {
        self.quota
            .get(key)
            .is_some_and(|value| value.basis.is_chosen())
    }

    /// Whether a person set the amount of this key, or of the limit that bounds it.
    pub fn is_bounded_by_choice(&self, key: &ResourceName) -> bool {
        let bounds = |partner: ResourceName| {
            (partner.is_limit() || key.is_extended()) && self.is_chosen(&partner)
        };
        self.is_chosen(key) || key.partner().is_some_and(bounds)
    }

    fn is_too_low(&self, key: &ResourceName, resolved: &Resolved, demand: &QuotaDemand) -> bool {
        let Some(granted) = resolved.grant.quota.get(key) else {
            return false;
        };
        if self.is_bounded_by_choice(key) {
            return granted < demand.now.amount(key);
        }
        // Nobody chose a built-in count, so one that is nearly reached must not become the ceiling.
        if self.quota.contains_key(key) || resolved.origin(key) == Some(Layer::BuiltIn) {
            return granted < self.measure_key(key, demand).amount;
        }
        granted < demand.peak.amount(key)
    }

    /// The larger of usage plus headroom and the peak, as far as the tenant's `max` allows.
    fn measure_key(&self, key: &ResourceName, demand: &QuotaDemand) -> SourcedAmount {
        let now = demand.now.amount(key);
        let peak = demand.peak.amount(key);
        let with_margin = with_headroom(key, now, self.headroom);
        let requested = with_margin.max(peak);
        let (amount, more) = match self.terms.max_for(&self.found).get(key) {
            Some(max) if max < requested => (max.max(now), ", up to the tenant's max"),
            _ if peak > with_margin => (peak, " plus rollouts, autoscalers and jobs"),
            _ if with_margin > now => (with_margin, " plus headroom"),
            _ => (now, ""),
        };
        SourcedAmount {
            amount,
            basis: ValueSource::Measured(format!("usage of {}{more}", format_amount(key, now))),
        }
    }

    /// Keeps each request at or below its limit, whichever layer names the other side.
    fn order_pairs(&mut self) -> Result<(), AnalysisError> {
        let defaults = Ask {
            profile: self.found.profile.clone(),
            ..Ask::default()
        };
        let defaults = self
            .terms
            .resolve(&defaults)
            .map_err(|rejected| AnalysisError::new(rejected.problems))?;
        for (key, SourcedAmount { amount, .. }) in self.quota.clone() {
            let Some(partner) = key.partner() else {
                continue;
            };
            let beside = SourcedAmount {
                amount,
                basis: ValueSource::Beside(key.to_string()),
            };
            let is_out_of_order = |theirs| {
                if key.is_limit() {
                    theirs > amount
                } else {
                    theirs < amount
                }
            };
            if let Some(ours) = self.quota.get_mut(&partner) {
                // The request yields: pods cannot request more than their limits, whatever a quota
                // allows them.
                if key.is_limit() && is_out_of_order(ours.amount) {
                    *ours = beside;
                }
            } else if matches!(
                defaults.origin(&partner),
                Some(Layer::Defaults | Layer::Profile(_))
            ) && is_out_of_order(defaults.grant.quota.amount(&partner))
                && self.quota_is_invalid()?
            {
                self.quota.insert(partner, beside);
            }
        }
        Ok(())
    }

    fn quota_is_invalid(&self) -> Result<bool, AnalysisError> {
        Ok(self
            .terms
            .resolve(&self.ask()?)
            .is_err_and(|rejected| rejected.quota.is_none()))
    }

    /// The keys of one of the namespace's quotas that the ask does not have.
    pub fn left_out_of(&self, quota: &ManagedQuota) -> ResourceList {
        let is_taken = |key: &ResourceName| {
            let taken = ResourceName::quota_key(key.as_str())
                .ok()
                .and_then(|key| self.quota.get(&key));
            taken.is_some_and(|value| !matches!(value.basis, ValueSource::Measured(_)))
        };
        quota.hard.filter(|key, _| !is_taken(key))
    }
}

fn is_bare(key: &ResourceName) -> bool {
    key.is_extended() && key.as_str() == key.resource()
}

pub fn is_provider_quota(quota: &ManagedQuota) -> bool {
    PROVIDERS
        .iter()
        .any(|name| quota.meta.name.starts_with(name))
}

/// Whether this key is a number of objects.
pub fn is_count(key: &ResourceName) -> bool {
    let key = key.as_str();
    key == "pods"
        || key.starts_with("count/")
        || key.starts_with("services.")
        || key.ends_with("/persistentvolumeclaims")
}

/// Whether this key requests a device that no tenant has unless it is budgeted.
pub fn is_device(key: &ResourceName) -> bool {
    key.is_device() && !key.is_limit()
}

/// Rounded up to an amount that a person would write. Devices and load balancers are too dear to
/// keep spare.
pub fn with_headroom(key: &ResourceName, need: Quantity, headroom: Quantity) -> Quantity {
    let step = match key.resource() {
        "cpu" => "100m",
        "services.loadbalancers" | "services.nodeports" => return need,
        _ if is_count(key) => "1",
        name if name.ends_with("/requests.storage") => "1Mi",
        _ if key.is_extended() || key.is_device_class() || key.takes_integers_only() => {
            return need;
        }
        _ => "1Mi",
    };
    let rounded = |step: Quantity| {
        step.checked_scale(need.checked_scale(headroom)?.checked_div(step)?.ceil())
    };
    step.parse().ok().and_then(rounded).unwrap_or(need)
}
