//! The ledger as it is stored in `status.claims`. Every later release must read every version here.
//!
//! All claims are one string, because the API server's cost of a write grows with the number of
//! fields. A line is
//!
//! ```text
//! KIND/CHILD STAMP AMOUNTS [extra:AMOUNTS] [hold:SINCE:AMOUNTS] [until:END|until:overdue]
//! ```
//!
//! Amounts are separated by commas, and zeros are left out. Each is for the key after the one
//! before it, starting with the first of `keys`, unless it begins with `INDEX=`. No amounts at all
//! are `-`. Times are in seconds since 1970.

#[cfg(test)]
mod tests;
mod version_1;
mod wire;

use std::{collections::HashMap, fmt::Write};

use jiff::Timestamp;
use serde_json::Value;

pub use self::wire::Stored;
use self::wire::Wire;
use super::{AccountId, ChildId, Claim, Hold, Ledger, LoanExpiry, Stamp, Supply};
use crate::{
    input::quoted,
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// The version that this release writes.
pub const FORMAT: u64 = 2;

/// How `status.claims` could be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerDecodeStatus {
    /// It is in this release's format, or absent.
    Current,
    /// It is in an earlier format. It was read whole, and the next write migrates it.
    Older,
    /// It has this later version. Nothing of it was read, and it must never be written over.
    Newer(u64),
    /// It cannot be trusted, for this reason, and is rebuilt.
    Damaged(String),
}

impl Stored {
    /// The value of `status.claims`.
    pub fn encode(&self) -> Result<Value, serde_json::Error> {
        let keys = self.ledger.as_ref().map(Ledger::keys).unwrap_or_default();
        serde_json::to_value(Wire {
            version: FORMAT,
            stamp: self.stamp,
            supply: &self.supply,
            all_keys: self.ledger.as_ref().is_some_and(Ledger::records_all),
            entries: self
                .ledger
                .as_ref()
                .map(|ledger| format_entries(ledger, &keys)),
            keys,
        })
    }

    /// Reads `status.claims`, whole or not at all.
    pub fn decode(account: &AccountId, claims: &Value) -> (Self, LedgerDecodeStatus) {
        let empty = Self {
            stamp: Stamp::default(),
            supply: Supply::none(account),
            ledger: None,
        };
        let read =
            match claims["version"].as_u64() {
                _ if claims.is_null() => return (empty, LedgerDecodeStatus::Current),
                Some(newer) if newer > FORMAT => return (empty, LedgerDecodeStatus::Newer(newer)),
                Some(FORMAT) => decode_current(account, claims)
                    .map(|stored| (stored, LedgerDecodeStatus::Current)),
                Some(1) => version_1::decode(account, claims)
                    .map(|stored| (stored, LedgerDecodeStatus::Older)),
                _ => Err(format!(
                    "there is no version {}",
                    quoted(&claims["version"].to_string())
                )),
            };
        read.unwrap_or_else(|damage| (empty, LedgerDecodeStatus::Damaged(damage)))
    }
}

fn decode_current(account: &AccountId, claims: &Value) -> Result<Stored, String> {
    let wire = Wire::<Supply>::read(claims)?;
    if std::mem::discriminant(&wire.supply) != std::mem::discriminant(&Supply::none(account)) {
        return Err(format!("its supply is not a {}'s", account.kind()));
    }
    let mut reader = LineReader {
        keys: &wire.keys,
        seen: HashMap::new(),
    };
    let ledger = wire.ledger(|line| reader.claim(line))?;
    Ok(Stored {
        stamp: wire.stamp,
        supply: wire.supply,
        ledger,
    })
}

fn format_entries(ledger: &Ledger, keys: &[ResourceName]) -> String {
    let mut text = String::new();
    for (child, claim) in ledger.claims() {
        let _ = write!(text, "{child} {} ", claim.stamp);
        write_amounts(&mut text, &claim.amounts, keys);
        if !claim.extra.is_empty() {
            text.push_str(" extra:");
            write_amounts(&mut text, &claim.extra, keys);
        }
        if let Some(hold) = &claim.hold {
            let _ = write!(text, " hold:{}:", hold.since.as_second());
            write_amounts(&mut text, &hold.amounts, keys);
        }
        let _ = match claim.until {
            Some(LoanExpiry::End(end)) => write!(text, " until:{}", end.as_second()),
            Some(LoanExpiry::Overdue) => text.write_str(" until:overdue"),
            None => Ok(()),
        };
        text.push('\n');
    }
    text
}

fn write_amounts(text: &mut String, amounts: &ResourceList, keys: &[ResourceName]) {
    let mut next = 0;
    for (key, amount) in amounts.iter() {
        let Ok(index) = keys.binary_search(key) else {
            continue;
        };
        if next > 0 {
            text.push(',');
        }
        let _ = if index == next {
            write!(text, "{amount}")
        } else {
            write!(text, "{index}={amount}")
        };
        next = index + 1;
    }
    if next == 0 {
        text.push('-');
    }
}

fn parse_time(seconds: &str) -> Option<Timestamp> {
    Timestamp::from_second(seconds.parse().ok()?).ok()
}

struct LineReader<'a> {
    keys: &'a [ResourceName],
    /// Environments of one profile have equal claims, which are parsed once and share their memory.
    seen: HashMap<&'a str, ResourceList>,
}

impl<'a> LineReader<'a> {
    fn claim(&mut self, line: &'a str) -> Option<(ChildId, Claim)> {
        let mut fields = line.split(' ');
        let child = fields.next()?.parse().ok()?;
        let stamp = fields.next()?.parse().ok()?;
        let mut claim = Claim::new(self.amounts(fields.next()?)?, stamp);
        for field in fields {
            match field.split_once(':')? {
                ("extra", amounts) => claim.extra = self.amounts(amounts)?,
                ("until", "overdue") => claim.until = Some(LoanExpiry::Overdue),
                ("until", end) => claim.until = Some(LoanExpiry::End(parse_time(end)?)),
                ("hold", hold) => {
                    let (since, amounts) = hold.split_once(':')?;
                    let since = parse_time(since)?;
                    claim.hold = Some(Hold {
                        amounts: self.amounts(amounts)?,
                        since,
                    });
                }
                _ => return None,
            }
        }
        Some((child, claim))
    }

    fn amounts(&mut self, text: &'a str) -> Option<ResourceList> {
        if text == "-" {
            return Some(ResourceList::default());
        }
        if let Some(amounts) = self.seen.get(text) {
            return Some(amounts.clone());
        }
        let mut entries = Vec::new();
        let mut next = 0;
        for entry in text.split(',') {
            let (index, amount) = match entry.split_once('=') {
                Some((index, amount)) => (index.parse().ok()?, amount),
                None => (next, entry),
            };
            let amount: Quantity = amount.parse().ok()?;
            if index < next || amount <= Quantity::ZERO {
                return None;
            }
            entries.push((self.keys.get(index)?.clone(), amount));
            next = index + 1;
        }
        let amounts = ResourceList::from_iter(entries);
        self.seen.insert(text, amounts.clone());
        Some(amounts)
    }
}
