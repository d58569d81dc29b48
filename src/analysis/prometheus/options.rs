//! The URL and the credentials of a Prometheus, and the client that follows from them.

use std::path::{Path, PathBuf};

use hyper::Uri;
use reqwest::{Certificate, Client, redirect::Policy};

use super::TIMEOUT;
use crate::{
    analysis::{error::AnalysisError, progress::StartProgress},
    cluster::root_cause,
    manifest::read_small_file,
};

pub struct PrometheusOptions {
    pub url: String,
    /// A file that holds a bearer token.
    pub token_file: Option<PathBuf>,
    /// The PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// PromQL label matchers that every query gets.
    pub matchers: Vec<String>,
    pub start_progress: StartProgress,
}

impl PrometheusOptions {
    /// No message repeats a wrong URL, since that may hold a password.
    pub(super) fn parse_url(&self) -> Result<Uri, AnalysisError> {
        let wrong = |cause| AnalysisError::invalid_input(format!("--prometheus {cause}"));
        let text = self.url.trim();
        let url = text.parse::<Uri>().ok();
        let Some(url) = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https"))) else {
            return Err(wrong("must be a URL such as http://localhost:9090"));
        };
        if url.authority().is_some_and(|it| it.as_str().contains('@')) {
            return Err(wrong(
                "cannot hold a user or a password: pass a token with --prometheus-token-file",
            ));
        }
        if text.contains(['?', '#']) {
            return Err(wrong("must end before any ? or #"));
        }
        Ok(url)
    }

    pub(super) fn read_token(&self) -> Result<Option<String>, AnalysisError> {
        let Some(path) = &self.token_file else {
            return Ok(None);
        };
        // The path goes unsaid: it is easy to pass the token itself in its place.
        let text = read_small_file(path).map_err(|cause| {
            AnalysisError::new(format!("cannot read the --prometheus-token-file: {cause}"))
        })?;
        let token = text.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(AnalysisError::new(
                "the --prometheus-token-file must hold the token and nothing else",
            ));
        }
        Ok(Some(token.to_owned()))
    }

    /// A client that uses no proxy, and follows no redirect, which would take the token along.
    pub(super) fn build_client(&self, url: &Uri) -> Result<Client, AnalysisError> {
        // reqwest takes the process's provider. An error means that it is installed already.
        #[expect(deprecated, reason = "ring is the one provider that is built")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder().no_proxy().redirect(Policy::none());
        let builder = match (&self.ca_file, url.scheme_str() == Some("http")) {
            (Some(_), true) => {
                return Err(AnalysisError::invalid_input(
                    "--prometheus-ca needs an https URL",
                ));
            }
            (Some(path), false) => builder.tls_certs_only(read_certificates(path)?),
            // Plain HTTP works on a system that has no CAs.
            (None, true) => builder.tls_certs_only([]),
            (None, false) => builder,
        };
        builder.timeout(TIMEOUT).build().map_err(|error| {
            AnalysisError::new(format!("cannot set up TLS: {}", root_cause(&error)))
        })
    }
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>, AnalysisError> {
    let unusable = |cause| AnalysisError::new(format!("cannot use {}: {cause}", path.display()));
    let text = read_small_file(path).map_err(|cause| unusable(cause.to_string()))?;
    let certificates = Certificate::from_pem_bundle(text.as_bytes())
        .map_err(|error| unusable(format!("it is not PEM: {}", root_cause(&error))))?;
    if certificates.is_empty() {
        return Err(unusable("it holds no PEM certificate".to_owned()));
    }
    Ok(certificates)
}
