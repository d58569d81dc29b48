//! The server's [`Snapshot`], built from the statuses and quotas that the user may read.
//!
//! Whatever the user may not read is one held claim, so it never counts as idle.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{
    client::{ApiClient, MAX_CONCURRENT_REQUESTS},
    error::AnalysisError,
    object::{ApiKind, project_object},
    overview::{
        Ancestry, {self},
    },
    published_tenant::PublishedTenant,
};
use crate::{
    api::MANAGED_NAME,
    environment::Namespace,
    kubernetes::ResourceList,
    ledger::{Account, ChildId, Stamp},
    quota::ManagedQuota,
    snapshot::{Object, ObjectStore, Snapshot},
};

/// The part of `needed` that admission would reclaim for `child` from the other children of `tenant`.
pub async fn fetch_reclaimable(
    client: &ApiClient,
    tenant: &PublishedTenant,
    child: &ChildId,
    needed: &ResourceList,
) -> Result<ResourceList, AnalysisError> {
    let mut reclaimable = ResourceList::default();
    if needed.is_empty() || tenant.status.extra.is_empty() {
        return Ok(reclaimable);
    }
    let now = Timestamp::now();
    let objects = fetch_subtree(client, tenant, now).await?;
    if let Some(account) = objects.tenant(&tenant.name.as_str().into()) {
        let tree = Snapshot {
            objects: &objects,
            now,
        };
        for (_, share) in tree.select_idle_holders(account, Some(child), needed) {
            reclaimable.add(&share);
        }
    }
    Ok(reclaimable)
}

/// The readable tenants and, in `top` and below it, the environments that have extra.
async fn fetch_subtree(
    client: &ApiClient,
    top: &PublishedTenant,
    now: Timestamp,
) -> Result<ObjectStore, AnalysisError> {
    let (listed, _) = overview::list_visible(client, ApiKind::TENANT).await?;
    let listed: Vec<_> = listed
        .iter()
        .map(PublishedTenant::from_object)
        .collect::<Result<_, _>>()?;
    let mut tenants: Vec<_> = listed
        .iter()
        .filter(|it| it.name != top.name)
        .chain([top])
        .collect();
    let lines = Ancestry::new(tenants.iter().map(|it| (it.name.as_str(), it.parent())));
    // A parent's claim for a child follows from the child's account.
    tenants.sort_by_key(|it| std::cmp::Reverse(lines.get_chain(&it.name).len()));

    let subtree = tenants
        .iter()
        .filter(|it| lines.get_chain(&it.name).contains(&top.name));
    let environments = subtree.flat_map(|it| &it.environments);
    let requests: Vec<_> = environments
        .filter(|(_, listed)| !listed.extra.is_empty())
        .map(|(name, _)| fetch_environment(client, name))
        .collect();
    let found: Vec<_> = stream::iter(requests)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .try_collect()
        .await?;
    let mut objects = ObjectStore::default();
    for object in found.into_iter().flatten().flatten() {
        objects.put(object);
    }
    for tenant in &tenants {
        let children = tenants
            .iter()
            .filter(|it| it.parent() == Some(&tenant.name));
        if let Some(account) = build_account(tenant, children.copied(), &objects, now) {
            objects.put(account.into());
        }
    }
    Ok(objects)
}

/// The namespace `name` and its quota, if the user may read both.
async fn fetch_environment(
    client: &ApiClient,
    name: &str,
) -> Result<Option<[Object; 2]>, AnalysisError> {
    let (Some(namespace), Some(quota)) = tokio::try_join!(
        client.find_visible(ApiKind::NAMESPACE, None, name),
        client.find_visible(ApiKind::QUOTA, Some(name), MANAGED_NAME)
    )?
    else {
        return Ok(None);
    };
    Ok(Some([
        project_object::<Namespace>(&namespace)?.into(),
        project_object::<ManagedQuota>(&quota)?.into(),
    ]))
}

/// The account of `tenant`, with a claim for each of its environments and `children` in `objects`.
fn build_account<'a>(
    tenant: &PublishedTenant,
    children: impl Iterator<Item = &'a PublishedTenant>,
    objects: &ObjectStore,
    now: Timestamp,
) -> Option<Account> {
    let mut account = tenant.open_empty_account()?;
    let ledger = account.stored.ledger.as_mut()?;
    for (name, listed) in &tenant.environments {
        if let (Some(amounts), Some(_)) = (&listed.amounts, objects.environment(&name.into())) {
            let base = amounts.saturating_sub(&listed.extra);
            ledger.charge(
                &ChildId::Environment(name.into()),
                &base,
                amounts,
                Stamp::default(),
            );
        }
    }
    for child in children.filter_map(|it| objects.tenant(&it.name.as_str().into())) {
        let claimant = child.as_child_of(&account.id);
        if let (Some(base), Some(enforced)) = (claimant.desired, claimant.enforced) {
            let id = ChildId::Tenant(child.name().clone());
            ledger.charge(&id, &base, &enforced.consumable, Stamp::default());
        }
    }
    let received = ResourceList::from_amounts(&tenant.status.received);
    let hidden = tenant
        .allocated()
        .saturating_sub(&received)
        .saturating_sub(ledger.allocated());
    ledger.hold(
        &ChildId::Tenant("(hidden)".into()),
        &hidden,
        Stamp::default(),
        now,
    );
    Some(account)
}
