//! Fresh reads of an environment with its objects, and of the tenants above and below one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use smol_str::SmolStr;

use super::{account_writer::AccountWriter, api_client::ApiClient};
use crate::{
    cluster::{Error, Query},
    environment::{Environment, Namespace},
    ledger::{Account, AccountId, ChildId, Ledger, Lineage, LineageFault, Loan, MAX_LEVELS},
    quota::{Allocation, ManagedQuota},
    snapshot::{Id, Kind},
};

/// Up to this many children, a read of each is cheaper than a list of every Tenant.
pub(super) const MAX_INDIVIDUAL_READS: usize = 32;

/// A watch takes milliseconds to bring a write back, and is given this many pauses to.
const WATCH_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_WATCH_POLLS: usize = 5;

/// Reads groups of related objects afresh, in the order that the protocol requires.
pub struct ApiReader {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
}

impl ApiReader {
    /// Reads the tenants above one.
    pub async fn fetch_lineage(&self, tenant: &Account) -> Result<Lineage, Error> {
        let mut read: Vec<Arc<Account>> = Vec::new();
        loop {
            let find = |name: &_| read.iter().find(|it| it.name() == name).cloned();
            let lineage = Lineage::of(tenant, find);
            let Some(LineageFault::Missing(name)) = &lineage.fault else {
                return Ok(lineage);
            };
            match self
                .accounts
                .refresh_account(&AccountId::Tenant(name.clone()))
                .await?
            {
                Some(found) => read.push(found),
                None => return Ok(lineage),
            }
        }
    }

    /// Reads the tenants that draw on an account, the oldest first. It finds all that this version
    /// of the account has funded, and may miss one that has only just named it.
    pub async fn list_child_tenants(&self, account: &Account) -> Result<Vec<Arc<Account>>, Error> {
        let mut tenants = match self.get_known_children(account).await {
            Some(ids) if ids.len() <= MAX_INDIVIDUAL_READS => {
                let reads =
                    stream::iter(ids).map(|id| async move { self.api.fetch_account(&id).await });
                let found: Vec<_> = reads.buffered(MAX_INDIVIDUAL_READS).try_collect().await?;
                found.into_iter().flatten().collect()
            }
            _ => self.api.list::<Account>(Query::Tenants).await?,
        };
        tenants.retain(|tenant| tenant.list_suppliers().contains(&account.id));
        tenants.sort_by_key(|tenant| tenant.meta.created);
        Ok(tenants)
    }

    /// Reads the tenants below one.
    pub async fn list_descendants(&self, tenant: &Account) -> Result<Vec<Arc<Account>>, Error> {
        let mut found = Vec::new();
        let mut generation = self.list_child_tenants(tenant).await?;
        for _ in 1..MAX_LEVELS {
            let mut next = Vec::new();
            for child in &generation {
                next.extend(self.list_child_tenants(child).await?);
            }
            found.append(&mut generation);
            generation = next;
        }
        Ok(found)
    }

    /// A tenant's children, if they can be told without a list. Most tenants have none, and a list
    /// of every Tenant for each new one would be slow.
    async fn get_known_children(&self, account: &Account) -> Option<BTreeSet<AccountId>> {
        account.funds()?;
        let ledger = account.stored.ledger.as_ref();
        // A child that is funded has a claim. With no ledger, the cache must be as new as the read.
        if ledger.is_none() && !self.has_caught_up_with(account).await {
            return None;
        }
        let objects = self.api.cache.read();
        let claimed = ledger.into_iter().flat_map(Ledger::claims);
        let children = claimed
            .map(|(child, _)| child)
            .chain(objects.children(&account.id));
        let as_account = |child: &ChildId| match child {
            ChildId::Tenant(name) => Some(AccountId::Tenant(name.clone())),
            ChildId::Environment(_) | ChildId::Loan(_) => None,
        };
        Some(children.filter_map(as_account).collect())
    }

    async fn has_caught_up_with(&self, account: &Account) -> bool {
        for _ in 0..MAX_WATCH_POLLS {
            if self.api.cache.has_tenants_through(account.meta.version) {
                return true;
            }
            self.api.clock.sleep(WATCH_POLL_INTERVAL).await;
        }
        false
    }

    /// Reads a namespace afresh, then its `allot` objects, then its tenant. `None` if there is no
    /// such namespace.
    pub async fn fetch_environment(&self, name: &SmolStr) -> Result<Option<Environment>, Error> {
        let Some(namespace) = self.api.fetch_namespace(name).await? else {
            return Ok(None);
        };
        self.fetch_environment_of(namespace).await.map(Some)
    }

    /// The same, for a namespace that has just been read.
    pub async fn fetch_environment_of(
        &self,
        namespace: Arc<Namespace>,
    ) -> Result<Environment, Error> {
        let (quota, limits) = futures::try_join!(
            self.api.fetch_managed(namespace.name()),
            self.api.fetch_managed(namespace.name())
        )?;
        let tenant = match namespace.account() {
            Some(tenant) => self.accounts.refresh_account(&tenant).await?,
            None => None,
        };
        Ok(Environment {
            namespace,
            quota,
            limits,
            tenant,
        })
    }

    /// Reads a quota, and then its namespace. A write that is conditional on that quota therefore
    /// never replaces a newer grant with an older one. `None` if there is no such namespace.
    pub async fn fetch_quota_then_namespace(
        &self,
        name: &SmolStr,
    ) -> Result<Option<Environment>, Error> {
        let quota = self.api.fetch_managed::<ManagedQuota>(name).await?;
        let namespace = self.api.fetch_namespace(name).await?;
        Ok(namespace.map(|namespace| Environment::new(namespace, quota)))
    }

    /// Reads the loans to a namespace that have not ended, as far as the cache or these allocations
    /// know of them.
    pub async fn list_loans_to(
        &self,
        namespace: &SmolStr,
        allocations: &[Allocation],
    ) -> Result<Vec<Arc<Loan>>, Error> {
        let mut names: Vec<_> = allocations.iter().map(|it| it.loan.clone()).collect();
        names.extend(
            self.api
                .cache
                .read()
                .loans_to(namespace)
                .map(|it| it.name().clone()),
        );
        names.sort();
        names.dedup();
        let ids: Vec<_> = names.iter().map(|name| Id::new(Kind::Loan, name)).collect();
        let loans = try_join_all(ids.iter().map(|id| self.api.fetch::<Loan>(id))).await?;
        let is_open = |loan: &Arc<Loan>| {
            loan.open_terms()
                .is_some_and(|it| it.namespace == *namespace)
        };
        Ok(loans.into_iter().flatten().filter(is_open).collect())
    }
}
