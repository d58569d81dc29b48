//! Formatting that messages, tables and pages share.

use std::fmt::Display;

use crate::{
    input::{is_invisible, shell_word},
    kubernetes::{ResourceList, ResourceName, decimals},
    quantity::Quantity,
};

/// `text` on one line, with each invisible character spelled out.
pub fn escape_invisible(text: impl Display) -> String {
    let mut plain = String::new();
    for character in text.to_string().chars() {
        if is_invisible(character) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// An amount for a table: `1.5` for `1500m`, and `2.8Gi` for `3019898880`.
pub fn format_amount(key: &ResourceName, amount: Quantity) -> String {
    if key.takes_as_bytes(amount) {
        key.readable(amount)
    } else {
        decimals(amount.to_f64(), 3)
    }
}

/// Sorts CPU and memory first, and counts of objects last.
pub fn get_display_order(key: &ResourceName) -> (usize, ResourceName) {
    let rank = ["cpu", "memory", "storage"]
        .iter()
        .position(|resource| *resource == key.resource());
    (
        rank.unwrap_or(if key.resource() == key.as_str() { 4 } else { 3 }),
        key.clone(),
    )
}

/// Exact amounts, as the words of a command.
pub fn format_arguments(amounts: &ResourceList) -> String {
    let words = amounts
        .iter()
        .map(|(key, amount)| shell_word(&format!("{key}={amount}")));
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_the_terminal() {
        assert_eq!(escape_invisible("é\u{1b}[2J\nx"), "é\\u{1b}[2J\\nx");
    }

    #[test]
    fn amounts_are_shortened_in_the_units_of_their_resource() {
        for (key, amount, shown) in [
            ("limits.cpu", "1500m", "1.5"),
            ("limits.cpu", "0", "0"),
            ("pods", "1k", "1000"),
            ("requests.storage", "500G", "500G"),
            ("limits.memory", "1536Mi", "1.5Gi"),
            ("limits.memory", "3019898880", "2.8Gi"),
            ("limits.memory", "1000Mi", "1000Mi"),
        ] {
            assert_eq!(
                format_amount(&ResourceName::verbatim(key), amount.parse().unwrap()),
                shown
            );
        }
    }
}
