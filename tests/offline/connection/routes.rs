//! The ways that a kubeconfig names a cluster, and the proxies on the way to it.

use serde_json::json;

use super::{
    mock::{Mock, home},
    says_only,
};
use crate::support::{ALLOT, Outcome, TempDirectory};

fn status(folder: &TempDirectory, environment: &[(&str, &str)]) -> Outcome {
    let mut command = folder.command(ALLOT, "status");
    Outcome::of(command.envs(environment.iter().copied()))
}

#[test]
fn a_server_with_no_scheme_is_plain_http_and_gets_no_credentials() {
    let api = Mock::http();
    let user = json!({"token": "hunter2", "as": "alice"});
    for (scheme, path) in [("", ""), ("", "/prefix"), ("http://", "")] {
        let cluster = json!({"server": format!("{scheme}{}{path}", api.address)});
        home(&cluster, &user).allot("status").succeeds();
        let request = api.request();
        assert!(request.starts_with(&format!("GET {path}/api")), "{request}");
        assert!(request.contains("impersonate-user: alice"), "{request}");
        assert!(!request.contains("hunter2"), "{request}");
    }
}

#[test]
fn a_server_that_is_no_url_is_refused() {
    for server in ["", "/path", "https://", "a b", "ftp://127.0.0.1:1"] {
        says_only(
            &home(&json!({"server": server}), &json!({})).allot("status"),
            "the cluster's server must be a URL such as https://HOST:PORT",
        );
    }
    let cluster = json!({"server": "https://me:hunter2@127.0.0.1:1"});
    says_only(
        &home(&cluster, &json!({})).allot("status"),
        "a user and a password in the server's URL are not supported",
    );
}

#[test]
fn a_malformed_kubeconfig_is_not_quoted() {
    let folder = TempDirectory::new();
    folder.write("broken", "users:\n- name: me\n  user: hunter2\n");
    says_only(
        &folder.allot("status --kubeconfig broken"),
        "cannot use the kubeconfig: broken is malformed at line 3",
    );
    says_only(
        &folder.allot("status --kubeconfig absent"),
        "cannot read absent: No such file",
    );
}

#[test]
fn an_empty_current_context_does_not_hide_that_of_a_later_file() {
    let api = Mock::http();
    let folder = home(&api.cluster, &json!({}));
    folder.write("first", "current-context: ''");
    status(&folder, &[("KUBECONFIG", "first:.kube/config")]).succeeds();
    assert!(api.request().starts_with("GET /api"));
}

#[test]
fn an_empty_selector_selects_everything() {
    let api = Mock::http();
    let folder = home(&api.cluster, &json!({}));
    let selected = Outcome::of(folder.command(ALLOT, "status -o json -l").arg(""));
    assert_eq!(
        selected.succeeds(),
        folder.allot("status -o json -l !absent").succeeds()
    );
}

#[test]
fn a_socks_proxy_is_used() {
    let mut api = Mock::https();
    let proxy = Mock::socks_proxy(api.address);
    api.cluster["proxy-url"] = format!("socks5://{}", proxy.address).into();
    status(&home(&api.cluster, &json!({"token": "hunter2"})), &[]).succeeds();
    assert_eq!(proxy.request(), api.address.to_string());
    assert_eq!(api.request().matches("Bearer hunter2\r\n").count(), 1);
}

#[test]
fn an_http_proxy_needs_no_scheme() {
    let api = Mock::https();
    let proxy = Mock::http_proxy(api.address);
    let folder = home(&api.cluster, &json!({}));
    status(&folder, &[("HTTPS_PROXY", &proxy.address.to_string())]).succeeds();
    let request = proxy.request();
    assert!(request.starts_with(&format!("CONNECT {} ", api.address)));
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
    // Bound, so that the port stays ours, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let down = socket.local_addr().unwrap();
    let api = Mock::https();
    let folder = home(&api.cluster, &json!({}));
    let through = |scheme, no_proxy| {
        let proxy = format!("{scheme}://me:hunter2@{down}");
        status(&folder, &[("HTTPS_PROXY", &proxy), ("NO_PROXY", no_proxy)])
    };
    for (scheme, no_proxy, message) in [
        ("http", "", &*format!(", by way of the proxy {down}")),
        ("ftp", "", "must start with http://, https:// or socks5://"),
        ("socks5", "", "needs a user and a password is not supported"),
        ("http", "a,,b", "NO_PROXY must be *, or hosts, addresses"),
    ] {
        says_only(&through(scheme, no_proxy), message);
    }
    through("http", "a.test, 127.0.0.0/8").succeeds();
}
