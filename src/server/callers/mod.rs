//! Decides who gets verdicts and gauges, which hold tenants' numbers.
//!
//! A scraper sends a token. The API server by default sends a webhook no credentials, so the
//! senders of reviews are told apart by their addresses, once for each connection.
//! `docs/security.md` has the rules, and what they cannot see.

mod api;
pub mod echo;
mod identify;
mod paced;
mod pods;
mod tokens;

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

pub use self::tokens::{TokenAuthorizer, TokenError};
use self::{api::Lookups, echo::Origin, identify::Address, paced::Paced, pods::Pod};
use crate::{cluster::Cache, environment::Namespace};

/// Past this, the address that has been silent the longest is forgotten.
const MAX_ADDRESSES: usize = 4096;

/// Between two of the questions that all addresses share.
const SHARED_GAP: Duration = Duration::from_secs(1);

/// Less than the 10 s that the API server waits by default, so that it gets the reason.
const PATIENCE: Duration = Duration::from_secs(9);

/// Headers that HTTP proxies add, the API server's own `pods/proxy` and `services/proxy` included.
/// Its calls to a webhook have none of them.
const PROXY_HEADERS: [&str; 3] = ["forwarded", "via", "x-real-ip"];
const PROXY_HEADER_PREFIXES: [&str; 3] = ["x-forwarded-", "x-original-", "x-envoy-"];

/// Whether `headers` show that an HTTP proxy relayed the request.
pub fn has_proxy_header(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| {
        PROXY_HEADERS.contains(&name.as_str())
            || PROXY_HEADER_PREFIXES
                .iter()
                .any(|prefix| name.as_str().starts_with(prefix))
    })
}

/// Why a caller gets no answer.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("Allotment does not answer pods in environments")]
    Environment,
    #[error("a pod in an environment shares this address")]
    Shared,
    #[error(
        "this address may belong to a pod in an environment that has not published its own yet"
    )]
    Unpublished,
    #[error("cannot find out whose address this is: the replica is starting, or its log says why")]
    LookupFailed,
    #[error("Allotment does not answer a review that a proxy has relayed")]
    Relayed,
}

impl Refusal {
    /// 429 where the caller may yet turn out to be an API server, which then tries again by itself.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Environment | Self::Relayed => StatusCode::FORBIDDEN,
            Self::Shared | Self::Unpublished | Self::LookupFailed => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// The `reason` in the metrics.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Environment | Self::Shared => "environment",
            Self::Unpublished | Self::LookupFailed => "unknown_caller",
            Self::Relayed => "relayed",
        }
    }
}

/// The other end of one connection.
pub struct Peer {
    pub address: IpAddr,
    /// Whether it is in our own network namespace, as `kubectl port-forward` is.
    is_local: bool,
    pass: Mutex<Option<Pass>>,
}

impl Peer {
    pub fn new(address: IpAddr, ours: IpAddr) -> Self {
        // A socket on `::` shows an IPv4 caller as `::ffff:10.0.0.1`, and a pod's status never
        // does.
        let address = address.to_canonical();
        Self {
            address,
            is_local: address.is_loopback() && address == ours.to_canonical(),
            pass: Mutex::default(),
        }
    }
}

/// A connection is answered for as long as none of these namespaces, whose pods have its address,
/// joins a tenant.
#[derive(Default)]
struct Pass {
    namespaces: Vec<SmolStr>,
}

#[derive(Clone)]
struct Environments {
    cache: Arc<Cache>,
    own_namespace: SmolStr,
}

impl Environments {
    fn contains(&self, name: &SmolStr) -> bool {
        // As in the webhooks' selector, a label from before the install does not make these two
        // environments.
        if name == "kube-system" || *name == self.own_namespace {
            return false;
        }
        self.cache
            .read()
            .named::<Namespace>(name)
            .is_some_and(|namespace| namespace.tenant.is_some())
    }
}

struct Known {
    address: Arc<Address>,
    last_call: Instant,
}

/// Tells who may be answered.
pub struct Callers {
    lookups: Arc<Lookups>,
    environments: Environments,
    synced: watch::Receiver<bool>,
    addresses: Mutex<HashMap<IpAddr, Known>>,
    api_servers: Paced<Vec<Origin>>,
    unlisted_ipv4: Paced<Vec<Pod>>,
    unlisted_ipv6: Paced<Vec<Pod>>,
}

impl Callers {
    /// `client` must be its own, since it closes connections. `cache` has every environment once
    /// `synced` is true.
    pub fn new(
        client: kube::Client,
        namespace: &str,
        cache: Arc<Cache>,
        synced: watch::Receiver<bool>,
    ) -> Self {
        Self {
            lookups: Arc::new(Lookups::new(client)),
            environments: Environments {
                cache,
                own_namespace: namespace.into(),
            },
            synced,
            addresses: Mutex::default(),
            api_servers: Paced::new(SHARED_GAP),
            unlisted_ipv4: Paced::new(SHARED_GAP),
            unlisted_ipv6: Paced::new(SHARED_GAP),
        }
    }

    /// Whether to answer a review. While no API server can be recognized, a mere doubt must not
    /// lock one out.
    pub(super) async fn admit_review(
        &self,
        peer: &Peer,
        headers: &HeaderMap,
    ) -> Result<(), Refusal> {
        // A proxy's address says nothing about its client, and one connection carries many clients.
        if has_proxy_header(headers) && !self.is_api_server_behind_proxy().await? {
            return Err(Refusal::Relayed);
        }
        match self.admit(peer).await {
            Err(Refusal::Shared | Refusal::Unpublished) if self.is_echo_broken() => {
                *peer.pass.lock() = Some(Pass::default());
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Whether to answer a request on this connection. Once one has been answered, the next needs
    /// no API call.
    async fn admit(&self, peer: &Peer) -> Result<(), Refusal> {
        if peer.is_local || self.has_pass(peer) {
            return Ok(());
        }
        if !*self.synced.borrow() {
            return Err(Refusal::LookupFailed);
        }
        let address = self.address(peer.address);
        let identified = timeout(PATIENCE, Box::pin(self.identify(&address))).await;
        *peer.pass.lock() = Some(identified.unwrap_or(Err(Refusal::LookupFailed))?);
        Ok(())
    }

    fn has_pass(&self, peer: &Peer) -> bool {
        let Some(pass) = &*peer.pass.lock() else {
            return false;
        };
        !pass
            .namespaces
            .iter()
            .any(|namespace| self.environments.contains(namespace))
    }

    fn address(&self, ip: IpAddr) -> Arc<Address> {
        let mut addresses = self.addresses.lock();
        if addresses.len() >= MAX_ADDRESSES && !addresses.contains_key(&ip) {
            let oldest = addresses
                .iter()
                .min_by_key(|(_, known)| known.last_call)
                .map(|(ip, _)| *ip);
            addresses.retain(|ip, _| Some(*ip) != oldest);
        }
        let now = Instant::now();
        let known = addresses.entry(ip).or_insert_with(|| Known {
            address: Address::new(ip).into(),
            last_call: now,
        });
        known.last_call = now;
        known.address.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv4_caller_of_an_ipv6_socket_has_the_address_that_its_pod_shows() {
        let peer = Peer::new(
            "::ffff:10.244.0.7".parse().unwrap(),
            "::ffff:10.244.0.2".parse().unwrap(),
        );
        assert_eq!(peer.address.to_string(), "10.244.0.7");
        assert!(!peer.is_local);
    }
}
