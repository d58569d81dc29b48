//! The `oidc` auth-provider: the ID token is sent while it is valid, and is never refreshed.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    mock::{Mock, home},
    says_only,
};

fn encode_jwt(claims: &Value) -> String {
    let payload = BASE64_URL_SAFE_NO_PAD.encode(claims.to_string());
    format!("e30.{payload}.hunter2")
}

fn create_id_token(lifetime_seconds: i64) -> String {
    encode_jwt(&json!({"exp": Timestamp::now().as_second() + lifetime_seconds}))
}

/// A user that has every field which a refresh at `issuer` needs.
fn create_user(issuer: &Mock, id_token: &str) -> Value {
    json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer.cluster["server"], "client-id": "kubectl",
        "client-secret": "hunter2", "refresh-token": "hunter2", "id-token": id_token,
    }}})
}

#[test]
fn a_valid_id_token_is_sent() {
    let (api, issuer) = (Mock::https(), Mock::http());
    for token in [create_id_token(3600), encode_jwt(&json!({"exp": 1e11}))] {
        let user = create_user(&issuer, &token);
        home(&api.cluster, &user).allot("status").succeeds();
        assert!(api.request().contains(&format!("Bearer {token}\r\n")));
    }
    assert_eq!(issuer.count_requests(), 0);
}

#[test]
fn an_unusable_id_token_is_not_refreshed_and_the_error_names_a_command() {
    let (api, issuer) = (Mock::https(), Mock::http());
    for (token, cause) in [
        (create_id_token(-3600), "id-token has expired"),
        (create_id_token(5), "id-token has expired"),
        (String::new(), "has no id-token"),
        ("hunter2".to_owned(), "is not a JWT"),
        (encode_jwt(&json!({})), "is not a JWT"),
        (create_id_token(3600) + "\n", "is not a JWT"),
    ] {
        let outcome = home(&api.cluster, &create_user(&issuer, &token)).allot("status");
        says_only(&outcome, cause);
        says_only(&outcome, "run `kubectl auth whoami`");
    }
    let directory = home(&api.cluster, &create_user(&issuer, &create_id_token(-1)));
    says_only(
        &directory.allot("status --kubeconfig .kube/config --context one --user me"),
        "run `kubectl auth whoami --kubeconfig=.kube/config --context=one --user=me`",
    );
    assert_eq!((api.count_requests(), issuer.count_requests()), (0, 0));
}

#[test]
fn a_static_token_takes_precedence_over_the_provider() {
    let (api, issuer) = (Mock::https(), Mock::http());
    let mut user = create_user(&issuer, &create_id_token(-3600));
    user["token"] = "static".into();
    home(&api.cluster, &user).allot("status").succeeds();
    assert!(api.request().contains("Bearer static\r\n"));
    assert_eq!(issuer.count_requests(), 0);
}
