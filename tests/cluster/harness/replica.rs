//! One `allot serve` process.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use hyper::{Request, header};
use kube::{Client, Config};
use serde_json::Value;

use super::{NAMESPACE, Process, block_on, free_port, wait_until};

/// The prefixes of the gauges in `/metrics?scope=cluster`.
const CLUSTER_GAUGES: [&str; 5] = [
    "allot_tenant",
    "allot_pool",
    "allot_environment",
    "allot_loan",
    "allot_override",
];

/// A replica, killed when dropped.
pub struct Replica {
    pub process: Process,
    /// Where it serves reviews.
    pub address: SocketAddr,
    /// Where it serves probes and metrics.
    pub ops_address: SocketAddr,
    metrics_token: String,
}

impl Replica {
    /// Starts `program`, or else this build, outside the proxy, and does not wait for it.
    pub fn spawn(
        program: Option<&Path>,
        kubeconfig: &Path,
        metrics_token: &str,
        flags: &[String],
        log: PathBuf,
    ) -> Self {
        let program = program.unwrap_or(Path::new(env!("CARGO_BIN_EXE_allot")));
        let [address, ops_address] =
            [(); 2].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())));
        let mut command = Command::new(program);
        command
            .args([
                "serve",
                "--namespace",
                NAMESPACE,
                "--shutdown-delay=1",
                "--kubeconfig",
            ])
            .arg(kubeconfig)
            .args([
                "--listen",
                &address.to_string(),
                "--ops-listen",
                &ops_address.to_string(),
            ])
            .args(flags);
        Self {
            process: Process::spawn(&mut command, log),
            address,
            ops_address,
            metrics_token: metrics_token.to_owned(),
        }
    }

    pub(super) fn wait_until_ready(&mut self) {
        self.process.wait_until(|| {
            http_get(self.ops_address, "/readyz").is_some_and(|(code, _)| code == 200)
        });
    }

    /// Posts a review straight to the replica, on a new connection that trusts only the PEM `ca`.
    pub fn review(&self, ca: &str, route: &str, review: &Value) -> kube::Result<Value> {
        let mut config = Config::new(format!("https://{}", self.address).parse().unwrap());
        config.root_cert = Some(vec![pem::parse(ca).unwrap().into_contents()]);
        config.default_retry = false;
        let request = Request::post(route).header(header::CONTENT_TYPE, "application/json");
        block_on(async {
            Client::try_from(config)?
                .request(request.body(review.to_string().into()).unwrap())
                .await
        })
    }

    /// The sum of the metric's series that have all of `labels`, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = if CLUSTER_GAUGES.iter().any(|prefix| name.starts_with(prefix)) {
            self.scrape_metrics()
        } else {
            // This needs no token review, so it works while the API server is down.
            http_get(self.ops_address, "/metrics?scope=replica")
                .expect("the replica is running")
                .1
        };
        sum_of(text.lines(), name, labels)
    }

    /// The whole of `/metrics`, read with a token.
    pub fn scrape_metrics(&self) -> String {
        let header = format!("Authorization: Bearer {}\r\n", self.metrics_token);
        wait_until("the token is accepted", || {
            match http_get_with_headers(self.ops_address, "/metrics", &header) {
                Some((200, text)) => Ok(text),
                other => Err(other),
            }
        })
    }
}

/// [`Replica::metric`] over any lines of metrics.
pub fn sum_of<'a>(lines: impl Iterator<Item = &'a str>, name: &str, labels: &[&str]) -> f64 {
    lines
        .filter(|line| {
            line.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(['{', ' ']))
        })
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .fold(0.0, |sum, line| {
            sum + line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
        })
}

/// The status and body of a plain HTTP GET, or `None` if nothing answers.
pub fn http_get(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    http_get_with_headers(address, path, "")
}

/// Each line of `headers` ends in CRLF.
fn http_get_with_headers(address: SocketAddr, path: &str, headers: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    // An answer in HTTP/1.0 is not chunked, and ends with the connection.
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n{headers}\r\n").as_bytes())
        .ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}
