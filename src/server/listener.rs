//! Accepts connections, and keeps their number and their idle time bounded.
//!
//! At the limit, a new connection takes the place of the one that has been silent the longest. So
//! clients that connect and stall cannot lock out the API server.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{Router, body::Body, extract::Request};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{self, Instant},
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{callers::Peer, certificates::Tls, socket};
use crate::telemetry::Metrics;

/// The most that a request's head may take, and so a connection's read buffer. The API server's is
/// under 1 KiB.
const MAX_HEAD: usize = 32 * 1024;

/// Longer than a review may take. The chart's grace period covers this and the shutdown delay.
const DRAIN: Duration = Duration::from_secs(15);

/// The last words on a connection that is open when we stop. The API server may be sending a review
/// at that moment. It fails one that meets a closed connection, and repeats one that gets this. If
/// it is sending none, it logs an "unsolicited response".
const TRY_AGAIN: &[u8] = b"HTTP/1.1 429 Too Many Requests\r\n\
    retry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How long the client then has to hang up. Closing on unread data could reset those words away.
const HANG_UP: Duration = Duration::from_secs(2);

/// How often silent connections are looked for.
const SWEEP: Duration = Duration::from_secs(1);

/// What one port allows.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For the TLS handshake or, with no TLS, the first request's head.
    pub first_request: Duration,
    /// From the handshake or one request to the end of the next one's head.
    pub idle: Duration,
}

/// What a connection is doing.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<State>>);

#[derive(Clone, Copy)]
struct State {
    last_request: Instant,
    idle_timeout: Duration,
    deciding: bool,
}

impl Activity {
    /// A new connection, which may be silent for as long as `patience`.
    pub fn new(idle_timeout: Duration) -> Self {
        Self(Arc::new(Mutex::new(State {
            last_request: Instant::now(),
            idle_timeout,
            deciding: false,
        })))
    }

    /// Runs `work`, during which the connection is never closed to make room.
    pub async fn decide<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.lock().deciding = true;
        let outcome = work.await;
        let mut state = self.0.lock();
        (state.deciding, state.last_request) = (false, Instant::now());
        outcome
    }

    fn state(&self) -> State {
        *self.0.lock()
    }
}

/// An open connection, closed when dropped.
struct Connection {
    task: JoinHandle<()>,
    activity: Activity,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A bound port.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    limits: Limits,
}

impl Listener {
    pub fn bind(address: SocketAddr, limits: Limits) -> io::Result<Self> {
        let socket = socket::listen(address)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            limits,
        })
    }

    /// Serves `routes` until `closing`, and then until the requests under way are answered.
    pub async fn serve(
        self,
        routes: Router,
        tls: Option<Arc<Tls>>,
        metrics: &Arc<Metrics>,
        closing: &CancellationToken,
    ) {
        let mut open = Vec::<Connection>::new();
        let mut sweep = time::interval(SWEEP);
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                _ = sweep.tick() => {
                    close_silent(&mut open);
                    continue;
                }
                () = closing.cancelled() => break,
            };
            match accepted {
                Ok((stream, peer)) => {
                    open.retain(|connection| !connection.task.is_finished());
                    if open.len() >= self.limits.connections {
                        make_room(&mut open, metrics);
                    }
                    let activity = Activity::new(self.limits.first_request);
                    let session = Session {
                        routes: routes.clone(),
                        activity: activity.clone(),
                        idle: self.limits.idle,
                        // A token of its own, as waiting on a shared one takes a shared lock at
                        // every poll.
                        closing: closing.child_token(),
                    };
                    let task =
                        tokio::spawn(session.run(stream, peer, tls.clone(), metrics.clone()));
                    open.push(Connection { task, activity });
                }
                // Most likely the process is out of file descriptors, below our own limit.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    make_room(&mut open, metrics);
                    time::sleep(Duration::from_millis(10)).await;
                }
            }
        }
        drop(self.socket);
        let finished =
            futures::future::join_all(open.iter_mut().map(|connection| &mut connection.task));
        if time::timeout(DRAIN, finished).await.is_err() {
            tracing::warn!(
                address = %self.address, "closing connections that did not finish within {DRAIN:?}"
            );
        }
    }
}

fn close_silent(open: &mut Vec<Connection>) {
    open.retain(|connection| {
        let state = connection.activity.state();
        !connection.task.is_finished()
            && (state.deciding || state.last_request.elapsed() < state.idle_timeout)
    });
}

/// There is always one to close, because fewer reviews may be in flight than connections may be
/// open.
fn make_room(open: &mut Vec<Connection>, metrics: &Metrics) {
    let states = open
        .iter()
        .map(|connection| connection.activity.state())
        .enumerate();
    if let Some((index, _)) = states
        .filter(|(_, state)| !state.deciding)
        .min_by_key(|(_, state)| state.last_request)
    {
        open.swap_remove(index);
        metrics.count_rejection("connections");
    }
}

/// What the task of one connection needs.
struct Session {
    routes: Router,
    activity: Activity,
    idle: Duration,
    closing: CancellationToken,
}

impl Session {
    async fn run(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        tls: Option<Arc<Tls>>,
        metrics: Arc<Metrics>,
    ) {
        // Else a reply in two segments waits 40 ms for the client's delayed acknowledgement.
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%peer, %error, "cannot set TCP_NODELAY");
        }
        let Ok(ours) = stream.local_addr() else {
            return;
        };
        let caller = Arc::new(Peer::new(peer.ip(), ours.ip()));
        let Some(tls) = tls else {
            return self.speak_http(stream, caller).await;
        };
        match tls.acceptor().accept(stream).await {
            Ok(mut stream) => {
                // In a burst the API server dials more connections than it needs, and keeps them
                // for 90 s. A review fails if it takes one just as we close it.
                self.activity.0.lock().idle_timeout = self.idle;
                self.speak_http(KeptOpen(&mut stream), caller).await;
                // An error means that the client has gone already.
                let _ = time::timeout(HANG_UP, self.hang_up(stream)).await;
            }
            // Counted and not logged by default, or anyone could flood the log.
            Err(error) => {
                metrics.count_rejection("handshake");
                tracing::debug!(%peer, %error, "TLS handshake failed");
            }
        }
    }

    async fn hang_up(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        if !self.closing.is_cancelled() {
            return stream.shutdown().await;
        }
        stream.write_all(TRY_AGAIN).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        Ok(())
    }

    async fn speak_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Arc<Peer>) {
        let address = peer.address;
        let service = service_fn(move |request: Request<Incoming>| {
            *self.activity.0.lock() = State {
                last_request: Instant::now(),
                idle_timeout: self.idle,
                deciding: false,
            };
            let mut request = request.map(Body::new);
            request.extensions_mut().insert(peer.clone());
            request.extensions_mut().insert(self.activity.clone());
            self.routes.clone().oneshot(request)
        });
        let mut http = http1::Builder::new();
        // The sweep times heads, at no cost to a request.
        http.header_read_timeout(None).max_buf_size(MAX_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let outcome = tokio::select! {
            outcome = connection.as_mut() => outcome,
            () = self.closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = outcome {
            tracing::debug!(peer = %address, %error, "connection failed");
        }
    }
}

/// A stream that is flushed where it would be shut down. hyper's own `without_shutdown` skips that
/// flush, and can lose the end of a response.
struct KeptOpen<S>(S);

impl<S: AsyncRead + Unpin> AsyncRead for KeptOpen<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for KeptOpen<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
