//! HTTPS, certificates, probes.
//!
//! A webhook that fails closed is part of the control plane. So the server bounds all that a caller
//! can make it hold, changes certificates without dropping a request, and finishes what it has
//! begun before it stops.

mod callers;
mod certificates;
mod gauges;
mod listener;
mod loan_gauges;
mod probes;
mod reviews;
mod signals;
mod socket;
#[cfg(test)]
mod tests;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

pub use self::{callers::Callers, certificates::provider, gauges::Gauges, signals::StopSignals};
use self::{
    callers::TokenAuthorizer, certificates::Tls, listener::Listener, probes::Probes,
    reviews::Reviews,
};
use crate::{telemetry::Metrics, webhook::Webhook};

const REVIEW_PORT: u16 = 8443;
const OPS_PORT: u16 = 8081;

/// For whatever sends connections here to stop doing so. A Service can take longer, so the chart
/// sets its own.
const SHUTDOWN_DELAY: u64 = 5;

/// Room for every connection that we accept, and for those that their reviews open to the API
/// server. A container's soft limit is often 1,024.
const OPEN_FILES: u64 = 8192;

/// Where to listen, and with which certificates.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "server")]
pub struct Options {
    /// Serve /mutate and /validate here, over HTTPS [default: [::]:8443; 127.0.0.1:8443 if
    /// standalone]. [::] is every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR:PORT")]
    pub listen: Option<SocketAddr>,

    /// Serve /healthz, /readyz and /metrics here, over HTTP [default: [::]:8081; 127.0.0.1:8081
    /// if standalone]
    #[arg(long, value_name = "ADDR:PORT")]
    pub ops_listen: Option<SocketAddr>,

    /// If standalone, write the CA certificate to ca.crt in this folder
    #[arg(long, value_name = "DIR", default_value = "certs")]
    pub cert_dir: PathBuf,

    /// Serve this PEM certificate chain, reloaded when it changes, and leave every caBundle alone
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Take reviews only from clients whose certificate one of these PEM CAs signed; reloaded when
    /// it changes
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// After SIGTERM, keep accepting connections for this long [default: 5; 0 if standalone]
    #[arg(long, value_name = "SECONDS")]
    pub shutdown_delay: Option<u64>,
}

/// Who calls the server, which decides where its certificate comes from unless
/// [`Options::tls_cert`] names one.
pub enum Mode {
    /// An API server. The replicas share a CA in a Secret, and keep the webhook configurations'
    /// `caBundle` current.
    Cluster {
        /// For the Secret, the webhook configurations and the reviews of scrapers' tokens.
        client: kube::Client,
        /// Where the Secret is.
        namespace: String,
        /// Keeps the pods of environments out.
        callers: Arc<Callers>,
    },
    /// A person, who finds the CA in [`Options::cert_dir`].
    Standalone,
}

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address is taken, or not this host's.
    #[error("cannot listen on {address}: {cause}; choose another address with {flag}")]
    Listen {
        /// The flag that sets it.
        flag: &'static str,
        /// What was tried.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// A certificate cannot be read, made or written.
    #[error(transparent)]
    Certificate(#[from] certificates::Error),
}

/// A server that has its ports, and does not answer yet.
pub struct Server {
    reviews: Listener,
    ops: Listener,
    tls: Arc<Tls>,
    /// `None` if standalone, or if a handshake proves that the client is an API server.
    callers: Option<Arc<Callers>>,
    authorizer: Option<TokenAuthorizer>,
    /// Keeps the certificates current, until dropped.
    upkeep: JoinSet<()>,
    shutdown_delay: Duration,
}

impl Server {
    /// Takes the ports and starts on the certificates, so that what is wrong with `options` shows
    /// at once. Call it inside the runtime.
    pub fn bind(options: &Options, mode: Mode) -> Result<Self, Error> {
        if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let (host, shutdown_delay) = match mode {
            Mode::Cluster { .. } => (IpAddr::from(Ipv6Addr::UNSPECIFIED), SHUTDOWN_DELAY),
            Mode::Standalone => (Ipv4Addr::LOCALHOST.into(), 0),
        };
        let bind = |flag, address: Option<SocketAddr>, port, limits| {
            let address = address.unwrap_or((host, port).into());
            Listener::bind(address, limits).map_err(|cause| Error::Listen {
                flag,
                address,
                cause,
            })
        };
        let reviews = bind(
            "--listen",
            options.listen,
            REVIEW_PORT,
            reviews::CONNECTIONS,
        )?;
        let ops = bind(
            "--ops-listen",
            options.ops_listen,
            OPS_PORT,
            probes::CONNECTIONS,
        )?;
        let (callers, authorizer) = match &mode {
            Mode::Cluster {
                client, callers, ..
            } => (
                options.client_ca.is_none().then(|| callers.clone()),
                Some(TokenAuthorizer::new(client.clone())),
            ),
            Mode::Standalone => (None, None),
        };
        let (tls, upkeep) = certificates::start(options, mode, reviews.address.ip())?;
        let shutdown_delay = Duration::from_secs(options.shutdown_delay.unwrap_or(shutdown_delay));
        Ok(Self {
            reviews,
            ops,
            tls,
            callers,
            authorizer,
            upkeep,
            shutdown_delay,
        })
    }

    /// Where reviews are served.
    pub fn address(&self) -> SocketAddr {
        self.reviews.address
    }

    /// Where probes and metrics are served.
    pub fn ops_address(&self) -> SocketAddr {
        self.ops.address
    }

    /// Serves until `shutdown`, then drains. `/readyz` passes while `ready` is true and there is a
    /// certificate.
    pub async fn run(
        self,
        webhook: Arc<dyn Webhook>,
        metrics: Arc<Metrics>,
        ready: watch::Receiver<bool>,
        shutdown: CancellationToken,
    ) {
        let Self {
            reviews,
            ops,
            tls,
            callers,
            authorizer,
            upkeep,
            shutdown_delay,
        } = self;
        tracing::info!(reviews = %reviews.address, ops = %ops.address, "listening");
        let (closing, drained) = (CancellationToken::new(), CancellationToken::new());
        let review_routes =
            Reviews::new(webhook, callers, metrics.clone(), shutdown.clone()).routes();
        let ops_routes = Probes::new(
            metrics.clone(),
            authorizer,
            tls.clone(),
            ready,
            shutdown.clone(),
        )
        .routes();
        tokio::join!(
            async {
                shutdown.cancelled().await;
                tracing::info!(delay = ?shutdown_delay, "draining");
                tokio::time::sleep(shutdown_delay).await;
                closing.cancel();
            },
            async {
                reviews
                    .serve(review_routes, Some(tls), &metrics, &closing)
                    .await;
                drained.cancel();
            },
            // The liveness probe has to pass for as long as reviews drain.
            ops.serve(ops_routes, None, &metrics, &drained),
        );
        drop(upkeep);
        tracing::info!("stopped");
    }
}

/// A token that SIGTERM or SIGINT cancels. Call it inside the runtime.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let mut signals = StopSignals::listen()?;
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        signals.received().await;
        stop.cancel();
    });
    Ok(token)
}
