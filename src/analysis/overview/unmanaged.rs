//! The namespaces that have no tenant, and how much of the cluster their pods ask for.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::Value;

use super::OverviewEntry;
use crate::{
    analysis::{
        client::{ApiClient, MAX_CONCURRENT_REQUESTS, ignore_forbidden},
        error::AnalysisError,
        object::{ApiKind, get_name, read_part},
        text::{format_amount, get_display_order},
    },
    api::label,
    kubernetes::{ResourceList, ResourceName, pod::LivePod},
    quantity::Quantity,
};

/// What runs outside every budget.
#[derive(Serialize)]
pub struct Unmanaged {
    /// Those that use the most CPU first.
    pub namespaces: Vec<UnmanagedNamespace>,
    /// The sum over them.
    pub used: ResourceList,
    /// What all the pools can carry of those keys.
    pub capacity: ResourceList,
}

#[derive(Serialize)]
pub struct UnmanagedNamespace {
    pub name: String,
    /// Its pods' requests, which is what the scheduler goes by.
    pub used: ResourceList,
}

impl Unmanaged {
    /// `None` unless the user may list the namespaces, and the pods in each.
    pub(super) async fn fetch(
        client: &ApiClient,
        pools: &[OverviewEntry],
    ) -> Result<Option<Self>, AnalysisError> {
        let unlabelled = ListParams::default().labels(&format!("!{}", label::TENANT));
        let listed = client
            .list_objects::<Value>(ApiKind::NAMESPACE, None, unlabelled)
            .await;
        let Some(listed) = ignore_forbidden(listed)? else {
            return Ok(None);
        };
        let progress = client.start_progress("namespaces with no tenant", listed.len());
        let read = async |namespace: &Value| {
            let found = UnmanagedNamespace::fetch(client, get_name(namespace)).await;
            progress.advance();
            found
        };
        let found: Vec<_> = stream::iter(&listed)
            .map(read)
            .buffered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        let Some(mut namespaces) = found.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        namespaces.sort_by_key(|it| Reverse(it.used.amount(&ResourceName::REQUESTS_CPU)));

        let always = [ResourceName::REQUESTS_CPU, ResourceName::REQUESTS_MEMORY];
        let zeros = always
            .into_iter()
            .map(|key| (key, Quantity::ZERO))
            .collect();
        let used = namespaces
            .iter()
            .fold(zeros, |sum: ResourceList, it| sum.plus(&it.used));
        let mut capacity = ResourceList::default();
        for pool in pools {
            let carried =
                |key: &ResourceName| Some((key.clone(), pool.resources.get(key)?.capacity?));
            capacity.add(&used.names().filter_map(carried).collect());
        }
        Ok(Some(Self {
            namespaces,
            used,
            capacity,
        }))
    }

    /// The keys to show.
    pub fn keys(&self) -> Vec<&ResourceName> {
        let mut keys: Vec<_> = self.used.names().collect();
        keys.sort_by_key(|key| get_display_order(key));
        keys
    }

    /// One amount, with its share of the cluster if that is known: `1.5 (4%)`.
    pub fn share(&self, key: &ResourceName, used: &ResourceList) -> String {
        let (amount, capacity) = (used.amount(key), self.capacity.amount(key));
        if amount.is_zero() || capacity.is_zero() {
            return format_amount(key, amount);
        }
        let percent = 100.0 * amount.to_f64() / capacity.to_f64();
        format!("{} ({percent:.0}%)", format_amount(key, amount))
    }
}

impl UnmanagedNamespace {
    async fn fetch(client: &ApiClient, name: &str) -> Result<Option<Self>, AnalysisError> {
        let pods = client.list_in(ApiKind::POD, name).await;
        let Some(pods) = ignore_forbidden(pods)? else {
            return Ok(None);
        };
        let server_version = client.fetch_server_version().await;
        let mut used = ResourceList::default();
        for pod in &pods {
            used.add(
                &read_part::<LivePod>(ApiKind::POD, pod, "")?
                    .usage(Timestamp::now(), server_version),
            );
        }
        let is_request = |key: &ResourceName| key.as_str().starts_with("requests.");
        Ok(Some(Self {
            name: name.to_owned(),
            used: used.filter(|key, amount| is_request(key) && !amount.is_zero()),
        }))
    }
}
