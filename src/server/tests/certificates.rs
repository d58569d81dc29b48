//! Certificates and client CAs from files.

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{assert_answer, eventually, exchange, post, start};

const PAIR: &str = "--tls-cert DIR/tls.crt --tls-key DIR/tls.key";

/// A CA, and a certificate from it with its key, all as PEM.
fn issue(name: &str) -> [String; 3] {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["localhost".to_owned()])
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    [ca.pem(), certificate.pem(), key.serialize_pem()]
}

fn write_pair(folder: &Path, certificate: &str, key: &str) {
    fs::write(folder.join("tls.crt"), certificate).unwrap();
    fs::write(folder.join("tls.key"), key).unwrap();
}

#[tokio::test]
async fn files_load_as_people_save_them() {
    let (folder, [ca, certificate, key]) = (tempfile::tempdir().unwrap(), issue("ca"));
    let windows = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let together = format!("Bag Attributes\n{key}\n# the chain\n{certificate}{ca}");
    for (certificate, key) in [
        (windows(&certificate), windows(&key)),
        (together.clone(), together),
    ] {
        write_pair(folder.path(), &certificate, &key);
        start(folder.path(), PAIR)
            .unwrap()
            .connect(&ca, None)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_bad_file_stops_the_start_with_its_name_and_its_fault() {
    let (folder, [_, certificate, key], [.., other_key]) =
        (tempfile::tempdir().unwrap(), issue("a"), issue("b"));
    let fault = |flags| {
        let error = start(folder.path(), flags)
            .err()
            .expect("it does not start");
        error
            .to_string()
            .replace(folder.path().to_str().unwrap(), "DIR")
    };
    assert_eq!(
        fault(PAIR),
        "cannot read DIR/tls.crt: No such file or directory (os error 2)"
    );
    for (certificate, key, why) in [
        (
            &certificate,
            &other_key,
            "the private key does not belong to the first certificate",
        ),
        (&key, &certificate, "found no certificate in PEM form"),
        (
            &certificate,
            &String::new(),
            "found no unencrypted private key in PEM form",
        ),
    ] {
        write_pair(folder.path(), certificate, key);
        assert_eq!(
            fault(PAIR),
            format!("cannot use DIR/tls.crt and DIR/tls.key: {why}")
        );
    }
    assert_eq!(
        fault("--client-ca DIR/tls.key"),
        "cannot use DIR/tls.key: found no certificate in PEM form"
    );
}

#[tokio::test]
async fn a_changed_client_ca_applies_and_a_half_written_pair_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let ([ca, certificate, key], first, second) =
        (issue("server"), issue("first"), issue("second"));
    write_pair(folder.path(), &certificate, &key);
    fs::write(folder.path().join("clients.crt"), &first[0]).unwrap();
    let server = start(
        folder.path(),
        &format!("{PAIR} --client-ca DIR/clients.crt"),
    )
    .unwrap();
    let review = async |client: Option<&[String; 3]>| {
        let mut stream = server
            .connect(&ca, client.map(|pems| pems[1..].concat()).as_deref())
            .await?;
        exchange(&mut stream, &post("/mutate", "")).await
    };
    assert_answer(&review(Some(&first)).await.unwrap(), 200, "Mutate");
    assert!(review(None).await.is_err() && review(Some(&second)).await.is_err());
    assert_answer(
        &server.ops("/metrics").await,
        200,
        r#"allot_rejections_total{reason="handshake"} 2"#,
    );

    write_pair(folder.path(), &second[1], &key);
    // Two changes, so that a whole interval passes in which the pair is read too.
    for (trusted, distrusted) in [(&second, &first), (&first, &second)] {
        fs::write(folder.path().join("clients.crt"), &trusted[0]).unwrap();
        eventually(async || review(Some(trusted)).await.is_ok()).await;
        assert!(review(Some(distrusted)).await.is_err());
    }
}
