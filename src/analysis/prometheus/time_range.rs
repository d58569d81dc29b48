//! Time ranges on the grid at which the metrics are sampled.
//!
//! A point of the grid stands for the step that ends at it, so spans that adjoin share no point.

use std::iter;

use jiff::Timestamp;

/// Seconds between two points. It is Prometheus' default lookback, so a point finds a sample only
/// if one was taken in its own step. Every time zone's midnight lies on this grid.
pub const STEP: i64 = 300;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// Seconds since 1970, each a multiple of [`STEP`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeRange {
    pub start: i64,
    pub end: i64,
}

impl TimeRange {
    /// The last point of the grid that is not after `time`.
    pub fn floor(time: Timestamp) -> i64 {
        time.as_second().div_euclid(STEP) * STEP
    }

    /// The one step that a point stands for.
    pub fn step_to(end: i64) -> Self {
        Self {
            start: end - STEP,
            end,
        }
    }

    pub fn seconds(self) -> i64 {
        (self.end - self.start).max(0)
    }

    pub fn hours(self) -> f64 {
        seconds_to_hours(self.seconds())
    }

    pub fn is_empty(self) -> bool {
        self.seconds() == 0
    }

    /// What the two have in common, which may be empty.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            end: self.end.min(other.end),
        }
    }

    /// Its parts of this many seconds, of which the last may be shorter.
    pub fn split_by(self, seconds: i64) -> impl Iterator<Item = Self> {
        let starts = iter::successors(Some(self.start), move |start| Some(start + seconds));
        starts
            .take_while(move |start| *start < self.end)
            .map(move |start| Self {
                start,
                end: self.end.min(start + seconds),
            })
    }

    /// PromQL for every sample in it, in a query that is evaluated at its end.
    pub fn format_range(self) -> String {
        format!("[{}s]", self.seconds())
    }

    /// PromQL for each of its points, likewise. Prometheus 2 includes the start of a range and
    /// Prometheus 3 does not, so the range starts a second late.
    pub fn format_subquery(self) -> String {
        format!("[{}s:{STEP}s]", self.seconds() - 1)
    }
}

#[expect(
    clippy::cast_precision_loss,
    reason = "a float holds the seconds of millions of years exactly"
)]
pub fn seconds_to_hours(seconds: i64) -> f64 {
    seconds as f64 / HOUR as f64
}
