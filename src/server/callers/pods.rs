//! Finds pods by their addresses. Nothing here follows pods, so a quiet replica keeps none in
//! memory.

use std::net::IpAddr;

use kube::{Client, api::ListParams, core::Request};
use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use super::api::{self, Error};

const PAGE: u32 = 64;

/// So few pods fit in a reply however large they are.
const SMALL_PAGE: u32 = 2;

/// The pods that may be running.
const ON_A_NODE: &str = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";

/// What matters of a pod that may be calling.
#[derive(Debug, Deserialize)]
pub struct Pod {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Deserialize)]
struct Metadata {
    uid: SmolStr,
    namespace: SmolStr,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    host_network: bool,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    lifecycle: Lifecycle,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    post_start: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: SmolStr,
    #[serde(rename = "podIPs")]
    addresses: Vec<Address>,
}

#[derive(Debug, Deserialize)]
struct Address {
    ip: SmolStr,
}

impl Pod {
    pub fn uid(&self) -> &SmolStr {
        &self.metadata.uid
    }

    pub fn namespace(&self) -> &SmolStr {
        &self.metadata.namespace
    }

    /// Whether its address is its node's, which others use too.
    pub fn is_on_host_network(&self) -> bool {
        self.spec.host_network
    }

    /// A finished pod still shows the address that it has given back.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// The published addresses, the primary one first.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.status
            .addresses
            .iter()
            .filter_map(|address| address.ip.parse().ok())
    }

    /// Whether it can run for as long as it likes with no published address.
    ///
    /// The kubelet publishes the address once it has started the first init container or, with
    /// none, all containers. A `postStart` hook holds that up, and so does the pull of a second
    /// container's image.
    pub fn can_hide(&self) -> bool {
        let started_first = self
            .spec
            .init_containers
            .get(..1)
            .unwrap_or(&self.spec.containers);
        started_first.len() > 1
            || started_first
                .iter()
                .any(|container| container.lifecycle.post_start.is_some())
    }
}

/// The pods whose primary address this is, finished ones included.
pub async fn at(client: &Client, address: IpAddr) -> Result<Vec<Pod>, Error> {
    list(client, &format!("status.podIP={address}"), |_| true).await
}

/// The pods that could be calling from an address of this family without [`at`] finding them, and
/// that `keep` takes.
///
/// Those are the pods with no address yet. No field selector matches a pod's second address, so
/// where the family is not the pods' primary one, every running pod has to be read.
pub async fn unlisted(
    client: &Client,
    ipv4: bool,
    keep: impl Fn(&Pod) -> bool,
) -> Result<Vec<Pod>, Error> {
    let is_listed = |pod: &Pod| {
        pod.addresses()
            .next()
            .is_some_and(|primary| primary.is_ipv4() == ipv4)
    };
    let sample = page(client, &format!("{ON_A_NODE},status.podIP!="), None).await?;
    let has_second_address = |pod: &Pod| {
        pod.addresses()
            .skip(1)
            .any(|second| second.is_ipv4() == ipv4)
    };
    let selector = if sample.items.iter().any(has_second_address) {
        ON_A_NODE.to_owned()
    } else {
        format!("{ON_A_NODE},status.podIP=")
    };
    list(client, &selector, |pod| !is_listed(pod) && keep(pod)).await
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Vec<Pod>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

async fn list(
    client: &Client,
    selector: &str,
    keep: impl Fn(&Pod) -> bool,
) -> Result<Vec<Pod>, Error> {
    let mut pods = Vec::new();
    let mut next = None;
    loop {
        let page = page(client, selector, next).await?;
        pods.extend(page.items.into_iter().filter(&keep));
        if page.metadata.next.is_empty() {
            return Ok(pods);
        }
        next = Some(page.metadata.next);
    }
}

async fn page(client: &Client, selector: &str, next: Option<String>) -> Result<Page, Error> {
    let get = async |limit| {
        let params = ListParams {
            continue_token: next.clone(),
            ..ListParams::default().fields(selector).limit(limit)
        };
        let request = Request::new("/api/v1/pods")
            .list(&params)
            .map_err(kube::Error::BuildRequest)?;
        api::send(client, request).await
    };
    match get(PAGE).await {
        Err(Error::TooLarge) => get(SMALL_PAGE).await,
        page => page,
    }
}
