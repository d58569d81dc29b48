//! The bill for a period, from the metrics in Prometheus.
//!
//! Time with no data never passes for time with no usage. A gap inside the period is estimated, one
//! at either end shortens what the bill says that it covers, and every format tells of both.

pub mod aggregation;
pub mod bill;
pub mod export;
pub mod grouping;
pub mod hours;
mod meter;
pub mod period;
pub mod prices;
