//! What is wrong with a client's credentials or proxy, in one sentence.
//!
//! kube's own messages quote a plugin's whole output and a proxy's whole URL, and either can hold a
//! secret.

use std::{error::Error, iter};

use kube::{
    client::{AuthError, RustlsTlsError},
    config::ExecConfig,
};

/// Why a client cannot be made, or cannot send. It has no source, since that is what must not be
/// shown.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

impl Fault {
    pub(super) fn of_settings(error: &kube::Error, plugin: Option<&ExecConfig>) -> Self {
        Self(match error {
            kube::Error::Auth(error) => return Self::of_credentials(error, plugin),
            kube::Error::ProxyProtocolUnsupported { .. } => {
                "a proxy's URL must start with http://, https:// or socks5://".into()
            }
            kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(
                rustls::Error::InvalidCertificate(_),
            )) => "the client certificate is not valid X.509 version 3; if it is version 1, have \
                   it issued again with an extension such as extendedKeyUsage=clientAuth"
                .into(),
            kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
                "the client certificate or its key is not valid PEM".into()
            }
            kube::Error::RustlsTls(error) => error.to_string(),
            kube::Error::InferKubeconfig(error) => error.to_string(),
            other => root_cause(other),
        })
    }

    pub(super) fn of_credentials(error: &AuthError, plugin: Option<&ExecConfig>) -> Self {
        let command = plugin.and_then(|plugin| plugin.command.as_deref());
        let command = command.unwrap_or_default();
        Self(match error {
            AuthError::AuthExecStart(cause) => {
                let hint = plugin.and_then(|plugin| plugin.install_hint.as_deref());
                format!(
                    "cannot run the credential plugin {command:?}: {cause}{}",
                    aside(hint.unwrap_or_default())
                )
            }
            // Its stderr is here only if it was not passed through to the user's.
            AuthError::AuthExecRun { cmd, out } => format!(
                "the credential plugin {cmd:?} failed with {}{}",
                out.status,
                aside(&String::from_utf8_lossy(&out.stderr))
            ),
            AuthError::AuthExecParse(_) | AuthError::ExecPluginFailed => {
                format!("the credential plugin {command:?} printed no ExecCredential with a status")
            }
            AuthError::ReadTokenFile(cause, path) => {
                format!("cannot read the tokenFile {}: {cause}", path.display())
            }
            other => other.to_string(),
        })
    }

    pub(super) fn through_proxy(error: &(dyn Error + 'static), proxy: &str) -> Self {
        Self(format!(
            "{}, by way of the proxy {proxy}",
            root_cause(error)
        ))
    }
}

impl From<Fault> for kube::Error {
    fn from(fault: Fault) -> Self {
        Self::Service(fault.into())
    }
}

/// Another program's words on one line, in brackets, if there are any.
fn aside(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    if words.is_empty() {
        return String::new();
    }
    format!(" ({})", words.join(" "))
}

/// The message of the last error in the chain of sources.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
