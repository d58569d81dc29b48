//! Resource-hours and what they cost, and their sums.

use std::collections::BTreeMap;

use crate::{analysis::text::get_display_order, kubernetes::ResourceName};

/// Of one key, in its [unit](super::prices::Unit).
#[derive(Clone, Copy, Default)]
pub struct ResourceHours {
    /// The whole quota, which is what is paid for.
    pub granted: f64,
    /// The part of that above the grant.
    pub extra: f64,
    pub used: f64,
    /// The part of `granted` that falls in gaps.
    pub estimated: f64,
    /// `None` if the key has no price.
    pub cost: Option<f64>,
}

impl ResourceHours {
    fn add(&mut self, other: &Self) {
        self.granted += other.granted;
        self.extra += other.extra;
        self.used += other.used;
        self.estimated += other.estimated;
        if let Some(cost) = other.cost {
            *self.cost.get_or_insert_default() += cost;
        }
    }

    pub fn scale_by(&self, factor: f64) -> Self {
        Self {
            granted: self.granted * factor,
            extra: self.extra * factor,
            used: self.used * factor,
            estimated: self.estimated * factor,
            cost: self.cost.map(|cost| cost * factor),
        }
    }

    /// The lower of two measurements, as an estimate of the time between them.
    pub fn estimate(&self, later: &Self) -> Self {
        let granted = self.granted.min(later.granted);
        Self {
            granted,
            extra: self.extra.min(later.extra),
            used: self.used.min(later.used),
            estimated: granted,
            cost: None,
        }
    }
}

/// The hours of one key over the period.
#[derive(Clone, Default)]
pub struct ResourceTotal {
    pub total: ResourceHours,
    /// The part in each column of a plot, up to the last that has any. Only a page needs them.
    pub columns: Vec<ResourceHours>,
}

impl ResourceTotal {
    pub fn add(&mut self, hours: &ResourceHours, column: Option<usize>) {
        self.total.add(hours);
        if let Some(column) = column {
            self.add_to_column(hours, column);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.total.add(&other.total);
        for (column, hours) in other.columns.iter().enumerate() {
            self.add_to_column(hours, column);
        }
    }

    fn add_to_column(&mut self, hours: &ResourceHours, column: usize) {
        if self.columns.len() <= column {
            self.columns.resize(column + 1, ResourceHours::default());
        }
        self.columns[column].add(hours);
    }
}

/// All that one line of a bill comes to.
#[derive(Clone, Default)]
pub struct LineTotals(BTreeMap<ResourceName, ResourceTotal>);

impl LineTotals {
    pub fn get_or_insert(&mut self, key: &ResourceName) -> &mut ResourceTotal {
        self.0.entry(key.clone()).or_default()
    }

    pub fn get(&self, key: &ResourceName) -> Option<&ResourceTotal> {
        self.0.get(key)
    }

    pub fn add_all(&mut self, other: &Self) {
        for (key, tally) in &other.0 {
            self.get_or_insert(key).add_all(tally);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// CPU and memory first.
    pub fn tallies(&self) -> Vec<(&ResourceName, &ResourceTotal)> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_cached_key(|(key, _)| get_display_order(key));
        all
    }

    /// `None` if no key has a price.
    pub fn cost(&self) -> Option<f64> {
        let costs = self.0.values().filter_map(|tally| tally.total.cost);
        costs.reduce(|sum, cost| sum + cost)
    }
}

/// A number for display, such as `12,345.60`.
pub fn format_grouped(number: f64, decimals: usize) -> String {
    let mut text = format!("{number:.decimals$}");
    let mut at = text.find('.').unwrap_or(text.len());
    while at > 3 {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

/// A cost for display.
pub fn format_money(cost: Option<f64>) -> String {
    cost.map_or_else(|| "-".to_owned(), |cost| format_grouped(cost, 2))
}

/// A number for a program, without the noise that sums of floats have in their last digits.
pub fn round_for_export(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}
