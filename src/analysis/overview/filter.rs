//! Filters and sorts an overview.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use kube::core::{Selector, SelectorExt};

use super::{EntryState, Overview, OverviewEntry};
use crate::{
    analysis::{error::AnalysisError, object::ApiKind},
    api::label,
    kubernetes::ResourceName,
    ledger::AccountId,
};

/// The criteria that an entry must all meet.
#[derive(Default)]
pub struct OverviewFilter {
    /// An environment also has its tenant's labels.
    pub selector: Option<Selector>,
    pub pool: Option<String>,
    /// Empty for any state. An environment is also in its tenant's state.
    pub states: Vec<EntryState>,
}

/// Sorts by the idle amount of the first of `resources`, or of CPU, in descending order.
pub fn sort_by_idle(overview: &mut Overview, resources: &[ResourceName]) {
    let cpu = [ResourceName::LIMITS_CPU, ResourceName::REQUESTS_CPU];
    let keys = resources.get(..1).unwrap_or(&cpu);
    for entries in [
        &mut overview.pools,
        &mut overview.tenants,
        &mut overview.environments,
    ] {
        // The tenants no longer follow their parents.
        for entry in entries.iter_mut() {
            entry.depth = 0;
        }
        entries.sort_by_key(|entry| {
            Reverse(
                entry
                    .figures(keys)
                    .find(|(_, it)| !it.granted.is_zero())
                    .and_then(|(_, it)| it.idle),
            )
        });
    }
}

/// Keeps what matches, and the tenants and pools above it. Their figures remain those of all that
/// they hold.
/// Returns the number of environments whose labels the user may not read.
pub fn apply_filter(overview: &mut Overview, filter: &OverviewFilter) -> usize {
    // An environment that can be read has at least its tenant's label.
    let mut hidden = 0;
    for entry in overview
        .environments
        .iter_mut()
        .filter(|entry| entry.labels.is_empty())
    {
        entry.labels.extend(
            entry
                .tenant
                .clone()
                .map(|tenant| (label::TENANT.to_owned(), tenant)),
        );
        hidden += 1;
    }

    let is_filtered =
        filter.pool.is_some() || filter.selector.is_some() || !filter.states.is_empty();
    if is_filtered {
        overview.unmanaged = None;
    }
    let lines = overview.build_ancestry();
    let is_in_pool = |entry: &OverviewEntry| {
        filter
            .pool
            .as_ref()
            .is_none_or(|requested| entry.pool_names().any(|pool| pool == requested))
    };
    let matches = |entry: &OverviewEntry, above: Option<&OverviewEntry>| {
        let lineage = || above.into_iter().chain([entry]);
        let labels = || lineage().flat_map(|entry| entry.labels.clone()).collect();
        filter
            .selector
            .as_ref()
            .is_none_or(|selector| selector.matches(&labels()))
            && (filter.states.is_empty()
                || lineage().any(|entry| filter.states.contains(&entry.status.state)))
    };
    let Overview {
        pools,
        tenants,
        environments,
        loans,
        ..
    } = overview;
    let by_name: HashMap<_, _> = tenants
        .iter()
        .map(|tenant| (Some(&tenant.name), tenant))
        .collect();
    environments.retain(|entry| {
        is_in_pool(entry) && matches(entry, by_name.get(&entry.tenant.as_ref()).copied())
    });
    let matching = tenants
        .iter()
        .filter(|entry| is_in_pool(entry) && matches(entry, None));
    let named = environments
        .iter()
        .filter_map(|entry| entry.tenant.as_ref());
    let shown = named.chain(matching.map(|entry| &entry.name));
    let shown: HashSet<_> = shown.flat_map(|name| lines.get_chain(name)).collect();
    tenants.retain(|entry| shown.contains(&entry.name));
    let shown: HashSet<_> = tenants.iter().flat_map(OverviewEntry::pool_names).collect();
    pools.retain(|entry| {
        let is_selected = filter
            .pool
            .as_ref()
            .is_none_or(|requested| *requested == entry.name);
        is_selected && (shown.contains(&entry.name) || matches(entry, None))
    });
    if is_filtered {
        let borrowers: HashSet<_> = environments.iter().map(|entry| &entry.name).collect();
        let is_shown = |lender: &AccountId| match lender {
            AccountId::Pool(name) => pools.iter().any(|it| it.name == *name),
            AccountId::Tenant(name) => tenants.iter().any(|it| it.name == *name),
        };
        loans.retain(|loan| {
            borrowers.contains(&loan.namespace) || loan.lender.as_ref().is_some_and(is_shown)
        });
    }
    hidden
}

/// Fails if `overview` neither has nor refers to the pool `name`.
pub fn check_pool_exists(overview: &Overview, name: &str) -> Result<(), AnalysisError> {
    let referenced = overview.tenants.iter().flat_map(OverviewEntry::pool_names);
    let listed = overview.pools.iter().map(|pool| &pool.name);
    let known: HashSet<_> = listed.chain(referenced).map(String::as_str).collect();
    if known.contains(name) {
        Ok(())
    } else {
        Err(AnalysisError::new(
            ApiKind::POOL.describe_missing(name, known),
        ))
    }
}
