//! The overview of a set of manifests, as `allot check` judges them.

use std::collections::HashMap;

use super::{
    EntryState, EntryStatus, HeldAmounts, LoanEntry, OverrideNotice, Overview, OverviewEntry,
    hierarchy::Ancestry,
};
use crate::{
    analysis::{
        check::{CheckResult, CheckedLoan},
        error::AnalysisError,
        object::ApiKind,
    },
    api::{MANAGED_NAME, annotation},
    kubernetes::ResourceList,
    manifest,
};

/// The overview of `objects`, given the result of their check.
pub fn summarize_manifests(
    objects: &[manifest::Object],
    result: &CheckResult,
) -> Result<Overview, AnalysisError> {
    let mut overview = Overview {
        loans: result.loans.iter().filter_map(loan_entry).collect(),
        ..Overview::default()
    };
    let lines = Ancestry::new(result.tenants.iter().map(|it| (&*it.name, it.parent())));
    let mut used = HashMap::<&str, ResourceList>::new();
    for environment in &result.environments {
        let (tenant, state) = (&*environment.tenant, &environment.state);
        let index = result
            .tenants
            .binary_search_by(|other| (*other.name).cmp(tenant))
            .ok();
        let status = EntryStatus::new(
            state.to_state(),
            state.reason(),
            state.format_message(tenant),
        );
        let mut holding = HeldAmounts::default();
        if status.state.is_good() {
            holding.granted = environment.quota.plus(&environment.extra);
            holding.extra = environment.extra.clone();
        }
        let budget = index.map_or(&holding.granted, |index| &result.tenants[index].budget);
        let entry = OverviewEntry::environment(
            (tenant, budget),
            &environment.name,
            status,
            &holding,
            Some(&environment.used),
        );
        overview.environments.push(OverviewEntry {
            elastic: environment.elastic,
            ..entry
        });
        for name in lines.get_chain(tenant) {
            used.entry(name).or_default().add(&environment.used);
        }
    }
    for tenant in &result.tenants {
        let used = used.remove(&*tenant.name).unwrap_or_default();
        let has = tenant.budget.plus(&tenant.borrowed);
        let status = account_status(tenant.fault.as_deref(), &has, &tenant.allocated);
        let holding = HeldAmounts {
            granted: tenant.allocated.clone(),
            extra: tenant.extra.clone(),
            borrowed: tenant.borrowed.clone(),
            received: tenant.received.clone(),
            lent: tenant.lent.clone(),
        };
        let names = (&*tenant.name, tenant.suppliers.as_ref());
        overview.tenants.push(OverviewEntry::tenant(
            names,
            status,
            &tenant.budget,
            &holding,
            Some(&used),
        ));
    }
    overview.sort_as_tree();
    for pool in &result.pools {
        let status = account_status(pool.fault.as_deref(), &pool.capacity, &pool.allocated);
        overview.pools.push(OverviewEntry::pool(
            &pool.name,
            status,
            (&pool.capacity, &pool.lent),
            &overview,
        ));
    }
    if overview.tenants.is_empty() && overview.environments.is_empty() {
        return Err(AnalysisError::new(
            "these files hold no tenant and no environment",
        ));
    }
    for object in objects {
        add_notices(&mut overview, object);
    }
    Ok(overview)
}

fn loan_entry(judged: &CheckedLoan) -> Option<LoanEntry> {
    Some(LoanEntry {
        state: Some(judged.state),
        message: judged.fault.clone().unwrap_or_default(),
        is_ready: judged.fault.is_none(),
        is_passing: false,
        ..LoanEntry::from_loan(&judged.loan)?
    })
}

/// Gives the entry that an object belongs to its override, and its holds if it is a Tenant.
fn add_notices(overview: &mut Overview, object: &manifest::Object) {
    let is =
        |kind: &ApiKind| object.api_version() == kind.api_version && object.kind() == kind.name;
    if is(&ApiKind::TENANT) {
        if let Some(tenant) = overview
            .tenants
            .iter_mut()
            .find(|tenant| object.name() == Some(&tenant.name))
        {
            tenant.add_notices_of(&object.value);
        }
        return;
    }
    let metadata = &object.value["metadata"];
    let Some(kind) = [ApiKind::QUOTA, ApiKind::LIMIT_RANGE].into_iter().find(is) else {
        return;
    };
    let Some(reason) = metadata["annotations"][annotation::OVERRIDE].as_str() else {
        return;
    };
    if object.name() == Some(MANAGED_NAME)
        && let Some(environment) = overview
            .environments
            .iter_mut()
            .find(|entry| metadata["namespace"] == entry.name)
    {
        environment
            .overrides
            .push(OverrideNotice::on_managed(kind, reason));
    }
}

fn account_status(
    fault: Option<&str>,
    limit: &ResourceList,
    allocated: &ResourceList,
) -> EntryStatus {
    let over = allocated
        .minus(limit)
        .filter(|key, over| limit.contains(key) && over > 0.into());
    match fault {
        Some(fault) => EntryStatus::new(EntryState::Failed, "", fault),
        None if over.is_empty() => EntryState::Ready.into(),
        None => EntryStatus::new(
            EntryState::Overdrawn,
            "",
            format!("more is allocated than there is, by {}", over.readable()),
        ),
    }
}
