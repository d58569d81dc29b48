//! Listening sockets that work on IPv4, IPv6 and dual-stack hosts.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

/// As many as the review port keeps open.
const BACKLOG: u32 = 1024;

/// Listens on `address`. `[::]` accepts both IP families, or IPv4 alone if the kernel has no IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    listen_with(address, TcpSocket::new_v6)
}

fn listen_with(
    mut address: SocketAddr,
    create_ipv6_socket: fn() -> io::Result<TcpSocket>,
) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        match create_ipv6_socket() {
            Ok(socket) => {
                // The default depends on the sysctl net.ipv6.bindv6only.
                SockRef::from(&socket).set_only_v6(false)?;
                socket
            }
            Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED => {
                tracing::info!(%error, %address, "cannot create an IPv6 socket; using IPv4 only");
                address.set_ip(Ipv4Addr::UNSPECIFIED.into());
                TcpSocket::new_v4()?
            }
            Err(error) => return Err(error),
        }
    };
    // Lets a restarted process bind a port in TIME_WAIT. On Windows it would share a port in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    /// Connects to `listener` at `host`, and returns the client's address as the server sees it.
    async fn accept_from(listener: &TcpListener, host: &str) -> String {
        let port = listener.local_addr().unwrap().port();
        let _client = TcpStream::connect((host, port)).await.unwrap();
        let (_, peer) = listener.accept().await.unwrap();
        peer.ip().to_canonical().to_string()
    }

    #[tokio::test]
    async fn the_ipv6_wildcard_accepts_both_families_even_with_bindv6only() {
        let create_ipv6_only_socket = || {
            let socket = TcpSocket::new_v6()?;
            SockRef::from(&socket).set_only_v6(true)?;
            Ok(socket)
        };
        let listener = listen_with("[::]:0".parse().unwrap(), create_ipv6_only_socket).unwrap();
        for host in ["127.0.0.1", "::1"] {
            assert_eq!(accept_from(&listener, host).await, host);
        }
    }

    #[tokio::test]
    async fn only_the_wildcard_falls_back_to_ipv4_on_a_kernel_without_ipv6() {
        let fail = || Err(io::ErrorKind::Unsupported.into());
        let listener = listen_with("[::]:0".parse().unwrap(), fail).unwrap();
        assert_eq!(listener.local_addr().unwrap().ip(), Ipv4Addr::UNSPECIFIED);
        assert_eq!(accept_from(&listener, "127.0.0.1").await, "127.0.0.1");

        let error = listen_with("[::1]:0".parse().unwrap(), fail).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::Unsupported);
    }
}
