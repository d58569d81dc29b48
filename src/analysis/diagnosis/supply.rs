//! Where above an environment the room for more quota is lacking, by what the accounts publish.

use serde::Serialize;

use super::RemedyAction;
use crate::{
    analysis::{
        client::ApiClient, error::AnalysisError, object::ApiKind,
        published_tenant::PublishedTenant, snapshot::fetch_reclaimable,
    },
    grant::Suppliers,
    kubernetes::{ResourceList, ResourceName},
    ledger::{ChildId, MAX_LEVELS},
    quantity::Quantity,
};

/// The highest level that has too little.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bottleneck {
    pub level: BottleneckLevel,
    /// The namespace, the tenant or the pool.
    pub name: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BottleneckLevel {
    Environment,
    /// The most that its tenant lets one environment have.
    Max,
    Tenant,
    Pool,
}

/// What a tenant's suppliers have to do for it.
#[derive(Default)]
pub struct SupplyTrace {
    pub short: Option<Bottleneck>,
    /// The budget raises, from the top of the tree down.
    pub raises: Vec<RemedyAction>,
    /// Who has to act.
    pub actor: Option<String>,
}

/// Follows the tenants upwards until one has `more` left to give to `child`, or can reclaim it.
/// `borrows` says whether that is for extra, which a tenant may hold above its budget.
pub async fn trace_supply(
    client: &ApiClient,
    first: &PublishedTenant,
    mut child: ChildId,
    mut more: ResourceList,
    mut borrows: bool,
) -> Result<SupplyTrace, AnalysisError> {
    let mut supply = SupplyTrace::default();
    let mut above = None;
    for _ in 0..MAX_LEVELS {
        let tenant = above.as_ref().unwrap_or(first);
        let left = ResourceList::from_amounts(&tenant.status.left);
        let lacking = more.filter(|key, _| left.contains(key)).minus(&left);
        let lacking = lacking.filter(|key, amount| amount > Quantity::ZERO && more.contains(key));
        let idle = fetch_reclaimable(client, tenant, &child, &lacking).await?;
        let (left, lacking) = (left.plus(&idle), lacking.saturating_sub(&idle));
        let allocated = tenant.allocated().minus(&idle);
        let (false, Ok(terms)) = (lacking.is_empty(), &tenant.terms) else {
            break;
        };
        let name = &tenant.name;
        borrows &= terms
            .most()
            .covers(&allocated.plus(&more).filter(|key, _| lacking.contains(key)));
        if !borrows {
            let received = ResourceList::from_amounts(&tenant.status.received);
            let budget = allocated.minus(&received).plus(&more);
            let budget = budget.filter(|key, _| lacking.contains(key));
            supply.raises.insert(
                0,
                RemedyAction::SetBudget {
                    tenant: name.clone(),
                    budget,
                },
            );
            supply.actor = Some(format!(
                "whoever sets the budget of tenant \"{name}\", unless it frees as much"
            ));
            supply.short = Some(describe_bottleneck(
                BottleneckLevel::Tenant,
                name,
                &more,
                &left,
            ));
        }
        (more, child) = (lacking, ChildId::Tenant(name.into()));
        match &terms.suppliers {
            Suppliers::Parent(parent) => match PublishedTenant::fetch(client, parent).await? {
                Some(parent) => above = Some(parent),
                None => break,
            },
            suppliers @ Suppliers::Pools { .. } => {
                if let Some(short) = find_short_pool(client, suppliers, &more, borrows).await? {
                    supply.actor = Some(format!(
                        "whoever runs pool \"{}\", by adding nodes or lowering other budgets",
                        short.name
                    ));
                    supply.short = Some(short);
                }
                break;
            }
        }
    }
    Ok(supply)
}

/// The first pool that would refuse. One that only warns still lends nothing that it lacks.
async fn find_short_pool(
    client: &ApiClient,
    suppliers: &Suppliers,
    more: &ResourceList,
    borrows: bool,
) -> Result<Option<Bottleneck>, AnalysisError> {
    for (key, amount) in more.iter() {
        let name = suppliers.of(key);
        let Some(pool) = client.find_visible(ApiKind::POOL, None, name).await? else {
            continue;
        };
        let left: ResourceList =
            serde_json::from_value(pool["status"]["left"].clone()).unwrap_or_default();
        let refuses = borrows || pool["spec"]["shortagePolicy"] != "Warn";
        if refuses && left.get(key).is_some_and(|left| left < amount) {
            let more = ResourceList::from_iter([(key.clone(), amount)]);
            return Ok(Some(describe_bottleneck(
                BottleneckLevel::Pool,
                name,
                &more,
                &left,
            )));
        }
    }
    Ok(None)
}

fn describe_bottleneck(
    level: BottleneckLevel,
    name: &str,
    more: &ResourceList,
    left: &ResourceList,
) -> Bottleneck {
    let line = |(key, more): (&ResourceName, Quantity)| {
        let left = left.get(key).filter(|left| *left < more)?;
        let [more, left] = key.readable_all([more, left.max(Quantity::ZERO)]);
        Some(format!("{key} needs {more} more, {left} left"))
    };
    let kind = if level == BottleneckLevel::Pool {
        "pool"
    } else {
        "tenant"
    };
    let lines: Vec<_> = more.iter().filter_map(line).collect();
    Bottleneck {
        level,
        name: name.to_owned(),
        message: format!("{kind} \"{name}\": {}", lines.join("; ")),
    }
}
