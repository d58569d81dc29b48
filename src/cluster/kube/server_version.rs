//! The API server's version, and the charges that depend on it.

use std::time::{Duration, Instant};

use kube::core::params::ListParams;

use super::Kube;
use crate::{
    cluster::{Cluster, Error},
    kubernetes::{DevicePairs, ServerVersion},
    ledger::DeviceClass,
    snapshot::Kind,
};

/// A control plane is upgraded under running replicas, which follow within this time.
const VERSION_TTL: Duration = Duration::from_mins(1);

/// A review may be waiting for the request.
const VERSION_TIMEOUT: Duration = Duration::from_secs(1);

/// The version that was last read.
#[derive(Default)]
pub(super) struct CachedVersion {
    version: Option<ServerVersion>,
    requested_at: Option<Instant>,
}

impl Kube {
    /// Once a version is known, one caller at a time refreshes it, and a failure keeps it.
    pub async fn refresh_server_version(&self) -> ServerVersion {
        {
            let mut cached = self.cached_version.lock();
            if let (Some(version), Some(requested_at)) = (cached.version, cached.requested_at)
                && requested_at.elapsed() < VERSION_TTL
            {
                return version;
            }
            cached.requested_at = Some(Instant::now());
        }
        let request = hyper::Request::get("/version").body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest);
        let fetched = match tokio::time::timeout(VERSION_TIMEOUT, self.call(request)).await {
            Ok(Ok(Some(json))) => ServerVersion::parse(&json),
            _ => None,
        };
        let mut cached = self.cached_version.lock();
        cached.version = fetched.or(cached.version);
        cached.version.unwrap_or_default()
    }

    /// The pairs whose extended resource this server charges for a ResourceClaim. There are none for
    /// a user who may not list DeviceClasses.
    pub async fn fetch_charged_pairs(&self) -> Result<DevicePairs, Error> {
        let mut pairs = Vec::new();
        let version = self.fetch_server_version().await;
        if version.charges_claims_to_extended_resources() {
            let add_pair = |json: &str| {
                serde_json::from_str(json).map(|class: DeviceClass| pairs.extend(class.get_pair()))
            };
            let listed = self.each_of_kind(Kind::DeviceClass, "", ListParams::default(), add_pair);
            match listed.await {
                Ok(_) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(pairs.into_iter().collect())
    }
}
