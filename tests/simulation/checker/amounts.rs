//! Amounts as plain integers, so that the checker shares no arithmetic with the ledger.

use allotment::kubernetes::{ResourceList, ResourceName};
use serde_json::Value;

/// The resources that schedules use. The first is always budgeted, and the others are optional.
pub static KEYS: [ResourceName; 3] = [
    ResourceName::LIMITS_CPU,
    ResourceName::new_static("services.loadbalancers"),
    ResourceName::NAMESPACES,
];
pub const CPU: usize = 0;
pub const BALANCERS: usize = 1;
pub const NAMESPACES: usize = 2;
pub const KEY_INDEXES: [usize; 3] = [CPU, BALANCERS, NAMESPACES];

/// Larger than any amount in a schedule.
pub const UNBOUNDED: i64 = 1_000;

/// One amount for each of [`KEYS`].
pub type Amounts = [i64; 3];

/// Amounts of which any may be absent.
pub type Bounds = [Option<i64>; 3];

pub fn or_zero(bounds: Bounds) -> Amounts {
    [
        bounds[CPU].unwrap_or(0),
        bounds[BALANCERS].unwrap_or(0),
        bounds[NAMESPACES].unwrap_or(0),
    ]
}

/// The cost of a quota to its tenant: its amounts, and one namespace.
pub fn to_cost(quota: Bounds) -> Amounts {
    let [cpus, balancers, _] = or_zero(quota);
    [cpus, balancers, 1]
}

pub fn from_cpus(cpus: i64) -> Amounts {
    [cpus, 0, 0]
}

fn combine(a: Amounts, b: Amounts, operation: fn(i64, i64) -> i64) -> Amounts {
    [
        operation(a[0], b[0]),
        operation(a[1], b[1]),
        operation(a[2], b[2]),
    ]
}

pub fn max(a: Amounts, b: Amounts) -> Amounts {
    combine(a, b, i64::max)
}

pub fn min(a: Amounts, b: Amounts) -> Amounts {
    combine(a, b, i64::min)
}

pub fn add(a: Amounts, b: Amounts) -> Amounts {
    combine(a, b, |a, b| a + b)
}

pub fn saturating_sub(a: Amounts, b: Amounts) -> Amounts {
    combine(a, b, |a, b| (a - b).max(0))
}

pub fn sum(all: impl Iterator<Item = Amounts>) -> Amounts {
    all.fold([0; 3], add)
}

pub fn is_within(amounts: Amounts, limit: Amounts) -> bool {
    max(amounts, limit) == limit
}

/// An absent bound limits nothing.
pub fn is_within_bounds(amounts: Amounts, limit: Bounds) -> bool {
    KEY_INDEXES
        .into_iter()
        .all(|key| limit[key].is_none_or(|limit| amounts[key] <= limit))
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "schedules use small whole numbers"
)]
pub fn read_bounds(list: &ResourceList) -> Bounds {
    KEYS.each_ref()
        .map(|key| list.get(key).map(|amount| amount.to_f64().round() as i64))
}

pub fn read_cpus(list: &ResourceList) -> i64 {
    read_bounds(list)[CPU].unwrap_or(0)
}

/// Parses a JSON map whose amounts are integers, or strings of integers.
pub fn parse_bounds(map: &Value) -> Bounds {
    KEYS.each_ref().map(|key| match &map[key.as_str()] {
        Value::String(text) => Some(text.parse().unwrap()),
        amount => amount.as_i64(),
    })
}
