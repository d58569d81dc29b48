//! The `oidc` auth-provider of a kubeconfig, without refresh.
//!
//! An identity provider may rotate the refresh token at each use. Only kubectl writes the new one
//! to the kubeconfig, so a refresh by any other client would log the user out.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use serde::Deserialize;

/// kubectl refreshes a token that expires within this time. With a larger value, running kubectl
/// would not renew a token that is rejected here.
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// Why the ID token cannot be sent. No message quotes it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the kubeconfig's oidc auth-provider has no id-token")]
    Missing,
    #[error("the kubeconfig's OIDC id-token has expired")]
    Expired,
    #[error(
        "the kubeconfig's OIDC id-token is not a JWT with an exp claim (delete that field first)"
    )]
    Malformed,
}

/// Replaces an `oidc` auth-provider in `user` with its ID token, if that is valid at `now`.
pub fn use_id_token(user: &mut AuthInfo, now: Timestamp) -> Result<(), Error> {
    let Some(mut provider) = user.auth_provider.take_if(|it| it.name == "oidc") else {
        return Ok(());
    };
    // As in kubectl, these take precedence.
    if user.token.is_some() || user.token_file.is_some() {
        return Ok(());
    }
    let token = provider.config.remove("id-token");
    let token = token.filter(|it| !it.is_empty()).ok_or(Error::Missing)?;
    let expiry = parse_expiry(&token).ok_or(Error::Malformed)?;
    if expiry <= (now.as_duration() + EXPIRY_MARGIN).as_secs_f64() {
        return Err(Error::Expired);
    }
    user.token = Some(token.into());
    Ok(())
}

/// The `exp` claim in seconds since the Unix epoch. The API server verifies the signature.
fn parse_expiry(token: &str) -> Option<f64> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    // kube panics on a token that is not a valid header value.
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return None;
    }
    let [_, payload, _] = token.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let payload = BASE64_URL_SAFE_NO_PAD
        .decode(payload.trim_end_matches('='))
        .ok()?;
    Some(serde_json::from_slice::<Claims>(&payload).ok()?.exp)
}
