//! Who holds what, and what is idle: the one view that `status`, `wait` and `report` draw from.
//!
//! A figure that the user may not read is absent, never 0, so that nothing looks idle because it is
//! hidden.

pub mod detail;
mod figures;
mod files;
pub mod filter;
mod hierarchy;
mod live;
mod loan_holders;
mod loans;
mod notices;
mod unmanaged;
mod visible;
pub mod wait;

use std::collections::BTreeMap;

use serde::Serialize;

use self::notices::{HoldNotice, OverrideNotice, describe_pending_cut};
use super::text::get_display_order;
use crate::{
    api,
    grant::Suppliers,
    kubernetes::{ResourceList, ResourceName},
};

pub use self::{
    figures::{HeldAmounts, ResourceFigures},
    files::summarize_manifests,
    hierarchy::Ancestry,
    live::{fetch_environment, fetch_overview, list_visible, read_tenant_status},
    loans::{LoanEntry, fetch_loans, fetch_loans_to},
    unmanaged::Unmanaged,
};

/// Pools, tenants and environments, each in the order of their names. A tenant follows its parent.
#[derive(Default, Serialize)]
pub struct Overview {
    pub pools: Vec<OverviewEntry>,
    pub tenants: Vec<OverviewEntry>,
    pub environments: Vec<OverviewEntry>,
    /// Those that have not ended, or are overdue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loans: Vec<LoanEntry>,
    /// The namespaces that have no tenant, if the user may list them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmanaged: Option<Unmanaged>,
}

/// One pool, tenant or environment.
#[derive(Serialize)]
pub struct OverviewEntry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The keys that come from other pools than that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pools: BTreeMap<ResourceName, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// How many of the overview's tenants are above it.
    #[serde(skip)]
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub elastic: bool,
    #[serde(flatten)]
    pub status: EntryStatus,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<OverrideNotice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<HoldNotice>,
    /// The message of the condition `Shrinking`, while a budget cut waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shrinking: Option<String>,
    pub resources: BTreeMap<ResourceName, ResourceFigures>,
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
    /// The resources that are shown unless the user picks others.
    #[serde(skip)]
    pub notable: Vec<ResourceName>,
}

/// A state, and why.
#[derive(Clone, Serialize)]
pub struct EntryStatus {
    pub state: EntryState,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The states of environments and of accounts, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum EntryState {
    Overdrawn,
    Failed,
    Blocked,
    NotReady,
    Suspended,
    Waiting,
    Configuring,
    Deleting,
    Unknown,
    Configured,
    Ready,
}

impl EntryState {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Configured | Self::Ready)
    }

    pub fn is_bad(self) -> bool {
        matches!(self, Self::Overdrawn | Self::Failed | Self::Blocked)
    }
}

impl std::fmt::Display for EntryState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl From<api::State> for EntryState {
    fn from(state: api::State) -> Self {
        match state {
            api::State::Configuring => Self::Configuring,
            api::State::Configured => Self::Configured,
            api::State::Waiting => Self::Waiting,
            api::State::Failed => Self::Failed,
        }
    }
}

impl EntryStatus {
    pub fn new(
        state: impl Into<EntryState>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let state = state.into();
        if state.is_good() {
            return state.into();
        }
        Self {
            state,
            reason: reason.into(),
            message: message.into(),
        }
    }
}

impl From<EntryState> for EntryStatus {
    fn from(state: EntryState) -> Self {
        Self {
            state,
            reason: String::new(),
            message: String::new(),
        }
    }
}

impl std::fmt::Display for EntryStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let colon = if self.message.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.state, self.message)
    }
}

impl OverviewEntry {
    fn new(
        name: &str,
        status: EntryStatus,
        resources: BTreeMap<ResourceName, ResourceFigures>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            pool: None,
            pools: BTreeMap::new(),
            parent: None,
            depth: 0,
            tenant: None,
            elastic: false,
            status,
            overrides: Vec::new(),
            holds: Vec::new(),
            shrinking: None,
            resources,
            labels: BTreeMap::new(),
            notable: Vec::new(),
        }
    }

    /// Adds the override, the holds and the pending cut of this Tenant.
    fn add_notices_of(&mut self, tenant: &serde_json::Value) {
        self.overrides.extend(OverrideNotice::on_tenant(tenant));
        self.holds.extend(HoldNotice::of_tenant(tenant));
        self.shrinking = describe_pending_cut(tenant);
    }

    /// A sentence for each override, hold and pending cut, safe to print.
    pub fn notices(&self) -> Vec<String> {
        let overrides = self.overrides.iter().map(ToString::to_string);
        overrides
            .chain(self.holds.iter().map(ToString::to_string))
            .chain(
                self.shrinking
                    .iter()
                    .map(|text| format!("a budget cut waits: {text}")),
            )
            .collect()
    }

    /// An environment with the quota that is funded for it, in a tenant that budgets `budget`.
    pub fn environment(
        (tenant, budget): (&str, &ResourceList),
        name: &str,
        status: EntryStatus,
        holding: &HeldAmounts,
        used: Option<&ResourceList>,
    ) -> Self {
        let keys = holding
            .granted
            .names()
            .chain(used.into_iter().flat_map(ResourceList::names));
        let resources = keys
            .filter(|key| **key != ResourceName::NAMESPACES)
            .map(|key| (key.clone(), holding.figures(key, used)));
        Self {
            tenant: Some(tenant.to_owned()),
            ..Self::new(name, status, resources.collect())
        }
        .mark_notable(|key, figures| budget.contains(key) && !figures.granted.is_zero())
    }

    /// A tenant. What is `granted` includes claims that are held for writes in flight.
    pub fn tenant(
        (name, suppliers): (&str, Option<&Suppliers>),
        status: EntryStatus,
        budget: &ResourceList,
        holding: &HeldAmounts,
        used: Option<&ResourceList>,
    ) -> Self {
        let resources = budget.iter().map(|(key, budget)| {
            // An environment uses its place among the tenant's namespaces by being there.
            let used = if *key == ResourceName::NAMESPACES {
                Some(&holding.granted)
            } else {
                used
            };
            let figures = holding.figures(key, used);
            (
                key.clone(),
                ResourceFigures {
                    budget: Some(budget),
                    ..figures
                },
            )
        });
        let mut entry = Self::new(name, status, resources.collect());
        match suppliers {
            Some(Suppliers::Parent(parent)) => entry.parent = Some(parent.to_string()),
            Some(Suppliers::Pools { main, others }) => {
                entry.pool = Some(main.to_string());
                for (pool, keys) in others.iter() {
                    entry
                        .pools
                        .extend(keys.iter().map(|key| (key.clone(), pool.to_string())));
                }
            }
            None => {}
        }
        entry.mark_notable(|_, figures| !figures.whole().is_zero())
    }

    fn mark_notable(
        mut self,
        is_notable: impl Fn(&ResourceName, &ResourceFigures) -> bool,
    ) -> Self {
        let notable = self
            .resources
            .iter()
            .filter(|(key, figures)| is_notable(key, figures));
        let notable: BTreeMap<_, _> = notable.collect();
        // A device whose limits and requests agree is shown once.
        let repeats = |key: &ResourceName, figures: &ResourceFigures| {
            let requests = notable.get(&key.requests_key());
            key.is_limit()
                && key.is_extended()
                && requests
                    .is_some_and(|it| (it.budget, it.granted) == (figures.budget, figures.granted))
        };
        let distinct = notable
            .iter()
            .filter(|(key, figures)| !repeats(key, figures));
        self.notable = distinct.map(|(key, _)| (*key).clone()).collect();
        self.notable.sort_by_key(get_display_order);
        self
    }

    /// The figures of one resource, or those of each notable one.
    pub fn figures<'a>(
        &'a self,
        keys: &'a [ResourceName],
    ) -> impl Iterator<Item = (&'a ResourceName, &'a ResourceFigures)> {
        let keys = if keys.is_empty() { &self.notable } else { keys };
        keys.iter()
            .filter_map(|key| self.resources.get_key_value(key))
    }
}

impl Overview {
    /// Every entry, with the word for its kind.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &OverviewEntry)> {
        let kinds = [
            ("pool", &self.pools),
            ("tenant", &self.tenants),
            ("environment", &self.environments),
        ];
        kinds
            .into_iter()
            .flat_map(|(kind, entries)| entries.iter().map(move |entry| (kind, entry)))
    }
}
