//! A Prometheus that serves HTTPS with a certificate of its own.

use std::fs;

use super::{backfill::Prometheus, usage};
use crate::harness::{TempDirectory, wait_until};

#[test]
fn only_the_given_ca_makes_a_private_certificate_trusted() {
    let folder = TempDirectory::new();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let certificate = write("ours.pem", &ours.cert.pem());
    let key = write("key.pem", &ours.signing_key.serialize_pem());
    let settings = format!("tls_server_config: {{cert_file: {certificate}, key_file: {key}}}");
    let flag = format!("--web.config.file={}", write("web.yml", &settings));
    let prometheus = Prometheus::spawn(&[&flag]);

    let url = format!("https://{}", prometheus.address);
    let with_ca = |path: &str| usage(&url, &format!("--month 2025-03 --prometheus-ca {path}"));
    wait_until("it answers that it has no data", || {
        let stderr = with_ca(&certificate).stderr;
        if stderr.contains("has no allot_environment_granted") {
            Ok(())
        } else {
            Err(stderr)
        }
    });
    with_ca(&write("other.pem", &other.cert.pem())).fails("invalid peer certificate");
    with_ca(&key).fails("it holds no PEM certificate");
}
