//! The decoded ledger, and the fields that every stored version has.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    input::quoted,
    kubernetes::ResourceName,
    ledger::{ChildId, Claim, Ledger, Stamp, Supply},
};

/// All that `status.claims` holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Changes with every write of the account.
    pub stamp: Stamp,
    /// Where the account's own limit comes from.
    pub supply: Supply,
    /// The claims, once they have been counted.
    pub ledger: Option<Ledger>,
}

/// What the versions have in common. `S` is the form of the supply.
#[derive(Serialize, Deserialize)]
pub(super) struct Wire<S> {
    pub version: u64,
    pub stamp: Stamp,
    pub supply: S,
    pub keys: Vec<ResourceName>,
    /// Whether claims record every resource, and `keys` merely lists those that occur.
    #[serde(
        default,
        rename = "allKeys",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub all_keys: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entries: Option<String>,
}

impl<'de, S: Deserialize<'de>> Wire<S> {
    pub(super) fn read(claims: &'de Value) -> Result<Self, String> {
        let wire = Self::deserialize(claims).map_err(|error| quoted(&error.to_string()))?;
        if !wire.keys.is_sorted_by(|a, b| a < b) {
            return Err("its keys are out of order".into());
        }
        Ok(wire)
    }

    /// The ledger, with each line read by `claim`.
    pub(super) fn ledger<'w>(
        &'w self,
        mut claim: impl FnMut(&'w str) -> Option<(ChildId, Claim)>,
    ) -> Result<Option<Ledger>, String> {
        let Some(entries) = &self.entries else {
            return Ok(None);
        };
        let mut ledger = Ledger::default();
        if !self.all_keys {
            ledger.record_only(self.keys.clone());
        }
        for line in entries.lines() {
            match claim(line) {
                Some((child, claim)) if claim.is_sound() && ledger.claim(&child).is_none() => {
                    ledger.set(&child, Some(claim));
                }
                _ => return Err(format!("{} is not a claim", quoted(line))),
            }
        }
        Ok(Some(ledger))
    }
}
