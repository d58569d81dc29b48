//! The flags that name a Prometheus.

use std::path::PathBuf;

use super::{error::CommandError, output};
use crate::analysis::prometheus::{Prometheus, PrometheusOptions};

/// Which Prometheus to ask, and as whom.
#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusArgs {
    /// The Prometheus that scrapes Allotment, such as http://localhost:9090
    #[arg(
        long,
        value_name = "URL",
        env = "ALLOT_PROMETHEUS",
        hide_env_values = true
    )]
    prometheus: String,
    /// A file that holds a bearer token for it
    #[arg(long, value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// The PEM certificates to trust for it, instead of the system's
    #[arg(long, value_name = "FILE")]
    prometheus_ca: Option<PathBuf>,
    /// Read only series with this label, where it holds several clusters; may be repeated
    #[arg(long, value_name = "LABEL=VALUE", value_parser = matcher)]
    prometheus_label: Vec<String>,
}

impl PrometheusArgs {
    /// Checks the flags, and sends no request.
    pub fn connect(&self) -> Result<Prometheus, CommandError> {
        Ok(Prometheus::new(&PrometheusOptions {
            url: self.prometheus.clone(),
            token_file: self.prometheus_token_file.clone(),
            ca_file: self.prometheus_ca.clone(),
            matchers: self.prometheus_label.clone(),
            start_progress: output::start_progress,
        })?)
    }
}

/// `LABEL=VALUE` as PromQL, whose strings have all of JSON's escapes that this needs.
fn matcher(word: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        label.starts_with(|first: char| first.is_ascii_alphabetic())
            && label
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    match word.split_once('=') {
        Some((label, value)) if is_label(label) => {
            Ok(format!("{label}={}", serde_json::Value::from(value)))
        }
        _ => Err("write a label and its value, such as cluster=production"),
    }
}
