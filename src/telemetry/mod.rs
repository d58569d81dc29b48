//! Logs and metrics.

mod metrics;

pub use metrics::{Metrics, Scope};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// Writes this process's logs to standard error, one JSON object to a line, with the fields of the
/// enclosing span.
///
/// `level` applies to Allotment alone: below a warning, libraries would log each request and its
/// headers.
pub fn init_logs(level: Level) {
    let targets = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(targets)
        .with(lines)
        .init();
}
