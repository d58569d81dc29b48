//! With no cluster to be had, each command says so in one sentence.

mod credentials;
mod mock;
mod oidc;
mod routes;

use std::net::{SocketAddr, TcpListener};

use crate::support::{ALLOT, Outcome, TempDirectory};

const COMMANDS: [&str; 6] = [
    "set tenant a b pods=1",
    "move pods=1 --from a --to b",
    "status",
    "adopt a --tenant t",
    "wait tenant a",
    "report --output page.html",
];

fn with_cluster_at(address: SocketAddr) -> TempDirectory {
    let folder = TempDirectory::new();
    let kubeconfig = format!(
        "current-context: staging
contexts: [{{name: staging, context: {{cluster: one, user: me}}}}]
clusters: [{{name: one, cluster: {{server: 'http://{address}'}}}}]
users: [{{name: me, user: {{}}}}]"
    );
    folder.write(".kube/config", kubeconfig);
    folder
}

/// Nor does it say `hunter2`, which is every secret in these tests.
#[track_caller]
fn says_only(outcome: &Outcome, start: &str) {
    outcome.fails(1, start);
    assert!(!outcome.stderr.contains("hunter2"), "{outcome:#?}");
    assert_eq!(
        (&*outcome.stdout, outcome.stderr.lines().count()),
        ("", 1),
        "{outcome:#?}"
    );
}

#[test]
fn there_is_no_kubeconfig() {
    for command in COMMANDS {
        says_only(
            &TempDirectory::new().allot(command),
            "error: no cluster is configured: set KUBECONFIG, or pass --kubeconfig",
        );
    }
}

#[test]
fn the_cluster_is_down() {
    // Bound, so that the port stays ours, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let folder = with_cluster_at(address);
    let message =
        format!("error: cannot reach the cluster at http://{address}: Connection refused");
    for command in COMMANDS {
        says_only(&folder.allot(command), &message);
    }
    says_only(
        &Outcome::of(
            folder
                .command(ALLOT, "status")
                .env("KUBECONFIG", "absent:.kube/config"),
        ),
        &message,
    );
    says_only(
        &folder.allot("--context stagign status"),
        "no context \"stagign\"; did you mean \"staging\"?",
    );
}

#[test]
fn the_cluster_never_answers() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let outcome =
        with_cluster_at(listener.local_addr().unwrap()).allot("status --request-timeout 50ms");
    says_only(&outcome, "did not answer within 50ms");
}

#[test]
fn the_api_server_may_have_an_ipv6_address() {
    let api = mock::Mock::https_on("::1");
    let user = serde_json::json!({"token": "hunter2"});
    mock::home(&api.cluster, &user).allot("status").succeeds();
    assert!(api.request().contains(&format!("{}\r\n", api.address)));
}
