//! What an unquoted YAML scalar means to kubectl.
//!
//! kubectl follows YAML 1.1 and Go's number syntax: `no` is false, `0644` is 420, and `1.0` goes to
//! the API server as `1`. Rust's YAML crates follow YAML 1.2, so with them a check would judge
//! other values than the cluster gets.

use serde_json::Value;

/// The value of an unquoted scalar, or `None` for infinity and NaN, which JSON lacks.
pub fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).map(Value::from).or_else(|| decimal(&text))
}

fn integer(text: &str) -> Option<i64> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned(text).starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    // Rust would take a second sign here.
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    i64::try_from(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
    .ok()
}

fn decimal(text: &str) -> Option<Value> {
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    // Like Go, Rust prints a whole number with no fraction.
    Some(
        number
            .to_string()
            .parse::<i64>()
            .map_or_else(|_| number.into(), Value::from),
    )
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}
