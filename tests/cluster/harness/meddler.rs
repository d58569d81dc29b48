//! Somebody else's mutating webhook.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{Router, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{User, block_on};

/// Installs a mutating webhook that applies `patch` to this resource in the tenant's environments.
/// Returns the number of writes that it has seen.
#[expect(deprecated, reason = "ring is the one provider that is built")]
pub fn meddle(admin: &User, tenant: &str, resource: &str, patch: &Value) -> Arc<AtomicUsize> {
    let calls = Arc::new(AtomicUsize::new(0));
    let (counter, patch) = (
        Arc::clone(&calls),
        BASE64_STANDARD.encode(patch.to_string()),
    );
    let answer = async move |body: String| {
        counter.fetch_add(1, Ordering::Relaxed);
        let uid = serde_json::from_str::<Value>(&body).unwrap()["request"]["uid"].take();
        let response =
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
        json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response
        })
        .to_string()
    };
    let router = Router::new().route(
        "/",
        post(async move |body| ([("content-type", "application/json")], answer(body).await)),
    );

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config =
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    block_on(async {
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Ok(stream) = tls.accept(stream).await else {
                    continue;
                };
                let router = router.clone();
                let service = service_fn(move |request| router.clone().oneshot(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
    });

    let webhook = json!({
        "name": "meddler.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
        "namespaceSelector": {"matchLabels": {"allot.dev/tenant": tenant}},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
            "resources": [resource]
        }],
    });
    let kind = "MutatingWebhookConfiguration";
    let metadata = json!({"name": format!("{tenant}-{resource}")});
    admin
        .create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata,
            "webhooks": [webhook]
        }))
        .ok();
    calls
}
