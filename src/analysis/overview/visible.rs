//! An environment's state and figures, from as much of it as the user may read.
//!
//! The state is what the namespace's annotation or the Tenant's status says. Where neither says
//! that something is wrong, it is whether the grant is seen to be in force.

use std::collections::BTreeMap;

use super::{EntryState, EntryStatus, HeldAmounts, OverrideNotice, OverviewEntry};
use crate::{
    admission::EnvironmentState,
    analysis::{object::ApiKind, published_tenant::PublishedTenant},
    api::{
        EnvironmentStatus, {self},
    },
    environment::{Environment, Limits, ManagementState, Namespace, cost},
    input::quoted,
    kubernetes::ResourceList,
    ledger::Fit,
    plan::Spec,
    quantity::Quantity,
    quota::ManagedQuota,
};

/// The result of a read.
#[derive(Default)]
pub enum ReadResult<T> {
    #[default]
    Forbidden,
    Absent,
    Found(T),
}

impl<T> ReadResult<T> {
    pub fn found(&self) -> Option<&T> {
        if let Self::Found(object) = self {
            Some(object)
        } else {
            None
        }
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Forbidden)
    }
}

impl<T> From<Option<T>> for ReadResult<T> {
    fn from(object: Option<T>) -> Self {
        object.map_or(Self::Absent, Self::Found)
    }
}

impl From<&EnvironmentStatus> for EntryStatus {
    fn from(published: &EnvironmentStatus) -> Self {
        Self::new(published.state, &published.reason, &published.message)
    }
}

/// What the user can see of one environment.
#[derive(Default)]
pub struct VisibleEnvironment {
    pub name: String,
    pub tenant: String,
    /// `None` if the user may not read it.
    pub namespace: Option<Namespace>,
    pub labels: BTreeMap<String, String>,
    pub quota: ReadResult<ManagedQuota>,
    pub limits: ReadResult<Limits>,
}

impl VisibleEnvironment {
    pub fn to_entry(&self, tenant: &ReadResult<&PublishedTenant>) -> OverviewEntry {
        let account = tenant.found();
        let listed = account.and_then(|tenant| tenant.environments.get(&self.name));
        let grant = self
            .namespace
            .as_ref()
            .and_then(|namespace| namespace.grant.as_ref());
        let nothing = ResourceList::default();
        let mut holding = HeldAmounts::default();
        let used = match (&self.quota, listed) {
            (ReadResult::Found(quota), _) => {
                holding.granted = quota.total();
                let grown = grant.map(|grant| grant.extra_in(&quota.hard));
                holding.extra = grown.unwrap_or_default().plus(&quota.lent());
                Some(&quota.used)
            }
            (ReadResult::Absent, _) => Some(&nothing),
            (ReadResult::Forbidden, Some(listed)) => {
                holding.granted = listed.amounts.clone().unwrap_or_default();
                holding.extra = listed.extra.clone();
                None
            }
            (ReadResult::Forbidden, None) => None,
        };
        let budget = &account.map_or_else(|| holding.granted.clone(), |tenant| tenant.budget());
        let blocked = self.find_blocked(account.copied());
        let status = match (self.compute_status(tenant), blocked) {
            (status, Some(it)) if status.state.is_good() => {
                let message = format!("{}; see `allot why -n {}`", it.message, self.name);
                EntryStatus::new(EntryState::Blocked, &it.reason, message)
            }
            (status, _) => status,
        };
        let mut entry =
            OverviewEntry::environment((&self.tenant, budget), &self.name, status, &holding, used);
        if blocked.is_some() {
            // What is not in use there is waited for.
            for figures in entry.resources.values_mut() {
                figures.idle = figures.idle.map(|_| Quantity::ZERO);
            }
        }
        OverviewEntry {
            elastic: grant.is_some_and(|grant| grant.elastic.is_some()),
            labels: self.labels.clone(),
            overrides: self.overrides(),
            ..entry
        }
    }

    fn find_blocked<'a>(&'a self, tenant: Option<&'a PublishedTenant>) -> Option<&'a api::Blocked> {
        match &self.quota {
            ReadResult::Forbidden => tenant?
                .status
                .blocked
                .iter()
                .find(|it| it.name == self.name),
            quota => quota.found()?.blocked.as_deref(),
        }
    }

    fn overrides(&self) -> Vec<OverrideNotice> {
        let mut overrides = Vec::new();
        if let Some(reason) = self
            .quota
            .found()
            .and_then(|quota| quota.meta.overridden.as_ref())
        {
            overrides.push(OverrideNotice::on_managed(ApiKind::QUOTA, reason));
        }
        if let Some(reason) = self
            .limits
            .found()
            .and_then(|limits| limits.meta.overridden.as_ref())
        {
            overrides.push(OverrideNotice::on_managed(ApiKind::LIMIT_RANGE, reason));
        }
        overrides
    }

    fn compute_status(&self, tenant: &ReadResult<&PublishedTenant>) -> EntryStatus {
        if self
            .namespace
            .as_ref()
            .is_some_and(|namespace| namespace.deleting)
        {
            return EntryState::Deleting.into();
        }
        let published = self
            .namespace
            .as_ref()
            .and_then(|namespace| namespace.status.as_deref());
        match (tenant, published) {
            (ReadResult::Found(tenant), _) => self.status_in(tenant, published),
            (ReadResult::Absent, _) => self.describe_state(&EnvironmentState::TenantMissing),
            (ReadResult::Forbidden, Some(published)) => published.into(),
            (ReadResult::Forbidden, None) if self.quota.is_forbidden() => EntryStatus::new(
                EntryState::Unknown,
                "Forbidden",
                "you may read neither its quota nor its tenant",
            ),
            (ReadResult::Forbidden, None) if self.is_in_force() => EntryState::Configured.into(),
            (ReadResult::Forbidden, None) => self.describe_state(&EnvironmentState::Configuring),
        }
    }

    fn status_in(
        &self,
        tenant: &PublishedTenant,
        published: Option<&EnvironmentStatus>,
    ) -> EntryStatus {
        // The Tenant's status lags, and the objects themselves do not.
        if self.is_fully_readable()
            && published.is_none()
            && self.is_in_force()
            && self.has_grant_of(tenant)
        {
            return EntryState::Configured.into();
        }
        // Only this message has the tenant's numbers.
        if let Some(unready) = tenant
            .status
            .unready
            .iter()
            .find(|unready| unready.name == self.name)
        {
            return EntryStatus::new(unready.state, &unready.reason, &unready.message);
        }
        if let Some(published) = published {
            return published.into();
        }
        if let Some(state) = self.infer_state(tenant) {
            return self.describe_state(&state);
        }
        let is_pending = self
            .namespace
            .as_ref()
            .is_some_and(|namespace| namespace.pending.is_some());
        match tenant
            .environments
            .get(&self.name)
            .map(|listed| listed.state)
        {
            Some(state @ (api::State::Waiting | api::State::Failed)) => EntryStatus::new(
                state,
                "NotListed",
                format!(
                    "the annotation {} of its namespace says why",
                    api::annotation::STATUS
                ),
            ),
            Some(api::State::Configured) if !self.is_fully_readable() && !is_pending => {
                EntryState::Configured.into()
            }
            _ => self.describe_state(&EnvironmentState::Configuring),
        }
    }

    /// Why it waits, if the published figures show that before Allotment has said so.
    fn infer_state(&self, tenant: &PublishedTenant) -> Option<EnvironmentState> {
        let namespace = self.namespace.as_ref()?;
        if let Some(first) = self.overrides().first()
            && namespace.is_running()
        {
            return Some(EnvironmentState::Overridden(quoted(&first.reason)));
        }
        if let Some(by) = self.quota.found().and_then(|it| it.suspended_by.clone()) {
            return Some(EnvironmentState::Suspended(by));
        }
        // Idle extra is about to be taken back for it.
        if !tenant.status.extra.is_empty() {
            return None;
        }
        match tenant.account()?.check_fit(
            &namespace.as_child(),
            &cost(&namespace.grant.as_ref()?.quota),
        ) {
            Fit::Short(shortage) => Some(EnvironmentState::BudgetShort(shortage)),
            _ => None,
        }
    }

    fn describe_state(&self, state: &EnvironmentState) -> EntryStatus {
        EntryStatus::new(
            state.to_state(),
            state.reason(),
            state.format_message(&self.tenant),
        )
    }

    /// Whether the user may read all of its objects.
    pub fn is_fully_readable(&self) -> bool {
        self.namespace.is_some() && !self.quota.is_forbidden() && !self.limits.is_forbidden()
    }

    /// Whether its stored grant is the one that the tenant's spec now gives.
    fn has_grant_of(&self, tenant: &PublishedTenant) -> bool {
        let (Some(namespace), Ok(terms)) = (&self.namespace, &tenant.terms) else {
            return false;
        };
        let Ok(resolved) = terms.resolve(&namespace.ask) else {
            return false;
        };
        namespace.grant.as_ref() == Some(&resolved.grant)
            && terms.over_max(&namespace.ask, &resolved).is_empty()
    }

    /// Whether its stored grant is what Kubernetes enforces, as far as the user may see.
    fn is_in_force(&self) -> bool {
        let (Some(namespace), Some(quota)) = (&self.namespace, self.quota.found()) else {
            return false;
        };
        let Some(grant) = &namespace.grant else {
            return false;
        };
        let has_limit_range = match &self.limits {
            ReadResult::Found(Limits {
                items: Some(items),
                meta,
            }) => grant.limit_range.is_stored_as(items, meta),
            ReadResult::Found(_) => false,
            ReadResult::Absent => grant.limit_range.is_empty(),
            ReadResult::Forbidden => true,
        };
        // Beside loans, what is enforced is more than the tenant's part.
        let own = if quota.loans.is_empty() {
            &quota.enforced
        } else {
            &quota.hard
        };
        let environment = Environment::new(namespace.clone().into(), Some(quota.clone().into()));
        environment.management_state() == Some(ManagementState::Managed)
            && quota.suspended_by.is_none()
            && grant
                .quota
                .plus(&grant.extra_in(own))
                .is_stored_as(own, &quota.meta)
            && has_limit_range
            && self.overrides().is_empty()
    }
}
