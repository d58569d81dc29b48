//! The arithmetic under every review: reading, printing and combining amounts. Run
//! `cargo bench --bench quantity`.

use std::{fmt::Write, hint::black_box};

use allotment::{
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};
use criterion::Criterion;

/// Amounts as people write them.
const TEXTS: [&str; 8] = ["2", "500m", "0.25", "64Gi", "1.5Gi", "100M", "1Ti", "5120"];

/// The keys of a usual grant, of which a usual claim has the first five.
const KEYS: [&str; 12] = [
    "limits.cpu",
    "limits.memory",
    "requests.cpu",
    "requests.memory",
    "requests.storage",
    "requests.nvidia.com/gpu",
    "pods",
    "count/configmaps",
    "count/deployments.apps",
    "count/persistentvolumeclaims",
    "count/secrets",
    "count/services",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let amounts: Vec<Quantity> = TEXTS
        .into_iter()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let keys: Vec<ResourceName> = KEYS
        .into_iter()
        .map(ResourceName::quota_key)
        .collect::<Result<_, _>>()?;
    let list = |length| {
        keys.iter()
            .cloned()
            .zip(amounts.iter().copied().cycle())
            .take(length)
            .collect()
    };
    let (grant, claim): (ResourceList, ResourceList) = (list(KEYS.len()), list(5));
    let json = serde_json::to_string(&grant)?;
    let mut text = String::new();

    Criterion::default()
        .configure_from_args()
        .bench_function("quantity/parse 8", |b| {
            b.iter(|| black_box(TEXTS).map(str::parse::<Quantity>));
        })
        .bench_function("quantity/print 8", |b| {
            b.iter(|| {
                text.clear();
                black_box(&amounts)
                    .iter()
                    .try_for_each(|amount| write!(text, "{amount}"))
            });
        })
        .bench_function("quantity/add 8", |b| {
            b.iter(|| {
                black_box(&amounts)
                    .iter()
                    .copied()
                    .fold(Quantity::ZERO, Quantity::saturating_add)
            });
        })
        .bench_function("quantity/scale", |b| {
            b.iter(|| black_box(amounts[3]).checked_scale(black_box(amounts[2])));
        })
        .bench_function("list/plus", |b| {
            b.iter(|| black_box(&grant).plus(black_box(&claim)));
        })
        .bench_function("list/covers", |b| {
            b.iter(|| black_box(&grant).covers(black_box(&claim)));
        })
        .bench_function("list/read", |b| {
            b.iter(|| serde_json::from_str::<ResourceList>(black_box(&json)));
        })
        .final_summary();
    Ok(())
}
