//! The quota and LimitRanges that a pod must pass, and the pods that their defaults produce.

use crate::{
    grant::Grant,
    kubernetes::{Fault, LimitRange, ResourceList, pod::Pod},
};

/// What a namespace's pods and claims are held to.
#[derive(Clone, Copy, Debug)]
pub struct PodRules<'a> {
    /// Its grant, if it has one.
    pub grant: Option<&'a Grant>,
    /// Its LimitRanges other than the `allot` one.
    pub own: &'a [LimitRange],
}

/// Validates pods against [`PodRules`].
pub(super) struct PodValidator {
    pub(super) limit_ranges: Vec<LimitRange>,
    pub(super) quota: ResourceList,
    /// The keys for which the policy `allot-limits` demands a real limit.
    pub(super) policed: ResourceList,
}

impl PodValidator {
    pub(super) fn new(PodRules { grant, own }: PodRules<'_>) -> Self {
        let granted = grant.map(|grant| &grant.limit_range);
        Self {
            limit_ranges: own.iter().chain(granted).cloned().collect(),
            quota: grant.map(Grant::reach).unwrap_or_default(),
            policed: grant.map(Grant::policed).unwrap_or_default(),
        }
    }

    /// Kubernetes applies LimitRanges in no fixed order, and a pod that fails in one order is
    /// rejected at random.
    pub(super) fn list_pod_faults(&self, template: &Pod) -> Vec<Fault> {
        self.find_first_faults(template, |pod| {
            let mut faults = pod.faults(&self.limit_ranges, &self.quota);
            faults.extend(pod.escapes(&self.policed));
            faults.extend(
                pod.ephemeral_claims()
                    .flat_map(|claim| claim.faults(&self.limit_ranges)),
            );
            faults
        })
    }

    /// Why the LimitRanges would reject their own defaults.
    pub(super) fn list_default_faults(&self) -> Vec<Fault> {
        self.find_first_faults(&Pod::of_one_container(), |pod| {
            let mut faults = pod.faults(&self.limit_ranges, &ResourceList::default());
            faults.retain(|fault| !fault.is_too_small_a_pod());
            faults
        })
    }

    fn find_first_faults(&self, template: &Pod, faults: impl Fn(&Pod) -> Vec<Fault>) -> Vec<Fault> {
        let pods = list_defaulted_pods(template, &self.limit_ranges);
        pods.iter()
            .map(faults)
            .find(|faults| !faults.is_empty())
            .unwrap_or_default()
    }
}

/// Each pod that Kubernetes may make from a template. Where there are too many orders to try, one
/// stands for all.
pub(super) fn list_defaulted_pods(template: &Pod, limit_ranges: &[LimitRange]) -> Vec<Pod> {
    template
        .defaulted(limit_ranges)
        .unwrap_or_else(|| vec![template.defaulted_in_order(limit_ranges)])
}

/// The most that a pod from this template may be charged.
pub(super) fn compute_max_usage(template: &Pod, limit_ranges: &[LimitRange]) -> ResourceList {
    list_defaulted_pods(template, limit_ranges)
        .iter()
        .fold(ResourceList::default(), |most, pod| most.max(&pod.usage()))
}
