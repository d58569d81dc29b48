//! The Tenants that are being sized, as the cluster has them now.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::{
    analysis::{
        client::{ApiClient, MAX_CONCURRENT_REQUESTS},
        edit::amounts::AmountLocation,
        error::AnalysisError,
        object::ApiKind,
        overview::{Overview, OverviewEntry},
        published_tenant::PublishedTenant,
    },
    kubernetes::ResourceList,
};

pub struct SizedTenant {
    pub published: PublishedTenant,
    /// The keys that its spec names.
    pub written: ResourceList,
}

pub type SizedTenants = HashMap<String, SizedTenant>;

pub async fn fetch_tenants(
    client: &ApiClient,
    overview: &Overview,
) -> Result<SizedTenants, AnalysisError> {
    let read = async |entry: &OverviewEntry| {
        let object: Value = client.get_object(ApiKind::TENANT, &entry.name).await?;
        Ok((entry.name.clone(), SizedTenant::from_object(&object)?))
    };
    stream::iter(&overview.tenants)
        .map(read)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .try_collect()
        .await
}

impl SizedTenant {
    pub fn from_object(object: &Value) -> Result<Self, AnalysisError> {
        Ok(Self {
            published: PublishedTenant::from_object(object)?,
            written: AmountLocation::Budget.read_own_amounts(object)?,
        })
    }
}
