//! The checks that a pod's resources must pass, however much room its quotas have left.

use super::{Container, Pod, Requirements};
use crate::{
    kubernetes::{
        Fault, LimitField, LimitItem, LimitRange, LimitType, ResourceList, ResourceName,
        fault::{Cause, Setting, Side, Subject},
        violation::{is_whole, keeps_ratio},
    },
    quantity::Quantity,
};

impl Pod {
    /// Why Kubernetes rejects this pod, which must be [defaulted](Self::defaulted), under these
    /// LimitRanges and under quotas that together have the canonical keys of `bounded`.
    pub fn faults(&self, limit_ranges: &[LimitRange], bounded: &ResourceList) -> Vec<Fault> {
        let mut faults = Vec::new();
        let items = |kind| {
            limit_ranges
                .iter()
                .filter_map(move |range| range.item(kind))
        };
        // Any pod-level resource lifts the rule that each container state what a quota bounds.
        let shares = self.resources != Requirements::default();
        for container in self.all_containers() {
            let mut check = Check::container(container, &mut faults);
            check.validity();
            items(&LimitType::Container).for_each(|item| check.bounds(item));
            for (resource, side) in required(bounded) {
                if !shares && check.amount(side, &resource).is_none() {
                    check.push(&resource, Cause::RequiredByQuota(side));
                }
            }
        }
        if shares {
            Check::pod(&self.resources, &mut faults).validity();
            self.check_sharing(&mut faults);
        }
        let total = self.total();
        let mut check = Check::pod(&total, &mut faults);
        items(&LimitType::Pod).for_each(|item| check.bounds(item));
        faults
    }

    /// Where this defaulted pod would run with no limit although the grant bounds it. Kubernetes
    /// admits such a pod and charges it nothing, so an environment's admission policy refuses it.
    pub fn escapes(&self, bounded: &ResourceList) -> Vec<Fault> {
        let mut faults = Vec::new();
        let shares = self.resources != Requirements::default();
        for resource in [
            ResourceName::CPU,
            ResourceName::MEMORY,
            ResourceName::EPHEMERAL_STORAGE,
        ] {
            if !bounded.contains(&resource.limits_key()) {
                continue;
            }
            let pod_limit = self.resources.limits.get(&resource);
            if pod_limit == Some(Quantity::ZERO) {
                Check::pod(&self.resources, &mut faults).push(&resource, Cause::ZeroLimit);
            }
            // Otherwise Kubernetes demands the limit by itself.
            let may_be_missing = pod_limit.is_none() && (shares || !resource.is_cpu_or_memory());
            for container in self.all_containers() {
                let mut check = Check::container(container, &mut faults);
                match container.resources.limits.get(&resource) {
                    Some(limit) if limit.is_zero() => check.push(&resource, Cause::ZeroLimit),
                    None if may_be_missing => {
                        check.push(&resource, Cause::RequiredByQuota(Side::Limit));
                    }
                    _ => {}
                }
            }
        }
        faults
    }

    /// Pod-level resources must hold what the containers have.
    fn check_sharing(&self, faults: &mut Vec<Fault>) {
        let Requirements { requests, limits } = &self.resources;
        let mut check = Check::pod(&self.resources, faults);
        for name in requests
            .with_defaults(limits)
            .names()
            .filter(|name| !name.is_cpu_or_memory() && !name.is_huge_pages())
        {
            check.push(name, Cause::Unknown);
        }
        let pages = self
            .peak(|of| &of.limits)
            .filter(|name, _| name.is_huge_pages());
        for (side, needed) in [
            (Side::Request, self.peak(|of| &of.requests)),
            (Side::Limit, pages),
        ] {
            for (name, containers) in needed.iter() {
                if let Some(pod) = check
                    .amount(side, name)
                    .filter(|pod| pod.amount < containers)
                {
                    check.push(name, Cause::BelowContainers { pod, containers });
                }
            }
        }
        // Kubernetes does not hold init containers to this.
        for container in &self.containers {
            let mut check = Check::container(container, faults);
            for (name, pod) in limits.iter() {
                if let Some(limit) = check
                    .amount(Side::Limit, name)
                    .filter(|limit| limit.amount > pod)
                {
                    check.push(name, Cause::AbovePod { limit, pod });
                }
            }
        }
    }
}

/// What a quota with these keys makes every container state.
fn required(bounded: &ResourceList) -> impl Iterator<Item = (ResourceName, Side)> {
    [
        (ResourceName::REQUESTS_CPU, ResourceName::CPU, Side::Request),
        (ResourceName::LIMITS_CPU, ResourceName::CPU, Side::Limit),
        (
            ResourceName::REQUESTS_MEMORY,
            ResourceName::MEMORY,
            Side::Request,
        ),
        (
            ResourceName::LIMITS_MEMORY,
            ResourceName::MEMORY,
            Side::Limit,
        ),
    ]
    .into_iter()
    .filter_map(|(key, resource, side)| bounded.contains(&key).then_some((resource, side)))
}

/// The checks of one container's resources, or one pod's.
struct Check<'a> {
    subject: Subject,
    resources: &'a Requirements,
    stated: &'a Requirements,
    faults: &'a mut Vec<Fault>,
}

impl<'a> Check<'a> {
    fn container(container: &'a Container, faults: &'a mut Vec<Fault>) -> Self {
        let Container {
            name,
            resources,
            stated,
            ..
        } = container;
        Self {
            subject: Subject::Container(name.clone()),
            resources,
            stated,
            faults,
        }
    }

    fn pod(resources: &'a Requirements, faults: &'a mut Vec<Fault>) -> Self {
        Self {
            subject: Subject::Pod,
            resources,
            stated: resources,
            faults,
        }
    }

    fn amount(&self, side: Side, resource: &ResourceName) -> Option<Setting> {
        let of = |requirements: &Requirements| match side {
            Side::Request => requirements.requests.get(resource),
            Side::Limit => requirements.limits.get(resource),
        };
        Some(Setting {
            side,
            amount: of(self.resources)?,
            defaulted: of(self.stated).is_none(),
        })
    }

    fn push(&mut self, resource: &ResourceName, cause: Cause) {
        self.faults.push(Fault {
            subject: self.subject.clone(),
            resource: resource.clone(),
            cause,
        });
    }

    /// The rules of the pod's own validation.
    fn validity(&mut self) {
        let named = self
            .resources
            .requests
            .with_defaults(&self.resources.limits);
        for name in named.names() {
            let (request, limit) = (
                self.amount(Side::Request, name),
                self.amount(Side::Limit, name),
            );
            let impossible = |of: &Setting| of.amount.is_negative() || !is_whole(name, of.amount);
            let cause = match (request, limit) {
                _ if !name.suits_container() => Cause::Unknown,
                _ if let Some(amount) = limit.into_iter().chain(request).find(impossible) => {
                    Cause::Impossible(amount)
                }
                (Some(request), _)
                    if !name.can_overcommit()
                        && limit.map(|of| of.amount) != Some(request.amount) =>
                {
                    Cause::Overcommitted { request, limit }
                }
                (Some(request), Some(limit)) if request.amount > limit.amount => {
                    Cause::AboveLimit { request, limit }
                }
                _ if name.is_huge_pages() && !named.names().any(ResourceName::is_cpu_or_memory) => {
                    Cause::OnlyHugePages
                }
                _ => continue,
            };
            self.push(name, cause);
        }
    }

    /// One item's min, max and maxLimitRequestRatio.
    fn bounds(&mut self, item: &LimitItem) {
        // A min needs a request and a max needs a limit. The other side must keep the bound only
        // where it exists.
        for (field, needed, other) in [
            (LimitField::Min, Side::Request, Side::Limit),
            (LimitField::Max, Side::Limit, Side::Request),
        ] {
            for bound in item.values(field) {
                let against =
                    |side, amount| Fault::against_bound(&self.subject, side, amount, &bound);
                let fault = against(needed, self.amount(needed, &bound.resource))
                    .or_else(|| against(other, Some(self.amount(other, &bound.resource)?)));
                self.faults.extend(fault);
            }
        }
        for ratio in item.values(LimitField::MaxLimitRequestRatio) {
            let name = ratio.resource.clone();
            match (
                self.amount(Side::Request, &name),
                self.amount(Side::Limit, &name),
            ) {
                (None, _) => self.push(&name, Cause::RequiredByBound(Side::Request, ratio)),
                (_, None) => self.push(&name, Cause::RequiredByBound(Side::Limit, ratio)),
                (Some(request), Some(limit))
                    if !keeps_ratio(limit.amount, request.amount, ratio.amount) =>
                {
                    self.push(
                        &name,
                        Cause::Ratio {
                            request,
                            limit,
                            ratio,
                        },
                    );
                }
                _ => {}
            }
        }
    }
}
