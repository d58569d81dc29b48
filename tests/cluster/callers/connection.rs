//! One kept connection to a replica, from a chosen loopback address.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::{
    Request,
    client::conn::http1::{SendRequest, handshake},
    header,
};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::{
    certificates::{forged, stored_ca},
    harness::{Cluster, Reply, block_on, connect_from, wait_until},
};

pub struct Connection(SendRequest<String>);

impl Connection {
    /// To the first replica's ops port.
    pub fn ops(cluster: &Cluster, from: &str) -> Self {
        let target = cluster.replicas()[0].ops_address;
        block_on(async {
            Self::over(connect_from(from.parse().unwrap(), target).await.unwrap()).await
        })
    }

    /// To its HTTPS port.
    pub fn https(cluster: &Cluster, from: &str) -> Self {
        let target = cluster.replicas()[0].address;
        let mut roots = RootCertStore::empty();
        roots
            .add(
                pem::parse(stored_ca(cluster))
                    .unwrap()
                    .into_contents()
                    .into(),
            )
            .unwrap();
        let config = ClientConfig::builder_with_provider(allotment::server::provider());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
        block_on(async {
            let stream = connect_from(from.parse().unwrap(), target).await.unwrap();
            Self::over(connector.connect(target.ip().into(), stream).await.unwrap()).await
        })
    }

    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let (sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub fn get(&mut self, path: &str) -> Reply {
        self.decided(&Request::get(path).body(String::new()).unwrap())
    }

    pub fn scrape_with(&mut self, token: &str) -> Reply {
        let request =
            Request::get("/metrics").header(header::AUTHORIZATION, format!("Bearer {token}"));
        self.decided(&request.body(String::new()).unwrap())
    }

    pub fn review(&mut self) -> Reply {
        self.review_with_header("accept", "application/json")
    }

    pub fn review_with_header(&mut self, name: &str, value: &str) -> Reply {
        self.decided(
            &Request::post("/mutate")
                .header(name, value)
                .body(forged("nobody", "nobody", "pods=1").to_string())
                .unwrap(),
        )
    }

    /// Repeats a request while a starved machine makes its lookup time out.
    fn decided(&mut self, request: &Request<String>) -> Reply {
        wait_until("the caller is looked up", || {
            let reply = self.send(request.clone());
            if ["cannot find out", "cannot review"]
                .iter()
                .any(|it| reply.message.starts_with(it))
            {
                Err(reply)
            } else {
                Ok(reply)
            }
        })
    }

    /// The reply's `message` is its whole body.
    pub fn send(&mut self, request: Request<String>) -> Reply {
        block_on(async {
            self.0.ready().await.unwrap();
            let (head, body) = self.0.send_request(request).await.unwrap().into_parts();
            let message =
                String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
            Reply {
                code: head.status.as_u16(),
                message,
                ..Reply::default()
            }
        })
    }
}
