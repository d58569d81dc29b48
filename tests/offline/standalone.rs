//! `allot serve --standalone`, over HTTPS.

mod readable;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    sync::Arc,
};

use allotment::server::provider;
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::{Value, json};

use crate::support::TempDirectory;

fn manifests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("manifests")
        .join(path)
}

/// A server on the examples, killed when dropped.
struct Server {
    process: Child,
    address: String,
    folder: TempDirectory,
}

impl Server {
    fn start() -> Self {
        let folder = TempDirectory::new();
        let flags =
            "serve --listen 127.0.0.1:0 --ops-listen 127.0.0.1:0 --log-level error --standalone";
        let mut command = folder.command(env!("CARGO_BIN_EXE_allot"), flags);
        let process = command
            .arg(manifests("examples"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut server, mut line) = (
            Self {
                process,
                address: String::new(),
                folder,
            },
            String::new(),
        );
        BufReader::new(server.process.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        server.address = line
            .split_once("https://")
            .and_then(|(_, rest)| rest.split_once(','))
            .expect(&line)
            .0
            .into();
        server
    }

    fn post(&self, route: &str, body: &str) -> (u16, String) {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(self.folder.path().join("certs/ca.crt")).unwrap())
            .unwrap();
        let config = Arc::new(
            ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        );
        let connection = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
        let mut stream = StreamOwned::new(connection, TcpStream::connect(&self.address).unwrap());
        let head = format!(
            "POST /{route} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        write!(stream, "{head}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            body.to_owned(),
        )
    }

    /// The `response` to a review.
    fn review(&self, route: &str, review: &Value) -> Value {
        let (code, body) = self.post(route, &review.to_string());
        assert_eq!(code, 200, "{body}");
        let response = serde_json::from_str::<Value>(&body).unwrap()["response"].take();
        assert_eq!(response["uid"], review["request"]["uid"]);
        response
    }

    /// The `response` to a mutation, whose patch is applied to the review's object as the API
    /// server would.
    fn mutate(&self, review: &mut Value) -> Value {
        let response = self.review("mutate", review);
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch =
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
        }
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn sample(name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(manifests(&format!("reviews/{name}.json"))).unwrap())
        .unwrap()
}

#[track_caller]
fn assert_refused(response: &Value, code: u16, words: &str) {
    let status = &response["status"];
    let has_words = status["message"]
        .as_str()
        .is_some_and(|message| message.contains(words));
    assert_eq!(
        response["auditAnnotations"]["verdict"],
        if code == 422 { "invalid" } else { "refused" }
    );
    assert!(
        response["allowed"] == false && status["code"] == code && has_words,
        "{response}"
    );
}

#[test]
fn the_sample_reviews_pass_and_fail_as_their_names_say() {
    let server = Server::start();
    for name in ["namespace-fits", "tenant-raised"] {
        assert_eq!(
            server.review("validate", &sample(name))["allowed"],
            true,
            "{name}"
        );
    }
    for (name, code, words) in [
        (
            "namespace-over-budget",
            403,
            "limits.cpu needs 12 more, 11 left of 32",
        ),
        ("namespace-over-max", 403, "max"),
        ("namespace-request-above-limit", 422, "defaultRequest"),
        ("namespace-bad-amount", 422, "8GB"),
        (
            "tenant-cut-below-allocated",
            403,
            "limits.cpu would be 16, and 21 is allocated",
        ),
    ] {
        assert_refused(&server.review("validate", &sample(name)), code, words);
    }
}

#[test]
fn mutation_adds_the_grant_and_the_pending_label_to_a_namespace_with_no_annotations() {
    let mut review = sample("namespace-fits");
    review["request"]["object"]["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("annotations");
    let response = Server::start().mutate(&mut review);
    assert!(
        response["auditAnnotations"]["quota"]
            .as_str()
            .unwrap()
            .contains("limits.cpu=2,limits.memory=4Gi")
    );

    let namespace = &review["request"]["object"];
    assert_eq!(namespace["metadata"]["labels"]["allot.dev/pending"], "new");
    let grant: Value = serde_json::from_str(
        namespace["metadata"]["annotations"]["allot.dev/grant"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        grant["limitRange"][0]["default"],
        json!({"cpu": "500m", "memory": "1Gi"})
    );
}

/// The API server calls again if a later webhook changed anything.
#[test]
fn a_second_mutation_changes_the_grant_only_if_the_ask_changed() {
    let (server, mut review) = (Server::start(), sample("namespace-fits"));
    let mutate = |review: &mut Value| {
        server.mutate(review).get("patch")?;
        let grant = review["request"]["object"]["metadata"]["annotations"]["allot.dev/grant"]
            .as_str()
            .unwrap();
        Some(serde_json::from_str::<Value>(grant).unwrap()["quota"]["limits.cpu"].take())
    };
    assert_eq!(
        [mutate(&mut review), mutate(&mut review)],
        [Some(json!("4")), None]
    );
    review["request"]["object"]["metadata"]["annotations"]["allot.dev/quota"] =
        "limits.cpu=1".into();
    assert_eq!(
        [mutate(&mut review), mutate(&mut review)],
        [Some(json!("1")), None]
    );
}

/// The Tenant may be created before validation, which then admits the move.
#[test]
fn a_running_environment_keeps_its_grant_when_its_new_tenant_gives_none() {
    let (server, grant) = (
        Server::start(),
        json!(r#"{"quota":{"limits.cpu":"2"},"limitRange":[]}"#),
    );
    let grant_after_moving = |pending: Option<&str>| {
        let mut review = sample("namespace-fits");
        let request = &mut review["request"];
        request["object"]["metadata"]["annotations"]["allot.dev/grant"] = grant.clone();
        request["object"]["metadata"]["labels"]["allot.dev/pending"] = json!(pending);
        (request["operation"], request["oldObject"]) = ("UPDATE".into(), request["object"].clone());
        request["object"]["metadata"]["labels"]["allot.dev/tenant"] = "not-yet".into();

        assert_eq!(server.mutate(&mut review)["allowed"], true);
        review["request"]["object"]["metadata"]["annotations"]["allot.dev/grant"].take()
    };
    assert_eq!(
        [grant_after_moving(None), grant_after_moving(Some("new"))],
        [grant, Value::Null]
    );
}

#[test]
fn what_it_admits_counts_as_stored() {
    let server = Server::start();
    let request = |name: &str, operation: &str| {
        let mut review = sample("namespace-fits");
        let request = &mut review["request"];
        (request["dryRun"], request["operation"]) = (false.into(), operation.into());
        request["object"]["metadata"]["name"] = name.into();
        request["oldObject"] = request["object"].clone();
        server.review("validate", &review)
    };
    assert_eq!(
        [
            &request("a", "CREATE")["allowed"],
            &request("b", "CREATE")["allowed"]
        ],
        [true, true]
    );
    assert_refused(
        &request("c", "CREATE"),
        403,
        "limits.cpu needs 4 more, 3 left of 32",
    );
    assert_eq!(
        [
            &request("a", "DELETE")["allowed"],
            &request("c", "CREATE")["allowed"]
        ],
        [true, true]
    );
}

#[test]
fn a_malformed_review_gets_400_and_a_malformed_object_a_refusal() {
    let server = Server::start();
    for body in [
        "",
        "{}",
        "[1",
        r#"{"apiVersion": "admission.k8s.io/v1", "request": {"uid": 1}}"#,
    ] {
        let (code, message) = server.post("validate", body);
        assert!(
            code == 400 && message.contains("is not an admission.k8s.io/v1 AdmissionReview"),
            "{code} {message}"
        );
    }
    for (pointer, value, words) in [
        ("/object", json!(null), "the review has none"),
        ("/object/metadata/labels", json!(7), "invalid type"),
        (
            "/object/metadata/name",
            json!("a 1 1\nb"),
            "it is not a namespace's name",
        ),
        (
            "/object/metadata/labels/allot.dev~1tenant",
            json!("../secrets"),
            "cannot be the name of a Tenant",
        ),
    ] {
        let mut review = sample("namespace-fits");
        *review["request"].pointer_mut(pointer).unwrap() = value;
        assert_refused(&server.review("validate", &review), 422, words);
    }
}

#[test]
fn it_does_not_start_on_objects_that_a_cluster_would_refuse_or_off_loopback() {
    let folder = TempDirectory::new();
    folder.write(
        "all.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {allot.dev/tenant: t}, annotations: {allot.dev/quota: limits.cpu=2}}}\n\
         ---\n{apiVersion: allot.dev/v1, kind: Tenant, metadata: {name: t}, spec: {budget: {limits.cpu: 1}}}\n",
    );
    folder
        .allot("serve --standalone all.yaml")
        .fails(1, "all.yaml:1: tenant \"t\" has too little left");
    folder.allot("serve --standalone absent").fails(1, "absent");
    folder
        .allot("serve --standalone all.yaml --listen 0.0.0.0:0")
        .fails(2, "--listen must be a loopback address");
}

#[test]
fn workloads_and_users_own_quotas_and_limit_ranges_are_reviewed() {
    let server = Server::start();
    for (name, warning) in [
        ("deployment-fits", None),
        (
            "deployment-too-many-replicas",
            Some("3 of 5 replicas would fit"),
        ),
        (
            "deployment-request-above-default-limit",
            Some("a cpu request of 700m, above its cpu limit of 250m"),
        ),
        ("resourcequota-tightens", None),
    ] {
        let response = server.review("validate", &sample(name));
        let warned = response["warnings"][0].as_str();
        let as_expected = warning.map_or(warned.is_none(), |words| {
            warned.is_some_and(|text| text.contains(words))
        });
        assert!(
            response["allowed"] == true && as_expected,
            "{name}: {response}"
        );
    }
    for (name, code, words) in [
        (
            "resourcequota-past-budget",
            403,
            "limits.cpu is 40, and at most 14 could be had (3 granted, 11 left)",
        ),
        (
            "limitrange-request-above-default-limit",
            422,
            "defaultRequest cpu=600m is above Container default cpu=500m",
        ),
    ] {
        assert_refused(&server.review("validate", &sample(name)), code, words);
    }
}

#[test]
fn an_object_with_too_many_values_is_not_built() {
    let server = Server::start();
    let swollen = |name: &str, bulk: Value| {
        let mut review = sample(name);
        review["request"]["object"]["metadata"]["bulk"] = bulk;
        server.review("validate", &review)
    };
    let status = &swollen("tenant-raised", vec![0; 30_000].into())["status"];
    assert!(
        status["code"] == 403
            && status["message"]
                .as_str()
                .unwrap()
                .contains("it has more than 30000 values"),
        "{status}"
    );
    assert_eq!(
        swollen("tenant-raised", r#"\",{["#.repeat(30_000).into())["allowed"],
        true
    );
    let workload = swollen("deployment-fits", vec![0; 30_000].into());
    assert!(
        workload["warnings"][0]
            .as_str()
            .unwrap()
            .ends_with("was not checked: it has more than 30000 values")
    );
}

#[test]
fn a_pod_in_an_elastic_environment_is_warned_only_past_the_ceiling() {
    let server = Server::start();
    let warnings = |cpus: u32| {
        let limits = json!({"cpu": cpus, "memory": "1Gi"});
        let container = json!({"name": "c", "resources": {"limits": limits, "requests": limits}});
        let request = json!({
            "uid": "1", "kind": {"group": "", "kind": "Pod"}, "operation": "CREATE",
            "namespace": "storefront-pr-101",
            "object": {"metadata": {"name": "p"}, "spec": {"containers": [container]}},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "request": request});
        let mut response = server.review("validate", &review);
        assert_eq!(response["allowed"], true, "{response}");
        response["warnings"].take()
    };
    let past = warnings(7).to_string();
    assert!(past.contains("max is limits.cpu=6"), "{past}");
    assert_eq!(warnings(6), Value::Null);
}
