//! A review that an HTTP proxy has relayed gets no verdict, unless the API server's own calls pass
//! through a proxy.

use std::{fs, io, net::SocketAddr, sync::Arc};

use allotment::server::provider;
use hyper::{Request, Response, body::Incoming, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore, ServerConfig, pki_types::PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Connection, assert_has, run_pod};
use crate::harness::{Cluster, TempDirectory, block_on, wait_until};

#[test]
fn a_relayed_review_is_refused_on_a_connection_that_gets_direct_ones_answered() {
    let cluster = Cluster::shared();
    run_pod(cluster, "default", "callers-ingress", "127.0.0.60");
    // An ingress controller, and the API server's address, from which `pods/proxy` relays.
    for address in ["127.0.0.60", "127.0.0.1"] {
        let mut connection = Connection::https(cluster, address);
        assert_has(connection.review(), r#""allowed":true"#);
        for header in [
            "X-Forwarded-For",
            "X-Forwarded-Uri",
            "Forwarded",
            "Via",
            "X-Real-IP",
            "X-Envoy-Internal",
        ] {
            connection
                .review_with_header(header, "a")
                .refused(403, "a review that a proxy has relayed");
        }
        assert_has(connection.review(), r#""allowed":true"#);
    }
    assert!(cluster.metric("allot_rejections_total", &[r#"reason="relayed""#]) >= 12.0);
}

/// Adds `X-Forwarded-For` to `request`, and sends it to `backend` over TLS.
async fn forward_request(
    mut request: Request<Incoming>,
    connector: TlsConnector,
    backend: SocketAddr,
) -> io::Result<Response<Incoming>> {
    request
        .headers_mut()
        .insert("x-forwarded-for", "127.0.0.1".parse().unwrap());
    let stream = TcpStream::connect(backend).await?;
    let stream = TokioIo::new(connector.connect(backend.ip().into(), stream).await?);
    let (mut sender, connection) = client::conn::http1::handshake(stream)
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}

/// Terminates TLS on `stream`, and forwards each of its requests.
async fn relay_requests(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    backend: SocketAddr,
) -> io::Result<()> {
    let service = service_fn(move |request| forward_request(request, connector.clone(), backend));
    let stream = TokioIo::new(acceptor.accept(stream).await?);
    let connection = server::conn::http1::Builder::new().serve_connection(stream, service);
    connection.await.map_err(io::Error::other)
}

#[test]
fn an_api_server_that_calls_through_an_http_proxy_is_answered() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let directory = TempDirectory::new();
    let [certificate_path, key_path] =
        ["tls.crt", "tls.key"].map(|name| directory.path().join(name));
    fs::write(&certificate_path, identity.cert.pem()).unwrap();
    fs::write(&key_path, identity.signing_key.serialize_pem()).unwrap();
    let cluster = Cluster::builder()
        .helm_flags(&format!(
            "--set-file tls.caBundle={}",
            certificate_path.display()
        ))
        .serve_flag(format!("--tls-cert={}", certificate_path.display()))
        .serve_flag(format!("--tls-key={}", key_path.display()))
        .start(1);

    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let server_config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(server_config.unwrap()));
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let client_config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(client_config));
    let backend = cluster.replicas()[0].address;
    let address = block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(relay_requests(
                    stream,
                    acceptor.clone(),
                    connector.clone(),
                    backend,
                ));
            }
        });
        address
    });

    // The old route then leads nowhere, so only a relayed review can pass.
    cluster.install(&format!("--set webhook.url=https://{address}"));
    cluster.disconnect_replicas();
    wait_until("the API server is answered through the proxy", || {
        cluster.probe()
    });
}
