//! One replica's access to the API server, with its cache, its clock and its stamps.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::{
    admission::inventory::NamespaceContents,
    api::MANAGED_NAME,
    cluster::{Cache, Clock, Cluster, Error, Event, Query, Write},
    environment::{Limits, Namespace},
    ledger::{Account, AccountId, Stamp},
    quota::ManagedQuota,
    snapshot::{Followed, Id, Kind, Object, Snapshot, Variant},
    telemetry::Metrics,
};

/// Reads and writes single objects, and keeps the cache as new as what it has seen.
pub struct ApiClient {
    /// The API server.
    pub cluster: Arc<dyn Cluster>,
    /// This replica's copy of it.
    pub cache: Arc<Cache>,
    /// The time.
    pub clock: Arc<dyn Clock>,
    /// Where reviews and writes are counted.
    pub metrics: Arc<Metrics>,
    author: u32,
    stamps: AtomicU32,
    random: Mutex<fastrand::Rng>,
}

impl ApiClient {
    pub(super) fn new(
        cluster: Arc<dyn Cluster>,
        cache: Arc<Cache>,
        clock: Arc<dyn Clock>,
        metrics: Arc<Metrics>,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            cluster,
            cache,
            clock,
            metrics,
            author: random.u32(1..),
            stamps: AtomicU32::new(random.u32(..)),
            random: Mutex::new(random),
        }
    }

    /// A stamp that no write has had.
    pub fn next_stamp(&self) -> Stamp {
        Stamp {
            author: self.author,
            serial: self.stamps.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Whether this replica made the stamp.
    pub fn is_own_stamp(&self, stamp: Stamp) -> bool {
        stamp.author == self.author
    }

    /// Between half of `duration` and one and a half times it, so that replicas fall out of step.
    pub fn add_jitter(&self, duration: Duration) -> Duration {
        duration * self.random.lock().u32(500..1500) / 1000
    }

    /// Looks at the tree of accounts as the cache has it.
    pub fn with_tree<R>(&self, look: impl FnOnce(Snapshot<'_>) -> R) -> R {
        look(Snapshot {
            objects: &self.cache.read(),
            now: self.clock.now(),
        })
    }

    /// Reads one object afresh.
    pub async fn fetch<T: Variant>(&self, id: &Id) -> Result<Option<Arc<T>>, Error> {
        let Some(object) = self.cluster.get(id).await? else {
            return Ok(None);
        };
        self.cache.observe(&object);
        Ok(T::of(&object).cloned())
    }

    /// Reads an account afresh. [`AccountWriter::refresh_account`] shares that read with others.
    pub async fn fetch_account(&self, id: &AccountId) -> Result<Option<Arc<Account>>, Error> {
        self.fetch(&Id::account(id)).await
    }

    /// Reads a namespace afresh.
    pub async fn fetch_namespace(&self, name: &SmolStr) -> Result<Option<Arc<Namespace>>, Error> {
        self.fetch(&Id::new(Kind::Namespace, name)).await
    }

    /// Reads a namespace's `allot` ResourceQuota or LimitRange afresh.
    pub async fn fetch_managed<T: Followed>(
        &self,
        namespace: &SmolStr,
    ) -> Result<Option<Arc<T>>, Error> {
        self.fetch(&Id::managed(T::KIND, namespace)).await
    }

    /// Lists objects afresh.
    pub async fn list<T: Variant>(&self, query: Query) -> Result<Vec<Arc<T>>, Error> {
        let mut objects = Vec::new();
        let mut keep = |object| objects.extend(T::of(&self.cache.own_copy(object)).cloned());
        self.cluster.list(&query, &mut keep).await?;
        Ok(objects)
    }

    /// Reads what a namespace runs, and its own LimitRanges. `quota` knows the number of objects
    /// that are only counted.
    pub async fn fetch_contents(
        &self,
        namespace: &SmolStr,
        quota: Option<&ManagedQuota>,
    ) -> Result<NamespaceContents, Error> {
        let limits = self.list::<Limits>(Query::Within(Kind::LimitRange, namespace.clone()));
        let (mut inventory, limits) =
            futures::try_join!(self.cluster.inventory(namespace), limits)?;
        if let Some(quota) = quota {
            inventory.add_object_counts(&quota.used);
        }
        let own = limits
            .iter()
            .filter(|limits| limits.meta.name != MANAGED_NAME);
        Ok(NamespaceContents {
            inventory,
            own: own.filter_map(|limits| limits.items.clone()).collect(),
        })
    }

    /// Writes one object, and returns it as stored unless it was deleted.
    pub async fn write<T: Variant>(&self, write: Write) -> Result<Option<Arc<T>>, Error> {
        let stored: Option<Object> = self.cluster.write(write).await?;
        let Some(object) = stored else {
            return Ok(None);
        };
        self.cache.observe(&object);
        Ok(T::of(&object).cloned())
    }

    /// Records an Event. Nothing depends on it, so a failure is only logged.
    pub async fn record_event(&self, event: Event) {
        if let Err(error) = self.cluster.announce(event).await {
            tracing::warn!(%error, "an Event was not recorded");
        }
    }
}
