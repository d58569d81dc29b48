//! Reads the overview from a cluster, with whatever the user may read.
//!
//! The least that works is `get` on one Tenant: its status names its environments and what each
//! has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ListParams;
use serde_json::{Value, value::RawValue};

use super::{
    EntryState, EntryStatus, HeldAmounts, Overview, OverviewEntry, Unmanaged,
    hierarchy::Ancestry,
    loans::LoanCollector,
    visible::{ReadResult, VisibleEnvironment},
};
use crate::{
    analysis::{
        client::{ApiClient, MAX_CONCURRENT_REQUESTS, ignore_forbidden},
        error::AnalysisError,
        object::{ApiKind, get_name, get_tenant, project_object, read_part},
        published_tenant::PublishedTenant,
        selector,
    },
    api::{CapacityPoolStatus, MANAGED_NAME, label},
    cluster::wire::Metadata,
    kubernetes::ResourceList,
    snapshot::Followed,
};

/// Up to this many environments, a request for each is cheaper than a list of the whole cluster's
/// quotas.
const MAX_INDIVIDUAL_READS: usize = 32;

/// All that the user may read, or only the subtree of `tenant`.
pub async fn fetch_overview(
    client: &ApiClient,
    tenant: Option<&str>,
) -> Result<Overview, AnalysisError> {
    if let Some(name) = tenant {
        return fetch_subtree(client, name).await;
    }
    let (tenants, is_all) = list_visible(client, ApiKind::TENANT).await?;
    if !is_all && tenants.is_empty() {
        return Err(AnalysisError::new(
            "you may not list tenants, and own none: name the one that you may read",
        ));
    }
    if !is_all {
        return build_overview(client, &tenants, None).await;
    }
    let pools = client.list_objects::<Value>(ApiKind::POOL, None, ListParams::default());
    let pools = ignore_forbidden(pools.await)?.unwrap_or_default();
    let mut overview = build_overview(client, &tenants, Some(&pools)).await?;
    for object in pools {
        let pool = read_part::<Option<CapacityPoolStatus>>(ApiKind::POOL, &object, "/status")?
            .unwrap_or_default();
        let status = account_status(&object, &pool.conditions);
        let entry = OverviewEntry::pool(
            get_name(&object),
            status,
            (
                &ResourceList::from_amounts(&pool.capacity),
                &ResourceList::from_amounts(&pool.lent),
            ),
            &overview,
        );
        overview.pools.push(OverviewEntry {
            labels: selector::read_labels(&object),
            ..entry
        });
    }
    overview.unmanaged = Unmanaged::fetch(client, &overview.pools).await?;
    Ok(overview)
}

/// One tenant, those below it that the user may read, and their environments.
async fn fetch_subtree(client: &ApiClient, name: &str) -> Result<Overview, AnalysisError> {
    let tenant = client.get_object(ApiKind::TENANT, name).await?;
    let (mut tenants, _) = list_visible(client, ApiKind::TENANT).await?;
    tenants.retain(|other| get_name(other) != name);
    tenants.push(tenant);
    let parents = tenants
        .iter()
        .map(|it| (get_name(it), it["spec"]["parentName"].as_str()));
    let lines = Ancestry::new(parents);
    tenants.retain(|other| {
        lines
            .get_chain(get_name(other))
            .iter()
            .any(|above| above == name)
    });
    build_overview(client, &tenants, None).await
}

/// The objects of one of Allotment's kinds that the user may read, and whether those are all.
pub async fn list_visible(
    client: &ApiClient,
    kind: ApiKind,
) -> Result<(Vec<Value>, bool), AnalysisError> {
    let listed = client.list_objects(kind, None, ListParams::default()).await;
    if let Some(all) = ignore_forbidden(listed)? {
        return Ok((all, true));
    }
    let names = ignore_forbidden(client.list_readable_names(kind).await)?.unwrap_or_default();
    let read = async |name: &String| client.find_visible(kind, None, name).await;
    let found: Vec<_> = stream::iter(&names)
        .map(read)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .try_collect()
        .await?;
    Ok((found.into_iter().flatten().collect(), false))
}

/// Selects the environments of these Tenants.
fn format_tenant_selector(tenants: &[Value]) -> String {
    let names: Vec<_> = tenants.iter().map(get_name).collect();
    format!("{} in ({})", label::TENANT, names.join(","))
}

/// One environment, and its Tenant if the user may read that. Whoever may not read the namespace
/// must name the tenant.
pub async fn fetch_environment(
    client: &ApiClient,
    name: &str,
    tenant: Option<&str>,
) -> Result<(OverviewEntry, VisibleEnvironment, Option<PublishedTenant>), AnalysisError> {
    let mut visible = match (
        ignore_forbidden(client.get_object(ApiKind::NAMESPACE, name).await)?,
        tenant,
    ) {
        (Some(namespace), _) => parse_environment(&namespace)?,
        (None, Some(tenant)) => VisibleEnvironment {
            name: name.to_owned(),
            tenant: tenant.to_owned(),
            ..VisibleEnvironment::default()
        },
        (None, None) => {
            return Err(AnalysisError::new(format!(
                "you may not read namespace {name:?}: name its tenant, to ask that instead"
            )));
        }
    };
    if let Some(tenant) = tenant.filter(|tenant| *tenant != visible.tenant) {
        return Err(AnalysisError::new(format!(
            "{name} belongs to tenant {:?}, not {tenant:?}",
            visible.tenant
        )));
    }
    let account = if visible.namespace.is_some() {
        ignore_forbidden(
            client
                .find_object::<Value>(ApiKind::TENANT, None, &visible.tenant)
                .await,
        )?
    } else {
        Some(Some(
            client.get_object(ApiKind::TENANT, &visible.tenant).await?,
        ))
    };
    let is_forbidden = account.is_none();
    let object = account.flatten();
    let account: Option<PublishedTenant> = object
        .as_ref()
        .map(PublishedTenant::from_object)
        .transpose()?;
    if let (None, Some(account)) = (&visible.namespace, &account) {
        let members = list_members(account);
        if !members.contains(name) {
            return Err(AnalysisError::new(format!(
                "in tenant {:?}, {}",
                visible.tenant,
                ApiKind::NAMESPACE.describe_missing(name, members)
            )));
        }
    }
    add_managed_objects(client, std::slice::from_mut(&mut visible)).await?;
    let mut entry = visible.to_entry(&if is_forbidden {
        ReadResult::Forbidden
    } else {
        account.as_ref().into()
    });
    if let Some(object) = &object {
        entry.add_notices_of(object);
    }
    Ok((entry, visible, account))
}

/// A Tenant's state.
pub fn read_tenant_status(object: &Value) -> Result<EntryStatus, AnalysisError> {
    Ok(account_status(
        object,
        &PublishedTenant::from_object(object)?.status.conditions,
    ))
}

/// There are `pools` if these are all the Tenants of the cluster.
async fn build_overview(
    client: &ApiClient,
    objects: &[Value],
    pools: Option<&[Value]>,
) -> Result<Overview, AnalysisError> {
    let tenants = objects
        .iter()
        .map(|object| Ok((get_name(object), PublishedTenant::from_object(object)?)));
    let tenants: BTreeMap<&str, PublishedTenant> = tenants.collect::<Result<_, AnalysisError>>()?;

    let environments = match pools {
        Some(_) => label::TENANT.to_owned(),
        None => format_tenant_selector(objects),
    };
    let listed = client
        .list_objects::<Value>(
            ApiKind::NAMESPACE,
            None,
            ListParams::default().labels(&environments),
        )
        .await;
    let mut found = match ignore_forbidden(listed)? {
        Some(namespaces) => namespaces
            .iter()
            .map(parse_environment)
            .collect::<Result<_, _>>()?,
        None => fetch_members(client, &tenants).await?,
    };
    add_managed_objects(client, &mut found).await?;

    let mut overview = Overview::default();
    let lines = Ancestry::new(tenants.iter().map(|(name, it)| (*name, it.parent())));
    let mut usage = HashMap::<&str, Option<ResourceList>>::new();
    for visible in &found {
        let tenant = tenants.get(&*visible.tenant);
        overview.environments.push(visible.to_entry(&tenant.into()));
        for name in lines.get_chain(&visible.tenant) {
            let sum = usage
                .entry(name)
                .or_insert_with(|| Some(ResourceList::default()));
            match &visible.quota {
                ReadResult::Found(quota) => *sum = sum.as_ref().map(|sum| sum.plus(&quota.used)),
                ReadResult::Absent => {}
                ReadResult::Forbidden => *sum = None,
            }
        }
    }
    overview.environments.sort_by(|a, b| a.name.cmp(&b.name));
    for (object, tenant) in objects
        .iter()
        .filter_map(|object| Some((object, tenants.get(get_name(object))?)))
    {
        let status = account_status(object, &tenant.status.conditions);
        // The sum in the status lags, so it serves only those who cannot add up the quotas
        // themselves.
        let summed = usage.remove(tenant.name.as_str()).flatten();
        let used = match summed {
            Some(summed) if !has_hidden_children(tenant, &tenants) => summed,
            _ => ResourceList::from_amounts(&tenant.status.used),
        };
        let holding = HeldAmounts {
            granted: tenant.allocated(),
            extra: ResourceList::from_amounts(&tenant.status.extra),
            borrowed: ResourceList::from_amounts(&tenant.status.borrowed),
            received: ResourceList::from_amounts(&tenant.status.received),
            lent: ResourceList::from_amounts(&tenant.status.lent),
        };
        let mut entry = OverviewEntry::tenant(
            (&tenant.name, tenant.suppliers()),
            status,
            &tenant.budget(),
            &holding,
            Some(&used),
        );
        entry.add_notices_of(object);
        overview.tenants.push(OverviewEntry {
            labels: selector::read_labels(object),
            ..entry
        });
    }
    overview.sort_as_tree();
    overview.loans = LoanCollector::fetch_related(client, objects, pools, &found).await?;
    Ok(overview)
}

/// Whether it has given something to tenants below it, and the user sees none of them.
fn has_hidden_children(tenant: &PublishedTenant, all: &BTreeMap<&str, PublishedTenant>) -> bool {
    !tenant.given_to_children().is_empty()
        && all.values().all(|it| it.parent() != Some(&tenant.name))
}

/// The environments that a Tenant's status names.
fn list_members(tenant: &PublishedTenant) -> BTreeSet<&str> {
    tenant.environments.keys().map(String::as_str).collect()
}

/// Finds the environments without listing namespaces.
async fn fetch_members(
    client: &ApiClient,
    tenants: &BTreeMap<&str, PublishedTenant>,
) -> Result<Vec<VisibleEnvironment>, AnalysisError> {
    let named = tenants.iter().flat_map(|(tenant, account)| {
        list_members(account)
            .into_iter()
            .map(|name| (*tenant, name))
    });
    let named: Vec<_> = named.collect();
    let progress = client.start_progress("reading namespaces", named.len());
    let read = async |(tenant, name): (&str, &str)| {
        let found = ignore_forbidden(
            client
                .find_object::<Value>(ApiKind::NAMESPACE, None, name)
                .await,
        )?;
        progress.advance();
        match found {
            None => Ok(Some(VisibleEnvironment {
                name: name.to_owned(),
                tenant: tenant.to_owned(),
                ..VisibleEnvironment::default()
            })),
            // A claim outlives for a moment the namespace that was deleted or has left.
            Some(found) => found
                .filter(|it| get_tenant(it).is_ok_and(|its| its == tenant))
                .as_ref()
                .map(parse_environment)
                .transpose(),
        }
    };
    let found: Vec<_> = stream::iter(named)
        .map(read)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .try_collect()
        .await?;
    Ok(found.into_iter().flatten().collect())
}

fn parse_environment(namespace: &Value) -> Result<VisibleEnvironment, AnalysisError> {
    Ok(VisibleEnvironment {
        name: get_name(namespace).to_owned(),
        tenant: get_tenant(namespace)?.to_owned(),
        namespace: Some(project_object(namespace)?),
        labels: selector::read_labels(namespace),
        ..VisibleEnvironment::default()
    })
}

/// Adds the `allot` quota and LimitRange to each environment. Whoever may not read a namespace is
/// not tried inside it.
async fn add_managed_objects(
    client: &ApiClient,
    found: &mut [VisibleEnvironment],
) -> Result<(), AnalysisError> {
    let mut open: Vec<_> = found
        .iter_mut()
        .filter(|visible| visible.namespace.is_some())
        .collect();
    let names: Vec<_> = open.iter().map(|visible| visible.name.as_str()).collect();
    let (quotas, limits) = tokio::try_join!(
        fetch_managed(client, ApiKind::QUOTA, &names),
        fetch_managed(client, ApiKind::LIMIT_RANGE, &names)
    )?;
    for ((visible, quota), limits) in open.iter_mut().zip(quotas).zip(limits) {
        (visible.quota, visible.limits) = (quota, limits);
    }
    Ok(())
}

/// The `allot` object of one kind in each of these namespaces.
async fn fetch_managed<T: Followed + Clone>(
    client: &ApiClient,
    kind: ApiKind,
    namespaces: &[&str],
) -> Result<Vec<ReadResult<T>>, AnalysisError> {
    let progress = client.start_progress(kind.plural, namespaces.len());
    if namespaces.len() > MAX_INDIVIDUAL_READS {
        let named = ListParams::default().fields(&format!("metadata.name={MANAGED_NAME}"));
        if let Some(objects) = ignore_forbidden(
            client
                .list_objects::<Box<RawValue>>(kind, None, named)
                .await,
        )? {
            let objects = objects
                .iter()
                .map(|json| Ok((Metadata::of(json.get())?.namespace, json)));
            let objects: HashMap<_, _> = objects
                .collect::<Result<_, serde_json::Error>>()
                .map_err(AnalysisError::new)?;
            return namespaces
                .iter()
                .map(|name| Ok(objects.get(*name).map(project_object).transpose()?.into()))
                .collect();
        }
    }
    let read = async |namespace: &&str| {
        let found = ignore_forbidden(
            client
                .find_object::<Value>(kind, Some(namespace), MANAGED_NAME)
                .await,
        )?;
        progress.advance();
        found.map_or(Ok(ReadResult::Forbidden), |found| {
            Ok(found.as_ref().map(project_object).transpose()?.into())
        })
    };
    stream::iter(namespaces)
        .map(read)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .try_collect()
        .await
}

/// The state of a tenant or a pool. Conditions count only if they are about the spec as it is now.
fn account_status(object: &Value, conditions: &[Condition]) -> EntryStatus {
    let generation = object["metadata"]["generation"].as_i64();
    let current = |kind: &str| {
        conditions
            .iter()
            .find(|it| it.type_ == kind && it.observed_generation == generation)
    };
    let from = |state, condition: &Condition| {
        EntryStatus::new(state, &condition.reason, &condition.message)
    };
    if let Some(suspended) = current("Suspended").filter(|it| it.status == "True") {
        return from(EntryState::Suspended, suspended);
    }
    match (current("Ready"), current("Overdrawn")) {
        (None, _) => EntryStatus::new(
            EntryState::NotReady,
            "NotObserved",
            "Allotment has not yet acted on its present spec",
        ),
        (Some(ready), _) if ready.reason == "InvalidSpec" => from(EntryState::Failed, ready),
        (Some(ready), _) if ready.status != "True" => from(EntryState::NotReady, ready),
        (_, Some(overdrawn)) if overdrawn.status == "True" => {
            from(EntryState::Overdrawn, overdrawn)
        }
        _ => EntryState::Ready.into(),
    }
}
