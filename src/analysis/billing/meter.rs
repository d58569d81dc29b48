//! What Prometheus knows of a span of time: the hours of each environment, the parent of each
//! tenant, and where it has no data.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use smol_str::SmolStr;

use super::{
    hours::ResourceHours,
    prices::{BillingUnit, billed_key},
};
use crate::{
    analysis::{
        error::AnalysisError,
        prometheus::{
            MetricSubject, Prometheus, STEP, Sample, Series, TimeRange, seconds_to_hours,
        },
    },
    kubernetes::ResourceName,
};

pub const GRANTED: &str = "allot_environment_granted";
const BUDGET: &str = "allot_tenant_budget";

/// A namespace, for the time in which one tenant paid for it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BilledEnvironment {
    pub namespace: SmolStr,
    pub tenant: SmolStr,
}

/// The hours of each key that an environment had or used any of.
pub type UsageReading = BTreeMap<BilledEnvironment, BTreeMap<ResourceName, ResourceHours>>;

/// The field of [`ResourceHours`] that a metric adds up to.
type HoursField = fn(&mut ResourceHours) -> &mut f64;

const METRICS: [(&str, HoursField); 3] = [
    (GRANTED, |it| &mut it.granted),
    ("allot_environment_extra", |it| &mut it.extra),
    ("allot_environment_used", |it| &mut it.used),
];

pub struct UsageMeter<'a>(pub &'a Prometheus);

impl UsageMeter<'_> {
    /// The steps in which Allotment was not scraped, in order. A cluster that has tenants and no
    /// environments is no gap.
    pub async fn fetch_missing_steps(
        &self,
        span: TimeRange,
    ) -> Result<Vec<TimeRange>, AnalysisError> {
        let granted = self.0.format_selector(GRANTED, &[]);
        let budgets = self.0.format_selector(BUDGET, &[]);
        let configured = self
            .0
            .format_selector("allot_environments", &[r#"state="Configured""#]);
        let any = format!("(count({granted}) or (count({budgets}) unless count({configured})))");
        let mut found = HashSet::new();
        let note = |series: Series| found.extend(series.samples.iter().map(Sample::time));
        self.0
            .query_range(span, |it| any.clone() + &it.format_subquery(), note)
            .await?;
        let steps = span.split_by(STEP);
        Ok(steps.filter(|step| !found.contains(&step.end)).collect())
    }

    /// Each tenant with each parent that it had, the latest last. No parent is an empty one.
    pub async fn fetch_parents(
        &self,
        span: TimeRange,
    ) -> Result<Vec<(SmolStr, SmolStr)>, AnalysisError> {
        let budgets = self.0.format_selector(BUDGET, &[]);
        let last_seen = |span: TimeRange| {
            let points = span.format_subquery();
            format!("max_over_time((count by (tenant, parent) ({budgets}) * 0 + time()){points})")
        };
        let mut found = Vec::new();
        self.0
            .query_range(span, last_seen, |it| found.push(it))
            .await?;
        found.sort_by(|a, b| a.value().total_cmp(&b.value()));
        let pairs = found
            .into_iter()
            .map(|it| (it.labels.tenant, it.labels.parent));
        Ok(pairs.collect())
    }

    pub async fn fetch_usage(&self, span: TimeRange) -> Result<UsageReading, AnalysisError> {
        let mut reading = UsageReading::new();
        for (metric, field) in METRICS {
            let series = self.0.format_selector(metric, &[]);
            let each = |sum| add_series(&mut reading, field, sum);
            self.0
                .aggregate_points(
                    span,
                    "sum_over_time",
                    &series,
                    MetricSubject::Environments,
                    each,
                )
                .await?;
        }
        let moved = find_moved_namespaces(&reading);
        if !moved.is_empty() {
            reading.retain(|environment, _| !moved.contains(&environment.namespace));
            reading.extend(self.fetch_moved_usage(span, &moved).await?);
        }
        for keys in reading.values_mut() {
            keys.retain(|_, hours| hours.granted > 0.0 || hours.used > 0.0);
            join_devices(keys);
        }
        reading.retain(|_, keys| !keys.is_empty());
        Ok(reading)
    }

    /// Around a move, a point may find a namespace under both tenants: replicas are scraped at
    /// different moments, and a series that was not marked stale lingers. The newer sample decides.
    /// That query is too slow to run for every namespace.
    async fn fetch_moved_usage(
        &self,
        span: TimeRange,
        moved: &BTreeSet<SmolStr>,
    ) -> Result<UsageReading, AnalysisError> {
        let names: Vec<_> = moved.iter().map(SmolStr::as_str).collect();
        let matcher = format!("namespace=~`{}`", names.join("|"));
        let granted = self.0.format_selector(GRANTED, &[&matcher]);
        let payer =
            format!("topk by (namespace) (1, max by (tenant, namespace) (timestamp({granted})))");
        let labels = MetricSubject::Environments.labels();
        let mut reading = UsageReading::new();
        for (metric, field) in METRICS {
            let series = self.0.format_selector(metric, &[&matcher]);
            let paid = format!("max by ({labels}) ({series}) and on (tenant, namespace) {payer}");
            let query =
                |span: TimeRange| format!("sum_over_time(({paid}){})", span.format_subquery());
            self.0
                .query_range(span, query, |sum| add_series(&mut reading, field, sum))
                .await?;
        }
        Ok(reading)
    }

    /// What a gap most likely held in each of its steps: for each namespace, the lower of what it
    /// had just before and just after. The tenant that it had before pays.
    pub async fn estimate_gap(&self, gap: TimeRange) -> Result<UsageReading, AnalysisError> {
        let mut before = self.fetch_usage(TimeRange::step_to(gap.start)).await?;
        let after = self.fetch_usage(TimeRange::step_to(gap.end + STEP)).await?;
        let after: HashMap<_, _> = after
            .into_iter()
            .map(|(environment, keys)| (environment.namespace, keys))
            .collect();
        before.retain(|environment, keys| {
            let Some(later) = after.get(&environment.namespace) else {
                return false;
            };
            *keys = keys
                .iter()
                .filter_map(|(key, hours)| Some((key.clone(), hours.estimate(later.get(key)?))))
                .collect();
            !keys.is_empty()
        });
        Ok(before)
    }
}

/// Adds the sum of a series' points, as hours.
fn add_series(reading: &mut UsageReading, field: HoursField, sum: Series) {
    let key = sum.labels.key();
    let amount = sum.value() * seconds_to_hours(STEP) / BillingUnit::of(&key).size();
    let environment = BilledEnvironment {
        namespace: sum.labels.namespace,
        tenant: sum.labels.tenant,
    };
    let keys = reading.entry(environment).or_default();
    *field(keys.entry(key).or_default()) += amount;
}

/// The namespaces that more than one tenant paid for. A real one's name is safe in a query.
fn find_moved_namespaces(reading: &UsageReading) -> BTreeSet<SmolStr> {
    let is_name = |name: &str| {
        name.chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '-')
    };
    let mut seen = HashSet::new();
    let names = reading.keys().map(|environment| &environment.namespace);
    names
        .filter(|name| !seen.insert(*name) && is_name(name))
        .cloned()
        .collect()
}

/// A device counts once, by its requests if the tenant budgets those.
fn join_devices(keys: &mut BTreeMap<ResourceName, ResourceHours>) {
    let is_second_name = |key: &ResourceName| key.is_limit() && key.is_extended();
    let limits: Vec<_> = keys.extract_if(.., |key, _| is_second_name(key)).collect();
    for (key, hours) in limits {
        keys.entry(billed_key(key)).or_insert(hours);
    }
}
