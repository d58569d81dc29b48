//! The CPU that a review costs a replica, against the least that a webhook in Go could do.

use std::{fs, net::SocketAddr, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Request, header};
use kube::{Client, Config};
use serde_json::Value;

use crate::{
    figure::{Figure, Rounds, number},
    harness::{self, Process, block_on, free_port, repository, wait_until},
    objects::{self, AMPLE},
    report::Report,
    rig::{Rig, Usage},
};

/// What the API server sends for `kubectl apply` of a new namespace with a profile and an ask.
const REVIEW: &str = include_str!("../namespace-review.json");

/// A shared machine's speed drifts from second to second, so within a round the servers take many
/// short turns. The kernel counts CPU in hundredths of a second, and over so many turns its
/// rounding mostly cancels.
const TURNS: usize = 20;
const MUTATIONS_PER_TURN: usize = 1000;
const VALIDATIONS_PER_ROUND: usize = 600;

const CONNECTIONS: usize = 4;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    rig.tenant("payments", AMPLE);
    let webhooks = rig.admin().get("mutatingwebhookconfigurations/allot").ok();
    let ca = BASE64_STANDARD
        .decode(
            webhooks["webhooks"][0]["clientConfig"]["caBundle"]
                .as_str()
                .unwrap(),
        )
        .unwrap();
    let (go, to_go) = start_baseline(&rig);
    let replica = &rig.replicas()[0];
    let to_allot = connect(replica.address, &ca);

    let pod = pod_review(&rig);
    let idle = REVIEW.replacen(r#""kind":"Namespace""#, r#""kind":"Other""#, 1);
    let mutations = [
        (&replica.process, &to_allot, ("/mutate", REVIEW)),
        (&go, &to_go, ("/mutate", REVIEW)),
        (&replica.process, &to_allot, ("/mutate", &idle)),
        (&replica.process, &to_allot, ("/validate", &pod)),
        (&go, &to_go, ("/mutate", &pod)),
    ];

    let [ours, theirs, idle, our_pods, their_pods] = Rounds::of(|_| {
        let mut seconds = [0.0; 5];
        for _ in 0..TURNS {
            for (total, (server, client, review)) in seconds.iter_mut().zip(mutations) {
                *total += cpu_for(server, client, review, MUTATIONS_PER_TURN, CONNECTIONS);
            }
        }
        seconds.map(|seconds| number(TURNS * MUTATIONS_PER_TURN) / seconds)
    });
    // One at a time, so that none shares its ledger write.
    let validate = || {
        cpu_for(
            &replica.process,
            &to_allot,
            ("/validate", REVIEW),
            VALIDATIONS_PER_ROUND,
            1,
        )
    };
    let [validations] = Rounds::of(|_| [number(VALIDATIONS_PER_ROUND) / validate()]);

    let what = "Reviews that work out and write the grant, for each CPU-second / the Go webhook's";
    report.add(Figure::ratio(what, &ours, &theirs, "").at_least(1.0));
    report.add(Figure::ratio(
        "The same for reviews that are only read, and admitted",
        &idle,
        &theirs,
        "",
    ));
    let what = "The same for reviews of a pod that fits its elastic quota";
    report.add(Figure::ratio(what, &our_pods, &their_pods, "").at_least(2.0));
    let what =
        "Validations for each CPU-second, each with its access review, ledger write and log line";
    report.add(Figure::new(what, validations, "", 0));
}

/// The review of a pod as the API server completes it, in an environment with room for all of them.
fn pod_review(rig: &Rig) -> String {
    rig.elastic_tenant("elastic", 1_000 * AMPLE);
    rig.create(&objects::environment(
        "elastic",
        "elastic",
        "limits.cpu=10M,limits.memory=1Pi",
    ));
    rig.wait_for_quotas();
    let pod = wait_until("the pod is admitted", || {
        rig.user.create(objects::pod("elastic", "web")).try_ok()
    });
    let mut review: Value = serde_json::from_str(REVIEW).unwrap();
    review["request"]["kind"]["kind"] = "Pod".into();
    review["request"]["namespace"] = "elastic".into();
    review["request"]["object"] = pod;
    review.to_string()
}

/// The seconds of CPU that the server takes for so many reviews.
fn cpu_for(
    server: &Process,
    client: &Client,
    (route, review): (&str, &str),
    reviews: usize,
    connections: usize,
) -> f64 {
    let send = || async {
        for _ in 0..reviews / connections {
            let request = Request::post(format!("{route}?timeout=10s"))
                .header(header::CONTENT_TYPE, "application/json");
            let answer = client
                .request_text(request.body(review.into()).unwrap())
                .await
                .unwrap();
            let complete = route == "/validate" || review != REVIEW || answer.contains("JSONPatch");
            assert!(complete && answer.contains(r#""allowed":true"#), "{answer}");
        }
    };
    let before = Usage::of(server).cpu;
    block_on(futures::future::join_all((0..connections).map(|_| send())));
    Usage::of(server).cpu - before
}

fn start_baseline(rig: &Rig) -> (Process, Client) {
    let [program, certificate, key] =
        ["baseline", "baseline.crt", "baseline.key"].map(|name| rig.folder().join(name));
    let source = repository("benches/baseline/main.go");
    harness::run(
        Command::new("go")
            .env("CGO_ENABLED", "0")
            .args(["build", "-o"])
            .args([&program, &source]),
        "",
    )
    .ok();
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&certificate, serving.cert.pem()).unwrap();
    fs::write(&key, serving.signing_key.serialize_pem()).unwrap();

    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let mut command = Command::new(program);
    let mut process = Process::spawn(
        command.arg(address.to_string()).args([certificate, key]),
        rig.log_file("baseline"),
    );
    process.wait_until(|| std::net::TcpStream::connect(address).is_ok());
    (process, connect(address, serving.cert.pem().as_bytes()))
}

/// A client that speaks HTTP/1.1, and keeps its connections open.
fn connect(address: SocketAddr, ca: &[u8]) -> Client {
    let mut config = Config::new(format!("https://{address}").parse().unwrap());
    config.root_cert = Some(vec![pem::parse(ca).unwrap().into_contents()]);
    block_on(async { Client::try_from(config).unwrap() })
}
