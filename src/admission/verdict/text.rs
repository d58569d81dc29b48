//! Text that several messages share.

use smol_str::SmolStr;

use crate::ledger::{AccountId, Full, MAX_CLAIMS};

/// The most names that one message lists.
const MAX_LISTED_NAMES: usize = 5;

/// The first few names, and how many more there are.
pub fn format_names(names: &[SmolStr]) -> String {
    let (shown, rest) = names.split_at(names.len().min(MAX_LISTED_NAMES));
    if rest.is_empty() {
        shown.join(", ")
    } else {
        format!("{} and {} more", shown.join(", "), rest.len())
    }
}

pub fn format_suggestion(nearest: Option<&SmolStr>) -> String {
    nearest
        .map(|name| format!(" (did you mean \"{name}\"?)"))
        .unwrap_or_default()
}

/// Which limit the ledger of `account` has reached, and the remedy.
pub fn describe_full_ledger(account: &AccountId, full: Full) -> String {
    match full {
        Full::Claims => format!(
            "{account} has {MAX_CLAIMS} claims on it, the most that one can: split it in two"
        ),
        Full::Bytes(bound) => format!(
            "the ledger of {account} would pass its limit of {} KiB: ask for fewer keys that are \
             not 0, or split the {} in two",
            bound / 1024,
            account.kind()
        ),
    }
}
