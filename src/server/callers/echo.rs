//! Finds out which addresses the API servers call from.
//!
//! No object says: a call may arrive from a bridge, a tunnel or a gateway. So we send a dry run
//! that only the webhook `callers.allot.dev` matches. Whichever replica gets it refuses it, naming
//! the address that the review came from, and the API server hands that refusal back to us. This
//! needs no secret: anyone else only learns their own address.

use std::{net::IpAddr, time::Duration};

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use futures::future::join_all;
use hyper::Request;
use kube::Client;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::api::{self, Error};

/// Where the chart points that webhook.
pub const ROUTE: &str = "/caller";

const LABEL: &str = "allot.dev/echo";
const REFUSAL: &str = "admission webhook \"callers.allot.dev\" denied the request: ";
const MESSAGE: &str = "this review came from ";
const RELAYED_SUFFIX: &str = " through a proxy";

/// Each takes new connections, so that together they pass through several API servers and replicas.
const DRY_RUNS: usize = 6;

/// Longer than that webhook's own.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How a review reached a replica.
#[derive(Clone, Copy)]
pub struct Origin {
    pub address: IpAddr,
    /// Whether it had a header that HTTP proxies add.
    pub is_relayed: bool,
}

/// The origin of each dry run that was answered. An API server may have others.
pub async fn ask(client: &Client, namespace: &str) -> Vec<Origin> {
    let dry_runs = (0..DRY_RUNS).map(|_| timeout(TIMEOUT, dry_run(client, namespace)));
    let origins: Vec<_> = join_all(dry_runs)
        .await
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    if origins.is_empty() {
        tracing::warn!(
            "cannot find the API server's address: the webhook callers.allot.dev did not answer \
             a dry run"
        );
    }
    origins
}

async fn dry_run(client: &Client, namespace: &str) -> Option<Origin> {
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": "allot-echo", "labels": {LABEL: "true"}},
        "involvedObject": {
            "apiVersion": "v1", "kind": "ServiceAccount", "namespace": namespace, "name": "allot"
        },
    });
    let request = Request::post(format!("/api/v1/namespaces/{namespace}/events?dryRun=All"))
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::CONNECTION, "close")
        .body(event.to_string().into_bytes());
    let Err(Error::Refused(message)) = api::send::<IgnoredAny>(client, request.ok()?).await else {
        return None;
    };
    let origin = message.strip_prefix(REFUSAL)?.strip_prefix(MESSAGE)?;
    let proxy_address = origin.strip_suffix(RELAYED_SUFFIX);
    Some(Origin {
        address: proxy_address.unwrap_or(origin).parse().ok()?,
        is_relayed: proxy_address.is_some(),
    })
}

/// The verdict on such a dry run.
pub fn answer(review: &[u8], origin: Origin) -> Result<Response, serde_json::Error> {
    #[derive(Deserialize)]
    struct Review {
        request: ReviewRequest,
    }
    #[derive(Deserialize)]
    struct ReviewRequest {
        uid: SmolStr,
    }
    let uid = serde_json::from_slice::<Review>(review)?.request.uid;
    let suffix = if origin.is_relayed {
        RELAYED_SUFFIX
    } else {
        ""
    };
    let verdict = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {
            "uid": uid, "allowed": false,
            "status": {"code": 403, "message": format!("{MESSAGE}{}{suffix}", origin.address)}
        },
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONNECTION, "close"),
    ];
    Ok((headers, verdict.to_string()).into_response())
}
