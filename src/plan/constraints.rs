//! All that an environment's pods will be held to once the controller has caught up, so that a
//! change which was made one line earlier counts.

use std::sync::Arc;

use super::Step;
use crate::{
    admission::workload::NamespaceConstraints,
    api::{MANAGED_NAME, State, WorkloadPolicy},
    environment::{Environment, Limits, Namespace},
    grant::{Grant, TenantTerms},
    kubernetes::ResourceList,
    ledger::Account,
    quota::ManagedQuota,
};

/// An environment, with its own ResourceQuotas and LimitRanges.
pub struct Constraints {
    /// The environment.
    pub environment: Environment,
    own_quotas: Vec<Arc<ManagedQuota>>,
    own_limit_ranges: Vec<Arc<Limits>>,
}

impl Constraints {
    /// From all the quotas and LimitRanges in the namespace, the `allot` ones included.
    pub fn new(
        namespace: Arc<Namespace>,
        tenant: Option<Arc<Account>>,
        mut quotas: Vec<Arc<ManagedQuota>>,
        mut limit_ranges: Vec<Arc<Limits>>,
    ) -> Self {
        let quota = quotas
            .extract_if(.., |quota| quota.meta.name == MANAGED_NAME)
            .next();
        let limits = limit_ranges
            .extract_if(.., |limits| limits.meta.name == MANAGED_NAME)
            .next();
        Self {
            environment: Environment {
                namespace,
                quota,
                limits,
                tenant,
            },
            own_quotas: quotas,
            own_limit_ranges: limit_ranges,
        }
    }

    /// The tenant's terms, if it exists and they are valid.
    pub fn terms(&self) -> Option<&TenantTerms> {
        self.environment.tenant.as_ref()?.tenant_terms()
    }

    /// What a workload that does not fit gets.
    pub fn workload_policy(&self) -> WorkloadPolicy {
        self.terms()
            .map(|terms| terms.workload_policy)
            .unwrap_or_default()
    }

    /// What the `allot` objects will hold. `None` if that is not known yet.
    pub fn grant(&self) -> Option<Grant> {
        let Environment {
            namespace,
            quota,
            limits,
            ..
        } = &self.environment;
        let plan = self.environment.plan();
        let is_held_up = matches!(plan.state?.to_state(), State::Waiting | State::Failed);
        match (plan.step, quota) {
            (Some(Step::Regrant(grant)), _) => Some(grant),
            (_, Some(quota)) if is_held_up && namespace.is_running() => Some(Grant {
                quota: quota.hard.clone(),
                limit_range: match limits {
                    Some(limits) => limits.items.clone()?,
                    None => <_>::default(),
                },
                ..namespace.grant.clone()?
            }),
            _ => namespace.grant.clone(),
        }
    }

    /// What loans add to the quota.
    pub fn lent(&self) -> ResourceList {
        let quota = self.environment.quota.as_ref();
        quota.map(|quota| quota.lent()).unwrap_or_default()
    }

    /// The room for workloads. `None` if some of that is not known.
    pub fn room(&self) -> Option<NamespaceConstraints> {
        let Environment {
            namespace, quota, ..
        } = &self.environment;
        let used = quota
            .as_ref()
            .map(|quota| quota.used.clone())
            .unwrap_or_default();
        let max = self
            .terms()
            .map(|terms| terms.max_for(&namespace.ask))
            .unwrap_or_default();
        let mut room = NamespaceConstraints::new(namespace.name(), &self.grant()?, &used)
            .with_lent(self.lent())
            .with_max(max);
        for quota in self.own_quotas.iter().filter(|quota| !quota.scoped) {
            room.add_quota(&quota.meta.name, &quota.hard, &quota.used);
        }
        for limits in &self.own_limit_ranges {
            room.add_limit_range(limits.items.as_ref()?);
        }
        Some(room)
    }
}
