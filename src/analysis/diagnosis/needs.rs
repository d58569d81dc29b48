//! What the quotas and the `allot` LimitRange would have to be for every workload to start.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::NamespaceSnapshot;
use crate::{
    admission::{
        blocked::{BlockedController, CreateRejection},
        inventory::Inventory,
        workload::{NamespaceConstraints, PendingWorkload, QuotaBound},
    },
    analysis::{
        client::ApiClient,
        error::AnalysisError,
        limit_ask::{
            LimitKey, LimitValues, {self},
        },
    },
    api::MANAGED_NAME,
    cluster::{Lookup, workloads},
    grant::Grant,
    kubernetes::{Fault, LimitField, LimitRange, ResourceList},
    quantity::Quantity,
    quota::ManagedQuota,
};

/// One remedy may call for the next: a higher default needs a higher max, for a container and then
/// for its pod.
const MAX_ITERATIONS: usize = 8;

pub struct RequiredLimits {
    /// The workloads that lack pods, under the LimitRanges as they are.
    pub waiting: Vec<PendingWorkload>,
    /// The values of the `allot` LimitRange that have to change.
    pub limits: LimitValues,
    /// The same workloads once they have.
    pub mended: Vec<PendingWorkload>,
    /// Each key of a quota that is then too low, and how much more than is in use it must hold.
    pub short: Vec<(QuotaBound, Quantity)>,
    /// What the `allot` quota must have of those keys, beside its loans.
    pub quota: ResourceList,
}

impl RequiredLimits {
    pub async fn compute(
        client: &ApiClient,
        snapshot: &NamespaceSnapshot,
    ) -> Result<Self, AnalysisError> {
        let present = limit_ask::collect_values(&snapshot.get_effective_grant().limit_range);
        let limits = snapshot.loosen_limits(&present);
        let room = snapshot.build_room(&limits);
        let mended = snapshot.list_waiting(&room);
        let changed: LimitValues = limits
            .into_iter()
            .filter(|(key, amount)| present.get(key) != Some(amount))
            .collect();
        let mut growth = sum_needs(mended.iter());
        if changed.keys().any(|key| key.field == LimitField::Default) {
            // What runs must be able to start again with the new defaults.
            let (mut running, now) = (
                Inventory::new(snapshot.census.server_version),
                Timestamp::now(),
            );
            let pods = Lookup::Pods {
                namespace: snapshot.name(),
                selector: "",
            };
            workloads::each(&client.cluster(), pods, |pod| running.add_pod(&pod, now)).await?;
            growth.add(
                &running
                    .compute_required_quota(room.limit_ranges())
                    .saturating_sub(running.used()),
            );
        }

        let shortage = room.find_shortage(&growth);
        let passed = shortage.iter().flat_map(|it| &it.passed);
        let mut short: Vec<_> = passed
            .map(|(bound, more)| ((*bound).clone(), *more))
            .collect();
        for quota in snapshot.quotas.iter().filter(|it| it.scoped) {
            short.extend(snapshot.find_scoped_shortages(quota, &mended));
        }
        Ok(Self {
            waiting: snapshot.list_waiting(&snapshot.build_room(&present)),
            limits: changed,
            quota: shortage.map(|it| it.compute_ask()).unwrap_or_default(),
            mended,
            short,
        })
    }
}

/// What those of the workloads will take whose pods can start at all.
fn sum_needs<'a>(waiting: impl Iterator<Item = &'a PendingWorkload>) -> ResourceList {
    let sound = waiting.filter(|it| it.faults.is_empty());
    sound.fold(ResourceList::default(), |sum, it| sum.plus(&it.needs))
}

impl NamespaceSnapshot {
    /// What is in force or, in an environment that has no quota yet, what is to be.
    fn get_effective_grant(&self) -> Grant {
        let stored = self.namespace.grant.clone().unwrap_or_default();
        let quota = match self.quota() {
            Some(quota) if self.namespace.is_running() => quota,
            _ => return stored,
        };
        let limits = self
            .limit_ranges
            .iter()
            .find(|it| it.meta.name == MANAGED_NAME);
        Grant {
            quota: quota.hard.clone(),
            limit_range: limits.and_then(|it| it.items.clone()).unwrap_or_default(),
            ..stored
        }
    }

    /// The room that there is, with these values in the `allot` LimitRange.
    fn build_room(&self, limits: &LimitValues) -> NamespaceConstraints {
        let grant = Grant {
            limit_range: limit_ask::build_limit_range(limits),
            ..self.get_effective_grant()
        };
        let quota = self.quota().cloned().unwrap_or_default();
        let mut room = NamespaceConstraints::new(self.name(), &grant, &quota.used)
            .with_server_version(self.census.server_version)
            .with_lent(quota.lent())
            .with_claim_templates(self.census.claim_templates.clone());
        for own in self
            .quotas
            .iter()
            .filter(|it| it.meta.name != MANAGED_NAME && !it.scoped)
        {
            room.add_quota(&own.meta.name, &own.hard, &own.used);
        }
        for own in self.own_limit_ranges() {
            room.add_limit_range(own);
        }
        // A quota is also charged for creates that failed, until Kubernetes next counts.
        room.lower_usage(self.census.compute_usage());
        room.with_min_usage(self.census.compute_usage())
    }

    fn own_limit_ranges(&self) -> impl Iterator<Item = &LimitRange> {
        let own = self
            .limit_ranges
            .iter()
            .filter(|it| it.meta.name != MANAGED_NAME);
        own.filter_map(|it| it.items.as_ref())
    }

    /// The values of the `allot` LimitRange, loosened until they admit all that they can.
    fn loosen_limits(&self, present: &LimitValues) -> LimitValues {
        let mut values = present.clone();
        let operators = self.stopped.iter().filter(|it| it.workload.is_none());
        let mut requested: Vec<_> = operators
            .flat_map(|it| it.refused.get_required_bounds())
            .collect();
        for _ in 0..MAX_ITERATIONS {
            let waiting = self
                .census
                .list_pending_workloads(&self.build_room(&values));
            requested.extend(
                waiting
                    .iter()
                    .flat_map(|it| &it.faults)
                    .filter_map(Fault::remedy),
            );
            for value in requested.drain(..) {
                let key = LimitKey::from_value(&value);
                if let Some(amount) = values.get_mut(&key) {
                    *amount = key.pick_looser(*amount, value.amount);
                }
            }
        }
        // It is no use to loosen what a LimitRange of the namespace's own would still refuse.
        for (key, bound) in self.own_limit_ranges().flat_map(limit_ask::collect_values) {
            let is_bound = !matches!(key.field, LimitField::Default | LimitField::DefaultRequest);
            if let (Some(amount), Some(before)) = (values.get_mut(&key), present.get(&key))
                && is_bound
                && key.pick_looser(*amount, bound) != bound
            {
                *amount = *before;
            }
        }
        values
    }

    /// The workloads that lack pods. An operator counts with the one thing that it was refused.
    fn list_waiting(&self, room: &NamespaceConstraints) -> Vec<PendingWorkload> {
        let mut waiting = self.census.list_pending_workloads(room);
        for stopped in &self.stopped {
            let label = stopped.format_label();
            let needs = estimate_cost(&stopped.refused);
            match waiting.iter_mut().find(|it| it.label == label) {
                Some(known) => known.needs = known.needs.max(&needs),
                None if stopped.workload.is_some() && stopped.refused.is_of_pod() => {}
                None => waiting.push(PendingWorkload {
                    label,
                    needs,
                    ..PendingWorkload::default()
                }),
            }
        }
        waiting.sort_by(|a, b| a.label.cmp(&b.label));
        waiting
    }

    /// Only Kubernetes' refusals tell which workloads are in a quota's scope.
    fn find_scoped_shortages(
        &self,
        quota: &ManagedQuota,
        waiting: &[PendingWorkload],
    ) -> Vec<(QuotaBound, Quantity)> {
        let is_by_it = |it: &&BlockedController| {
            it.refused
                .parse_exceeded_quota()
                .is_some_and(|(name, _)| name == quota.meta.name)
        };
        let labels: BTreeSet<_> = self
            .stopped
            .iter()
            .filter(is_by_it)
            .map(BlockedController::format_label)
            .collect();
        let mut room =
            NamespaceConstraints::new(self.name(), &Grant::default(), &ResourceList::default());
        room.add_quota(&quota.meta.name, &quota.hard, &quota.used);
        let shortage = room.find_shortage(&sum_needs(
            waiting.iter().filter(|it| labels.contains(&it.label)),
        ));
        let passed = shortage.into_iter().flat_map(|it| it.passed);
        passed.map(|(bound, more)| (bound.clone(), more)).collect()
    }
}

/// The least that the refused object costs, as far as its refusal tells.
fn estimate_cost(refused: &CreateRejection) -> ResourceList {
    let maxima = refused
        .get_required_bounds()
        .into_iter()
        .filter(|it| it.field == LimitField::Max);
    let limits: ResourceList = maxima
        .map(|it| (it.resource.limits_key(), it.amount))
        .collect();
    refused
        .parse_exceeded_quota()
        .map_or(limits, |(_, requested)| requested)
}
