//! A quantity's canonical text, as Kubernetes prints it: a whole number and the largest suffix that
//! keeps it exact.

use std::fmt;

use smol_str::format_smolstr;

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, Family, MAX_BINARY_NANOS, Quantity, UNIT};

/// The exponent for each power of 1000, from 10⁻⁹.
const EXPONENTS: [&str; 10] = [
    "e-9", "e-6", "e-3", "", "e3", "e6", "e9", "e12", "e15", "e18",
];

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, suffix) = self.canonical();
        f.pad(&format_smolstr!("{number}{suffix}"))
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Quantity {
    /// The length of its text.
    pub(crate) fn printed_len(self) -> usize {
        let (number, suffix) = self.canonical();
        let digits = number.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        usize::from(number < 0) + digits as usize + suffix.len()
    }

    fn canonical(self) -> (i128, &'static str) {
        if self.is_zero() {
            return (0, "");
        }
        let is_binary = self.family == Family::Binary
            && (1024 * UNIT..=MAX_BINARY_NANOS).contains(&self.nanos.abs());
        if is_binary && self.is_integer() {
            let (number, power) = divide_out(self.nanos / UNIT, 1024);
            return (number, BINARY_SUFFIXES[power]);
        }
        let (number, power) = divide_out(self.nanos, 1000);
        match self.family {
            Family::Exponent => (number, EXPONENTS[power]),
            Family::Decimal | Family::Binary => (number, DECIMAL_SUFFIXES[power]),
        }
    }
}

/// What remains of a number that is not 0 once `base` divides it no more, and how often it did.
fn divide_out(mut number: i128, base: i128) -> (i128, usize) {
    let mut power = 0;
    while number % base == 0 {
        number /= base;
        power += 1;
    }
    (number, power)
}
