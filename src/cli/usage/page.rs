//! The bill as one HTML page with no script. The template escapes all text, and only numbers reach
//! an attribute.

use std::fmt::Write;

use askama::Template;

use crate::{
    analysis::{
        billing::{
            bill::{Bill, BillLine},
            grouping::GroupBy,
            hours::{ResourceHours, ResourceTotal, format_grouped, format_money},
            prices::BillingUnit,
        },
        prometheus::TimeRange,
        text::escape_invisible,
    },
    cli::error::CommandError,
};

/// How many lines the ranking of costs has.
const LARGEST: usize = 8;

#[derive(Template)]
#[template(path = "bill.html")]
struct BillPage<'a> {
    bill: &'a Bill,
}

/// Paths in a box of 1000 by 100. Each column shows its mean, so a short one does not look low.
struct AreaChart {
    granted: String,
    /// What is granted without extra. Drawn over the whole, it leaves the extra showing.
    base: String,
    used: String,
    /// The level at the top of the box.
    top: f64,
}

/// One of the largest costs.
struct RankedCost<'a> {
    line: &'a BillLine,
    /// Its bar's length, in percent.
    width: String,
}

pub fn render_html(bill: &Bill) -> Result<String, CommandError> {
    let page = BillPage { bill }.render().map_err(CommandError::new)?;
    // The template escapes markup, but not a character that turns the text around it.
    Ok(page
        .lines()
        .map(|line| escape_invisible(line) + "\n")
        .collect())
}

impl BillPage<'_> {
    fn heading(&self) -> &str {
        match &self.bill.by {
            GroupBy::Tenant => "Tenant",
            GroupBy::Namespace => "Namespace",
            GroupBy::Label(key) => key,
        }
    }

    fn plot(&self, tally: &ResourceTotal) -> AreaChart {
        let levels = |figure: fn(&ResourceHours) -> f64| self.levels(tally, figure);
        let (granted, used) = (levels(|it| it.granted), levels(|it| it.used));
        let top = highest(&granted).max(highest(&used));
        AreaChart {
            granted: self.area(&granted, top),
            base: self.area(&levels(|it| it.granted - it.extra), top),
            used: self.area(&used, top),
            top,
        }
    }

    /// The cost of a day, over all keys.
    fn cost_plot(&self) -> AreaChart {
        let mut all = ResourceTotal::default();
        for (_, tally) in self.bill.total.tallies() {
            all.add_all(tally);
        }
        let levels = self.levels(&all, |it| it.cost.unwrap_or_default() * 24.0);
        let top = highest(&levels);
        AreaChart {
            granted: String::new(),
            base: self.area(&levels, top),
            used: String::new(),
            top,
        }
    }

    /// A figure for each hour, in the covered part of each column.
    fn levels(
        &self,
        tally: &ResourceTotal,
        figure: fn(&ResourceHours) -> f64,
    ) -> Vec<(TimeRange, f64)> {
        let mut levels = Vec::new();
        for (column, hours) in self.bill.columns.iter().zip(&tally.columns) {
            let span = column.intersect(self.bill.covered);
            if !span.is_empty() {
                levels.push((span, figure(hours) / span.hours()));
            }
        }
        levels
    }

    fn area(&self, levels: &[(TimeRange, f64)], top: f64) -> String {
        let Some((first, _)) = levels.first() else {
            return String::new();
        };
        let mut path = format!("M{:.0} 100", self.x(first.start));
        for (span, level) in levels {
            let y = if top > 0.0 {
                100.0 - 100.0 * level / top
            } else {
                100.0
            };
            let _ = write!(path, "V{y:.0}H{:.0}", self.x(span.end));
        }
        path + "V100Z"
    }

    /// A band over each gap, wide enough to see.
    fn gaps(&self) -> String {
        let mut path = String::new();
        for gap in &self.bill.gaps {
            let start = self.x(gap.start);
            let end = self.x(gap.end).max(start + 3.0);
            let _ = write!(path, "M{start:.0} 0H{end:.0}V100H{start:.0}Z");
        }
        path
    }

    fn x(&self, end: i64) -> f64 {
        let whole = self.bill.period.span;
        1000.0 * TimeRange { end, ..whole }.hours() / whole.hours()
    }

    /// The lines that cost most by themselves, if there are too many to see that in the table.
    fn largest(&self) -> Vec<RankedCost<'_>> {
        let cost = |line: &BillLine| line.own.cost().unwrap_or_default();
        let mut lines: Vec<_> = self.bill.lines.iter().filter(|it| cost(it) > 0.0).collect();
        if lines.len() <= LARGEST {
            return Vec::new();
        }
        lines.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        let most = cost(lines[0]);
        let place = |line| RankedCost {
            line,
            width: format!("{:.1}", 100.0 * cost(line) / most),
        };
        lines.into_iter().take(LARGEST).map(place).collect()
    }
}

fn highest(levels: &[(TimeRange, f64)]) -> f64 {
    levels.iter().map(|(_, level)| *level).fold(0.0, f64::max)
}
