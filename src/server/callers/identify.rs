//! From an address to whether an environment's pod may be behind it.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::{Instant, timeout};

use super::{
    Callers, Pass, Refusal,
    echo::{self, Origin},
    paced::{Answer, Paced},
    pods::{self, Pod},
};

/// Between two lookups of one address.
const ADDRESS_GAP: Duration = Duration::from_millis(250);

/// How long an environment's pod is refused with no new lookup. Whoever gets its address next waits
/// as long.
const REFUSED_FOR: Duration = Duration::from_secs(10);

/// How long an API server's address needs no new lookup, and the last lookup stands in for one that
/// fails.
const REMEMBERED_FOR: Duration = Duration::from_mins(5);

/// How long an address that is still no pod's own counts as an API server's, with no new proof.
const TRUSTED_FOR: Duration = Duration::from_hours(24);

/// How long an API server may have to wait for a slow lookup. Workloads' reviews have 3 s by
/// default.
const API_SERVER_WAIT: Duration = Duration::from_secs(1);

/// How much longer anyone else waits.
const LOOKUP_WAIT: Duration = Duration::from_secs(4);

/// How long a caller waits for the dry runs. Those of a slow API server end later, and count when
/// it tries again.
const ECHO_WAIT: Duration = Duration::from_secs(2);
const ECHO_LIFETIME: Duration = Duration::from_secs(20);

/// For the kubelet to publish the address of a pod that is running, which takes it a second or two.
const PUBLICATION: Duration = Duration::from_secs(6);

type Pods = Arc<Answer<Vec<Pod>>>;
type Origins = Arc<Answer<Vec<Origin>>>;

/// What is known of one address.
pub struct Address {
    ip: IpAddr,
    pods: Paced<Vec<Pod>>,
    /// When an API server was last found to call from it. Never set while it is a pod's own, which
    /// is soon reused.
    api_server: Mutex<Option<Instant>>,
}

impl Address {
    pub fn new(ip: IpAddr) -> Self {
        Self {
            ip,
            pods: Paced::new(ADDRESS_GAP),
            api_server: Mutex::default(),
        }
    }
}

impl Callers {
    pub(super) async fn identify(&self, address: &Address) -> Result<Pass, Refusal> {
        let arrived = Instant::now();
        let api_server_seen = *address.api_server.lock();
        if api_server_seen.is_some_and(|seen| seen.elapsed() < REMEMBERED_FOR) {
            return Ok(Pass::default());
        }
        let mut found = self.look_up(address, arrived, API_SERVER_WAIT).await;
        if found.is_none() {
            if api_server_seen.is_some() || self.is_api_server(address, arrived).await {
                return Ok(Pass::default());
            }
            found = self.look_up(address, arrived, LOOKUP_WAIT).await;
        }
        // So a Konnectivity agent that the dry runs missed is still answered while lookups fail.
        let Some(found) = found.or_else(|| address.pods.within(REMEMBERED_FOR)) else {
            return Err(Refusal::LookupFailed);
        };

        let holders: Vec<_> = found
            .value
            .iter()
            .filter(|pod| !pod.is_finished())
            .collect();
        let is_a_pods_own = holders.iter().any(|pod| !pod.is_on_host_network());
        let in_environment = holders
            .iter()
            .any(|pod| self.environments.contains(pod.namespace()));
        let pass = Pass {
            namespaces: holders.iter().map(|pod| pod.namespace().clone()).collect(),
        };

        if is_a_pods_own {
            *address.api_server.lock() = None;
            if !in_environment {
                return Ok(pass);
            }
        }
        if self.is_only_an_environments(&found) {
            // A pod's status can be wrong, and must not be able to lock the API server out.
            let is_api_server = self.is_api_server(address, found.asked).await;
            return if is_api_server {
                Ok(Pass::default())
            } else {
                Err(Refusal::Environment)
            };
        }
        if self.is_api_server(address, arrived).await {
            if !is_a_pods_own {
                *address.api_server.lock() = Some(Instant::now());
            }
            return Ok(Pass::default());
        }
        // The dry runs can miss it, or be late.
        if !is_a_pods_own && api_server_seen.is_some_and(|seen| seen.elapsed() < TRUSTED_FOR) {
            return Ok(Pass::default());
        }
        if in_environment {
            return Err(Refusal::Shared);
        }
        if holders.is_empty() {
            self.rule_out_unlisted_pods(address, arrived).await
        } else {
            Ok(pass)
        }
    }

    /// The pods at the address. A new connection needs a new lookup, since the address may have
    /// passed to another pod.
    async fn look_up(&self, address: &Address, arrived: Instant, wait: Duration) -> Option<Pods> {
        if let Some(found) = address.pods.within(REFUSED_FOR)
            && self.is_only_an_environments(&found)
        {
            return Some(found);
        }
        timeout(wait, self.pods_at(address, arrived)).await.ok()?
    }

    fn is_only_an_environments(&self, found: &Pods) -> bool {
        let mut holders = found
            .value
            .iter()
            .filter(|pod| !pod.is_finished())
            .peekable();
        holders.peek().is_some()
            && holders
                .all(|pod| !pod.is_on_host_network() && self.environments.contains(pod.namespace()))
    }

    /// No pod is listed at the address. That proves nothing while environments have pods with no
    /// published address.
    async fn rule_out_unlisted_pods(
        &self,
        address: &Address,
        arrived: Instant,
    ) -> Result<Pass, Refusal> {
        let mut unlisted = self.unlisted_pods(address, arrived).await?;
        // A pod that comes later cannot have opened this connection.
        let suspects: BTreeSet<SmolStr> =
            unlisted.value.iter().map(|pod| pod.uid().clone()).collect();
        loop {
            if unlisted
                .value
                .iter()
                .any(|pod| pod.addresses().any(|ip| ip == address.ip))
            {
                return Err(Refusal::Environment);
            }
            // In this order, a pod that publishes its address meanwhile is in one of the two lists.
            let found = self
                .pods_at(address, Instant::now())
                .await
                .ok_or(Refusal::LookupFailed)?;
            let may_be_calling = |pod: &&Pod| !pod.is_finished() || suspects.contains(pod.uid());
            if found
                .value
                .iter()
                .filter(may_be_calling)
                .any(|pod| self.environments.contains(pod.namespace()))
            {
                return Err(Refusal::Environment);
            }

            let is_starting =
                |pod: &&Pod| pod.addresses().next().is_none() && suspects.contains(pod.uid());
            let starting: Vec<_> = unlisted.value.iter().filter(is_starting).collect();
            if starting.is_empty() {
                return Ok(Pass::default());
            }
            if unlisted.asked >= arrived + PUBLICATION {
                // Those that cannot hide are not running: they wait for a volume, say.
                let may_be_hiding = starting.iter().any(|pod| pod.can_hide());
                return if may_be_hiding {
                    Err(Refusal::Unpublished)
                } else {
                    Ok(Pass::default())
                };
            }
            unlisted = self.unlisted_pods(address, Instant::now()).await?;
        }
    }

    async fn pods_at(&self, address: &Address, since: Instant) -> Option<Pods> {
        let lookups = self.lookups.clone();
        let ip = address.ip;
        address
            .pods
            .since(since, async move {
                lookups.run(pods::at(&lookups.client, ip)).await
            })
            .await
    }

    async fn unlisted_pods(&self, address: &Address, since: Instant) -> Result<Pods, Refusal> {
        let lookups = self.lookups.clone();
        let environments = self.environments.clone();
        let ipv4 = address.ip.is_ipv4();
        let ask = async move {
            lookups
                .run(pods::unlisted(&lookups.client, ipv4, |pod| {
                    environments.contains(pod.namespace())
                }))
                .await
        };
        let paced = if ipv4 {
            &self.unlisted_ipv4
        } else {
            &self.unlisted_ipv6
        };
        paced.since(since, ask).await.ok_or(Refusal::LookupFailed)
    }

    /// Whether none of the last dry runs was answered, so that no API server can be recognized.
    pub(super) fn is_echo_broken(&self) -> bool {
        self.api_servers
            .within(ECHO_LIFETIME)
            .is_some_and(|answer| answer.value.is_empty())
    }

    async fn is_api_server(&self, address: &Address, since: Instant) -> bool {
        let has_address = |answer: Origins| answer.value.iter().any(|it| it.address == address.ip);
        self.api_servers
            .within(ECHO_LIFETIME)
            .is_some_and(has_address)
            || self.fetch_origins(since).await.is_some_and(has_address)
    }

    /// Whether the API server's own reviews arrive with proxy headers, as when `webhook.url` names
    /// an HTTP load balancer. Fails if no dry run is answered.
    pub(super) async fn is_api_server_behind_proxy(&self) -> Result<bool, Refusal> {
        let is_relayed = |answer: Origins| answer.value.iter().any(|it| it.is_relayed);
        if self.api_servers.within(TRUSTED_FOR).is_some_and(is_relayed) {
            return Ok(true);
        }
        let is_answered = |answer: &Origins| !answer.value.is_empty();
        let answer = match self.api_servers.within(ECHO_LIFETIME).filter(is_answered) {
            None => self.fetch_origins(Instant::now()).await.filter(is_answered),
            cached => cached,
        };
        answer.map(is_relayed).ok_or(Refusal::LookupFailed)
    }

    /// The result of dry runs that were sent after `since`. They bypass the queue of lookups, so no
    /// number of callers can keep the API server from being identified.
    async fn fetch_origins(&self, since: Instant) -> Option<Origins> {
        let client = self.lookups.client.clone();
        let namespace = self.environments.own_namespace.clone();
        let ask = async move { Some(echo::ask(&client, &namespace).await) };
        timeout(ECHO_WAIT, self.api_servers.since(since, ask))
            .await
            .ok()?
    }
}
