//! An API server that has no objects, and proxies that lead to it, all on loopback.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
};

use allotment::server::provider;
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::{Value, json};

use crate::support::TempDirectory;

const NO_OBJECTS: &str = r#"{"metadata": {}, "items": []}"#;

/// A server, and what its clients have asked of it.
pub struct Mock {
    pub address: SocketAddr,
    heard: mpsc::Receiver<String>,
    /// The fields of a kubeconfig's cluster that lead to it.
    pub cluster: Value,
}

impl Mock {
    fn start(
        host: &str,
        serve: impl Fn(TcpStream, &mpsc::Sender<String>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let (hear, heard) = mpsc::channel();
        let serve = Arc::new(serve);
        thread::spawn(move || {
            for stream in listener.incoming() {
                let (serve, hear) = (Arc::clone(&serve), hear.clone());
                thread::spawn(move || serve(stream?, &hear));
            }
        });
        let cluster = json!({"server": format!("http://{address}")});
        Self {
            address,
            heard,
            cluster,
        }
    }

    pub fn http() -> Self {
        Self::start("127.0.0.1", answer)
    }

    pub fn https() -> Self {
        Self::https_on("127.0.0.1")
    }

    /// `host` is a loopback address.
    pub fn https_on(host: &str) -> Self {
        let identity = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let mut mock = Self::start(host, move |stream, hear| {
            let tls = ServerConnection::new(Arc::clone(&config)).unwrap();
            answer(StreamOwned::new(tls, stream), hear)
        });
        mock.cluster = json!({
            "server": format!("https://{}", mock.address),
            "certificate-authority-data": BASE64_STANDARD.encode(identity.cert.pem()),
        });
        mock
    }

    /// It hears each CONNECT, and leads to `target` whatever that names.
    pub fn http_proxy(target: SocketAddr) -> Self {
        Self::start("127.0.0.1", move |mut client, hear| {
            hear.send(read_head(&mut client)?).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            relay(client, target)
        })
    }

    /// It hears the IPv4 address that each client names, and leads to `target`.
    pub fn socks_proxy(target: SocketAddr) -> Self {
        Self::start("127.0.0.1", move |mut client, hear| {
            let (mut greeting, mut request) = ([0; 3], [0; 10]);
            client.read_exact(&mut greeting)?;
            client.write_all(&[5, 0])?;
            client.read_exact(&mut request)?;
            let [_, _, _, _, host @ .., high, low] = request;
            let named = SocketAddr::from((host, u16::from_be_bytes([high, low])));
            hear.send(named.to_string()).unwrap();
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
            relay(client, target)
        })
    }

    /// How many requests arrived since the last call.
    pub fn count_requests(&self) -> usize {
        self.heard.try_iter().count()
    }

    /// The first request since the last call. Any later ones are forgotten.
    #[track_caller]
    pub fn request(&self) -> String {
        let requests: Vec<_> = self.heard.try_iter().collect();
        requests.into_iter().next().expect("nothing was asked")
    }
}

/// A home whose kubeconfig has this cluster and this user.
pub fn home(cluster: &Value, user: &Value) -> TempDirectory {
    let folder = TempDirectory::new();
    let kubeconfig = json!({
        "current-context": "one",
        "contexts": [{"name": "one", "context": {"cluster": "one", "user": "me"}}],
        "clusters": [{"name": "one", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
    });
    folder.write(".kube/config", kubeconfig.to_string());
    folder
}

fn answer(mut stream: impl Read + Write, hear: &mpsc::Sender<String>) -> io::Result<()> {
    loop {
        hear.send(read_head(&mut stream)?).unwrap();
        let length = NO_OBJECTS.len();
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{NO_OBJECTS}"
        )?;
        stream.flush()?;
    }
}

fn read_head(stream: &mut impl Read) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}

fn relay(mut client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(target)?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(&mut client, &mut server).map(drop)
}
