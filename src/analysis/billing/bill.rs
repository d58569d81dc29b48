//! The finished bill, which every format prints: lines in order, subtotals, and what a reader must
//! know about them.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{
    aggregation::AggregatedUsage,
    grouping::{GroupBy, GroupKey},
    hours::{LineTotals, format_grouped},
    period::Period,
    prices::Prices,
};
use crate::analysis::{overview::Ancestry, prometheus::TimeRange};

/// How many gaps or moves get a sentence of their own.
const MAX_NAMED: usize = 5;

pub struct Bill {
    pub period: Period,
    /// The part of the period that the figures are for.
    pub covered: TimeRange,
    pub gaps: Vec<TimeRange>,
    pub columns: Vec<TimeRange>,
    pub by: GroupBy,
    /// `None` without prices.
    pub currency: Option<String>,
    pub lines: Vec<BillLine>,
    pub total: LineTotals,
    moved_tenants: Vec<SmolStr>,
}

#[derive(Default)]
pub struct BillLine {
    pub name: SmolStr,
    /// The tenant of a namespace, or the parent of a tenant.
    pub parent: Option<SmolStr>,
    pub depth: usize,
    /// What is billed on this line alone. These add up to the total.
    pub own: LineTotals,
    /// That and all below it, for a tenant with children.
    pub subtotal: Option<LineTotals>,
}

/// A line as people see it. A tenant with children has one for its subtotal, and one for its own.
pub struct BillRow<'a> {
    pub name: &'a str,
    pub tenant: &'a str,
    pub depth: usize,
    pub is_sum: bool,
    pub sums: &'a LineTotals,
}

impl Bill {
    pub fn new(
        aggregated: AggregatedUsage,
        period: Period,
        by: GroupBy,
        prices: Option<Prices>,
    ) -> Self {
        let mut total = LineTotals::default();
        for sums in aggregated.groups.values() {
            total.add_all(sums);
        }
        let lines = if by == GroupBy::Tenant {
            build_tenant_lines(aggregated.groups, &aggregated.parents)
        } else {
            let line = |(group, own): (GroupKey, LineTotals)| BillLine {
                name: group.name,
                parent: group.tenant,
                own,
                ..BillLine::default()
            };
            aggregated.groups.into_iter().map(line).collect()
        };
        Self {
            period,
            covered: aggregated.covered,
            gaps: aggregated.gaps,
            columns: aggregated.columns,
            by,
            currency: prices.map(|prices| prices.currency),
            lines,
            total,
            moved_tenants: aggregated.moved_tenants.into_iter().collect(),
        }
    }

    /// Whether the figures hold an estimate for this gap. Otherwise they leave its time out.
    pub fn is_estimated(&self, gap: TimeRange) -> bool {
        !gap.intersect(self.covered).is_empty()
    }

    pub fn has_estimates(&self) -> bool {
        self.gaps.iter().any(|gap| self.is_estimated(*gap))
    }

    pub fn rows(&self) -> Vec<BillRow<'_>> {
        let mut rows = Vec::new();
        for line in &self.lines {
            let row = BillRow {
                name: &line.name,
                tenant: line.parent.as_deref().unwrap_or_default(),
                depth: line.depth,
                is_sum: line.subtotal.is_some(),
                sums: line.subtotal.as_ref().unwrap_or(&line.own),
            };
            let own = BillRow {
                name: "(its own)",
                depth: line.depth + 1,
                is_sum: false,
                sums: &line.own,
                ..row
            };
            let has_both = row.is_sum && !line.own.is_empty();
            rows.push(row);
            if has_both {
                rows.push(own);
            }
        }
        rows.push(BillRow {
            name: "Total",
            tenant: "",
            depth: 0,
            is_sum: true,
            sums: &self.total,
        });
        rows
    }

    /// A sentence for each thing that makes the figures less than they seem.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.gap_warnings();
        if self.currency.is_some() {
            let tallies = self.total.tallies().into_iter();
            let unpriced = tallies.filter(|(_, tally)| tally.total.cost.is_none());
            warnings.extend(
                unpriced.map(|(key, _)| format!("{key} has no price, so the costs leave it out")),
            );
        }
        if !self.moved_tenants.is_empty() {
            let named = &self.moved_tenants[..self.moved_tenants.len().min(MAX_NAMED)];
            let more = if named == self.moved_tenants {
                ""
            } else {
                " and more"
            };
            warnings.push(format!(
                "a tenant that changed its parent is wholly in the subtotal of the last: {}{more}",
                named.join(", ")
            ));
        }
        warnings
    }

    fn gap_warnings(&self) -> Vec<String> {
        let sentence = |gap: &TimeRange, result| {
            let (hours, when) = (format_grouped(gap.hours(), 1), self.period.describe(*gap));
            format!("no data for {hours} hours, {when}: {result}")
        };
        let (estimated, left_out): (Vec<TimeRange>, Vec<TimeRange>) =
            self.gaps.iter().partition(|gap| self.is_estimated(**gap));
        let (named, rest) = estimated.split_at(estimated.len().min(MAX_NAMED));

        let mut warnings = Vec::new();
        for gap in &left_out {
            warnings.push(sentence(gap, "this bill does not cover that time"));
        }
        for gap in named {
            warnings.push(sentence(
                gap,
                "that time is estimated from both sides of it",
            ));
        }
        if !rest.is_empty() {
            let hours = format_grouped(rest.iter().map(|gap| gap.hours()).sum(), 1);
            warnings.push(format!(
                "{hours} more hours with no data are estimated too: -o json lists all {} gaps",
                self.gaps.len()
            ));
        }
        warnings
    }
}

/// The lines of tenants, each after its parent.
fn build_tenant_lines(
    groups: BTreeMap<GroupKey, LineTotals>,
    parents: &BTreeMap<SmolStr, SmolStr>,
) -> Vec<BillLine> {
    let known = parents.iter().map(|(tenant, parent)| {
        let parent = Some(parent.as_str()).filter(|name| !name.is_empty());
        (tenant.as_str(), parent)
    });
    let ancestry = Ancestry::new(known);

    // By the path from the top, which sorts as a tree is read.
    let mut lines = BTreeMap::<Vec<SmolStr>, BillLine>::new();
    for (group, own) in groups {
        let mut path: Vec<SmolStr> = Vec::new();
        for above in ancestry.get_chain(&group.name).iter().skip(1).rev() {
            path.push(above.into());
            let line = lines.entry(path.clone()).or_default();
            line.subtotal.get_or_insert_default().add_all(&own);
        }
        path.push(group.name);
        lines.entry(path).or_default().own = own;
    }
    let finish = |(mut path, mut line): (Vec<SmolStr>, BillLine)| {
        line.name = path.pop().unwrap_or_default();
        line.depth = path.len();
        line.parent = path.pop();
        if let Some(subtotal) = &mut line.subtotal {
            subtotal.add_all(&line.own);
        }
        line
    };
    lines.into_iter().map(finish).collect()
}
