//! Exact amounts, written as Kubernetes writes them: `500m`, `1.5Gi`, `2e3`.
//!
//! A [`Quantity`] is a whole number of billionths, so arithmetic neither drifts nor wraps. Every
//! quantity prints as text that reads back as the same amount, here and in Kubernetes. Text that
//! Kubernetes misreads (`Mi` as 0, `16Ei` as 8Ei) is refused.
//!
//! ```
//! use allotment::quantity::Quantity;
//!
//! let budget: Quantity = "2Gi".parse()?;
//! let left = budget.saturating_sub("0.5Gi".parse()?);
//! assert_eq!(left.to_string(), "1536Mi");
//! assert_eq!(left, Quantity::from(1_610_612_736));
//! # Ok::<(), allotment::quantity::ParseError>(())
//! ```

mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
};

pub use parse::ParseError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Billionths in one unit. Kubernetes keeps nothing finer.
const UNIT: i128 = 1_000_000_000;
/// Billionths in `1m`.
const MILLI: i128 = UNIT / 1000;
/// The largest amount, in billionths: just under 1000E, which Kubernetes has no suffix for and
/// writes back as `1`.
const MAX_NANOS: i128 = (10_i128.pow(21) - 1) * UNIT;
/// The largest amount with a binary suffix, in billionths. Kubernetes silently lowers a larger one
/// to this.
const MAX_BINARY_NANOS: i128 = i64::MAX as i128 * UNIT;

/// The suffix for each power of 1000, from 10⁻⁹.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The suffix for each power of 1024, from 1.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An exact amount of a resource, in steps of 10⁻⁹ and less than 10²¹ either side of zero.
///
/// Quantities compare and hash by value: `1Ki` equals `1024`. Each remembers the family of suffixes
/// that it was written in, and prints in it. The result of arithmetic takes the family of its left
/// side, unless that side is zero.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(8))] // An i128's own alignment would pad this from 24 bytes to 32.
pub struct Quantity {
    nanos: i128,
    family: Family,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Family {
    /// `500m`, `2`, `3G`.
    #[default]
    Decimal,
    /// `3Gi`.
    Binary,
    /// `3e9`.
    Exponent,
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self {
        nanos: 0,
        family: Family::Decimal,
    };

    /// Whether this is 0.
    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether this is below 0.
    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// Whether this is a whole number.
    pub const fn is_integer(self) -> bool {
        self.nanos % UNIT == 0
    }

    /// The sum, or `None` if it is out of range.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.family_with(other).checked(self.nanos + other.nanos)
    }

    /// The difference, or `None` if it is out of range.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.family_with(other).checked(self.nanos - other.nanos)
    }

    /// The sum, or the nearest amount in range.
    pub fn saturating_add(self, other: Self) -> Self {
        self.family_with(other).saturating(self.nanos + other.nanos)
    }

    /// The difference, which may be negative, or the nearest amount in range.
    pub fn saturating_sub(self, other: Self) -> Self {
        self.family_with(other).saturating(self.nanos - other.nanos)
    }

    /// `count` of these, or the nearest amount in range.
    pub(crate) fn saturating_mul(self, count: u32) -> Self {
        self.family
            .saturating(self.nanos.saturating_mul(count.into()))
    }

    /// The product, rounded away from zero at 10⁻⁹, or `None` if it is out of range.
    ///
    /// ```
    /// # use allotment::quantity::Quantity;
    /// let memory: Quantity = "64Gi".parse()?;
    /// assert_eq!(memory.checked_scale("1.5".parse()?), Some("96Gi".parse()?));
    /// # Ok::<(), allotment::quantity::ParseError>(())
    /// ```
    pub fn checked_scale(self, factor: Self) -> Option<Self> {
        // The plain product of two counts of billionths can overflow although the result is in
        // range.
        let (whole, fraction) = (self.nanos / UNIT, self.nanos % UNIT);
        let small = fraction * (factor.nanos / UNIT)
            + divide_away_from_zero(fraction * (factor.nanos % UNIT), UNIT);
        self.family
            .checked(whole.checked_mul(factor.nanos)?.checked_add(small)?)
    }

    /// Rounded away from zero to a multiple of `1m`, as Kubernetes stores every amount in its
    /// built-in objects.
    pub fn round_up_to_milli(self) -> Self {
        self.family
            .saturating(divide_away_from_zero(self.nanos, MILLI) * MILLI)
    }

    /// Rounded away from zero to a whole number.
    pub(crate) fn ceil(self) -> Self {
        self.family
            .saturating(divide_away_from_zero(self.nanos, UNIT) * UNIT)
    }

    /// Rounded toward zero to a multiple of `1m`.
    pub(crate) fn round_down_to_milli(self) -> Self {
        self.family.saturating(self.nanos / MILLI * MILLI)
    }

    /// Rounded toward zero to a whole number.
    pub(crate) fn floor(self) -> Self {
        self.family.saturating(self.nanos / UNIT * UNIT)
    }

    /// The quotient, rounded away from zero at 10⁻⁹, or `None` if the divisor is not above 0 or the
    /// amount is too large.
    pub(crate) fn checked_div(self, divisor: Self) -> Option<Self> {
        if divisor <= Self::ZERO {
            return None;
        }
        let dividend = self.nanos.checked_mul(UNIT)?;
        self.family
            .checked(divide_away_from_zero(dividend, divisor.nanos))
    }

    /// The nearest float, for gauges and plots.
    #[doc(hidden)]
    #[expect(
        clippy::cast_precision_loss,
        reason = "the caller asks for an approximation"
    )]
    pub fn to_f64(self) -> f64 {
        (self.nanos / UNIT) as f64 + (self.nanos % UNIT) as f64 / UNIT as f64
    }

    /// The amount in thousandths, rounded away from zero.
    pub(crate) fn millis(self) -> i128 {
        divide_away_from_zero(self.nanos, MILLI)
    }

    fn family_with(self, other: Self) -> Family {
        if self.is_zero() {
            other.family
        } else {
            self.family
        }
    }
}

impl Family {
    fn checked(self, nanos: i128) -> Option<Quantity> {
        (-MAX_NANOS..=MAX_NANOS)
            .contains(&nanos)
            .then_some(Quantity {
                nanos,
                family: self,
            })
    }

    fn saturating(self, nanos: i128) -> Quantity {
        Quantity {
            nanos: nanos.clamp(-MAX_NANOS, MAX_NANOS),
            family: self,
        }
    }
}

fn divide_away_from_zero(dividend: i128, divisor: i128) -> i128 {
    dividend / divisor + (dividend % divisor).signum()
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self {
            nanos: i128::from(units) * UNIT,
            family: Family::Decimal,
        }
    }
}

// The braces below copy the field out, since a packed one cannot be borrowed.

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        ({ self.nanos }) == { other.nanos }
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        { self.nanos }.cmp(&{ other.nanos })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i128(self.nanos);
    }
}

/// Writes the canonical text.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads a string, an integer or a decimal. Like Kubernetes, it ignores space around a string.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl de::Visitor<'_> for Visitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 500m or 4Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, units: i64) -> Result<Quantity, E> {
        Ok(units.into())
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Quantity, E> {
        Ok(Family::Decimal.saturating(i128::from(units) * UNIT))
    }

    fn visit_f64<E: de::Error>(self, units: f64) -> Result<Quantity, E> {
        // The shortest text that gives this float is what was typed: 0.1, not
        // 0.1000000000000000055.
        self.visit_str(&units.to_string())
    }
}
