//! The Prometheus metrics. Every label here is a `&'static str`, so no caller can make the series
//! grow without bound.

use std::{fmt, time::Duration};

use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Registry, Unit},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// From a review decided in memory to one that ran into the webhooks' timeout.
const LATENCY_BUCKETS: [f64; 12] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0,
];

/// Whom a metric describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// This process. Such metrics add up over replicas.
    Replica,
    /// The cluster. Every replica reports the same figures, so they must be collected once.
    Cluster,
}

/// All that one replica measures.
#[derive(Debug)]
pub struct Metrics {
    replica: Registry,
    cluster: RwLock<Registry>,
    reviews: Family<Labels<3>, Counter>,
    latency: Family<Labels<2>, Histogram, fn() -> Histogram>,
    ledger_writes: Family<Labels<3>, Counter>,
    requeues: Family<Labels<2>, Counter>,
    resizes: Family<Labels<1>, Counter>,
    rejections: Family<Labels<1>, Counter>,
    certificate_expiry: Family<Labels<1>, Gauge>,
    ready: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            replica: Registry::with_prefix("allot"),
            cluster: RwLock::new(Registry::with_prefix("allot")),
            reviews: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS)),
            ledger_writes: Family::default(),
            requeues: Family::default(),
            resizes: Family::default(),
            rejections: Family::default(),
            certificate_expiry: Family::default(),
            ready: Gauge::default(),
        };
        let registry = &mut metrics.replica;
        registry.register(
            "build",
            "The running version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        registry.register(
            "ready",
            "1 while this replica can answer reviews",
            metrics.ready.clone(),
        );
        registry.register(
            "reviews",
            "Admission reviews answered",
            metrics.reviews.clone(),
        );
        registry.register_with_unit(
            "review_duration",
            "Time to a verdict",
            Unit::Seconds,
            metrics.latency.clone(),
        );
        registry.register(
            "ledger_writes",
            "Attempts to write an account",
            metrics.ledger_writes.clone(),
        );
        registry.register(
            "requeues",
            "Steps that must be repeated",
            metrics.requeues.clone(),
        );
        registry.register(
            "resizes",
            "Changes of elastic quotas",
            metrics.resizes.clone(),
        );
        registry.register(
            "rejections",
            "Requests and connections that got no review",
            metrics.rejections.clone(),
        );
        registry.register_with_unit(
            "certificate_expiry_timestamp",
            "When a certificate in use expires",
            Unit::Seconds,
            metrics.certificate_expiry.clone(),
        );
        metrics
    }
}

impl Metrics {
    /// Counts and times one answered review.
    pub fn record_review(
        &self,
        kind: &'static str,
        phase: &'static str,
        verdict: &'static str,
        elapsed: Duration,
    ) {
        self.reviews
            .get_or_create(&[("kind", kind), ("phase", phase), ("verdict", verdict)])
            .inc();
        self.latency
            .get_or_create(&[("kind", kind), ("phase", phase)])
            .observe(elapsed.as_secs_f64());
    }

    /// Counts one attempt to write an account. `outcome` is `written`, `conflict` or `failed`.
    pub fn count_ledger_write(
        &self,
        account: &'static str,
        step: &'static str,
        outcome: &'static str,
    ) {
        self.ledger_writes
            .get_or_create(&[("account", account), ("step", step), ("outcome", outcome)])
            .inc();
    }

    /// Counts one step of `task` that must be repeated.
    pub fn count_requeue(&self, task: &'static str, reason: &'static str) {
        self.requeues
            .get_or_create(&[("task", task), ("reason", reason)])
            .inc();
    }

    /// Counts one change of an elastic quota. `direction` is `up` or `down`.
    pub fn count_resize(&self, direction: &'static str) {
        self.resizes
            .get_or_create(&[("direction", direction)])
            .inc();
    }

    /// Counts a request or a connection that was turned away before any review.
    pub fn count_rejection(&self, reason: &'static str) {
        self.rejections.get_or_create(&[("reason", reason)]).inc();
    }

    /// Records when the `serving` or the `ca` certificate expires, in seconds since the Unix epoch.
    pub fn set_certificate_expiry(&self, certificate: &'static str, at: i64) {
        self.certificate_expiry
            .get_or_create(&[("certificate", certificate)])
            .set(at);
    }

    /// Records what `/readyz` says.
    pub fn set_ready(&self, ready: bool) {
        self.ready.set(ready.into());
    }

    /// Adds metrics of [`Scope::Cluster`], which are worked out at each scrape.
    pub fn collect(&self, collector: impl Collector) {
        self.cluster.write().register_collector(Box::new(collector));
    }

    /// Writes the metrics of one scope, or of both, in the OpenMetrics text format.
    pub fn encode(&self, scope: Option<Scope>, out: &mut impl fmt::Write) -> fmt::Result {
        if scope != Some(Scope::Cluster) {
            text::encode_registry(out, &self.replica)?;
        }
        if scope != Some(Scope::Replica) {
            text::encode_registry(out, &self.cluster.read())?;
        }
        text::encode_eof(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_is_counted_and_timed_in_the_replicas_scope_alone() {
        let metrics = Metrics::default();
        metrics.record_review("Namespace", "validate", "refused", Duration::from_millis(3));
        let (mut replica, mut cluster) = (String::new(), String::new());
        metrics.encode(Some(Scope::Replica), &mut replica).unwrap();
        metrics.encode(Some(Scope::Cluster), &mut cluster).unwrap();

        assert!(replica.contains(
            r#"allot_reviews_total{kind="Namespace",phase="validate",verdict="refused"} 1"#
        ));
        assert!(replica.contains(
            r#"allot_review_duration_seconds_sum{kind="Namespace",phase="validate"} 0.003"#
        ));
        assert_eq!(cluster, "# EOF\n");
    }
}
