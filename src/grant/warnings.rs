//! What is valid in a grant, but probably not what its author meant.

use super::{Stack, limits::Source};
use crate::kubernetes::{LimitField, LimitType, ResourceList};

impl Stack {
    /// Says so if the quota would refuse even one container that relies on the defaults.
    pub(super) fn no_room_for_a_container(&self) -> Option<String> {
        let container = self.grant.limit_range.item(&LimitType::Container)?;
        let reach = self.grant.reach();
        let mut short = Vec::new();
        for (resource, request) in container.default_request.iter() {
            let (limits, requests) = (resource.limits_key(), resource.requests_key());
            let limit = container.default.get(resource).map(|limit| (limits, limit));
            short.extend(limit.into_iter().chain([(requests, request)]).find_map(
                |(key, needed)| {
                    let hard = reach.get(&key).filter(|hard| *hard < needed)?;
                    let [hard, needed] = key.readable_all([hard, needed]);
                    Some(format!("{key} is {hard} and it needs {needed}"))
                },
            ));
        }
        (!short.is_empty())
            .then(|| format!("no default container fits the quota: {}", short.join("; ")))
    }

    /// The slips that the top layer brings in.
    pub(super) fn typos(&self) -> Vec<String> {
        let changed = self
            .below
            .iter()
            .filter(|below| !self.top.limits.is_empty() || below.bounded() != self.bounded());
        let lone_maxes = changed.flat_map(|below| {
            self.lone_maxes()
                .into_iter()
                .filter(|warning| !below.lone_maxes().contains(warning))
        });
        idle_keys(&self.top.quota.with_defaults(&self.top.max))
            .chain(lone_maxes)
            .collect()
    }

    fn lone_maxes(&self) -> Vec<String> {
        let container = self.grant.limit_range.item(&LimitType::Container);
        let defaults = container
            .into_iter()
            .flat_map(|container| container.values(LimitField::Default));
        let lone = defaults.filter_map(|value| match self.limit_source(&value) {
            Source::Copied(_, layer) => Some(format!(
                "Container max {0}={1} ({layer}) has no default beside it, so every container \
                 that states no {0} gets {1}: add a default",
                value.resource, value.amount
            )),
            _ => None,
        });
        lone.collect()
    }
}

/// A warning for each key that Kubernetes accepts and then ignores.
pub(super) fn idle_keys(list: &ResourceList) -> impl Iterator<Item = String> {
    list.names()
        .filter(|key| key.enforces_nothing())
        .map(|key| match key.likely_meant() {
            Some(meant) => format!("{key} enforces nothing: did you mean {meant}?"),
            None => format!("{key} enforces nothing: Kubernetes counts no such resource"),
        })
}
