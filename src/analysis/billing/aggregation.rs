//! Reads a period slice by slice, and keeps only the sums: memory grows with the lines of the bill,
//! and not with the samples.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::{
    grouping::{GroupKey, Grouping},
    hours::{LineTotals, ResourceHours},
    meter::{GRANTED, UsageMeter, UsageReading},
    period::Period,
    prices::Prices,
};
use crate::analysis::{
    error::AnalysisError,
    prometheus::{Prometheus, STEP, TimeRange, seconds_to_hours},
};

/// The most lines of a bill.
const MAX_LINES: usize = 100_000;

/// The most columns of a plot. Two months still get one for each day.
const MAX_COLUMNS: usize = 62;

/// What is to be read, and how it is to be added up.
pub struct BillQuery<'a> {
    pub period: &'a Period,
    pub grouping: &'a Grouping,
    pub prices: Option<&'a Prices>,
    pub has_plots: bool,
}

pub struct AggregatedUsage {
    pub groups: BTreeMap<GroupKey, LineTotals>,
    /// The period, without a gap at its start or its end. Those cannot be estimated.
    pub covered: TimeRange,
    pub gaps: Vec<TimeRange>,
    /// The time in each column of a plot.
    pub columns: Vec<TimeRange>,
    /// The last parent of each tenant, which is empty at the top.
    pub parents: BTreeMap<SmolStr, SmolStr>,
    /// The tenants that had another before.
    pub moved_tenants: BTreeSet<SmolStr>,
}

impl BillQuery<'_> {
    pub async fn aggregate_usage(
        &self,
        prometheus: &Prometheus,
    ) -> Result<AggregatedUsage, AnalysisError> {
        let meter = UsageMeter(prometheus);
        let slices = self.period.split_slices()?;
        let per_column = slices.len().div_ceil(MAX_COLUMNS).max(1);
        let mut aggregated = AggregatedUsage {
            groups: BTreeMap::new(),
            covered: self.period.span,
            gaps: Vec::new(),
            columns: slices.chunks(per_column).filter_map(join_ranges).collect(),
            parents: BTreeMap::new(),
            moved_tenants: BTreeSet::new(),
        };

        let progress = prometheus.start_progress("reading metrics", slices.len());
        for (index, slice) in slices.iter().enumerate() {
            aggregated.add_gaps(meter.fetch_missing_steps(*slice).await?);
            let is_all_gap = aggregated
                .gaps
                .last()
                .is_some_and(|gap| gap.intersect(*slice) == *slice);
            if !is_all_gap {
                self.add_reading(
                    &mut aggregated,
                    &meter.fetch_usage(*slice).await?,
                    1.0,
                    index / per_column,
                )?;
                if matches!(self.grouping, Grouping::Tenant) {
                    aggregated.add_parents(meter.fetch_parents(*slice).await?);
                }
            }
            progress.advance();
        }
        drop(progress);
        if aggregated.groups.is_empty() {
            let when = format!("above 0 {}", self.period.describe(self.period.span));
            return Err(prometheus.missing_metric_error(GRANTED, &when));
        }

        let progress = prometheus.start_progress("estimating gaps", aggregated.gaps.len());
        for gap in aggregated.gaps.clone() {
            if gap.start == self.period.span.start {
                aggregated.covered.start = gap.end;
            } else if gap.end == self.period.span.end {
                aggregated.covered.end = gap.start;
            } else {
                self.estimate_gap(&mut aggregated, gap, &meter.estimate_gap(gap).await?)?;
            }
            progress.advance();
        }
        Ok(aggregated)
    }

    /// Bills each step of a gap as `one_step`.
    fn estimate_gap(
        &self,
        aggregated: &mut AggregatedUsage,
        gap: TimeRange,
        one_step: &UsageReading,
    ) -> Result<(), AnalysisError> {
        for (column, span) in aggregated.columns.clone().into_iter().enumerate() {
            let part = gap.intersect(span);
            if !part.is_empty() {
                self.add_reading(
                    aggregated,
                    one_step,
                    part.hours() / seconds_to_hours(STEP),
                    column,
                )?;
            }
        }
        Ok(())
    }

    fn add_reading(
        &self,
        aggregated: &mut AggregatedUsage,
        reading: &UsageReading,
        times: f64,
        column: usize,
    ) -> Result<(), AnalysisError> {
        let column = self.has_plots.then_some(column);
        for (environment, keys) in reading {
            let group = self.grouping.group_of(environment);
            let sums = aggregated.groups.entry(group).or_default();
            for (key, hours) in keys {
                let has_partner = key.partner().is_some_and(|it| keys.contains_key(&it));
                let price = self
                    .prices
                    .and_then(|prices| prices.get_price(key, has_partner));
                let priced = ResourceHours {
                    cost: price.map(|price| price * hours.granted),
                    ..*hours
                };
                sums.get_or_insert(key).add(&priced.scale_by(times), column);
            }
        }
        if aggregated.groups.len() > MAX_LINES {
            return Err(AnalysisError::new(format!(
                "the bill has more than the limit of {MAX_LINES} lines: bill by tenant, or a \
                 shorter period"
            )));
        }
        Ok(())
    }
}

impl AggregatedUsage {
    fn add_gaps(&mut self, missing_steps: Vec<TimeRange>) {
        for step in missing_steps {
            match self.gaps.last_mut() {
                Some(gap) if gap.end == step.start => gap.end = step.end,
                _ => self.gaps.push(step),
            }
        }
    }

    fn add_parents(&mut self, parents: Vec<(SmolStr, SmolStr)>) {
        for (tenant, parent) in parents {
            let earlier = self.parents.insert(tenant.clone(), parent.clone());
            if earlier.is_some_and(|earlier| earlier != parent) {
                self.moved_tenants.insert(tenant);
            }
        }
    }
}

fn join_ranges(slices: &[TimeRange]) -> Option<TimeRange> {
    Some(TimeRange {
        start: slices.first()?.start,
        end: slices.last()?.end,
    })
}
