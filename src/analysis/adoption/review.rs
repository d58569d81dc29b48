//! What joining would do to a namespace, short of rejecting its pods.

use super::{
    draft::{AskDraft, ValueSource},
    quota::is_provider_quota,
    survey::QuotaDemand,
};
use crate::{
    admission::inventory::{Inventory, PodRules, UnchosenLimit},
    analysis::limit_ask::{
        LimitKey, {self},
    },
    api::MANAGED_NAME,
    grant::{Layer, Resolved},
    kubernetes::{LimitRange, ResourceList, ResourceName, pod::Pod},
};

/// More names than this in one message, or warnings of one kind, bury the rest.
const MAX_NAMED: usize = 10;

pub struct ImpactReview<'a> {
    draft: &'a AskDraft<'a>,
    /// The grant before the LimitRange was made to fit.
    unfitted: &'a Resolved,
    resolved: &'a Resolved,
    /// Those that will apply.
    limit_ranges: Vec<LimitRange>,
    demand: QuotaDemand,
}

impl<'a> ImpactReview<'a> {
    pub fn new(draft: &'a AskDraft<'a>, unfitted: &'a Resolved, resolved: &'a Resolved) -> Self {
        let limit_ranges = draft.survey.limit_ranges(&resolved.grant);
        Self {
            draft,
            unfitted,
            resolved,
            limit_ranges,
            demand: draft.survey.compute_demand(&resolved.grant),
        }
    }

    /// The reasons to leave the namespace alone that `--force` sets aside.
    pub fn risks(&self) -> Vec<String> {
        let mut risks = self.list_unchosen_limits();
        risks.extend(self.no_pod_could_start());
        let capped = self
            .below_peak()
            .filter(|key, _| !self.draft.is_bounded_by_choice(key));
        if !capped.is_empty() {
            risks.push(format!(
                "rollouts, autoscalers and jobs need {capped}, more than the tenant's max: \
                     raise that"
            ));
        }
        risks.extend(self.overfilled_quotas());
        risks
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.draft.survey.gaps.clone();
        warnings.extend(truncate_list(self.changed_pods()));
        warnings.extend(truncate_list(self.already_rejected()));
        let chosen = self
            .below_peak()
            .filter(|key, _| self.draft.is_bounded_by_choice(key));
        if !chosen.is_empty() {
            warnings.push(format!(
                "rollouts, autoscalers and jobs may need {chosen}, more than its own quota or \
                 annotation allows"
            ));
        }
        warnings.extend(self.list_uncounted_keys());
        warnings.extend(self.objects_that_stay());
        warnings
    }

    /// The peak of each key of which the grant has less.
    fn below_peak(&self) -> ResourceList {
        let reach = self.resolved.grant.reach();
        self.demand
            .peak
            .filter(|key, peak| reach.get(key).is_some_and(|granted| granted < peak))
    }

    fn list_unchosen_limits(&self) -> Vec<String> {
        let survey = self.draft.survey;
        let describe = |mut unchosen: UnchosenLimit| {
            let key = LimitKey::default_limit(&unchosen.resource);
            match self.draft.limits.get(&key).map(|it| &it.basis) {
                Some(ValueSource::LimitRange(_)) => return None,
                // A default that was raised to the largest request gives each container that has a
                // request at least the amount that its author named.
                Some(ValueSource::Measured(_)) => {
                    unchosen = unchosen.exclude_requesting_containers()?;
                }
                _ => {}
            }
            Some(format!(
                "{unchosen}. Give them limits, or choose the default with --limit-range {key}=AMOUNT"
            ))
        };
        let found = survey.find_unchosen_limits(&self.resolved.grant, self.unfitted);
        found.into_iter().filter_map(describe).collect()
    }

    /// Where there are pods or workloads, the quota has room for them.
    fn no_pod_could_start(&self) -> Option<String> {
        if !self.draft.survey.groups.is_empty() {
            return None;
        }
        let mut probe = Inventory::default();
        probe.add_template(String::new(), Pod::of_one_container());
        let cost = probe.compute_max_pod_usage(&self.limit_ranges);
        let compute = [ResourceName::LIMITS_CPU, ResourceName::LIMITS_MEMORY];
        let lacking = self.resolved.grant.reach().filter(|key, granted| {
            let is_too_low =
                granted < cost.amount(key) || (granted.is_zero() && compute.contains(key));
            is_too_low && !self.draft.is_bounded_by_choice(key)
        });
        if lacking.is_empty() {
            return None;
        }
        Some(format!(
            "no pod could start, since it runs nothing to measure and would get {lacking}. Give \
             the Tenant a spec.defaults.quota, or pick a --profile"
        ))
    }

    /// The namespace's own quotas stay in force, and the new defaults are charged to them too.
    fn overfilled_quotas(&self) -> Vec<String> {
        let survey = self.draft.survey;
        let before = survey.inventory.compute_required_quota(&survey.own);
        let after = survey.inventory.compute_required_quota(&self.limit_ranges);
        let mut risks = Vec::new();
        for quota in survey
            .quotas
            .iter()
            .filter(|quota| !quota.scoped && quota.meta.name != MANAGED_NAME)
        {
            for (key, hard) in quota.hard.iter() {
                let charged = key.charged_as();
                let needs = after.amount(&charged);
                if needs > hard && needs > before.amount(&charged) {
                    let name = &quota.meta.name;
                    let [needs, hard] = key.readable_all([needs, hard]);
                    risks.push(format!(
                        "with the new defaults its pods need {key}={needs}, and ResourceQuota \
                         {name} allows {hard}: raise or delete that"
                    ));
                }
            }
        }
        risks
    }

    fn changed_pods(&self) -> Vec<String> {
        let survey = self.draft.survey;
        let mut warnings = Vec::new();
        for group in &survey.groups {
            let before = group.pod_cost(&survey.own);
            let changed = group
                .pod_cost(&self.limit_ranges)
                .filter(|key, amount| amount != before.amount(key));
            if !changed.is_empty() {
                let name = &group.name;
                warnings.push(format!(
                    "{name} would change at its next restart: defaults bring a pod to {changed}"
                ));
            }
        }
        warnings
    }

    fn already_rejected(&self) -> Vec<String> {
        let survey = self.draft.survey;
        let no_rules = PodRules {
            grant: None,
            own: &[],
        };
        let stranded = survey.inventory.find_stranded(
            no_rules,
            PodRules {
                grant: None,
                own: &survey.own,
            },
        );
        stranded
            .rejected
            .iter()
            .map(|rejection| format!("under its own LimitRanges, {rejection}"))
            .collect()
    }

    fn list_uncounted_keys(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (key, amount) in self.resolved.grant.quota.iter() {
            let is_uncounted = key.as_str().starts_with("count/")
                && *key != ResourceName::COUNT_PODS
                && !self.draft.survey.counts.contains(key);
            if is_uncounted && self.resolved.origin(key) != Some(Layer::Ask) {
                warnings.push(format!(
                    "{key} could not be counted, and will be limited to {amount}: if that is \
                     too few, raise it with `allot set`"
                ));
            }
        }
        warnings
    }

    fn objects_that_stay(&self) -> Vec<String> {
        let survey = self.draft.survey;
        let mut warnings = Vec::new();
        for quota in survey
            .quotas
            .iter()
            .filter(|quota| quota.meta.name != MANAGED_NAME)
        {
            let left_out = self.draft.left_out_of(quota);
            let remark = if quota.scoped {
                format!(
                    "it has scopes, so its {} is not part of the ask",
                    quota.hard
                )
            } else if is_provider_quota(quota) {
                "it is the provider's ceiling, and no ask".to_owned()
            } else if left_out.is_empty() {
                "the ask has its amounts, so delete it before you raise the ask".to_owned()
            } else {
                format!("the ask does not have its {left_out}")
            };
            warnings.push(format!(
                "ResourceQuota {} stays in force: {remark}",
                quota.meta.name
            ));
        }
        for limits in survey
            .limits
            .iter()
            .filter(|limits| limits.meta.name != MANAGED_NAME)
        {
            let mut values = limits.items.iter().flat_map(limit_ask::collect_values);
            let is_taken = values.all(|(key, _)| self.draft.limits.contains_key(&key));
            let remark = if is_taken {
                ": the ask has taken over its values"
            } else {
                ""
            };
            warnings.push(format!(
                "LimitRange {} stays in force{remark}",
                limits.meta.name
            ));
        }
        warnings
    }
}

fn truncate_list(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_NAMED {
        let more = lines.len() - MAX_NAMED;
        lines.truncate(MAX_NAMED);
        lines.push(format!("and {more} more like that"));
    }
    lines
}
