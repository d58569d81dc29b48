//! The server on loopback, with a stand-in for the engine.

mod certificates;
mod limits;

use std::{fs, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use clap::Parser;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{Semaphore, watch},
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::sync::CancellationToken;

use super::{Error, Mode, Options, Server};
use crate::{
    telemetry::Metrics,
    webhook::{MalformedReview, Phase, Webhook},
};

/// Says what it was given. The body `hold` waits for `release`, and `junk` is no review.
struct Echo {
    held: Semaphore,
    release: CancellationToken,
}

impl Echo {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            held: Semaphore::new(0),
            release: CancellationToken::new(),
        })
    }

    async fn until_holding(&self, reviews: usize) {
        self.held
            .acquire_many(reviews.try_into().unwrap())
            .await
            .unwrap()
            .forget();
    }
}

#[async_trait]
impl Webhook for Echo {
    async fn review(
        &self,
        phase: Phase,
        body: &[u8],
        time_left: Duration,
    ) -> Result<Vec<u8>, MalformedReview> {
        if body == b"junk" {
            return Err(MalformedReview("it is junk".into()));
        }
        if body.starts_with(b"hold") {
            self.held.add_permits(1);
            self.release.cancelled().await;
        }
        Ok(format!(
            "{phase:?} of {} bytes in {:.0} s",
            body.len(),
            time_left.as_secs_f64().ceil()
        )
        .into())
    }
}

struct Running {
    address: SocketAddr,
    ops_address: SocketAddr,
    echo: Arc<Echo>,
    ready: watch::Sender<bool>,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

fn start(folder: &Path, flags: &str) -> Result<Running, Error> {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        options: Options,
    }
    let line =
        format!("allot --listen 127.0.0.1:0 --ops-listen 127.0.0.1:0 --cert-dir DIR {flags}");
    let words = line
        .split_whitespace()
        .map(|word| word.replace("DIR", folder.to_str().unwrap()));
    let server = Server::bind(&Command::parse_from(words).options, Mode::Standalone)?;
    let (address, ops_address) = (server.address(), server.ops_address());
    let (echo, ready, shutdown) = (
        Echo::new(),
        watch::Sender::new(false),
        CancellationToken::new(),
    );
    let task = tokio::spawn(server.run(
        echo.clone(),
        Arc::<Metrics>::default(),
        ready.subscribe(),
        shutdown.clone(),
    ));
    Ok(Running {
        address,
        ops_address,
        echo,
        ready,
        shutdown,
        task,
    })
}

impl Running {
    /// Connects as a client that trusts the PEM `ca`, and that may have a PEM certificate and key
    /// of its own.
    async fn connect(
        &self,
        ca: &str,
        identity: Option<&str>,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap())
            .unwrap();
        let config = ClientConfig::builder_with_provider(super::certificates::provider());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let mut config = match identity.map(str::as_bytes) {
            Some(pem) => {
                let chain = vec![CertificateDer::from_pem_slice(pem).unwrap()];
                config
                    .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem).unwrap())
                    .unwrap()
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let stream = TcpStream::connect(self.address).await?;
        TlsConnector::from(Arc::new(config))
            .connect("localhost".try_into().unwrap(), stream)
            .await
    }

    async fn ops(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.ops_address).await.unwrap();
        // An answer in HTTP/1.0 is not chunked, and ends with the connection.
        stream
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        response
    }
}

fn post(target: &str, body: &str) -> String {
    format!(
        "POST {target} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Sends a request, and returns the whole of one response.
async fn exchange(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    request: &str,
) -> std::io::Result<String> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    Ok(head + &String::from_utf8(body).unwrap())
}

#[track_caller]
fn assert_answer(response: &str, code: u16, words: &str) {
    assert!(
        response.split(' ').nth(1) == Some(&code.to_string()) && response.contains(words),
        "{response}"
    );
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait)
        .await
        .expect("the condition never held");
}

/// A server with its own CA, and that CA.
fn standalone(flags: &str) -> (Running, String) {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path(), flags).unwrap();
    assert_eq!(
        fs::read_dir(folder.path()).unwrap().count(),
        1,
        "no key is written"
    );
    (
        server,
        fs::read_to_string(folder.path().join("ca.crt")).unwrap(),
    )
}

#[tokio::test]
async fn one_connection_carries_good_and_bad_requests() {
    let (server, ca) = standalone("");
    let mut stream = server.connect(&ca, None).await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
    for (request, code, words) in [
        (post("/mutate", "{}"), 200, "Mutate of 2 bytes in 9 s"),
        (
            post("/validate?timeout=3s", ""),
            200,
            "Validate of 0 bytes in 2 s",
        ),
        (post("/validate?a=b&timeout=1h0m0s", ""), 200, "in 29 s"),
        (post("/validate?timeout=1s", ""), 200, "in 1 s"),
        (
            post("/validate", "junk"),
            400,
            "not an admission.k8s.io/v1 AdmissionReview: it is junk",
        ),
        (
            post("/validate?timeout=-1s", ""),
            400,
            "timeout must be a positive duration",
        ),
        (post("/validate?timeout=10", ""), 400, "such as timeout=10s"),
        (
            post("/validate?timeout=50ms", "hold"),
            503,
            "not decided within 50ms",
        ),
        (
            "GET /mutate HTTP/1.1\r\n\r\n".into(),
            405,
            "allow: POST\r\ncontent-length: 0\r\n",
        ),
        (
            "GET /metrics HTTP/1.1\r\n\r\n".into(),
            404,
            "this port serves POST /mutate",
        ),
    ] {
        assert_answer(&exchange(&mut stream, &request).await.unwrap(), code, words);
    }
    assert_answer(
        &server.ops("/metrics").await,
        200,
        r#"allot_rejections_total{reason="malformed"} 3"#,
    );
    assert_answer(
        &server.ops("/metrics?scope=all").await,
        400,
        "expected `replica` or `cluster`",
    );
}

#[tokio::test]
async fn draining_turns_clients_away_gently() {
    let (server, ca) = standalone("--shutdown-delay 3600");
    assert_answer(
        &server.ops("/readyz").await,
        503,
        "still reading the cluster",
    );
    assert_answer(
        &server.ops("/metrics?scope=cluster").await,
        503,
        "still reading the cluster",
    );
    server.ready.send_replace(true);
    assert_answer(&server.ops("/readyz").await, 200, "ok");

    server.shutdown.cancel();
    assert_answer(&server.ops("/readyz").await, 503, "shutting down");
    let mut late = server.connect(&ca, None).await.unwrap();
    assert_answer(
        &exchange(&mut late, &post("/mutate", "")).await.unwrap(),
        200,
        "connection: close",
    );
}

#[tokio::test]
async fn stopping_waits_for_reviews_under_way_and_not_for_idle_clients() {
    let (server, ca) = standalone("");
    let (mut idle, mut busy) = (
        server.connect(&ca, None).await.unwrap(),
        server.connect(&ca, None).await.unwrap(),
    );
    exchange(&mut idle, &post("/mutate", "")).await.unwrap();
    let review =
        tokio::spawn(async move { exchange(&mut busy, &post("/mutate", "hold")).await.unwrap() });
    server.echo.until_holding(1).await;

    server.shutdown.cancel();
    idle.read_to_end(&mut Vec::new()).await.unwrap();
    eventually(async || TcpStream::connect(server.address).await.is_err()).await;
    assert_answer(&server.ops("/healthz").await, 200, "ok");
    server.echo.release.cancel();
    assert_answer(&review.await.unwrap(), 200, "Mutate of 4 bytes");
    server.task.await.unwrap();
}

/// The client has not yet seen that the server is stopping, as when both act in the same moment.
#[tokio::test]
async fn a_review_that_crosses_the_stop_is_told_to_try_again() {
    let (server, ca) = standalone("");
    let mut unused = server.connect(&ca, None).await.unwrap();
    let mut used = server.connect(&ca, None).await.unwrap();
    exchange(&mut used, &post("/mutate", "")).await.unwrap();

    server.shutdown.cancel();
    used.get_ref().0.peek(&mut [0]).await.unwrap();
    for stream in [&mut used, &mut unused] {
        let response = exchange(stream, &post("/mutate", "{}")).await.unwrap();
        assert_answer(&response, 429, "retry-after: 1\r\n");
    }
    server.task.await.unwrap();
}
