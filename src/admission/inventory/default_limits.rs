//! Finds the containers that would get a built-in memory or ephemeral-storage limit at their
//! next start. Kubernetes admits such a pod, and the kubelet then kills it at a limit that no person
//! chose.

use std::{collections::BTreeMap, fmt};

use super::rules::PodRules;
use crate::{
    api::annotation,
    grant::{Grant, Layer, Resolved},
    input::quoted,
    kubernetes::{
        LimitField, LimitRange, LimitType, LimitValue, ResourceName,
        pod::{LivePod, Pod},
    },
    quantity::Quantity,
};

/// A container that exceeds its limit of one of these is killed. A CPU limit only throttles it.
const FATAL_RESOURCES: [ResourceName; 2] = [ResourceName::MEMORY, ResourceName::EPHEMERAL_STORAGE];

/// The most containers that a message names.
const MAX_NAMED_CONTAINERS: usize = 5;

/// The containers of pods and templates whose authors state no limit for one of [`FATAL_RESOURCES`].
#[derive(Clone, Debug, Default)]
pub(super) struct UnlimitedContainers(BTreeMap<GroupKey, ContainerGroup>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    resource: ResourceName,
    /// The limit that they run with, from a LimitRange or from their pod.
    running_limit: Option<Quantity>,
    has_request: bool,
    /// Whether they are in a workload's template, and not in a pod.
    is_template: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct ContainerGroup {
    /// The first [`MAX_NAMED_CONTAINERS`], as a message names them.
    names: Vec<String>,
    container_count: usize,
}

/// A built-in default limit, and the running containers that have none or a higher one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnchosenLimit {
    /// Memory or ephemeral storage.
    pub resource: ResourceName,
    /// The default.
    pub limit: Quantity,
    groups: Vec<(GroupKey, ContainerGroup)>,
}

impl UnlimitedContainers {
    /// Adds the containers of `pod`, whose [`LivePod::template`] is `template`.
    pub(super) fn add_pod(&mut self, pod: &LivePod, template: &Pod) {
        let subject = format!("pod {}", quoted(pod.name()));
        self.add_containers(&subject, &pod.spec, template, false);
    }

    /// Adds the containers of a workload's `template`. `subject` names the workload in messages.
    pub(super) fn add_template(&mut self, subject: &str, template: &Pod) {
        self.add_containers(subject, template, template, true);
    }

    fn add_containers(&mut self, subject: &str, spec: &Pod, template: &Pod, is_template: bool) {
        for resource in &FATAL_RESOURCES {
            for container in spec.list_unlimited_containers(template, resource) {
                let key = GroupKey {
                    resource: resource.clone(),
                    running_limit: container.running_limit,
                    has_request: container.has_request,
                    is_template,
                };
                let group = self.0.entry(key).or_default();
                group.container_count += 1;
                if group.names.len() < MAX_NAMED_CONTAINERS {
                    let container = quoted(&container.name);
                    group
                        .names
                        .push(format!("container {container} of {subject}"));
                }
            }
        }
    }

    /// Returns the default limits of `after` that are built-in according to `layers`, and that would
    /// tighten a running container further than `before` does.
    pub(super) fn find_unchosen_limits(
        &self,
        before: PodRules<'_>,
        after: &Grant,
        layers: &Resolved,
    ) -> Vec<UnchosenLimit> {
        let find_for_resource = |resource: &ResourceName| {
            let limit = get_default_limit(&after.limit_range, resource)?;
            let value = LimitValue {
                kind: LimitType::Container,
                field: LimitField::Default,
                resource: resource.clone(),
                amount: limit,
            };
            if layers.limit_origin(&value) != Layer::BuiltIn || is_implied(&value, before, after) {
                return None;
            }
            let tightened = self.0.iter().filter(|(key, _)| {
                key.resource == *resource && key.running_limit.is_none_or(|it| it > limit)
            });
            // A template is listed only if no pod is, or a message would name containers twice.
            let is_duplicate = |key: &GroupKey| {
                let mut others = tightened.clone();
                key.is_template
                    && others.any(|(it, _)| !it.is_template && it.has_request == key.has_request)
            };
            let groups: Vec<_> = tightened
                .clone()
                .filter(|(key, _)| !is_duplicate(key))
                .map(|(key, group)| (key.clone(), group.clone()))
                .collect();
            (!groups.is_empty()).then_some(UnchosenLimit {
                resource: value.resource,
                limit,
                groups,
            })
        };
        FATAL_RESOURCES
            .iter()
            .filter_map(find_for_resource)
            .collect()
    }
}

/// Whether `before` has a default that is as low as `default`, or has a higher one that a `max` of
/// `after` lowers to `default`. Such a `max` is a person's choice.
fn is_implied(default: &LimitValue, before: PodRules<'_>, after: &Grant) -> bool {
    let mut items = after.limit_range.items().iter();
    let equals_max = items.any(|item| item.max.get(&default.resource) == Some(default.amount));
    let limit_ranges = before
        .own
        .iter()
        .chain(before.grant.map(|it| &it.limit_range));
    limit_ranges
        .filter_map(|it| get_default_limit(it, &default.resource))
        .any(|previous| previous <= default.amount || equals_max)
}

fn get_default_limit(limit_range: &LimitRange, resource: &ResourceName) -> Option<Quantity> {
    limit_range
        .item(&LimitType::Container)?
        .default
        .get(resource)
}

impl UnchosenLimit {
    /// Drops the containers that state a request. Returns `None` if none remains.
    pub fn exclude_requesting_containers(mut self) -> Option<Self> {
        self.groups.retain(|(key, _)| !key.has_request);
        (!self.groups.is_empty()).then_some(self)
    }

    /// The message for a refusal or a status, with where to choose the default.
    pub(super) fn describe_with_remedy(&self) -> String {
        format!(
            "{self} (set a Container default for {} in the annotation {} or in the Tenant, or give \
             them limits)",
            self.resource,
            annotation::LIMIT_RANGE
        )
    }
}

impl fmt::Display for UnchosenLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = || self.groups.iter().map(|(_, group)| group);
        let names = groups().flat_map(|group| &group.names).map(String::as_str);
        let names: Vec<_> = names.take(MAX_NAMED_CONTAINERS).collect();
        write!(
            f,
            "nobody chose the {} limit of {} that these would get at their next restart: {}",
            self.resource,
            self.limit,
            names.join(", ")
        )?;
        match groups().map(|group| group.container_count).sum::<usize>() - names.len() {
            0 => Ok(()),
            more => write!(f, ", and {more} more"),
        }
    }
}
