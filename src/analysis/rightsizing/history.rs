//! What environments used, and what tenants had given out, over the window.

use std::collections::{HashMap, HashSet};

use smol_str::SmolStr;

use crate::{
    analysis::{
        error::AnalysisError,
        prometheus::{DAY, MetricSubject, Prometheus, STEP, Series, TimeRange, seconds_to_hours},
    },
    kubernetes::ResourceName,
    quantity::Quantity,
};

const USED: &str = "allot_environment_used";

/// The share of the window for which a figure must be known. A peak may hide in the rest.
const MIN_COVERAGE: f64 = 0.9;

/// The metrics of environments, or of tenants.
struct MetricPair {
    /// What it needs.
    demand: &'static str,
    /// What it has.
    supply: &'static str,
    about: MetricSubject,
}

/// A namespace keeps its history when it moves to another tenant.
const OF_ENVIRONMENTS: MetricPair = MetricPair {
    demand: USED,
    supply: "allot_environment_granted",
    about: MetricSubject::Environments,
};

const OF_TENANTS: MetricPair = MetricPair {
    demand: "allot_tenant_allocated",
    supply: "allot_tenant_budget",
    about: MetricSubject::Tenants,
};

/// The past of one key in one environment or tenant.
#[derive(Clone, Copy, Default)]
pub struct UsageStatistics {
    peak: f64,
    sum: f64,
    points: f64,
    least_supply: Option<f64>,
}

impl UsageStatistics {
    /// The highest demand in any sample.
    pub fn peak(&self) -> Quantity {
        to_quantity(self.peak)
    }

    pub fn mean(&self) -> Quantity {
        to_quantity(self.sum / self.points.max(1.0))
    }

    /// The quota or budget that it had all along.
    pub fn least_supply(&self) -> Quantity {
        to_quantity(self.least_supply.unwrap_or_default())
    }

    fn hours(&self) -> f64 {
        self.points * seconds_to_hours(STEP)
    }
}

/// Quotas are exact to a thousandth. A figure that is too large for one is more than any can have.
fn to_quantity(value: f64) -> Quantity {
    format!("{value:.3}").parse().unwrap_or(i64::MAX.into())
}

#[derive(Default)]
pub struct StatisticsByKey(HashMap<(SmolStr, ResourceName), UsageStatistics>);

impl StatisticsByKey {
    pub fn get_statistics(&self, name: &str, key: &ResourceName) -> UsageStatistics {
        let statistics = self.0.get(&(name.into(), key.clone()));
        statistics.copied().unwrap_or_default()
    }

    async fn fetch_day(
        &mut self,
        prometheus: &Prometheus,
        metrics: &MetricPair,
        day: TimeRange,
    ) -> Result<(), AnalysisError> {
        let about = metrics.about;
        let demand = prometheus.format_selector(metrics.demand, &[]);
        let supply = prometheus.format_selector(metrics.supply, &[]);

        let highest = |span: TimeRange| format!("max_over_time({demand}{})", span.format_range());
        let raise_peak = |series: Series| {
            let statistics = self.entry(about, &series);
            statistics.peak = statistics.peak.max(series.value());
        };
        prometheus.query_range(day, highest, raise_peak).await?;

        let lowest = |span: TimeRange| format!("min_over_time({supply}{})", span.format_range());
        let lower_supply = |series: Series| {
            let least = self
                .entry(about, &series)
                .least_supply
                .get_or_insert(series.value());
            *least = least.min(series.value());
        };
        prometheus.query_range(day, lowest, lower_supply).await?;

        let add = |series: Series| self.entry(about, &series).sum += series.value();
        prometheus
            .aggregate_points(day, "sum_over_time", &demand, about, add)
            .await?;
        let count = |series: Series| self.entry(about, &series).points += series.value();
        prometheus
            .aggregate_points(day, "count_over_time", &demand, about, count)
            .await
    }

    fn entry(&mut self, about: MetricSubject, series: &Series) -> &mut UsageStatistics {
        self.0.entry(about.subject(series)).or_default()
    }
}

pub struct UsageHistory {
    window: TimeRange,
    pub environments: StatisticsByKey,
    pub tenants: StatisticsByKey,
    /// The namespaces in which pods were refused, and their tenants at the time.
    pub blocked_namespaces: HashSet<SmolStr>,
    pub blocked_tenants: HashSet<SmolStr>,
    /// The tenants that were suspended, or below one that was.
    pub suspended: HashSet<SmolStr>,
}

impl UsageHistory {
    pub async fn fetch(prometheus: &Prometheus, window: TimeRange) -> Result<Self, AnalysisError> {
        let mut history = Self {
            window,
            environments: StatisticsByKey::default(),
            tenants: StatisticsByKey::default(),
            blocked_namespaces: HashSet::new(),
            blocked_tenants: HashSet::new(),
            suspended: HashSet::new(),
        };
        let ever = |metric| {
            let selector = prometheus.format_selector(metric, &[]);
            move |span: TimeRange| format!("max_over_time({selector}{}) > 0", span.format_range())
        };
        let progress = prometheus.start_progress("reading metrics", window.split_by(DAY).count());
        for day in window.split_by(DAY) {
            history
                .environments
                .fetch_day(prometheus, &OF_ENVIRONMENTS, day)
                .await?;
            history
                .tenants
                .fetch_day(prometheus, &OF_TENANTS, day)
                .await?;
            let note = |series: Series| {
                history.blocked_namespaces.insert(series.labels.namespace);
                history.blocked_tenants.insert(series.labels.tenant);
            };
            prometheus
                .query_range(day, ever("allot_environment_blocked"), note)
                .await?;
            let note = |series: Series| _ = history.suspended.insert(series.labels.tenant);
            prometheus
                .query_range(day, ever("allot_tenant_suspended"), note)
                .await?;
            progress.advance();
        }
        if history
            .environments
            .0
            .values()
            .all(|statistics| statistics.points == 0.0)
        {
            return Err(prometheus.missing_metric_error(USED, "in the window"));
        }
        Ok(history)
    }

    /// Why one of these keys cannot be judged, if one cannot.
    pub fn describe_missing_history<'a>(
        &self,
        statistics: &StatisticsByKey,
        name: &str,
        keys: impl IntoIterator<Item = &'a ResourceName>,
    ) -> Option<String> {
        let needed = self.window.hours() * MIN_COVERAGE;
        let (key, known) = keys
            .into_iter()
            .map(|key| (key, statistics.get_statistics(name, key).hours()))
            .find(|(_, known)| *known < needed)?;
        Some(format!(
            "{key} has {:.1} hours of history, and this window takes {needed:.1}",
            (known * 10.0).floor() / 10.0
        ))
    }
}
