//! A real Prometheus, whose past is written through its remote-write API.

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::PathBuf,
};

use crate::harness::{Process, TempDirectory, free_port, http_get, tool};

/// A request is sent once it has this many bytes.
const BATCH: usize = 1 << 20;

pub struct Prometheus {
    pub url: String,
    pub address: SocketAddr,
    pending: Vec<u8>,
    process: Process,
    folder: TempDirectory,
}

impl Prometheus {
    /// Starts one with default limits, unless `flags` say otherwise.
    pub fn start(flags: &[&str]) -> Self {
        let mut prometheus = Self::spawn(flags);
        let address = prometheus.address;
        let is_ready = || http_get(address, "/-/ready").is_some_and(|(code, _)| code == 200);
        prometheus.process.wait_until(is_ready);
        prometheus
    }

    /// The same, without waiting for it.
    pub fn spawn(flags: &[&str]) -> Self {
        let folder = TempDirectory::new();
        fs::write(folder.path().join("prometheus.yml"), "{}").unwrap();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut command = tool("prometheus");
        command.current_dir(folder.path()).args(flags);
        command.arg(format!("--web.listen-address={address}"));
        // It takes samples up to half a block older than its newest.
        command.args([
            "--web.enable-remote-write-receiver",
            "--storage.tsdb.min-block-duration=100d",
            "--storage.tsdb.max-block-duration=100d",
            "--storage.tsdb.retention.time=100d",
        ]);
        Self {
            url: format!("http://{address}"),
            address,
            pending: Vec::new(),
            process: Process::spawn(&mut command, folder.path().join("log")),
            folder,
        }
    }

    /// Writes a file that lasts as long as the server.
    pub fn file(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Adds a series, which is there after [`Self::flush`]. An empty label is left out.
    pub fn add(&mut self, metric: &str, labels: &[(&str, &str)], samples: &Samples) {
        let mut sorted: BTreeMap<_, _> = labels.iter().copied().collect();
        sorted.insert("__name__", metric);
        sorted.retain(|_, value| !value.is_empty());
        let mut series = Vec::new();
        for (name, value) in sorted {
            let mut label = Vec::new();
            put_field(&mut label, 1, name.as_bytes());
            put_field(&mut label, 2, value.as_bytes());
            put_field(&mut series, 1, &label);
        }
        series.extend_from_slice(&samples.0);
        put_field(&mut self.pending, 1, &series);
        if self.pending.len() > BATCH {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        // Snappy with no compression: the length, and one literal with a length of four bytes.
        let mut body = Vec::new();
        put_varint(&mut body, self.pending.len() as u64);
        body.push(0xfc);
        body.extend(u32::try_from(self.pending.len() - 1).unwrap().to_le_bytes());
        body.append(&mut self.pending);

        let head = format!(
            "POST /api/v1/write HTTP/1.0\r\nContent-Type: application/x-protobuf\r\n\
             Content-Encoding: snappy\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream.write_all(&body).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 204"), "{reply}");
    }
}

/// Samples in protobuf, which many series can share.
pub struct Samples(Vec<u8>);

/// From each sample's second and value, in order.
impl FromIterator<(i64, f64)> for Samples {
    fn from_iter<I: IntoIterator<Item = (i64, f64)>>(samples: I) -> Self {
        let (mut all, mut one) = (Vec::new(), Vec::new());
        for (second, value) in samples {
            one.clear();
            // Field 1 is a double, and field 2 a varint.
            one.push(0x09);
            one.extend_from_slice(&value.to_le_bytes());
            one.push(0x10);
            put_varint(&mut one, u64::try_from(second * 1000).unwrap());
            put_field(&mut all, 2, &one);
        }
        Self(all)
    }
}

fn put_field(message: &mut Vec<u8>, number: u8, contents: &[u8]) {
    message.push(number << 3 | 2);
    put_varint(message, contents.len() as u64);
    message.extend_from_slice(contents);
}

fn put_varint(message: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        message.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    message.push(number.to_le_bytes()[0]);
}
