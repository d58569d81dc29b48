//! Reads version 1, in which a tenant has one pool, and a line is
//! `CHILD STAMP AMOUNTS [HOLD-SINCE HOLD-AMOUNTS]`.
//!
//! There is an amount for each of `keys`, or `-` if there are no keys. A pool's children are
//! tenants, and a tenant's are environments.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::wire::{Stored, Wire};
use crate::{
    kubernetes::{ResourceList, ResourceName},
    ledger::{AccountId, Capacity, ChildId, Claim, Funds, Hold, Source, Stamp, Supply},
    quantity::Quantity,
};

#[derive(Deserialize)]
struct TenantSupply {
    pool: Option<SmolStr>,
    budget: ResourceList,
    restricted: Vec<ResourceName>,
    stamp: Stamp,
}

pub(super) fn decode(account: &AccountId, claims: &Value) -> Result<Stored, String> {
    match account {
        AccountId::Pool(_) => {
            let wire = Wire::<Capacity>::read(claims)?;
            let ledger = wire.ledger(|line| claim(line, &wire.keys, ChildId::Tenant))?;
            Ok(Stored {
                stamp: wire.stamp,
                supply: Supply::Nodes(wire.supply),
                ledger,
            })
        }
        AccountId::Tenant(_) => {
            let wire = Wire::<TenantSupply>::read(claims)?;
            let ledger = wire.ledger(|line| claim(line, &wire.keys, ChildId::Environment))?;
            let TenantSupply {
                pool,
                budget,
                restricted,
                stamp,
            } = wire.supply;
            let source = pool.map(|pool| Source {
                account: AccountId::Pool(pool),
                amounts: budget,
            });
            let supply = Supply::Funded(Funds {
                sources: Vec::from_iter(source),
                restricted,
                stamp,
                ..Funds::default()
            });
            Ok(Stored {
                stamp: wire.stamp,
                supply,
                ledger,
            })
        }
    }
}

fn claim(
    line: &str,
    keys: &[ResourceName],
    kind: fn(SmolStr) -> ChildId,
) -> Option<(ChildId, Claim)> {
    let fields: Vec<_> = line.split(' ').collect();
    let (child, stamp, claimed, hold) = match fields[..] {
        ["", ..] => return None,
        [child, stamp, claimed] => (child, stamp, claimed, None),
        [child, stamp, claimed, since, held] => {
            let since = Timestamp::from_second(since.parse().ok()?).ok()?;
            (
                child,
                stamp,
                claimed,
                Some(Hold {
                    amounts: amounts(held, keys)?,
                    since,
                }),
            )
        }
        _ => return None,
    };
    Some((
        kind(child.into()),
        Claim {
            hold,
            ..Claim::new(amounts(claimed, keys)?, stamp.parse().ok()?)
        },
    ))
}

fn amounts(text: &str, keys: &[ResourceName]) -> Option<ResourceList> {
    if keys.is_empty() {
        return (text == "-").then(ResourceList::default);
    }
    let columns: Vec<Quantity> = text
        .split(',')
        .map(|column| column.parse().ok())
        .collect::<Option<_>>()?;
    if columns.len() != keys.len() || columns.iter().any(|amount| amount.is_negative()) {
        return None;
    }
    Some(
        keys.iter()
            .cloned()
            .zip(columns)
            .collect::<ResourceList>()
            .without_zeros(),
    )
}
