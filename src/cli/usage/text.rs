//! The bill as a table for a terminal.

use anstyle::Style;

use crate::{
    analysis::{
        billing::{
            bill::Bill,
            grouping::GroupBy,
            hours::{format_grouped, format_money},
            prices::BillingUnit,
        },
        text::escape_invisible,
    },
    cli::{
        output::BOLD,
        table::{Cell, Table},
    },
};

pub fn render_table(bill: &Bill) -> String {
    let has_estimates = bill.has_estimates();
    let mut headings = match &bill.by {
        GroupBy::Tenant => vec!["TENANT"],
        GroupBy::Namespace => vec!["NAMESPACE", "TENANT"],
        GroupBy::Label(key) => vec![key.as_str()],
    };
    headings.extend(["RESOURCE", "UNIT", "GRANTED", "EXTRA", "USED"]);
    if has_estimates {
        headings.push("ESTIMATED");
    }
    if bill.currency.is_some() {
        headings.extend(["COST", "IN ALL"]);
    }

    let mut table = Table::new(&headings);
    for row in bill.rows() {
        let style = if row.is_sum { BOLD } else { Style::new() };
        for (index, (key, tally)) in row.sums.tallies().into_iter().enumerate() {
            let hours = tally.total;
            let mut texts = vec!["  ".repeat(row.depth) + row.name];
            if bill.by == GroupBy::Namespace {
                texts.push(row.tenant.to_owned());
            }
            texts.extend([key.to_string(), BillingUnit::of(key).hours().to_owned()]);
            texts.extend([hours.granted, hours.extra, hours.used].map(|it| format_grouped(it, 1)));
            if has_estimates {
                texts.push(format_grouped(hours.estimated, 1));
            }
            if bill.currency.is_some() {
                texts.push(format_money(hours.cost));
                if index == 0 {
                    texts.push(format_money(row.sums.cost()));
                }
            }
            table.row(texts.iter().map(|text| Cell::styled(text, style)));
        }
    }
    let currency = match bill.currency.as_deref() {
        None | Some("") => String::new(),
        Some(currency) => format!(", in {}", escape_invisible(currency)),
    };
    format!(
        "Usage {}{currency}\n\n{table}",
        bill.period.describe(bill.covered)
    )
}
