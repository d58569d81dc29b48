//! Loans as a table, and a line for each that is not as its spec says.

use super::tables::NONE;
use crate::{
    analysis::{overview::LoanEntry, text::escape_invisible},
    api::LoanState,
    cli::{
        output::{BAD, GOOD, WARN},
        table::{Cell, Table, cell},
        time,
    },
    input::clipped,
    ledger::AccountId,
};

/// Nothing, if there are none.
pub fn render(loans: &[LoanEntry]) -> String {
    if loans.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&[
        "LOAN",
        "ENVIRONMENT",
        "LENDER",
        "STATE",
        "AMOUNTS",
        "START",
        "END",
        "REASON",
    ]);
    let mut lines = Vec::new();
    for loan in loans {
        let style = match loan.state {
            Some(LoanState::Overdue) => BAD,
            _ if loan.is_ready => GOOD,
            _ => WARN,
        };
        let lender = match &loan.lender {
            Some(AccountId::Pool(name)) => format!("pool/{name}"),
            Some(AccountId::Tenant(name)) => name.to_string(),
            None => NONE.to_owned(),
        };
        let [start, end] =
            [loan.start, loan.end].map(|it| it.map_or(NONE.to_owned(), time::format_local));
        table.row([
            cell(&loan.name),
            cell(&loan.namespace),
            cell(lender),
            Cell::styled(loan.shown_state(), style),
            cell(loan.shown_amounts()),
            cell(start),
            if loan.ends_soon {
                Cell::styled(end + " (soon)", WARN)
            } else {
                cell(end)
            },
            cell(clipped(&loan.reason)),
        ]);
        if loan.needs_attention() {
            let (name, state) = (escape_invisible(&loan.name), loan.shown_state());
            lines.push(format!(
                "loan {name} is {style}{state}{style:#}: {}\n",
                escape_invisible(loan.explanation())
            ));
        }
    }
    if lines.is_empty() {
        table.to_string()
    } else {
        format!("{table}\n{}", lines.concat())
    }
}
