//! What the report's template draws. The template escapes all text, and only numbers reach a
//! `style`.

use std::{cmp::Reverse, collections::BTreeMap};

use askama::Template;
use jiff::Timestamp;

use crate::{
    analysis::{
        overview::{EntryState, LoanEntry, Overview, OverviewEntry, ResourceFigures},
        text::{format_amount, get_display_order},
    },
    api::LoanState,
    kubernetes::ResourceName,
    quantity::Quantity,
};

/// How many resources get a column of their own. More would not fit a laptop's screen or a printed
/// page.
const COLUMNS: usize = 4;

/// How many of the largest idle grants are listed for each resource.
const IDLE: usize = 8;

/// How many troubles show before the rest are folded away, so that a bad day does not bury the
/// plots.
const TROUBLES: usize = 8;

#[derive(Template)]
#[template(path = "page.html")]
pub struct ReportPage<'a> {
    overview: &'a Overview,
    source: String,
    time: String,
    /// What is not in order, the most urgent first, each with the word for its kind.
    troubles: Vec<(&'static str, &'a OverviewEntry)>,
    idle: Vec<Ranking<'a>>,
    groups: Vec<PoolGroup<'a>>,
}

/// An override or a hold, and the entry that has it.
struct Notice<'a> {
    label: &'static str,
    kind: &'static str,
    name: &'a str,
    text: String,
}

/// The environments with the most of one resource idle.
struct Ranking<'a> {
    key: &'a ResourceName,
    places: Vec<(&'a OverviewEntry, BarChart<'a>)>,
}

/// The trees whose roots have one pool as their `spec.poolName`.
struct PoolGroup<'a> {
    pool: Option<&'a str>,
    columns: Vec<&'a ResourceName>,
    tenants: Vec<&'a OverviewEntry>,
}

/// The figures of one resource, on a scale.
struct BarChart<'a> {
    key: &'a ResourceName,
    figures: &'a ResourceFigures,
    /// The figures whose largest fills the width.
    scale: &'a ResourceFigures,
}

impl<'a> ReportPage<'a> {
    pub fn new(overview: &'a Overview, source: String, now: Timestamp) -> Self {
        let mut troubles: Vec<_> = overview
            .entries()
            .filter(|(_, entry)| entry.status.state <= EntryState::Waiting)
            .collect();
        troubles.sort_by_key(|(_, entry)| entry.status.state);

        let mut pools = BTreeMap::<_, Vec<_>>::new();
        for tenant in &overview.tenants {
            pools
                .entry(tenant.pool.as_deref())
                .or_default()
                .push(tenant);
        }
        let groups = pools.into_iter().map(|(pool, tenants)| PoolGroup {
            pool,
            columns: commonest(tenants.iter().copied(), tenants.len() / 3),
            tenants,
        });

        let rankings = commonest(&overview.environments, 1)
            .into_iter()
            .map(|key| Ranking::new(key, &overview.environments));
        let idle = rankings
            .filter(|ranking| !ranking.places.is_empty())
            .collect();
        let time = in_utc(now);
        Self {
            overview,
            source,
            time,
            troubles,
            idle,
            groups: groups.collect(),
        }
    }

    /// The troubles that always show, and the rest.
    fn folded_troubles(&self) -> [&[(&'static str, &'a OverviewEntry)]; 2] {
        self.troubles
            .split_at(self.troubles.len().min(TROUBLES))
            .into()
    }

    /// A row for each override and hold. None is folded away, since a forgotten override is what to
    /// look for.
    fn notices(&self) -> Vec<Notice<'a>> {
        let mut notices = Vec::new();
        for (kind, entry) in self.overview.entries() {
            let name = entry.name.as_str();
            for found in &entry.overrides {
                let label = if found.expired { "Expired" } else { "Override" };
                notices.push(Notice {
                    label,
                    kind,
                    name,
                    text: found.to_string(),
                });
            }
            notices.extend(entry.holds.iter().map(|hold| Notice {
                label: "Hold",
                kind,
                name,
                text: hold.to_string(),
            }));
        }
        notices
    }

    /// The loans that are overdue, or wait.
    fn troubled_loans(&self) -> Vec<&'a LoanEntry> {
        self.overview
            .loans
            .iter()
            .filter(|it| it.needs_attention())
            .collect()
    }

    fn knows_usage(&self) -> bool {
        self.overview.environments.iter().any(|entry| {
            entry
                .resources
                .values()
                .any(|figures| figures.used.is_some())
        })
    }
}

/// The resources that the most entries have, leaving out those that fewer than `least` have.
fn commonest<'a>(
    entries: impl IntoIterator<Item = &'a OverviewEntry>,
    least: usize,
) -> Vec<&'a ResourceName> {
    let mut counts = BTreeMap::<_, usize>::new();
    for key in entries.into_iter().flat_map(|entry| &entry.notable) {
        *counts.entry(key).or_default() += 1;
    }
    counts.retain(|_, count| *count >= least);
    let mut keys: Vec<_> = counts.keys().copied().collect();
    keys.sort_by_key(|key| (Reverse(counts.get(key)), get_display_order(key)));
    keys.truncate(COLUMNS);
    keys.sort_by_key(|key| get_display_order(key));
    keys
}

impl<'a> Ranking<'a> {
    fn new(key: &'a ResourceName, environments: &'a [OverviewEntry]) -> Self {
        let figures = environments
            .iter()
            .filter_map(|entry| Some((entry, entry.plot(key)?.figures)));
        let mut idle: Vec<_> = figures
            .filter(|(_, figures)| figures.idle.is_some_and(|idle| !idle.is_zero()))
            .collect();
        idle.sort_by_key(|(_, figures)| Reverse(figures.idle));
        idle.truncate(IDLE);
        let largest = idle
            .iter()
            .map(|(_, figures)| *figures)
            .max_by_key(|figures| figures.whole());
        let plot = |figures| BarChart {
            key,
            figures,
            scale: largest.unwrap_or(figures),
        };
        Self {
            key,
            places: idle
                .into_iter()
                .map(|(entry, figures)| (entry, plot(figures)))
                .collect(),
        }
    }
}

impl OverviewEntry {
    fn plot<'a>(&'a self, key: &ResourceName) -> Option<BarChart<'a>> {
        if !self.notable.contains(key) {
            return None;
        }
        let (key, figures) = self.resources.get_key_value(key)?;
        Some(BarChart {
            key,
            figures,
            scale: figures,
        })
    }

    /// A plot of each notable resource that has no column.
    fn plots_beside<'a>(&'a self, columns: &[&ResourceName]) -> Vec<BarChart<'a>> {
        self.notable
            .iter()
            .filter(|key| !columns.contains(key))
            .filter_map(|key| self.plot(key))
            .collect()
    }

    /// The CSS class of its state.
    fn tone(&self) -> &'static str {
        match self.status.state {
            state if state.is_good() => "good",
            state if state.is_bad() => "bad",
            _ => "warn",
        }
    }
}

impl LoanEntry {
    /// The CSS class of its state.
    fn tone(&self) -> &'static str {
        match self.state {
            Some(LoanState::Overdue) => "bad",
            _ if self.is_ready => "good",
            _ => "warn",
        }
    }

    fn period(&self) -> String {
        let start = self.start.map(|it| format!("from {} ", in_utc(it)));
        let end = self.end.map(|it| format!("until {}", in_utc(it)));
        start.into_iter().chain(end).collect()
    }
}

/// A page is read anywhere.
fn in_utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// One figure of a plot.
struct BarValue {
    label: &'static str,
    text: String,
    /// Its length, in percent.
    width: String,
}

impl BarChart<'_> {
    fn measure(&self, label: &'static str, amount: Quantity) -> BarValue {
        BarValue {
            label,
            text: format_amount(self.key, amount),
            width: format!("{:.1}", 100.0 * self.scale.share(amount)),
        }
    }

    /// Those of capacity, budget, granted and used that are known.
    fn measures(&self) -> Vec<BarValue> {
        let ResourceFigures {
            capacity,
            budget,
            granted,
            used,
            ..
        } = *self.figures;
        let all = [
            ("capacity", capacity),
            ("budget", budget),
            ("granted", Some(granted)),
            ("used", used),
        ];
        all.into_iter()
            .filter_map(|(label, amount)| Some(self.measure(label, amount?)))
            .collect()
    }

    /// Its extra, and what it has borrowed and lent, where there is any. All are part of what is granted.
    fn parts(&self) -> Vec<BarValue> {
        let parts = [
            ("extra", self.figures.extra),
            ("borrowed", self.figures.borrowed),
            ("lent", self.figures.lent),
        ];
        let parts = parts.into_iter().filter(|(_, amount)| !amount.is_zero());
        parts
            .map(|(label, amount)| self.measure(label, amount))
            .collect()
    }

    fn idle(&self) -> String {
        format_amount(self.key, self.figures.idle.unwrap_or_default())
    }
}
