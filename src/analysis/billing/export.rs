//! The bill for programs and spreadsheets: JSON and CSV.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{
    bill::{Bill, BillLine},
    grouping::GroupBy,
    hours::{LineTotals, ResourceHours, round_for_export},
    prices::BillingUnit,
};
use crate::analysis::{error::AnalysisError, prometheus::TimeRange, text::escape_invisible};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const FIGURES: [&str; 5] = ["granted", "extra", "used", "estimated", "cost"];

impl Serialize for Bill {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        json(self).serialize(to)
    }
}

fn json(bill: &Bill) -> Value {
    let times = |span: TimeRange| {
        let [from, to] = [span.start, span.end].map(|time| bill.period.format_rfc_3339(time));
        json!({"from": from, "to": to})
    };
    let gap = |gap: &TimeRange| {
        let mut value = times(*gap);
        value["hours"] = round_for_export(gap.hours()).into();
        value["estimated"] = bill.is_estimated(*gap).into();
        value
    };
    let line = |line: &BillLine| {
        let mut value = export_totals(&line.own);
        value["name"] = line.name.as_str().into();
        if let Some(parent) = &line.parent {
            let field = if bill.by == GroupBy::Tenant {
                "parent"
            } else {
                "tenant"
            };
            value[field] = parent.as_str().into();
        }
        if let Some(subtotal) = &line.subtotal {
            value["subtotal"] = export_totals(subtotal);
        }
        value
    };
    json!({
        "period": times(bill.period.span),
        "covered": times(bill.covered),
        "gaps": bill.gaps.iter().map(gap).collect::<Value>(),
        "by": bill.by.to_string(),
        "currency": bill.currency,
        "lines": bill.lines.iter().map(line).collect::<Value>(),
        "total": export_totals(&bill.total),
    })
}

fn export_totals(sums: &LineTotals) -> Value {
    let mut resources = Map::new();
    for (key, tally) in sums.tallies() {
        let mut value = json!({"unit": BillingUnit::of(key).hours()});
        for (name, figure) in FIGURES.into_iter().zip(list_figures(&tally.total)) {
            value[name] = figure.into();
        }
        resources.insert(key.to_string(), value);
    }
    json!({"resources": resources, "cost": sums.cost().map(round_for_export)})
}

/// In the order of [`FIGURES`].
fn list_figures(hours: &ResourceHours) -> [Option<f64>; 5] {
    let figures = [
        Some(hours.granted),
        Some(hours.extra),
        Some(hours.used),
        Some(hours.estimated),
        hours.cost,
    ];
    figures.map(|figure| figure.map(round_for_export))
}

/// One record for each line and key. Subtotals have columns of their own and the total is left out,
/// so that the sum of a column counts nothing twice.
pub fn to_csv(bill: &Bill) -> Result<String, AnalysisError> {
    let mut headings = vec!["from".to_owned(), "to".to_owned()];
    match &bill.by {
        GroupBy::Tenant => headings.extend(["tenant", "parent"].map(String::from)),
        GroupBy::Namespace => headings.extend(["namespace", "tenant"].map(String::from)),
        GroupBy::Label(_) => headings.push(bill.by.to_string()),
    }
    headings.extend(["resource", "unit", "currency"].map(String::from));
    headings.extend(FIGURES.map(String::from));
    if bill.by == GroupBy::Tenant {
        headings.extend(FIGURES.map(|name| format!("subtotal_{name}")));
    }

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(headings).map_err(AnalysisError::new)?;
    let times =
        [bill.covered.start, bill.covered.end].map(|time| bill.period.format_rfc_3339(time));
    let numbers = |hours: &ResourceHours| {
        list_figures(hours).map(|it| it.map_or(String::new(), |it| it.to_string()))
    };
    for line in &bill.lines {
        for (key, in_all) in line.subtotal.as_ref().unwrap_or(&line.own).tallies() {
            let mut record = times.to_vec();
            record.push(escape_cell(&line.name));
            if !matches!(bill.by, GroupBy::Label(_)) {
                record.push(escape_cell(line.parent.as_deref().unwrap_or_default()));
            }
            let currency = bill.currency.as_deref().unwrap_or_default();
            record.extend([key.as_str(), BillingUnit::of(key).hours(), currency].map(escape_cell));
            record.extend(numbers(
                &line.own.get(key).map(|it| it.total).unwrap_or_default(),
            ));
            if bill.by == GroupBy::Tenant {
                record.extend(numbers(&in_all.total));
            }
            writer.write_record(record).map_err(AnalysisError::new)?;
        }
    }
    String::from_utf8(writer.into_inner().map_err(AnalysisError::new)?).map_err(AnalysisError::new)
}

/// Puts an apostrophe before what a spreadsheet would take for a formula, a number, a date or a
/// truth value: `=1+1`, `0042`, `mar-1`, `true`.
fn escape_cell(text: &str) -> String {
    let text = escape_invisible(text);
    let lower = text.to_lowercase();
    let (word, rest) = lower.split_at(
        lower
            .find(|it: char| !it.is_alphabetic())
            .unwrap_or(lower.len()),
    );
    let is_month = word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word));
    let is_date = is_month && !rest.is_empty() && !rest.contains(char::is_alphabetic);
    let starts_oddly = word.is_empty() && !rest.is_empty();
    if starts_oddly || is_date || lower == "true" || lower == "false" {
        format!("'{text}")
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::escape_cell;

    #[test]
    fn only_what_a_spreadsheet_would_change_is_marked() {
        for text in [
            "=1+1", "+1", "-x", "@a", " =1", "0042", "1e5", "mar-1", "Sept2", "TRUE",
        ] {
            assert_eq!(escape_cell(text), format!("'{text}"));
        }
        for text in ["", "shop", "marketing-1", "may", "team-042", "no label"] {
            assert_eq!(escape_cell(text), text);
        }
        assert_eq!(escape_cell("\t=1"), "'\\t=1");
    }
}
