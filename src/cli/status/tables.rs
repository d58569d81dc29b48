//! The overview as tables. Each line has its names, so that `grep` finds whole answers.

use anstyle::Style;

use crate::{
    analysis::{
        overview::{EntryState, Overview, OverviewEntry, ResourceFigures, Unmanaged},
        text::{escape_invisible, format_amount},
    },
    cli::{
        output::{BAD, GOOD, WARN},
        table::{Cell, Table, cell},
    },
    kubernetes::ResourceName,
    quantity::Quantity,
};

/// The characters in a usage bar.
const BAR: u8 = 10;

/// What stands for a figure that does not exist, or that the user may not read.
pub const NONE: &str = "-";

type Column = (&'static str, fn(&ResourceFigures) -> Option<Quantity>);

const COLUMNS: [Column; 8] = [
    ("CAPACITY", |figures| figures.capacity),
    ("BUDGET", |figures| figures.budget),
    ("BORROWED", |figures| Some(figures.borrowed)),
    ("GRANTED", |figures| Some(figures.granted)),
    ("EXTRA", |figures| Some(figures.extra)),
    ("LENT", |figures| Some(figures.lent)),
    ("USED", |figures| figures.used),
    ("IDLE", |figures| figures.idle),
];

/// These columns are left out where they would hold only zeros.
const OPTIONAL: [&str; 3] = ["BORROWED", "EXTRA", "LENT"];

pub fn render(overview: &Overview, keys: &[ResourceName]) -> String {
    let has_trees = overview.tenants.iter().any(|it| it.parent.is_some());
    let supplier = if has_trees { "PARENT/POOL" } else { "POOL" };
    let tables = [
        build_table(&["POOL"], &overview.pools, &COLUMNS, keys),
        build_table(
            &["TENANT", supplier],
            &overview.tenants,
            &COLUMNS[1..],
            keys,
        ),
        build_table(
            &["ENVIRONMENT", "TENANT"],
            &overview.environments,
            &COLUMNS[3..],
            keys,
        ),
    ];
    let unmanaged = overview.unmanaged.as_ref().map(build_unmanaged_table);
    let explained = overview
        .entries()
        .filter(|(_, entry)| !entry.status.message.is_empty());
    let troubles = explained.map(|(kind, OverviewEntry { name, status, .. })| {
        let style = get_style(status.state);
        format!(
            "{kind} {} is {style}{}{style:#}: {}\n",
            escape_invisible(name),
            status.state,
            escape_invisible(&status.message)
        )
    });
    let tables = tables
        .iter()
        .chain(&unmanaged)
        .filter(|table| !table.is_empty())
        .map(Table::to_string);
    let notices = overview
        .entries()
        .flat_map(|(kind, entry)| format_notices(kind, entry))
        .map(|line| line + "\n");
    let parts = tables.chain([
        super::loans::render(&overview.loans),
        troubles.collect(),
        notices.collect(),
    ]);
    parts
        .filter(|part: &String| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

/// A line for each of an entry's overrides and holds.
pub fn format_notices(kind: &str, entry: &OverviewEntry) -> Vec<String> {
    entry
        .notices()
        .iter()
        .map(|notice| format!("{kind} {}: {notice}", escape_invisible(&entry.name)))
        .collect()
}

/// `names` head the entry's name and, if there are two, that of the entry above it.
fn build_table(
    names: &[&str],
    entries: &[OverviewEntry],
    columns: &[Column],
    keys: &[ResourceName],
) -> Table {
    let is_shown = |(heading, pick): &&Column| {
        let mut all = entries.iter().flat_map(|entry| entry.figures(keys));
        !OPTIONAL.contains(heading) || all.any(|(_, figures)| pick(figures) != Some(Quantity::ZERO))
    };
    let columns: Vec<_> = columns.iter().filter(is_shown).collect();
    let figures: Vec<_> = columns.iter().map(|(heading, _)| *heading).collect();
    let mut table = Table::new(&[names, &["STATE", "RESOURCE"], &figures, &["USAGE"]].concat());
    for entry in entries {
        let above = entry
            .tenant
            .as_deref()
            .or(entry.parent.as_deref())
            .or(entry.pool.as_deref())
            .unwrap_or(NONE);
        let state = || Cell::styled(entry.status.state, get_style(entry.status.state));
        let lead = || {
            [cell("  ".repeat(entry.depth) + &entry.name), cell(above)]
                .into_iter()
                .take(names.len())
                .chain([state()])
        };
        if entry.figures(keys).next().is_none() {
            table.row(lead().chain([cell(NONE)]));
        }
        for (key, figures) in entry.figures(keys) {
            let amounts = columns
                .iter()
                .map(|(_, pick)| amount_cell(key, pick(figures)));
            table.row(
                lead()
                    .chain([cell(key)])
                    .chain(amounts)
                    .chain([usage_bar_cell(figures)]),
            );
        }
    }
    table
}

/// A row for each namespace that has no tenant, and one for their sum.
fn build_unmanaged_table(all: &Unmanaged) -> Table {
    let keys = all.keys();
    let headings = keys.iter().map(|key| key.as_str());
    let mut table = Table::new(
        &std::iter::once("NO-TENANT")
            .chain(headings)
            .collect::<Vec<_>>(),
    );
    let each = all.namespaces.iter().map(|it| (it.name.as_str(), &it.used));
    for (name, used) in each.chain([("(all)", &all.used)]) {
        let shares = keys.iter().map(|key| cell(all.share(key, used)));
        table.row(std::iter::once(cell(name)).chain(shares));
    }
    table
}

pub fn amount_cell(key: &ResourceName, amount: Option<Quantity>) -> Cell {
    amount.map_or_else(|| cell(NONE), |amount| cell(format_amount(key, amount)))
}

/// Solid for what is used, shaded for what else is granted, then the share of the limit that is
/// used.
pub fn usage_bar_cell(figures: &ResourceFigures) -> Cell {
    let Some(amount) = figures.used else {
        return cell(NONE);
    };
    let (used, granted) = (figures.share(amount), figures.share(figures.granted));
    let bar: String = (0..BAR)
        .map(|index| match (f64::from(index) + 0.5) / f64::from(BAR) {
            middle if middle <= used => '█',
            middle if middle <= granted => '▒',
            _ => '·',
        })
        .collect();
    let limit = Some(figures.limit()).filter(|limit| !limit.is_zero());
    let percent = limit.map(|limit| format!(" {:.0}%", 100.0 * amount.to_f64() / limit.to_f64()));
    Cell::styled(
        bar + &percent.unwrap_or_default(),
        if figures.is_overdrawn() {
            BAD
        } else {
            Style::new()
        },
    )
}

pub fn get_style(state: EntryState) -> Style {
    match state {
        _ if state.is_good() => GOOD,
        _ if state.is_bad() => BAD,
        _ => WARN,
    }
}
