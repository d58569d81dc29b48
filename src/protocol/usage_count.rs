//! Counts a namespace's objects, since Kubernetes' `status.used` can lose pods that it has just
//! charged. No claim or allocation is lowered on `status.used` alone.

use std::{sync::Arc, time::Duration};

use smol_str::SmolStr;

use super::api_client::ApiClient;
use crate::{cluster::Error, kubernetes::ResourceList, quota::ManagedQuota};

/// The API server charges a pod to the quota, and stores it with its very next call to etcd. This
/// is a hundred times as long as that takes. A pod that takes even longer is charged to the tenant
/// when Kubernetes next counts it.
pub const STORE_TIME: Duration = Duration::from_millis(500);

/// Counts the objects that a quota is charged for.
pub struct UsageCounter {
    pub(super) api: Arc<ApiClient>,
}

impl UsageCounter {
    /// Counts the namespace's usage once all that has been charged by now is stored. An undercount
    /// in `quota` is recorded in the cache.
    pub(super) async fn count_stored_usage(
        &self,
        namespace: &SmolStr,
        quota: Option<&Arc<ManagedQuota>>,
    ) -> Result<ResourceList, Error> {
        self.api.clock.sleep(STORE_TIME).await;
        let counted = self.api.cluster.usage(namespace).await?;
        if let Some(quota) = quota {
            self.api
                .cache
                .record_count(quota, &counted, self.api.clock.now());
        }
        Ok(counted)
    }

    /// Returns the latest version of `observed`, with its status corrected by a count. It fails if
    /// the allocations have changed meanwhile.
    pub(super) async fn verify_usage(
        &self,
        observed: &Arc<ManagedQuota>,
    ) -> Result<ManagedQuota, Error> {
        let namespace = &observed.meta.namespace;
        let counted = self.count_stored_usage(namespace, Some(observed)).await?;
        let latest = self.api.fetch_managed::<ManagedQuota>(namespace).await?;
        let latest = latest.ok_or(Error::CONFLICT)?;
        if !latest.has_allocations_of(observed) {
            return Err(Error::CONFLICT);
        }
        // A fall in `status.used` during the count may be a recount that lost pods.
        let fall = observed.used.saturating_sub(&latest.used);
        Ok(latest.with_missed_usage(&observed.get_missed_usage(&counted).plus(&fall)))
    }
}
