//! What a Service does for the replicas: each new connection goes to the next one that accepts it.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::{RUNTIME, block_on};

pub struct Proxy {
    pub address: SocketAddr,
    pub backends: Arc<Mutex<Vec<SocketAddr>>>,
    source: Arc<Mutex<Source>>,
    task: JoinHandle<()>,
}

/// The address that the replicas see, and what closes the connections from it.
#[derive(Clone)]
struct Source {
    address: IpAddr,
    closed: CancellationToken,
}

impl Source {
    fn new(address: IpAddr) -> Self {
        Self {
            address,
            closed: CancellationToken::new(),
        }
    }
}

impl Proxy {
    pub fn start() -> Self {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        let backends = Arc::<Mutex<Vec<SocketAddr>>>::default();
        let source = Arc::new(Mutex::new(Source::new(Ipv4Addr::LOCALHOST.into())));
        let task = RUNTIME.spawn({
            let source = source.clone();
            let backends = backends.clone();
            async move {
                while let Ok((client, _)) = listener.accept().await {
                    let mut backends = backends.lock();
                    let Source { address, closed } = source.lock().clone();
                    tokio::spawn(closed.run_until_cancelled_owned(forward(
                        client,
                        address,
                        backends.clone(),
                    )));
                    let step = backends.len().min(1);
                    backends.rotate_left(step);
                }
            }
        });
        Self {
            address,
            backends,
            source,
            task,
        }
    }

    /// Closes every connection, and opens the next ones from this loopback address.
    pub fn call_from(&self, address: IpAddr) {
        let old = std::mem::replace(&mut *self.source.lock(), Source::new(address));
        old.closed.cancel();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Connects from a chosen loopback address.
pub async fn connect_from(source: IpAddr, target: SocketAddr) -> std::io::Result<TcpStream> {
    if source == Ipv4Addr::LOCALHOST {
        // Unbound, a connection can share its port with others.
        return TcpStream::connect(target).await;
    }
    let socket = TcpSocket::new_v4()?;
    socket.bind((source, 0).into())?;
    socket.connect(target).await
}

async fn forward(
    mut client: TcpStream,
    source: IpAddr,
    backends: Vec<SocketAddr>,
) -> std::io::Result<()> {
    let mut connected = Err(std::io::ErrorKind::NotConnected.into());
    for backend in backends {
        connected = connect_from(source, backend).await;
        if connected.is_ok() {
            break;
        }
    }
    let mut backend = connected?;
    client.set_nodelay(true)?;
    backend.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut backend)
        .await
        .map(drop)
}
