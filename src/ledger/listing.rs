//! Writes `status.environments` and `status.loans`, from the claims and from the states that the controller has found.

use std::collections::{BTreeMap, HashMap};

use smol_str::SmolStr;

use super::{ChildId, Ledger};
use crate::{
    api::{Amounts, EnvironmentGroup, LoanClaim, State},
    kubernetes::ResourceList,
};

/// Further groups have no amounts, once the amounts of the larger ones have taken this many bytes.
const MAX_AMOUNT_BYTES: usize = 64 * 1024;

/// With those, enough for the longest names of the most environments that can have claims.
const MAX_LISTING_BYTES: usize = 320 * 1024;

/// The most of `status.loans`: several hundred loans.
const MAX_LOAN_BYTES: usize = 64 * 1024;

/// The state of each environment that is not Configured.
pub type EnvironmentStates = BTreeMap<SmolStr, State>;

/// The listing of a ledger's loans.
pub(super) fn format_loans(ledger: &Ledger) -> String {
    let mut listing = String::new();
    for (child, claim) in ledger.loans().filter(|(_, it)| !it.amounts.is_empty()) {
        let line = LoanClaim {
            name: child.name().to_string(),
            namespace: child
                .namespace()
                .map(SmolStr::to_string)
                .unwrap_or_default(),
            amounts: claim.amounts.to_amounts(),
        }
        .to_string();
        if listing.len() + line.len() >= MAX_LOAN_BYTES {
            break;
        }
        if !listing.is_empty() {
            listing.push('\n');
        }
        listing.push_str(&line);
    }
    listing
}

/// Parses the states other than Configured from `status.environments`.
pub fn parse_states(listing: &str) -> EnvironmentStates {
    let mut states = EnvironmentStates::new();
    for line in listing
        .lines()
        .filter(|line| !line.starts_with("Configured "))
    {
        if let Some(EnvironmentGroup {
            state: Some(state),
            names,
            ..
        }) = EnvironmentGroup::parse_all(line).next()
        {
            states.extend(names.into_iter().map(|name| (name.into(), state)));
        }
    }
    states
}

/// The listing of a ledger's environments, and of those in `states`, which may have no claim.
pub(super) fn format_states(ledger: &Ledger, states: &EnvironmentStates) -> String {
    let nothing = ResourceList::default();
    let mut groups = HashMap::<_, Vec<String>>::new();
    for (child, claim) in ledger.claims() {
        let ChildId::Environment(name) = child else {
            continue;
        };
        let state = match (states.get(name), &claim.hold) {
            (Some(state), _) => Some(*state),
            (None, Some(hold)) if !hold.amounts.is_empty() => None,
            // All that is left of a request that was never stored.
            (None, Some(_)) if claim.amounts.is_empty() => continue,
            (None, _) => Some(State::Configured),
        };
        groups
            .entry((state, &claim.amounts, &claim.extra))
            .or_default()
            .push(name.to_string());
    }
    for (name, state) in states {
        if ledger.claim(&ChildId::Environment(name.clone())).is_none() {
            groups
                .entry((Some(*state), &nothing, &nothing))
                .or_default()
                .push(name.to_string());
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by(|(_, a), (_, b)| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));

    let mut lines: Vec<EnvironmentGroup> = Vec::new();
    let mut without_amounts: Vec<EnvironmentGroup> = Vec::new();
    let mut amount_bytes = 0;
    for ((state, amounts, extra), names) in groups {
        if amount_bytes < MAX_AMOUNT_BYTES {
            amount_bytes += format!("Configuring {amounts} extra:{extra} ").len();
            lines.push(EnvironmentGroup {
                state,
                amounts: Some(amounts.to_amounts()),
                extra: extra.to_amounts(),
                names,
            });
        } else if let Some(group) = without_amounts
            .iter_mut()
            .find(|group| group.state == state)
        {
            group.names.extend(names);
        } else {
            without_amounts.push(EnvironmentGroup {
                state,
                amounts: None,
                extra: Amounts::new(),
                names,
            });
        }
    }
    let lines: Vec<_> = lines
        .iter()
        .chain(&without_amounts)
        .map(ToString::to_string)
        .collect();
    let mut listing = lines.join("\n");
    let max_bytes = MAX_LISTING_BYTES.saturating_sub(ledger.excess_bytes());
    if listing.len() > max_bytes {
        let last_whole_word = listing[..listing.floor_char_boundary(max_bytes)].rfind([' ', '\n']);
        listing.truncate(last_whole_word.unwrap_or(0));
    }
    listing
}
