//! Text into a quantity: a sign, digits, an optional fraction, then one suffix or an exponent.
//!
//! What is accepted has exactly the value that Kubernetes gives it. Reading allocates only to
//! report an error.

use std::{fmt, str::FromStr};

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, Family, MAX_BINARY_NANOS, MAX_NANOS, Quantity};

/// The longest text. The longest canonical one has 32 characters.
const MAX_LENGTH: usize = 64;
/// The largest exponent, either way. Kubernetes wraps far larger ones, or never finishes reading
/// them.
const MAX_EXPONENT: i32 = 99;

/// Text that is not a quantity. It displays the text, what is wrong with it, and what to write
/// instead.
///
/// ```
/// # use allotment::quantity::Quantity;
/// let error = "1GB".parse::<Quantity>().unwrap_err();
/// assert_eq!(error.to_string(), r#""1GB" is not a quantity: "GB" is not a unit; write 1G or 1Gi"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    text: Box<str>,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    TooLong,
    NoDigits,
    Suffix,
    Exponent,
    TooLarge,
    TooLargeForBinary,
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text).map_err(|cause| ParseError {
            text: text[..text.floor_char_boundary(MAX_LENGTH)].into(),
            cause,
        })
    }
}

fn parse(text: &str) -> Result<Quantity, Cause> {
    if text.len() > MAX_LENGTH {
        return Err(Cause::TooLong);
    }
    let (whole, fraction, suffix) = split(text);
    if whole.is_empty() && fraction.is_empty() {
        return Err(Cause::NoDigits);
    }
    let (family, exponent, multiplier) = scale(suffix)?;
    let (most, too_large) = match family {
        Family::Binary => (MAX_BINARY_NANOS, Cause::TooLargeForBinary),
        Family::Decimal | Family::Exponent => (MAX_NANOS, Cause::TooLarge),
    };
    let nanos = nanos(whole, fraction, exponent, multiplier)
        .filter(|&nanos| nanos <= most)
        .ok_or(too_large)?;
    Ok(Quantity {
        nanos: if text.starts_with('-') { -nanos } else { nanos },
        family,
    })
}

/// The digits before the point, the digits after it, and the rest.
fn split(text: &str) -> (&str, &str, &str) {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
    (whole, fraction, suffix)
}

/// What a suffix stands for: its family, a power of ten, and a power of two.
fn scale(suffix: &str) -> Result<(Family, i32, u64), Cause> {
    if let Some((power, _)) = (-3..)
        .zip(DECIMAL_SUFFIXES)
        .find(|(_, known)| *known == suffix)
    {
        return Ok((Family::Decimal, 3 * power, 1));
    }
    if let Some(power) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Ok((Family::Binary, 0, 1 << (10 * power)));
    }
    let exponent = suffix.strip_prefix(['e', 'E']).ok_or(Cause::Suffix)?;
    let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Cause::Suffix);
    }
    match exponent.parse() {
        Ok(exponent) if (-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) => {
            Ok((Family::Exponent, exponent, 1))
        }
        _ => Err(Cause::Exponent),
    }
}

/// `whole.fraction` × 10^`exponent` × `multiplier` in billionths, rounded up. `None` if that
/// overflows.
fn nanos(whole: &str, fraction: &str, exponent: i32, multiplier: u64) -> Option<i128> {
    let mut digits = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|byte| byte - b'0');
    // How many digits stand before the point, once it has moved to count billionths.
    let point = whole.len().saturating_add_signed(exponent as isize + 9);
    let written = point.min(whole.len() + fraction.len());

    let mut nanos = digits
        .by_ref()
        .take(written)
        .try_fold(0_u128, |n, d| n.checked_mul(10)?.checked_add(d.into()))?;
    if nanos != 0 {
        nanos = nanos.checked_mul(10_u128.checked_pow(u32::try_from(point - written).ok()?)?)?;
    }

    // Digits past the point still count under a binary suffix: long multiplication, from the last
    // digit.
    let (mut carry, mut inexact) = (0, false);
    for digit in digits.rev() {
        let product = u64::from(digit) * multiplier + carry;
        inexact |= !product.is_multiple_of(10);
        carry = product / 10;
    }
    nanos
        .checked_mul(multiplier.into())?
        .checked_add(u128::from(carry) + u128::from(inexact))?
        .try_into()
        .ok()
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = &self.text;
        match self.cause {
            Cause::TooLong => write!(
                f,
                "{text:?}... is too long: write a quantity in at most {MAX_LENGTH} characters"
            ),
            Cause::NoDigits => write!(
                f,
                "{text:?} is not a quantity: start with a number, as in 2, 500m or 4Gi"
            ),
            Cause::Suffix => {
                let (_, _, suffix) = split(text);
                let number = &text[..text.len() - suffix.len()];
                write!(f, "{text:?} is not a quantity: {suffix:?} is not a unit; ")?;
                suggest(f, number, suffix.trim())
            }
            Cause::Exponent => {
                write!(
                    f,
                    "{text:?} is out of range: write an exponent from -{MAX_EXPONENT} to \
                     {MAX_EXPONENT}"
                )
            }
            Cause::TooLarge => write!(f, "{text:?} is out of range: write less than 1000E"),
            Cause::TooLargeForBinary => write!(f, "{text:?} is out of range: write less than 8Ei"),
        }
    }
}

/// Says what to write in place of a suffix that is not one.
fn suggest(f: &mut fmt::Formatter<'_>, number: &str, suffix: &str) -> fmt::Result {
    if scale(suffix).is_ok() {
        return write!(f, "write {number}{suffix}, with no space");
    }
    let lower = suffix.to_ascii_lowercase();
    match lower.as_str() {
        "b" | "byte" | "bytes" | "core" | "cores" | "cpu" | "cpus" | "vcpu" => {
            return write!(f, "write {number}");
        }
        "millicores" | "mcpu" => return write!(f, "write {number}m"),
        _ => {}
    }
    let unit = lower.strip_suffix('b').unwrap_or(&lower);
    for (decimal, binary) in DECIMAL_SUFFIXES[4..].iter().zip(&BINARY_SUFFIXES[1..]) {
        if unit.eq_ignore_ascii_case(binary) {
            return write!(f, "write {number}{binary}");
        }
        if unit.eq_ignore_ascii_case(decimal) {
            return write!(f, "write {number}{decimal} or {number}{binary}");
        }
    }
    f.write_str(
        "write a number such as 1.5, alone or with one of m, k, M, G, T, P, E, Ki, Mi, Gi, \
             Ti, Pi, Ei",
    )
}

impl std::error::Error for ParseError {}
