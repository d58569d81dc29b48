//! The values that Kubernetes fills into a pod, in the order in which it does so.

use super::{Pod, Requirements};
use crate::kubernetes::{LimitItem, LimitRange, LimitType, ResourceList};

impl Pod {
    /// The most LimitRanges with container defaults that one namespace may have for its pods to be
    /// predicted. They can apply in 120 orders.
    pub const MAX_DEFAULTING_RANGES: usize = 5;

    /// Each pod that Kubernetes may make from this template under these LimitRanges, as stored.
    ///
    /// There are several if two LimitRanges default the same value, since Kubernetes applies them
    /// in no fixed order. `None` if more than [`Self::MAX_DEFAULTING_RANGES`] have defaults.
    pub fn defaulted(&self, limit_ranges: &[LimitRange]) -> Option<Vec<Self>> {
        let items = limit_ranges
            .iter()
            .filter_map(|range| range.item(&LimitType::Container));
        let items: Vec<_> = items
            .filter(|item| !item.default_request.is_empty())
            .collect();
        if items.len() > Self::MAX_DEFAULTING_RANGES {
            return None;
        }
        let mut outcomes = Vec::new();
        self.with_own_defaults()
            .apply_in_each_order(&items, &mut outcomes);
        Some(outcomes)
    }

    /// The pod that Kubernetes makes from this template if it applies the LimitRanges in this
    /// order.
    pub fn defaulted_in_order(&self, limit_ranges: &[LimitRange]) -> Self {
        let items = limit_ranges
            .iter()
            .filter_map(|range| range.item(&LimitType::Container));
        let pod = items.fold(self.with_own_defaults(), |pod, item| {
            pod.with_defaults_of(item)
        });
        pod.with_late_defaults()
    }

    /// What a pod takes from its own values, before any LimitRange sees it.
    fn with_own_defaults(&self) -> Self {
        let mut pod = self.clone();
        pod.overhead = pod.overhead.round_up_to_milli();
        pod.resources.round_up_to_milli();
        for container in pod.init_containers.iter_mut().chain(&mut pod.containers) {
            let resources = &mut container.resources;
            resources.round_up_to_milli();
            resources.requests = resources.requests.with_defaults(&resources.limits);
            container.stated = resources.clone();
        }
        if !pod.server_version.defaults_pod_level_resources_last() {
            pod.default_huge_page_limits();
            if !pod.resources.limits.is_empty() {
                pod.default_pod_level_requests();
            }
        }
        pod
    }

    /// From Kubernetes 1.37, what a pod with any pod-level resource takes from its containers once
    /// the LimitRanges have filled those in.
    fn with_late_defaults(mut self) -> Self {
        if self.server_version.defaults_pod_level_resources_last()
            && self.resources != Requirements::default()
        {
            self.default_huge_page_limits();
            self.default_pod_level_requests();
            self.default_pod_level_limits();
        }
        self
    }

    fn default_huge_page_limits(&mut self) {
        if self.resources != Requirements::default() {
            let pages = self.peak(|of| &of.limits);
            let pages = pages
                .filter(|name, _| name.is_huge_pages() && !self.resources.requests.contains(name));
            self.resources.limits = self.resources.limits.with_defaults(&pages);
        }
    }

    fn default_pod_level_requests(&mut self) {
        let shared = self
            .peak(|of| &of.requests)
            .filter(|name, _| name.is_cpu_or_memory());
        let Requirements { requests, limits } = &mut self.resources;
        *requests = requests.with_defaults(&shared).with_defaults(limits);
    }

    /// A requested resource for which every container has a limit gets the larger of the request and
    /// the containers' total.
    fn default_pod_level_limits(&mut self) {
        let Requirements { requests, limits } = &self.resources;
        let defaults = self.peak(|of| &of.limits).max(requests).filter(|name, _| {
            let mut containers = self.all_containers();
            requests.contains(name) && containers.all(|it| it.resources.limits.contains(name))
        });
        self.resources.limits = limits.with_defaults(&defaults);
    }

    fn apply_in_each_order(self, items: &[&LimitItem], outcomes: &mut Vec<Self>) {
        let lacks = |ours: &ResourceList, defaults: &ResourceList| {
            defaults.names().any(|name| !ours.contains(name))
        };
        let mut complete = true;
        for item in items {
            let mut stated = self.all_containers().map(|container| &container.resources);
            if stated.any(|of| {
                lacks(&of.limits, &item.default) || lacks(&of.requests, &item.default_request)
            }) {
                complete = false;
                self.with_defaults_of(item)
                    .apply_in_each_order(items, outcomes);
            }
        }
        if complete {
            let pod = self.with_late_defaults();
            if !outcomes.contains(&pod) {
                outcomes.push(pod);
            }
        }
    }

    fn with_defaults_of(&self, item: &LimitItem) -> Self {
        let mut pod = self.clone();
        for container in pod.init_containers.iter_mut().chain(&mut pod.containers) {
            let resources = &mut container.resources;
            resources.limits = resources.limits.with_defaults(&item.default);
            resources.requests = resources.requests.with_defaults(&item.default_request);
        }
        pod
    }
}

impl Requirements {
    fn round_up_to_milli(&mut self) {
        self.requests = self.requests.round_up_to_milli();
        self.limits = self.limits.round_up_to_milli();
    }
}
